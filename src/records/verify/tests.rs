use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::FindingKind::*;
use super::*;
use crate::records::checkpoint::Tip;
use crate::records::receipt::{FORMAT, HANDOVER, KEY_ACCEPTED, LINK, OUTCOME};
use crate::records::{Digest, Receipt, SigningKey};

fn key(seed: u8) -> SigningKey {
    SigningKey::from_seed([seed; 32])
}

#[derive(Clone, Default)]
struct Chain {
    lines: Vec<String>,
    tip: Tip,
}

impl Chain {
    fn of(length: usize) -> Self {
        (0..length).fold(Self::default(), |chain, _| chain.then(1, Receipt::new(OUTCOME)))
    }

    fn then(mut self, signer: u8, receipt: Receipt<'_>) -> Self {
        let count = self.tip.count + 1;
        let receipt = receipt.text("format", FORMAT).number("sequence", count);
        let line = receipt
            .maybe(self.tip.hash, |one, hash| one.text(LINK, hash.to_string()))
            .sign(&key(signer));
        self.tip = Tip { count, hash: Some(Digest::of(&line)) };
        self.lines.push(line);
        self
    }

    fn hand_over(self, from: u8, to: u8) -> Self {
        self.then(
            from,
            Receipt::new(HANDOVER).text("next_public_key", key(to).public_key().to_string()),
        )
    }

    fn accept(self, from: u8, to: u8) -> Self {
        let previous = key(from).public_key().to_string();
        self.then(to, Receipt::new(KEY_ACCEPTED).text("previous_public_key", previous))
    }

    fn report(&self, trusted: u8) -> Report {
        Verifier::new().trusting(key(trusted).public_key()).bytes(self.lines.join("\n").as_bytes())
    }

    /// Verifies as for a home: the whole chain, against the head that it had before any edit.
    fn report_whole(&self) -> Report {
        let (receipts, head) = (self.lines.join(",\n"), self.tip.sign(&key(1)));
        let bundle = format!(
            r#"{{"format":"scopeblind:audit-bundle","receipts":[{receipts}],"checkpoint":{head}}}"#
        );
        Verifier::new().trusting(key(1).public_key()).bytes(bundle.as_bytes())
    }

    fn arranged(&self, order: &[usize]) -> Self {
        Self {
            lines: order.iter().map(|number| self.lines[number - 1].clone()).collect(),
            tip: self.tip,
        }
    }
}

fn messages(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.message.as_str()).collect()
}

#[test]
fn each_fault_of_order_is_named_once() {
    let chain = Chain::of(7);
    for (order, expected) in [
        (&[1, 2, 3, 4, 5, 6, 7][..], &[][..]),
        (&[1, 2, 5, 6, 7], &["entry 3: receipts 3 to 4 missing before this one"]),
        (&[2, 3, 4, 5, 6, 7], &["entry 1: receipt 1 missing before this one"]),
        (
            &[1, 2, 3, 4, 5, 6],
            &["the end was cut: receipt 7 missing, though the bundle's checkpoint counts 7"],
        ),
        (&[1, 2, 2, 3, 4, 5, 6, 7], &["entry 3: receipt 2 is repeated: it is also at entry 2"]),
        (&[1, 2, 3, 4, 1, 5, 6, 7], &["entry 5: receipt 1 is repeated: it is also at entry 1"]),
        (&[1, 3, 4, 5, 2, 6, 7], &["entry 5: receipt 2 moved: the right place is after entry 1"]),
        (&[7, 1, 2, 3, 4, 5, 6], &["entry 1: receipt 7 moved: the right place is after entry 7"]),
        (&[2, 3, 4, 1, 5, 6, 7], &["entry 4: receipt 1 moved: the right place is before entry 1"]),
        (
            &[1, 3, 4, 6, 7],
            &[
                "entry 2: receipt 2 missing before this one",
                "entry 4: receipt 5 missing before this one",
            ],
        ),
    ] {
        assert_eq!(messages(&chain.arranged(order).report_whole()), expected, "{order:?}");
    }
}

