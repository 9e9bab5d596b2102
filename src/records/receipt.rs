//! Makes a signed receipt.

use core::fmt::NumBuffer;
use std::borrow::Cow;

use jiff::Timestamp;

use super::SigningKey;
use crate::json::write_string;

pub(super) const DECISION: &str = "protectmcp:decision";
pub(super) const OUTCOME: &str = "gatescribe:outcome";
pub(super) const RECOVERY: &str = "gatescribe:recovery";
pub(super) const HANDOVER: &str = "gatescribe:key_handover";
pub(super) const KEY_ACCEPTED: &str = "gatescribe:key_accepted";
pub(super) const CHECKPOINT: &str = "gatescribe:checkpoint";

/// The `format` of what a journal signs: it marks the receipt as ours, and gives its version.
pub(super) const FORMAT: &str = "gatescribe/1";
pub(super) const LINK: &str = "previousReceiptHash";

/// The `cause` of a recovery receipt.
pub(super) mod cause {
    pub const TORN_LINE: &str = "torn_line";
    pub const CUT: &str = "cut";
    pub const HEAD_LOST: &str = "head_lost";
}

const SPEC: &str = "draft-farley-acta-signed-receipts-03";

/// A receipt's payload, ready to be signed.
///
/// It holds only text and whole numbers, because some verifiers refuse fractions. Signing sets
/// `issued_at`, `issuer_id`, `public_key` and `spec`, and drops any member named `signature`.
#[derive(Debug)]
#[must_use]
pub struct Receipt<'a>(Vec<(&'a str, Member<'a>)>);

#[derive(Debug)]
enum Member<'a> {
    Text(Cow<'a, str>),
    Number(u64),
}

impl<'a> Receipt<'a> {
    /// Starts a receipt of a namespaced type, such as `acme:deployment`.
    pub fn new(kind: &'a str) -> Self {
        Self(Vec::with_capacity(24)).text("type", kind)
    }

    /// Sets a text member.
    pub fn text(mut self, name: &'a str, value: impl Into<Cow<'a, str>>) -> Self {
        self.0.push((name, Member::Text(value.into())));
        self
    }

    /// Sets a number. One of 2^53 or more is written as text, which no verifier rounds.
    pub fn number(mut self, name: &'a str, value: u64) -> Self {
        if value >= 1 << 53 {
            return self.text(name, value.to_string());
        }
        self.0.push((name, Member::Number(value)));
        self
    }

    pub(super) fn maybe<T>(self, value: Option<T>, add: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => add(self, value),
            None => self,
        }
    }

    /// The signed receipt, as one line of JSON.
    pub fn sign(self, key: &'a SigningKey) -> String {
        self.sign_at(key, Timestamp::now())
    }

    /// The line is in canonical form, so its hash is the next receipt's link.
    pub(super) fn sign_at(self, key: &'a SigningKey, time: Timestamp) -> String {
        let Self(mut members) = self
            .text("issued_at", format!("{time:.3}"))
            .text("issuer_id", key.kid())
            .text("public_key", key.public_key().to_string())
            .text("spec", SPEC);
        // Reversed before a stable sort, so that a name set twice keeps its last value.
        members.reverse();
        members.sort_by(|a, b| a.0.encode_utf16().cmp(b.0.encode_utf16()));
        members.dedup_by_key(|member| member.0);
        members.retain(|member| member.0 != "signature");

        let mut line = String::with_capacity(1280);
        line.push_str(r#"{"payload":"#);
        let payload_start = line.len();
        for (index, (name, member)) in members.iter().enumerate() {
            line.push(if index == 0 { '{' } else { ',' });
            write_string(name, &mut line);
            line.push(':');
            match member {
                Member::Text(text) => write_string(text, &mut line),
                Member::Number(number) => line.push_str(number.format_into(&mut NumBuffer::new())),
            }
        }
        line.push('}');
        let signature = key.signature_hex(&line[payload_start..]);
        line.push_str(r#","signature":{"alg":"EdDSA","kid":"#);
        write_string(key.kid(), &mut line);
        line.extend([r#","sig":""#, &signature, r#""}}"#]);
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signed_line_is_canonical_whatever_was_put_in_it() {
        let key = SigningKey::generate();
        let line = Receipt::new("test:any")
            .text("z", "first")
            .text("z", "\"é\u{1}\n\u{2028}")
            .text("issuer_id", "someone else")
            .text("signature", "")
            .number("10", 1)
            .number("9", u64::MAX)
            .sign(&key);
        let parsed: serde_json::Value = serde_json::from_str(&line).unwrap();
        assert_eq!(serde_json_canonicalizer::to_string(&parsed).unwrap(), line);
        assert_eq!(parsed["payload"]["z"], "\"é\u{1}\n\u{2028}");
        assert_eq!(parsed["payload"]["issuer_id"], key.kid());
        assert_eq!(parsed["payload"].get("signature"), None);
    }
}
