//! The thread that flushes what was written, soon after, and then signs a new head.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// With the flush itself, this keeps the promise of 100 ms.
const DELAY: Duration = Duration::from_millis(80);

pub(super) struct Keeper {
    /// Set from the first write until the flush begins, so that only that write wakes the thread.
    is_due: Arc<AtomicBool>,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Keeper {
    pub fn start(flush: impl Fn() + Send + 'static) -> io::Result<Self> {
        let is_due = Arc::new(AtomicBool::new(false));
        let (wake, woken) = mpsc::channel();
        let thread = thread::Builder::new().name("journal".into()).spawn({
            let is_due = is_due.clone();
            move || keep(&woken, &is_due, flush)
        })?;
        Ok(Self { is_due, running: Some((wake, thread)) })
    }

    pub fn note_write(&self) {
        if !self.is_due.swap(true, Ordering::SeqCst)
            && let Some((wake, _)) = &self.running
        {
            let _ = wake.send(());
        }
    }
}

fn keep(woken: &Receiver<()>, is_due: &AtomicBool, flush: impl Fn()) {
    while woken.recv().is_ok() {
        // Nothing is sent while a flush is due, so this ends early only when the journal closes.
        let _: Result<(), RecvTimeoutError> = woken.recv_timeout(DELAY);
        is_due.store(false, Ordering::SeqCst);
        flush();
    }
}

impl Drop for Keeper {
    /// Waits for the last flush.
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.running.take() {
            drop(wake);
            let _ = thread.join();
        }
    }
}
