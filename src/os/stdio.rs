//! Standard input and output for the event loop.
//!
//! Tokio's own `stdin` and `stdout` hand every call to another thread, which costs more than
//! signing a receipt. Pipes and sockets, which is what MCP clients provide, are polled directly.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Puts the streams back into blocking mode when dropped, since other programs may share them.
#[derive(Default)]
pub struct Restore(Vec<(OwnedFd, OFlags)>);

pub fn open() -> io::Result<(Input, Output, Restore)> {
    let mut restore = Restore::default();
    let input: Input = match restore.unblock(io::stdin().as_fd())? {
        Some(stream) => Box::new(pipe::Receiver::from_owned_fd_unchecked(stream)?),
        None => Box::new(tokio::io::stdin()),
    };
    let output: Output = match restore.unblock(io::stdout().as_fd())? {
        Some(stream) => Box::new(pipe::Sender::from_owned_fd_unchecked(stream)?),
        None => Box::new(tokio::io::stdout()),
    };
    Ok((input, output, restore))
}

impl Restore {
    /// A non-blocking copy of `stream`, if it can be polled.
    fn unblock(&mut self, stream: BorrowedFd<'_>) -> io::Result<Option<OwnedFd>> {
        let (this, stderr) = (fstat(stream)?, fstat(io::stderr())?);
        let pollable =
            matches!(FileType::from_raw_mode(this.st_mode), FileType::Fifo | FileType::Socket);
        // After `2>&1` the mode is shared with standard error, whose writer expects to block.
        if !pollable || (this.st_dev, this.st_ino) == (stderr.st_dev, stderr.st_ino) {
            return Ok(None);
        }
        let flags = fcntl_getfl(stream)?;
        self.0.push((stream.try_clone_to_owned()?, flags));
        fcntl_setfl(stream, flags | OFlags::NONBLOCK)?;
        stream.try_clone_to_owned().map(Some)
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        // In reverse, for when both streams are one socket.
        for (stream, flags) in self.0.iter().rev() {
            let _ = fcntl_setfl(stream, *flags);
        }
    }
}
