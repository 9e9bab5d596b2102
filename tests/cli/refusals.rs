//! What two parsers could read differently never reaches the server, in either mode.

use serde_json::json;

use crate::harness::*;

#[test]
fn an_ambiguous_message_is_refused_and_recorded_and_the_session_goes_on() {
    let call = |params: &str| {
        format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{params}}}"#)
    };
    let deep =
        format!(r#"{{"name":"t","arguments":{}{}}}"#, "[".repeat(200_000), "]".repeat(200_000));
    let smuggled = call(r#"{"name":"delete_file"}"#);
    let cases = [
        (call(r#"{"name":"delete_file","arguments":{"n":NaN}}"#), Some(7), "invalid_json"),
        (call(r#"{"name":"echo","Name":"delete_file"}"#), Some(7), "ambiguous_message"),
        (call(r#"{"name":"echo","name":"delete_file"}"#), Some(7), "ambiguous_message"),
        (call(r#"{"name":"t"},"method":"ping""#), Some(7), "ambiguous_message"),
        (format!("{{\"method\":\"x\",\"params\":\r{smuggled}\r}}"), None, "ambiguous_message"),
        (format!("{smuggled}{smuggled}"), Some(7), "invalid_json"),
        (format!("\u{feff}{smuggled}"), Some(7), "invalid_json"),
        (
            r#"{"method":"tools/call","params":{"name":"delete_file"}}"#.into(),
            None,
            "invalid_request",
        ),
        (format!("[{smuggled}]"), Some(7), "batch_refused"),
        (call(&deep), Some(7), "limit_exceeded"),
        (
            call(&json!({"name": "t", "arguments": "x".repeat(1 << 20)}).to_string()),
            Some(7),
            "limit_exceeded",
        ),
        ("null".into(), None, "invalid_request"),
        ("[]".into(), None, "invalid_request"),
    ];
    for flags in [&ENFORCE[..], &SHADOW] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(flags);
        let (mut client, mut server) =
            sandbox.puppet(command.env("GATESCRIBE_MAX_MESSAGE_BYTES", "1000000"));
        for (line, id, reason) in &cases {
            client.pipes.send(line);
            let reply = client.pipes.json();
            assert_eq!(reply.get("id").map(|id| id.as_u64().unwrap()), *id, "{line:.100}");
            assert_eq!(
                reply["error"]["code"],
                if *reason == "invalid_json" { -32700 } else { -32600 }
            );
            client.pipes.pass(&server, request(1, "ping", &json!({})));
            server.pass(&client.pipes, result(1, &json!({})));
        }
        client.close();
        let reasons: Vec<_> = cases.iter().map(|(_, _, reason)| *reason).collect();
        assert_eq!(sandbox.column("decision", "reason"), reasons);
        assert!(sandbox.column("decision", "decision").iter().all(|decision| decision == "deny"));
        assert_eq!(sandbox.column("decision", "tool_name")[0], "delete_file");
        assert_eq!(sandbox.run(&["digest", "--json"]).json()["blocked"], cases.len());
        sandbox.assert_intact();
    }
}

#[test]
fn an_escaped_spelling_of_a_blocked_call_is_blocked() {
    let sandbox = Sandbox::new();
    let (mut client, _server) = sandbox.enforced_puppet();
    client
        .pipes
        .send(r#"{"id":1,"m\u0065thod":"tools\/call","params":{"name":"\u0064elete_file"}}"#);
    assert!(text(&client.pipes.json()["result"]).contains("is blocked by policy"));
}

#[test]
fn each_element_of_a_batch_is_judged_in_the_revision_that_has_batches() {
    let sandbox = Sandbox::new();
    let (mut client, mut server) = sandbox.enforced_puppet();
    client.pipes.pass(&server, request(1, "initialize", &json!({})));
    server.pass(&client.pipes, result(1, &json!({"protocolVersion": "2025-03-26"})));

    client.pipes.pass(
        &server,
        format!("[ {} , {} ]", call(2, "read_file"), request(3, "ping", &json!({}))),
    );
    server.pass(&client.pipes, json!([result(3, &json!({})), result(2, &json!({}))]));

    client.pipes.send(json!([
        call(4, "delete_file"),
        call(5, "read_file"),
        [call(6, "delete_file")]
    ]));
    assert_eq!(server.json(), json!([call(5, "read_file")]));
    let refused = client.pipes.json();
    assert_eq!((&refused[0]["id"], &refused[0]["result"]["isError"]), (&json!(4), &json!(true)));
    assert_eq!(refused[1]["error"]["code"], -32600);
    server.pass(&client.pipes, json!([result(5, &json!({}))]));
    client.close();
    assert_eq!(sandbox.column("decision", "decision"), ["allow", "deny", "allow", "deny"]);
    assert_eq!(sandbox.column("outcome", "status"), ["ok", "ok"]);
}

#[test]
fn a_reply_cannot_be_taken_for_another_calls_outcome() {
    let sandbox = Sandbox::new();
    let (mut client, mut server) = sandbox.enforced_puppet();
    client.pipes.send(format!("{}\n{}", call(1, "read_file"), request(1, "ping", &json!({}))));
    assert_eq!(server.json(), call(1, "read_file"));
    assert_eq!(client.pipes.json()["error"]["code"], -32600);
    server.send(r#"{"id":2,"result":{},"id":1}"#);
    assert_eq!(client.pipes.json()["error"]["code"], -32603);
    client.close();
    assert_eq!(sandbox.column("outcome", "status"), ["reply_refused"]);
}

#[test]
fn a_server_whose_question_or_its_answer_is_refused_does_not_wait_for_ever() {
    let sandbox = Sandbox::new();
    let (mut client, mut server) = sandbox.enforced_puppet();
    server.send(r#"{"id":1,"method":"roots/list","params":NaN}"#);
    assert_eq!(server.json()["error"]["code"], -32700);
    server.pass(&client.pipes, request(2, "roots/list", &json!({})));
    client.pipes.send(r#"{"id":2,"result":{"a":1,"a":2}}"#);
    assert_eq!(server.json()["id"], 2);
    assert_eq!(client.pipes.json().get("id"), None);
}

#[test]
fn an_id_whose_answer_may_still_come_is_not_given_to_a_call() {
    let sandbox = Sandbox::new();
    let (mut client, server) = sandbox.enforced_puppet();
    client.pipes.pass(&server, request(1, "no/such/method", &json!({})));
    client.pipes.pass(&server, notification("notifications/cancelled", &json!({"requestId": 1})));
    client.pipes.pass(&server, request(2, "server/discover", &json!({})));
    for id in [1, 2] {
        client.pipes.send(call(id, "write_file"));
        assert_eq!(client.pipes.json()["error"]["code"], -32600);
    }
}

#[test]
fn a_broken_batch_of_replies_fails_each_request_and_shows_no_result() {
    let sandbox = Sandbox::new();
    let (mut client, mut server) = sandbox.enforced_puppet();
    [1, 2].into_iter().for_each(|id| client.pipes.pass(&server, call(id, "read_file")));
    server.send(r#"[{"id":1,"result":{"text":"private"}},{"id":2,"result":NaN}]"#);
    assert_eq!([client.pipes.json()["id"].take(), client.pipes.json()["id"].take()], [1, 2]);
    assert!(!client.close().stderr.contains("private"));
}
