//! What is written down: receipts, the decision log and the keys, and how they are checked.

mod bundle;
mod checkpoint;
mod decision;
mod digest;
mod envelope;
mod error;
mod home;
mod journal;
mod key;
mod receipt;
mod segments;
mod signer;
mod snapshot;
mod summary;
mod trust;
mod verify;

pub use bundle::{BundleSummary, bundle};
pub use decision::{Arguments, CallReference, Decided, Origin, Outcome, Status};
pub use digest::Digest;
pub use error::RecordsError;
pub use home::Home;
pub use journal::{CounterKey, Hold, Journal, JournalOptions};
pub use key::{PublicKey, SigningKey};
pub use receipt::Receipt;
pub use snapshot::{ReceiptRow, last_receipts};
pub use summary::Summary;
pub use trust::TrustedKeys;
pub use verify::{CallCount, Finding, FindingKind, Report, Verdict, Verifier, self_test};

/// Starts a decision line or a notice on standard error.
pub const NOTICE_PREFIX: &str = "[PROTECT_MCP] ";
/// Starts a receipt on standard error.
const RECEIPT_PREFIX: &str = "[PROTECT_MCP_RECEIPT] ";

/// The longest line that is read from a record file. protect-mcp's receipts can reach many
/// megabytes, since they repeat an argument.
const MAX_LINE_BYTES: u64 = 256 << 20;
