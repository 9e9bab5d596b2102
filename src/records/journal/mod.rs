//! The one writer of a home's records.
//!
//! Any number of processes take turns under a file lock. Catching up on what others wrote,
//! counting calls and appending all happen in one [`Hold`], so there is one chain and one count.

mod appender;
mod chain;
mod counter;
mod keeper;
mod lock;
mod tidy;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jiff::Timestamp;

pub use self::counter::CounterKey;
pub(super) use self::lock::LockFile;
use self::{appender::Appender, chain::Chain, counter::Counter, keeper::Keeper};
use super::error::During;
use super::{
    CallReference, Decided, Home, NOTICE_PREFIX, Origin, Outcome, PublicKey, RecordsError,
};
use crate::os::{files, locked};

/// Takes whole lines meant for standard error. It must not block.
pub type Echo = Box<dyn Fn(&[u8]) + Send + Sync>;

pub struct JournalOptions {
    /// Without it, the decision log is the only record.
    pub signing: bool,
    pub issuer: Option<String>,
    /// A file is rotated before the first write that finds it this large.
    pub rotate_bytes: u64,
    pub echo: Echo,
}

impl Default for JournalOptions {
    fn default() -> Self {
        Self { signing: true, issuer: None, rotate_bytes: 128 << 20, echo: Box::new(|_| {}) }
    }
}

/// Dropping it flushes everything and signs the head.
pub struct Journal {
    shared: Arc<Shared>,
    keeper: Keeper,
}

struct Shared {
    home: Home,
    rotate_bytes: u64,
    echo: Echo,
    state: Mutex<State>,
}

struct State {
    lock: LockFile,
    log: Appender,
    chain: Option<Chain>,
    /// Cleared while a catch-up is under way, so that one which fails is tried again.
    is_current: bool,
    unflushed_counters: HashSet<PathBuf>,
    echo: Vec<u8>,
}

impl Journal {
    pub fn open(home: &Home, options: JournalOptions) -> Result<Self, RecordsError> {
        let JournalOptions { signing, issuer, rotate_bytes, echo } = options;
        let mut lock = LockFile::open(home)?;
        lock.lock(home)?;
        tidy::now_and_then(home);
        let state = State {
            chain: signing.then(|| Chain::open(home, issuer)).transpose()?,
            log: Appender::open(home.log_path())?,
            lock,
            is_current: false,
            unflushed_counters: HashSet::new(),
            echo: Vec::new(),
        };
        let home = home.clone();
        let shared = Arc::new(Shared { home, rotate_bytes, echo, state: Mutex::new(state) });
        if let Some(chain) = &shared.hold(true)?.state.chain
            && chain.tip.count > 0
        {
            chain.signer.remember(&shared.home)?;
        }
        let keeper = Keeper::start({
            let shared = shared.clone();
            move || {
                if let Err(error) = shared.checkpoint() {
                    (shared.echo)(format!("{NOTICE_PREFIX}Warning: {error}\n").as_bytes());
                }
            }
        });
        Ok(Self { keeper: keeper.during("start flushing", shared.home.folder())?, shared })
    }

    pub fn home(&self) -> &Home {
        &self.shared.home
    }

