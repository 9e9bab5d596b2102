//! The folder that holds one chain, and where each file is in it.

use std::path::{Path, PathBuf};

use super::error::During;
use super::journal::{Journal, JournalOptions};
use super::signer::Signer;
use super::{PublicKey, RecordsError, SigningKey, TrustedKeys};
use crate::os::{self, files};

/// The folder that holds one chain of receipts, its decision log and its shared state.
#[derive(Clone, Debug)]
pub struct Home {
    folder: PathBuf,
    named_key: Option<PathBuf>,
}

impl Home {
    /// Where a home's own key is, relative to its folder.
    pub const DEFAULT_KEY: &str = "keys/gateway.json";
    /// `.gitignore` patterns for the records in a home.
    pub const IGNORE_PATTERNS: [&str; 3] = [".protect-mcp-*", ".gatescribe/", Self::DEFAULT_BUNDLE];
    /// What `gatescribe bundle` calls its file.
    pub const DEFAULT_BUNDLE: &str = "audit-bundle.json";

    /// The home in `folder`, which is made when it is first written to.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { folder: std::path::absolute(&folder).unwrap_or(folder), named_key: None }
    }

    /// The home in the user's state folder.
    pub fn of_user() -> Result<Self, RecordsError> {
        Ok(Self::at(os::state_folder().ok_or(RecordsError::NoHome)?.join("gatescribe")))
    }

    /// Signs with the key in `path`, which must exist, in place of the home's own.
    #[must_use]
    pub fn with_key(self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { named_key: Some(std::path::absolute(&path).unwrap_or(path)), ..self }
    }

    /// The folder itself.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether records have been kept here.
    pub fn has_records(&self) -> bool {
        [self.receipts_path(), self.log_path(), self.state_folder()]
            .iter()
            .any(|path| path.exists())
    }

    /// The file of the key that signs here.
    pub fn key_path(&self) -> Result<PathBuf, RecordsError> {
        Signer::key_path(self)
    }

    /// The key that signs here.
    pub fn key(&self) -> Result<SigningKey, RecordsError> {
        SigningKey::load(self.key_path()?)
    }

    /// The key that signs here, and the retired keys whose files are still beside it.
    pub fn trusted_keys(&self) -> Result<TrustedKeys, RecordsError> {
        Ok(Signer::load(self)?.trusted_keys())
    }

    /// Flushes the chain and returns its signed head, to be kept somewhere else.
    ///
    /// If this finds that receipts were lost, it records that and fails, so that a checkpoint
    /// taken on a schedule does not pass over it.
    pub fn checkpoint(&self) -> Result<String, RecordsError> {
        if !self.receipts_path().exists() && !self.head_path().exists() {
            return Err(RecordsError::NoReceipts(self.folder.clone()));
        }
        Journal::open(self, JournalOptions::default())?.checkpoint()?;
        files::read_text(&self.head_path()).during("read", &self.head_path())
    }

    /// Replaces the key, with a handover that the old one signs. Returns the new public key, and
    /// the file that the old key was moved to.
    pub fn rotate_key(&self) -> Result<(PublicKey, PathBuf), RecordsError> {
        self.key()?;
        Journal::open(self, JournalOptions::default())?.rotate_key()
    }

    pub(super) fn named_key(&self) -> Option<&Path> {
        self.named_key.as_deref()
    }

    /// The newest receipts. Older ones are in numbered files beside it.
    pub fn receipts_path(&self) -> PathBuf {
        self.folder.join(".protect-mcp-receipts.jsonl")
    }

    /// The newest part of the decision log.
    pub fn log_path(&self) -> PathBuf {
        self.folder.join(".protect-mcp-log.jsonl")
    }

    pub(super) fn state_folder(&self) -> PathBuf {
        self.folder.join(".gatescribe")
    }

    pub(super) fn lock_path(&self) -> PathBuf {
        self.state_folder().join("lock")
    }

    pub(super) fn head_path(&self) -> PathBuf {
        self.state_folder().join("head.json")
    }

    pub(super) fn signer_path(&self) -> PathBuf {
        self.state_folder().join("signer.json")
    }

    pub(super) fn limits_folder(&self) -> PathBuf {
        self.state_folder().join("limits-v1")
    }

    pub(super) fn torn_folder(&self) -> PathBuf {
        self.state_folder().join("torn")
    }
}
