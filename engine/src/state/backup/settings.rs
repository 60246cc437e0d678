//! Where a teardown saves its backup, and the backups that a folder has.

use std::path::{Path, PathBuf};

use kube_unwind_plan::model::backup::BackupHeader;
use kube_unwind_plan::util::text::{excerpt, printable};
use serde::Serialize;

use crate::cluster::{Cluster, Operation};
use crate::error::{Error, Result};
use crate::state::backup::{ArchiveProblem, BackupError, defaults, folder, keys, read};
use crate::util::blocking;

/// The backup of what a run deletes. Nothing is deleted unless it has been saved, and has been read back.
///
/// The default is the command line's, so `unwind restore` finds it: a new file in [`default_backup_folder`], encrypted
/// for [`default_backup_key`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Backup {
    /// Where it is saved.
    pub place: BackupPlace,
    /// It is encrypted for the identities in this file. With no key and no recipient, the default key is used.
    pub key: Option<BackupKey>,
    /// It is also encrypted for these age public keys.
    pub recipients: Vec<String>,
}

/// Where a backup is saved.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum BackupPlace {
    /// As with `Folder`, in [`default_backup_folder`].
    DefaultFolder,
    /// In a new file of this folder. The folder's backups are deleted after 30 days.
    Folder(PathBuf),
    /// In this file. If that is another teardown's backup, it is renamed first.
    File(PathBuf),
}

/// A file of age identities, as `age-keygen` writes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum BackupKey {
    /// The file must exist.
    Existing(PathBuf),
    /// If the file does not exist, a new key is written to it.
    MadeOnFirstUse(PathBuf),
}

impl BackupKey {
    /// The file.
    pub fn path(&self) -> &Path {
        match self {
            Self::Existing(path) | Self::MadeOnFirstUse(path) => path,
        }
    }
}

impl Default for Backup {
    fn default() -> Self {
        Self::new(BackupPlace::DefaultFolder)
    }
}

impl Backup {
    /// A backup that is encrypted for the default key.
    pub fn new(place: BackupPlace) -> Self {
        Self { place, key: None, recipients: Vec::new() }
    }

    /// Checks the recipients, and that a file will not outlast its only key. It writes nothing.
    pub fn validate(&self) -> Result<(), Error> {
        keys::validate(self).map_err(Error::with_default_wording)
    }

    /// Whether the user has chosen a file or a key, and so relies on this backup.
    pub(crate) fn is_asked_for(&self) -> bool {
        matches!(self.place, BackupPlace::File(_)) || !self.uses_default_key()
    }

    pub(crate) fn uses_default_key(&self) -> bool {
        self.key.is_none() && self.recipients.is_empty()
    }
}

/// `$XDG_STATE_HOME/unwind/backups`, or `~/.local/state/unwind/backups`.
pub fn default_backup_folder() -> Result<PathBuf, Error> {
    defaults::folder().map_err(Error::with_default_wording)
}

/// `$XDG_CONFIG_HOME/unwind/backup-key.txt`, or the same under `~/.config`. The first backup that needs it makes it.
pub fn default_backup_key() -> Result<PathBuf, Error> {
    defaults::key().map_err(Error::with_default_wording)
}

/// One backup in a folder. All text is safe to print.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SavedBackup {
    /// The name of its file.
    pub name: String,
    /// Its file.
    #[serde(skip)]
    pub path: PathBuf,
    /// When it was last written, in RFC 3339. This and the next three are empty if it cannot be opened.
    pub saved: String,
    /// The kubeconfig context of the teardown.
    pub context: String,
    /// The server's URL.
    pub server: String,
    /// The title of the teardown's plan.
    pub title: String,
    /// Why it cannot be opened.
    pub problem: Option<String>,
}

/// A file in a folder of backups.
struct Listed {
    path: PathBuf,
    header: Result<BackupHeader, ArchiveProblem>,
}

/// The backups in a folder, the oldest first.
pub fn list_backups(folder: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Vec<SavedBackup>, Error> {
    let listed = list(folder.as_ref(), key.as_ref()).map_err(Error::with_default_wording)?;
    Ok(listed.into_iter().map(Into::into).collect())
}

fn list(folder: &Path, key: &Path) -> Result<Vec<Listed>> {
    let paths = folder::backups(folder).map_err(ArchiveProblem::Unreadable).map_err(BackupError::unusable(folder))?;
    if paths.is_empty() {
        return Ok(Vec::new());
    }

    let identities = keys::identities(key)?;
    let mut listed = Vec::new();
    for path in paths {
        listed.push(Listed { header: read::header(&path, &identities), path });
    }
    listed.sort_by_key(|listed| listed.header.as_ref().ok().map(|header| header.time.clone()));
    Ok(listed)
}

impl From<Listed> for SavedBackup {
    fn from(Listed { path, header }: Listed) -> Self {
        let field = |pick: fn(&BackupHeader) -> &str| header.as_ref().map(pick).map(excerpt).unwrap_or_default();
        Self {
            name: printable(&path.file_name().unwrap_or_default().to_string_lossy()).into_owned(),
            saved: field(|header| &header.time),
            context: field(|header| &header.cluster.context),
            server: field(|header| &header.cluster.server),
            title: field(|header| &header.title),
            problem: header.as_ref().err().map(ToString::to_string),
            path,
        }
    }
}

impl Cluster {
    /// The file of this cluster's latest backup in a folder.
    pub fn latest_backup<'a>(&'a self, folder: &'a Path, key: &'a Path) -> Operation<'a, PathBuf> {
        let work = async move {
            let (owned_folder, key) = (folder.to_owned(), key.to_owned());
            let mut listed = self.until_interrupted(blocking::off_runtime(move || list(&owned_folder, &key))).await?;
            let ours = self.read_identity().await?;
            let is_ours = |each: &Listed| each.header.as_ref().is_ok_and(|header| ours.is_same_as(&header.cluster));
            let latest = listed.iter().rposition(is_ours).map(|index| listed.remove(index).path);

            // A file that cannot be opened may be the backup that the user means. An older one must not take its place.
            for Listed { path, header } in listed {
                if let Err(problem) = header
                    && folder::is_named_later(&path, latest.as_deref())
                {
                    return Err(BackupError::Unusable { path, problem }.into());
                }
            }
            Ok(latest.ok_or(BackupError::NoneFound { folder: folder.to_owned() })?)
        };
        self.operation("restore", work)
    }
}
