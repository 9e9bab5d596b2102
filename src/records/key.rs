//! Ed25519 keys, and protect-mcp's key file.

use std::fmt;
use std::path::Path;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::RecordsError;
use super::error::During;
use crate::os::{self, files};

/// The public half of a key. It is displayed as 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PublicKey(pub(super) [u8; 32]);

impl PublicKey {
    /// Reads 64 hex digits.
    pub fn from_hex(text: &str) -> Option<Self> {
        const_hex::decode_to_array(text.trim()).ok().map(Self)
    }

    pub(super) fn verifies(&self, text: &str, signature: &[u8; 64]) -> bool {
        UnparsedPublicKey::new(&ED25519, self.0).verify(text.as_bytes(), signature).is_ok()
    }

    /// The key id that the receipt draft recommends.
    pub(super) fn default_kid(&self) -> String {
        format!("sb:issuer:{:.12}", bs58::encode(self.0).into_string())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&const_hex::encode(self.0))
    }
}

impl Serialize for PublicKey {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A private key that signs receipts.
pub struct SigningKey {
    seed: [u8; 32],
    pair: Ed25519KeyPair,
    public: PublicKey,
    kid: String,
    issuer: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KeyFile {
    private_key: String,
    public_key: Option<String>,
    kid: Option<String>,
    issuer: Option<String>,
}

impl SigningKey {
    /// Makes a new key.
    pub fn generate() -> Self {
        Self::from_seed(os::random())
    }

    pub(super) fn from_seed(seed: [u8; 32]) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed");
        let mut public = PublicKey([0; 32]);
        public.0.copy_from_slice(pair.public_key().as_ref());
        Self { seed, pair, public, kid: public.default_kid(), issuer: None }
    }

    /// Reads a key file, as `gatescribe init` and protect-mcp write it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, RecordsError> {
        let path = path.as_ref();
        let text = files::if_present(files::read_text(path)).during("read", path)?;
        let text = text.ok_or_else(|| RecordsError::KeyMissing(path.into()))?;
        let bad = |problem: &str| RecordsError::bad_key(path.display(), problem);
        // The parser's own message could quote the secret.
        let file: KeyFile = serde_json::from_str(&text).map_err(|error| {
            bad(&format!("expected JSON with a `privateKey` string (line {})", error.line()))
        })?;
        let seed = const_hex::decode_to_array(file.private_key.trim())
            .map_err(|_| bad("`privateKey` is not 64 hex digits"))?;
        let key = Self::from_seed(seed);
        if file.public_key.is_some_and(|stated| PublicKey::from_hex(&stated) != Some(key.public)) {
            return Err(bad("`publicKey` does not belong to `privateKey`"));
        }
        let kid = file.kid.filter(|kid| !kid.is_empty());
        Ok(Self { kid: kid.unwrap_or(key.kid), issuer: file.issuer, ..key })
    }

    /// Writes a key file that only its owner can read. An existing file is never replaced.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), RecordsError> {
        let path = path.as_ref();
        files::create_private_folder(files::folder_of(path))
            .and_then(|()| files::create_new(path, self.file_text().as_bytes()))
            .during("write", path)
    }

    pub(super) fn file_text(&self) -> String {
        let mut file = json!({
            "privateKey": const_hex::encode(self.seed),
            "publicKey": self.public,
            "kid": self.kid,
            "generated_at": format!("{:.3}", jiff::Timestamp::now()),
            "warning": "Whoever can read this file can sign receipts. Keep it out of git.",
        });
        if let Some(issuer) = &self.issuer {
            file["issuer"] = issuer.as_str().into();
        }
        format!("{file:#}\n")
    }

    /// The key that verifies what this one signs.
    pub fn public_key(&self) -> PublicKey {
        self.public
    }

    /// The label that receipts carry for this key. Two keys may share one.
    pub fn kid(&self) -> &str {
        &self.kid
    }

    pub(super) fn issuer(&self) -> Option<&str> {
        self.issuer.as_deref()
    }

    /// A new key for the same issuer.
    pub(super) fn successor(&self) -> Self {
        Self { issuer: self.issuer.clone(), ..Self::generate() }
    }

    pub(super) fn signature_hex(&self, text: &str) -> String {
        const_hex::encode(self.pair.sign(text.as_bytes()))
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "SigningKey({})", self.public)
    }
}
