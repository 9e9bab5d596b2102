//! A scratch folder to run in, and both ends of a running gateway.

use std::fs::{self, File, OpenOptions};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_gatescribe");
pub const RECEIPTS: &str = ".protect-mcp-receipts.jsonl";
pub const LOG: &str = ".protect-mcp-log.jsonl";
pub const HEAD: &str = ".gatescribe/head.json";

pub const ENFORCE: [&str; 5] = ["--dir", ".", "--policy", "policy.json", "--enforce"];
pub const SHADOW: [&str; 4] = ["--dir", ".", "--policy", "policy.json"];

/// Only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(60);

/// The working folder of every command, with its own state folder inside.
pub struct Sandbox(tempfile::TempDir);

pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("{}{}", self.stdout, self.stderr))
    }
}

impl Sandbox {
    /// It holds a `policy.json` that blocks `delete_file`.
    pub fn new() -> Self {
        Self::with_policy(&json!({"tools": {"delete_file": {"block": true}}}))
    }

    pub fn with_policy(policy: &Json) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        sandbox.write("policy.json", policy.to_string());
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn append(&self, name: &str, text: &str) {
        self.write(name, self.read(name) + text);
    }

    pub fn lines(&self, name: &str) -> Vec<Json> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The payloads of the receipts whose type ends in `kind`.
    pub fn payloads(&self, kind: &str) -> Vec<Json> {
        let payloads = self.lines(RECEIPTS).into_iter().map(|mut line| line["payload"].take());
        payloads.filter(|payload| payload["type"].as_str().unwrap().ends_with(kind)).collect()
    }

    /// One text member of each of [`Self::payloads`].
    pub fn column(&self, kind: &str, member: &str) -> Vec<String> {
        self.payloads(kind).iter().map(|payload| payload[member].as_str().unwrap().into()).collect()
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("XDG_STATE_HOME", self.path("state"));
        command.env("PROTECT_MCP_HTTP_PORT", "0").env_remove("GATESCRIBE_DIR");
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        finish(&mut self.command(arguments))
    }

    /// The verdict on the home, and the kinds of what was found.
    pub fn verify(&self) -> (i32, Vec<String>) {
        let finished = self.run(&["verify", "--json"]);
        let findings = finished.json()["findings"].take();
        let kinds =
            findings.as_array().unwrap().iter().map(|found| found["kind"].as_str().unwrap().into());
        (finished.status, kinds.collect())
    }

    pub fn assert_intact(&self) {
        assert_eq!(self.verify(), (0, vec![]), "{}", self.run(&["verify"]).stdout);
    }

    pub fn demo_command(&self, flags: &[&str]) -> Command {
        self.command(&[flags, &["--", BINARY, "demo-server"]].concat())
    }

    /// A gateway in front of the demo server.
    pub fn demo(&self, flags: &[&str]) -> Client {
        Client::start(&mut self.demo_command(flags))
    }

    /// Makes some calls in a session of their own, and returns how each went.
    pub fn session(&self, tools: &[&str]) -> Vec<bool> {
        let mut client = self.demo(&ENFORCE);
        let ran = tools.iter().map(|tool| client.ran(tool)).collect();
        assert_eq!(client.close().status, 0);
        ran
    }

    /// A gateway in front of a shell script.
    pub fn script(&self, script: &str) -> Client {
        Client::start(&mut self.command(&[&ENFORCE[..], &["--", "sh", "-c", script]].concat()))
    }

    /// A gateway whose server is the test itself.
    pub fn puppet(&self, command: &mut Command) -> (Client, Pipes) {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let [input, output] =
            ["in", "out"].map(|end| format!("{end}{}", NEXT.fetch_add(1, Ordering::Relaxed)));
        assert!(self.program("mkfifo").args([&input, &output]).status().unwrap().success());
        let client = Client::start(command.args([
            "--",
            "sh",
            "-c",
            &format!("cat {output} & exec cat >{input}"),
        ]));
        let writer = OpenOptions::new().write(true).open(self.path(&output)).unwrap();
        (client, Pipes::new(File::open(self.path(&input)).unwrap(), writer))
    }

