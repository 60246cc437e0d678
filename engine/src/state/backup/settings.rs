//! Where a teardown saves its backup.

use std::path::{Path, PathBuf};

use super::place::Place;
use super::{defaults, keys};
use crate::error::Error;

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
    /// A folder of backups that gets a note of this one if it is saved elsewhere, so that a restore from that folder
    /// does not take an older one for the last. The command line sets [`default_backup_folder`].
    pub noted_in: Option<PathBuf>,
}

/// Where a backup is saved.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum BackupPlace {
    /// As with `Folder`, in [`default_backup_folder`].
    DefaultFolder,
    /// In a new file of this folder, which may be a store's address such as `s3://bucket/path`. Its backups are deleted after 30 days.
    Folder(PathBuf),
    /// In this file. If that is another teardown's backup, it is renamed first. A store's address counts as a folder.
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
        Self { place, key: None, recipients: Vec::new(), noted_in: None }
    }

    /// Checks the recipients, and that a file will not outlast its only key. It writes nothing.
    pub fn validate(&self) -> Result<(), Error> {
        if self.is_in_named_place() {
            Place::of(&self.place).map_err(Error::with_default_wording)?;
        }
        keys::validate(self).map_err(Error::with_default_wording)
    }

    /// Whether the user has chosen a place or a key, and so relies on this backup.
    pub(crate) fn is_asked_for(&self) -> bool {
        self.is_in_named_place() || !self.uses_default_key()
    }

    pub(crate) fn is_in_named_place(&self) -> bool {
        !matches!(self.place, BackupPlace::DefaultFolder)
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
