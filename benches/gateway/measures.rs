//! What is measured. Each function is one contestant's turn in one round.

use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

use crate::Result;
use crate::contestant::{Contestant, Session};

#[derive(Clone, Copy, PartialEq)]
pub enum Better {
    /// A gateway is judged by what it adds to the direct figure.
    LessAdded,
    Less,
    More,
}

pub struct Measure {
    pub name: &'static str,
    pub unit: &'static str,
    pub better: Better,
    pub percentiles: &'static [usize],
    pub sample: fn(&Contestant) -> Result<Vec<f64>>,
}

const fn latency(
    name: &'static str,
    percentiles: &'static [usize],
    sample: fn(&Contestant) -> Result<Vec<f64>>,
) -> Measure {
    Measure { name, unit: "µs", better: Better::LessAdded, percentiles, sample }
}

pub const MEASURES: [Measure; 8] = [
    Measure {
        name: "Start to first answer",
        unit: "ms",
        better: Better::Less,
        percentiles: &[50],
        sample: start,
    },
    latency("Read-only call", &[50, 99], |who| timed(who, &READ, 500, Duration::ZERO)),
    latency("Read-only call after a pause", &[50], |who| {
        timed(who, &READ, 30, Duration::from_millis(10))
    }),
    latency("Flushed call", &[50, 99], |who| timed(who, &WRITE, 300, Duration::ZERO)),
    latency("1 MB call", &[50], |who| timed(who, &LARGE_WRITE, 10, Duration::ZERO)),
    latency("1 MB reply", &[50], |who| timed(who, &LARGE_READ, 10, Duration::ZERO)),
    Measure {
        name: "Pipelined calls",
        unit: "per second",
        better: Better::More,
        percentiles: &[50],
        sample: pipelined,
    },
    Measure {
        name: "Peak memory",
        unit: "MB",
        better: Better::Less,
        percentiles: &[50],
        sample: memory,
    },
];

struct Work {
    tool: &'static str,
    arguments: fn() -> Json,
}

const READ: Work = Work { tool: "read_file", arguments: || json!({"path": "notes.txt"}) };
const WRITE: Work =
    Work { tool: "write_file", arguments: || json!({"path": "a.txt", "content": "A short note."}) };
const LARGE_READ: Work = Work { tool: "read_file", arguments: || json!({"path": "large.rs"}) };
/// Source code, since that is what agents send, and it is full of escapes.
const LARGE_WRITE: Work = Work {
    tool: "write_file",
    arguments: || {
        let source = include_str!("contestant.rs");
        json!({"path": "large.rs", "content": source.repeat(1_000_000 / source.len() + 1)})
    },
};

/// Lists the tools, as a client does, and gives the peer's compiler time to warm up.
fn warmed(who: &Contestant) -> Result<Session> {
    let mut session = who.start()?;
    let list = session.request("tools/list", &json!({}));
    session.round_trip(&list)?;
    time_calls(&mut session, &READ, 300, Duration::ZERO)?;
    Ok(session)
}

fn time_calls(
    session: &mut Session,
    work: &Work,
    count: usize,
    pause: Duration,
) -> Result<Vec<f64>> {
    let arguments = (work.arguments)();
    let time = |_| {
        let request = session.call(work.tool, &arguments);
        std::thread::sleep(pause);
        let started = Instant::now();
        session.round_trip(&request)?;
        Ok(started.elapsed().as_secs_f64() * 1e6)
    };
    (0..count).map(time).collect()
}

fn timed(who: &Contestant, work: &Work, count: usize, pause: Duration) -> Result<Vec<f64>> {
    let mut session = warmed(who)?;
    time_calls(&mut session, &LARGE_WRITE, 1, Duration::ZERO)?;
    let samples = time_calls(&mut session, work, count, pause)?;
    session.close()?;
    Ok(samples)
}

fn start(who: &Contestant) -> Result<Vec<f64>> {
    let once = |_| {
        let started = Instant::now();
        let session = who.start()?;
        let elapsed = started.elapsed();
        session.close()?;
        Ok(elapsed.as_secs_f64() * 1e3)
    };
    (0..5).map(once).collect()
}

fn calls_per_second(session: &mut Session) -> Result<f64> {
    const CALLS: u32 = 2000;
    let burst: String = (0..CALLS).map(|_| session.call(READ.tool, &(READ.arguments)())).collect();
    let Session { requests, replies, .. } = session;
    let started = Instant::now();
    std::thread::scope(|scope| {
        scope.spawn(|| requests.write_all(burst.as_bytes()));
        (0..CALLS).try_for_each(|_| replies.expect_success())
    })?;
    Ok(f64::from(CALLS) / started.elapsed().as_secs_f64())
}

fn pipelined(who: &Contestant) -> Result<Vec<f64>> {
    let mut session = warmed(who)?;
    let rate = calls_per_second(&mut session)?;
    session.close()?;
    Ok(vec![rate])
}

fn memory(who: &Contestant) -> Result<Vec<f64>> {
    let mut session = warmed(who)?;
    time_calls(&mut session, &WRITE, 100, Duration::ZERO)?;
    calls_per_second(&mut session)?;
    let peak = session.peak_memory()?;
    session.close()?;
    Ok(vec![peak])
}
