//! Extends the chain of receipts from wherever it now ends. The journal's lock is held for every
//! call here.

use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use super::appender::{Appender, TornLine};
use crate::os::files;
use crate::records::checkpoint::{Checkpoint, Tip};
use crate::records::envelope::Envelope;
use crate::records::error::During;
use crate::records::receipt::{FORMAT, HANDOVER, KEY_ACCEPTED, LINK, RECOVERY, cause};
use crate::records::signer::Signer;
use crate::records::{
    Digest, Home, NOTICE_PREFIX, PublicKey, RECEIPT_PREFIX, Receipt, RecordsError, SigningKey,
};

pub(super) struct Chain {
    pub file: Appender,
    pub signer: Signer,
    issuer: Option<String>,
    /// The end of what is in the file.
    pub tip: Tip,
    /// The end of what is in the file or pending.
    pub staged: Tip,
    /// The head as last read, so that its signature is checked once.
    head: Option<(Vec<u8>, Checkpoint)>,
    /// The last loss of receipts that this process was the one to find.
    pub loss: Option<String>,
}

/// What the end of the receipts file says.
#[derive(Default)]
struct Ending {
    tip: Tip,
    /// Whether any receipt is ours, in which case there must be a head.
    has_ours: bool,
    last_line: Option<Vec<u8>>,
    /// The key that the last receipt says signs next.
    next_signer: Option<PublicKey>,
    is_handover: bool,
}

/// What a catch-up found wrong.
struct Damage {
    /// How many receipts there should be, and how many there are.
    cut: Option<(u64, u64)>,
    head_is_lost: bool,
    torn: Option<TornLine>,
}

