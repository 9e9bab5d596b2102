//! One pass over the receipts of a chain, in bounded batches.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::lineage::Lineage;
use super::links::Links;
use super::report::FindingKind::*;
use super::report::{CallCount, Findings, Place, Report, receipts};
use super::single::{self, Checked, Entry, Signature};
use crate::records::checkpoint::Checkpoint;
use crate::records::{PublicKey, TrustedKeys};

const BATCH_BYTES: usize = 2 << 20;
const MAX_TOOLS_COUNTED: usize = 10_000;

/// A signed statement of where the chain ended at some time.
struct Anchor {
    name: &'static str,
    checkpoint: Checkpoint,
    is_met: bool,
}

pub(super) struct Pass<'a> {
    keys: &'a TrustedKeys,
    /// Whether the input should hold its chain from the first receipt on.
    is_whole: bool,
    pub findings: Findings,
    anchors: Vec<Anchor>,
    batch: Vec<(Place, Vec<u8>)>,
    batch_bytes: usize,
    links: Links,
    lineage: Lineage,
    calls: HashMap<(String, String), u64>,
}

impl<'a> Pass<'a> {
    pub fn new(keys: &'a TrustedKeys, is_whole: bool) -> Self {
        Self {
            keys,
            is_whole,
            findings: Findings::default(),
            anchors: Vec::new(),
            batch: Vec::new(),
            batch_bytes: 0,
            links: Links::default(),
            lineage: Lineage::default(),
            calls: HashMap::new(),
        }
    }

    /// Must come before the receipts.
    pub fn expect(&mut self, name: &'static str, text: &[u8]) {
        match Checkpoint::read(text) {
            Some(checkpoint) => {
                self.anchors.push(Anchor { name, is_met: checkpoint.tip.count == 0, checkpoint });
            }
            None => self.findings.add(
                Unreadable,
                None,
                format!("{name} cannot be read as a signed count and hash"),
            ),
        }
    }

    pub fn add(&mut self, place: Place, text: &[u8]) {
        self.batch_bytes += text.len() + size_of::<Checked>();
        self.batch.push((place, text.to_vec()));
        if self.batch_bytes >= BATCH_BYTES {
            self.check_batch();
        }
    }

    /// Our own receipts come with a signed head, so its absence means that it was taken away.
    pub fn lacks_head(&mut self, message: impl std::fmt::Display) {
        self.check_batch();
        if self.links.is_numbered() {
            self.findings.add(NoHead, None, format!("{message}, so a cut end would not show"));
        }
    }

    fn check_batch(&mut self) {
        let (batch, keys) = (std::mem::take(&mut self.batch), self.keys);
        self.batch_bytes = 0;
        let check = |(place, text): (Place, Vec<u8>)| (place, single::check(&text, keys));
        for (place, entry) in batch.into_par_iter().map(check).collect::<Vec<_>>() {
            match entry {
                Entry::Receipt(receipt) => self.add_receipt(&place, *receipt),
                Entry::Unsigned(hash, what) => {
                    self.links.add_unsigned(hash);
                    self.findings.add(Unreadable, Some(&place), what);
                }
                Entry::Unreadable(problem) => {
                    let message = format!("this cannot be read: {problem}");
                    self.findings.add(Unreadable, Some(&place), message);
                }
            }
        }
    }

    fn add_receipt(&mut self, place: &Place, receipt: Checked) {
        let follows = self.links.add(place, &receipt);
        if let Signature::By(key) = receipt.signature {
            self.lineage.add(
                place,
                key,
                receipt.accepted_key.filter(|_| follows),
                receipt.next_key,
            );
        }
        for anchor in &mut self.anchors {
            anchor.is_met |= anchor.checkpoint.tip.hash == Some(receipt.hash);
        }
        for (kind, message) in receipt.findings {
            self.findings.add(kind, Some(place), message);
        }
        if let Some(call) = receipt.call
            && (self.calls.len() < MAX_TOOLS_COUNTED || self.calls.contains_key(&call))
        {
            *self.calls.entry(call).or_default() += 1;
        }
    }

    pub fn finish(mut self) -> Report {
        self.check_batch();
        let trusted = std::mem::take(&mut self.lineage).finish(self.keys, &mut self.findings);
        self.links.explain(self.is_whole, &mut self.findings);
        let anchors = std::mem::take(&mut self.anchors);
        let vouched = anchors.iter().filter(|anchor| self.check_anchor(anchor, &trusted));
        let checkpoint = vouched.map(|anchor| anchor.checkpoint.tip.count).max();
        if self.links.len() == 0 {
            self.findings.add(Unreadable, None, "there are no receipts");
        } else if self.keys.is_empty() {
            let message = "there is no trusted key, and one that a receipt carries proves nothing";
            self.findings.add(NoKey, None, message);
        }

        let mut calls: Vec<_> = (self.calls.into_iter())
            .map(|((tool, decision), count)| CallCount { tool, decision, count })
            .collect();
        calls.sort_by(|a, b| (b.count, &a.tool, &a.decision).cmp(&(a.count, &b.tool, &b.decision)));
        let keys = self.keys.keys().collect();
        Report {
            receipts: self.links.len(),
            keys,
            checkpoint,
            calls,
            ..self.findings.into_report()
        }
    }

    fn check_anchor(&mut self, anchor: &Anchor, trusted: &HashSet<PublicKey>) -> bool {
        let Anchor { name, checkpoint: Checkpoint { tip, signer }, is_met } = anchor;
        let (count, last) = (tip.count, self.links.last_place());
        let (kind, message) = match signer {
            _ if self.keys.is_empty() => return false,
            None => (Changed, format!("{name} was changed: it does not match its signature")),
            Some(key) if !trusted.contains(key) => {
                (WrongSigner, format!("{name} is signed by {key}, which is not the trusted key"))
            }
            _ if *is_met => return true,
            _ if last < count => {
                let lost = receipts(last + 1, count);
                (Cut, format!("the end was cut: {lost} missing, though {name} counts {count}"))
            }
            _ if [Changed, Missing].iter().any(|&kind| self.findings.has(kind)) => return false,
            _ => (
                Rewritten,
                format!(
                    "receipt {count} is not the one that {name} names: the chain was rewritten"
                ),
            ),
        };
        self.findings.add(kind, None, message);
        false
    }
}
