//! Exports a home's receipts as one file for an auditor.

use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::json;

use super::envelope::Envelope;
use super::signer::Signer;
use super::snapshot::Snapshot;
use super::{Home, RecordsError};
use crate::json::Document;

pub(super) const BUNDLE_FORMAT: &str = "scopeblind:audit-bundle";

const INSTRUCTIONS: &str = "Run `gatescribe verify FILE --key HEX`, with a public key that the \
    operator gave you separately: the keys in this file show only that it is consistent. By hand: \
    where `signature` is an object, `signature.sig` is an Ed25519 signature over the RFC 8785 form \
    of `payload`; where it is a string, it covers the receipt without that member. \
    `payload.previousReceiptHash` is the SHA-256 of the RFC 8785 form of the whole receipt before \
    it. `checkpoint` is signed like a receipt, and names one that must be present.";

/// What went into a bundle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct BundleSummary {
    /// The receipts written.
    pub receipts: u64,
    /// The lines that were not signed receipts, such as one torn by a crash.
    pub left_out: u64,
    /// The receipts that show a call's arguments, as protect-mcp's do.
    pub with_arguments: u64,
}

/// Writes all of a home's receipts, its public keys and its signed head to `out`, as
/// protect-mcp's audit bundle. Memory use does not grow with the number of receipts.
pub fn bundle(home: &Home, mut out: impl Write) -> Result<BundleSummary, RecordsError> {
    let failed = |source| RecordsError::Io { action: "write", path: "the bundle".into(), source };
    let mut snapshot = Snapshot::take(home, home.receipts_path())?;
    let head = snapshot.head.take();
    let mut summary = BundleSummary::default();
    let mut range: Option<(Timestamp, Timestamp)> = None;
    let mut written = Ok(());
    snapshot.each_line(|_, _, line| {
        let read =
            |one: Envelope<'_>| (one.issued_at(), one.payload.get("action_readback").is_some());
        let Some((time, has_arguments)) = Envelope::inspect(line, read) else {
            summary.left_out += 1;
            return Ok(());
        };
        if let Some(time) = time {
            range = Some(range.map_or((time, time), |(from, to)| (from.min(time), to.max(time))));
        }
        if written.is_ok() {
            written = write_receipt(&mut out, line, summary.receipts == 0);
        }
        summary.receipts += 1;
        summary.with_arguments += u64::from(has_arguments);
        Ok(())
    })?;
    written.map_err(failed)?;
    if summary.receipts == 0 {
        return Err(RecordsError::NoReceipts(home.folder().into()));
    }

    let signer = Signer::load(home)?;
    let time = |time: Timestamp| format!("{time:.3}");
    let rest = json!({
        "exported_at": time(Timestamp::now()),
        "tenant": signer.key.issuer().unwrap_or("protect-mcp"),
        "time_range": range.map(|(from, to)| json!({"from": time(from), "to": time(to)})),
        "anchors": [],
        "verification": {
            "algorithm": "ed25519",
            "signing_keys": signer.jwks(),
            "instructions": INSTRUCTIONS,
        },
    });
    let checkpoint = match head.as_deref().map(Document::parse) {
        Some(Ok(head)) => format!("\n  \"checkpoint\": {},", head.root().raw()),
        Some(Err(error)) => {
            return Err(RecordsError::Damaged {
                path: home.head_path(),
                problem: error.to_string(),
            });
        }
        None => String::new(),
    };
    // The members of `rest` continue the object that the first receipt opened.
    let rest = format!("{rest:#}");
    writeln!(out, "\n  ],{checkpoint}{}", &rest[1..]).and_then(|()| out.flush()).map_err(failed)?;
    Ok(summary)
}

fn write_receipt(out: &mut impl Write, line: &[u8], is_first: bool) -> io::Result<()> {
    if is_first {
        write!(
            out,
            "{{\n  \"format\": \"{BUNDLE_FORMAT}\",\n  \"version\": 1,\n  \"receipts\": ["
        )?;
    }
    out.write_all(if is_first { b"\n    " } else { b",\n    " })?;
    out.write_all(line.trim_ascii())
}
