//! Files that only their owner can read, and that are replaced whole or not at all.

use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file for reading and appending, creating it private.
pub fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)
}

/// Whether every user of the machine may read the file.
pub fn is_public(metadata: &Metadata) -> bool {
    metadata.mode() & 0o004 != 0
}

pub fn make_private(file: &File) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(0o600))
}

/// Tells apart the files that a path has named over time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity(u64, u64);

impl Identity {
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Makes `contents` the end of the file, from `offset` on.
pub fn overwrite_end(path: &Path, offset: u64, contents: &[u8]) -> io::Result<()> {
    let file = OpenOptions::new().write(true).open(path)?;
    file.write_all_at(contents, offset)?;
    file.set_len(offset + contents.len() as u64)
}

/// A private, empty file in the folder of `path`, to be renamed to it.
pub fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(folder_of(path))
}

/// Like [`temporary_beside`], with `contents` already on the disk.
pub fn stage(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let mut staged = temporary_beside(path)?;
    staged.write_all(contents)?;
    staged.as_file().sync_data()?;
    Ok(staged)
}

/// Writes a private file so that a crash leaves either the old contents or the new.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    stage(path, contents)?.persist(path)?;
    sync_folder_of(path)
}

/// Like [`replace`], but fails with `AlreadyExists` if the file is there.
pub fn create_new(path: &Path, contents: &[u8]) -> io::Result<()> {
    stage(path, contents)?.persist_noclobber(path)?;
    sync_folder_of(path)
}

/// Puts a file's name on the disk; flushing the file covers only its contents.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Expands a leading `~`, as a shell would have: paths in JSON configuration meet no shell.
pub fn expand_home(path: &Path) -> PathBuf {
    let expanded = || Some(std::env::home_dir()?.join(path.strip_prefix("~").ok()?));
    expanded().unwrap_or_else(|| path.into())
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Yields UTF-8 from text as editors save it: with a byte-order mark, or as UTF-16.
pub fn decoded(source: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source)
}

/// Reads a hand-written file, such as a policy or a key.
pub fn read_text(path: &Path) -> io::Result<String> {
    const MAX_MIB: u64 = 16;
    let mut bytes = Vec::new();
    decoded(File::open(path)?).take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_MIB << 20 {
        return Err(io::Error::other(format!("it is larger than {MAX_MIB} MiB")));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
