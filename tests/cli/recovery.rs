//! Crashes, cuts and full disks: no call runs unrecorded, and `verify` tells them apart.

use std::fs;

use serde_json::json;

use crate::harness::*;

/// A home with six receipts.
fn used_home() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.session(&["read_file"; 3]);
    sandbox
}

fn keep_first(sandbox: &Sandbox, receipts: usize) {
    sandbox.write(
        RECEIPTS,
        sandbox.read(RECEIPTS).split_inclusive('\n').take(receipts).collect::<String>(),
    );
}

#[test]
fn a_half_written_line_is_a_crash_before_and_after_the_restart() {
    let sandbox = used_home();
    let fragment = r#"{"payload":{"agent_id":"unkn"#;
    sandbox.append(RECEIPTS, fragment);
    sandbox.append(LOG, r#"{"v":2,"to"#);
    assert_eq!(sandbox.verify(), (0, vec!["crash".into()]));
    assert_eq!(sandbox.run(&["bundle", "--json"]).json()["left_out"], 1);

    sandbox.session(&["read_file"]);
    assert_eq!(sandbox.verify(), (0, vec!["crash".into()]));
    assert_eq!(sandbox.lines(LOG).len(), 4);
    assert_eq!(
        sandbox.read(&format!(".gatescribe/torn/{}", sandbox.column("recovery", "kept_as")[0])),
        fragment
    );
}

#[test]
fn a_cut_end_is_reported_for_good() {
    let sandbox = used_home();
    keep_first(&sandbox, 3);
    assert_eq!(sandbox.verify(), (1, vec!["cut".into()]));
    for _ in 0..2 {
        sandbox.run(&["bundle"]);
        for arguments in [&["verify"][..], &["verify", "audit-bundle.json"]] {
            let finished = sandbox.run(arguments);
            assert_eq!(finished.status, 1);
            assert!(
                finished.stdout.contains("end was cut")
                    && finished.stdout.contains("receipts 4 to 6")
            );
        }
        assert_eq!(sandbox.session(&["read_file"]), [true]);
    }
    assert_eq!(sandbox.column("recovery", "cause"), ["cut"]);
}

#[test]
fn a_cut_cannot_pass_for_a_crash_or_a_fresh_start() {
    let cut_mid_line = |sandbox: &Sandbox| sandbox.write(RECEIPTS, &sandbox.read(RECEIPTS)[..2000]);
    let remove = |sandbox: &Sandbox| fs::remove_file(sandbox.path(RECEIPTS)).unwrap();
    for damage in [&cut_mid_line as &dyn Fn(&Sandbox), &remove] {
        let sandbox = used_home();
        damage(&sandbox);
        for _ in 0..2 {
            let (status, kinds) = sandbox.verify();
            assert!(status == 1 && kinds.contains(&"cut".into()), "{kinds:?}");
            sandbox.session(&["read_file"]);
        }
    }
}

#[test]
fn a_removed_or_edited_head_does_not_hide_a_cut() {
    let remove = |sandbox: &Sandbox| fs::remove_file(sandbox.path(HEAD)).unwrap();
    let edit = |sandbox: &Sandbox| {
        sandbox.write(HEAD, sandbox.read(HEAD).replace(r#""count":6"#, r#""count":2"#))
    };
    for damage in [&remove as &dyn Fn(&Sandbox), &edit] {
        let sandbox = used_home();
        keep_first(&sandbox, 3);
        damage(&sandbox);
        assert_ne!(sandbox.verify().0, 0);
        sandbox.run(&["bundle"]);
        assert_ne!(sandbox.run(&["verify", "audit-bundle.json"]).status, 0);
        sandbox.session(&["read_file"]);
        assert_eq!(sandbox.verify(), (2, vec!["no_head".into()]));
    }
}

#[test]
fn a_checkpoint_kept_elsewhere_shows_a_rollback_and_a_rewrite() {
    let sandbox = used_home();
    let earlier = [RECEIPTS, HEAD].map(|name| (name, sandbox.read(name)));
    sandbox.session(&["read_file"]);
    sandbox.write("kept.json", sandbox.run(&["checkpoint"]).stdout);
    let against_checkpoint =
        || sandbox.run(&["verify", "--checkpoint", "kept.json", "--json"]).json();
    sandbox.session(&["read_file"]);
    assert_eq!(against_checkpoint()["verdict"], "valid");

    earlier.iter().for_each(|(name, text)| sandbox.write(name, text));
    assert_eq!(against_checkpoint()["findings"][0]["kind"], "cut");
    sandbox.session(&["web_search"; 2]);
    assert_eq!(against_checkpoint()["findings"][0]["kind"], "rewritten");
}

#[test]
fn a_running_gateway_notices_a_cut() {
    let sandbox = used_home();
    let mut client = sandbox.demo(&ENFORCE);
    assert!(!client.ran("delete_file"));
    keep_first(&sandbox, 6);
    assert!(client.ran("read_file"));
    client.close();
    assert_eq!(sandbox.column("recovery", "cause"), ["cut"]);
}

#[test]
fn records_that_an_editor_has_saved_are_continued() {
    let sandbox = used_home();
    sandbox.write(
        RECEIPTS,
        format!("\u{feff}{}", sandbox.read(RECEIPTS).replace('\n', "\r\n\r\n").trim_end()),
    );
    sandbox.assert_intact();
    sandbox.session(&["read_file"]);
    sandbox.assert_intact();
}

#[test]
fn a_handover_that_a_crash_interrupted_is_completed() {
    for receipts_written in 0..=2 {
        let sandbox = used_home();
        let old_head = sandbox.read(HEAD);
        let retired = sandbox.run(&["key", "rotate", "--json"]).json()["retired_path"].take();
        keep_first(&sandbox, 6 + receipts_written);
        sandbox.write(HEAD, old_head);
        assert_eq!(sandbox.verify().0, 0);
        sandbox.session(&[]);
        fs::remove_file(retired.as_str().unwrap()).unwrap();
        assert_eq!(sandbox.session(&["read_file"]), [true]);
        assert_eq!(sandbox.verify(), (0, vec!["handover".into()]), "{receipts_written}");
    }
}

#[test]
fn a_home_that_shares_its_key_follows_a_rotation_made_in_another() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init"]);
    let call_in = |home| {
        let mut client = sandbox.demo(&["--policy", "protect-mcp.json", "--dir", home]);
        client.ran("read_file") && client.close().status == 0
    };
    assert!(call_in("a") && call_in("b"));
    assert_eq!(sandbox.run(&["key", "rotate", "--dir", "a"]).status, 0);
    assert_eq!(sandbox.run(&["verify", "--dir", "b"]).status, 0);
    assert!(call_in("b"));
    let new_key = sandbox.run(&["key", "show"]).stdout;
    assert_eq!(sandbox.run(&["verify", "--dir", "b", "--key", new_key.trim()]).status, 0);
}

#[test]
fn a_chain_swapped_for_a_strangers_is_never_vouched_for() {
    let (sandbox, stranger) = (used_home(), used_home());
    // The stranger's chain hands over to our key. All that it lacks is the acceptance.
    stranger.run(&["key", "rotate"]);
    keep_first(&stranger, 6);
    fs::remove_file(stranger.path(HEAD)).unwrap();
    stranger.write("keys/gateway.json", sandbox.read("keys/gateway.json"));
    stranger.session(&[]);
    keep_first(&stranger, 8);
    assert_eq!(stranger.column("", "type")[7], "gatescribe:key_handover");
    for name in [RECEIPTS, ".gatescribe/signer.json"] {
        sandbox.write(name, stranger.read(name));
    }
    assert_eq!(sandbox.session(&["read_file"]), [true]);
    let (status, kinds) = sandbox.verify();
    assert!(status == 1 && kinds.contains(&"wrong_signer".into()), "{kinds:?}");
}

#[test]
fn a_loss_is_announced_and_fails_the_checkpoint_that_finds_it() {
    let (first, second) = (used_home(), used_home());
    keep_first(&first, 5);
    assert!(first.demo(&ENFORCE).close().stderr.contains("it had 6 receipts, and has 5"));
    keep_first(&second, 5);
    assert_eq!(second.run(&["checkpoint", "--output", "kept.json"]).status, 1);
    assert!(!second.path("kept.json").exists());
}

#[test]
fn counters_that_have_long_expired_are_removed() {
    let sandbox = Sandbox::with_policy(&json!({"tools": {"*": {"rate_limit": "1/day"}}}));
    let counters = || {
        fs::read_dir(sandbox.path(".gatescribe/limits-v1"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    sandbox.session(&["web_search"]);
    let old = counters().next().unwrap();
    sandbox.session(&["read_file"]);
    for path in [&old, &sandbox.path(".gatescribe/tidied")] {
        fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    assert_eq!(sandbox.session(&["read_file"]), [false]);
    assert!(counters().count() == 1 && !old.exists());
}

#[test]
fn a_call_that_cannot_be_recorded_does_not_run_and_leaves_no_trace() {
    for flags in [&ENFORCE[..], &SHADOW] {
        let sandbox = Sandbox::with_policy(&json!({"tools": {"*": {"rate_limit": "100/hour"}}}));
        // A limit on the size of files stands for a full disk: the write stops part of the way.
        let mut command = sandbox.program("sh");
        command.args(["-c", r#"trap '' XFSZ; ulimit -f 8; exec "$@" 2>/dev/null"#, "sh", BINARY]);
        let mut client = Client::start(command.args(flags).args(["--", BINARY, "demo-server"]));
        let ran = (0..20).take_while(|_| client.ran("read_file")).count();
        assert!((1..20).contains(&ran));
        assert!(text(&client.call("read_file", &demo_arguments())).contains("could not record"));
        client.close();
        assert_eq!((sandbox.payloads("decision").len(), sandbox.lines(LOG).len()), (ran, ran));
        sandbox.assert_intact();
        sandbox.session(&["read_file"]);
        assert_eq!(sandbox.payloads("decision")[ran]["rate_limit_remaining"], 99 - ran);
    }
}

#[test]
fn a_stuck_lock_denies_calls_until_it_is_released_and_loses_no_outcome() {
    let sandbox = Sandbox::new();
    let (mut client, mut server) = sandbox.enforced_puppet();
    client.pipes.pass(&server, call(1, "read_file"));
    let lock = fs::File::open(sandbox.path(".gatescribe/lock")).unwrap();
    lock.lock().unwrap();
    server.pass(&client.pipes, result(1, &json!({})));
    client.pipes.send(call(2, "read_file"));
    assert!(text(&client.pipes.json()["result"]).contains("could not record"));
    lock.unlock().unwrap();
    client.pipes.pass(&server, call(3, "read_file"));
    server.pass(&client.pipes, result(3, &json!({})));
    assert!(client.close().stderr.contains("another process has held"));
    assert_eq!(sandbox.column("outcome", "status"), ["ok", "ok"]);
    sandbox.assert_intact();
}