    pub fn enforced_puppet(&self) -> (Client, Pipes) {
        self.puppet(&mut self.command(&ENFORCE))
    }
}

pub fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished { status: output.status.code().unwrap(), stdout, stderr }
}

/// One party's two pipes.
pub struct Pipes {
    writer: Option<Box<dyn Write + Send>>,
    lines: Receiver<String>,
}

impl Pipes {
    fn new(reader: impl Read + Send + 'static, writer: impl Write + Send + 'static) -> Self {
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            for line in BufReader::new(reader).split(b'\n') {
                let _ = sender.send(String::from_utf8(line.unwrap()).unwrap());
            }
        });
        Self { writer: Some(Box::new(writer)), lines }
    }

    pub fn send(&mut self, line: impl ToString) {
        self.writer.as_mut().unwrap().write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    pub fn line(&self) -> String {
        self.lines.recv_timeout(PATIENCE).unwrap()
    }

    pub fn json(&self) -> Json {
        serde_json::from_str(&self.line()).unwrap()
    }

    /// Sends a line, and checks that it is the next that `other` gets, byte for byte.
    pub fn pass(&mut self, other: &Self, line: impl ToString) {
        let line = line.to_string();
        self.send(&line);
        assert!(other.line() == line, "changed on the way: {line:.200}");
    }
}

pub struct Client {
    pub pipes: Pipes,
    pub process: Child,
    stderr: tempfile::NamedTempFile,
    last_id: u64,
}

impl Client {
    pub fn start(command: &mut Command) -> Self {
        let stderr = tempfile::NamedTempFile::new().unwrap();
        Self::start_with(command.stderr(stderr.reopen().unwrap()), stderr)
    }

    pub fn start_with(command: &mut Command, stderr: tempfile::NamedTempFile) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let pipes = Pipes::new(process.stdout.take().unwrap(), process.stdin.take().unwrap());
        Self { pipes, process, stderr, last_id: 0 }
    }

    pub fn call(&mut self, tool: &str, arguments: &Json) -> Json {
        self.last_id += 1;
        self.pipes.send(call_with(self.last_id, tool, arguments));
        self.pipes.json()["result"].take()
    }

    /// Whether the demo server ran the tool.
    pub fn ran(&mut self, tool: &str) -> bool {
        self.call(tool, &demo_arguments())["isError"] == false
    }

    pub fn signal(&self, name: &str) {
        assert!(send_signal(name, &self.process.id().to_string()));
    }

    pub fn close(mut self) -> Finished {
        self.pipes.writer = None;
        self.wait()
    }

    /// Waits for the gateway to end without closing its input.
    pub fn wait(mut self) -> Finished {
        eventually("the gateway ends", || self.process.try_wait().unwrap().is_some());
        Finished {
            status: self.process.wait().unwrap().code().unwrap_or(-1),
            stdout: self.pipes.lines.iter().map(|line| line + "\n").collect(),
            stderr: fs::read_to_string(self.stderr.path()).unwrap(),
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn send_signal(name: &str, process: &str) -> bool {
    Command::new("sh")
        .args(["-c", r#"kill -s "$0" "$1""#, name, process])
        .status()
        .unwrap()
        .success()
}

/// Arguments that suit every tool of the demo server.
pub fn demo_arguments() -> Json {
    json!({"path": "notes.txt", "content": "x", "query": "q", "environment": "e", "reason": "r"})
}

pub fn call(id: u64, tool: &str) -> Json {
    call_with(id, tool, &demo_arguments())
}

pub fn call_with(id: u64, tool: &str, arguments: &Json) -> Json {
    request(id, "tools/call", &json!({"name": tool, "arguments": arguments}))
}

pub fn request(id: u64, method: &str, params: &Json) -> Json {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn notification(method: &str, params: &Json) -> Json {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub fn result(id: u64, result: &Json) -> Json {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

pub fn text(result: &Json) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
