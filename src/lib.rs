//! A policy gateway for MCP servers, with signed receipts that verify offline.
//!
//! | To | Use |
//! | --- | --- |
//! | Load a policy, and ask it about a call | [`Policy`] |
//! | Put a server behind it | [`Gateway`], [`Server`], [`Options`] |
//! | Sign receipts of your own | [`Receipt`], [`SigningKey`] |
//! | Verify a receipt, a chain, a bundle or a home | [`Verifier`] |
//! | Export a home for an auditor | [`bundle`], [`Home`] |
//!
//! # Ask a policy
//!
//! ```
//! use gatescribe::{Denial, Policy};
//!
//! let policy = Policy::parse(r#"{"tools": {"delete_file": {"block": true}}}"#)?;
//! assert_eq!(policy.decide("delete_file", 0).denial, Some(Denial::Blocked));
//! assert_eq!(policy.decide("read_file", 0).denial, None);
//! # Ok::<(), gatescribe::PolicyError>(())
//! ```
//!
//! # Run a gateway
//!
//! ```no_run
//! use gatescribe::{Gateway, Mode, Options, Policy, Server};
//!
//! let mut options = Options::default();
//! options.policy = Policy::load("protect-mcp.json")?;
//! options.mode = Mode::Enforce;
//! let server = Server::new("npx", ["-y", "@modelcontextprotocol/server-filesystem", "/srv"]);
//! let ending = Gateway::new(server.slug("files"), options)?.run()?;
//! println!("the server's status was {}", ending.exit_status());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Sign and verify
//!
//! ```
//! use gatescribe::{Receipt, SigningKey, Verdict, Verifier};
//!
//! let key = SigningKey::generate();
//! let receipt = Receipt::new("acme:deployment").text("environment", "staging").sign(&key);
//!
//! let verifier = Verifier::new().trusting(key.public_key());
//! assert_eq!(verifier.bytes(receipt.as_bytes()).verdict, Verdict::Valid);
//! let altered = receipt.replace("staging", "production");
//! assert_eq!(verifier.bytes(altered.as_bytes()).verdict, Verdict::Invalid);
//! ```
//!
//! # Bundle a home
//!
//! ```no_run
//! use gatescribe::{Home, Verifier};
//!
//! let home = Home::at("/var/lib/gatescribe");
//! let mut bundle = Vec::new();
//! gatescribe::bundle(&home, &mut bundle)?;
//! let report = Verifier::new().trusting(home.key()?.public_key()).bytes(&bundle);
//! println!("{} receipts: {}", report.receipts, report.verdict);
//! # Ok::<(), gatescribe::RecordsError>(())
//! ```

#[doc(hidden)]
pub mod cli;
mod gate;
mod json;
mod mcp;
mod os;
mod records;
mod secrets;
mod serve;

pub use gate::{Decision, Denial, Policy, PolicyError, Problem, RateLimit, Tier};
pub use records::{
    BundleSummary, CallCount, Finding, FindingKind, Home, PublicKey, Receipt, RecordsError, Report,
    SigningKey, TrustedKeys, Verdict, Verifier, bundle,
};
pub use serve::{Ending, Gateway, GatewayError, Mode, Options, Server};
