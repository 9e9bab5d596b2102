//! Removes the state that has outlived its use. Records are never removed.

use std::fs::{self, DirEntry};
use std::io;
use std::path::Path;

use super::counter::RETENTION;
use crate::records::Home;

/// The journal's lock must be held. It is only housekeeping, so a failure is no reason to stop.
pub(super) fn now_and_then(home: &Home) {
    let marker = home.state_folder().join("tidied");
    if is_stale(fs::metadata(&marker)) == Some(false) {
        return;
    }
    let _ = fs::write(marker, "\n");
    // Every name that an agent tries gets a counter, and a kill can strand a staged head.
    remove_stale(&home.limits_folder(), |_| true);
    remove_stale(&home.state_folder(), |entry| {
        entry.file_name().as_encoded_bytes().starts_with(b".tmp")
    });
}

fn remove_stale(folder: &Path, is_ours: impl Fn(&DirEntry) -> bool) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if is_ours(&entry) && is_stale(entry.metadata()) == Some(true) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Twice the longest window, since a file's time is coarser than the times in it.
fn is_stale(metadata: io::Result<fs::Metadata>) -> Option<bool> {
    Some(metadata.ok()?.modified().ok()?.elapsed().ok()? > 2 * RETENTION)
}
