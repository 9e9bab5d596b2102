//! A gateway in front of a child process: starting it, relaying to it, and ending with it.

mod ledger;
mod pumps;
mod session;

use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::{Child, Command};
use tokio::sync::SetOnce;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::pumps::Pumps;
use super::status::StatusRoutes;
use super::{Gateway, GatewayError};
use crate::os::process::{ProcessGroup, shell_status};
use crate::{os, secrets};

// The official clients close our input, send SIGTERM 2 s later, and SIGKILL 2 s after that. The
// server must be gone, and the records flushed, before the last.
const IDLE_GRACE: Duration = Duration::from_millis(1500);
const BUSY_GRACE: Duration = Duration::from_millis(2500);
const KILL_GRACE: Duration = Duration::from_secs(1);
const LAST_WRITE_GRACE: Duration = Duration::from_millis(300);
/// Extra time for a server that has yet to say anything, as when requests are piped in from a file.
const START_GRACE: Duration = Duration::from_secs(30);

/// How a gateway's session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The server ended by itself, or at the end of its input.
    ServerExited(ExitStatus),
    /// The gateway stopped the server: it was told to, or the server outstayed its input.
    Stopped,
    /// The gateway stopped the server after its input had ended, with requests still unanswered.
    GaveUp,
}

impl Ending {
    /// The status to exit with: the server's, as a shell reports it, or else 0 or 1.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::ServerExited(status) => shell_status(status),
            Self::Stopped => 0,
            Self::GaveUp => 1,
        }
    }

    fn describe(self) -> String {
        match self {
            Self::ServerExited(status) if status.code().is_some() => {
                format!("exited with status {}", self.exit_status())
            }
            Self::ServerExited(status) => {
                format!("exited with status {} ({status})", self.exit_status())
            }
            Self::Stopped => "was stopped".into(),
            Self::GaveUp => "was stopped, after the end of its input,".into(),
        }
    }
}

impl Gateway {
    /// Starts the server and serves this process's standard input and output, until either side
    /// ends or a signal asks to stop. It blocks, and so must not be called from async code.
    pub fn run(self) -> Result<Ending, GatewayError> {
        let failed = GatewayError::starting;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(failed("the event loop"))?;
        let ending = runtime.block_on(async {
            let stop = os::termination().map_err(failed("catching signals"))?;
            let (input, output, _restore) = os::stdio::open().map_err(failed("standard input"))?;
            self.serve(input, output, stop).await
        });
        // A read of a terminal cannot be cancelled, and must not be waited for.
        runtime.shutdown_background();
        ending
    }

    /// Starts the server and serves a client on the given streams, until either side ends or `stop`
    /// resolves. It needs a Tokio runtime, whose thread it blocks while it flushes a decision.
    pub async fn serve(
        self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
        stop: impl Future<Output = ()>,
    ) -> Result<Ending, GatewayError> {
        let group =
            ProcessGroup::new().map_err(GatewayError::starting("/bin/sh to watch the server"))?;
        let failed = || GatewayError::starting(format!("{:?}", self.server.program));
        let mut child = group.spawn(&mut self.command()).map_err(failed())?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) =
            pipes.ok_or(io::ErrorKind::BrokenPipe.into()).map_err(failed())?;

        let gateway = Arc::new(self);
        let pumps = Arc::new(Pumps::new(gateway.clone(), Box::new(output)));
        let [mut inbound, mut outbound, mut routes] = std::array::from_fn(|_| JoinSet::new());
        if let Some(port) = gateway.options.status_port {
            routes.spawn(StatusRoutes::new(gateway.clone(), port).serve());
        }
        inbound.spawn(pumps.clone().client_to_server(Box::new(input), Box::new(stdin)));
        outbound.spawn(pumps.clone().server_to_client(stdout));
        outbound.spawn(pumps.clone().relay_stderr(stderr));
        gateway.announce();

        let stopped = SetOnce::new();
        let supervisor =
            Supervisor { pumps: &pumps, stopped: &stopped, group, child, inbound, outbound };
        let ending = tokio::select! {
            ending = supervisor.run() => ending,
            never = async {
                stop.await;
                let _ = stopped.set(());
                std::future::pending().await
            } => never,
        };
        gateway.diagnostics.debug(format_args!("the session is over: {ending:?}"));
        routes.shutdown().await;
        Ok(ending)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.server.program);
        command.args(&self.server.arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for variable in secrets::OWN_VARIABLES {
            command.env_remove(variable);
        }
        command
    }
}

/// Waits for the session to end, and then ends everything in it.
struct Supervisor<'a> {
    pumps: &'a Pumps,
    stopped: &'a SetOnce<()>,
    group: ProcessGroup,
    child: Child,
    inbound: JoinSet<()>,
    outbound: JoinSet<()>,
}

impl Supervisor<'_> {
    async fn run(mut self) -> Ending {
        let Self { pumps, stopped, .. } = self;
        let ending = tokio::select! {
            biased;
            _ = stopped.wait() => Ending::Stopped,
            status = self.child.wait() => status.map_or(Ending::Stopped, Ending::ServerExited),
            () = linger(pumps, &mut self.inbound) => {
                if pumps.session().ledger.awaits_replies() { Ending::GaveUp } else { Ending::Stopped }
            }
        };
        self.inbound.shutdown().await;

        // The pipes close when the last descendant has gone, which may be after the child.
        self.group.terminate();
        let _ = timeout(KILL_GRACE, async {
            tokio::join!(self.child.wait(), finish(&mut self.outbound))
        })
        .await;
        self.group.kill();
        let _ = self.child.kill().await;
        let _ = pumps.server_gone.set(());

        // A slow client still gets the server's last words, unless we are told to stop.
        let patience = || async {
            stopped.wait().await;
            sleep(LAST_WRITE_GRACE).await;
        };
        tokio::select! {
            () = finish(&mut self.outbound) => {}
            () = patience() => self.outbound.shutdown().await,
        }
        pumps.server_ended(&ending.describe());
        tokio::select! {
            () = pumps.reply() => {}
            () = patience() => {}
        }
        ending
    }
}

/// Waits until one direction has closed, and then for as long as the server may take to follow.
async fn linger(pumps: &Pumps, inbound: &mut JoinSet<()>) {
    tokio::select! {
        _ = pumps.input_ended.wait() => {}
        _ = pumps.output_ended.wait() => {}
    }
    if pumps.output_ended.initialized() {
        inbound.shutdown().await;
        return sleep(IDLE_GRACE).await;
    }
    let mut is_busy = || {
        inbound.try_join_next();
        !inbound.is_empty() || pumps.session().ledger.awaits_replies()
    };
    if !is_busy() {
        return sleep(IDLE_GRACE).await;
    }
    let _ = timeout(START_GRACE, pumps.server_spoke.wait()).await;
    // A server that is working through a backlog, or waiting for a slow client, is not stuck.
    loop {
        let answers = pumps.session().ledger.answers;
        sleep(BUSY_GRACE).await;
        let has_answered = pumps.session().ledger.answers > answers;
        if !(has_answered && is_busy() || pumps.is_writing_to_client()) {
            return;
        }
    }
}

async fn finish(tasks: &mut JoinSet<()>) {
    while tasks.join_next().await.is_some() {}
}
