use std::path::PathBuf;
use std::{fmt, io};

/// Why a policy did not load.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PolicyError {
    /// The file could not be read.
    #[error("cannot read the policy {}: {source}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
    /// The file has mistakes. Each is displayed on a line of its own.
    #[error("{}", problems.iter().map(|problem| format!("{}:{problem}", path.display())).collect::<Vec<_>>().join("\n"))]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The mistakes, in the order of the file.
        problems: Vec<Problem>,
    },
}

/// One mistake in a policy.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// Counted from 1.
    pub line: usize,
    /// Such as `tools.read_file.rate_limit`. It is empty for the file as a whole.
    pub field: String,
    /// What is wrong.
    pub message: String,
    /// What would probably mend it.
    pub fix: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, field, message, fix } = self;
        let separator = if field.is_empty() { "" } else { ": " };
        write!(formatter, "{line}: {field}{separator}{message}; {fix}")
    }
}
