//! `gatescribe status`

use std::collections::BTreeMap;
use std::io;

use jiff::Timestamp;

use super::Failure;
use super::location::Location;
use super::output::{self, Source};
use crate::records::Summary;

const ROWS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    location: Location,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let home = arguments.location.home()?;
    let (source, summary) = (Source::of(&home), Summary::of(&home, None)?);
    if arguments.json {
        return Ok(source.json_with(&summary)?);
    }
    output::line(source.text())?;
    print_totals(&summary)?;
    let time = |millisecond: Option<i64>| Timestamp::from_millisecond(millisecond?).ok();
    if let Some((first, last)) = time(summary.first_timestamp).zip(time(summary.last_timestamp)) {
        output::line(format_args!("From {first:.0} to {last:.0}"))?;
    }
    print_counts("Busiest tools", &summary.tools)?;
    print_counts("Servers", &summary.servers)?;
    print_counts("Tiers", &summary.tiers)?;
    Ok(print_counts("Reasons", &summary.reasons)?)
}

pub(super) fn print_totals(summary: &Summary) -> io::Result<()> {
    let Summary { allow, held, shadow_denied, unreadable_lines, .. } = *summary;
    let decisions = output::counted(summary.entries, "decision");
    output::line(format_args!(
        "\n{decisions}: {allow} allowed, {} blocked, {held} held",
        summary.blocked()
    ))?;
    if shadow_denied > 0 {
        output::line(format_args!(
            "{shadow_denied} more ran in shadow mode, and would be denied with --enforce"
        ))?;
    }
    if unreadable_lines > 0 {
        output::line(format_args!(
            "{} of the log could not be read",
            output::counted(unreadable_lines, "line")
        ))?;
    }
    Ok(())
}

pub(super) fn print_counts(title: &str, counts: &BTreeMap<String, u64>) -> io::Result<()> {
    if counts.is_empty() {
        return Ok(());
    }
    let mut rows: Vec<_> = counts.iter().collect();
    rows.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    output::line(format_args!("\n{title}:"))?;
    output::table(
        "  ",
        rows.iter().take(ROWS_SHOWN).map(|(name, count)| [name.to_string(), count.to_string()]),
    )?;
    match rows.len().saturating_sub(ROWS_SHOWN) {
        0 => Ok(()),
        more => output::line(format_args!("  and {more} more (see --json)")),
    }
}
