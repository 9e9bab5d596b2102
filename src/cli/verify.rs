//! `gatescribe verify`

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::Failure;
use super::location::{self, Location};
use super::output::{self, Source};
use crate::os::files;
use crate::{FindingKind, PublicKey, Report, TrustedKeys, Verdict, Verifier, records};

const CALLS_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 valid, 1 invalid, 2 undecidable.")]
pub(super) struct Arguments {
    /// A receipt, a chain or a bundle, or - for standard input [default: the home's records]
    file: Option<PathBuf>,
    /// The public key to trust: 64 hex digits, or a file with hex, a JWK set or a key
    #[arg(long, value_name = "HEX|FILE")]
    key: Option<PathBuf>,
    /// A checkpoint that the chain must reach
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    #[command(flatten)]
    location: Location,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Check the verifier itself, on known answers
    #[arg(long, conflicts_with_all = ["file", "key", "checkpoint"])]
    self_test: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Failure> {
    if arguments.self_test {
        return self_test(arguments.json);
    }
    let checked = check(arguments);
    if let Err(failure) = &checked
        && arguments.json
    {
        output::json(
            &json!({"verdict": Verdict::Undecidable, "error": failure.message, "findings": []}),
        )?;
    }
    let (report, source) = checked?;
    match (arguments.json, source) {
        (true, Some(source)) => source.json_with(&report)?,
        (true, None) => output::json(&report)?,
        (false, source) => {
            source.iter().try_for_each(|source| output::line(source.text()))?;
            if source.is_none() || arguments.key.is_some() {
                report
                    .keys
                    .iter()
                    .try_for_each(|key| output::line(format_args!("Trusting: {key}")))?;
            }
            print(&report)?;
        }
    }
    Ok(report.verdict.exit_status())
}

fn check(arguments: &Arguments) -> Result<(Report, Option<Source>), Failure> {
    let mut verifier = Verifier::new();
    if let Some(key) = &arguments.key {
        verifier = verifier.trusting(given_keys(key)?);
    }
    if let Some(path) = &arguments.checkpoint {
        let unreadable = |error| Failure::new(format!("cannot read {}: {error}", path.display()));
        verifier = verifier.reaching(files::read_text(path).map_err(unreadable)?);
    }
    let Some(file) = &arguments.file else {
        let home = arguments.location.home()?;
        return Ok((verifier.home(&home)?, Some(Source::of(&home))));
    };
    if file.is_dir() {
        let failure = Failure::new(format!("{} is a folder", file.display()));
        return Err(failure.hint("to verify the records in a folder, pass it with --dir"));
    }
    // A file may come from anywhere, so a home's key is trusted for it only on request.
    let mut source = None;
    if arguments.key.is_none() && arguments.location.is_given() {
        let home = arguments.location.home()?;
        verifier = verifier.trusting(home.trusted_keys()?);
        source = Some(Source::of(&home));
    }
    if !location::is_standard_stream(file) {
        return Ok((verifier.file(file)?, source));
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok((verifier.bytes(&bytes), source))
}

fn given_keys(given: &Path) -> Result<TrustedKeys, Failure> {
    match given.to_str().and_then(PublicKey::from_hex) {
        Some(key) => Ok(key.into()),
        None if given.exists() => Ok(TrustedKeys::load(given)?),
        None => Err(Failure::new(format!(
            "--key {} is neither 64 hex digits nor a file",
            given.display()
        ))),
    }
}

pub(super) fn print(report: &Report) -> io::Result<()> {
    let mut headline =
        format!("{}: {}", report.verdict, output::counted(report.receipts, "receipt"));
    if report.verdict == Verdict::Valid {
        headline += &match report.checkpoint {
            Some(count) => format!(", signatures and links intact, with a signed head at {count}"),
            None if report.receipts == 1 => ", signature intact".into(),
            None => {
                ", signatures and links intact; with no checkpoint, a cut end cannot show".into()
            }
        };
    }
    output::line(headline)?;
    if report.verdict == Verdict::Valid {
        let calls = report.calls.iter().take(CALLS_SHOWN);
        output::table(
            "  ",
            calls.map(|call| [call.decision.clone(), call.tool.clone(), call.count.to_string()]),
        )?;
        if let more @ 1.. = report.calls.len().saturating_sub(CALLS_SHOWN) {
            output::line(format_args!("  and {more} more (see --json)"))?;
        }
    }
    for finding in &report.findings {
        let label = if finding.kind.verdict() == Verdict::Valid { "note: " } else { "" };
        output::line(format_args!("  {label}{}", output::plain(&finding.message)))?;
        if finding.kind == FindingKind::NoKey {
            output::line(
                "  hint: pass --key with the signer's public key, or --dir with a home that has it",
            )?;
        }
    }
    match report.unlisted {
        0 => Ok(()),
        more => output::line(format_args!("  and {more} more findings of the same kinds")),
    }
}

fn self_test(as_json: bool) -> Result<u8, Failure> {
    let checks = records::self_test();
    let passed = checks.iter().all(|(_, passed)| *passed);
    if as_json {
        let checks: Vec<_> =
            checks.iter().map(|(name, passed)| json!({"name": name, "passed": passed})).collect();
        output::json(&json!({"passed": passed, "checks": checks}))?;
    } else {
        let word = |passed| String::from(if passed { "ok" } else { "FAILED" });
        output::table("", checks.iter().map(|&(name, passed)| [word(passed), name.into()]))?;
    }
    Ok(u8::from(!passed))
}
