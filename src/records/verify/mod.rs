//! Checks receipts offline: signatures, links, signers and the end of the chain.

mod input;
mod known_answers;
mod lineage;
mod links;
mod pass;
mod report;
mod single;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use self::input::Shape;
pub use self::known_answers::self_test;
use self::pass::Pass;
pub use self::report::{CallCount, Finding, FindingKind, Report, Verdict};
use self::report::{Part, Place};
use super::error::During;
use super::signer::Signer;
use super::snapshot::Snapshot;
use super::{Home, RecordsError, TrustedKeys};
use crate::json::Document;

/// Checks a receipt, a chain, a bundle or a whole home.
#[derive(Clone, Debug, Default)]
pub struct Verifier {
    keys: Option<TrustedKeys>,
    checkpoint: Option<String>,
}

impl Verifier {
    /// A verifier with no key of its own. It checks a home against the home's key and a bundle
    /// against the bundle's, and finds anything else undecidable.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts these keys and no others.
    #[must_use]
    pub fn trusting(self, keys: impl Into<TrustedKeys>) -> Self {
        Self { keys: Some(keys.into()), ..self }
    }

    /// Also requires the whole chain, from its first receipt up to a checkpoint from [`Home::checkpoint`].
    #[must_use]
    pub fn reaching(self, checkpoint: impl Into<String>) -> Self {
        Self { checkpoint: Some(checkpoint.into()), ..self }
    }

    /// Checks a home's whole chain against its signed head.
    pub fn home(&self, home: &Home) -> Result<Report, RecordsError> {
        let snapshot = Snapshot::take(home, home.receipts_path())?;
        let keys = match (self.keys.clone(), Signer::load(home)) {
            (Some(given), Ok(signer)) => given.also_trying(&signer.jwks()),
            (Some(given), Err(_)) => given,
            (None, Err(RecordsError::KeyMissing(_))) => TrustedKeys::default(),
            (None, signer) => signer?.trusted_keys(),
        };
        let mut pass = self.pass(&keys, true);
        let has_head = snapshot.head.is_some();
        snapshot.head.iter().for_each(|head| pass.expect("the signed head", head));

        let is_rotated = snapshot.is_rotated();
        let live_path = home.receipts_path();
        let mut part = Arc::new(Part { unit: "line", file: None });
        snapshot.each_line(|path, number, line| {
            let file = path.file_name().and_then(|name| name.to_str()).filter(|_| is_rotated);
            if part.file.as_deref() != file {
                part = Arc::new(Part { unit: "line", file: file.map(String::from) });
            }
            let place = Place { part: part.clone(), number };
            // If the head covers the line, it is also reported as a cut.
            if !line.ends_with(b"\n") && path == live_path && Document::parse(line).is_err() {
                let message = "the last line is half written, as a crash leaves it";
                pass.findings.add(FindingKind::Crash, Some(&place), message);
            } else {
                pass.add(place, line);
            }
            Ok(())
        })?;
        if !has_head {
            pass.lacks_head(format_args!("{} is gone", home.head_path().display()));
        }
        Ok(pass.finish())
    }

    /// Checks a file that holds a receipt, a chain or a bundle.
    pub fn file(&self, path: impl AsRef<Path>) -> Result<Report, RecordsError> {
        let path = path.as_ref();
        let check = |mut file: File| {
            if file.metadata()?.is_file() {
                return self.source(&mut file);
            }
            // A pipe cannot be read twice.
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            Ok(self.bytes(&bytes))
        };
        File::open(path).and_then(check).during("read", path)
    }

    /// Like [`Self::file`], for text in memory.
    pub fn bytes(&self, bytes: &[u8]) -> Report {
        self.source(&mut Cursor::new(bytes)).unwrap_or_else(|error| {
            let mut findings = report::Findings::default();
            findings.add(FindingKind::Unreadable, None, error);
            findings.into_report()
        })
    }

    fn source(&self, source: &mut (impl Read + Seek)) -> io::Result<Report> {
        let shape = Shape::of(source)?;
        let (own_keys, own_checkpoint) = match &shape {
            Shape::Bundle { keys, checkpoint } => (&keys[..], checkpoint.as_deref()),
            _ => (&[][..], None),
        };
        let keys = self.keys.clone().map_or_else(|| TrustedKeys::from_jwks(own_keys), Ok);
        let keys = keys.map_err(|problem| io::Error::other(format!("a key in it: {problem}")))?;
        let (keys, is_bundle) = (keys.also_trying(own_keys), matches!(shape, Shape::Bundle { .. }));
        let mut pass = self.pass(&keys, is_bundle || self.checkpoint.is_some());
        if let Some(checkpoint) = own_checkpoint {
            pass.expect("the bundle's checkpoint", checkpoint.get().as_bytes());
        }
        if self.keys.is_none() && !keys.is_empty() {
            let message = "the keys are the bundle's own: they show consistency, not origin";
            pass.findings.add(FindingKind::Note, None, message);
        }
        let part = Arc::new(Part { unit: shape.unit(), file: None });
        let read = shape.each_receipt(source, |number, text| {
            pass.add(Place { part: part.clone(), number }, text);
        })?;
        if is_bundle && own_checkpoint.is_none() {
            pass.lacks_head("the bundle has no checkpoint");
        }
        if let Err(problem) = read {
            pass.findings.add(
                FindingKind::Unreadable,
                None,
                format!("cannot read the file: {problem}"),
            );
        }
        Ok(pass.finish())
    }

    fn pass<'a>(&self, keys: &'a TrustedKeys, is_whole: bool) -> Pass<'a> {
        let mut pass = Pass::new(keys, is_whole);
        self.checkpoint.iter().for_each(|text| pass.expect("the checkpoint", text.as_bytes()));
        pass
    }
}
