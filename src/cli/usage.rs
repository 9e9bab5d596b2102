//! Better messages than the parser's, for the mistakes that people who switch will make.

use std::ffi::OsString;

use clap::{CommandFactory, Parser};

use super::{Cli, Failure, proxy};

/// protect-mcp's commands and flags that have no counterpart here.
const UNSUPPORTED: [&str; 16] = [
    "simulate",
    "report",
    "evaluate",
    "sign",
    "serve",
    "init-hooks",
    "wrap",
    "policy-packs",
    "--cedar",
    "--http",
    "--port",
    "--host",
    "--standard",
    "--report",
    "--report-token",
    "--run",
];

pub(super) fn explain(arguments: &[OsString]) -> Option<Failure> {
    let ours: Vec<_> = arguments[1..]
        .iter()
        .map_while(|word| word.to_str().filter(|&word| word != "--"))
        .collect();
    if Cli::command().find_subcommand(ours.first()?).is_some() {
        return None;
    }
    let mut names =
        ours.iter().enumerate().filter(|(place, word)| *place == 0 || word.starts_with("--"));
    if let Some((_, name)) = names
        .find(|(_, word)| word.split('=').next().is_some_and(|name| UNSUPPORTED.contains(&name)))
    {
        return Some(Failure::new(format!("this version of gatescribe does not support `{name}`")));
    }
    let commands: Vec<_> =
        Cli::command().get_subcommands().map(|one| one.get_name().to_owned()).collect();
    let (first, last) = (*ours.first()?, *ours.last()?);
    let has_separator = ours.len() + 1 < arguments.len();
    if !has_separator && commands.iter().any(|name| name == last) && first.starts_with('-') {
        return Some(Failure::new(format!("`{last}` must come before its flags")));
    }
    if let Some(name) = commands.iter().find(|name| strsim::damerau_levenshtein(name, first) <= 1) {
        return Some(
            Failure::new(format!("unknown command `{first}`"))
                .hint(format!("did you mean `{name}`?")),
        );
    }
    // Whether the words would make sense with the separator put in.
    let fits = |place: usize| {
        let (before, after) = arguments.split_at(place + 1);
        !ours[place].starts_with('-')
            && Cli::try_parse_from([before, &["--".into()], after].concat()).is_ok()
    };
    let lacks_separator = ours.len() > 1 && !has_separator && (0..ours.len()).any(fits);
    lacks_separator.then(proxy::no_server)
}
