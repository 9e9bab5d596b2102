//! Reads a home's records while gateways go on writing.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;

use super::envelope::Envelope;
use super::error::During;
use super::journal::LockFile;
use super::{Home, RecordsError, segments};
use crate::os::files;

/// One record file and its rotated parts, as they were between two writes.
pub(super) struct Snapshot {
    live_path: PathBuf,
    live: Option<(File, u64)>,
    rotated: Vec<(u64, PathBuf)>,
    /// The signed head at that moment.
    pub head: Option<Vec<u8>>,
}

impl Snapshot {
    pub fn take(home: &Home, live_path: PathBuf) -> Result<Self, RecordsError> {
        let _lock = LockFile::for_reading(home)?;
        let live = files::if_present(File::open(&live_path).and_then(|file| {
            let length = file.metadata()?.len();
            Ok((file, length))
        }));
        let head_path = home.head_path();
        Ok(Self {
            live: live.during("read", &live_path)?,
            rotated: segments::rotated(&live_path)?,
            head: files::if_present(fs::read(&head_path)).during("read", &head_path)?,
            live_path,
        })
    }

    pub fn is_rotated(&self) -> bool {
        !self.rotated.is_empty()
    }

    /// Visits each line with its file and number, oldest first.
    pub fn each_line(
        self,
        mut visit: impl FnMut(&Path, u64, &[u8]) -> io::Result<()>,
    ) -> Result<(), RecordsError> {
        let mut read = |path: &Path, source: &mut dyn Read| {
            segments::each_line(source, |number, line| visit(path, number, line))
        };
        for (_, path) in &self.rotated {
            File::open(path).and_then(|mut file| read(path, &mut file)).during("read", path)?;
        }
        match self.live {
            Some((file, length)) => read(&self.live_path, &mut file.take(length)),
            None => Ok(()),
        }
        .during("read", &self.live_path)
    }
}

/// A receipt, with the members that a listing shows. Its signature has not been checked.
pub struct ReceiptRow {
    pub receipt: Box<RawValue>,
    pub sequence: Option<u64>,
    pub issued_at: String,
    pub kind: String,
    pub server: String,
    pub tool: String,
    /// The decision, the status of an outcome, or the cause of a recovery.
    pub result: String,
    pub reason: String,
    pub ran_anyway: bool,
    pub request_id: String,
}

impl ReceiptRow {
    fn read(envelope: Envelope<'_>) -> Option<Self> {
        let first = |names: &[&str]| {
            names.iter().find_map(|name| envelope.text(name)).unwrap_or_default().into_owned()
        };
        Some(Self {
            receipt: RawValue::from_string(envelope.whole.raw().into()).ok()?,
            sequence: envelope.sequence(),
            issued_at: first(&["issued_at", "timestamp"]),
            kind: first(&["type"]),
            server: first(&["server"]),
            tool: envelope.tool().unwrap_or_default().into_owned(),
            result: first(&["decision", "status", "cause"]),
            reason: first(&["reason", "reason_code"]),
            ran_anyway: envelope.ran_anyway(),
            request_id: first(&["request_id"]),
        })
    }
}

/// The newest `count` receipts, oldest first. The rest of the history is not read.
pub fn last_receipts(home: &Home, count: usize) -> Result<Vec<ReceiptRow>, RecordsError> {
    let Snapshot { live_path, live, rotated, .. } = Snapshot::take(home, home.receipts_path())?;
    let mut rows = Vec::new();
    let live = live.as_ref().map(|(file, length)| (file, *length));
    segments::each_line_backwards(
        &live_path,
        live,
        || Ok(rotated),
        |line| {
            if rows.len() == count {
                return ControlFlow::Break(());
            }
            rows.extend(Envelope::inspect(line, ReceiptRow::read).flatten());
            ControlFlow::Continue(())
        },
    )?;
    rows.reverse();
    Ok(rows)
}
