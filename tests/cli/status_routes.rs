//! The read-only routes on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value as Json, json};

use crate::harness::*;

fn start(sandbox: &Sandbox, port: u16) -> Client {
    let mut client = Client::start(
        sandbox.demo_command(&ENFORCE).env("PROTECT_MCP_HTTP_PORT", port.to_string()),
    );
    assert!(client.ran("read_file") && !client.ran("delete_file"));
    client
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn ask(port: u16, request_line: &str, headers: &str) -> (u16, Json) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    write!(stream, "{request_line} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert!(!response.to_lowercase().contains("access-control"));
    let body = response.split_once("\r\n\r\n").unwrap().1;
    (response[9..12].parse().unwrap(), serde_json::from_str(body).unwrap())
}

#[test]
fn the_routes_show_totals_and_receipts() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let _client = start(&sandbox, port);
    let get = |path: &str| ask(port, &format!("GET {path}"), &format!("Host: localhost:{port}"));
    assert_eq!(get("/health").1["mode"], "enforce");
    assert_eq!(get("/status").1["tools"], json!({"delete_file": 1, "read_file": 1}));
    let latest = get("/receipts/latest").1;
    assert_eq!(latest["receipt"], sandbox.read(RECEIPTS).lines().last().unwrap());
    assert_eq!(get("/receipts?limit=1").1, json!({"count": 1, "total": 2, "receipts": [latest]}));
    assert_eq!(get(&format!("/receipts/{}", latest["request_id"].as_str().unwrap())).1, latest);
    assert_eq!(get("/receipts/nope"), (404, json!({"error": "receipt_not_found"})));
    assert_eq!(get("/nope").1["error"], "not_found");
    assert_eq!(ask(port, "POST /approve", "Host: 127.0.0.1").0, 405);
}

#[test]
fn a_foreign_host_or_origin_is_refused() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let _client = start(&sandbox, port);
    let ours = format!("Host: 127.0.0.1:{port}");
    for (headers, status) in [
        (format!("{ours}\r\nOrigin: http://localhost:{port}"), 200),
        (format!("Host: example.com:{port}"), 403),
        (format!("Host: localhost.example.com:{port}"), 403),
        ("Accept: */*".into(), 403),
        (format!("{ours}\r\nOrigin: https://example.com"), 403),
        (format!("{ours}\r\nOrigin: http://localhost"), 403),
        (format!("{ours}\r\nOrigin: null"), 403),
    ] {
        assert_eq!(ask(port, "GET /receipts", &headers).0, status, "{headers}");
    }
}

#[test]
fn a_port_in_use_is_passed_over() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_eq!(start(&Sandbox::new(), taken.local_addr().unwrap().port()).close().status, 0);
}
