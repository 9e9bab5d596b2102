//! `gatescribe key`

use serde_json::json;

use super::Failure;
use super::location::Location;
use super::output::{self, Source};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print the public key, for those who will verify the receipts
    Show(Arguments),
    /// Replace the key, with a handover that the old one signs
    Rotate(Arguments),
}

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    location: Location,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(command: &Command) -> Result<(), Failure> {
    let (Command::Show(arguments) | Command::Rotate(arguments)) = command;
    let home = arguments.location.home()?;
    let key = home.key()?.public_key();
    if let Command::Show(_) = command {
        if arguments.json {
            return Ok(output::json(&Source::of(&home))?);
        }
        output::note(Source::of(&home).text());
        return Ok(output::line(key)?);
    }
    let (_, retired) = home.rotate_key()?;
    let source = Source::of(&home);
    if arguments.json {
        let retired = retired.to_string_lossy();
        return Ok(source.json_with(json!({"previous_public_key": key, "retired_path": retired}))?);
    }
    Ok(output::line(format_args!(
        "{}\n\nThe old key {key} has handed over.\n\
         Running gateways take up the new one by themselves, and either key verifies the chain.\n\
         Delete {} unless another home still signs with it.",
        source.text(),
        retired.display()
    ))?)
}
