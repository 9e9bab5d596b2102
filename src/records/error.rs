use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::PublicKey;

/// Why records or keys could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message describes its variant")]
pub enum RecordsError {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("there is no home folder to keep records in")]
    NoHome,
    #[error("there are no receipts in {}", .0.display())]
    NoReceipts(PathBuf),
    #[error("another process has held {} for more than {waited:?}", path.display())]
    LockBusy { path: PathBuf, waited: Duration },
    #[error("the signing key {} is missing", .0.display())]
    KeyMissing(PathBuf),
    #[error("{origin} is not a usable key: {problem}")]
    BadKey { origin: String, problem: String },
    #[error("the key in {} did not sign the receipts in {}", key.display(), home.display())]
    WrongKey { key: PathBuf, home: PathBuf, signer: Option<PublicKey> },
    #[error("{} is damaged: {problem}", path.display())]
    Damaged { path: PathBuf, problem: String },
}

impl RecordsError {
    /// What the operator can do about it.
    pub fn hint(&self) -> Option<String> {
        const OTHER_HOME: &str = "or keep these records in another folder with --dir";
        Some(match self {
            Self::NoHome => "pass --dir, or set GATESCRIBE_DIR".into(),
            Self::NoReceipts(_) => "name the folder that holds them with --dir".into(),
            Self::LockBusy { .. } => "resume or end the gatescribe process that is stuck".into(),
            Self::KeyMissing(_) => {
                "a policy's key_path is relative to the policy. If the key was lost, \
                                    restore it; if there never was one, `gatescribe init` makes it"
                    .into()
            }
            Self::WrongKey { signer: Some(signer), .. } => {
                format!("use the key whose public half is {signer}, {OTHER_HOME}")
            }
            Self::WrongKey { .. } => format!("use the key that signed them, {OTHER_HOME}"),
            Self::Io { source, .. } if source.kind() == io::ErrorKind::PermissionDenied => {
                "a home belongs to one user; check who owns its files, if another has run here"
                    .into()
            }
            Self::Io { .. } | Self::BadKey { .. } | Self::Damaged { .. } => return None,
        })
    }

    pub(super) fn bad_key(origin: impl ToString, problem: impl ToString) -> Self {
        Self::BadKey { origin: origin.to_string(), problem: problem.to_string() }
    }
}

/// Names the file and the action in an IO error.
pub(super) trait During<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T, RecordsError>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T, RecordsError> {
        self.map_err(|source| RecordsError::Io { action, path: path.into(), source })
    }
}
