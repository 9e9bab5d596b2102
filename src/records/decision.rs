//! How a decision and an outcome are written: in a receipt, in the decision log, and on standard
//! error. Only the log sees argument values, or anything from which they could be guessed.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value as Json;

use super::digest::Hasher;
use super::receipt::{DECISION, OUTCOME};
use super::{Digest, Receipt};
use crate::json::Value;
use crate::os;
use crate::secrets::Preview;

/// The arguments that say what a call acts on, and what it does, in protect-mcp's order.
const DESTINATION_NAMES: [&str; 20] = [
    "path",
    "file_path",
    "filePath",
    "url",
    "uri",
    "endpoint",
    "host",
    "hostname",
    "repo",
    "repository",
    "branch",
    "channel",
    "to",
    "recipient",
    "symbol",
    "account",
    "bucket",
    "database",
    "table",
    "service",
];
const ACTION_NAMES: [&str; 5] = ["action", "operation", "method", "verb", "command"];

const POLICY_ENGINE: &str = "built-in";

/// What all of one gateway's decisions have in common.
pub struct Origin {
    pub server: String,
    pub agent: String,
    pub tier: &'static str,
    pub mode: &'static str,
    pub policy_digest: String,
}

/// A call's arguments, reduced to what is recorded. This is done before the journal is locked.
pub struct Arguments {
    preview: Preview,
    bytes: usize,
    hash: String,
    salt: String,
    digest: Digest,
    /// The request, trace and span ids, in hex.
    ids: String,
}

impl Arguments {
    pub fn of(arguments: Value<'_>) -> Self {
        let mut ids = const_hex::encode(os::random::<46>());
        let salt = ids.split_off(ids.len() - 32);
        let canonical = arguments.canonical();
        let hasher = Hasher::over(&canonical);
        Self {
            preview: Preview::of(arguments),
            bytes: canonical.len(),
            hash: hasher.clone().finish().hex(),
            digest: hasher.salted(&salt),
            salt,
            ids,
        }
    }

    fn first_scalar(&self, names: &[&str]) -> Option<Cow<'_, str>> {
        names.iter().find_map(|name| match self.preview.value.get(name)? {
            Json::String(text) => (!text.trim().is_empty()).then_some(text.trim().into()),
            other @ (Json::Number(_) | Json::Bool(_)) => Some(other.to_string().into()),
            _ => None,
        })
    }
}

/// One decision, ready to be recorded.
pub struct Decided<'a> {
    pub origin: &'a Origin,
    pub tool: &'a str,
    pub arguments: &'a Arguments,
    pub allowed: bool,
    /// The message could not be judged, so it was stopped whatever the mode.
    pub refused: bool,
    pub reason: &'a str,
    pub rule: Option<&'a str>,
    pub rate_limit_remaining: Option<u64>,
}

#[derive(Serialize)]
struct Line<'a> {
    v: u8,
    tool: &'a str,
    decision: &'a str,
    reason_code: &'a str,
    policy_digest: &'a str,
    policy_engine: &'a str,
    request_id: &'a str,
    timestamp: i64,
    mode: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    rate_limit_remaining: Option<u64>,
    tier: &'a str,
    server: &'a str,
    agent_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    refused: bool,
    action_readback: Readback<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    salt: Option<&'a str>,
    otel_trace_id: &'a str,
    otel_span_id: &'a str,
}

#[derive(Serialize)]
struct Readback<'a> {
    tool: &'a str,
    action: Cow<'a, str>,
    summary: String,
    payload_bytes: usize,
    #[serde(flatten)]
    detail: Option<Detail<'a>>,
}

#[derive(Serialize)]
struct Detail<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    destination: Option<Cow<'a, str>>,
    payload_preview: &'a Json,
    payload_hash: &'a str,
    disclosed_fields: &'a [String],
    redacted_fields: &'a [String],
}

impl<'a> Decided<'a> {
    /// Shaped like the start of a UUID, as protect-mcp's are.
    pub(super) fn request_id(&self) -> String {
        format!("{}-{}", &self.arguments.ids[..8], &self.arguments.ids[8..11])
    }

