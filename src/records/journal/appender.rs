//! Appends lines to a file that other processes append to as well. The journal's lock is held
//! for every call here.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use crate::json::Document;
use crate::os::files::{self, Identity};
use crate::records::error::During;
use crate::records::segments::{self, ReverseLines};
use crate::records::{Digest, Home, RecordsError};

pub(super) struct Appender {
    pub path: PathBuf,
    pub file: Arc<File>,
    identity: Identity,
    length: u64,
    /// The lines of the current hold, not yet written.
    pub pending: Vec<u8>,
}

/// Half a line that a crash left at the end of the file.
pub(super) struct TornLine {
    pub bytes: u64,
    /// The name of its copy in the home's folder for them.
    pub kept_as: String,
}

impl Appender {
    pub fn open(path: PathBuf) -> Result<Self, RecordsError> {
        let open = || {
            let is_new = !path.exists();
            let file = files::open_private(&path)?;
            let metadata = file.metadata()?;
            if !metadata.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            if is_new {
                files::sync_folder_of(&path)?;
            } else if files::is_public(&metadata) {
                files::make_private(&file)?;
            }
            Ok((Arc::new(file), Identity::of(&metadata), metadata.len()))
        };
        let (file, identity, length) = open().during("open", &path)?;
        Ok(Self { path, file, identity, length, pending: Vec::new() })
    }

    /// Whether anyone else has touched the file since our last hold.
    pub fn refresh(&mut self) -> Result<bool, RecordsError> {
        match files::if_present(fs::metadata(&self.path)).during("read", &self.path)? {
            Some(now) if Identity::of(&now) == self.identity => {
                Ok(std::mem::replace(&mut self.length, now.len()) != now.len())
            }
            _ => {
                *self = Self::open(self.path.clone())?;
                Ok(true)
            }
        }
    }

    pub fn each_line_backwards(
        &self,
        visit: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<(), RecordsError> {
        let rotated = || segments::rotated(&self.path);
        segments::each_line_backwards(&self.path, Some((&self.file, self.length)), rotated, visit)
    }

    /// Copies a torn last line aside. It stays in the file until [`Self::replace_torn_line`].
    pub fn set_aside_torn_line(&mut self, home: &Home) -> Result<Option<TornLine>, RecordsError> {
        let last = ReverseLines::new(&self.file, self.length).next().during("read", &self.path)?;
        let Some(last) = last.filter(|last| !last.is_empty()) else {
            return Ok(None);
        };
        // A whole line that has lost only its line end, as some editors leave it.
        if last.trim_ascii().is_empty() || Document::parse(&last).is_ok() {
            (&*self.file).write_all(b"\n").during("write", &self.path)?;
            self.length += 1;
            return Ok(None);
        }
        let digest = Digest::of(&String::from_utf8_lossy(&last));
        let kept_as = format!("{}-{:.16}", self.length, digest.hex());
        let copy = home.torn_folder().join(&kept_as);
        files::create_private_folder(&home.torn_folder())
            .and_then(|()| files::replace(&copy, &last))
            .during("write", &copy)?;
        Ok(Some(TornLine { bytes: last.len() as u64, kept_as }))
    }

    /// Writes the pending lines over the torn one, so that at no moment is neither in the file.
    pub fn replace_torn_line(&mut self, torn: &TornLine) -> Result<(), RecordsError> {
        let start = self.length - torn.bytes;
        files::overwrite_end(&self.path, start, &self.pending).during("write", &self.path)?;
        self.length = start;
        self.settle();
        Ok(())
    }

    pub fn rotate_if_past(&mut self, limit: u64) -> Result<(), RecordsError> {
        if self.length < limit {
            return Ok(());
        }
        self.flush()?;
        fs::rename(&self.path, segments::next_name(&self.path)?).during("rotate", &self.path)?;
        self.refresh().map(drop)
    }

    /// To be followed by [`Self::settle`] or [`Self::roll_back`].
    pub fn write(&self) -> Result<(), RecordsError> {
        (&*self.file).write_all(&self.pending).during("write", &self.path)
    }

    pub fn settle(&mut self) {
        self.length += self.pending.len() as u64;
        self.pending.clear();
    }

    pub fn roll_back(&mut self) {
        // If even this fails, the next hold finds a torn line and recovers.
        let _ = self.file.set_len(self.length);
    }

    pub fn flush(&self) -> Result<(), RecordsError> {
        self.file.sync_data().during("flush", &self.path)
    }
}
