//! The commands that set up and read.

use serde_json::json;

use crate::harness::*;

#[test]
fn the_demo_shows_each_kind_of_decision_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("tmp")).unwrap();
    let finished = finish(sandbox.command(&["demo"]).env("TMPDIR", sandbox.path("tmp")));
    assert_eq!(finished.status, 0, "{}", finished.stderr);
    for expected in [
        "allowed  read_file",
        "blocked  delete_file",
        "limited  web_search",
        "\nvalid: ",
        "was changed",
    ] {
        assert!(finished.stdout.contains(expected), "{expected}: {}", finished.stdout);
    }
    assert_eq!(std::fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
    assert!(!sandbox.path("state").exists());
}

#[test]
fn init_keeps_the_key_and_records_out_of_git_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write(".gitignore", "/policy.json");
    assert_eq!(sandbox.run(&["init"]).status, 0);
    let mut client = sandbox.demo(&["--policy", "protect-mcp.json", "--enforce"]);
    assert!(client.ran("read_file") && !client.ran("write_file"));
    client.close();
    sandbox.run(&["key", "rotate"]);
    let git = |arguments: &[&str]| finish(sandbox.program("git").args(arguments)).stdout;
    git(&["init"]);
    assert_eq!(
        git(&["ls-files", "--others", "--exclude-standard"]),
        ".gitignore\nkeys/.gitignore\nprotect-mcp.json\n"
    );

    let key = sandbox.read("keys/gateway.json");
    assert_eq!(sandbox.run(&["init"]).status, 1);
    std::fs::remove_file(sandbox.path("protect-mcp.json")).unwrap();
    assert_eq!(sandbox.run(&["init"]).status, 0);
    assert_eq!(sandbox.read("keys/gateway.json"), key);
}

#[test]
fn check_says_what_a_policy_does_or_what_is_wrong_with_it() {
    let sandbox = Sandbox::new();
    let checked = sandbox.run(&["check", "policy.json", "--json"]).json();
    assert_eq!(checked["tools"], json!({"*": "allowed", "delete_file": "blocked"}));
    sandbox.write("bad.json", "{\"tools\": {},\n\"default_teir\": \"unknown\"}");
    assert!(sandbox.run(&["check", "bad.json"]).stderr.contains("bad.json:2: default_teir"));
    let checked = sandbox.run(&["check", "bad.json", "--json"]);
    assert_eq!((checked.status, &checked.json()["problems"][0]["line"]), (1, &json!(2)));
    assert!(!sandbox.path("state").exists());
}

#[test]
fn the_readers_agree_with_what_happened_and_name_their_home_and_key() {
    let sandbox = Sandbox::new();
    sandbox.session(&["read_file", "delete_file", "read_file"]);
    sandbox.append(
        LOG,
        &format!("{}\n", json!({"tool": "old", "decision": "require_approval", "timestamp": 5})),
    );
    let status = sandbox.run(&["status", "--json"]).json();
    assert_eq!(
        [&status["entries"], &status["allow"], &status["deny"], &status["first_timestamp"]],
        [4, 2, 2, 5]
    );
    assert_eq!(sandbox.run(&["digest", "--json"]).json()["held"], 1);
    assert_eq!(sandbox.run(&["digest", "--today", "--json"]).json()["tools"].get("old"), None);
    assert_eq!(
        sandbox.run(&["receipts", "--last", "2", "--json"]).json(),
        json!(sandbox.lines(RECEIPTS)[3..])
    );
    let listing = sandbox.run(&["receipts"]).stdout;
    let row = listing.lines().find(|row| row.contains("delete_file")).unwrap();
    assert!(row.contains("deny") && row.contains(&sandbox.column("decision", "issued_at")[1]));

    let key = &sandbox.column("decision", "public_key")[0];
    for command in ["status", "digest", "receipts", "verify", "bundle", "checkpoint"] {
        let Finished { status, stdout, stderr } = sandbox.run(&[command]);
        assert!(status == 0 && (stdout + &stderr).contains(&format!("Key:  {key}")), "{command}");
        assert!(!sandbox.run(&[command, "--json"]).json().is_null());
    }
}

#[test]
fn a_tool_name_stays_text_in_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.session(&["a\u{202e}b", "c\u{1b}[2J"]);
    sandbox.append(
        LOG,
        &format!("{}\n", json!({"tool": "d\u{1b}[2J", "decision": "allow", "timestamp": 5})),
    );
    for command in ["status", "digest", "receipts", "verify"] {
        let shown = sandbox.run(&[command]).stdout;
        assert!(
            shown.contains(r"a\u{202e}b") && !shown.contains(['\u{202e}', '\u{1b}']),
            "{shown}"
        );
    }
}

#[test]
fn a_bundle_stands_alone_and_shows_a_loss_at_either_end() {
    let (sandbox, auditor) = (Sandbox::new(), Sandbox::new());
    sandbox.session(&["read_file", "delete_file"]);
    let bundle = sandbox.run(&["bundle", "--output", "-"]).json();
    assert_eq!(bundle["receipts"], json!(sandbox.lines(RECEIPTS)));
    assert_eq!(bundle["time_range"]["from"], sandbox.column("", "issued_at")[0]);
    for (removed, status) in [(None, 0), (Some(0), 1), (Some(2), 1)] {
        let mut edited = bundle.clone();
        removed.map(|index| edited["receipts"].as_array_mut().unwrap().remove(index));
        auditor.write("bundle.json", edited.to_string());
        assert_eq!(auditor.run(&["verify", "bundle.json"]).status, status, "{removed:?}");
    }
    for own_file in [RECEIPTS, HEAD, "keys/gateway.json"] {
        assert_eq!(sandbox.run(&["bundle", "--output", own_file]).status, 1);
    }
    sandbox.assert_intact();
}

#[test]
fn verify_takes_a_key_in_each_form_and_is_undecidable_when_it_cannot_check() {
    let sandbox = Sandbox::new();
    sandbox.session(&["read_file"]);
    let hex = sandbox.run(&["key", "show"]).stdout;
    let mut jwk =
        sandbox.run(&["bundle", "-o", "-"]).json()["verification"]["signing_keys"][0].take();
    sandbox.write("hex", format!("\u{feff}{}\r\n", hex.trim().to_uppercase()));
    sandbox.write("set", json!({"keys": [{"kty": "RSA"}, jwk]}).to_string());
    jwk["valid_until"] = "2020-01-01T00:00:00Z".into();
    sandbox.write("expired", jwk.to_string());
    for (arguments, status) in [
        (&[RECEIPTS, "--key", hex.trim()][..], 0),
        (&[RECEIPTS, "--key", "hex"], 0),
        (&[RECEIPTS, "--key", "set"], 0),
        (&[RECEIPTS, "--key", "keys/gateway.json"], 0),
        (&[RECEIPTS, "--dir", "."], 0),
        (&["--self-test"], 0),
        (&[RECEIPTS, "--key", "expired"], 1),
        (&[RECEIPTS], 2),
        (&[RECEIPTS, "--key", "abc"], 2),
        (&["policy.json", "--key", "hex"], 2),
        (&["absent"], 2),
        (&["--no-such-flag"], 2),
    ] {
        assert_eq!(sandbox.run(&[&["verify"], arguments].concat()).status, status, "{arguments:?}");
    }
    assert_eq!(Sandbox::new().verify().0, 2, "an empty home proves nothing");
}
