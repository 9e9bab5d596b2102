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

/// protect-mcp's commands and flags that have no counterpart here.
const UNSUPPORTED: [&str; 16] = [
    "simulate",
    "report",
    "evaluate",
    "sign",
    "serve",
    "init-hooks",
    "wrap",
    "policy-packs",
    "--cedar",
    "--http",
    "--port",
    "--host",
    "--standard",
    "--report",
    "--report-token",
    "--run",
];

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
                && let Some(failure) = explain_usage(&arguments) =>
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

/// A better message than the parser's, for the mistakes that people who switch will make.
fn explain_usage(arguments: &[OsString]) -> Option<Failure> {
    let ours: Vec<_> = arguments[1..]
        .iter()
        .map_while(|word| word.to_str().filter(|&word| word != "--"))
        .collect();
    if Cli::command().find_subcommand(ours.first()?).is_some() {
        return None;
    }
    let mut names =
        ours.iter().enumerate().filter(|(place, word)| *place == 0 || word.starts_with("--"));
    if let Some((_, name)) = names
        .find(|(_, word)| word.split('=').next().is_some_and(|name| UNSUPPORTED.contains(&name)))
    {
        return Some(Failure::new(format!("this version of gatescribe does not support `{name}`")));
    }
    let commands: Vec<_> =
        Cli::command().get_subcommands().map(|one| one.get_name().to_owned()).collect();
    let (first, last) = (*ours.first()?, *ours.last()?);
    let has_separator = ours.len() + 1 < arguments.len();
    if !has_separator && commands.iter().any(|name| name == last) && first.starts_with('-') {
        return Some(Failure::new(format!("`{last}` must come before its flags")));
    }
    if let Some(name) = commands.iter().find(|name| strsim::damerau_levenshtein(name, first) <= 1) {
        return Some(
            Failure::new(format!("unknown command `{first}`"))
                .hint(format!("did you mean `{name}`?")),
        );
    }
    // Whether the words would make sense with the separator put in.
    let fits = |place: usize| {
        let (before, after) = arguments.split_at(place + 1);
        !ours[place].starts_with('-')
            && Cli::try_parse_from([before, &["--".into()], after].concat()).is_ok()
    };
    let lacks_separator = ours.len() > 1 && !has_separator && (0..ours.len()).any(fits);
    lacks_separator.then(proxy::no_server)
}
