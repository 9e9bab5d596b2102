//! One way to reach the demo server, and a client's session over it.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::Result;

pub const BINARY: &str = env!("CARGO_BIN_EXE_gatescribe");

/// The limit is counted on every call, and never reached.
const POLICY: &str = r#"{
  "tools": {"*": {"rate_limit": "100000000/hour"}, "delete_file": {"block": true}},
  "signing": {"key_path": "./keys/gateway.json", "enabled": true}
}"#;

pub struct Contestant {
    pub name: &'static str,
    /// Empty for the server alone.
    gateway: Vec<String>,
    home: TempDir,
}

impl Contestant {
    pub fn direct() -> Result<Self> {
        // Not the system's temporary folder, which may be in memory, where a flush costs nothing.
        Ok(Self {
            name: "direct",
            gateway: Vec::new(),
            home: TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?,
        })
    }

    pub fn gateway(name: &'static str, command: &[&str]) -> Result<Self> {
        let flags = ["--policy", "policy.json", "--enforce", "--"];
        let gateway = command.iter().chain(&flags).map(|word| word.to_string()).collect();
        let contestant = Self { name, gateway, ..Self::direct()? };
        std::fs::write(contestant.home.path().join("policy.json"), POLICY)?;
        gatescribe::SigningKey::generate()
            .save(contestant.home.path().join("keys/gateway.json"))?;
        Ok(contestant)
    }

    /// Starts it, and returns once `initialize` is answered.
    pub fn start(&self) -> Result<Session> {
        let mut words = self.gateway.iter().map(String::as_str).chain([BINARY, "demo-server"]);
        let mut process = Command::new(words.next().ok_or("no command")?)
            .args(words)
            .current_dir(self.home.path())
            .env_remove("GATESCRIBE_DIR")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let pipes = process.stdin.take().zip(process.stdout.take()).zip(process.stderr.take());
        let ((requests, replies), mut stderr) = pipes.ok_or("no pipes")?;
        // As a client does, which keeps a server's standard error in a log.
        std::thread::spawn(move || io::copy(&mut stderr, &mut io::sink()));
        let replies =
            Replies { reader: BufReader::with_capacity(1 << 16, replies), line: String::new() };
        let mut session = Session { process, requests, replies, last_id: 0 };
        let client = json!({"name": "benchmark", "version": "1"});
        let opening =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        let request = session.request("initialize", &opening);
        session.round_trip(&request)?;
        Ok(session)
    }

    /// A gateway that did not sign would have had an easy race.
    pub fn check_receipts(&self) -> Result<()> {
        let home = gatescribe::Home::at(self.home.path());
        if self.gateway.is_empty() || !home.log_path().metadata().is_ok_and(|log| log.len() > 0) {
            return Ok(());
        }
        let report = gatescribe::Verifier::new().home(&home)?;
        println!("\n{} left {} receipts: {}", self.name, report.receipts, report.verdict);
        if report.verdict == gatescribe::Verdict::Valid {
            Ok(())
        } else {
            Err("bad receipts".into())
        }
    }
}

pub struct Session {
    process: Child,
    pub requests: ChildStdin,
    pub replies: Replies,
    last_id: u64,
}

pub struct Replies {
    reader: BufReader<ChildStdout>,
    line: String,
}

impl Replies {
    /// Fails unless the next line is a success, so that no error is timed as a fast answer.
    pub fn expect_success(&mut self) -> Result<()> {
        self.line.clear();
        self.reader.read_line(&mut self.line)?;
        let start = &self.line[..self.line.floor_char_boundary(100)];
        if !start.contains(r#""result""#) || self.line.ends_with("\"isError\":true}}\n") {
            return Err(format!("not a success: {start}").into());
        }
        Ok(())
    }
}

impl Session {
    pub fn request(&mut self, method: &str, params: &Json) -> String {
        self.last_id += 1;
        format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
        )
    }

    pub fn call(&mut self, tool: &str, arguments: &Json) -> String {
        self.request("tools/call", &json!({"name": tool, "arguments": arguments}))
    }

    pub fn round_trip(&mut self, request: &str) -> Result<()> {
        self.requests.write_all(request.as_bytes())?;
        self.replies.expect_success()
    }

    /// The peak resident memory of the process that was started, in MB. Linux only.
    pub fn peak_memory(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
        Ok(peak.trim().trim_end_matches(" kB").parse::<f64>()? * 1.024e-3)
    }

    pub fn close(mut self) -> Result<()> {
        drop(self.requests);
        self.process.wait()?;
        Ok(())
    }
}
