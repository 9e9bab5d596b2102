//! Recognises secrets by their name or their shape.

use std::borrow::Cow;
use std::range::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::REDACTED;

/// A name is secret-like if it holds one of these, ignoring case and all but letters.
const SECRET_WORDS: [&str; 18] = [
    "apikey",
    "accesskey",
    "privatekey",
    "signingkey",
    "encryptionkey",
    "sshkey",
    "masterkey",
    "licensekey",
    "authorization",
    "bearer",
    "cookie",
    "credential",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "session",
    "token",
];

/// Too short to look for inside other words, so they count only as a whole word of a name.
const SHORT_SECRET_WORDS: [&str; 5] = ["auth", "jwt", "pass", "pwd", "sig"];

/// How tokens that identify themselves begin. At least [`MIN_TOKEN_BYTES`] more must follow.
const TOKEN_PREFIXES: [&str; 30] = [
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "glrt-",
    "gldt-",
    "sk-",
    "sk_live_",
    "sk_test_",
    "rk_live_",
    "whsec_",
    "xoxa-",
    "xoxb-",
    "xoxp-",
    "xoxs-",
    "xapp-",
    "AKIA",
    "ASIA",
    "AIza",
    "ya29.",
    "npm_",
    "pypi-",
    "hf_",
    "hvs.",
    "SG.",
    "AGE-SECRET-KEY-",
    // A JSON Web Token: `{"` in Base64.
    "eyJ",
];
const MIN_TOKEN_BYTES: usize = 16;

/// Secrets known by what stands around them. Each pattern's one group is the part to mask.
const CONTEXTS: [&str; 7] = [
    r#"(?i:authorization|cookie):[ \t]*([^\r\n"']+)"#,
    r"[?&]key=([^\s&#]+)",
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?s:.*?))(?:-----END|$)",
    r"\b(?:[Bb]earer|BEARER|Basic)[ \t]+([\w.~+/=-]{8,})",
    r"://([^\s/?#]+)@",
    r#"\s(?:-u|--user)[ =]["']?[^\s:]+:([^\s"']+)"#,
    r"hooks\.slack\.com/services/([\w/]+)",
];

/// What may stand between a secret-like name and its value, and then the value.
const ASSIGNMENT: &str = r#"^(?:\\?["'])?(\s*(?:=>|:=|[=:])\s*|\s+)(?:(?i:bearer|basic|token)\s+)?("(?:\\.|[^"\\])*"?|'[^']*'?|\\".*?(?:\\"|$)|[^\s&'"]+)"#;

static CONTEXT_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile(&CONTEXTS.join("|")));
static ASSIGNMENT_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile(ASSIGNMENT));

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("the pattern is a tested constant")
}

pub(super) fn is_secret_name(name: &str) -> bool {
    let mut words = name.as_bytes().chunk_by(|a, b| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    });
    if words.any(|word| {
        SHORT_SECRET_WORDS.iter().any(|short| word.eq_ignore_ascii_case(short.as_bytes()))
    }) {
        return true;
    }
    let mut squeezed = name.to_ascii_lowercase();
    squeezed.retain(|character| character.is_ascii_alphabetic());
    SECRET_WORDS.iter().any(|word| squeezed.contains(word))
}

/// `text` with everything that looks like a secret masked.
pub fn mask(text: &str) -> Cow<'_, str> {
    mask_prefix(text, text.len())
}

/// The first `length` bytes of `text`, masked. All of `text` is searched, so that a secret which
/// straddles the cut is still recognised.
pub(super) fn mask_prefix(text: &str, length: usize) -> Cow<'_, str> {
    let mut secrets = find_secrets(text);
    if secrets.is_empty() {
        return Cow::Borrowed(&text[..length]);
    }
    secrets.sort_unstable();
    let mut masked = String::new();
    let mut copied = 0;
    for (start, end) in secrets.into_iter().take_while(|&(start, _)| start < length) {
        if start > copied || masked.is_empty() {
            masked.push_str(&text[copied..text.floor_char_boundary(start)]);
            masked.push_str(REDACTED);
        }
        copied = copied.max(text.ceil_char_boundary(end));
    }
    masked.push_str(text.get(copied..length).unwrap_or_default());
    Cow::Owned(masked)
}

