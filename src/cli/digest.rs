//! `gatescribe digest`

use serde_json::json;

use super::location::Location;
use super::output::{self, Source};
use super::{Failure, status};
use crate::records::Summary;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Only since midnight, local time
    #[arg(long)]
    today: bool,
    #[command(flatten)]
    location: Location,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let home = arguments.location.home()?;
    let midnight = arguments.today.then(|| jiff::ZonedDateTime::now().start_of_day()).transpose();
    let since = midnight.map_err(Failure::new)?.map(|midnight| midnight.timestamp());
    let (source, summary) = (Source::of(&home), Summary::of(&home, since)?);
    if arguments.json {
        return Ok(source.json_with(json!({
            "since": since.map(|since| since.to_string()),
            "decisions": summary.entries,
            "allowed": summary.allow,
            "blocked": summary.blocked(),
            "held": summary.held,
            "shadow_denied": summary.shadow_denied,
            "tools": summary.tools,
        }))?);
    }
    output::line(source.text())?;
    status::print_totals(&summary)?;
    let title = if arguments.today { "Tools used today" } else { "Tools used" };
    Ok(status::print_counts(title, &summary.tools)?)
}
