//! The one path: decide, record the decision, let the call run, record the outcome.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use jiff::Timestamp;

use super::Server;
use super::diagnostics::Diagnostics;
use crate::gate::{Denial, Policy};
use crate::json::Value;
use crate::os::locked;
use crate::records::{
    Arguments, CallReference, CounterKey, Decided, Hold, Home, Journal, JournalOptions, Origin,
    Outcome, RecordsError, Status,
};

/// How many receipts the status routes can show.
const RECENT_RECEIPTS: usize = 100;

/// No front can identify its caller yet, so all calls belong to this agent.
const AGENT: &str = "unknown";

/// What a gateway does with a call that the policy denies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Records the denial, and lets the call run.
    #[default]
    Shadow,
    /// Records the denial, and stops the call.
    Enforce,
}

impl Mode {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Shadow => "shadow",
            Self::Enforce => "enforce",
        }
    }
}

/// How a [`Gateway`] runs. Start from the default, and set what differs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The rules. By default every call is allowed.
    pub policy: Policy,
    /// By default, shadow mode.
    pub mode: Mode,
    /// The folder for the records. By default, see [`Policy::home`].
    pub folder: Option<std::path::PathBuf>,
    /// Whether standard error gets debug lines too.
    pub verbose: bool,
    /// The loopback port of the status routes. By default there are none.
    pub status_port: Option<u16>,
    /// The largest message in either direction. By default, 64 MiB.
    pub max_message_bytes: usize,
    /// The size at which a record file is rotated. By default, 128 MiB.
    pub rotate_bytes: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            mode: Mode::default(),
            folder: None,
            verbose: false,
            status_port: None,
            max_message_bytes: 64 << 20,
            rotate_bytes: JournalOptions::default().rotate_bytes,
        }
    }
}

/// Why a gateway could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GatewayError {
    /// Enforcing nothing is taken for a mistake.
    #[error("enforce mode needs a policy")]
    NoPolicy,
    /// The home or its key cannot be used.
    #[error(transparent)]
    Records(#[from] RecordsError),
    /// The server, or something else that the gateway needs, did not start.
    #[error("cannot start {what}: {source}")]
    Start {
        /// What did not start.
        what: String,
        /// The system's error.
        source: io::Error,
    },
}

impl GatewayError {
    pub(super) fn starting(what: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Start { what: what.into(), source }
    }
}

/// One server behind one policy, with its records.
pub struct Gateway {
    pub(super) server: Server,
    pub(super) options: Options,
    pub(super) diagnostics: Diagnostics,
    identity: String,
    origin: Origin,
    journal: Journal,
    /// Outcomes wait here until they are written, so that a passing fault loses none.
    outcomes: Mutex<Vec<Outcome>>,
    recent: Mutex<VecDeque<RecentReceipt>>,
    /// After the journal, whose last flush may have something to say.
    _close_diagnostics: CloseOnDrop,
}

struct CloseOnDrop(Diagnostics);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

#[derive(Clone, serde::Serialize)]
pub(super) struct RecentReceipt {
    pub request_id: String,
    receipt: String,
    timestamp: i64,
}

pub(super) struct ToolCall {
    pub tool: String,
    pub arguments: Arguments,
    /// Whether the server has declared that the tool changes nothing.
    pub is_read_only: bool,
}

/// Proof that a call's decision is on record. Only [`Gateway::admit`] makes one.
pub(super) struct Permit {
    call: Arc<CallReference>,
    started: Instant,
}

/// A permit to run, or what to tell the model instead.
pub(super) type Admission = Result<Permit, String>;

impl Gateway {
    /// Opens the records, and makes a key if the home has none. The server is not started yet.
    pub fn new(server: Server, options: Options) -> Result<Self, GatewayError> {
        let Options { policy, mode, .. } = &options;
        if *mode == Mode::Enforce && policy.is_absent() {
            return Err(GatewayError::NoPolicy);
        }
        let home = policy.home(options.folder.as_deref()).map_or_else(Home::of_user, Ok)?;
        let diagnostics =
            Diagnostics::start(options.verbose).map_err(GatewayError::starting("a thread"))?;
        let close_diagnostics = CloseOnDrop(diagnostics.clone());
        let echo = diagnostics.clone();
        let journal = JournalOptions {
            signing: policy.signs(),
            issuer: policy.issuer().map(String::from),
            rotate_bytes: options.rotate_bytes,
            echo: Box::new(move |lines| echo.lines(lines)),
        };
        Ok(Self {
            journal: Journal::open(&home, journal)?,
            origin: Origin {
                server: server.name(),
                agent: AGENT.into(),
                tier: policy.tier().name(),
                mode: mode.name(),
                policy_digest: policy.digest().into(),
            },
            identity: server.identity(),
            server,
            options,
            diagnostics,
            outcomes: Mutex::default(),
            recent: Mutex::default(),
            _close_diagnostics: close_diagnostics,
        })
    }

    /// Where the records go.
    pub fn home(&self) -> &Home {
        self.journal.home()
    }

    pub(super) fn announce(&self) {
        let Origin { server, mode, tier, policy_digest, .. } = &self.origin;
        let home = self.home().folder().display();
        self.diagnostics
            .notice(format_args!("gatescribe: {server} in {mode} mode, records in {home}"));
        self.diagnostics.debug(format_args!("policy digest {policy_digest}, tier {tier}"));
    }

