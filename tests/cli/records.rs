//! What is written, where, and what is kept out of it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value as Json, json};

use crate::harness::*;

fn sha256(text: &str) -> String {
    const_hex::encode(digest(&SHA256, text.as_bytes()))
}

#[test]
fn with_no_set_up_calls_are_signed_in_the_state_folder() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.demo(&[]);
    assert!(client.ran("delete_file"));
    client.close();
    let log = sandbox.lines(&format!("state/gatescribe/{LOG}"));
    assert_eq!(
        (&log[0]["policy_digest"], &log[0]["reason_code"]),
        (&json!("none"), &json!("observe_mode"))
    );
    let report = sandbox.run(&["verify", "--json"]).json();
    assert_eq!((&report["verdict"], &report["receipts"]), (&json!("valid"), &json!(2)));
    assert!(report["home"].as_str().unwrap().ends_with("state/gatescribe"));
}

#[test]
fn a_policy_finds_its_key_and_home_from_any_folder() {
    let (project, elsewhere) = (Sandbox::new(), Sandbox::new());
    project.run(&["init"]);
    let policy = project.path("protect-mcp.json");
    let policy = policy.to_str().unwrap();
    assert!(elsewhere.session_with(&["--policy", policy]));
    project.assert_intact();

    // Another home with the same key remembers where the key is.
    assert!(elsewhere.session_with(&["--policy", policy, "--dir", "."]));
    assert!(elsewhere.session_with(&["--dir", "."]));
    elsewhere.assert_intact();
    assert_eq!(elsewhere.column("", "public_key")[3], project.column("", "public_key")[0]);
}

impl Sandbox {
    fn session_with(&self, flags: &[&str]) -> bool {
        let mut client = self.demo(flags);
        client.ran("read_file") && client.close().status == 0
    }
}

#[test]
fn standard_error_has_each_decision_and_the_whole_chain() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.demo(&ENFORCE);
    assert!(client.ran("read_file") && !client.ran("delete_file"));
    let stderr = client.close().stderr;
    let after = |prefix| stderr.lines().filter_map(move |line| line.strip_prefix(prefix));
    assert_eq!(
        after("[PROTECT_MCP_RECEIPT] ").collect::<Vec<_>>(),
        sandbox.read(RECEIPTS).lines().collect::<Vec<_>>()
    );
    let lines: Vec<Json> =
        after("[PROTECT_MCP] ").filter_map(|line| serde_json::from_str(line).ok()).collect();
    assert_eq!(lines.len(), 2);
    for (shown, logged) in lines.iter().zip(sandbox.lines(LOG)) {
        for member in [
            "v",
            "tool",
            "decision",
            "reason_code",
            "policy_digest",
            "policy_engine",
            "request_id",
            "timestamp",
            "mode",
            "tier",
            "server",
            "otel_trace_id",
            "otel_span_id",
        ] {
            assert!(!shown[member].is_null() && shown[member] == logged[member], "{member}");
        }
    }
    assert_eq!(lines[1]["rule"], "tools.delete_file.block");
}

#[test]
fn values_stay_out_of_receipts_and_secrets_out_of_everything() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.demo(&ENFORCE);
    let arguments = json!({
        "path": format!("private-{}", "p".repeat(10 << 20)),
        "content": "private-text",
        "command": "curl -H 'Authorization: Bearer canary123456'",
        "api_key": "canary",
        "ключ": {"9": 0.5, "10": "private-nested"},
    });
    assert_eq!(client.call("write_file", &arguments)["isError"], false);
    let (stderr, log) = (client.close().stderr, sandbox.read(LOG));
    let logged = &sandbox.lines(LOG)[0];
    for public in [&stderr, &sandbox.read(RECEIPTS)] {
        assert!(public.len() < 4000 && !public.contains("private-") && !public.contains("canary"));
        for opener in [&logged["salt"], &logged["action_readback"]["payload_hash"]] {
            assert!(!public.contains(opener.as_str().unwrap()));
        }
    }
    assert!(log.len() < 4000 && log.contains("private-text") && !log.contains("canary"), "{log}");
    sandbox.assert_intact();
}

