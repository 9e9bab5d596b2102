//! Which signers of a chain are trusted, given its handovers.
//!
//! Trust runs forwards, to a key that a trusted key names. It also runs backwards: a trusted key
//! that accepts a handover has signed the hash of all that came before, the old key included. A
//! mere link is not enough, since a gateway links to whatever line it finds last.

use std::collections::HashSet;

use super::report::{FindingKind, Findings, Place};
use crate::records::{PublicKey, TrustedKeys};

/// Receipts in a row by one key, ending at a handover if it makes one.
struct Span {
    key: PublicKey,
    first: Place,
    count: u64,
    /// The key whose handover its first receipt links to and accepts.
    accepts: Option<PublicKey>,
    handover: Option<(PublicKey, Place)>,
}

#[derive(Default)]
pub(super) struct Lineage(Vec<Span>);

impl Lineage {
    pub fn add(
        &mut self,
        place: &Place,
        key: PublicKey,
        accepts: Option<PublicKey>,
        next: Option<PublicKey>,
    ) {
        let handover = next.map(|next| (next, place.clone()));
        match self.0.last_mut() {
            Some(span) if span.key == key && span.handover.is_none() => {
                span.count += 1;
                span.handover = handover;
            }
            _ => self.0.push(Span { key, first: place.clone(), count: 1, accepts, handover }),
        }
    }

    /// Reports the spans that are not trusted, and returns the keys that are.
    pub fn finish(self, given: &TrustedKeys, findings: &mut Findings) -> HashSet<PublicKey> {
        let mut trusted: HashSet<_> = given.keys().collect();
        for [earlier, later] in self.0.array_windows().rev() {
            let is_heir = earlier.handover.as_ref().is_some_and(|(next, _)| *next == later.key);
            if is_heir && later.accepts == Some(earlier.key) && trusted.contains(&later.key) {
                trusted.insert(earlier.key);
            }
        }
        let mut retired = HashSet::new();
        for Span { key, first, count, handover, .. } in &self.0 {
            let these = match count {
                1 => "the receipt is".into(),
                _ => format!("{count} receipts from here on are"),
            };
            if !trusted.contains(key) {
                let message = format!("{these} signed by {key}, which is not the trusted key");
                findings.add(FindingKind::WrongSigner, Some(first), message);
            } else if retired.contains(key) {
                let message = format!("{these} signed by {key}, after it had handed over");
                findings.add(FindingKind::WrongSigner, Some(first), message);
            } else if let Some((next, place)) = handover {
                retired.insert(key);
                trusted.insert(*next);
                let message = format!("key {key} handed over to {next}");
                findings.add(FindingKind::Handover, Some(place), message);
            }
        }
        trusted
    }
}
