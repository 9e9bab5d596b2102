//! The lock that lets many processes keep one chain.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::os::files::{self, Identity};
use crate::records::error::During;
use crate::records::{Home, RecordsError};

const TIME_LIMIT: Duration = Duration::from_secs(5);
/// The limit once a wait has failed, so that a stuck process delays one call and not every call.
const TIME_LIMIT_WHEN_STUCK: Duration = Duration::from_millis(20);

pub struct LockFile {
    path: PathBuf,
    file: File,
    identity: Identity,
    is_stuck: bool,
}

impl LockFile {
    /// Makes the home and its state folder if need be.
    pub(super) fn open(home: &Home) -> Result<Self, RecordsError> {
        let (folder, path) = (home.state_folder(), home.lock_path());
        if !path.exists() {
            files::create_private_folder(&folder)
                .and_then(|()| fs::write(folder.join(".gitignore"), "*\n"))
                .during("create", &folder)?;
        }
        Self::new(files::open_private(&path).during("open", &path)?, path)
    }

    fn new(file: File, path: PathBuf) -> Result<Self, RecordsError> {
        let identity = Identity::of(&file.metadata().during("open", &path)?);
        Ok(Self { path, file, identity, is_stuck: false })
    }

    /// Keeps writers out until the value is dropped. It creates nothing, so it works on a
    /// read-only copy, and gives `None` where no gateway has run.
    pub fn for_reading(home: &Home) -> Result<Option<Self>, RecordsError> {
        let path = home.lock_path();
        let Some(file) = files::if_present(File::open(&path)).during("open", &path)? else {
            return Ok(None);
        };
        let mut lock = Self::new(file, path)?;
        lock.wait(File::try_lock_shared)?;
        Ok(Some(lock))
    }

    pub(super) fn lock(&mut self, home: &Home) -> Result<(), RecordsError> {
        loop {
            self.wait(File::try_lock)?;
            // If the file was deleted, newer processes lock another one.
            if fs::metadata(&self.path).is_ok_and(|now| Identity::of(&now) == self.identity) {
                return Ok(());
            }
            self.unlock();
            *self = Self::open(home)?;
        }
    }

    pub(super) fn unlock(&self) {
        // It cannot fail on an open file, and closing the file would release it anyway.
        let _ = self.file.unlock();
    }

    /// The system call has no time limit, so this polls. A hold lasts tens of microseconds, and
    /// the pause starts at that scale.
    fn wait(&mut self, attempt: fn(&File) -> Result<(), TryLockError>) -> Result<(), RecordsError> {
        let limit = if self.is_stuck { TIME_LIMIT_WHEN_STUCK } else { TIME_LIMIT };
        let started = Instant::now();
        loop {
            match attempt(&self.file) {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error).during("lock", &self.path),
                Err(TryLockError::WouldBlock) if started.elapsed() > limit => {
                    self.is_stuck = true;
                    return Err(RecordsError::LockBusy {
                        path: self.path.clone(),
                        waited: TIME_LIMIT,
                    });
                }
                Err(TryLockError::WouldBlock) => {
                    std::thread::sleep((started.elapsed() / 4).min(Duration::from_micros(500)));
                }
            }
        }
        self.is_stuck = false;
        Ok(())
    }
}
