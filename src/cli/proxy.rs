//! `gatescribe [OPTIONS] -- SERVER...`

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::{Failure, location};
use crate::{Gateway, Home, Mode, Options, Policy, Server};

const DEFAULT_STATUS_PORT: u64 = 9876;

#[derive(clap::Args)]
#[group(id = "proxy")]
pub(super) struct Arguments {
    /// The policy file. Without one, every call is allowed and recorded
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Stop the calls that the policy denies. Without it they are recorded as denied, and run
    #[arg(long)]
    enforce: bool,
    /// The server's name in the records [default: taken from its command]
    #[arg(long, value_name = "NAME", value_parser = slug)]
    slug: Option<String>,
    /// The folder for the records [default: GATESCRIBE_DIR, else beside a policy that names its
    /// key, else the user's state folder]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// Add debug lines to standard error
    #[arg(long, short)]
    verbose: bool,
    /// The command that starts the MCP server
    #[arg(last = true)]
    server: Vec<OsString>,
}

fn slug(text: &str) -> Result<String, &'static str> {
    let is_usable = (1..=200).contains(&text.len()) && !text.contains(char::is_control);
    if is_usable { Ok(text.into()) } else { Err("a name has 1 to 200 printable characters") }
}

pub(super) fn no_server() -> Failure {
    Failure::new("the server's command must come after `--`")
        .hint("for example: gatescribe --policy protect-mcp.json -- node server.js")
}

pub(super) fn run(arguments: Arguments) -> Result<u8, Failure> {
    let (program, rest) = arguments.server.split_first().ok_or_else(no_server)?;
    let mut server = Server::new(program, rest);
    if let Some(slug) = arguments.slug {
        server = server.slug(slug);
    }
    let defaults = Options::default();
    let port = variable("PROTECT_MCP_HTTP_PORT", 0..=65535)?.unwrap_or(DEFAULT_STATUS_PORT);
    let options = Options {
        policy: arguments.policy.map(Policy::load).transpose()?.unwrap_or_default(),
        mode: if arguments.enforce { Mode::Enforce } else { Mode::Shadow },
        folder: location::named_folder(arguments.dir.as_deref()),
        verbose: arguments.verbose,
        status_port: (port != 0).then_some(port as u16),
        max_message_bytes: variable("GATESCRIBE_MAX_MESSAGE_BYTES", 1024..=1 << 30)?
            .map_or(defaults.max_message_bytes, |bytes| bytes as usize),
        rotate_bytes: variable("GATESCRIBE_ROTATE_BYTES", 4096..=1 << 50)?
            .unwrap_or(defaults.rotate_bytes),
    };
    let gateway = Gateway::new(server, options)?;
    warnings(gateway.home(), rest, arguments.enforce)
        .iter()
        .for_each(|warning| gateway.warn(warning));
    Ok(gateway.run()?.exit_status())
}

/// Set-ups that work, but are seldom what was meant.
fn warnings(home: &Home, server_arguments: &[OsString], enforces: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    if !enforces && server_arguments.iter().any(|word| word == "--enforce") {
        warnings.push(
            "--enforce comes after `--`, so it goes to the server and nothing is enforced".into(),
        );
    }
    let real = |path: &Path| path.canonicalize().ok();
    if let Some(key) = home.key_path().ok().and_then(|key| real(&key))
        && let Some(folder) = server_arguments
            .iter()
            .filter_map(|word| real(word.as_ref()))
            .find(|folder| key.starts_with(folder))
    {
        warnings.push(format!(
            "the server is given {}, which holds the signing key; keep the key and the records outside it",
            folder.display()
        ));
    }
    let here = Home::at(".");
    if here.log_path().exists() && real(here.folder()) != real(home.folder()) {
        warnings.push(format!(
            "the records in {} are not being continued; --dir chooses them",
            here.folder().display()
        ));
    }
    warnings
}

fn variable(name: &str, range: RangeInclusive<u64>) -> Result<Option<u64>, Failure> {
    let Some(text) = std::env::var_os(name).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    match text.to_str().and_then(|text| text.trim().parse().ok()) {
        Some(number) if range.contains(&number) => Ok(Some(number)),
        _ => Err(Failure::new(format!(
            "{name} is {text:?}, but must be a whole number from {} to {}",
            range.start(),
            range.end()
        ))),
    }
}
