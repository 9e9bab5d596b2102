//! Standard error, written by a thread of its own, so that a reader that stalls never stalls a call.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::os::locked;
use crate::records::NOTICE_PREFIX;

/// How much of our own output may wait for the reader. Past it, lines are dropped and counted.
const MAX_OWN_BYTES: usize = 3 << 20;
/// The same for the server's. It is counted apart, so that our lines never hold up the server.
const MAX_RELAYED_BYTES: usize = 1 << 20;
/// How long the end of a session waits for a slow reader.
const CLOSE_TIME_LIMIT: Duration = Duration::from_secs(1);
/// A reader that takes nothing for this long has stalled.
const STALL: Duration = Duration::from_millis(250);
/// The pause between writes. Under load it spares each call the cost of waking this thread.
const GATHER: Duration = Duration::from_millis(2);

#[derive(Clone)]
pub(super) struct Diagnostics {
    shared: Arc<(Mutex<Queue>, Condvar)>,
    verbose: bool,
}

struct Queue {
    bytes: Vec<u8>,
    /// What is queued or being written.
    backlog: usize,
    /// The server's part of `bytes`, and of the piece being written.
    relayed_queued: usize,
    relayed_taken: usize,
    dropped: usize,
    /// Whether the server left a line unfinished.
    is_mid_line: bool,
    is_writer_asleep: bool,
    is_closed: bool,
    progress: Instant,
}

impl Diagnostics {
    pub fn start(verbose: bool) -> io::Result<Self> {
        let queue = Queue {
            bytes: Vec::new(),
            backlog: 0,
            relayed_queued: 0,
            relayed_taken: 0,
            dropped: 0,
            is_mid_line: false,
            is_writer_asleep: false,
            is_closed: false,
            progress: Instant::now(),
        };
        let diagnostics = Self { shared: Arc::new((Mutex::new(queue), Condvar::new())), verbose };
        let writer = diagnostics.clone();
        std::thread::Builder::new().name("stderr".into()).spawn(move || writer.write_all())?;
        Ok(diagnostics)
    }

    /// Whole lines of our own.
    pub fn lines(&self, lines: &[u8]) {
        self.push(lines, true);
    }

    pub fn notice(&self, message: impl Display) {
        let message = message.to_string().replace(char::is_control, " ");
        self.lines(format!("{NOTICE_PREFIX}{message}\n").as_bytes());
    }

    pub fn debug(&self, message: impl Display) {
        if self.verbose {
            self.notice(format_args!("debug: {message}"));
        }
    }

    /// Passes on the server's standard error. A slow reader slows the server, as it would without
    /// us, and only a stalled one loses output.
    pub async fn relay(&self, bytes: &[u8]) {
        while self.is_draining(|queue| queue.relayed() >= MAX_RELAYED_BYTES) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        self.push(bytes, false);
    }

    /// Waits until all is written, unless the reader is slow.
    pub fn close(&self) {
        self.queue().is_closed = true;
        self.shared.1.notify_one();
        let started = Instant::now();
        while self.is_draining(|queue| queue.backlog > 0) && started.elapsed() < CLOSE_TIME_LIMIT {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    fn is_draining(&self, is_behind: impl Fn(&Queue) -> bool) -> bool {
        let queue = self.queue();
        is_behind(&queue) && queue.progress.elapsed() < STALL
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        locked(&self.shared.0)
    }

    fn push(&self, bytes: &[u8], is_own: bool) {
        let mut queue = self.queue();
        let has_room = if is_own {
            queue.backlog.saturating_sub(queue.relayed()) + bytes.len() <= MAX_OWN_BYTES
        } else {
            queue.relayed() < MAX_RELAYED_BYTES
        };
        if !has_room {
            queue.dropped += bytes.len();
            return;
        }
        queue.append(bytes, is_own);
        let must_wake = std::mem::take(&mut queue.is_writer_asleep);
        drop(queue);
        if must_wake {
            self.shared.1.notify_one();
        }
    }

    fn write_all(&self) {
        let mut taken = Vec::new();
        while self.take(&mut taken) {
            let mut rest = &taken[..];
            while !rest.is_empty() {
                // Small pieces, so that a slow reader shows as progress.
                let written = match io::stderr().write(&rest[..rest.len().min(16 * 1024)]) {
                    Ok(written) => written,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    // A parent that shares the stream may have made it non-blocking.
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        std::thread::sleep(GATHER);
                        continue;
                    }
                    Err(_) => rest.len(),
                };
                rest = &rest[written..];
                let mut queue = self.queue();
                queue.backlog -= written;
                queue.progress = Instant::now();
            }
            taken.clear();
            std::thread::sleep(GATHER);
        }
    }

    /// Waits for something to write. Returns false when there will be no more.
    fn take(&self, taken: &mut Vec<u8>) -> bool {
        let mut queue = self.queue();
        queue.relayed_taken = 0;
        if let dropped @ 1.. = std::mem::take(&mut queue.dropped) {
            let notice = format!(
                "{NOTICE_PREFIX}Warning: {dropped} bytes were dropped here because nothing read \
                 them. The records are not affected.\n"
            );
            queue.append(notice.as_bytes(), true);
        }
        while queue.bytes.is_empty() && !queue.is_closed {
            queue.is_writer_asleep = true;
            queue = self.shared.1.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
        std::mem::swap(&mut queue.bytes, taken);
        queue.relayed_taken = std::mem::take(&mut queue.relayed_queued);
        !taken.is_empty()
    }
}

impl Queue {
    fn relayed(&self) -> usize {
        self.relayed_queued + self.relayed_taken
    }

    fn append(&mut self, bytes: &[u8], is_own: bool) {
        self.relayed_queued += if is_own { 0 } else { bytes.len() };
        if self.backlog == 0 {
            self.progress = Instant::now();
        }
        let line_end: &[u8] = if is_own && self.is_mid_line { b"\n" } else { b"" };
        self.bytes.extend_from_slice(line_end);
        self.bytes.extend_from_slice(bytes);
        self.backlog += line_end.len() + bytes.len();
        self.is_mid_line = !bytes.ends_with(b"\n");
    }
}