#[test]
fn the_salt_in_the_log_opens_both_digests() {
    let sandbox = Sandbox::new();
    let (mut client, mut server) = sandbox.enforced_puppet();
    for id in [1, 2] {
        client.pipes.pass(&server, call_with(id, "t", &json!({"b": 1, "a": "x"})));
        server.pass(&client.pipes, format!(r#"{{"id":{id},"result":{{"content": []}}}}"#));
    }
    client.close();
    let logged = &sandbox.lines(LOG)[0];
    let salted =
        |text| format!("sha256:{}", sha256(&format!("{text}{}", logged["salt"].as_str().unwrap())));
    let digests = sandbox.column("decision", "arguments_digest");
    assert_eq!(digests[0], salted(r#"{"a":"x","b":1}"#));
    assert_ne!(digests[0], digests[1]);
    assert_eq!(sandbox.column("outcome", "result_digest")[0], salted(r#"{"content": []}"#));
    assert_eq!(logged["action_readback"]["payload_hash"], sha256(r#"{"a":"x","b":1}"#));
}

#[test]
fn the_decision_is_on_record_before_the_server_sees_the_call_and_the_head_follows() {
    let sandbox = Sandbox::new();
    let (mut client, server) = sandbox.enforced_puppet();
    client.pipes.pass(&server, call(1, "write_file"));
    assert_eq!(sandbox.column("decision", "tool_name"), ["write_file"]);
    eventually("the head is signed", || sandbox.lines(HEAD)[0]["payload"]["count"] == 1);
}

#[test]
fn files_are_private_even_those_that_protect_mcp_left_open() {
    let sandbox = Sandbox::new();
    let files = [RECEIPTS, LOG, "keys/gateway.json"];
    let mode = |name| fs::metadata(sandbox.path(name)).unwrap().permissions().mode() & 0o777;
    for _ in 0..2 {
        sandbox.session(&["read_file"]);
        assert_eq!((files.map(mode), mode(".gatescribe")), ([0o600; 3], 0o700));
        for name in files {
            fs::set_permissions(sandbox.path(name), fs::Permissions::from_mode(0o644)).unwrap();
        }
    }
}

#[test]
fn rotation_keeps_one_chain_and_a_removed_part_shows() {
    let sandbox = Sandbox::new();
    let mut clients = [0, 1].map(|_| {
        Client::start(sandbox.demo_command(&ENFORCE).env("GATESCRIBE_ROTATE_BYTES", "4096"))
    });
    assert!((0..30).all(|turn| clients[turn % 2].ran("read_file")));
    assert_eq!(clients.map(|client| client.close().status), [0, 0]);
    sandbox.assert_intact();
    assert_eq!(sandbox.run(&["status", "--json"]).json()["entries"], 30);
    assert_eq!(
        sandbox.run(&["receipts", "--json", "--last", "99"]).json().as_array().unwrap().len(),
        60
    );
    for part in ["000003", "000001"] {
        fs::remove_file(sandbox.path(&format!(".protect-mcp-receipts.{part}.jsonl"))).unwrap();
    }
    assert_eq!(sandbox.verify(), (1, vec!["missing".into(), "missing".into()]));
}

#[test]
fn a_running_gateway_adopts_a_handover_and_either_key_verifies() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.demo(&ENFORCE);
    assert!(client.ran("read_file"));
    let key = || sandbox.run(&["key", "show"]).stdout.trim().to_owned();
    let old = key();
    assert_eq!(sandbox.run(&["key", "rotate"]).status, 0);
    assert!(client.ran("read_file"));
    client.close();
    assert_ne!(old, key());
    assert_eq!(sandbox.column("decision", "public_key"), [old.clone(), key()]);
    assert_eq!(sandbox.column("key_handover", "public_key"), [old.as_str()]);
    assert_eq!(sandbox.verify(), (0, vec!["handover".into()]));
    sandbox.run(&["bundle"]);
    for (key, status) in [(old, 0), (key(), 0), ("ab".repeat(32), 1)] {
        for input in [&[][..], &[RECEIPTS], &["audit-bundle.json"]] {
            assert_eq!(
                sandbox.run(&[&["verify", "--key", &key], input].concat()).status,
                status,
                "{input:?}"
            );
        }
    }
}

#[test]
fn a_key_that_is_missing_or_not_the_chains_stops_the_start() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    sandbox.session(&["read_file"]);
    other.run(&["init"]);
    // The same label must not make it the same key.
    let mut impostor: Json = serde_json::from_str(&other.read("keys/gateway.json")).unwrap();
    impostor["kid"] = sandbox.column("decision", "issuer_id")[0].as_str().into();
    sandbox.write("keys/gateway.json", impostor.to_string());
    let finished = sandbox.demo(&ENFORCE).close();
    assert!(finished.status == 1 && finished.stderr.contains("did not sign the receipts"));
    assert_eq!(sandbox.verify().0, 1);

    fs::remove_file(sandbox.path("keys/gateway.json")).unwrap();
    let finished = sandbox.demo(&ENFORCE).close();
    assert!(finished.status == 1 && finished.stderr.contains("is missing"));
    assert_eq!(sandbox.verify(), (2, vec!["no_key".into()]));
}

#[test]
fn a_home_in_the_first_stored_format_opens_whole() {
    let sandbox = Sandbox::new();
    let files: Json = serde_json::from_str(include_str!("home-v1.json")).unwrap();
    for (name, text) in files.as_object().unwrap() {
        fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        sandbox.write(name, text.as_str().unwrap());
    }
    assert_eq!(sandbox.run(&["status", "--json"]).json()["entries"], 4);
    assert_eq!(sandbox.session(&["read_file"]), [true]);
    assert_eq!(sandbox.verify(), (0, vec!["crash".into(), "handover".into()]));
    let report = sandbox.run(&["verify", "--checkpoint", "checkpoint.json", "--json"]);
    assert_eq!((report.status, &report.json()["receipts"]), (0, &json!(12)));
    assert_eq!(sandbox.run(&["verify", "audit-bundle.json"]).status, 0);
}
