//! Strict JSON, read in place.
//!
//! A general parser settles exactly the questions that matter here: it keeps one of two repeated
//! keys, rounds large integers, and rejects half a surrogate pair that a JavaScript client may
//! honestly send. This reader keeps the text, so that it can be judged, hashed and forwarded as
//! it came.

mod canonical;
mod parse;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use canonical::write_string;

/// The deepest nesting that is read. It bounds the stack of whatever walks a document.
pub const MAX_DEPTH: usize = 1024;

/// One JSON text whose syntax has been checked.
pub struct Document<'a> {
    text: &'a str,
    /// Every value and member name, in the order of the text.
    nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
struct Node {
    start: u32,
    end: u32,
    /// The index of the first node that is not inside this one.
    after: u32,
}

/// Why a text cannot be read in exactly one way.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not valid JSON: {problem} at byte {offset}")]
    Syntax { problem: &'static str, offset: usize },
    #[error("the key {0:?} is repeated")]
    RepeatedKey(String),
    #[error("it is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
}

impl<'a> Document<'a> {
    /// Checks the syntax, but not whether a key is repeated.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        parse::document(bytes)
    }

    /// Checks the syntax, and that the text has a canonical form.
    pub fn parse_strict(bytes: &'a [u8]) -> Result<Self, Error> {
        let document = Self::parse(bytes)?;
        document.check_keys()?;
        Ok(document)
    }

    pub fn root(&self) -> Value<'_> {
        self.value(0)
    }

    fn check_keys(&self) -> Result<(), Error> {
        let mut names = Vec::new();
        for value in (0..self.nodes.len()).map(|index| self.value(index)) {
            if value.kind() != Kind::Object {
                continue;
            }
            names.clear();
            names.extend(value.members().map(|(name, _)| name.text()));
            names.sort_unstable();
            if let Some([name, _]) = names.array_windows().find(|[a, b]| a == b) {
                return Err(Error::RepeatedKey(name.chars().take(80).collect()));
            }
        }
        Ok(())
    }

    fn value(&self, index: usize) -> Value<'_> {
        Value { text: self.text, nodes: &self.nodes, index }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// A value inside a [`Document`].
#[derive(Clone, Copy)]
pub struct Value<'a> {
    text: &'a str,
    nodes: &'a [Node],
    index: usize,
}

impl<'a> Value<'a> {
    /// The empty object.
    pub const EMPTY: Value<'static> =
        Value { text: "{}", nodes: &[Node { start: 0, end: 2, after: 1 }], index: 0 };

    /// The value exactly as it was written.
    pub fn raw(self) -> &'a str {
        let node = self.nodes[self.index];
        &self.text[node.start as usize..node.end as usize]
    }

    pub fn kind(self) -> Kind {
        match self.text.as_bytes()[self.nodes[self.index].start as usize] {
            b'n' => Kind::Null,
            b't' | b'f' => Kind::Bool,
            b'"' => Kind::String,
            b'[' => Kind::Array,
            b'{' => Kind::Object,
            _ => Kind::Number,
        }
    }

    pub fn is_true(self) -> bool {
        self.raw() == "true"
    }

    /// By value, not by spelling: a signature over `5` also holds for `5.0`.
    pub fn as_u64(self) -> Option<u64> {
        (self.kind() == Kind::Number).then(|| self.canonical().parse().ok())?
    }

    /// A string's text. Half a surrogate pair becomes U+FFFD.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        (self.kind() == Kind::String).then(|| self.text())
    }

    /// Like [`Self::as_str`], for a value known to be a string, such as a member's name.
    pub fn text(self) -> Cow<'a, str> {
        self.text_prefix(usize::MAX)
    }

    /// The start of a string: all of it, or about `bytes` bytes. The rest is not decoded.
    pub fn text_prefix(self, bytes: usize) -> Cow<'a, str> {
        let inner = self.between_quotes();
        let prefix = &inner[..inner.floor_char_boundary(bytes)];
        if !prefix.contains('\\') {
            return Cow::Borrowed(prefix);
        }
        let mut text = String::with_capacity(prefix.len());
        let mut rest = inner;
        while !rest.is_empty() && text.len() < bytes {
            let (plain, escape, tail) = split_escape(rest);
            text.push_str(&plain[..plain.ceil_char_boundary(bytes - text.len())]);
            if text.len() < bytes {
                text.extend(escape.map(|escape| escape.unwrap_or(char::REPLACEMENT_CHARACTER)));
            }
            rest = tail;
        }
        Cow::Owned(text)
    }

    /// An array's elements; nothing for any other value.
    pub fn items(self) -> impl Iterator<Item = Value<'a>> {
        self.children(Kind::Array)
    }

    /// An object's names and values; nothing for any other value.
    pub fn members(self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        let mut children = self.children(Kind::Object);
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    pub fn get(self, name: &str) -> Option<Value<'a>> {
        self.members().find(|(key, _)| key.text() == name).map(|(_, value)| value)
    }

    pub fn get_str(self, name: &str) -> Option<Cow<'a, str>> {
        self.get(name)?.as_str()
    }

    fn between_quotes(self) -> &'a str {
        let raw = self.raw();
        &raw[1..raw.len() - 1]
    }

    fn children(self, parent: Kind) -> impl Iterator<Item = Value<'a>> {
        let end = if self.kind() == parent { self.nodes[self.index].after as usize } else { 0 };
        let mut next = self.index + 1;
        std::iter::from_fn(move || {
            let child = (next < end).then_some(Value { index: next, ..self })?;
            next = self.nodes[next].after as usize;
            Some(child)
        })
    }
}

/// Splits the inside of a checked string at its first escape: the text before, what the escape
/// means (`Err` for half a surrogate pair), and the text after.
fn split_escape(text: &str) -> (&str, Option<Result<char, u16>>, &str) {
    let Some(at) = memchr::memchr(b'\\', text.as_bytes()) else {
        return (text, None, "");
    };
    let (plain, escape) = text.split_at(at);
    let (meaning, length) = match escape.as_bytes()[1] {
        b'b' => (Ok('\u{8}'), 2),
        b'f' => (Ok('\u{c}'), 2),
        b'n' => (Ok('\n'), 2),
        b'r' => (Ok('\r'), 2),
        b't' => (Ok('\t'), 2),
        b'u' => {
            let unit = |from: usize| {
                let digits = escape.get(from..from + 6)?.strip_prefix("\\u")?;
                u16::from_str_radix(digits, 16).ok()
            };
            match char::decode_utf16([0, 6].into_iter().map_while(unit)).next() {
                Some(Ok(character)) => (Ok(character), 6 * character.len_utf16()),
                _ => (Err(unit(0).unwrap_or_default()), 6),
            }
        }
        itself => (Ok(char::from(itself)), 2),
    };
    (plain, Some(meaning), &escape[length..])
}
