//! Reads a signed receipt, in any of its shapes, without judging it.

use std::borrow::Cow;

use jiff::Timestamp;

use super::digest::lower_hex;
use super::receipt::{HANDOVER, KEY_ACCEPTED};
use super::{Digest, PublicKey};
use crate::json::{Document, Kind, Value};

#[derive(Clone, Copy)]
pub(super) struct Envelope<'a> {
    pub whole: Value<'a>,
    /// For a flat legacy receipt this is the receipt itself.
    pub payload: Value<'a>,
    pub signature: Value<'a>,
}

impl<'a> Envelope<'a> {
    /// `None` if the value has no signature, or is not a receipt at all.
    pub fn read(whole: Value<'a>) -> Option<Self> {
        let signature = whole.get("signature")?;
        let payload = whole.get("payload").filter(|payload| payload.kind() == Kind::Object);
        match signature.kind() {
            Kind::Object => Some(Self { whole, payload: payload?, signature }),
            Kind::String => Some(Self { whole, payload: payload.unwrap_or(whole), signature }),
            _ => None,
        }
    }

    /// Calls `read` if the line is a signed receipt.
    pub fn inspect<T>(line: &[u8], read: impl FnOnce(Envelope<'_>) -> T) -> Option<T> {
        Envelope::read(Document::parse_strict(line).ok()?.root()).map(read)
    }

    /// The shapes before protect-mcp 0.10 sign all but the signature, not just the payload.
    pub fn is_legacy(self) -> bool {
        self.signature.kind() == Kind::String
    }

    pub fn signed_text(self) -> String {
        if self.is_legacy() {
            self.whole.canonical_without(Some("signature"))
        } else {
            self.payload.canonical()
        }
    }

    pub fn signature_bytes(self) -> Option<[u8; 64]> {
        let hex = if self.is_legacy() { self.signature } else { self.signature.get("sig")? };
        lower_hex(&hex.as_str()?)
    }

    pub fn is_signed_by(self, key: PublicKey) -> bool {
        self.signature_bytes().is_some_and(|bytes| key.verifies(&self.signed_text(), &bytes))
    }

    /// What the next receipt in a chain links to.
    pub fn hash(self) -> Digest {
        Digest::of(&self.whole.canonical())
    }

    /// A signed text member, which in a legacy receipt may stand outside the payload.
    pub fn text(self, name: &str) -> Option<Cow<'a, str>> {
        let outside = || self.whole.get_str(name).filter(|_| self.is_legacy());
        self.payload.get_str(name).or_else(outside)
    }

    pub fn number(self, name: &str) -> Option<u64> {
        self.payload.get(name)?.as_u64()
    }

    pub fn is(self, kind: &str) -> bool {
        self.text("type").is_some_and(|actual| actual == kind)
    }

    pub fn tool(self) -> Option<Cow<'a, str>> {
        self.text("tool_name").or_else(|| self.text("tool"))
    }

    /// Whether it records a denial that shadow mode did not act on.
    pub fn ran_anyway(self) -> bool {
        self.text("decision").is_some_and(|decision| decision != "allow")
            && self.text("mode").is_some_and(|mode| mode == "shadow")
            && self.payload.get("refused").is_none()
    }

    pub fn issued_at(self) -> Option<Timestamp> {
        self.text("issued_at")?.parse().ok()
    }

    /// Its place in the chain, counted from 1. Only our own receipts have one.
    pub fn sequence(self) -> Option<u64> {
        let is_ours = self.text("format").is_some_and(|format| format.starts_with("gatescribe/"));
        self.number("sequence").filter(|&sequence| is_ours && (1..1 << 53).contains(&sequence))
    }

    /// The key that the receipt claims as its signer.
    pub fn carried_key(self) -> Option<PublicKey> {
        PublicKey::from_hex(&self.text("public_key")?)
    }

    /// The key whose handover an acceptance takes up.
    pub fn accepted_key(self) -> Option<PublicKey> {
        PublicKey::from_hex(&self.text("previous_public_key").filter(|_| self.is(KEY_ACCEPTED))?)
    }

    /// The key that a handover names.
    pub fn next_key(self) -> Option<PublicKey> {
        PublicKey::from_hex(&self.text("next_public_key").filter(|_| self.is(HANDOVER))?)
    }
}
