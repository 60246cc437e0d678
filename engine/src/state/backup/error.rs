//! Why a backup cannot be written or read.

use std::io;
use std::path::{Path, PathBuf};

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::options::Setting;
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::store::backup::BackupProblem;
use kube_unwind_plan::util::budget::OverBudget;
use kube_unwind_plan::util::text::printable;

use super::archive::{MAX_ENTRY_MIB, MAX_FILE_MIB, MAX_HEADER_LINES, MAX_OBJECTS};
use crate::client::Rejection;
use crate::error::{Cause, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("cannot write the backup {}: {}", shown(.path), printable(&.source.to_string()))]
    Unwritable { path: PathBuf, source: io::Error },
    #[error("cannot read {object} for the backup: {rejection}")]
    ObjectUnreadable { object: ObjectRef, rejection: Rejection },
    #[error("{} exists and is not a backup, so it is not overwritten; choose another name", shown(.path))]
    PathInUse { path: PathBuf },
    /// The text is not quoted, because it may have a password in it.
    #[error("a store's address is s3://, gs:// or az://, a bucket and a path, with no user, password or query")]
    BadAddress,
    #[error("a backup is read back and added to, so it cannot go to standard output; name a file")]
    StandardOutput,
    #[error("the backup of the last teardown ({}) was saved in {}, but {problem}. Name the backup, and its key if it has another", printable(.title), shown(.path))]
    Elsewhere { title: String, path: PathBuf, problem: ArchiveProblem },
    #[error("cannot use the backup key {}: {}", shown(.path), printable(.problem))]
    Key { path: PathBuf, problem: String },
    /// The text is not quoted, because it may be a private key that was given by mistake.
    #[error("a backup's recipient is an age public key, which starts with age1")]
    Recipient,
    #[error("there is no home folder for the backup and its key; set HOME")]
    NoHome,
    #[error(
        "in CI or in a pod, the default key is made on the spot and is lost with it, so nothing could open the backup"
    )]
    TemporaryKey,
    /// Any of the others, when it keeps a run from deleting.
    #[error("{0}")]
    NotSaved(Box<BackupError>),
    #[error("cannot use the backup {}: {problem}", shown(.path))]
    Unusable { path: PathBuf, problem: ArchiveProblem },
    #[error("there is no backup of {} in {} that the key opens", printable(.of), shown(.folder))]
    NoneFound { of: String, folder: PathBuf },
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
    #[error("another teardown's backup is there now")]
    Replaced,
    #[error("it was cut short or changed after it was saved")]
    Damaged,
    #[error(
        "it has more than {MAX_FILE_MIB} MiB or {MAX_OBJECTS} objects, or an entry of more than {MAX_ENTRY_MIB} MiB"
    )]
    TooLarge,
    #[error("its age header has more than {MAX_HEADER_LINES} lines, or one that is too long")]
    LongHeader,
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error("it has an entry that is not valid YAML, or is beyond the limits of a document")]
    Unparsable,
    #[error("it has too many earlier backups inside it")]
    TooDeep,
    #[error(transparent)]
    Content(#[from] BackupProblem),
}

impl BackupError {
    pub(crate) fn unwritable(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Unwritable { path: path.to_owned(), source }
    }

    pub fn unusable(path: &Path) -> impl Fn(ArchiveProblem) -> Self {
        move |problem| Self::Unusable { path: path.to_owned(), problem }
    }
}

fn shown(path: &Path) -> String {
    printable(&path.display().to_string()).into_owned()
}

impl Cause for BackupError {
    fn code(&self) -> &'static str {
        match self {
            Self::Unwritable { .. } => "backup-unwritable",
            Self::ObjectUnreadable { .. } => "backup-incomplete",
            Self::PathInUse { .. } => "backup-path-in-use",
            Self::Key { .. } | Self::Recipient | Self::TemporaryKey => "bad-backup-key",
            Self::NoHome => "no-home",
            Self::NotSaved(cause) => cause.code(),
            Self::Unusable { .. } | Self::Elsewhere { .. } => "bad-backup",
            Self::BadAddress | Self::StandardOutput => "bad-backup-place",
            Self::NoneFound { .. } => "no-backup",
        }
    }

    fn message(&self, wording: &Wording) -> String {
        let advice = |text: &str, setting| wording.spell(&setting).map_or(String::new(), |it| format!("{text} {it}"));
        match self {
            Self::TemporaryKey => {
                format!("{self}{}", advice(". Give an age public key of your own with", Setting::BackupRecipient))
            }
            Self::NotSaved(cause) => format!(
                "{}\nNothing was deleted that the backup does not have{}",
                cause.message(wording),
                advice(". To delete without a backup, use", Setting::NoBackup)
            ),
            _ => self.to_string(),
        }
    }

    fn kind(&self) -> ErrorKind {
        match self {
            Self::NotSaved(cause) => cause.kind(),
            Self::NoneFound { .. } => ErrorKind::NotFound,
            Self::Unwritable { .. } | Self::ObjectUnreadable { .. } => ErrorKind::Failed,
            _ => ErrorKind::Input,
        }
    }
}
