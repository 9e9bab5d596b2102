//! `gatescribe demo`: plays an agent against the demo server, through the real gateway.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value as Json, json};

use super::{Failure, output, verify};
use crate::mcp::{LEGACY_VERSIONS, TOOLS_CALL};
use crate::{Home, Policy, Verdict, Verifier};

const POLICY: &str = r#"{
  "tools": {
    "delete_file": { "block": true },
    "deploy":      { "min_tier": "privileged" },
    "web_search":  { "rate_limit": "2/minute" }
  }
}"#;

pub(super) fn run() -> Result<(), Failure> {
    let scratch = tempfile::Builder::new().prefix("gatescribe-demo-").tempdir()?;
    let home = Home::at(scratch.path());
    let policy = scratch.path().join(Policy::FILE_NAME);
    fs::write(&policy, POLICY)?;
    output::line(format_args!("1. The policy\n\n{POLICY}\n"))?;

    output::line(
        "2. An agent calls tools through `gatescribe --enforce -- gatescribe demo-server`\n",
    )?;
    play_agent(&policy, &home)?;

    output::line("\n3. `gatescribe verify` checks the receipts, offline\n")?;
    expect(&home, Verdict::Valid)?;

    output::line("\n4. Someone changes the first \"deny\" in the receipts to \"allow\"\n")?;
    let receipts = fs::read_to_string(home.receipts_path())?;
    fs::write(
        home.receipts_path(),
        receipts.replacen(r#""decision":"deny""#, r#""decision":"allow""#, 1),
    )?;
    expect(&home, Verdict::Invalid)?;

    Ok(output::line(
        "\nThe change was caught. To guard a server of your own, start with `gatescribe init`.",
    )?)
}

fn expect(home: &Home, verdict: Verdict) -> Result<(), Failure> {
    let report = Verifier::new().home(home)?;
    verify::print(&report)?;
    if report.verdict == verdict {
        return Ok(());
    }
    Err(Failure::new(format!("the demo's receipts should have been {verdict}")))
}

fn play_agent(policy: &Path, home: &Home) -> Result<(), Failure> {
    let mut agent = Agent::connect(policy, home)?;
    let mut rows = Vec::new();
    for (tool, arguments) in [
        ("read_file", json!({"path": "notes.txt"})),
        ("write_file", json!({"path": "plan.md", "content": "Ship it."})),
        ("delete_file", json!({"path": "notes.txt"})),
        ("deploy", json!({"environment": "production", "reason": "looks fine"})),
        ("web_search", json!({"query": "MCP"})),
        ("web_search", json!({"query": "Ed25519"})),
        ("web_search", json!({"query": "one more"})),
    ] {
        let result = agent.request(TOOLS_CALL, &json!({"name": tool, "arguments": arguments}))?;
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        let (label, shown) = match text.split_once(". The call did not run") {
            Some((why, _)) if why.contains("rate limit") => ("limited", why),
            Some((why, _)) => ("blocked", why),
            None if result["isError"] == true => return Err(Failure::new(text)),
            None => ("allowed", text),
        };
        rows.push([label.into(), tool.into(), shown.into()]);
    }
    output::table("  ", rows)?;
    agent.disconnect()
}

struct Agent {
    gateway: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    last_id: u64,
}

impl Agent {
    fn connect(policy: &Path, home: &Home) -> Result<Self, Failure> {
        let program = std::env::current_exe()?;
        let mut gateway = Command::new(&program)
            .args(["--enforce", "--slug", "demo", "--policy"])
            .args([policy, Path::new("--dir"), home.folder(), Path::new("--"), &program])
            .arg("demo-server")
            .env("PROTECT_MCP_HTTP_PORT", "0")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let pipes = gateway.stdin.take().zip(gateway.stdout.take());
        let (requests, replies) = pipes.ok_or_else(|| Failure::new("the gateway has no pipes"))?;
        let mut agent = Self { gateway, requests, replies: BufReader::new(replies), last_id: 0 };
        let identity = json!({"name": "demo-agent", "version": "1"});
        let opening = json!({"protocolVersion": LEGACY_VERSIONS[0], "capabilities": {}, "clientInfo": identity});
        agent.request("initialize", &opening)?;
        writeln!(agent.requests, r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#)?;
        agent.request("tools/list", &json!({}))?;
        Ok(agent)
    }

    fn request(&mut self, method: &str, params: &Json) -> Result<Json, Failure> {
        self.last_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        writeln!(self.requests, "{request}")?;
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        let result =
            serde_json::from_str::<Json>(&line).ok().and_then(|reply| reply.get("result").cloned());
        result.ok_or_else(|| Failure::new(format!("the gateway answered {method} with {line:?}")))
    }

    fn disconnect(mut self) -> Result<(), Failure> {
        drop(self.requests);
        self.gateway.wait()?;
        Ok(())
    }
}
