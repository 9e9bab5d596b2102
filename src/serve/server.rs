//! The command that starts a wrapped server, and what the records call it.

use std::ffi::OsString;
use std::path::Path;

use crate::records::Digest;
use crate::secrets;

/// Programs and subcommands that only start the real server.
const LAUNCHERS: [&str; 24] = [
    "gatescribe",
    "npx",
    "npm",
    "pnpm",
    "pnpx",
    "yarn",
    "bun",
    "bunx",
    "deno",
    "node",
    "tsx",
    "uv",
    "uvx",
    "pipx",
    "python",
    "java",
    "docker",
    "podman",
    "env",
    "sh",
    "bash",
    "run",
    "exec",
    "dlx",
];
/// Launcher flags that take no value, or whose value is the server.
const PLAIN_FLAGS: [&str; 14] = [
    "-y", "--yes", "-q", "--quiet", "-i", "-it", "--rm", "--init", "-u", "-m", "-c", "-lc", "-jar",
    "--",
];
/// Path components that say nothing about which server it is.
const GENERIC_NAMES: [&str; 11] =
    ["mcp", "index", "main", "__main__", "server", "cli", "dist", "build", "src", "bin", "lib"];

/// An MCP server that speaks on its standard input and output.
#[derive(Clone, Debug)]
pub struct Server {
    pub(super) program: OsString,
    pub(super) arguments: Vec<OsString>,
    slug: Option<String>,
}

impl Server {
    /// The server that this program and these arguments start.
    pub fn new(
        program: impl Into<OsString>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self { program: program.into(), arguments, slug: None }
    }

    /// Names the server in the records. Gateways with one slug and one home share rate limits.
    #[must_use]
    pub fn slug(self, slug: impl Into<String>) -> Self {
        Self { slug: Some(slug.into()), ..self }
    }

    /// Its slug, or else a name taken from the command.
    pub fn name(&self) -> String {
        let guessed = || guess_name(self.words().flat_map(|word| split_script(&word)));
        let program = || short_name(&self.program.to_string_lossy());
        self.slug.clone().or_else(guessed).or_else(program).unwrap_or_else(|| "server".into())
    }

    /// What its calls are counted under. A guessed name is not used, since two servers may share it.
    pub(super) fn identity(&self) -> String {
        let command = || Digest::of(&self.words().collect::<Vec<_>>().join("\0")).to_string();
        self.slug.clone().unwrap_or_else(command)
    }

    fn words(&self) -> impl Iterator<Item = String> {
        let words = std::iter::once(&self.program).chain(&self.arguments);
        words.map(|word| word.to_string_lossy().into_owned())
    }
}

/// The words of a `sh -c` script. A path with a space in it stays whole.
fn split_script(word: &str) -> Vec<String> {
    if word.contains(' ') && !Path::new(word).exists() {
        return word.split([' ', ';']).filter(|part| !part.is_empty()).map(String::from).collect();
    }
    vec![word.into()]
}

/// The first word that is neither a launcher, a flag, a flag's value nor an assignment. Those
/// are where secrets go, and the name ends up in receipts.
fn guess_name(mut words: impl Iterator<Item = String>) -> Option<String> {
    while let Some(word) = words.next() {
        let file = word.rsplit('/').next().unwrap_or_default();
        let unversioned = file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        if word.contains('=')
            || PLAIN_FLAGS.contains(&word.as_str())
            || LAUNCHERS.contains(&unversioned)
        {
            continue;
        }
        if !word.starts_with('-') {
            return short_name(&word);
        }
        words.next();
    }
    None
}

/// `server-git` from `@scope/server-git@1.2`, and `weather` from `/srv/weather/dist/index.js`.
fn short_name(word: &str) -> Option<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let mut names = word.rsplit('/').map(|part| {
        let part = part.trim_start_matches('@').split(['@', ':']).next().unwrap_or_default();
        let script = [".js", ".mjs", ".cjs", ".ts", ".py", ".sh", ".jar"];
        script.iter().find_map(|extension| part.strip_suffix(extension)).unwrap_or(part)
    });
    let file = names.clone().next();
    let name = names.find(|name| !GENERIC_NAMES.contains(name));
    let name = name.filter(|name| !name.trim_matches('.').is_empty()).or(file)?;
    let is_safe =
        !word.contains("://") && name.chars().all(is_plain) && secrets::mask(name) == name;
    (is_safe && (1..=64).contains(&name.len())).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_the_server_and_never_a_secret() {
        for (command, expected) in [
            (
                &["npx", "-y", "@modelcontextprotocol/server-filesystem@1.2", "/srv"][..],
                "server-filesystem",
            ),
            (&["npx", "-y", "@playwright/mcp@latest"], "playwright"),
            (&["uvx", "--from", "x==1", "mcp-server-git"], "mcp-server-git"),
            (&["/usr/bin/python3.12", "-m", "weather_mcp"], "weather_mcp"),
            (&["node", "/srv/weather/dist/index.js"], "weather"),
            (&["node", "./server.js"], "server"),
            (&["docker", "run", "-i", "-e", "TOKEN=abc", "ghcr.io/o/gh-mcp:1"], "gh-mcp"),
            (&["env", "KEY=abc", "/opt/bin/tool", "--key", "abc"], "tool"),
            (&["sh", "-c", "exec tool --key abc; true"], "tool"),
            (&["deno", "run", "https://me:abc@host/abc"], "deno"),
            (&["node", "-e", "serve('abc')"], "node"),
        ] {
            assert_eq!(Server::new(command[0], &command[1..]).name(), expected, "{command:?}");
        }
    }
}
