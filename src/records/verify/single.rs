//! The checks that need only one receipt. They take nearly all the time, and run in parallel.

use super::report::FindingKind::{self, *};
use super::report::receipts;
use crate::json::{Document, Kind};
use crate::records::envelope::Envelope;
use crate::records::receipt::{DECISION, LINK, RECOVERY, cause};
use crate::records::{Digest, PublicKey, TrustedKeys};

const MANIFEST: &str = "scopeblind:agent-manifest";
const SIGNING_FAILURE: &str = "scopeblind.signing_failure.v1";
const DECISIONS: [&str; 4] = ["allow", "deny", "rate_limit", "require_approval"];

pub(super) enum Entry {
    Receipt(Box<Checked>),
    /// Well-formed JSON with no signature: its hash, since protect-mcp may link to such a line,
    /// and what it is.
    Unsigned(Digest, &'static str),
    Unreadable(String),
}

pub(super) struct Checked {
    pub hash: Digest,
    pub link: Option<Digest>,
    pub sequence: Option<u64>,
    pub signature: Signature,
    pub next_key: Option<PublicKey>,
    pub accepted_key: Option<PublicKey>,
    /// The tool and what was decided about it.
    pub call: Option<(String, String)>,
    pub findings: Vec<(FindingKind, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signature {
    /// It holds under this key. Whether the key is trusted depends on the rest of the chain.
    By(PublicKey),
    Broken,
    Unchecked,
}

pub(super) fn check(text: &[u8], keys: &TrustedKeys) -> Entry {
    let document = match Document::parse_strict(text) {
        Ok(document) => document,
        Err(error) => return Entry::Unreadable(error.to_string()),
    };
    let Some(envelope) = Envelope::read(document.root()) else {
        let what = match document.root().get_str("type").as_deref() {
            Some(SIGNING_FAILURE) => "protect-mcp failed to sign here, so a call has no receipt",
            _ => "this is not a signed receipt",
        };
        return Entry::Unsigned(Digest::of(&document.root().canonical()), what);
    };
    let mut checks = Checks { envelope, findings: Vec::new() };
    let signature = checks.signature(keys);
    // A broken signature explains everything else about the receipt.
    let link = (signature != Signature::Broken).then(|| checks.contents(signature, keys)).flatten();
    Entry::Receipt(Box::new(Checked {
        hash: envelope.hash(),
        link,
        sequence: envelope.sequence(),
        signature,
        next_key: envelope.next_key(),
        accepted_key: envelope.accepted_key(),
        call: call(envelope),
        findings: checks.findings,
    }))
}

fn call(envelope: Envelope<'_>) -> Option<(String, String)> {
    let (tool, decision) = (envelope.tool()?, envelope.text("decision")?);
    let short = |text: &str| text.chars().take(200).collect();
    Some((short(&tool), short(if envelope.ran_anyway() { "would_deny" } else { &decision })))
}

struct Checks<'a> {
    envelope: Envelope<'a>,
    findings: Vec<(FindingKind, String)>,
}

impl Checks<'_> {
    fn add(&mut self, kind: FindingKind, problem: impl AsRef<str>) {
        let envelope = self.envelope;
        let number = envelope.sequence().map_or("the receipt".into(), |n| format!("receipt {n}"));
        let about =
            [envelope.tool(), envelope.text("request_id").map(|id| format!("request {id}").into())];
        let about = about.iter().flatten().map(|text| format!("{text:.80}")).collect::<Vec<_>>();
        let about =
            if about.is_empty() { String::new() } else { format!(" ({})", about.join(", ")) };
        self.findings.push((kind, format!("{number}{about} {}", problem.as_ref())));
    }

