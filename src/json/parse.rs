//! The grammar of RFC 8259.

use super::{Document, Error, MAX_DEPTH, Node};

pub(super) fn document(bytes: &[u8]) -> Result<Document<'_>, Error> {
    if u32::try_from(bytes.len()).is_err() {
        return Err(Error::Syntax { problem: "the text is too long", offset: 0 });
    }
    let text = str::from_utf8(bytes)
        .map_err(|error| Error::Syntax { problem: "invalid UTF-8", offset: error.valid_up_to() })?;
    let mut parser = Parser { bytes, at: 0, nodes: Vec::with_capacity(64), open: Vec::new() };
    parser.run()?;
    Ok(Document { text, nodes: parser.nodes })
}

struct Parser<'a> {
    bytes: &'a [u8],
    at: usize,
    nodes: Vec<Node>,
    /// The nodes of the arrays and objects that have not been closed yet.
    open: Vec<u32>,
}

impl Parser<'_> {
    fn run(&mut self) -> Result<(), Error> {
        let mut just_opened = self.value()?;
        while let Some(&container) = self.open.last() {
            let container = container as usize;
            let is_object = self.bytes[self.nodes[container].start as usize] == b'{';
            if self.token(if is_object { b'}' } else { b']' }) {
                self.open.pop();
                self.nodes[container].end = self.at as u32;
                self.nodes[container].after = self.nodes.len() as u32;
                just_opened = false;
                continue;
            }
            if !just_opened && !self.token(b',') {
                return self.fail("expected a comma or a closing bracket");
            }
            if is_object {
                self.member_name()?;
            }
            just_opened = self.value()?;
        }
        match self.peek_token() {
            None => Ok(()),
            Some(_) => self.fail("more text follows the value"),
        }
    }

    fn member_name(&mut self) -> Result<(), Error> {
        if self.peek_token() != Some(b'"') {
            return self.fail("expected a quoted key");
        }
        self.value()?;
        if self.token(b':') { Ok(()) } else { self.fail("expected a colon") }
    }

    /// Reads a scalar, or the opening of a container, in which case it returns true.
    fn value(&mut self) -> Result<bool, Error> {
        let first = self.peek_token();
        let start = self.at as u32;
        let index = self.nodes.len() as u32;
        match first {
            Some(b'{' | b'[') if self.open.len() == MAX_DEPTH => return Err(Error::TooDeep),
            Some(b'{' | b'[') => {
                self.at += 1;
                self.open.push(index);
            }
            Some(b'"') => self.string()?,
            Some(b'-' | b'0'..=b'9') => self.number()?,
            _ => self.literal()?,
        }
        self.nodes.push(Node { start, end: self.at as u32, after: index + 1 });
        Ok(matches!(first, Some(b'{' | b'[')))
    }

    fn literal(&mut self) -> Result<(), Error> {
        let rest = &self.bytes[self.at..];
        match ["true", "false", "null"].iter().find(|word| rest.starts_with(word.as_bytes())) {
            Some(word) => self.at += word.len(),
            None => return self.fail("expected a value"),
        }
        Ok(())
    }

    fn string(&mut self) -> Result<(), Error> {
        let start = self.at;
        self.at += 1;
        loop {
            let Some(stop) = memchr::memchr2(b'"', b'\\', &self.bytes[self.at..]) else {
                self.at = start;
                return self.fail("the string is not closed");
            };
            self.at += stop;
            self.at += match self.bytes[self.at..] {
                [b'"', ..] => break,
                [_, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [_, b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return self.fail("invalid escape"),
            };
        }
        self.at += 1;
        // No early exit, so that the compiler can vectorise the scan.
        if self.bytes[start..self.at].iter().fold(u8::MAX, |least, &byte| least.min(byte)) < b' ' {
            self.at = start;
            return self.fail("a raw control character in the string");
        }
        Ok(())
    }

    fn number(&mut self) -> Result<(), Error> {
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits()?;
        }
        if self.eat(b".") {
            self.digits()?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), Error> {
        let count = self.bytes[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { self.fail("expected a digit") } else { Ok(()) }
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.bytes.get(self.at).is_some_and(|byte| any_of.contains(byte));
        self.at += usize::from(found);
        found
    }

    fn peek_token(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.bytes.get(self.at) {
            self.at += 1;
        }
        self.bytes.get(self.at).copied()
    }

    fn token(&mut self, wanted: u8) -> bool {
        let found = self.peek_token() == Some(wanted);
        self.at += usize::from(found);
        found
    }

    fn fail<T>(&self, problem: &'static str) -> Result<T, Error> {
        let problem = if self.at == self.bytes.len() { "the text ends early" } else { problem };
        Err(Error::Syntax { problem, offset: self.at })
    }
}
