//! Which key signs in a home: finding it, making it on first use, and replacing it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::error::During;
use super::trust::Jwk;
use super::{Home, PublicKey, RecordsError, SigningKey};
use crate::os::files;

/// What a home remembers, so that a command without the policy still finds the key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Memo {
    version: u32,
    /// Relative to the home if it is inside, so that a home can be moved.
    key_path: PathBuf,
    former_keys: Vec<Jwk>,
}

impl Memo {
    fn read(home: &Home) -> Result<Self, RecordsError> {
        let path = home.signer_path();
        let Some(text) = files::if_present(files::read_text(&path)).during("read", &path)? else {
            return Ok(Self {
                version: 1,
                key_path: Home::DEFAULT_KEY.into(),
                former_keys: vec![],
            });
        };
        serde_json::from_str(&text)
            .map_err(|error| RecordsError::Damaged { path, problem: error.to_string() })
    }
}

pub(super) struct Signer {
    pub key: Arc<SigningKey>,
    pub path: PathBuf,
    former_keys: Vec<Jwk>,
}

impl Signer {
    pub fn key_path(home: &Home) -> Result<PathBuf, RecordsError> {
        match home.named_key() {
            Some(path) => Ok(path.into()),
            None => Ok(home.folder().join(Memo::read(home)?.key_path)),
        }
    }

    pub fn load(home: &Home) -> Result<Self, RecordsError> {
        let path = Self::key_path(home)?;
        let key = Arc::new(SigningKey::load(&path)?);
        Ok(Self { key, path, former_keys: Memo::read(home)?.former_keys })
    }

    /// Loads the key for writing. Only a home with no chain yet, and no named key, gets a new one.
    pub fn load_or_make(home: &Home, has_chain: bool) -> Result<Self, RecordsError> {
        let signer = match Self::load(home) {
            Err(RecordsError::KeyMissing(path)) if !has_chain && home.named_key().is_none() => {
                SigningKey::generate().save(&path)?;
                let ignore = path.with_file_name(".gitignore");
                if !ignore.exists() {
                    fs::write(&ignore, "*.json\n").during("write", &ignore)?;
                }
                Self::load(home)
            }
            other => other,
        }?;
        // protect-mcp leaves its key readable by every user. A key that we may not change, such
        // as a mounted secret, is the operator's to protect.
        if let Ok(file) = File::open(&signer.path)
            && signer.path.starts_with(home.folder())
            && file.metadata().is_ok_and(|metadata| files::is_public(&metadata))
        {
            let _ = files::make_private(&file);
        }
        Ok(signer)
    }

    pub fn has_used(&self, key: PublicKey) -> bool {
        self.key.public_key() == key || self.former_keys.iter().any(|jwk| jwk.key() == Some(key))
    }

    /// The current key, then the former ones.
    pub fn jwks(&self) -> Vec<Jwk> {
        let current = self.jwk();
        let former = self.former_keys.iter().filter(|&jwk| *jwk != current).cloned();
        std::iter::once(current.clone()).chain(former).collect()
    }

    fn jwk(&self) -> Jwk {
        Jwk::new(self.key.public_key(), self.key.kid())
    }

    pub fn remember(&self, home: &Home) -> Result<(), RecordsError> {
        let key_path = self.path.strip_prefix(home.folder()).unwrap_or(&self.path).into();
        let memo = Memo { version: 1, key_path, former_keys: self.former_keys.clone() };
        if memo == Memo::read(home)? {
            return Ok(());
        }
        let path = home.signer_path();
        serde_json::to_vec_pretty(&memo)
            .map_err(std::io::Error::other)
            .and_then(|text| files::replace(&path, &text))
            .during("write", &path)
    }

    /// Puts a new key and a copy of this one on the disk. Nothing changes until the chain says so,
    /// and from then on [`Self::complete_handover`] can finish, whenever a crash comes.
    pub fn prepare_handover(&mut self, home: &Home) -> Result<(SigningKey, PathBuf), RecordsError> {
        let retired = self.sibling(&format!("retired-{:.16}", self.key.public_key().to_string()));
        let old = fs::read(&self.path).during("read", &self.path)?;
        files::replace(&retired, &old).during("write", &retired)?;
        let next = self.key.successor();
        let staged = self.sibling("next");
        files::replace(&staged, next.file_text().as_bytes()).during("write", &staged)?;
        self.former_keys = self.jwks();
        self.remember(home)?;
        Ok((next, retired))
    }

    /// Moves the prepared key into place, if it is the one that the chain names.
    pub fn complete_handover(&mut self, named: PublicKey) -> Result<(), RecordsError> {
        let staged = self.sibling("next");
        if let Ok(next) = SigningKey::load(&staged)
            && next.public_key() == named
        {
            fs::rename(&staged, &self.path)
                .and_then(|()| files::sync_folder_of(&self.path))
                .during("replace", &self.path)?;
            self.key = Arc::new(next);
        }
        Ok(())
    }

    /// It ends in `.json`, so that the `.gitignore` beside the key covers it.
    fn sibling(&self, label: &str) -> PathBuf {
        self.path.with_extension(format!("{label}.json"))
    }
}
