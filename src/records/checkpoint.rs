//! The signed head of a chain: how many receipts it has, and the hash of the last.

use super::envelope::Envelope;
use super::receipt::{CHECKPOINT, FORMAT};
use super::{Digest, PublicKey, Receipt, SigningKey};

/// The end of a chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tip {
    pub count: u64,
    /// `None` only while the chain is empty.
    pub hash: Option<Digest>,
}

impl Tip {
    /// Whether a chain that ends here has lost something since it ended at `earlier`.
    pub fn falls_short_of(self, earlier: Self) -> bool {
        self.count < earlier.count || (self.count == earlier.count && self.hash != earlier.hash)
    }

    /// A checkpoint, with its line end.
    pub fn sign(self, key: &SigningKey) -> String {
        let receipt = Receipt::new(CHECKPOINT)
            .text("format", FORMAT)
            .number("count", self.count)
            .maybe(self.hash, |receipt, hash| receipt.text("last_hash", hash.to_string()));
        receipt.sign(key) + "\n"
    }
}

pub(super) struct Checkpoint {
    pub tip: Tip,
    /// `None` if the signature does not hold. Whether the key counts is for the caller to say.
    pub signer: Option<PublicKey>,
}

impl Checkpoint {
    /// `None` if the text is not a checkpoint.
    pub fn read(text: &[u8]) -> Option<Self> {
        Envelope::inspect(text, |envelope| {
            let count = envelope.number("count").filter(|_| envelope.is(CHECKPOINT))?;
            let hash = envelope.text("last_hash").and_then(|hash| Digest::parse(&hash));
            let signer = envelope.carried_key().filter(|&key| envelope.is_signed_by(key));
            Some(Self { tip: Tip { count, hash }, signer })
        })?
    }
}
