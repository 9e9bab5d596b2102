use super::*;

const CLEAN: &str = r#"{"tools": {"*": {"rate_limit": "5/hour"}, "rm": {"block": true}}}"#;

fn only_problem(text: &str) -> Problem {
    match Policy::parse(text) {
        Err(PolicyError::Invalid { mut problems, .. }) if problems.len() == 1 => problems.remove(0),
        other => panic!("{text}: {other:?}"),
    }
}

#[test]
fn a_file_as_people_save_it_is_the_same_policy() {
    let typed = "// limits\r\n{\r\n\t\"tools\": {\r\n\t\t\"rm\": {\"block\": true,}, /* no */\r\n\
                 \t\t\"*\": {\"rate_limit\": \" 5 / Hour\"},\r\n\t},\r\n}";
    let utf16 = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{typed}").encode_utf16().flat_map(unit).collect()
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.json");
    for bytes in [
        typed.into(),
        format!("\u{feff}{typed}").into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        [b"// caf\xe9 in Latin-1\n", typed.as_bytes()].concat(),
    ] {
        std::fs::write(&path, bytes).unwrap();
        let policy = Policy::load(&path).unwrap();
        assert_eq!(policy.digest(), Policy::parse(CLEAN).unwrap().digest());
        assert_eq!(policy.rate_limit("any").unwrap().to_string(), "5/hour");
    }
}

#[test]
fn a_mistake_in_a_rule_names_its_line_field_and_fix() {
    for (rule, field, fix) in [
        (r#"{"blok": true}"#, "tools.t.blok", "\"block\""),
        (r#"{"Block": true}"#, "tools.t.Block", "\"block\""),
        (r#"{"block": "true"}"#, "tools.t.block", "without quotes"),
        (r#"{"block": null}"#, "tools.t.block", "without quotes"),
        (r#"{"block": true, "block": false}"#, "tools.t.block", "merge"),
        (r#"{"rateLimit": "5/hour"}"#, "tools.t.rateLimit", "\"rate_limit\""),
        (r#"{"rate_limit": "5/hours"}"#, "tools.t.rate_limit", "\"hour\""),
        (r#"{"rate_limit": "5 per hour"}"#, "tools.t.rate_limit", "5/hour"),
        (r#"{"rate_limit": "1,000/day"}"#, "tools.t.rate_limit", "whole number"),
        (r#"{"rate_limit": "-1/day"}"#, "tools.t.rate_limit", "whole number"),
        (r#"{"rate_limit": 5}"#, "tools.t.rate_limit", "5/hour"),
        (r#"{"min_tier": "priviledged"}"#, "tools.t.min_tier", "\"privileged\""),
        (r#"{"require": "all"}"#, "tools.t.require", "any, none, gateway"),
        (r#"{"rate_limits": {"unkown": {}}}"#, "tools.t.rate_limits.unkown", "\"unknown\""),
        (r#"{"rate_limits": {"unknown": {"max": 5}}}"#, "tools.t.rate_limits.unknown", "window"),
        (r#"{"rate_limits": {"unknown": {"max": 1.5}}}"#, "tools.t.rate_limits.unknown.max", "5"),
        (r#"{"require_approval": true}"#, "tools.t.require_approval", "\"block\": true"),
        (r#"{"args": {}}"#, "tools.t.args", "\"block\": true"),
        (r#""block""#, "tools.t", "{\"block\": true}"),
    ] {
        let problem = only_problem(&format!("{{\"tools\": {{\n\n\"t\": {rule}\n}}}}"));
        assert_eq!((problem.line, problem.field.as_str()), (3, field), "{rule}");
        assert!(problem.fix.contains(fix), "{rule}: {problem}");
    }
}

#[test]
fn a_setting_that_would_have_no_effect_is_refused() {
    for (text, field) in [
        ("", ""),
        ("{}", ""),
        ("[]", ""),
        (r#"{"tools": {} "signing": {}}"#, ""),
        (r#"{"tool": {}}"#, "tool"),
        (r#"{"tools": []}"#, "tools"),
        (r#"{"tools": {"delete_*": {}}}"#, "tools.delete_*"),
        (r#"{"tools": {"rm ": {}}}"#, "tools.rm "),
        (r#"{"tools": {"rm": {}, "rm": {}}}"#, "tools.rm"),
        (r#"{"tools": {}, "default_tier": "admin"}"#, "default_tier"),
        (r#"{"tools": {}, "cedar_dir": "cedar"}"#, "cedar_dir"),
        (r#"{"tools": {}, "policy_engine": "hybrid"}"#, "policy_engine"),
        (r#"{"tools": {}, "external": {}}"#, "external"),
        (r#"{"tools": {}, "signing": {"enable": false}}"#, "signing.enable"),
        (r#"{"tools": {}, "credentials": {"api": {"inject": "env"}}}"#, "credentials.api"),
        (r#"{"tools": {}, "credentials": {"_api": {"inject": "header"}}}"#, "credentials._api"),
    ] {
        assert_eq!(only_problem(text).field, field, "{text}");
    }
}

#[test]
fn every_mistake_is_reported_at_once() {
    let error = Policy::parse("{\"tools\": {\"a\": {\"x\": 1},\n\"b\": {\"y\": 1}}}").unwrap_err();
    let lines: Vec<_> = error.to_string().lines().map(|line| line[..19].to_owned()).collect();
    assert_eq!(lines, ["policy:1: tools.a.x", "policy:2: tools.b.y"]);
}

#[test]
fn notes_and_the_switched_off_example_credential_load() {
    let policy = Policy::parse(
        r#"{"$comment": "", "incident": "", "controls": {"soc2": []}, "policy_engine": "built-in",
            "tools": {"*": {"rate_limit": "5/hour"}, "rm": {"block": true}},
            "signing": {"enabled": true},
            "credentials": {"_api": {"inject": "env", "name": "K", "value_env": "K", "_comment": ""}}}"#,
    );
    assert_eq!(policy.unwrap().digest(), Policy::parse(CLEAN).unwrap().digest());
}

#[test]
fn the_digest_is_the_one_that_protect_mcp_gives() {
    // From protect-mcp 0.10.1, run on the same text.
    let expected = "sha256:22dde1437d319e55dce63664eeaf13f5f825a8e722b0b2f8004a1a3bf85dcfde";
    assert_eq!(Policy::parse(CLEAN).unwrap().digest(), expected);
}
