//! Where the command line keeps its backups and their key.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use kube_unwind::{Backup, BackupKey, BackupPlace, Error};

use crate::args::BackupArgs;

fn folders() -> Result<Xdg, Error> {
    Xdg::new().map_err(|_| Error::Input("there is no home folder for the backup and its key; set HOME".into()))
}

pub fn folder() -> Result<PathBuf, Error> {
    let folders = folders()?;
    Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("unwind").join("backups"))
}

/// The key that the user named, or else the default one.
pub fn key(named: Option<&Path>) -> Result<PathBuf, Error> {
    match named {
        Some(path) => Ok(path.to_owned()),
        None => Ok(folders()?.config_dir().join("unwind").join("backup-key.txt")),
    }
}

/// A backup may be named by its path, or as `unwind backups` lists it.
pub fn locate(name: &Path) -> PathBuf {
    match folder() {
        Ok(folder) if !name.exists() && folder.join(name).exists() => folder.join(name),
        _ => name.to_owned(),
    }
}

pub fn settings(args: &BackupArgs) -> Result<Backup, Error> {
    let place = match &args.file {
        Some(file) => BackupPlace::File(file.clone()),
        None => BackupPlace::Folder(folder()?),
    };
    let mut backup = Backup::new(place);
    backup.recipients.clone_from(&args.recipients);
    backup.is_optional = !args.is_asked_for();
    backup.key = match &args.key {
        Some(path) => Some(BackupKey::Existing(path.clone())),
        None if args.recipients.is_empty() => Some(BackupKey::MadeOnFirstUse(key(None)?)),
        None => None,
    };
    backup.validate()?;
    Ok(backup)
}
