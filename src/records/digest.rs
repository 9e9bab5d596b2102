use std::fmt;

use aws_lc_rs::digest::{Context, SHA256};

/// A SHA-256 value. It is displayed as `sha256:<hex>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(text: &str) -> Self {
        Hasher::over(text).finish()
    }

    /// Reads lower-case hex, with or without the prefix.
    pub fn parse(text: &str) -> Option<Self> {
        lower_hex(text.strip_prefix("sha256:").unwrap_or(text)).map(Self)
    }

    pub fn hex(self) -> String {
        const_hex::encode(self.0)
    }

    /// Enough of the value to find it again among millions, though not to trust it.
    pub(super) fn short(self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|index| self.0[index]))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "sha256:{}", self.hex())
    }
}

/// A hash that has read some text, and can be finished with or without a salt.
#[derive(Clone)]
pub(super) struct Hasher(Context);

impl Hasher {
    pub(super) fn over(text: &str) -> Self {
        let mut context = Context::new(&SHA256);
        context.update(text.as_bytes());
        Self(context)
    }

    /// The salt goes last, so that one pass over a large text gives both digests.
    pub(super) fn salted(mut self, salt: &str) -> Digest {
        self.0.update(salt.as_bytes());
        self.finish()
    }

    pub(super) fn finish(self) -> Digest {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(self.0.finish().as_ref());
        Digest(bytes)
    }
}

/// Upper case is refused: it would be a second spelling of a signature or a link.
pub(super) fn lower_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let is_exact = text.len() == 2 * N && !text.bytes().any(|byte| byte.is_ascii_uppercase());
    const_hex::decode_to_array(text).ok().filter(|_| is_exact)
}
