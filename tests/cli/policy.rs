//! A policy's effect on a running gateway.

use serde_json::json;

use crate::harness::*;

fn limited(limit: &str) -> Sandbox {
    Sandbox::with_policy(&json!({"tools": {"*": {"rate_limit": limit}}}))
}

#[test]
fn a_denial_is_a_tool_result_that_suits_the_clients_era() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.demo(&ENFORCE);
    let legacy = client.call("delete_file", &demo_arguments());
    assert!(text(&legacy).starts_with("Tool \"delete_file\" is blocked by policy"));
    assert_eq!(legacy.as_object().unwrap().keys().collect::<Vec<_>>(), ["content", "isError"]);

    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    client.pipes.send(request(9, "tools/call", &json!({"name": "delete_file", "_meta": meta})));
    assert_eq!(client.pipes.json()["result"]["resultType"], "complete");
    client.pipes.send(request(10, "tools/call", &json!({"name": "delete_file", "task": {}})));
    assert_eq!(client.pipes.json()["error"]["message"], text(&legacy));
    assert!(client.ran("read_file"), "the file is still there");
}

#[test]
fn shadow_mode_records_the_same_denials_and_lets_the_calls_run() {
    let policy = json!({"tools": {
        "delete_file": {"block": true},
        "deploy": {"min_tier": "evidenced"},
        "web_search": {"rate_limit": "1/hour"},
    }});
    let tools = ["deploy", "web_search", "web_search", "delete_file"];
    let reasons = ["tier_insufficient", "policy_allow", "rate_limit_exceeded", "policy_block"];

    let enforced = Sandbox::with_policy(&policy);
    assert_eq!(enforced.session(&tools), [false, true, false, false]);
    assert_eq!(enforced.column("decision", "reason"), reasons);

    let shadowed = Sandbox::with_policy(&policy);
    let mut client = shadowed.demo(&SHADOW);
    assert!(tools.iter().all(|tool| client.ran(tool)));
    client.close();
    assert_eq!(shadowed.column("decision", "reason"), reasons);
    assert_eq!(shadowed.column("decision", "decision"), enforced.column("decision", "decision"));
    assert_eq!(shadowed.payloads("outcome").len(), 4);
    assert_eq!(shadowed.run(&["digest", "--json"]).json()["shadow_denied"], 3);
}

#[test]
fn the_default_tier_is_applied() {
    let rules = json!({"deploy": {"min_tier": "evidenced"}});
    let sandbox = Sandbox::with_policy(&json!({"tools": rules, "default_tier": "evidenced"}));
    assert_eq!(sandbox.session(&["deploy"]), [true]);
    assert_eq!(sandbox.column("decision", "tier"), ["evidenced"]);
}

#[test]
fn a_limit_survives_a_restart_and_a_kill() {
    let sandbox = limited("3/hour");
    assert_eq!(sandbox.session(&["read_file"]), [true]);
    let mut client = sandbox.demo(&ENFORCE);
    assert!(client.ran("read_file"));
    client.signal("KILL");
    client.wait();
    assert_eq!(sandbox.session(&["read_file", "read_file", "web_search"]), [true, false, true]);
    let remaining =
        sandbox.payloads("decision").into_iter().map(|mut one| one["rate_limit_remaining"].take());
    assert_eq!(remaining.collect::<Vec<_>>(), [2, 1, 0, 0, 2]);
}

#[test]
fn each_server_has_its_own_count() {
    let sandbox = limited("1/hour");
    let runs_as = |slug| sandbox.demo(&[&ENFORCE[..], &["--slug", slug]].concat()).ran("read_file");
    assert_eq!(["a", "b", "a"].map(runs_as), [true, true, false]);
    assert_eq!(sandbox.column("decision", "server"), ["a", "b", "a"]);
}

#[test]
fn many_processes_share_one_exact_limit_and_one_chain() {
    let sandbox = limited("70/hour");
    let admitted: usize = std::thread::scope(|scope| {
        let session = || sandbox.session(&["read_file"; 10]).into_iter().filter(|&ran| ran).count();
        let sessions: Vec<_> = (0..22).map(|_| scope.spawn(session)).collect();
        sessions.into_iter().map(|session| session.join().unwrap()).sum()
    });
    assert_eq!(admitted, 70);
    assert_eq!((sandbox.lines(LOG).len(), sandbox.lines(RECEIPTS).len()), (220, 290));
    sandbox.assert_intact();
}

#[test]
fn with_signing_off_the_log_is_the_only_record() {
    let rules = json!({"*": {"rate_limit": "1/day"}});
    let sandbox = Sandbox::with_policy(&json!({"tools": rules, "signing": {"enabled": false}}));
    assert_eq!(
        [sandbox.session(&["read_file"]), sandbox.session(&["read_file"])],
        [[true], [false]]
    );
    assert_eq!(sandbox.lines(LOG).len(), 2);
    assert!(!sandbox.path(RECEIPTS).exists() && !sandbox.path("keys").exists());
}
