//! Keeps secrets out of what is written down.

mod preview;
mod shapes;

pub use preview::Preview;
pub use shapes::mask;

/// Variables that hold gatescribe's own secrets. No program that we start inherits them.
pub const OWN_VARIABLES: [&str; 2] = ["GATESCRIBE_TOKEN", "PROTECT_MCP_HTTP_TOKEN"];

const REDACTED: &str = "[redacted]";
