//! What a verification found.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::records::PublicKey;

/// A damaged file can have a fault on every line, and only the first ones help.
const MAX_LISTED_PER_KIND: usize = 200;

/// The overall result. A check that failed outweighs one that could not run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Every check ran and passed.
    #[default]
    Valid,
    /// No check failed, but one could not run.
    Undecidable,
    /// A check failed.
    Invalid,
}

impl Verdict {
    /// The exit status of `gatescribe verify`.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Valid => 0,
            Self::Invalid => 1,
            Self::Undecidable => 2,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Valid => "valid",
            Self::Invalid => "invalid",
            Self::Undecidable => "undecidable",
        })
    }
}

/// What kind of thing was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A receipt does not match its signature.
    Changed,
    /// A required member is absent or wrong.
    Malformed,
    /// A receipt is signed by a key that is not trusted, or not at that time.
    WrongSigner,
    /// A receipt that another links to is absent.
    Missing,
    /// A receipt appears more than once.
    Repeated,
    /// A receipt is out of order.
    Moved,
    /// Receipts that belong to another chain, or to a fork, stand in this one.
    Forked,
    /// The end of the chain is gone, or was at some time.
    Cut,
    /// The chain does not hold the receipt that a checkpoint names.
    Rewritten,
    /// Something is not JSON, not a receipt, or uses an unknown algorithm.
    Unreadable,
    /// There is no key to trust.
    NoKey,
    /// The end of the chain cannot be checked, though it should be possible.
    NoHead,
    /// A write was torn by a crash. No call ran on it.
    Crash,
    /// The key was replaced.
    Handover,
    /// A limit on what the input can show.
    Note,
}

impl FindingKind {
    /// What a finding of this kind makes of the whole.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Changed
            | Self::Malformed
            | Self::WrongSigner
            | Self::Missing
            | Self::Repeated
            | Self::Moved
            | Self::Forked
            | Self::Cut
            | Self::Rewritten => Verdict::Invalid,
            Self::Unreadable | Self::NoKey | Self::NoHead => Verdict::Undecidable,
            Self::Crash | Self::Handover | Self::Note => Verdict::Valid,
        }
    }
}

/// One fault, or one fact worth knowing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was found.
    pub kind: FindingKind,
    /// The line of a chain, or the entry of a bundle, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// The file that `line` is in, when a home has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// One sentence, which starts with the place.
    pub message: String,
}

/// How often one decision was made about one tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CallCount {
    /// The tool's name.
    pub tool: String,
    /// `allow`, `deny`, or `would_deny` for a denial that shadow mode let run.
    pub decision: String,
    /// The number of receipts.
    pub count: u64,
}

/// The result of a verification.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The overall result.
    pub verdict: Verdict,
    /// The number of signed receipts read.
    pub receipts: u64,
    /// The keys that were trusted at the start.
    pub keys: Vec<PublicKey>,
    /// The number of receipts that a signed head or checkpoint vouches for, if one was checked.
    pub checkpoint: Option<u64>,
    /// The decisions in the receipts, most frequent first. Only a valid verdict vouches for them.
    pub calls: Vec<CallCount>,
    /// What was found, worst first. Each kind is listed at most 200 times.
    pub findings: Vec<Finding>,
    /// The number of findings that are not listed.
    pub unlisted: u64,
}

/// Where something stands in the input.
#[derive(Clone)]
pub(super) struct Place {
    pub part: Arc<Part>,
    pub number: u64,
}

/// A file of lines, or a list of entries.
pub(super) struct Part {
    pub unit: &'static str,
    pub file: Option<String>,
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.part.unit, self.number)?;
        self.part.file.iter().try_for_each(|file| write!(formatter, " of {file}"))
    }
}

#[derive(Default)]
pub(super) struct Findings {
    report: Report,
    counts: std::collections::HashMap<FindingKind, usize>,
}

impl Findings {
    pub fn add(&mut self, kind: FindingKind, place: Option<&Place>, message: impl fmt::Display) {
        self.report.verdict = self.report.verdict.max(kind.verdict());
        let count = self.counts.entry(kind).or_default();
        *count += 1;
        if *count > MAX_LISTED_PER_KIND {
            self.report.unlisted += 1;
            return;
        }
        self.report.findings.push(Finding {
            kind,
            line: place.map(|place| place.number),
            file: place.and_then(|place| place.part.file.clone()),
            message: place.map_or(message.to_string(), |place| format!("{place}: {message}")),
        });
    }

    pub fn has(&self, kind: FindingKind) -> bool {
        self.counts.contains_key(&kind)
    }

    pub fn verdict(&self) -> Verdict {
        self.report.verdict
    }

    pub fn into_report(mut self) -> Report {
        self.report.findings.sort_by_key(|finding| std::cmp::Reverse(finding.kind.verdict()));
        self.report
    }
}

/// `receipt 4`, or `receipts 4 to 6`.
pub(super) fn receipts(first: u64, last: u64) -> String {
    if first == last { format!("receipt {first}") } else { format!("receipts {first} to {last}") }
}
