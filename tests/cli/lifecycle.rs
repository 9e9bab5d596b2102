//! How a session starts and ends.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::harness::*;

#[test]
fn the_servers_status_and_standard_error_pass_through() {
    let sandbox = Sandbox::new();
    let finished = sandbox.script("echo first >&2; printf last >&2; exit 42").wait();
    assert_eq!(finished.status, 42);
    assert!(finished.stderr.contains("first\n") && finished.stderr.contains("last"));
    assert_eq!(sandbox.script("kill -9 $$").wait().status, 137);
    assert_eq!(sandbox.script("cat; exit 3").close().status, 3);
}

#[test]
fn when_the_server_dies_every_pending_call_gets_an_error_and_an_outcome() {
    let sandbox = Sandbox::new();
    // The descendant keeps the server's pipes open.
    let mut client = sandbox.script("sleep 600 & read a; read b; read c; exit 7");
    (1..=3).for_each(|id| client.pipes.send(call(id, "read_file")));
    for id in 1..=3 {
        let reply = client.pipes.json();
        assert_eq!(reply["id"], id);
        assert!(reply["error"]["message"].as_str().unwrap().contains("status 7"), "{reply}");
    }
    assert_eq!(client.wait().status, 7);
    assert_eq!(sandbox.column("outcome", "status"), ["server_exited"; 3]);
    sandbox.assert_intact();
}

#[test]
fn no_descendant_outlives_the_gateway_however_it_ends() {
    for ending in ["end of input", "TERM", "INT", "HUP", "KILL"] {
        let sandbox = Sandbox::new();
        // The descendant holds this pipe open for as long as it lives.
        assert!(sandbox.program("mkfifo").arg("alive").status().unwrap().success());
        let client = sandbox.script("trap '' TERM; sleep 600 >alive; true");
        let alive = std::fs::File::open(sandbox.path("alive")).unwrap();
        let mut watcher = Command::new("cat").stdin(alive).spawn().unwrap();
        let finished = if ending == "end of input" {
            client.close()
        } else {
            client.signal(ending);
            client.wait()
        };
        assert_eq!(finished.status, if ending == "KILL" { -1 } else { 0 }, "{ending}");
        eventually(ending, || watcher.try_wait().unwrap().is_some());
    }
}

#[test]
fn requests_from_a_file_are_answered_before_the_gateway_ends() {
    let sandbox = Sandbox::new();
    sandbox.write("requests", format!("{}\n{}", call(1, "read_file"), call(2, "web_search")));
    let requests = std::fs::File::open(sandbox.path("requests")).unwrap();
    let replies = std::fs::File::create(sandbox.path("replies")).unwrap();
    assert_eq!(finish(sandbox.demo_command(&ENFORCE).stdin(requests).stdout(replies)).status, 0);
    assert_eq!(sandbox.lines("replies").len(), 2);
    assert_eq!(sandbox.column("outcome", "status"), ["ok", "ok"]);
}

#[test]
fn a_server_that_is_still_answering_is_not_stopped_at_the_end_of_input() {
    let sandbox = Sandbox::new();
    let script = r#"cat >/dev/null; for id in 1 2 3 4 5; do echo "{\"id\":$id,\"result\":{}}"; sleep 1; done"#;
    let mut client = sandbox.script(script);
    (1..=5).for_each(|id| client.pipes.send(call(id, "read_file")));
    client.close();
    assert_eq!(sandbox.column("outcome", "status"), ["ok"; 5]);
}

#[test]
fn a_reader_that_stalls_on_standard_error_stalls_no_call() {
    let sandbox = Sandbox::new();
    let script = r#"head -c 9000000 /dev/zero >&2; exec "$0" demo-server"#;
    let mut command =
        sandbox.command(&[&ENFORCE[..], &["--", "sh", "-c", script, BINARY]].concat());
    let mut client =
        Client::start_with(command.stderr(Stdio::piped()), tempfile::NamedTempFile::new().unwrap());
    assert!((0..50).all(|_| client.ran("read_file")));
    assert_eq!(client.close().status, 0);
    assert_eq!(sandbox.payloads("outcome").len(), 50);
}

#[test]
fn a_reader_that_keeps_up_gets_all_of_the_servers_standard_error() {
    let sandbox = Sandbox::new();
    let stderr = sandbox.script("yes 123456789 | head -n 1000000 >&2").wait().stderr;
    assert_eq!(stderr.lines().filter(|line| *line == "123456789").count(), 1_000_000);
}

