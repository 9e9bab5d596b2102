//! Extends the chain of receipts from wherever it now ends. The journal's lock is held for every
//! call here.

use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;

use jiff::Timestamp;

use super::appender::{Appender, TornLine};
use crate::os::files;
use crate::records::checkpoint::{Checkpoint, Tip};
use crate::records::envelope::Envelope;
use crate::records::error::During;
use crate::records::receipt::{FORMAT, HANDOVER, KEY_ACCEPTED, LINK, RECOVERY, cause};
use crate::records::signer::Signer;
use crate::records::{Digest, Home, PublicKey, RECEIPT_PREFIX, Receipt, RecordsError, SigningKey};

pub(super) struct Chain {
    pub file: Appender,
    pub signer: Signer,
    issuer: Option<String>,
    /// The end of what is in the file.
    pub tip: Tip,
    /// The end of what is in the file or pending.
    pub staged: Tip,
    /// The head as last read, so that its signature is checked once.
    head: Option<(Vec<u8>, Tip)>,
}

/// What the end of the receipts file says.
#[derive(Default)]
struct Ending {
    tip: Tip,
    /// Whether any receipt is ours, in which case there must be a head.
    has_ours: bool,
    last_line: Option<Vec<u8>>,
}

impl Ending {
    /// Reads back to the nearest receipt that states its place. Only a chain that protect-mcp
    /// wrote is read to its start, and only until we have added to it.
    fn read(file: &Appender) -> Result<Self, RecordsError> {
        let mut ending = Self::default();
        file.each_line_backwards(|line| {
            Envelope::inspect(line, |envelope| {
                if ending.last_line.is_none() {
                    ending.tip.hash = Some(envelope.hash());
                    ending.last_line = Some(line.to_vec());
                }
                ending.has_ours = envelope.sequence().is_some();
                ending.tip.count += envelope.sequence().unwrap_or(1);
            });
            if ending.has_ours { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(ending)
    }
}

impl Chain {
    /// To be followed by [`Self::catch_up`].
    pub fn open(home: &Home, issuer: Option<String>) -> Result<Self, RecordsError> {
        let file = Appender::open(home.receipts_path())?;
        let mut has_chain = home.head_path().exists();
        file.each_line_backwards(|line| {
            has_chain |= Envelope::inspect(line, |_| ()).is_some();
            if has_chain { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let signer = Signer::load_or_make(home, has_chain)?;
        Ok(Self { file, signer, issuer, tip: Tip::default(), staged: Tip::default(), head: None })
    }

    /// Finds the end of the chain after others have written, and leaves a receipt for any damage.
    pub fn catch_up(&mut self, home: &Home, echo: &mut Vec<u8>) -> Result<(), RecordsError> {
        let torn = self.file.set_aside_torn_line(home)?;
        let ending = Ending::read(&self.file)?;
        if let Some(line) = &ending.last_line {
            self.adopt_key(home, line)?;
        }
        let has_head_file = self.read_head(home)?;
        let head_is_lost = self.head.is_none() && (has_head_file || ending.has_ours);
        let signed = self.head_tip().unwrap_or_default();
        let expected = if signed.count > self.tip.count { signed } else { self.tip };

        self.staged = ending.tip;
        let mut recoveries = Vec::new();
        if ending.tip.falls_short_of(expected) {
            // Going on from the lost end keeps the gap visible to any verifier, for good.
            self.staged = expected;
            let cut = recovery(cause::CUT).number("expected_count", expected.count);
            recoveries.push(cut.number("found_count", ending.tip.count));
        }
        if head_is_lost {
            recoveries.push(recovery(cause::HEAD_LOST));
        }
        if let Some(TornLine { bytes, kept_as }) = &torn {
            recoveries
                .push(recovery(cause::TORN_LINE).number("bytes", *bytes).text("kept_as", kept_as));
        }
        if recoveries.is_empty() {
            self.tip = self.staged;
            return Ok(());
        }
        if !head_is_lost {
            self.ensure_head(home, ending.tip)?;
        }
        for receipt in recoveries {
            self.stage(receipt, Timestamp::now(), echo);
        }
        match &torn {
            Some(torn) => self.file.replace_torn_line(torn)?,
            None => self.write_now()?,
        }
        self.tip = self.staged;
        self.seal(home, self.tip)
    }

    /// Makes sure that we hold the key which the chain's last receipt calls for.
    fn adopt_key(&mut self, home: &Home, last_line: &[u8]) -> Result<(), RecordsError> {
        let wanted = Envelope::inspect(last_line, |last| last.next_key().or(last.carried_key()));
        let wanted = wanted.flatten();
        if wanted == Some(self.signer.key.public_key()) {
            return Ok(());
        }
        let mut signer = Signer::load(home)?;
        let is_right = match wanted {
            Some(wanted) => {
                signer.complete_handover(wanted)?;
                signer.has_used(wanted)
            }
            // Old receipts do not carry their key.
            None => Envelope::inspect(last_line, |last| last.is_signed_by(signer.key.public_key()))
                .unwrap_or_default(),
        };
        if !is_right {
            let home = home.folder().into();
            return Err(RecordsError::WrongKey { key: signer.path, home, signer: wanted });
        }
        self.signer = signer;
        Ok(())
    }

    /// Whether there is a file. `self.head` is set only if it holds a head that we signed.
    fn read_head(&mut self, home: &Home) -> Result<bool, RecordsError> {
        let path = home.head_path();
        let text = files::if_present(fs::read(&path)).during("read", &path)?;
        let is_present = text.is_some();
        if text.as_ref() != self.head.as_ref().map(|(known, _)| known) {
            self.head = text.and_then(|text| {
                let head = Checkpoint::read(&text)?;
                self.signer.has_used(head.signer?).then_some((text, head.tip))
            });
        }
        Ok(is_present)
    }

    pub fn head_tip(&self) -> Option<Tip> {
        self.head.as_ref().map(|(_, tip)| *tip)
    }

    pub fn note_head(&mut self, text: String, tip: Tip) {
        self.head = Some((text.into_bytes(), tip));
    }

    /// A head goes before our first receipt, so that a missing head always means it was removed.
    pub fn ensure_head(&mut self, home: &Home, tip: Tip) -> Result<(), RecordsError> {
        if self.head.is_some() {
            return Ok(());
        }
        self.signer.remember(home)?;
        self.seal(home, tip)
    }

    fn seal(&mut self, home: &Home, tip: Tip) -> Result<(), RecordsError> {
        self.file.flush()?;
        let (path, text) = (home.head_path(), tip.sign(&self.signer.key));
        files::replace(&path, text.as_bytes()).during("write", &path)?;
        self.note_head(text, tip);
        Ok(())
    }

    /// Signs `receipt` as the next in the chain, and returns its line.
    pub fn stage(&mut self, receipt: Receipt<'_>, time: Timestamp, echo: &mut Vec<u8>) -> String {
        let key = self.signer.key.clone();
        self.stage_signed_by(&key, receipt, time, echo)
    }

    fn stage_signed_by(
        &mut self,
        key: &SigningKey,
        receipt: Receipt<'_>,
        time: Timestamp,
        echo: &mut Vec<u8>,
    ) -> String {
        let count = self.staged.count + 1;
        let line = receipt
            .text("format", FORMAT)
            .text("issuer_name", self.issuer.as_deref().or(key.issuer()).unwrap_or("protect-mcp"))
            .number("sequence", count)
            .maybe(self.staged.hash, |receipt, hash| receipt.text(LINK, hash.to_string()))
            .sign_at(key, time);
        self.staged = Tip { count, hash: Some(Digest::of(&line)) };
        echo.extend_from_slice(RECEIPT_PREFIX.as_bytes());
        for out in [&mut self.file.pending, echo] {
            out.extend_from_slice(line.as_bytes());
            out.push(b'\n');
        }
        line
    }

    fn write_now(&mut self) -> Result<(), RecordsError> {
        self.file.write().inspect_err(|_| self.file.roll_back())?;
        self.file.settle();
        self.tip = self.staged;
        Ok(())
    }

    /// The old key names the new, and the new one signs next. That second receipt lets someone who
    /// knows only the new key trust all that came before.
    pub fn hand_over(&mut self, home: &Home) -> Result<(PublicKey, PathBuf), RecordsError> {
        self.ensure_head(home, self.tip)?;
        let (next, retired) = self.signer.prepare_handover(home)?;
        let handover = Receipt::new(HANDOVER)
            .text("next_public_key", next.public_key().to_string())
            .text("next_kid", next.kid());
        let accepted = Receipt::new(KEY_ACCEPTED)
            .text("previous_public_key", self.signer.key.public_key().to_string());
        let (now, echo) = (Timestamp::now(), &mut Vec::new());
        self.stage(handover, now, echo);
        self.stage_signed_by(&next, accepted, now, echo);
        self.write_now()?;
        self.file.flush()?;
        self.signer.complete_handover(next.public_key())?;
        self.seal(home, self.tip)?;
        Ok((next.public_key(), retired))
    }
}

fn recovery<'a>(cause: &'a str) -> Receipt<'a> {
    Receipt::new(RECOVERY).text("cause", cause)
}
