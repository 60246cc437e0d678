//! Chooses the file for a run's backup, and finds the backup that an earlier run of the same teardown began.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use kube_unwind_plan::k8s::identity::Uid;
use kube_unwind_plan::model::backup::Treatment;

use super::error::ArchiveProblem;
use super::keys::Identities;
use super::read::{self, Index};
use super::{BackupError, archive, defaults, folder};
use crate::state::backup::settings::BackupPlace;

/// What is known of the teardown that the backup is for.
pub struct Teardown<'t> {
    pub digest: &'t str,
    /// The cluster shows that an earlier run has begun it.
    pub is_resumed: bool,
    /// A prune may be resumed with no such sign.
    pub is_prune: bool,
    /// Whether an object is, or was, part of it.
    pub has: &'t dyn Fn(&Uid) -> bool,
}

pub enum Place {
    Folder(PathBuf),
    File(PathBuf),
}

impl Place {
    pub fn of(place: &BackupPlace) -> Result<Self, BackupError> {
        Ok(match place {
            BackupPlace::DefaultFolder => Self::Folder(defaults::folder()?),
            BackupPlace::Folder(folder) => Self::Folder(folder.clone()),
            BackupPlace::File(path) => Self::File(path.clone()),
        })
    }
}

pub struct Chosen {
    pub path: PathBuf,
    pub existing: Existing,
}

/// What the chosen path has of this teardown. The files are open, because another run may rename them.
pub enum Existing {
    /// It may have another teardown's backup.
    Nothing,
    /// The backup so far.
    Readable(File, Index),
    /// Probably this teardown's, but it is encrypted for a key that this run does not have.
    Sealed(File),
}

pub fn choose(
    place: &Place,
    teardown: &Teardown,
    identities: &Identities,
    now: Timestamp,
) -> Result<Chosen, BackupError> {
    match place {
        Place::File(path) => {
            let existing = if has_content(path)? { examine(path, teardown, identities)? } else { Existing::Nothing };
            // The new file replaces a link's target, and not the link.
            Ok(Chosen { path: fs::canonicalize(path).unwrap_or_else(|_| path.clone()), existing })
        }
        Place::Folder(folder) => {
            folder::create_private(folder).map_err(BackupError::unwritable(folder))?;
            if let Some(path) = folder::latest_of(folder, teardown.digest).map_err(BackupError::unwritable(folder))?
                && let Ok(existing @ (Existing::Readable(..) | Existing::Sealed(_))) =
                    examine(&path, teardown, identities)
            {
                return Ok(Chosen { path, existing });
            }
            Ok(Chosen { path: folder::new_path(folder, now, teardown.digest), existing: Existing::Nothing })
        }
    }
}

/// Finds out early what would keep the backup from being written.
pub fn probe(place: &Place) -> Result<(), BackupError> {
    let path = match place {
        Place::File(path) => path.clone(),
        Place::Folder(folder) => {
            folder::create_private(folder).map_err(BackupError::unwritable(folder))?;
            folder.join("backup")
        }
    };
    if has_content(&path)? && matches!(read::header(&path, &Vec::new()), Err(ArchiveProblem::NotEncrypted)) {
        return Err(BackupError::PathInUse { path });
    }
    archive::temporary_file_for(&path).map(drop).map_err(BackupError::unwritable(&path))
}

/// An empty file, as `mktemp` makes, may be replaced. A folder or a device may not.
fn has_content(path: &Path) -> Result<bool, BackupError> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => Ok(metadata.len() > 0),
        Ok(_) => Err(BackupError::PathInUse { path: path.to_owned() }),
        Err(_) => Ok(false),
    }
}

fn examine(path: &Path, teardown: &Teardown, identities: &Identities) -> Result<Existing, BackupError> {
    let Ok(file) = read::open(path) else { return Ok(Existing::Nothing) };
    match read::summary(&file, identities) {
        Ok(summary) => {
            // The same targets may have been deleted before, and installed again. Those objects had other UIDs.
            let mut deleted = summary.index.values().filter(|entry| entry.treatment == Treatment::Deleted);
            let is_same = summary.header.teardown == teardown.digest && deleted.any(|entry| (teardown.has)(&entry.uid));
            Ok(if is_same && (teardown.is_resumed || teardown.is_prune) {
                Existing::Readable(file, summary.index)
            } else {
                Existing::Nothing
            })
        }
        Err(ArchiveProblem::WrongKey) if teardown.is_resumed => Ok(Existing::Sealed(file)),
        Err(ArchiveProblem::NotEncrypted) => Err(BackupError::PathInUse { path: path.to_owned() }),
        Err(_) => Ok(Existing::Nothing),
    }
}
