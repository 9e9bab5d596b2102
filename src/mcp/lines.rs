//! Splits a byte stream at newlines, and at nothing else, in bounded memory.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::salvage::{Salvage, Scanner};

const READ_SIZE: usize = 64 * 1024;
/// More than a pipe or a socket holds, so a writer that has closed its end is within reach.
const READ_AHEAD: usize = 16 * READ_SIZE;

pub enum Line<'a> {
    /// A line with its line end.
    Whole(&'a [u8]),
    /// What could be learnt from a line past the limit, which was not kept.
    TooLong(Vec<Salvage>),
}

pub struct LineReader<R> {
    source: R,
    limit: usize,
    buffer: Vec<u8>,
    /// How many bytes at the start of `buffer` the last call handed out.
    consumed: usize,
    /// How many bytes after those are known to hold no newline.
    searched: usize,
    has_ended: bool,
    /// Set while the rest of a line past the limit goes by.
    skipping: Option<Scanner>,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(source: R, limit: usize) -> Self {
        Self {
            source,
            limit,
            buffer: Vec::new(),
            consumed: 0,
            searched: 0,
            has_ended: false,
            skipping: None,
        }
    }

    /// The lines that have arrived together, or `None` at the end of input.
    pub async fn next(&mut self) -> io::Result<Option<Vec<Line<'_>>>> {
        self.discard_consumed();
        loop {
            if let Some(last) = memchr::memrchr(b'\n', &self.buffer[self.searched..]) {
                self.consumed = std::mem::take(&mut self.searched) + last + 1;
                return Ok(Some(self.split()));
            }
            if !self.buffer.is_empty()
                && (self.skipping.is_some() || self.buffer.len() > self.limit)
            {
                self.skipping.get_or_insert_default().feed(&self.buffer);
                self.buffer.clear();
            }
            self.searched = self.buffer.len();
            if !self.has_ended {
                self.fill().await?;
            } else if self.buffer.is_empty() && self.skipping.is_none() {
                return Ok(None);
            } else {
                self.buffer.push(b'\n');
            }
        }
    }

    /// Reads a bounded way ahead, and resolves if the input ends there.
    pub async fn end_is_near(&mut self) {
        self.discard_consumed();
        while !self.has_ended {
            if self.buffer.len() >= READ_AHEAD {
                std::future::pending::<()>().await;
            }
            if self.fill().await.is_err() {
                self.has_ended = true;
            }
        }
    }

    async fn fill(&mut self) -> io::Result<()> {
        self.buffer.reserve(READ_SIZE);
        let mut source = (&mut self.source).take(READ_SIZE as u64);
        self.has_ended = source.read_buf(&mut self.buffer).await? == 0;
        Ok(())
    }

    fn discard_consumed(&mut self) {
        if self.consumed > 0 {
            self.buffer.drain(..std::mem::take(&mut self.consumed));
            // One huge message should not cost its memory for the rest of the session.
            self.buffer.shrink_to(64 * READ_SIZE);
        }
    }

    fn split(&mut self) -> Vec<Line<'_>> {
        let mut lines = Vec::new();
        let mut start = 0;
        for newline in memchr::memchr_iter(b'\n', &self.buffer[..self.consumed]) {
            let line = &self.buffer[start..=newline];
            start = newline + 1;
            if self.skipping.is_some() || line.len() - 1 > self.limit {
                let mut scanner = self.skipping.take().unwrap_or_default();
                scanner.feed(line);
                lines.push(Line::TooLong(scanner.finish()));
            } else if !line.trim_ascii_start().is_empty() {
                lines.push(Line::Whole(line));
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read_all(input: &[u8], limit: usize) -> Vec<String> {
        let mut reader = LineReader::new(input, limit);
        let mut seen = Vec::new();
        while let Some(lines) = reader.next().await.unwrap() {
            seen.extend(lines.into_iter().map(|line| match line {
                Line::Whole(bytes) => String::from_utf8(bytes.to_vec()).unwrap(),
                Line::TooLong(salvage) => format!("too long: {}", salvage[0].id.as_ref().unwrap()),
            }));
        }
        seen
    }

    #[tokio::test]
    async fn only_the_newline_byte_ends_a_line() {
        let seen = read_all("a\u{2028}b\r\n\n \r\nc\rd\nlast".as_bytes(), 100).await;
        assert_eq!(seen, ["a\u{2028}b\r\n", "c\rd\n", "last\n"]);
    }

    #[tokio::test]
    async fn a_line_past_the_limit_gives_up_its_id_and_the_next_line_is_read() {
        for padding in [100, READ_SIZE, 5 * READ_SIZE] {
            let input = format!("{{\"result\":\"{}\",\"id\":7}}\n{{}}\n", "x".repeat(padding));
            assert_eq!(read_all(input.as_bytes(), 50).await, ["too long: 7", "{}\n"]);
        }
    }

    #[tokio::test]
    async fn a_line_of_exactly_the_limit_passes() {
        assert_eq!(
            read_all(b"{\"id\":1}\n{\"id\":12}\n", 8).await,
            ["{\"id\":1}\n", "too long: 12"]
        );
    }
}
