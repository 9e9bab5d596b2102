//! Picks a few members out of a message that cannot be parsed or kept, so that its refusal can be
//! answered under the right id and recorded under the right tool. Nothing is ever allowed on the
//! strength of what is found here.

use super::message::{Id, MAX_NAME_BYTES};
use crate::json::{Document, Value};

#[derive(Default)]
pub struct Salvage {
    pub id: Option<Id>,
    pub method: Option<String>,
    /// `params.name`
    pub name: Option<String>,
    /// Whether it has a `result` or an `error`.
    pub is_reply: bool,
}

impl Salvage {
    pub fn of(message: &[u8]) -> Self {
        let mut scanner = Scanner::default();
        scanner.feed(message);
        scanner.finish()
    }
}

#[derive(Default)]
pub(super) struct Scanner {
    found: Salvage,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The scalar being read. One that is cut short fails to parse, and so is passed over.
    token: Vec<u8>,
    /// The current member's name in the envelope, and one level down.
    keys: [String; 2],
}

impl Scanner {
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                self.keep(byte);
                continue;
            }
            match byte {
                b':' => self.end_key(),
                b',' => self.end_value(),
                b'{' | b'[' => {
                    self.token.clear();
                    self.depth += 1;
                }
                b'}' | b']' => {
                    self.end_value();
                    self.depth = self.depth.saturating_sub(1);
                }
                _ => {
                    self.in_string = byte == b'"';
                    self.keep(byte);
                }
            }
        }
    }

    pub(super) fn finish(mut self) -> Salvage {
        self.end_value();
        self.found
    }

    fn keep(&mut self, byte: u8) {
        if self.depth <= self.keys.len() && self.token.len() < MAX_NAME_BYTES + 2 {
            self.token.push(byte);
        }
    }

    fn take_token<T>(&mut self, read: impl FnOnce(Value<'_>) -> Option<T>) -> Option<T> {
        let value = Document::parse(&self.token).ok().and_then(|token| read(token.root()));
        self.token.clear();
        value
    }

    fn take_text(&mut self) -> Option<String> {
        self.take_token(|token| Some(token.as_str()?.into_owned()))
    }

    fn end_key(&mut self) {
        if let 1..=2 = self.depth {
            self.keys[self.depth - 1] = self.take_text().unwrap_or_default();
            self.found.is_reply |= matches!(self.keys[0].as_str(), "result" | "error");
        }
    }

    fn end_value(&mut self) {
        match (self.depth, self.keys[0].as_str(), self.keys[1].as_str()) {
            (1, "id", _) => self.found.id = self.take_token(Id::read),
            (1, "method", _) => self.found.method = self.take_text(),
            (2, "params", "name") => self.found.name = self.take_text(),
            _ => self.token.clear(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_found_in_broken_messages_and_only_at_their_own_depth() {
        for (text, id, method, name) in [
            (
                r#"{"id":1,"method":"m","params":{"name":"t","arguments":{"name":NaN,"id":9}}}"#,
                Some("1"),
                Some("m"),
                Some("t"),
            ),
            (
                r#"{"result":{"id":2,"s":"\\\",\"id\":3"}, "id" : "a}" }"#,
                Some("\"a}\""),
                None,
                None,
            ),
            (r#"{"method":"m","id":4"#, Some("4"), Some("m"), None),
            (r#"{"id":null,"method":["m"],"other":{"name":"t"}}"#, None, None, None),
            ("Listening on stdio", None, None, None),
        ] {
            let found = Salvage::of(text.as_bytes());
            assert_eq!(found.id.map(|id| id.to_string()).as_deref(), id, "{text}");
            assert_eq!(found.method.as_deref(), method, "{text}");
            assert_eq!(found.name.as_deref(), name, "{text}");
        }
    }
}
