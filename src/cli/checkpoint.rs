//! `gatescribe checkpoint`

use std::path::PathBuf;

use super::location::{self, Location};
use super::output::{self, Source};
use super::{Failure, export};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    location: Location,
    /// Print it even with --output. A checkpoint is always JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let home = arguments.location.home()?;
    let checkpoint = home.checkpoint()?;
    output::note(Source::of(&home).text());
    let file = arguments.output.as_ref().filter(|path| !location::is_standard_stream(path));
    if let Some(path) = file {
        export::to_file(&home, path, |out| Ok(out.write_all(checkpoint.as_bytes())?))?;
        output::note(format_args!(
            "Wrote {}. Keep it where the agent cannot reach it.",
            path.display()
        ));
    }
    if file.is_none() || arguments.json {
        output::line(checkpoint.trim_end())?;
    }
    Ok(())
}
