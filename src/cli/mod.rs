//! The command line: a file for each command, and all output to the terminal.

mod bundle;
mod check;
mod checkpoint;
mod demo;
mod digest;
mod export;
mod failure;
mod init;
mod key;
mod location;
mod output;
mod proxy;
mod receipts;
mod status;
mod usage;
mod verify;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::failure::Failure;

const EXAMPLES: &str = "\
Examples:
  gatescribe demo
  gatescribe init
  gatescribe --policy protect-mcp.json --enforce -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  gatescribe verify";

/// Puts an MCP server behind a policy, and signs a receipt for every tool call.
#[derive(Parser)]
#[command(
    version,
    args_conflicts_with_subcommands = true,
    override_usage = "gatescribe [OPTIONS] -- <SERVER>...\n       gatescribe <COMMAND>",
    after_help = EXAMPLES
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    proxy: proxy::Arguments,
}

#[derive(Subcommand)]
enum Command {
    /// Watch an agent being allowed, blocked and limited, and a forged receipt being caught
    Demo,
    /// Write a starting policy and a signing key
    Init(init::Arguments),
    /// Check a policy without running it
    Check(check::Arguments),
    /// Show totals from the decision log
    Status(status::Arguments),
    /// Show in a few lines what was allowed and blocked
    Digest(digest::Arguments),
    /// List the latest receipts
    Receipts(receipts::Arguments),
    /// Verify the records, or a receipt, a chain or a bundle
    Verify(verify::Arguments),
    /// Export all receipts as one file for an auditor
    Bundle(bundle::Arguments),
    /// Print the signed head of the chain, to keep somewhere else
    Checkpoint(checkpoint::Arguments),
    /// Show or replace the signing key
    #[command(subcommand)]
    Key(key::Command),
    /// Run a harmless MCP server to try a policy on
    DemoServer,
}

/// Runs the command that this process's arguments name.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    // For `verify`, 1 means that a check failed. A run that checked nothing must not say that.
    let is_verify = arguments.get(1).is_some_and(|first| first == "verify");
    let failure_status = if is_verify { 2 } else { 1 };
    let result = match Cli::try_parse_from(&arguments) {
        Ok(cli) => run(cli),
        Err(error)
            if error.use_stderr()
                && let Some(failure) = usage::explain(&arguments) =>
        {
            Err(failure)
        }
        Err(mut error) => {
            // Its tip is to put a mistyped flag after `--`, where `--enforce` would do nothing.
            error.remove(clap::error::ContextKind::Suggested);
            let _ = error.print();
            Ok(if error.use_stderr() { failure_status } else { 0 })
        }
    };
    ExitCode::from(result.unwrap_or_else(|failure| {
        failure.report();
        failure_status
    }))
}

fn run(cli: Cli) -> Result<u8, Failure> {
    match cli.command {
        None if std::env::args_os().len() == 1 => {
            output::note(Cli::command().render_help());
            return Ok(1);
        }
        None => return proxy::run(cli.proxy),
        Some(Command::Verify(arguments)) => return verify::run(&arguments),
        Some(Command::Check(arguments)) => return check::run(&arguments),
        Some(Command::Demo) => demo::run()?,
        Some(Command::Init(arguments)) => init::run(&arguments)?,
        Some(Command::Status(arguments)) => status::run(&arguments)?,
        Some(Command::Digest(arguments)) => digest::run(&arguments)?,
        Some(Command::Receipts(arguments)) => receipts::run(&arguments)?,
        Some(Command::Bundle(arguments)) => bundle::run(&arguments)?,
        Some(Command::Checkpoint(arguments)) => checkpoint::run(&arguments)?,
        Some(Command::Key(command)) => key::run(&command)?,
        Some(Command::DemoServer) => {
            crate::serve::demo_server::run(io::stdin().lock(), io::stdout().lock())?
        }
    }
    Ok(0)
}
