//! Moves bytes between the pipes and the session. Each direction reads only when it has written
//! what it had, so a slow reader slows its writer and nothing piles up.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Notify, SetOnce};

use super::session::Session;
use crate::mcp::LineReader;
use crate::os::locked;
use crate::os::stdio::{Input, Output};
use crate::serve::Gateway;

/// How long an unfinished line of the server's standard error is held back, so that none of our
/// lines lands inside it.
const LINE_WAIT: Duration = Duration::from_millis(50);
const CHUNK_BYTES: usize = 64 * 1024;

pub(super) struct Pumps {
    gateway: Arc<Gateway>,
    session: Mutex<Session>,
    client: tokio::sync::Mutex<Writer>,
    /// There is something for the server that did not come from the client.
    for_server: Notify,
    /// The client has closed its end, or the server has closed its own.
    pub input_ended: SetOnce<()>,
    pub server_spoke: SetOnce<()>,
    /// The server has closed its output, or the client has stopped reading ours.
    pub output_ended: SetOnce<()>,
    /// Nothing more can come from the server, even if some process still holds its pipes.
    pub server_gone: SetOnce<()>,
}

/// Remembers how far it got, so that a cancelled write never leaves half a message.
struct Writer {
    sink: Output,
    bytes: Vec<u8>,
    written: usize,
}

impl Writer {
    fn new(sink: Output) -> Self {
        Self { sink, bytes: Vec::new(), written: 0 }
    }

    /// Writes until `refill`, which is handed an empty buffer to swap, has no more.
    async fn drain(&mut self, mut refill: impl FnMut(&mut Vec<u8>)) -> io::Result<()> {
        loop {
            if self.written == self.bytes.len() {
                self.discard();
                refill(&mut self.bytes);
                if self.bytes.is_empty() {
                    return self.sink.flush().await;
                }
            }
            match self.sink.write(&self.bytes[self.written..]).await {
                Ok(written @ 1..) => self.written += written,
                failed => {
                    self.discard();
                    return failed.and(Err(io::ErrorKind::WriteZero.into()));
                }
            }
        }
    }

    fn discard(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(64 * CHUNK_BYTES);
        self.written = 0;
    }
}

impl Pumps {
    pub fn new(gateway: Arc<Gateway>, client: Output) -> Self {
        Self {
            session: Mutex::new(Session::new(gateway.clone())),
            gateway,
            client: tokio::sync::Mutex::new(Writer::new(client)),
            for_server: Notify::new(),
            input_ended: SetOnce::new(),
            server_spoke: SetOnce::new(),
            output_ended: SetOnce::new(),
            server_gone: SetOnce::new(),
        }
    }

    pub fn session(&self) -> MutexGuard<'_, Session> {
        locked(&self.session)
    }

    /// Ends at the end of the client's input, or when the server takes no more. Either way the
    /// server's input is then closed.
    pub async fn client_to_server(self: Arc<Self>, client: Input, server: Output) {
        let mut lines = LineReader::new(client, self.gateway.options.max_message_bytes);
        let mut server = Writer::new(server);
        loop {
            tokio::select! {
                biased;
                () = self.for_server.notified() => {}
                read = lines.next() => match read {
                    Ok(Some(lines)) => self.session().client_sent(lines),
                    Ok(None) | Err(_) => break,
                },
            }
            let written = tokio::select! {
                biased;
                written = server.drain(|empty| std::mem::swap(empty, &mut self.session().to_server)) => written,
                // A server that does not read must not hide that the client has gone.
                never = async {
                    lines.end_is_near().await;
                    let _ = self.input_ended.set(());
                    std::future::pending().await
                } => never,
            };
            if written.is_err() {
                break;
            }
            if !self.session().to_client.is_empty() {
                self.reply().await;
            }
            self.gateway.record_outcomes();
        }
        let _ = self.input_ended.set(());
    }

    pub async fn server_to_client(self: Arc<Self>, server: impl AsyncRead + Unpin) {
        let mut lines = LineReader::new(server, self.gateway.options.max_message_bytes);
        while let Some(Ok(Some(lines))) = self.until_server_is_gone(lines.next()).await {
            let _ = self.server_spoke.set(());
            {
                let mut session = self.session();
                session.server_sent(lines);
                // Writing to the server from here could deadlock with the server writing to us.
                if !session.to_server.is_empty() {
                    self.for_server.notify_one();
                }
            }
            self.reply().await;
            self.gateway.record_outcomes();
        }
        let _ = self.output_ended.set(());
    }

    /// Gives each open call its outcome at once, and leaves its error for [`Self::reply`].
    pub fn server_ended(&self, how: &str) {
        self.session().server_ended(how);
        self.gateway.record_outcomes();
    }

    pub fn is_writing_to_client(&self) -> bool {
        self.client.try_lock().is_err()
    }

    /// Sends what is waiting for the client.
    pub async fn reply(&self) {
        let mut client = self.client.lock().await;
        if client.drain(|empty| std::mem::swap(empty, &mut self.session().to_client)).await.is_err()
        {
            let _ = self.output_ended.set(());
        }
    }

    pub async fn relay_stderr(self: Arc<Self>, mut stderr: impl AsyncRead + Unpin) {
        let mut held = Vec::new();
        loop {
            let patience = if held.is_empty() { Duration::MAX } else { LINE_WAIT };
            held.reserve(CHUNK_BYTES);
            let read = tokio::time::timeout(patience, stderr.read_buf(&mut held));
            let ready = match self.until_server_is_gone(read).await {
                Some(Ok(Ok(1..))) if let Some(newline) = memchr::memrchr(b'\n', &held) => {
                    newline + 1
                }
                Some(Ok(Ok(1..))) if held.len() < CHUNK_BYTES => 0,
                Some(Ok(Ok(1..)) | Err(_)) => held.len(),
                Some(Ok(_)) | None => break,
            };
            if ready > 0 {
                self.gateway.diagnostics.relay(&held[..ready]).await;
                held.drain(..ready);
            }
        }
        if !held.is_empty() {
            self.gateway.diagnostics.relay(&held).await;
        }
    }

    /// What is already in the pipe is still read.
    async fn until_server_is_gone<T>(&self, read: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            value = read => Some(value),
            _ = self.server_gone.wait() => None,
        }
    }
}
