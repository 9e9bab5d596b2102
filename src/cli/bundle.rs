//! `gatescribe bundle`

use std::io::{self, BufWriter};
use std::path::PathBuf;

use serde_json::json;

use super::Failure;
use super::location::{self, Location};
use super::output::{self, Source};
use crate::os::files;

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
    let source = Source::of(&home);
    let path = arguments.output.clone().unwrap_or_else(|| home.folder().join("audit-bundle.json"));
    if location::is_standard_stream(&path) {
        output::note(source.text());
        crate::bundle(&home, BufWriter::new(io::stdout().lock()))?;
        return Ok(());
    }
    location::check_output(&home, &path)?;
    let cannot_write = |error| Failure::new(format!("cannot write {}: {error}", path.display()));
    let staged = files::temporary_beside(&path).map_err(cannot_write)?;
    let summary = crate::bundle(&home, BufWriter::with_capacity(256 * 1024, &staged))?;
    staged.persist(&path).map_err(|failed| cannot_write(failed.error))?;
    if arguments.json {
        let output = path.to_string_lossy();
        return Ok(source.json_with(
            json!({"output": output, "receipts": summary.receipts, "left_out": summary.left_out}),
        )?);
    }
    let receipts = output::counted(summary.receipts, "receipt");
    output::line(format_args!("{}\n\nWrote {receipts} to {}", source.text(), path.display()))?;
    if summary.left_out > 0 {
        let lines = output::counted(summary.left_out, "line");
        output::line(format_args!(
            "Left out {lines} with no signed receipt; `gatescribe verify` says which"
        ))?;
    }
    Ok(output::line(
        "Give the auditor the public key separately, for `gatescribe verify FILE --key KEY`.",
    )?)
}
