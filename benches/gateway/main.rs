//! Times the demo server directly, through gatescribe, and through a peer, in one interleaved run.
//!
//! ```sh
//! PROTECT_MCP_CMD='node /path/to/protect-mcp/dist/cli.js' cargo bench
//! ```
//!
//! Every contestant takes its turn at each measure in every round, so that a change in the
//! machine's load falls on all of them. Both gateways enforce the same policy, and sign.

mod contestant;
mod measures;

use std::error::Error;

use contestant::Contestant;
use measures::{Better, MEASURES, Measure};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 10;

fn main() -> Result<()> {
    let mut contestants =
        vec![Contestant::direct()?, Contestant::gateway("gatescribe", &[contestant::BINARY])?];
    if let Ok(peer) = std::env::var("PROTECT_MCP_CMD") {
        contestants.push(Contestant::gateway(
            "protect-mcp",
            &peer.split_whitespace().collect::<Vec<_>>(),
        )?);
    }
    // Words on the command line pick the measures whose names hold them.
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |measure: &&Measure| {
        wanted.is_empty() || wanted.iter().any(|word| measure.name.contains(word))
    };

    let names: Vec<_> = contestants.iter().map(|contestant| contestant.name).collect();
    println!("| Measure | {} | Ratio |\n|{}", names.join(" | "), " --- |".repeat(names.len() + 2));
    for measure in MEASURES.iter().filter(is_wanted) {
        let mut samples = vec![Vec::new(); contestants.len()];
        for round in 0..ROUNDS {
            for turn in 0..contestants.len() {
                let index = (round + turn) % contestants.len();
                samples[index].extend((measure.sample)(&contestants[index])?);
            }
        }
        samples.iter_mut().for_each(|samples| samples.sort_by(f64::total_cmp));
        for &percentile in measure.percentiles {
            let values: Vec<_> =
                samples.iter().map(|sorted| sorted[sorted.len() * percentile / 100]).collect();
            print_row(measure, percentile, &values);
        }
    }
    contestants.iter().try_for_each(Contestant::check_receipts)
}

/// `values` are for direct, gatescribe, and the peer if there is one.
fn print_row(measure: &Measure, percentile: usize, values: &[f64]) {
    let floor = if measure.better == Better::LessAdded { values[0] } else { 0.0 };
    let number = |value: f64| format!("{value:.*}", usize::from(value < 100.0));
    let cells = values.iter().enumerate().map(|(column, &value)| match measure.better {
        Better::LessAdded if column > 0 => format!("+{}", number(value - floor)),
        _ => number(value),
    });
    let ratio = values.get(2).map_or("-".into(), |peer| {
        let ratio = (peer - floor) / (values[1] - floor);
        format!("{:.1}", if measure.better == Better::More { ratio.recip() } else { ratio })
    });
    let cells = cells.collect::<Vec<_>>().join(" | ");
    println!("| {}, p{percentile} ({}) | {cells} | {ratio} |", measure.name, measure.unit);
}
