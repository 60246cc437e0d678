//! Turns the flags about backups into the library's settings.

use std::path::{Path, PathBuf};

use kube_unwind::{Backup, BackupKey, BackupPlace, default_backup_folder, default_backup_key, is_backup_folder};

use crate::args::BackupArgs;
use crate::exit::Error;

/// The key that the user named, or else the default one.
pub fn key(named: Option<&Path>) -> Result<PathBuf, Error> {
    Ok(named.map_or_else(default_backup_key, |path| Ok(path.to_owned()))?)
}

/// A backup may be named by its path, or as `unwind backups` lists it.
pub fn locate(name: &Path) -> PathBuf {
    match default_backup_folder() {
        Ok(folder) if !name.exists() && folder.join(name).exists() => folder.join(name),
        _ => name.to_owned(),
    }
}

pub fn settings(args: &BackupArgs) -> Result<Option<Backup>, Error> {
    if args.no_backup == Some(true) {
        return Ok(None);
    }
    let place = match args.file.clone() {
        Some(folder) if folder.is_dir() || (folder.to_string_lossy().ends_with('/') && !is_backup_folder(&folder)) => {
            BackupPlace::Folder(folder)
        }
        Some(file) => BackupPlace::File(file),
        None => BackupPlace::DefaultFolder,
    };
    let mut backup = Backup::new(place);
    backup.recipients.clone_from(&args.recipients);
    backup.noted_in = default_backup_folder().ok();
    backup.key = args.key.clone().map(BackupKey::Existing);
    backup.validate()?;
    Ok(Some(backup))
}
