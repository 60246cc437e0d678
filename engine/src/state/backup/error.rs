//! Why a backup cannot be written or read.

use std::io;
use std::path::{Path, PathBuf};

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::store::backup::BackupProblem;
use kube_unwind_plan::util::text::printable;

use super::archive::{MAX_ENTRY_MIB, MAX_FILE_MIB};
use crate::client::Rejection;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("cannot write the backup {}: {}", shown(.path), printable(&.source.to_string()))]
    Unwritable { path: PathBuf, source: io::Error },
    #[error("cannot read {object} for the backup: {rejection}")]
    ObjectUnreadable { object: ObjectRef, rejection: Rejection },
    #[error("{} exists and is not a backup, so it is not overwritten; choose another name", shown(.path))]
    PathInUse { path: PathBuf },
    #[error("cannot use the backup key {}: {}", shown(.path), printable(.problem))]
    Key { path: PathBuf, problem: String },
    /// The text is not quoted, because it may be a private key that was given by mistake.
    #[error("a backup's recipient is an age public key, which starts with age1")]
    Recipient,
    #[error("a backup needs a key or a recipient to be encrypted for")]
    NoRecipient,
    #[error("cannot use the backup {}: {problem}", shown(.path))]
    Unusable { path: PathBuf, problem: ArchiveProblem },
    #[error("there is no backup of this cluster in {} that the key opens", shown(.folder))]
    NoneFound { folder: PathBuf },
}

/// No message quotes the archive, whose content is secret and untrusted.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveProblem {
    #[error("{0}")]
    Unreadable(io::Error),
    #[error("it is not a file that age has encrypted")]
    NotEncrypted,
    #[error("the key does not open it; it was encrypted for another key")]
    WrongKey,
    #[error("an earlier run of its teardown used another key; put both keys in one file, and use that")]
    WrongKeyForEarlier,
    #[error("it was cut short or changed after it was saved")]
    Damaged,
    #[error("it is larger than {MAX_FILE_MIB} MiB, or has an entry that is larger than {MAX_ENTRY_MIB} MiB")]
    TooLarge,
    #[error("it has too many earlier backups inside it")]
    TooDeep,
    #[error(transparent)]
    Content(#[from] BackupProblem),
}

impl BackupError {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unwritable { .. } => "backup-unwritable",
            Self::ObjectUnreadable { .. } => "backup-incomplete",
            Self::PathInUse { .. } => "backup-path-in-use",
            Self::Key { .. } | Self::Recipient | Self::NoRecipient => "bad-backup-key",
            Self::Unusable { .. } => "bad-backup",
            Self::NoneFound { .. } => "no-backup",
        }
    }

    pub(super) fn unwritable(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Unwritable { path: path.to_owned(), source }
    }

    pub fn unusable(path: &Path) -> impl Fn(ArchiveProblem) -> Self {
        move |problem| Self::Unusable { path: path.to_owned(), problem }
    }
}

fn shown(path: &Path) -> String {
    printable(&path.display().to_string()).into_owned()
}
