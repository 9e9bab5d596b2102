//! Totals over the decision log.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::snapshot::Snapshot;
use super::{Home, RecordsError};

/// An agent can invent tool names without end, so a table has at most this many rows and one more
/// for the rest.
const MAX_NAMES: usize = 10_000;

pub type Counts = BTreeMap<String, u64>;

#[derive(Default, Serialize)]
pub struct Summary {
    pub entries: u64,
    pub allow: u64,
    /// Every decision but `allow`, as protect-mcp counts them.
    pub deny: u64,
    /// The part of `deny` that was held for approval.
    pub held: u64,
    /// The part of `deny` that ran all the same, in shadow mode.
    pub shadow_denied: u64,
    pub tools: Counts,
    pub servers: Counts,
    pub tiers: Counts,
    pub reasons: Counts,
    /// Unix milliseconds.
    pub first_timestamp: Option<i64>,
    pub last_timestamp: Option<i64>,
    pub unreadable_lines: u64,
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    tool: Cow<'a, str>,
    #[serde(borrow)]
    decision: Cow<'a, str>,
    timestamp: i64,
    #[serde(borrow, default)]
    reason_code: Cow<'a, str>,
    #[serde(borrow, default)]
    tier: Cow<'a, str>,
    #[serde(borrow, default)]
    server: Cow<'a, str>,
    #[serde(borrow, default)]
    mode: Cow<'a, str>,
    /// Set on a message that was stopped whatever the mode.
    #[serde(default)]
    refused: bool,
}

impl Summary {
    pub fn of(home: &Home, since: Option<Timestamp>) -> Result<Self, RecordsError> {
        let since = since.map_or(i64::MIN, Timestamp::as_millisecond);
        let mut summary = Self::default();
        Snapshot::take(home, home.log_path())?.each_line(|_, _, line| {
            match serde_json::from_slice::<Entry<'_>>(line) {
                Ok(entry) if entry.timestamp >= since => summary.add(&entry),
                Ok(_) => {}
                Err(_) => summary.unreadable_lines += 1,
            }
            Ok(())
        })?;
        Ok(summary)
    }

    /// The calls that were stopped outright.
    pub fn blocked(&self) -> u64 {
        self.deny - self.held - self.shadow_denied
    }

    fn add(&mut self, entry: &Entry<'_>) {
        self.entries += 1;
        if entry.decision == "allow" {
            self.allow += 1;
        } else {
            self.deny += 1;
            if entry.mode == "shadow" && !entry.refused {
                self.shadow_denied += 1;
            } else if entry.decision == "require_approval" {
                self.held += 1;
            }
        }
        count(&mut self.tools, &entry.tool);
        count(&mut self.servers, &entry.server);
        count(&mut self.tiers, &entry.tier);
        count(&mut self.reasons, &entry.reason_code);
        let time = entry.timestamp;
        self.first_timestamp = Some(self.first_timestamp.map_or(time, |first| first.min(time)));
        self.last_timestamp = self.last_timestamp.max(Some(time));
    }
}

fn count(counts: &mut Counts, name: &str) {
    if let Some(count) = counts.get_mut(name) {
        *count += 1;
    } else if !name.is_empty() {
        let name = if counts.len() < MAX_NAMES { name } else { "(others)" };
        *counts.entry(name.into()).or_default() += 1;
    }
}
