//! A policy file, loaded and checked.

mod digest;
mod error;
mod field;
mod read;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use self::error::{PolicyError, Problem};
use super::{RateLimit, Tier};
use crate::os::files;
use crate::records::Home;

/// The rules for a server's tools, in protect-mcp's format.
///
/// The default policy allows every call, and its digest is `none`.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    tools: BTreeMap<String, Rule>,
    tier: Tier,
    signing: Signing,
    digest: Option<String>,
    /// What the paths in the policy are relative to.
    folder: PathBuf,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Rule {
    pub block: bool,
    pub min_tier: Tier,
    pub rate_limit: Option<RateLimit>,
    tier_limits: Vec<(Tier, RateLimit)>,
}

#[derive(Clone, Debug, Default)]
struct Signing {
    is_off: bool,
    key_path: Option<PathBuf>,
    issuer: Option<String>,
}

impl Rule {
    pub fn tier_limit(&self, tier: Tier) -> Option<RateLimit> {
        self.tier_limits.iter().find(|(other, _)| *other == tier).map(|(_, limit)| *limit)
    }
}

impl Policy {
    /// The name that `gatescribe init` gives the file.
    pub const FILE_NAME: &str = "protect-mcp.json";

    /// Reads a policy file. Any setting that is unknown or malformed is an error.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        let path = &files::expand_home(path.as_ref());
        let text = files::read_text(path)
            .map_err(|source| PolicyError::Unreadable { path: path.into(), source })?;
        let policy = read::policy(&text)
            .map_err(|problems| PolicyError::Invalid { path: path.into(), problems })?;
        Ok(Self { folder: files::folder_of(path).into(), ..policy })
    }

    /// Like [`Self::load`], for text in memory. Paths are relative to the current folder.
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        let policy = read::policy(text)
            .map_err(|problems| PolicyError::Invalid { path: "policy".into(), problems })?;
        Ok(Self { folder: ".".into(), ..policy })
    }

    /// What receipts call this policy.
    pub fn digest(&self) -> &str {
        self.digest.as_deref().unwrap_or("none")
    }

    /// Whether this is the default policy, which no one wrote.
    pub fn is_absent(&self) -> bool {
        self.digest.is_none()
    }

    /// The caller's tier: the policy's `default_tier`.
    pub fn tier(&self) -> Tier {
        self.tier
    }

    /// The names that have an entry under `tools`, `*` included.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.tools.keys().map(String::as_str)
    }

    /// Whether receipts are signed.
    pub fn signs(&self) -> bool {
        !self.signing.is_off
    }

    /// The key file that the policy names.
    pub fn key_path(&self) -> Option<PathBuf> {
        self.signing.key_path.as_ref().map(|path| self.folder.join(files::expand_home(path)))
    }

    /// Where a gateway with this policy keeps its records: in `folder` if one is given, else beside
    /// a policy that names its key. `None` means the user's own home.
    pub fn home(&self, folder: Option<&Path>) -> Option<Home> {
        match self.key_path() {
            Some(key) => Some(Home::at(folder.unwrap_or(&self.folder)).with_key(key)),
            None => folder.map(Home::at),
        }
    }

    /// An entry that was probably meant for `tool`, which has none: the same but for case and marks.
    pub(crate) fn near_miss(&self, tool: &str) -> Option<&str> {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
        }
        let is_near = |entry: &&str| *entry != "*" && letters(entry).eq(letters(tool));
        if self.tools.contains_key(tool) { None } else { self.tools().find(is_near) }
    }

    pub(crate) fn issuer(&self) -> Option<&str> {
        self.signing.issuer.as_deref()
    }

    /// The entry that serves a tool, and its name. `*` serves only tools that have none.
    pub(super) fn rule(&self, tool: &str) -> Option<(&str, &Rule)> {
        let entry = self.tools.get_key_value(tool).or_else(|| self.tools.get_key_value("*"));
        entry.map(|(name, rule)| (name.as_str(), rule))
    }
}
