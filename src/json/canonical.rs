//! The canonical form of RFC 8785 (JCS), which is what gets signed and hashed.
//!
//! Two inputs that the RFC leaves out keep their identity here: an integer beyond 2^53 keeps its
//! digits, and half a surrogate pair keeps its escape. Rounding or replacing them would give two
//! different texts one digest.

use std::fmt::Write;

use super::{Kind, Value, split_escape};

const MAX_EXACT_INTEGER: f64 = 9_007_199_254_740_991.0;

impl Value<'_> {
    /// The document must come from [`super::Document::parse_strict`], or have no repeated key.
    pub fn canonical(self) -> String {
        self.canonical_without(None)
    }

    /// The canonical form of an object that lacks the member `omitted`.
    pub fn canonical_without(self, omitted: Option<&str>) -> String {
        let mut out = String::with_capacity(self.raw().len());
        self.write_canonical(omitted, &mut out);
        out
    }

    fn write_canonical(self, omitted: Option<&str>, out: &mut String) {
        match self.kind() {
            Kind::Null | Kind::Bool => out.push_str(self.raw()),
            Kind::Number => write_number(self.raw(), out),
            Kind::String => respell_string(self.between_quotes(), out),
            Kind::Array => {
                out.push('[');
                for (index, item) in self.items().enumerate() {
                    out.extend((index > 0).then_some(','));
                    item.write_canonical(None, out);
                }
                out.push(']');
            }
            Kind::Object => {
                let mut members: Vec<_> = self
                    .members()
                    .map(|(name, value)| (name.text(), name, value))
                    .filter(|(text, ..)| Some(text.as_ref()) != omitted)
                    .collect();
                members.sort_unstable_by(|a, b| a.0.encode_utf16().cmp(b.0.encode_utf16()));
                out.push('{');
                for (index, (_, name, value)) in members.into_iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    name.write_canonical(None, out);
                    out.push(':');
                    value.write_canonical(None, out);
                }
                out.push('}');
            }
        }
    }
}

fn write_number(literal: &str, out: &mut String) {
    let number: f64 = literal.parse().unwrap_or(f64::INFINITY);
    let is_big_integer = number.abs() > MAX_EXACT_INTEGER && !literal.contains(['.', 'e', 'E']);
    if is_big_integer || number.is_infinite() {
        out.push_str(literal);
    } else {
        out.push_str(ryu_js::Buffer::new().format_finite(number));
    }
}

/// Writes the inside of a checked string with only the escapes that the RFC allows.
fn respell_string(mut rest: &str, out: &mut String) {
    out.push('"');
    // Every other escape is canonical as it stands, and a long text has thousands of them.
    if rest.len() > 256
        && [r"\u", r"\/"]
            .iter()
            .all(|escape| memchr::memmem::find(rest.as_bytes(), escape.as_bytes()).is_none())
    {
        out.push_str(std::mem::take(&mut rest));
    }
    while !rest.is_empty() {
        let (plain, escape, tail) = split_escape(rest);
        out.push_str(plain);
        match escape {
            Some(Ok(character)) => write_character(character, out),
            Some(Err(surrogate)) => write_unit(surrogate, out),
            None => {}
        }
        rest = tail;
    }
    out.push('"');
}

/// Appends `text` as a canonical JSON string.
pub fn write_string(text: &str, out: &mut String) {
    let needs_escape = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
    out.push('"');
    if text.bytes().fold(false, |found, byte| found | needs_escape(byte)) {
        text.chars().for_each(|character| write_character(character, out));
    } else {
        out.push_str(text);
    }
    out.push('"');
}

fn write_character(character: char, out: &mut String) {
    match character {
        '"' => out.push_str("\\\""),
        '\\' => out.push_str("\\\\"),
        '\u{8}' => out.push_str("\\b"),
        '\u{c}' => out.push_str("\\f"),
        '\n' => out.push_str("\\n"),
        '\r' => out.push_str("\\r"),
        '\t' => out.push_str("\\t"),
        ..' ' => write_unit(character as u16, out),
        _ => out.push(character),
    }
}

fn write_unit(unit: u16, out: &mut String) {
    // Writing to a `String` cannot fail.
    let _ = write!(out, "\\u{unit:04x}");
}
