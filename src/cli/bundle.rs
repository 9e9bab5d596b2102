//! `gatescribe bundle`

use std::path::PathBuf;

use serde_json::json;

use super::location::{self, Location};
use super::output::{self, Source};
use super::{Failure, export};
use crate::{BundleSummary, Home, RecordsError};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The file to write, or - for standard output [default: audit-bundle.json in the home]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    location: Location,
    /// Print JSON about the bundle
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let home = arguments.location.home()?;
    if !home.has_records() {
        return Err(RecordsError::NoReceipts(home.folder().into()).into());
    }
    let source = Source::of(&home);
    let path = arguments.output.clone().unwrap_or_else(|| home.folder().join(Home::DEFAULT_BUNDLE));
    let BundleSummary { receipts, left_out, with_arguments } =
        export::to_file(&home, &path, |out| Ok(crate::bundle(&home, out)?))?;
    if with_arguments > 0 {
        output::note(format_args!(
            "warning: protect-mcp wrote {with_arguments} of these receipts, and they show their calls' arguments"
        ));
    }
    if left_out > 0 {
        output::note(format_args!(
            "warning: left out {} with no signed receipt",
            output::counted(left_out, "line")
        ));
    }
    if location::is_standard_stream(&path) {
        output::note(source.text());
    } else if arguments.json {
        source.json_with(json!({
            "output": path.to_string_lossy(),
            "receipts": receipts,
            "left_out": left_out,
            "with_arguments": with_arguments,
        }))?;
    } else {
        output::line(format_args!(
            "{}\n\nWrote {} to {}, without checking them.\n\
             `gatescribe verify FILE --key KEY` does that. Give an auditor the key separately.",
            source.text(),
            output::counted(receipts, "receipt"),
            path.display()
        ))?;
    }
    Ok(())
}