    fn decision(&self) -> &'static str {
        if self.allowed { "allow" } else { "deny" }
    }

    pub(super) fn receipt(&self, request_id: &'a str) -> Receipt<'a> {
        let Origin { server, agent, tier, mode, policy_digest } = self.origin;
        let receipt = Receipt::new(DECISION);
        let receipt = if self.refused {
            receipt.text("refused", "message")
        } else {
            receipt.text("arguments_digest", self.arguments.digest.to_string())
        };
        receipt
            .text("tool_name", self.tool)
            .text("decision", self.decision())
            .text("reason", self.reason)
            .maybe(self.rule, |receipt, rule| receipt.text("rule", rule))
            .maybe(self.rate_limit_remaining, |receipt, left| {
                receipt.number("rate_limit_remaining", left)
            })
            .text("request_id", request_id)
            .text("scope", request_id)
            .text("server", server)
            .text("agent_id", agent)
            .text("tier", *tier)
            .text("mode", *mode)
            .text("policy_digest", policy_digest)
            .text("policy_engine", POLICY_ENGINE)
            .text("issuer_certification", "self-signed")
    }

    /// Appends the decision line, with the arguments only if it is `private`.
    pub(super) fn write_line(&self, id: &str, time: Timestamp, private: bool, out: &mut Vec<u8>) {
        let Self { origin, arguments, tool, .. } = *self;
        let named = |names: &[&str]| private.then(|| arguments.first_scalar(names)).flatten();
        let destination = named(&DESTINATION_NAMES);
        let line = Line {
            v: 2,
            tool,
            decision: self.decision(),
            reason_code: self.reason,
            policy_digest: &origin.policy_digest,
            policy_engine: POLICY_ENGINE,
            request_id: id,
            timestamp: time.as_millisecond(),
            mode: origin.mode,
            rate_limit_remaining: self.rate_limit_remaining,
            tier: origin.tier,
            server: &origin.server,
            agent_id: &origin.agent,
            rule: self.rule,
            refused: self.refused,
            action_readback: Readback {
                tool,
                action: named(&ACTION_NAMES).unwrap_or(tool.into()),
                summary: match &destination {
                    Some(destination) => format!("{tool} -> {destination}"),
                    None => format!("{tool} request"),
                },
                payload_bytes: arguments.bytes,
                detail: private.then_some(Detail {
                    destination,
                    payload_preview: &arguments.preview.value,
                    payload_hash: &arguments.hash,
                    disclosed_fields: &arguments.preview.disclosed,
                    redacted_fields: &arguments.preview.redacted,
                }),
            },
            salt: private.then_some(&arguments.salt),
            otel_trace_id: &arguments.ids[12..44],
            otel_span_id: &arguments.ids[44..],
        };
        serde_json::to_writer(&mut *out, &line).expect("plain data serialises into memory");
        out.push(b'\n');
    }

    pub(super) fn reference(&self, request_id: String, sequence: u64) -> CallReference {
        let salt = self.arguments.salt.clone();
        CallReference { request_id, sequence, tool: self.tool.into(), salt }
    }
}

/// What an outcome needs to know of its call's decision.
pub struct CallReference {
    pub request_id: String,
    sequence: u64,
    tool: Box<str>,
    salt: String,
}

/// How a call ended, or how far it has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    /// A result with `isError`.
    ToolError,
    /// A JSON-RPC error.
    Error,
    /// Interim: the client is to repeat the call with more input.
    InputRequired,
    /// Interim: the call goes on as a task.
    Task,
    /// The client gave up. The effect is unknown.
    Cancelled,
    /// The reply was too large or ambiguous, and the client got an error in its place.
    ReplyRefused,
    /// The server ended first. The effect is unknown.
    ServerExited,
    /// Recorded as allowed, but never sent, since the record could not be flushed.
    NotRun,
    /// The session ended before the result passed through.
    Unknown,
}

impl Status {
    fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolError => "tool_error",
            Self::Error => "error",
            Self::InputRequired => "input_required",
            Self::Task => "task",
            Self::Cancelled => "cancelled",
            Self::ReplyRefused => "reply_refused",
            Self::ServerExited => "server_exited",
            Self::NotRun => "not_run",
            Self::Unknown => "unknown",
        }
    }
}

pub struct Outcome {
    call: Arc<CallReference>,
    status: Status,
    duration: Duration,
    /// Kept only until [`Self::digest_result`], so that a reply need not wait for its hash.
    result: Option<String>,
    result_digest: Option<Digest>,
}

impl Outcome {
    /// `result` is the reply's `result` or `error` member, as the server wrote it.
    pub fn new(
        call: Arc<CallReference>,
        status: Status,
        duration: Duration,
        result: Option<&str>,
    ) -> Self {
        Self { call, status, duration, result: result.map(String::from), result_digest: None }
    }

    /// To be called before the journal is locked.
    pub fn digest_result(&mut self) {
        if let Some(result) = self.result.take() {
            self.result_digest = Some(Hasher::over(&result).salted(&self.call.salt));
        }
    }

    pub(super) fn receipt<'a>(&'a self, origin: &'a Origin) -> Receipt<'a> {
        Receipt::new(OUTCOME)
            .text("request_id", &self.call.request_id)
            .number("decision_sequence", self.call.sequence)
            .text("tool_name", &*self.call.tool)
            .text("server", &origin.server)
            .text("agent_id", &origin.agent)
            .text("status", self.status.name())
            .number("tool_duration_ms", self.duration.as_millis() as u64)
            .maybe(self.result_digest, |receipt, digest| {
                receipt.text("result_digest", digest.to_string())
            })
    }
}
