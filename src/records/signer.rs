//! Which key signs in a home: finding it, making it on first use, and replacing it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::error::During;
use super::trust::Jwk;
use super::{Home, PublicKey, RecordsError, SigningKey, TrustedKeys};
use crate::os::files;

/// Follows the key file's stem in the name of a retired key.
const RETIRED: &str = "retired-";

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
    /// The keys that it replaced and whose files are still beside it. A chain that one of them
    /// signs is handed over when it is next opened. That finishes a rotation after a crash, and
    /// brings along other homes that share the key file.
    retired: Vec<Arc<SigningKey>>,
    /// Public keys that have signed here. The list is not signed, so it confers no trust.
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
        let prefix = path.with_extension(RETIRED);
        let prefix = prefix.file_name().unwrap_or_default().as_encoded_bytes();
        let retired = (fs::read_dir(files::folder_of(&path)).into_iter().flatten().flatten())
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix))
            .filter_map(|entry| SigningKey::load(entry.path()).ok().map(Arc::new))
            .collect();
        Ok(Self { key, path, retired, former_keys: Memo::read(home)?.former_keys })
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

    /// The keys whose private halves we have, the current one first.
    pub fn held_keys(&self) -> impl Iterator<Item = &Arc<SigningKey>> {
        std::iter::once(&self.key).chain(&self.retired)
    }

    pub fn held(&self, key: PublicKey) -> Option<Arc<SigningKey>> {
        self.held_keys().find(|held| held.public_key() == key).cloned()
    }

    pub fn trusted_keys(&self) -> TrustedKeys {
        let trusted: TrustedKeys = self.held_keys().map(|key| key.public_key()).collect();
        trusted.also_trying(&self.former_keys)
    }

    /// Every key that may have signed here, the current one first.
    pub fn jwks(&self) -> Vec<Jwk> {
        let mut jwks: Vec<_> = self.held_keys().map(|key| Jwk::of(key)).collect();
        let others: Vec<_> =
            self.former_keys.iter().filter(|jwk| !jwks.contains(jwk)).cloned().collect();
        jwks.extend(others);
        jwks
    }

    /// Notes that `key` has handed over here.
    pub fn retire(&mut self, home: &Home, key: &SigningKey) -> Result<(), RecordsError> {
        self.former_keys = Memo::read(home)?.former_keys;
        if !self.former_keys.contains(&Jwk::of(key)) {
            self.former_keys.push(Jwk::of(key));
        }
        self.remember(home)
    }

    pub fn remember(&self, home: &Home) -> Result<(), RecordsError> {
        let key_path = self.path.strip_prefix(home.folder()).unwrap_or(&self.path).into();
        let memo = Memo { version: 1, key_path, former_keys: self.former_keys.clone() };
        // With no file, a home remembers the default key and no former ones.
        if memo == Memo::read(home)? {
            return Ok(());
        }
        let path = home.signer_path();
        serde_json::to_vec_pretty(&memo)
            .map_err(std::io::Error::other)
            .and_then(|text| files::replace(&path, &text))
            .during("write", &path)
    }

    /// Puts a new key in the key file, and returns the file that now has the old one. Its name
    /// ends in `.json`, so that the `.gitignore` beside the key covers it.
    pub fn replace_key(&mut self) -> Result<PathBuf, RecordsError> {
        let label = self.key.public_key().to_string();
        let retired = self.path.with_extension(format!("{RETIRED}{label:.16}.json"));
        let old = fs::read(&self.path).during("read", &self.path)?;
        files::replace(&retired, &old).during("write", &retired)?;
        let next = self.key.successor();
        files::replace(&self.path, next.file_text().as_bytes()).during("write", &self.path)?;
        self.retired.push(std::mem::replace(&mut self.key, Arc::new(next)));
        Ok(retired)
    }
}
