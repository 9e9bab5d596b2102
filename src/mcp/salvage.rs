//! Picks a few members out of a message that cannot be parsed or kept, so that its refusal can be
//! answered under the right id and recorded under the right tool. Nothing is ever allowed on the
//! strength of what is found here.

use super::MAX_BATCH;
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
    /// One for a message, one for each element of a batch, and none for any other line.
    pub fn of(line: &[u8]) -> Vec<Self> {
        let mut scanner = Scanner::default();
        scanner.feed(line);
        scanner.finish()
    }
}

#[derive(Default)]
pub(super) struct Scanner {
    done: Vec<Salvage>,
    found: Salvage,
    /// Counted from the envelope, so 0 is outside any message.
    depth: usize,
    is_batch: bool,
    is_over: bool,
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
            if self.is_over {
                return;
            } else if self.depth == 0 {
                self.between_messages(byte);
            } else if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                self.keep(byte);
            } else {
                self.in_message(byte);
            }
        }
    }

    pub(super) fn finish(mut self) -> Vec<Salvage> {
        if self.depth > 0 {
            self.end_value();
            self.done.push(self.found);
        }
        self.done
    }

    /// A log line that quotes a message, or a piece of some arguments, is not a message.
    fn between_messages(&mut self, byte: u8) {
        match byte {
            b'{' => self.depth = 1,
            b'[' if !self.is_batch => self.is_batch = true,
            // Space, a comma between elements, or a byte-order mark.
            b' ' | b'\t' | b'\r' | b',' | 0xef | 0xbb | 0xbf => {}
            _ => self.is_over = true,
        }
    }

    fn in_message(&mut self, byte: u8) {
        match byte {
            b':' => self.end_key(),
            b',' => self.end_value(),
            b'{' | b'[' => {
                self.token.clear();
                self.depth += 1;
            }
            b'}' | b']' => {
                self.end_value();
                self.depth -= 1;
                if self.depth == 0 {
                    self.done.push(std::mem::take(&mut self.found));
                    self.keys = Default::default();
                    self.is_over = !self.is_batch || self.done.len() == MAX_BATCH;
                }
            }
            _ => {
                self.in_string = byte == b'"';
                self.keep(byte);
            }
        }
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
        ] {
            let found = Salvage::of(text.as_bytes()).remove(0);
            assert_eq!(found.id.map(|id| id.to_string()).as_deref(), id, "{text}");
            assert_eq!(found.method.as_deref(), method, "{text}");
            assert_eq!(found.name.as_deref(), name, "{text}");
        }
    }

    #[test]
    fn a_batch_gives_each_id_and_what_is_no_message_gives_none() {
        let ids = |text: &str| -> Vec<_> {
            Salvage::of(text.as_bytes())
                .into_iter()
                .map(|one| one.id.unwrap().to_string())
                .collect()
        };
        assert_eq!(ids(r#"[{"id":1,"result":[{"id":9}]}, {"result":NaN,"id":2}]"#), ["1", "2"]);
        for text in ["Listening", r#"[INFO] {"id":1}"#, r#""arguments":{"id":1}}}"#] {
            assert!(ids(text).is_empty(), "{text}");
        }
    }
}
