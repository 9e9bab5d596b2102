//! The times of the calls that a rate limit has admitted.
//!
//! Each counter is a file of Unix milliseconds, 8 bytes each, little-endian and in order. It is
//! searched in place under the journal's lock, so every process sees the exact count, and neither
//! start-up time nor memory depends on how many calls there were.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use crate::os::files;
use crate::records::error::During;
use crate::records::{Digest, Home, RecordsError};

const ENTRY_BYTES: u64 = 8;
/// The longest window that a policy can name. Entries are kept that long whatever this process's
/// policy says, because another's may count the same calls over a longer window.
pub(super) const RETENTION: Duration = Duration::from_hours(24);
/// How many entries are added between two looks at whether old ones can go.
const COMPACTION_STEP: u64 = 4096;

/// Names one counter.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CounterKey(Digest);

impl CounterKey {
    pub fn new(server: &str, agent: &str, tool: &str) -> Self {
        Self(Digest::of(&[server, agent, tool].join("\0")))
    }
}

/// A counter, open for the length of one hold.
pub(super) struct Counter {
    pub path: PathBuf,
    file: File,
    entries: u64,
    now: i64,
    /// The last window asked about, and how many stored entries were in it.
    counted: Option<(Duration, u64)>,
    /// The calls admitted in this hold, not yet written.
    pub added: u64,
}

impl Counter {
    pub fn open(home: &Home, key: CounterKey, now: Timestamp) -> Result<Self, RecordsError> {
        let path = home.limits_folder().join(&key.0.hex()[..32]);
        let open = || {
            let file = match files::if_present(files::open_private(&path))? {
                Some(file) => file,
                None => {
                    files::create_private_folder(&home.limits_folder())?;
                    files::open_private(&path)?
                }
            };
            let length = file.metadata()?.len();
            let entries = length / ENTRY_BYTES;
            let (path, now) = (path.clone(), now.as_millisecond());
            let counter = Self { path, file, entries, now, counted: None, added: 0 };
            if length % ENTRY_BYTES != 0 {
                counter.roll_back()?;
            }
            counter.pull_back_future()?;
            io::Result::Ok(counter)
        };
        open().during("count calls in", &path)
    }

    /// How many admitted calls are younger than `window`.
    pub fn used(&mut self, window: Duration) -> Result<u64, RecordsError> {
        let stored = match self.counted {
            Some((counted, stored)) if counted == window => stored,
            _ => self.entries - self.first_within(window).during("read", &self.path)?,
        };
        self.counted = Some((window, stored));
        Ok(stored + self.added)
    }

    pub fn write(&self) -> Result<(), RecordsError> {
        let entries = self.now.to_le_bytes().repeat(self.added as usize);
        (&self.file).write_all(&entries).during("write", &self.path)
    }

    pub fn roll_back(&self) -> io::Result<()> {
        self.file.set_len(self.entries * ENTRY_BYTES)
    }

    /// Drops expired entries once they are most of the file, which keeps the cost per call flat.
    pub fn compact(&self) -> io::Result<()> {
        if (self.entries + self.added) / COMPACTION_STEP == self.entries / COMPACTION_STEP {
            return Ok(());
        }
        let expired = self.first_within(RETENTION)?;
        if expired <= self.entries / 2 {
            return Ok(());
        }
        let mut live = Vec::new();
        (&self.file).seek(SeekFrom::Start(expired * ENTRY_BYTES))?;
        (&self.file).read_to_end(&mut live)?;
        files::replace(&self.path, &live)
    }

    /// After the clock has been set back, calls from its future count as made just now. They hold
    /// their place for one full window, not until the clock catches up, and the order is kept.
    fn pull_back_future(&self) -> io::Result<()> {
        if self.entries == 0 || self.entry(self.entries - 1)? <= self.now {
            return Ok(());
        }
        let first = self.first_within(Duration::ZERO)?;
        let pulled_back = self.now.to_le_bytes().repeat((self.entries - first) as usize);
        files::overwrite_end(&self.path, first * ENTRY_BYTES, &pulled_back)
    }

    fn first_within(&self, window: Duration) -> io::Result<u64> {
        let cutoff = self.now - window.as_millis() as i64;
        if self.entries == 0 || self.entry(0)? > cutoff {
            return Ok(0);
        }
        let (mut low, mut high) = (1, self.entries);
        while low < high {
            let middle = low.midpoint(high);
            if self.entry(middle)? > cutoff {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        Ok(low)
    }

    fn entry(&self, index: u64) -> io::Result<i64> {
        let mut bytes = [0; ENTRY_BYTES as usize];
        files::read_at(&self.file, &mut bytes, index * ENTRY_BYTES)?;
        Ok(i64::from_le_bytes(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);
    const DAY_MS: i64 = 86_400_000;

    struct Fixture(tempfile::TempDir);

    impl Fixture {
        fn at(&self, millisecond: i64) -> Counter {
            let now = Timestamp::from_millisecond(millisecond).unwrap();
            Counter::open(&Home::at(self.0.path()), CounterKey::new("s", "a", "t"), now).unwrap()
        }

        fn admit(&self, millisecond: i64, calls: u64) {
            let mut counter = self.at(millisecond);
            counter.added = calls;
            counter.write().unwrap();
            counter.compact().unwrap();
        }
    }

    fn fixture() -> Fixture {
        Fixture(tempfile::tempdir().unwrap())
    }

    #[test]
    fn the_window_slides_to_the_millisecond() {
        let counters = fixture();
        for (time, calls) in [(1_000, 2), (30_000, 1), (45_000, 4)] {
            counters.admit(time, calls);
        }
        for (now, expected) in [(45_000, 7), (60_999, 7), (61_000, 5), (90_000, 4), (105_000, 0)] {
            assert_eq!(counters.at(now).used(MINUTE).unwrap(), expected, "at {now}");
        }
    }

    #[test]
    fn a_clock_set_back_neither_frees_calls_nor_blocks_for_longer_than_the_window() {
        let counters = fixture();
        counters.admit(900 * DAY_MS, 3);
        assert_eq!(counters.at(DAY_MS).used(MINUTE).unwrap(), 3);
        assert_eq!(counters.at(DAY_MS + 60_000).used(MINUTE).unwrap(), 0);
    }

    #[test]
    fn expired_entries_are_dropped_and_live_ones_kept() {
        let counters = fixture();
        counters.admit(0, COMPACTION_STEP - 2);
        counters.admit(2 * DAY_MS, 1);
        counters.admit(2 * DAY_MS + 1, 2);
        let mut counter = counters.at(2 * DAY_MS + 2);
        assert_eq!((counter.entries, counter.used(MINUTE).unwrap()), (3, 3));
    }

    #[test]
    fn half_an_entry_left_by_a_crash_is_dropped() {
        let counters = fixture();
        counters.admit(1_000, 1);
        (&counters.at(1_000).file).write_all(&[0xff; 3]).unwrap();
        counters.admit(2_000, 1);
        assert_eq!(counters.at(3_000).used(MINUTE).unwrap(), 2);
    }
}
