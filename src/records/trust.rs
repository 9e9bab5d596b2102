//! The public keys that a verifier has been given.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::{URL_SAFE_NO_PAD, URL_SAFE_NO_PAD_INDIFFERENT};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::error::During;
use super::{PublicKey, RecordsError, SigningKey};
use crate::os::files;

/// Each costs a signature check on every receipt that matches none.
const MAX_UNTRUSTED: usize = 100;

/// The keys whose signatures count. A key that a receipt carries never does by itself.
#[derive(Clone, Debug, Default)]
pub struct TrustedKeys {
    trusted: Vec<TrustedKey>,
    /// Keys to try on old receipts that do not name theirs. Only a handover can make one trusted.
    untrusted: Vec<PublicKey>,
}

#[derive(Clone, Debug)]
struct TrustedKey {
    key: PublicKey,
    valid_from: Option<Timestamp>,
    valid_until: Option<Timestamp>,
}

/// An Ed25519 public key in the form of RFC 8037.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Jwk {
    kty: String,
    crv: String,
    kid: String,
    x: String,
    #[serde(rename = "use")]
    usage: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    valid_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    valid_until: Option<String>,
}

impl Jwk {
    pub(super) fn of(key: &SigningKey) -> Self {
        Self {
            kty: "OKP".into(),
            crv: "Ed25519".into(),
            kid: key.kid().into(),
            x: URL_SAFE_NO_PAD.encode(key.public_key().0),
            usage: "sig".into(),
            ..Self::default()
        }
    }

    fn key(&self) -> Option<PublicKey> {
        URL_SAFE_NO_PAD_INDIFFERENT.decode(&self.x).ok()?.try_into().ok().map(PublicKey)
    }

    fn trusted(&self) -> Result<TrustedKey, String> {
        let time = |bound: &Option<String>| {
            let parse = |text: &str| text.parse().map_err(|_| format!("{text:?} is not a time"));
            bound.as_deref().map(parse).transpose()
        };
        Ok(TrustedKey {
            key: self.key().ok_or("`x` is not 32 bytes of base64url")?,
            valid_from: time(&self.valid_from)?,
            valid_until: time(&self.valid_until)?,
        })
    }
}

impl From<PublicKey> for TrustedKeys {
    fn from(key: PublicKey) -> Self {
        Self::from_iter([key])
    }
}

impl FromIterator<PublicKey> for TrustedKeys {
    fn from_iter<I: IntoIterator<Item = PublicKey>>(keys: I) -> Self {
        let unbounded = |key| TrustedKey { key, valid_from: None, valid_until: None };
        Self { trusted: keys.into_iter().map(unbounded).collect(), untrusted: Vec::new() }
    }
}

impl TrustedKeys {
    /// Reads a file that holds hex, a JWK, a JWK set, or a key file with a `publicKey`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, RecordsError> {
        let path = path.as_ref();
        let text = files::read_text(path).during("read the key", path)?;
        Self::parse(&text).map_err(|problem| RecordsError::bad_key(path.display(), problem))
    }

    fn parse(text: &str) -> Result<Self, String> {
        const EXPECTED: &str = "expected 64 hex digits, an Ed25519 JWK or JWK set, or a key file";
        if let Some(key) = PublicKey::from_hex(text) {
            return Ok(key.into());
        }
        let json: Json = serde_json::from_str(text).map_err(|_| EXPECTED)?;
        if let Some(hex) = json["publicKey"].as_str() {
            return Ok(PublicKey::from_hex(hex).ok_or("`publicKey` is not 64 hex digits")?.into());
        }
        let set = json.get("keys").cloned().unwrap_or_else(|| Json::Array(vec![json]));
        let keys = Self::from_jwks(&Vec::deserialize(set).map_err(|_| EXPECTED)?)?;
        if keys.is_empty() { Err(EXPECTED.into()) } else { Ok(keys) }
    }

    /// Keys of other types are passed over, as RFC 7517 asks.
    pub(super) fn from_jwks(jwks: &[Jwk]) -> Result<Self, String> {
        let usable = jwks.iter().filter(|jwk| jwk.kty == "OKP" && jwk.crv == "Ed25519");
        let trusted = usable.map(Jwk::trusted).collect::<Result<_, _>>()?;
        Ok(Self { trusted, untrusted: Vec::new() })
    }

    pub(super) fn also_trying(mut self, jwks: &[Jwk]) -> Self {
        self.untrusted.extend(jwks.iter().filter_map(Jwk::key).take(MAX_UNTRUSTED));
        self
    }

    /// The keys to try on a receipt that does not name its own.
    pub(super) fn candidates(&self) -> impl Iterator<Item = PublicKey> {
        self.keys().chain(self.untrusted.iter().copied())
    }

    /// The keys themselves.
    pub fn keys(&self) -> impl Iterator<Item = PublicKey> {
        self.trusted.iter().map(|trusted| trusted.key)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.trusted.is_empty()
    }

    /// Whether `key` may sign at `time`. `None` if that depends on a time that is unknown.
    pub(super) fn in_window(&self, key: PublicKey, time: Option<Timestamp>) -> Option<bool> {
        let mut windows = self.trusted.iter().filter(|trusted| trusted.key == key).peekable();
        let is_unbounded = |key: &TrustedKey| key.valid_from.or(key.valid_until).is_none();
        if windows.peek().is_none() || windows.clone().any(is_unbounded) {
            return Some(true);
        }
        let time = time?;
        Some(windows.any(|window| {
            window.valid_from.is_none_or(|from| from <= time)
                && window.valid_until.is_none_or(|until| time < until)
        }))
    }
}