    pub(crate) fn warn(&self, warning: &str) {
        self.diagnostics.notice(format_args!("Warning: {warning}"));
    }

    /// Decides and records calls that arrived together, under one lock and with one flush.
    pub(super) fn admit(&self, calls: &[ToolCall]) -> Vec<Admission> {
        let recorded =
            self.record(|hold| calls.iter().map(|call| self.decide(hold, call)).collect());
        let decided: Vec<_> = match recorded {
            Ok(decided) => decided,
            Err(error) => {
                return calls.iter().map(|call| Err(self.unrecorded(call, &error))).collect();
            }
        };
        let mut admissions = Vec::with_capacity(calls.len());
        for (call, (reference, denial, receipt)) in calls.iter().zip(decided) {
            self.remember(&reference, receipt);
            admissions.push(match denial {
                Some(denial) if self.options.mode == Mode::Enforce => {
                    Err(denial.explain(&call.tool))
                }
                _ => Ok(Permit { call: Arc::new(reference), started: Instant::now() }),
            });
        }
        let mut flush = None;
        for (call, admission) in calls.iter().zip(&mut admissions) {
            if let Ok(permit) = admission
                && !call.is_read_only
                && let Err(error) = flush.get_or_insert_with(|| self.journal.flush_decisions())
            {
                self.conclude(permit, Status::NotRun, None);
                *admission = Err(self.unrecorded(call, error));
            }
        }
        admissions
    }

    fn decide(
        &self,
        hold: &mut Hold<'_>,
        call: &ToolCall,
    ) -> Result<(CallReference, Option<Denial>, Option<String>), RecordsError> {
        let Options { policy, mode, .. } = &self.options;
        let counter = (policy.rate_limit(&call.tool))
            .map(|limit| (CounterKey::new(&self.identity, AGENT, &call.tool), limit.window()));
        let admitted = counter.map_or(Ok(0), |(key, window)| hold.used(key, window))?;
        let decision = policy.decide(&call.tool, admitted);
        if let Some((key, _)) = counter
            && decision.denial.is_none()
        {
            hold.count(key)?;
        }
        let (reference, receipt) = hold.decision(&Decided {
            origin: &self.origin,
            tool: &call.tool,
            arguments: &call.arguments,
            allowed: decision.denial.is_none(),
            refused: false,
            reason: match decision.denial {
                Some(denial) => denial.reason(),
                None if *mode == Mode::Shadow && counter.is_none() => "observe_mode",
                None => "policy_allow",
            },
            rule: decision.rule.as_deref(),
            rate_limit_remaining: decision.remaining,
        });
        Ok((reference, decision.denial, receipt))
    }

    /// The operator is told the cause. The model is not, since it names our files.
    fn unrecorded(&self, call: &ToolCall, error: &RecordsError) -> String {
        self.diagnostics.notice(format_args!("Error: a call was not run: {error}"));
        format!(
            "Tool \"{}\" did not run, because the gateway could not record the call. Tell the \
             user; the cause is in the gateway's standard error.",
            call.tool
        )
    }

    /// Records a message that could not be judged, and so is stopped in either mode.
    pub(super) fn refuse(&self, tool: &str, reason: &str) {
        let decided = Decided {
            origin: &self.origin,
            tool,
            arguments: &Arguments::of(Value::EMPTY),
            allowed: false,
            refused: true,
            reason,
            rule: None,
            rate_limit_remaining: None,
        };
        match self.record(|hold| Ok(hold.decision(&decided))) {
            Ok((reference, receipt)) => self.remember(&reference, receipt),
            Err(error) => {
                self.diagnostics.notice(format_args!("Error: a refusal was not recorded: {error}"))
            }
        }
    }

    /// Notes how a call ended. [`Self::record_outcomes`] writes it, once the reply is on its way.
    pub(super) fn conclude(&self, permit: &Permit, status: Status, result: Option<&str>) {
        if self.options.policy.signs() {
            let outcome =
                Outcome::new(permit.call.clone(), status, permit.started.elapsed(), result);
            locked(&self.outcomes).push(outcome);
        }
    }

    pub(super) fn record_outcomes(&self) {
        if !locked(&self.outcomes).is_empty()
            && let Err(error) = self.record(|_| Ok(()))
        {
            self.diagnostics.notice(format_args!("Error: an outcome is not recorded yet: {error}"));
        }
    }

    fn record<T>(
        &self,
        write: impl FnOnce(&mut Hold<'_>) -> Result<T, RecordsError>,
    ) -> Result<T, RecordsError> {
        let mut outcomes = locked(&self.outcomes);
        outcomes.iter_mut().for_each(Outcome::digest_result);
        let written = self.journal.record(|hold| {
            outcomes.iter().for_each(|outcome| hold.outcome(&self.origin, outcome));
            write(hold)
        })?;
        outcomes.clear();
        Ok(written)
    }

    fn remember(&self, call: &CallReference, receipt: Option<String>) {
        if let Some(receipt) = receipt {
            let (request_id, timestamp) =
                (call.request_id.clone(), Timestamp::now().as_millisecond());
            let mut recent = locked(&self.recent);
            recent.truncate(RECENT_RECEIPTS - 1);
            recent.push_front(RecentReceipt { request_id, receipt, timestamp });
        }
    }

    /// This process's last decision receipts, newest first.
    pub(super) fn recent_receipts(&self) -> Vec<RecentReceipt> {
        locked(&self.recent).iter().cloned().collect()
    }
}
