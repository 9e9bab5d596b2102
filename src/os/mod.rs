//! Files, processes, signals and standard streams: all that differs between platforms.

pub mod files;
pub mod process;
pub mod stdio;

use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::signal::unix::{SignalKind, signal};

/// Where this user's programs keep their state, if the user has a home.
pub fn state_folder() -> Option<PathBuf> {
    // The XDG specification says to ignore a relative value.
    let configured = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    configured
        .filter(|folder| folder.is_absolute())
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
}

/// Starts catching the signals that ask a program to end. The future resolves at the first.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// Locks a mutex even if a thread has panicked holding it, so that the last records are still written.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Bytes from the system's generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a random number generator");
    bytes
}
