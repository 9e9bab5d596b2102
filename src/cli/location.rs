//! Which home a command reads.

use std::path::{Path, PathBuf};

use super::Failure;
use crate::os::files;
use crate::{Home, Policy};

#[derive(clap::Args)]
pub(super) struct Location {
    /// The folder of the records [default: GATESCRIBE_DIR, else the current folder if it has
    /// records, else the user's state folder]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// Find the records and the key as a gateway with this policy does
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

/// The folder that `--dir` or the environment names.
pub(super) fn named_folder(flag: Option<&Path>) -> Option<PathBuf> {
    let variable = || std::env::var_os("GATESCRIBE_DIR").filter(|folder| !folder.is_empty());
    flag.map(PathBuf::from)
        .or_else(|| variable().map(PathBuf::from))
        .map(|path| files::expand_home(&path))
}

impl Location {
    /// Whether the command line itself names a home.
    pub fn is_given(&self) -> bool {
        self.dir.is_some() || self.policy.is_some()
    }

    pub fn home(&self) -> Result<Home, Failure> {
        let folder = named_folder(self.dir.as_deref());
        if let Some(folder) = folder.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(Failure::new(format!("there is no folder {}", folder.display())));
        }
        if let Some(policy) = &self.policy {
            return Ok(Policy::load(policy)?
                .home(folder.as_deref())
                .map_or_else(Home::of_user, Ok)?);
        }
        let nearest = Home::at(folder.as_deref().unwrap_or(Path::new(".")));
        if nearest.key_path()?.exists() {
            return Ok(nearest);
        }
        // protect-mcp remembers its key nowhere but in the policy.
        let by_policy = Policy::load(nearest.folder().join(Policy::FILE_NAME)).ok();
        Ok(match by_policy.and_then(|policy| policy.home(None)) {
            Some(home) => home,
            None if folder.is_some() || nearest.has_records() => nearest,
            None => Home::of_user()?,
        })
    }
}

pub(super) fn is_standard_stream(path: &Path) -> bool {
    ["-", "/dev/stdin", "/dev/stdout"].iter().any(|name| path == Path::new(name))
}
