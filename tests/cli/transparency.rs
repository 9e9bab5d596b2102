//! What is allowed passes unchanged, and each call gets the outcome that it had.

use serde_json::{Value as Json, json};

use crate::harness::*;

#[test]
fn messages_pass_byte_for_byte_in_both_directions() {
    let sandbox = Sandbox::new();
    let (mut client, mut server) = sandbox.enforced_puppet();
    let odd = "\"a\u{2028}b\\ud83d\", 9007199254740993, 1.0, 1e999";
    client.pipes.pass(
        &server,
        format!(
            r#" {{"method":"tools/call", "id":9007199254740993,"x":1,"params":{{"name":"t","arguments":{{"v":[{odd}]}}}}}}{}"#,
            '\r'
        ),
    );
    server.pass(&client.pipes, notification("notifications/progress", &json!({"progress": 1})));
    // The server's ids are its own, so this one may equal the call's.
    server.pass(&client.pipes, r#"{"id":9007199254740993,"method":"elicitation/create"}"#);
    client.pipes.pass(&server, r#"{"id":9007199254740993,"result":{"action":"accept"}}"#);
    server.pass(
        &client.pipes,
        format!(
            r#"{{"result":{{"content":[{{"type":"hologram"}}],"structuredContent":[{odd}],"_meta":{{"k":1,"k":2}}}},"id":9007199254740993}}"#
        ),
    );
    client.pipes.pass(&server, request(1, "some/future/method", &json!([1])));
    server.pass(
        &client.pipes,
        format!(r#"{{"id":1,"result":{}{}}}"#, "[".repeat(1000), "]".repeat(1000)),
    );
    client.close();
    assert_eq!(sandbox.column("outcome", "status"), ["ok"]);
    sandbox.assert_intact();
}

#[test]
fn an_empty_page_keeps_its_cursor_and_blocked_tools_stay_listed() {
    let sandbox = Sandbox::new();
    let (mut client, mut server) = sandbox.enforced_puppet();
    for (id, page) in [
        (1, json!({"tools": [], "nextCursor": ""})),
        (2, json!({"tools": [{"name": "delete_file"}]})),
    ] {
        client.pipes.pass(&server, request(id, "tools/list", &json!({})));
        server.pass(&client.pipes, result(id, &page));
    }
}

#[test]
fn a_probe_that_fails_or_is_ignored_leaves_the_fallback_open() {
    let sandbox = Sandbox::new();
    let (mut client, mut server) = sandbox.enforced_puppet();
    client.pipes.pass(&server, request(1, "server/discover", &json!({})));
    server.pass(&client.pipes, json!({"id": 1, "error": {"code": -32601, "message": "no"}}));
    client.pipes.pass(&server, request(2, "server/discover", &json!({})));
    client.pipes.pass(&server, request(3, "server/discover", &json!({})));
    // A client that has given up on its probes may start counting again.
    client.pipes.pass(&server, request(2, "initialize", &json!({})));
    server.pass(&client.pipes, result(2, &json!({"protocolVersion": "2024-11-05"})));
    client.pipes.pass(&server, call(3, "read_file"));
}

#[test]
fn a_reply_past_the_limit_becomes_an_error_under_its_own_id() {
    let sandbox = Sandbox::new();
    let limit = 9 << 20;
    let mut command = sandbox.command(&ENFORCE);
    let (mut client, mut server) =
        sandbox.puppet(command.env("GATESCRIBE_MAX_MESSAGE_BYTES", limit.to_string()));
    let reply =
        |id, size| format!(r#"{{"result":{{"id":0,"text":"{}"}},"id":{id}}}"#, "x".repeat(size));
    client.pipes.pass(&server, call(1, "read_file"));
    server.pass(&client.pipes, reply(1, 8 << 20));
    client.pipes.pass(&server, call(2, "read_file"));
    server.send(reply(2, limit));
    let error = client.pipes.json();
    assert_eq!(error["id"], 2);
    assert!(error["error"]["message"].as_str().unwrap().contains(&limit.to_string()));
    client.pipes.pass(&server, request(3, "ping", &json!({})));
    server.pass(&client.pipes, result(3, &json!({})));
    client.close();
    assert_eq!(sandbox.column("outcome", "status"), ["ok", "reply_refused"]);
}

#[test]
fn a_servers_stray_output_goes_to_standard_error_and_fails_no_call() {
    let sandbox = Sandbox::new();
    let (mut client, mut server) = sandbox.enforced_puppet();
    client.pipes.pass(&server, call(1, "read_file"));
    let stray =
        ["Listening...", r#"{"level":"info","id":1}"#, r#"sending {"id":1,"result":{}}"#, "[1]"];
    stray.iter().for_each(|line| server.send(line));
    server.pass(&client.pipes, result(1, &json!({})));
    let stderr = client.close().stderr;
    assert!(stray.iter().all(|line| stderr.lines().any(|shown| shown == *line)), "{stderr}");
}

#[test]
fn a_hundred_pipelined_calls_get_a_hundred_replies_and_one_chain() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.demo(&ENFORCE);
    let tool = |id| if id % 5 == 0 { "delete_file" } else { "read_file" };
    client
        .pipes
        .send((1..=100).map(|id| call(id, tool(id)).to_string()).collect::<Vec<_>>().join("\n"));
    let mut replies: Vec<_> = (0..100).map(|_| client.pipes.json()).collect();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    for (id, reply) in (1..).zip(&replies) {
        assert_eq!((&reply["id"], &reply["result"]["isError"]), (&json!(id), &json!(id % 5 == 0)));
    }
    client.close();
    assert_eq!(sandbox.column("decision", "tool_name"), (1..=100).map(tool).collect::<Vec<_>>());
    assert_eq!((sandbox.lines(LOG).len(), sandbox.payloads("outcome").len()), (100, 80));
    sandbox.assert_intact();
}

/// Plays `(from the client, from the server)` pairs, and returns the outcomes' statuses.
fn outcomes_of(exchanges: &[(Json, Json)]) -> Vec<String> {
    let sandbox = Sandbox::new();
    let (mut client, mut server) = sandbox.enforced_puppet();
    for (sent, answered) in exchanges {
        if !sent.is_null() {
            client.pipes.pass(&server, sent);
        }
        if !answered.is_null() {
            server.pass(&client.pipes, answered);
        }
    }
    client.close();
    let decisions = sandbox.column("decision", "request_id");
    assert!(sandbox.column("outcome", "request_id").iter().all(|id| decisions.contains(id)));
    sandbox.column("outcome", "status")
}

#[test]
fn an_outcome_says_how_the_call_ended() {
    let cancel = notification("notifications/cancelled", &json!({"requestId": 4}));
    let statuses = outcomes_of(&[
        (call(1, "t"), result(1, &json!({"isError": true}))),
        (call(2, "t"), json!({"id": 2, "error": {"code": -32602}})),
        (call(3, "t"), result(3, &json!({"resultType": "input_required", "requestState": "s"}))),
        (call(4, "t"), Json::Null),
        (cancel, Json::Null),
        (Json::Null, result(4, &json!({"isError": true}))),
        (call(1, "t"), result(1, &json!({"resultType": "complete"}))),
    ]);
    assert_eq!(
        statuses,
        ["tool_error", "error", "input_required", "cancelled", "tool_error", "ok"]
    );
}

#[test]
fn an_outcome_follows_a_task_in_both_designs() {
    let about = |id, method, task: &str| request(id, method, &json!({"taskId": task}));
    let state = |task: &str, status: &str| json!({"taskId": task, "status": status});
    let as_task = |id| request(id, "tools/call", &json!({"name": "t", "task": {}}));
    let legacy = outcomes_of(&[
        (as_task(1), result(1, &json!({"task": state("a", "working")}))),
        (about(2, "tasks/get", "a"), result(2, &state("a", "completed"))),
        (about(3, "tasks/result", "a"), result(3, &json!({"isError": true}))),
        (as_task(4), result(4, &json!({"task": state("b", "working")}))),
        (about(5, "tasks/cancel", "b"), result(5, &state("b", "cancelled"))),
    ]);
    assert_eq!(legacy, ["task", "tool_error", "task", "cancelled"]);

    let created = |id, task: &str| {
        result(id, &json!({"resultType": "task", "taskId": task, "status": "working"}))
    };
    let failed = json!({"taskId": "b", "status": "failed", "error": {"code": 1}});
    let modern = outcomes_of(&[
        (call(1, "t"), created(1, "a")),
        (
            about(2, "tasks/get", "a"),
            result(2, &json!({"taskId": "a", "status": "completed", "result": {}})),
        ),
        (call(3, "t"), created(3, "b")),
        (Json::Null, notification("notifications/tasks", &failed)),
        (call(4, "t"), created(4, "c")),
    ]);
    assert_eq!(modern, ["task", "ok", "task", "error", "task", "unknown"]);
}
