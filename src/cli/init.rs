//! `gatescribe init`

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Failure, location, output};
use crate::os::files;
use crate::{Home, Policy, RecordsError, SigningKey};

/// Plain JSON, so that any tool can read it. The names are those of the official file server.
const POLICY: &str = r#"{
  "$comment": "\"*\" serves the tools that have no entry of their own. Denials take effect with --enforce.",
  "tools": {
    "*": { "rate_limit": "600/minute" },
    "write_file": { "block": true },
    "edit_file": { "block": true },
    "move_file": { "block": true },
    "create_directory": { "block": true },
    "delete_file": { "block": true }
  },
  "default_tier": "unknown",
  "signing": { "key_path": "./keys/gateway.json", "issuer": "gatescribe", "enabled": true }
}
"#;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The folder to write to [default: the current folder]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let home = Home::at(files::expand_home(arguments.dir.as_deref().unwrap_or(Path::new("."))));
    let policy = home.folder().join(Policy::FILE_NAME);
    if policy.symlink_metadata().is_ok() {
        let failure = Failure::new(format!("{} already exists", policy.display()));
        return Err(failure.hint("edit it, or move it away to start again"));
    }
    let key_path = home.folder().join(Home::DEFAULT_KEY);
    let key = match SigningKey::load(&key_path) {
        Err(RecordsError::KeyMissing(_)) => {
            let key = SigningKey::generate();
            key.save(&key_path)?;
            key
        }
        existing => existing?,
    };
    let cannot_write =
        |error| Failure::new(format!("cannot write in {}: {error}", home.folder().display()));
    ignore(files::folder_of(&key_path), &["*.json"]).map_err(cannot_write)?;
    ignore(home.folder(), &Home::IGNORE_PATTERNS).map_err(cannot_write)?;
    files::create_new(&policy, POLICY.as_bytes()).map_err(cannot_write)?;

    let records = location::named_folder(None).unwrap_or_else(|| home.folder().into());
    output::table(
        "",
        [
            ["Policy:".into(), format!("{} (blocks changes to files)", policy.display())],
            ["Key:".into(), format!("{} (secret)", key_path.display())],
            ["Public key:".into(), key.public_key().to_string()],
            ["Records:".into(), format!("{} (kept out of git, with the key)", records.display())],
        ],
    )?;
    let arguments = serde_json::json!([
        "--policy",
        policy.to_string_lossy(),
        "--enforce",
        "--",
        "SERVER",
        "ARGS"
    ]);
    output::line(format_args!(
        "\nIn your MCP client's configuration, put gatescribe in front of the server:\n  \
         \"command\": \"gatescribe\", \"args\": {arguments}\n\
         Leave out --enforce to record what would be denied without stopping it."
    ))?;
    Ok(())
}

/// Adds the patterns that a folder's `.gitignore` lacks.
fn ignore(folder: &Path, patterns: &[&str]) -> io::Result<()> {
    let path = folder.join(".gitignore");
    let present = files::if_present(fs::read(&path))?.unwrap_or_default();
    let present = String::from_utf8_lossy(&present);
    let mut file = OpenOptions::new().append(true).create(true).open(path)?;
    let mut separator = if present.is_empty() || present.ends_with('\n') { "" } else { "\n" };
    for pattern in patterns.iter().filter(|&&pattern| present.lines().all(|line| line != pattern)) {
        writeln!(file, "{}{pattern}", std::mem::take(&mut separator))?;
    }
    Ok(())
}