impl Damage {
    fn receipts(&self) -> impl Iterator<Item = Receipt<'_>> {
        let cut = self.cut.map(|(expected, found)| {
            recovery(cause::CUT).number("expected_count", expected).number("found_count", found)
        });
        let head_lost = self.head_is_lost.then(|| recovery(cause::HEAD_LOST));
        let torn = self.torn.as_ref().map(|TornLine { bytes, kept_as }| {
            recovery(cause::TORN_LINE).number("bytes", *bytes).text("kept_as", kept_as)
        });
        [cut, head_lost, torn].into_iter().flatten()
    }

    /// What to tell the operator, if receipts may be gone. A torn line loses none.
    fn loss(&self) -> Option<String> {
        let cut = self.cut.map(|(expected, found)| {
            format!("its end was cut or replaced: it had {expected} receipts, and has {found}")
        });
        let head_lost = || "its signed head is gone or forged, so it may have been cut".into();
        cut.or_else(|| self.head_is_lost.then(head_lost))
    }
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
                    let next_key = envelope.next_key();
                    ending.is_handover = next_key.is_some();
                    ending.next_signer = next_key.or(envelope.carried_key());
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
        Ok(Self {
            file,
            signer,
            issuer,
            tip: Tip::default(),
            staged: Tip::default(),
            head: None,
            loss: None,
        })
    }

    /// Finds the end of the chain after others have written, leaves a receipt for any damage, and
    /// finishes a handover that is due.
    pub fn catch_up(&mut self, home: &Home, echo: &mut Vec<u8>) -> Result<(), RecordsError> {
        let torn = self.file.set_aside_torn_line(home)?;
        let ending = Ending::read(&self.file)?;
        let has_head_file = self.read_head(home)?;
        let head_signer = self.head.as_ref().and_then(|(_, head)| head.signer);
        if [ending.next_signer, head_signer]
            .iter()
            .flatten()
            .any(|&key| key != self.signer.key.public_key())
        {
            self.signer = Signer::load(home)?;
        }
        let head_key = head_signer.and_then(|key| self.signer.held(key));
        self.head.take_if(|_| head_key.is_none());
        let head_is_lost = head_key.is_none() && (has_head_file || ending.has_ours);
        let signed = self.head_tip().unwrap_or_default();
        let expected = if signed.count > self.tip.count { signed } else { self.tip };
        let is_cut = ending.tip.falls_short_of(expected);

        // After a cut, the last receipt that is left may be from before a handover.
        let key = match (head_key.clone(), self.next_signer(&ending)) {
            (Some(key), _) if is_cut => key,
            (_, Some(key)) | (Some(key), None) => key,
            (None, None) => {
                let (key, home) = (self.signer.path.clone(), home.folder().into());
                return Err(RecordsError::WrongKey { key, home, signer: ending.next_signer });
            }
        };
        // Going on from the lost end keeps the gap visible to any verifier, for good.
        self.staged = if is_cut { expected } else { ending.tip };
        if let Some(previous) = self.unaccepted_handover(&ending, &key).filter(|_| !is_cut) {
            self.stage_signed_by(&key, acceptance(previous), Timestamp::now(), echo);
        }
        let cut = is_cut.then_some((expected.count, ending.tip.count));
        let damage = Damage { cut, head_is_lost, torn };
        for receipt in damage.receipts() {
            self.stage_signed_by(&key, receipt, Timestamp::now(), echo);
        }
        let current = self.signer.key.public_key();
        if key.public_key() != current {
            self.stage_handover(home, &key, echo)?;
        }
        if self.file.pending.is_empty() && head_signer.is_none_or(|key| key == current) {
            self.tip = self.staged;
            return Ok(());
        }
        if !head_is_lost {
            self.ensure_head(home, ending.tip)?;
        }
        self.write_and_seal(home, damage.torn.as_ref())?;
        if let Some(loss) = damage.loss() {
            let path = self.file.path.display();
            echo.extend(
                format!("{NOTICE_PREFIX}Warning: {path}: {loss}. This is now on record.\n").bytes(),
            );
            self.loss = Some(loss);
        }
        Ok(())
    }

    /// Our key that the end of the chain calls for, if we have it.
    fn next_signer(&self, ending: &Ending) -> Option<Arc<SigningKey>> {
        match (ending.next_signer, &ending.last_line) {
            (Some(key), _) => self.signer.held(key),
            // Old receipts do not carry their key.
            (None, Some(line)) => Envelope::inspect(line, |last| {
                self.signer.held_keys().find(|key| last.is_signed_by(key.public_key())).cloned()
            })?,
            (None, None) => Some(self.signer.key.clone()),
        }
    }

    /// The signer of a handover to `key` that a crash left as the last receipt. An acceptance
    /// vouches for all that came before, so only a handover that we can tell is ours gets one.
    fn unaccepted_handover(&self, ending: &Ending, key: &SigningKey) -> Option<PublicKey> {
        Envelope::inspect(ending.last_line.as_ref().filter(|_| ending.is_handover)?, |last| {
            let signer =
                last.carried_key().filter(|_| last.next_key() == Some(key.public_key()))?;
            (self.signer.held(signer).is_some() && last.is_signed_by(signer)).then_some(signer)
        })?
    }

    /// Whether there is a file. Whose key signed it is for the caller to check.
    fn read_head(&mut self, home: &Home) -> Result<bool, RecordsError> {
        let path = home.head_path();
        let text = files::if_present(fs::read(&path)).during("read", &path)?;
        let is_present = text.is_some();
        if text.as_ref() != self.head.as_ref().map(|(known, _)| known) {
            self.head = text.and_then(|text| Checkpoint::read(&text).map(|head| (text, head)));
        }
        Ok(is_present)
    }

    pub fn head_tip(&self) -> Option<Tip> {
        self.head.as_ref().map(|(_, head)| head.tip)
    }

    pub fn note_head(&mut self, text: String, tip: Tip, signer: PublicKey) {
        self.head = Some((text.into_bytes(), Checkpoint { tip, signer: Some(signer) }));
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
        self.note_head(text, tip, self.signer.key.public_key());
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

    fn write_and_seal(&mut self, home: &Home, torn: Option<&TornLine>) -> Result<(), RecordsError> {
        if let Some(torn) = torn {
            self.file.replace_torn_line(torn)?;
        } else {
            self.file.write().inspect_err(|_| self.file.roll_back())?;
            self.file.settle();
        }
        self.tip = self.staged;
        self.seal(home, self.tip)
    }

    /// The old key names the new, and the new one accepts. The acceptance is what lets someone who
    /// knows only the new key trust all that came before.
    fn stage_handover(
        &mut self,
        home: &Home,
        old: &SigningKey,
        echo: &mut Vec<u8>,
    ) -> Result<(), RecordsError> {
        self.signer.retire(home, old)?;
        let (new, now) = (self.signer.key.clone(), Timestamp::now());
        let handover = Receipt::new(HANDOVER)
            .text("next_public_key", new.public_key().to_string())
            .text("next_kid", new.kid());
        self.stage_signed_by(old, handover, now, echo);
        self.stage(acceptance(old.public_key()), now, echo);
        Ok(())
    }

    /// Returns the new key, and the file that has the old one.
    pub fn rotate_key(&mut self, home: &Home) -> Result<(PublicKey, PathBuf), RecordsError> {
        self.ensure_head(home, self.tip)?;
        let old = self.signer.key.clone();
        let retired = self.signer.replace_key()?;
        self.stage_handover(home, &old, &mut Vec::new())?;
        self.write_and_seal(home, None)?;
        Ok((self.signer.key.public_key(), retired))
    }
}

fn acceptance<'a>(previous: PublicKey) -> Receipt<'a> {
    Receipt::new(KEY_ACCEPTED).text("previous_public_key", previous.to_string())
}

fn recovery<'a>(cause: &'a str) -> Receipt<'a> {
    Receipt::new(RECOVERY).text("cause", cause)
}