    fn signature(&mut self, keys: &TrustedKeys) -> Signature {
        let envelope = self.envelope;
        let is_known = if envelope.is_legacy() {
            envelope
                .whole
                .get_str("algorithm")
                .is_none_or(|name| name.eq_ignore_ascii_case("ed25519"))
        } else {
            envelope.signature.get_str("alg").is_some_and(|name| name == "EdDSA")
        };
        if !is_known {
            self.add(Unreadable, "is signed with an algorithm other than Ed25519");
            return Signature::Unchecked;
        }
        let Some(bytes) = envelope.signature_bytes() else {
            self.add(Changed, "has a signature that is not 128 lower-case hex digits");
            return Signature::Broken;
        };
        if keys.is_empty() {
            return Signature::Unchecked;
        }
        let text = envelope.signed_text();
        let signer = match envelope.carried_key() {
            Some(carried) => carried.verifies(&text, &bytes).then_some(carried),
            None => keys.candidates().find(|key| key.verifies(&text, &bytes)),
        };
        if signer.is_none() {
            let or_foreign = envelope.carried_key().map_or(", or another key signed it", |_| "");
            self.add(Changed, format!("was changed: it does not match its signature{or_foreign}"));
        }
        signer.map_or(Signature::Broken, Signature::By)
    }

    /// Checks all but the signature, and returns the link.
    fn contents(&mut self, signature: Signature, keys: &TrustedKeys) -> Option<Digest> {
        let envelope = self.envelope;
        if !envelope.is_legacy() && !envelope.is(MANIFEST) {
            self.required_members();
        }
        if let Signature::By(key) = signature {
            match keys.in_window(key, envelope.issued_at()) {
                Some(true) => {}
                Some(false) => self.add(WrongSigner, "was issued outside its key's validity"),
                None => self.add(Unreadable, "has no time to hold against its key's validity"),
            }
        }
        if envelope.is(RECOVERY) {
            self.recovery();
        }
        self.link()
    }

    fn required_members(&mut self) {
        let envelope = self.envelope;
        let decision_members: &[_] =
            if envelope.is(DECISION) { &["tool_name", "decision"] } else { &[] };
        for name in ["type", "issued_at", "issuer_id"].iter().chain(decision_members) {
            if envelope.text(name).is_none() {
                self.add(Malformed, format!("lacks `{name}`"));
                return;
            }
        }
        let is_unknown = |decision: &str| envelope.is(DECISION) && !DECISIONS.contains(&decision);
        let member_counts =
            (envelope.whole.members().count(), envelope.signature.members().count());
        if envelope.issued_at().is_none() {
            self.add(Malformed, "has an `issued_at` that is not an RFC 3339 time");
        } else if envelope.text("decision").is_some_and(|decision| is_unknown(&decision)) {
            self.add(Malformed, "has an unknown `decision`");
        } else if envelope.payload.get("signature").is_some() {
            self.add(Malformed, "has a `signature` inside its payload");
        } else if envelope.text("issuer_id") != envelope.signature.get_str("kid") {
            self.add(Changed, "was changed: its `kid` is not its `issuer_id`");
        } else if envelope.sequence().is_some() && member_counts != (2, 3) {
            self.add(Changed, "was changed: it has gained a member that is not signed");
        }
    }

    fn recovery(&mut self) {
        let envelope = self.envelope;
        let count = |name| envelope.number(name).unwrap_or_default();
        match envelope.text("cause").as_deref() {
            Some(cause::TORN_LINE) => self.add(
                Crash,
                format!("records a crash: {} bytes of a torn line were set aside", count("bytes")),
            ),
            Some(cause::CUT) => {
                let last = count("expected_count");
                let lost = receipts(count("found_count").saturating_add(1).min(last), last);
                self.add(Cut, format!("records that the end was cut: the chain had lost {lost}"));
            }
            Some(cause::HEAD_LOST) => self.add(
                NoHead,
                "records that the signed head was gone or forged, so receipts before it may be too",
            ),
            _ => self.add(Unreadable, "records a recovery of an unknown kind"),
        }
    }

    fn link(&mut self) -> Option<Digest> {
        let link = self.envelope.payload.get(LINK).filter(|link| link.kind() != Kind::Null)?;
        let text = link.as_str().unwrap_or_default();
        let digest = Digest::parse(&text);
        if digest.is_none() {
            match text.split_once(':') {
                Some((algorithm, _)) if !algorithm.eq_ignore_ascii_case("sha256") => {
                    self.add(Unreadable, "links with an algorithm other than SHA-256");
                }
                _ => self.add(Malformed, "has a link that is not a SHA-256 digest"),
            }
        }
        digest
    }
}