    /// Runs `write` under the lock. All that it records is written, or none of it.
    pub fn record<T>(
        &self,
        write: impl FnOnce(&mut Hold<'_>) -> Result<T, RecordsError>,
    ) -> Result<T, RecordsError> {
        let mut hold = self.shared.hold(false)?;
        hold.prepare()?;
        let value = write(&mut hold)?;
        hold.commit()?;
        drop(hold);
        self.keeper.note_write();
        Ok(value)
    }

    /// Puts the decisions recorded so far on the disk.
    pub fn flush_decisions(&self) -> Result<(), RecordsError> {
        let state = self.shared.state();
        let record = state.chain.as_ref().map_or(&state.log, |chain| &chain.file);
        let (file, path) = (record.file.clone(), record.path.clone());
        drop(state);
        file.sync_data().during("flush", &path)
    }

    pub(super) fn checkpoint(&self) -> Result<(), RecordsError> {
        self.shared.checkpoint()?;
        match &self.shared.state().chain {
            Some(chain) if let Some(problem) = chain.loss.clone() => {
                Err(RecordsError::Damaged { path: chain.file.path.clone(), problem })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn rotate_key(&self) -> Result<(PublicKey, PathBuf), RecordsError> {
        let home = &self.shared.home;
        match &mut self.shared.hold(true)?.state.chain {
            Some(chain) => chain.rotate_key(home),
            None => Err(RecordsError::NoReceipts(home.folder().into())),
        }
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// The head is looked at only when the receipts have changed, or if `thorough`.
    fn hold(&self, thorough: bool) -> Result<Hold<'_>, RecordsError> {
        let mut state = self.state();
        state.lock.lock(&self.home)?;
        let mut hold =
            Hold { shared: self, state, counters: HashMap::new(), now: Timestamp::now() };
        let State { log, chain, is_current, echo, .. } = &mut *hold.state;
        let thorough = !std::mem::take(is_current) || thorough;
        if (log.refresh()? || thorough)
            && let Some(torn) = log.set_aside_torn_line(&self.home)?
        {
            log.replace_torn_line(&torn)?;
        }
        if let Some(chain) = chain
            && (chain.file.refresh()? || thorough)
        {
            chain.catch_up(&self.home, echo)?;
        }
        *is_current = true;
        hold.send_echo();
        Ok(hold)
    }

    /// The slow parts run outside the lock, so calls go on meanwhile.
    fn checkpoint(&self) -> Result<(), RecordsError> {
        let mut state = self.state();
        let counters = std::mem::take(&mut state.unflushed_counters);
        let records = state.chain.iter().map(|chain| &chain.file).chain([&state.log]);
        let records: Vec<_> = records.map(|one| (one.file.clone(), one.path.clone())).collect();
        let head = state.chain.as_ref().map(|chain| (chain.tip, chain.signer.key.clone()));
        drop(state);

        for (file, path) in records {
            file.sync_data().during("flush", &path)?;
        }
        for path in counters {
            files::if_present(File::open(&path).and_then(|file| file.sync_data()))
                .during("flush", &path)?;
        }
        let Some((tip, key)) = head else {
            return Ok(());
        };
        let (path, text) = (self.home.head_path(), tip.sign(&key));
        let staged = files::stage(&path, text.as_bytes()).during("write", &path)?;
        // Replacing a head unseen could erase the evidence of a cut, or another process's newer one.
        if let Some(chain) = &mut self.hold(true)?.state.chain
            && chain.head_tip().is_none_or(|signed| signed.count < tip.count)
        {
            staged.persist(&path).map_err(|failed| failed.error).during("write", &path)?;
            chain.note_head(text, tip, key.public_key());
        }
        Ok(())
    }
}

/// The journal, locked and up to date.
pub struct Hold<'a> {
    shared: &'a Shared,
    state: MutexGuard<'a, State>,
    counters: HashMap<CounterKey, Counter>,
    /// Read under the lock, so that times rise along the chain as the clock does.
    now: Timestamp,
}

impl Hold<'_> {
    /// How many calls were counted under `key` in the last `window`.
    pub fn used(&mut self, key: CounterKey, window: Duration) -> Result<u64, RecordsError> {
        self.counter(key)?.used(window)
    }

    pub fn count(&mut self, key: CounterKey) -> Result<(), RecordsError> {
        self.counter(key)?.added += 1;
        Ok(())
    }

    /// Returns what its outcome will need, and the receipt if one is signed.
    pub fn decision(&mut self, decided: &Decided<'_>) -> (CallReference, Option<String>) {
        let State { log, chain, echo, .. } = &mut *self.state;
        let id = decided.request_id();
        decided.write_line(&id, self.now, true, &mut log.pending);
        echo.extend_from_slice(NOTICE_PREFIX.as_bytes());
        decided.write_line(&id, self.now, false, echo);
        let receipt = chain.as_mut().map(|chain| chain.stage(decided.receipt(&id), self.now, echo));
        let sequence = chain.as_ref().map_or(0, |chain| chain.staged.count);
        (decided.reference(id, sequence), receipt)
    }

    pub fn outcome(&mut self, origin: &Origin, outcome: &Outcome) {
        if let State { chain: Some(chain), echo, .. } = &mut *self.state {
            chain.stage(outcome.receipt(origin), self.now, echo);
        }
    }

    fn counter(&mut self, key: CounterKey) -> Result<&mut Counter, RecordsError> {
        Ok(match self.counters.entry(key) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => slot.insert(Counter::open(&self.shared.home, key, self.now)?),
        })
    }

    fn prepare(&mut self) -> Result<(), RecordsError> {
        self.state.log.rotate_if_past(self.shared.rotate_bytes)?;
        if let Some(chain) = &mut self.state.chain {
            chain.ensure_head(&self.shared.home, chain.tip)?;
            chain.file.rotate_if_past(self.shared.rotate_bytes)?;
        }
        Ok(())
    }

    /// The receipt goes last. A crash in between then leaves a call counted or logged that never
    /// ran, and never a receipt whose count or salt is missing.
    fn commit(&mut self) -> Result<(), RecordsError> {
        let State { log, chain, unflushed_counters, .. } = &mut *self.state;
        let mut records: Vec<_> =
            [log].into_iter().chain(chain.as_mut().map(|chain| &mut chain.file)).collect();
        let written = (self.counters.values().try_for_each(Counter::write))
            .and_then(|()| records.iter().try_for_each(|record| record.write()));
        if written.is_err() {
            records.iter_mut().for_each(|record| record.roll_back());
            // A counter that cannot be cut back errs on the side of the limit.
            self.counters.values().for_each(|counter| drop(counter.roll_back()));
            return written;
        }
        records.iter_mut().for_each(|record| record.settle());
        if let Some(chain) = chain {
            chain.tip = chain.staged;
        }
        for (_, counter) in self.counters.drain().filter(|(_, counter)| counter.added > 0) {
            // A counter that could not be shortened is still right.
            let _ = counter.compact();
            unflushed_counters.insert(counter.path);
        }
        self.send_echo();
        Ok(())
    }

    fn send_echo(&mut self) {
        if !self.state.echo.is_empty() {
            (self.shared.echo)(&self.state.echo);
            self.state.echo.clear();
        }
    }
}

impl Drop for Hold<'_> {
    /// Forgets whatever was not committed.
    fn drop(&mut self) {
        let State { lock, log, chain, echo, .. } = &mut *self.state;
        lock.unlock();
        log.pending.clear();
        echo.clear();
        if let Some(chain) = chain {
            chain.file.pending.clear();
            chain.staged = chain.tip;
        }
    }
}
