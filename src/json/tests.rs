use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn canonical(text: &str) -> String {
    Document::parse_strict(text.as_bytes()).unwrap().root().canonical()
}

#[test]
fn canonical_form_follows_the_rfc_and_merges_nothing() {
    for (input, expected) in [
        (r#"{ "b": 1, "a": [true, null] }"#, r#"{"a":[true,null],"b":1}"#),
        (r#"{"9":0,"10":0}"#, r#"{"10":0,"9":0}"#),
        // UTF-16 order puts the astral character first; code point order would not.
        ("{\"\u{fb33}\":0,\"😀\":0}", "{\"😀\":0,\"\u{fb33}\":0}"),
        (r#""\u0041\/\u000A\u001F\ud83d\ude00""#, "\"A/\\n\\u001f😀\""),
        ("[1.0,-0,1e21,1E-7,0.000001,4.50]", "[1,0,1e+21,1e-7,0.000001,4.5]"),
        ("[9007199254740993,1e999]", "[9007199254740993,1e999]"),
        (r#""\uD83Dx\ud83d\u0041""#, r#""\ud83dx\ud83dA""#),
    ] {
        assert_eq!(canonical(input), expected, "{input}");
    }
}

#[test]
fn a_long_string_has_the_same_canonical_form_as_its_parts() {
    for part in [r#"a\n\"\\"#, r"\/", r"\u0041", r"\\u0041"] {
        let short = canonical(&format!("\"{part}\""));
        let expected = format!("\"{}\"", short[1..short.len() - 1].repeat(200));
        assert_eq!(canonical(&format!("\"{}\"", part.repeat(200))), expected);
    }
}

#[test]
fn what_lenient_parsers_accept_is_refused() {
    for text in [
        "",
        "NaN",
        "[Infinity]",
        "[1,]",
        "{\"a\":1,}",
        "{a:1}",
        "'a'",
        "01",
        "1.",
        ".5",
        "+1",
        "-",
        "{} {}",
        "[1 2]",
        "/**/1",
        "\"\t\"",
        "\"\\x41\"",
        "\"\\u+123\"",
        "\u{feff}1",
        "[}",
        "{\"a\"}",
    ] {
        assert!(Document::parse(text.as_bytes()).is_err(), "{text:?}");
    }
    assert!(Document::parse(b"\"\xff\"").is_err());
}

#[test]
fn repeated_keys_are_found_at_any_depth_and_in_any_spelling() {
    let check = |text: &str| Document::parse_strict(text.as_bytes()).map(drop);
    let repeated = Err(Error::RepeatedKey("a".into()));
    assert_eq!(check(r#"{"a":1,"b":2,"a":1}"#), repeated);
    assert_eq!(check(r#"[{"x":{"a":1,"\u0061":2}}]"#), repeated);
    assert_eq!(check(r#"{"a":{"a":1},"A":[{"a":1},{"a":1}]}"#), Ok(()));
}

#[test]
fn nesting_is_read_up_to_the_limit() {
    let check = |depth: usize| {
        let text = "[".repeat(depth) + &"]".repeat(depth);
        Document::parse(text.as_bytes()).map(|document| document.root().canonical() == text)
    };
    assert_eq!(check(MAX_DEPTH), Ok(true));
    assert_eq!(check(MAX_DEPTH + 1), Err(Error::TooDeep));
    assert_eq!(check(1_000_000), Err(Error::TooDeep));
}

fn any_json() -> impl Strategy<Value = serde_json::Value> {
    use serde_json::Value as Json;
    let text = || prop::collection::vec(any::<char>(), 0..8).prop_map(String::from_iter);
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        any::<i32>().prop_map(Json::from),
        any::<f64>().prop_map(Json::from),
        text().prop_map(Json::from),
    ];
    leaf.prop_recursive(4, 40, 6, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Json::from),
            prop::collection::vec((text(), inner), 0..6).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn canonical_form_agrees_with_an_independent_library(value in any_json()) {
        let expected = serde_json_canonicalizer::to_string(&value).unwrap();
        prop_assert_eq!(canonical(&format!("{value:#}")), expected);
    }

    #[test]
    fn damaged_text_is_accepted_exactly_when_serde_accepts_it(
        value in any_json(),
        place in any::<prop::sample::Index>(),
        replacement in prop::sample::select(b"\"\\{}[],:-+.eE0u \t\r\x00\xc3".to_vec()),
    ) {
        let mut text = value.to_string().into_bytes();
        *place.get_mut(&mut text) = replacement;
        let by_serde = str::from_utf8(&text)
            .is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
        prop_assert_eq!(Document::parse(&text).is_ok(), by_serde);
    }

    #[test]
    fn strings_survive_writing_and_reading(text in any::<String>(), cut in 0..40_usize) {
        let mut written = String::new();
        write_string(&text, &mut written);
        let document = Document::parse(written.as_bytes()).unwrap();
        prop_assert_eq!(document.root().text(), text.as_str());
        prop_assert!(text.starts_with(document.root().text_prefix(cut).as_ref()));
    }
}
