//! The Model Context Protocol on the wire: framing, strict reading, and the replies that we make.

mod lines;
mod message;
pub mod reply;
mod salvage;

pub use lines::{Line, LineReader};
pub use message::{Call, Fault, Id, Message, Sender, Style, TOOLS_CALL, read_line};
pub use salvage::Salvage;

/// The revisions that open with `initialize`, newest first.
pub const LEGACY_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", BATCH_VERSION, "2024-11-05"];
/// The only revision that has batches.
pub const BATCH_VERSION: &str = "2025-03-26";
/// The revision in which each request states its own version.
pub const MODERN_VERSION: &str = "2026-07-28";

/// The most messages that a batch may hold.
pub const MAX_BATCH: usize = 1000;