/// The start and end of each secret, in any order and possibly overlapping.
fn find_secrets(text: &str) -> Vec<(usize, usize)> {
    let mut secrets = Vec::new();
    let is_word = |character: char| character.is_ascii_alphanumeric() || "_-.".contains(character);
    for word in text.split(|character| !is_word(character)).filter(|word| !word.is_empty()) {
        let Some(Range { start, end }) = text.substr_range(word) else { continue };
        secrets.extend(token_start(word).map(|offset| (start + offset, end)));
        if end < text.len() && is_secret_name(word) {
            secrets.extend(assigned_value(text, end, word.starts_with('-')));
        }
    }
    // Every context has one of these, and most arguments do not: they are spared the compilation.
    if text.contains([' ', '\t', '@', ':', '=']) || text.contains("hooks.slack") {
        for found in CONTEXT_PATTERN.captures_iter(text.as_bytes()) {
            secrets.extend(found.iter().skip(1).flatten().map(|part| (part.start(), part.end())));
        }
    }
    secrets
}

fn token_start(word: &str) -> Option<usize> {
    if word.len() <= MIN_TOKEN_BYTES {
        return None;
    }
    let after_separators = word.match_indices(['_', '-', '.']).map(|(at, _)| at + 1);
    std::iter::once(0).chain(after_separators).find(|&at| {
        let tail = |prefix: &&str| word[at..].strip_prefix(prefix);
        TOKEN_PREFIXES.iter().filter_map(tail).any(|tail| tail.len() >= MIN_TOKEN_BYTES)
    })
}

/// The value after the name that ends at `from`. Only a flag's may follow after a mere space.
fn assigned_value(text: &str, from: usize, is_flag: bool) -> Option<(usize, usize)> {
    let found = ASSIGNMENT_PATTERN.captures(&text.as_bytes()[from..])?;
    let (separator, value) = (found.get(1)?, found.get(2)?);
    let is_assigned = is_flag || !separator.as_bytes().trim_ascii().is_empty();
    is_assigned.then(|| (from + value.start(), from + value.end()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_inside_text_are_masked() {
        let token = "A1b2C3d4E5f6G7h8I9j0";
        for (text, expected) in [
            ("curl -H 'Authorization: Bearer abc' x", "curl -H 'Authorization: [redacted]' x"),
            (&format!("use Bearer {token} here"), "use Bearer [redacted] here"),
            (&format!("ghp_{token}"), "[redacted]"),
            (&format!("a=sk-{token}, b=x_AKIA{token}"), "a=[redacted], b=x_[redacted]"),
            (&format!("eyJ{token}.eyJhIjoxfQ.c2ln ok"), "[redacted] ok"),
            ("postgres://app:p@ss@db/x", "postgres://[redacted]@db/x"),
            ("https://h/?access_token=abc&page=2", "https://h/?access_token=[redacted]&page=2"),
            ("Cookie: a=b; sid=abc\nAccept: */*", "Cookie: [redacted]\nAccept: */*"),
            ("https://h/?key=abc&q=1", "https://h/?key=[redacted]&q=1"),
            ("dbPass => abc, userPwd := abc", "dbPass => [redacted] userPwd := [redacted]"),
            ("DB_PASS=hunter2 make", "DB_PASS=[redacted] make"),
            ("login --password 'a b' --user me", "login --password [redacted] --user me"),
            ("curl -u me:hunter2 x", "curl -u me:[redacted] x"),
            (r#"{"apiKey": "a\"b", "n": 1}"#, r#"{"apiKey": [redacted], "n": 1}"#),
            (r#"-d "{\"token\":\"a b\"}" x"#, r#"-d "{\"token\":[redacted]}" x"#),
            ("-----BEGIN EC PRIVATE KEY-----\nMHc", "-----BEGIN EC PRIVATE KEY-----[redacted]"),
        ] {
            assert_eq!(mask(text), expected);
        }
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        for text in [
            "/srv/app/task-list-for-the-next-quarter.md",
            "reset the password for é@example.com",
            "https://example.com/a/b?author=me",
            "src/session.rs",
        ] {
            assert_eq!(mask(text), text);
        }
    }

    #[test]
    fn a_token_across_the_cut_is_masked() {
        assert_eq!(mask_prefix("see ghp_A1b2C3d4E5f6G7h8I9j0", 12), "see [redacted]");
    }
}
