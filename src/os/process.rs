//! A process group that cannot outlive this process.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// Waits for the end of its input, which comes when we die for any reason, SIGKILL included, and
/// then stops its own group. A parent-death signal would reach only the direct child, and only on
/// Linux, while `npx` and `sh -c` put the real server one level further down.
const WATCHDOG: &str = "trap '' HUP INT TERM; read _; kill -TERM 0; sleep 0.3; kill -KILL 0";

/// Dropping it kills every process in the group.
pub struct ProcessGroup {
    id: Pid,
    /// Leads the group. It is not reaped while we live, so the group's id cannot be reused.
    _watchdog: Child,
}

impl ProcessGroup {
    pub fn new() -> io::Result<Self> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let id = watchdog.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok(Self { id: id.ok_or(io::ErrorKind::NotFound)?, _watchdog: watchdog })
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        // `kill_on_drop` covers a child that has moved to a group of its own.
        command.process_group(self.id.as_raw_pid()).kill_on_drop(true).spawn()
    }

    /// Asks the group to end.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn signal(&self, signal: Signal) {
        // It fails only if no process is left to signal.
        let _ = kill_process_group(self.id, signal);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The status that a shell would report: the exit code, or 128 plus the signal.
pub fn shell_status(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).map_or(1, |code| code as u8)
}
