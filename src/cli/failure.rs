use std::fmt::Display;
use std::io;

use super::output;
use crate::{GatewayError, PolicyError, RecordsError};

/// What went wrong, and what to do about it.
pub(super) struct Failure {
    pub message: String,
    hint: Option<String>,
}

impl Failure {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), hint: None }
    }

    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    pub fn report(&self) {
        for line in self.message.lines() {
            output::note(format_args!("error: {}", output::plain(line)));
        }
        if let Some(hint) = &self.hint {
            output::note(format_args!("hint: {}", output::plain(hint)));
        }
    }
}

impl From<RecordsError> for Failure {
    fn from(error: RecordsError) -> Self {
        Self { hint: error.hint(), ..Self::new(error) }
    }
}

impl From<PolicyError> for Failure {
    fn from(error: PolicyError) -> Self {
        Self::new(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(error)
    }
}

impl From<GatewayError> for Failure {
    fn from(error: GatewayError) -> Self {
        match error {
            GatewayError::Records(error) => error.into(),
            GatewayError::NoPolicy => Self::new("--enforce needs a policy")
                .hint("pass --policy FILE; `gatescribe init` writes one"),
            GatewayError::Start { ref what, .. } if what.starts_with('"') && what.contains(' ') => {
                Self::new(&error)
                    .hint("give the program and each of its arguments as separate words")
            }
            GatewayError::Start { .. } => Self::new(error),
        }
    }
}
