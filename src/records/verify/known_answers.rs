//! Checks the verifier itself.
//!
//! `known_answers.jsonl` was signed outside this crate, by Node's `crypto` and the npm package
//! `canonicalize`, with the first test key of RFC 8032. It holds a legacy receipt, both forms of
//! link, and members that only a correct canonical form puts in the right order.

use super::{FindingKind, Verdict, Verifier};
use crate::records::{PublicKey, SigningKey};

const CHAIN: &str = include_str!("known_answers.jsonl");

/// RFC 8032, section 7.1, test 1: a key, and its signature over the empty message.
const SEED: &str = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60";
const PUBLIC_KEY: &str = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";
const SIGNATURE: &str = "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e06522490155\
                         5fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b";

/// Runs each known case, and returns what it checks and whether it passed.
pub fn self_test() -> Vec<(&'static str, bool)> {
    let key = SigningKey::from_seed(const_hex::decode_to_array(SEED).unwrap_or_default());
    let matches_rfc = PublicKey::from_hex(PUBLIC_KEY) == Some(key.public_key())
        && key.signature_hex("") == SIGNATURE;
    let trusting = Verifier::new().trusting(key.public_key());
    let other = Verifier::new().trusting(SigningKey::from_seed([1; 32]).public_key());
    let finds = |verifier: &Verifier, text: &str, kind: FindingKind| {
        let report = verifier.bytes(text.as_bytes());
        report.verdict == kind.verdict() && report.findings.iter().any(|found| found.kind == kind)
    };
    let edited = |from: &str, to: &str, kind| finds(&trusting, &CHAIN.replacen(from, to, 1), kind);
    let arranged = |order: &[usize], kind| {
        let lines: Vec<_> = order.iter().filter_map(|&index| CHAIN.lines().nth(index)).collect();
        finds(&trusting, &lines.join("\n"), kind)
    };
    let intact = trusting.bytes(CHAIN.as_bytes());
    vec![
        ("Ed25519 gives the signature in RFC 8032", matches_rfc),
        ("an intact chain is valid", intact.verdict == Verdict::Valid && intact.receipts == 4),
        ("a changed decision is caught", edited("deny", "allow", FindingKind::Changed)),
        (
            "a changed legacy receipt is caught",
            edited("00:00:00", "00:00:09", FindingKind::Changed),
        ),
        ("a missing receipt is caught", arranged(&[0, 1, 3], FindingKind::Missing)),
        ("a repeated receipt is caught", arranged(&[0, 1, 1, 2, 3], FindingKind::Repeated)),
        ("a moved receipt is caught", arranged(&[0, 2, 1, 3], FindingKind::Moved)),
        ("another key is refused", finds(&other, CHAIN, FindingKind::Changed)),
        ("no key is undecidable", finds(&Verifier::new(), CHAIN, FindingKind::NoKey)),
        (
            "a repeated member is undecidable",
            edited(r#""9":"#, r#""10":"#, FindingKind::Unreadable),
        ),
    ]
}