#[test]
fn respelling_a_number_switches_off_no_check() {
    let mut chain = Chain::of(2).arranged(&[2]);
    chain.lines[0] = chain.lines[0].replace(r#""sequence":2"#, r#""sequence":2.0"#);
    assert_eq!(messages(&chain.report_whole()), ["entry 1: receipt 1 missing before this one"]);
}

#[test]
fn a_change_beside_a_gap_hides_neither() {
    let mut chain = Chain::of(6).arranged(&[1, 2, 4, 5, 6]);
    chain.lines[1] = chain.lines[1].replace("outcome", "outcomf");
    let kinds: Vec<_> = chain.report_whole().findings.iter().map(|finding| finding.kind).collect();
    assert_eq!(kinds, [Changed, Missing]);
}

#[test]
fn what_the_signature_does_not_cover_cannot_be_changed_either() {
    let line = &Chain::of(1).lines[0];
    let signature = &line[line.len() - 131..line.len() - 3];
    for edited in [
        line.replace(r#""kid":"sb"#, r#""kid":"xx"#),
        line.replace(signature, &signature.to_uppercase()),
        line.replacen('{', r#"{"approved":true,"#, 1),
        line.replace(r#""alg""#, r#""note":1,"alg""#),
    ] {
        let report = Chain { lines: vec![edited], tip: Tip::default() }.report(1);
        assert_eq!(report.findings[0].kind, Changed);
    }
}

#[test]
fn trust_follows_a_handover_only_where_a_trusted_key_vouches_for_it() {
    let any = || Receipt::new(OUTCOME);
    let honest = Chain::of(2).hand_over(1, 2).accept(1, 2).hand_over(2, 3).accept(2, 3);
    assert_eq!(
        [1, 2, 3, 4].map(|trusted| honest.report(trusted).verdict.exit_status()),
        [0, 0, 0, 1]
    );

    let mut prefixed = Chain::default().hand_over(9, 1);
    prefixed.lines.extend(Chain::of(2).lines);
    for (case, chain) in [
        ("a retired key signs on", Chain::of(1).hand_over(1, 2).then(1, any())),
        ("another key takes over unasked", Chain::of(1).then(2, any())),
        ("a stranger hands over to itself", Chain::of(1).hand_over(9, 9).then(9, any())),
        ("a stranger names the trusted key", Chain::default().then(9, any()).hand_over(9, 1)),
        ("and a gateway links to it", Chain::of(1).then(9, any()).hand_over(9, 1).then(1, any())),
        ("and puts a real chain after that", prefixed),
    ] {
        assert_eq!(chain.report(1).findings[0].kind, WrongSigner, "{case}");
    }
}

#[test]
fn a_second_chain_by_the_same_key_is_a_fault_only_where_one_is_expected() {
    let mut chain = Chain::of(3);
    chain.lines.extend(Chain::default().then(1, Receipt::new("other:type")).lines);
    assert_eq!(chain.report(1).verdict, Verdict::Valid);
    assert_eq!(chain.report_whole().findings[0].kind, Forked);
}

#[test]
fn a_chain_is_read_however_it_was_saved() {
    let lines = Chain::of(3).lines;
    let indent = |line: &String| format!("{:#}", line.parse::<serde_json::Value>().unwrap());
    let windows = format!("\u{feff}{}\r\n\r\n", lines.join("\r\n"));
    for bytes in [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
        lines.iter().map(indent).collect::<Vec<_>>().join("\n").into_bytes(),
        format!("[ {} ]", lines.join(", ")).into_bytes(),
    ] {
        let report = Verifier::new().trusting(key(1).public_key()).bytes(&bytes);
        assert_eq!(
            (report.verdict, report.receipts),
            (Verdict::Valid, 3),
            "{:?}",
            messages(&report)
        );
    }
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_changed_character_is_reported_at_its_receipt(line in 0..5_usize, place in any::<prop::sample::Index>()) {
        let mut chain = Chain::of(5);
        let text = &mut chain.lines[line];
        let letters: Vec<_> = text.match_indices(|c: char| c.is_ascii_alphabetic()).map(|(at, _)| at).collect();
        let at = *place.get(&letters);
        let replacement = if text.as_bytes()[at] == b'a' { "b" } else { "a" };
        text.replace_range(at..=at, replacement);
        let report = chain.report_whole();
        prop_assert_eq!(report.verdict, Verdict::Invalid);
        prop_assert!(report.findings.iter().any(|finding| finding.line == Some(line as u64 + 1)));
    }

    #[test]
    fn no_other_arrangement_is_valid(order in prop::collection::vec(1..=5_usize, 1..8)) {
        let verdict = Chain::of(5).arranged(&order).report_whole().verdict;
        prop_assert_eq!(verdict, if order == [1, 2, 3, 4, 5] { Verdict::Valid } else { Verdict::Invalid });
    }
}
