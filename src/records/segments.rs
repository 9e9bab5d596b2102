//! A file of lines that has been rotated: `NAME.000001.jsonl`, `NAME.000002.jsonl`, …, and then
//! the live `NAME.jsonl`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::error::During;
use super::{MAX_LINE_BYTES, RecordsError};
use crate::os::files;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The rotated files with their numbers, oldest first.
pub(super) fn rotated(live: &Path) -> Result<Vec<(u64, PathBuf)>, RecordsError> {
    let folder = files::folder_of(live);
    let stem = format!("{}.", live.file_stem().unwrap_or_default().display());
    let mut found = Vec::new();
    for entry in
        files::if_present(fs::read_dir(folder)).during("list", folder)?.into_iter().flatten()
    {
        let name = entry.during("list", folder)?.file_name();
        let number = name.to_str().and_then(|name| {
            name.strip_prefix(&stem)?.strip_suffix(".jsonl").filter(|n| n.len() == 6)?.parse().ok()
        });
        found.extend(number.map(|number| (number, folder.join(name))));
    }
    found.sort_unstable();
    Ok(found)
}

pub(super) fn next_name(live: &Path) -> Result<PathBuf, RecordsError> {
    let last = rotated(live)?.last().map_or(0, |(number, _)| *number);
    Ok(live.with_extension(format!("{:06}.jsonl", last + 1)))
}

/// Visits the lines in the first `length` bytes of the live file and then the rotated files,
/// newest first. Only as much is read as the visitor asks for.
pub(super) fn each_line_backwards(
    live_path: &Path,
    live: Option<(&File, u64)>,
    rotated: impl FnOnce() -> Result<Vec<(u64, PathBuf)>, RecordsError>,
    mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> Result<(), RecordsError> {
    let mut visit_file = |file: &File, length: u64| -> io::Result<bool> {
        let mut lines = ReverseLines::new(file, length);
        while let Some(line) = lines.next()? {
            let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line).trim_ascii();
            if !line.is_empty() && visit(line).is_break() {
                return Ok(true);
            }
        }
        Ok(false)
    };
    if let Some((file, length)) = live
        && visit_file(file, length).during("read", live_path)?
    {
        return Ok(());
    }
    for (_, path) in rotated()?.iter().rev() {
        let stopped = File::open(path).and_then(|file| visit_file(&file, file.metadata()?.len()));
        if stopped.during("read", path)? {
            break;
        }
    }
    Ok(())
}

pub(super) struct ReverseLines<'a> {
    file: &'a File,
    /// Where `buffer` starts in the file.
    offset: u64,
    buffer: Vec<u8>,
    finished: bool,
}

impl<'a> ReverseLines<'a> {
    pub fn new(file: &'a File, length: u64) -> Self {
        Self { file, offset: length, buffer: Vec::new(), finished: false }
    }

    /// The first is what follows the last newline: empty, unless a write was cut short.
    pub fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        while !self.finished {
            if let Some(newline) = memchr::memrchr(b'\n', &self.buffer) {
                let line = self.buffer[newline + 1..].to_vec();
                self.buffer.truncate(newline);
                return Ok(Some(line));
            }
            if self.offset == 0 {
                self.finished = true;
                return Ok(Some(std::mem::take(&mut self.buffer)));
            }
            if self.buffer.len() as u64 > MAX_LINE_BYTES {
                return Err(line_too_long());
            }
            // Doubling keeps a long line linear.
            let size = self.offset.min(self.buffer.len().max(4096) as u64);
            self.offset -= size;
            let mut earlier = vec![0; size as usize];
            files::read_at(self.file, &mut earlier, self.offset)?;
            earlier.append(&mut self.buffer);
            self.buffer = earlier;
        }
        Ok(None)
    }
}

/// Visits each line that is not blank, with its number and its line end.
pub(super) fn each_line(
    source: impl Read,
    mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(256 * 1024, files::decoded(source));
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        match reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64 {
            0 => break,
            MAX_LINE_BYTES => return Err(line_too_long()),
            _ if line.trim_ascii_start().is_empty() => {}
            _ => visit(number, &line)?,
        }
    }
    Ok(())
}

fn line_too_long() -> io::Error {
    io::Error::other(format!("a line is longer than {} MiB", MAX_LINE_BYTES >> 20))
}