#[test]
fn the_server_inherits_the_environment_but_not_our_secrets() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["--", "sh", "-c", "env >&2"]);
    command.envs([
        ("GATESCRIBE_TOKEN", "canary"),
        ("PROTECT_MCP_HTTP_TOKEN", "canary"),
        ("THEIRS", "kept"),
    ]);
    let stderr = finish(&mut command).stderr;
    assert!(stderr.contains("THEIRS=kept") && !stderr.contains("canary"));
}

#[test]
fn a_mistake_stops_the_start_and_says_what_to_do() {
    let sandbox = Sandbox::new();
    sandbox.write("typo.json", "{\"tools\": {\n\"rm\": {\"blok\": true}}}");
    sandbox.write(
        "keyed.json",
        json!({"tools": {}, "signing": {"key_path": "gone.json"}}).to_string(),
    );
    for (flags, expected) in [
        (&["--enforce"][..], "--policy"),
        (&["--enfroce", "--policy", "policy.json"], "--enforce"),
        (&["--policy", "absent.json"], "absent.json"),
        (
            &["--policy", "typo.json"],
            "typo.json:2: tools.rm.blok: unknown setting; did you mean \"block\"?",
        ),
        (&["--policy", "keyed.json"], "gone.json is missing"),
        (&["--cedar", "rules"], "does not support `--cedar`"),
        (&["--dir", "policy.json"], "policy.json"),
    ] {
        let finished = sandbox.run(&[flags, &["--", "touch", "started"]].concat());
        assert_eq!(finished.status, 1, "{flags:?}");
        assert!(finished.stderr.contains(expected), "{flags:?}: {}", finished.stderr);
    }
    for (arguments, expected) in [
        (&["--policy", "policy.json", "touch", "started"][..], "must come after `--`"),
        (&["--enforce", "--"], "must come after `--`"),
        (&["--", "./no-such-server"], "cannot start \"./no-such-server\""),
    ] {
        let finished = sandbox.run(arguments);
        assert_eq!(finished.status, 1, "{arguments:?}");
        assert!(finished.stderr.contains(expected), "{arguments:?}: {}", finished.stderr);
    }
    assert!(!sandbox.path("started").exists());
}

#[test]
fn flags_after_the_separator_belong_to_the_server() {
    let sandbox = Sandbox::new();
    let quiet =
        sandbox.run(&["--", "sh", "-c", r#"echo "$@" >&2"#, "sh", "--help", "--verbose"]).stderr;
    assert!(quiet.contains("--help --verbose") && !quiet.contains("debug:"));
    assert!(sandbox.run(&["-v", "--", "true"]).stderr.contains("[PROTECT_MCP] debug:"));
}

#[test]
fn a_server_that_does_not_read_cannot_hide_that_the_client_has_gone() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.script("echo started; exec sleep 600");
    client.pipes.send(call_with(1, "write_file", &json!({"content": "x".repeat(300_000)})));
    let finished = client.close();
    assert_eq!((finished.status, &finished.json()["id"]), (1, &json!(1)));
}

#[test]
fn a_set_up_that_is_probably_a_mistake_gets_a_warning() {
    let sandbox = Sandbox::with_policy(&json!({"tools": {"Delete-File": {"block": true}}}));
    let mut client = sandbox.demo(&ENFORCE);
    client.pipes.send(request(1, "tools/list", &json!({})));
    assert!(
        client
            .close()
            .stderr
            .contains(r#""Delete-File" does not apply to the server's tool "delete_file""#)
    );
    let stderr = sandbox.run(&["--", "true", ".", "--enforce"]).stderr;
    for expected in ["nothing is enforced", "holds the signing key", "not being continued"] {
        assert!(stderr.contains(expected), "{expected}: {stderr}");
    }
}

#[test]
fn a_tilde_that_no_shell_has_expanded_means_the_home_folder() {
    let sandbox = Sandbox::new();
    let mut command =
        sandbox.command(&["--dir", "~/records", "--policy", "~/policy.json", "--", "true"]);
    assert_eq!(finish(command.env("HOME", sandbox.path(""))).status, 0);
    assert!(sandbox.path("records/keys").exists() && !sandbox.path("~").exists());
}
