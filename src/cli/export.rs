//! Writes a file that the operator has named.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::{Failure, location};
use crate::os::files;
use crate::{Home, Policy};

/// Runs `write` on the file at `path`. A regular file is replaced whole or not at all.
pub(super) fn to_file<T>(
    home: &Home,
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let failed = |error: io::Error| {
        Failure::new(format!("cannot write {}: {}", path.display(), error.kind()))
    };
    let buffered = |file: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(256 * 1024, file);
        let value = write(&mut out)?;
        out.flush().map(|()| value).map_err(failed)
    };
    if location::is_standard_stream(path) {
        return buffered(&mut io::stdout().lock());
    }
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return buffered(&mut File::create(path).map_err(failed)?);
    }
    let target = follow_links(path);
    if is_own_file(home, &target)? {
        let message = format!("{} is one of the records, the key or the policy", path.display());
        return Err(Failure::new(message).hint("choose another --output"));
    }
    let mut staged = files::temporary_beside(&target).map_err(failed)?;
    let value = buffered(&mut staged)?;
    staged.as_file().sync_data().map_err(failed)?;
    staged.persist(target).map_err(|unmoved| failed(unmoved.error))?;
    Ok(value)
}

/// A link may point somewhere safe, to a file that is not there yet.
fn follow_links(path: &Path) -> PathBuf {
    let linked = || Some(files::folder_of(path).join(path.read_link().ok()?));
    path.canonicalize().ok().or_else(linked).unwrap_or_else(|| path.into())
}

fn is_own_file(home: &Home, real: &Path) -> Result<bool, Failure> {
    let is_record = |part: &std::ffi::OsStr| {
        part == ".gatescribe" || part.as_encoded_bytes().starts_with(b".protect-mcp-")
    };
    let own_files = [home.key_path()?, home.folder().join(Policy::FILE_NAME)];
    Ok(real.iter().rev().take(2).any(is_record)
        || own_files.iter().any(|path| path.canonicalize().is_ok_and(|path| path == real)))
}
