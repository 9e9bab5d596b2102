//! Writes to the terminal. Names in the records come from an agent, and are shown as text only.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use crate::Home;

/// Writes a line to standard output. A reader that has gone, such as `head`, is no error.
pub(super) fn line(text: impl Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Writes a line to standard error.
pub(super) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub(super) fn json(value: &impl Serialize) -> io::Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

/// Escapes what a terminal would act on, or what would reorder or hide the text around it.
pub(super) fn plain(text: &str) -> String {
    let is_active = |c: char| {
        c.is_control()
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
    };
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Writes rows with their columns aligned.
pub(super) fn table<const N: usize>(
    indent: &str,
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    /// A longer cell pushes its own row out, not the whole column.
    const MAX_WIDTH: usize = 40;
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| plain(&cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(MAX_WIDTH)
    });
    rows.iter().try_for_each(|row| {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        line(format_args!("{indent}{}", cells.join("  ").trim_end()))
    })
}

/// `1 receipt`, or `2 receipts`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The home and key that a command used.
#[derive(Serialize)]
pub(super) struct Source {
    home: String,
    key: Option<KeyInUse>,
}

#[derive(Serialize)]
struct KeyInUse {
    public_key: crate::PublicKey,
    kid: String,
    path: String,
}

impl Source {
    pub fn of(home: &Home) -> Self {
        let key = home.key().ok().zip(home.key_path().ok()).map(|(key, path)| KeyInUse {
            public_key: key.public_key(),
            kid: key.kid().into(),
            path: path.display().to_string(),
        });
        Self { home: home.folder().display().to_string(), key }
    }

    pub fn text(&self) -> String {
        let key = self.key.as_ref().map(|key| format!("{} ({})", key.public_key, key.path));
        format!(
            "Home: {}\nKey:  {}",
            plain(&self.home),
            plain(key.as_deref().unwrap_or("none found"))
        )
    }

    /// Writes `report` as JSON, with the home and key among its members.
    pub fn json_with(&self, report: impl Serialize) -> io::Result<()> {
        #[derive(Serialize)]
        struct Both<'a, T> {
            #[serde(flatten)]
            source: &'a Source,
            #[serde(flatten)]
            report: T,
        }
        json(&Both { source: self, report })
    }
}
