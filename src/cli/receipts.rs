//! `gatescribe receipts`

use super::Failure;
use super::location::Location;
use super::output::{self, Source};
use crate::records::{self, ReceiptRow};

const HEADINGS: [&str; 8] = ["#", "TIME", "TYPE", "SERVER", "TOOL", "RESULT", "REASON", "REQUEST"];

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// How many to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    last: usize,
    #[command(flatten)]
    location: Location,
    /// Print the receipts themselves, as a JSON array
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let home = arguments.location.home()?;
    let rows = records::last_receipts(&home, arguments.last)?;
    let source = Source::of(&home).text();
    if arguments.json {
        output::note(source);
        return Ok(output::json(&rows.iter().map(|row| &row.receipt).collect::<Vec<_>>())?);
    }
    output::line(format_args!("{source}\n"))?;
    if rows.is_empty() {
        return Ok(output::line("No receipts.")?);
    }
    let headings = std::iter::once(HEADINGS.map(String::from));
    Ok(output::table("", headings.chain(rows.into_iter().map(cells)))?)
}

fn cells(row: ReceiptRow) -> [String; 8] {
    let ReceiptRow { sequence, issued_at, kind, server, tool, result, reason, request_id, .. } =
        row;
    [
        sequence.map_or("-".into(), |sequence| sequence.to_string()),
        issued_at,
        kind.rsplit(':').next().unwrap_or_default().into(),
        server,
        tool,
        if row.ran_anyway { format!("{result} (shadow)") } else { result },
        reason,
        request_id,
    ]
    .map(|cell| format!("{cell:.80}"))
}
