//! Chooses the file for a run's backup, and finds the backup that an earlier run of the same teardown began.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use kube_unwind_plan::k8s::identity::Uid;
use kube_unwind_plan::model::backup::{BackupHeader, Treatment, installed_anew};
use kube_unwind_plan::teardown::backup::Wanted;

use super::error::ArchiveProblem;
use super::keys::Identities;
use super::read::{self, Index, Summary};
use super::settings::BackupPlace;
use super::{BackupError, archive, defaults, folder, store};

/// So many of the latest backups may be that of an unfinished teardown.
pub const MOST_EXAMINED: usize = 20;

/// What is known of the teardown that the backup is for.
pub struct Teardown<'t> {
    pub digest: &'t str,
    /// The cluster shows that an earlier run has begun it.
    pub is_resumed: bool,
    /// A prune may be resumed with no such sign.
    pub is_prune: bool,
    /// Whether an earlier run has begun to delete an object.
    pub has: &'t dyn Fn(&Uid) -> bool,
    /// Whether `has` is true for any.
    pub may_continue: bool,
    /// What this run is about to save.
    pub wanted: &'t [Wanted<'t>],
}

pub enum Place {
    Folder(PathBuf),
    File(PathBuf),
    Store(PathBuf),
}

impl Place {
    pub fn of(place: &BackupPlace) -> Result<Self, BackupError> {
        Ok(match place {
            BackupPlace::DefaultFolder => Self::Folder(defaults::folder()?),
            BackupPlace::Folder(address) | BackupPlace::File(address) if store::is_address(address) => {
                store::parse(address).ok_or(BackupError::BadAddress)?;
                Self::Store(address.clone())
            }
            BackupPlace::Folder(folder) => Self::Folder(folder.clone()),
            BackupPlace::File(path) if path == Path::new("-") => return Err(BackupError::StandardOutput),
            BackupPlace::File(path) => Self::File(path.clone()),
        })
    }
}

pub struct Chosen {
    pub path: PathBuf,
    pub existing: Existing,
    /// That of the backup so far.
    pub header: Option<BackupHeader>,
    /// The existing file also has an earlier install, which its index leaves out here. So it must not be replaced.
    pub is_partly_taken: bool,
}

/// What earlier runs have saved of this teardown. The files are open, because another run may rename them.
pub enum Existing {
    /// It may have another teardown's backup.
    Nothing,
    /// The backup so far.
    Readable(File, Index),
    /// Probably this teardown's, but it is encrypted for a key that this run does not have.
    Sealed(File),
}

/// A store is given as the folder that has copies of its latest backups. `noted_in` is where else to look.
pub fn choose(
    place: &Place,
    noted_in: Option<&Path>,
    teardown: &Teardown,
    identities: &Identities,
    now: Timestamp,
) -> Result<Chosen, BackupError> {
    let path = match place {
        Place::File(path) => {
            // The new file replaces a link's target, and not the link.
            let path = fs::canonicalize(path).unwrap_or_else(|_| path.clone());
            if has_content(&path)?
                && let Some(chosen) = examine(&path, teardown, teardown.is_resumed, identities)?
            {
                return Ok(chosen);
            }
            path
        }
        Place::Folder(folder) | Place::Store(folder) => {
            folder::create_private(folder).map_err(BackupError::unwritable(folder))?;
            let mut may_be_sealed = teardown.is_resumed;
            for path in latest_in(folder, teardown).iter().filter(|path| folder::is_named_backup(path)) {
                let is_namesake = folder::is_named_after(path, teardown.digest);
                if let Ok(Some(chosen)) = examine(path, teardown, may_be_sealed && is_namesake, identities) {
                    return Ok(chosen);
                }
                may_be_sealed &= !is_namesake;
            }
            folder::new_path(folder, now, teardown.digest)
        }
    };

    // An earlier run may have been given another place. Its file is copied, and stays as it is.
    for other in noted_in.map(|folder| latest_in(folder, teardown)).unwrap_or_default() {
        let other =
            if folder::is_note(&other) { read::note(&other).map_or(other, |note| note.place.into()) } else { other };
        if other.is_file()
            && let Ok(Some(chosen)) = examine(&other, teardown, false, identities)
        {
            return Ok(Chosen { path, ..chosen });
        }
    }
    Ok(Chosen { path, existing: Existing::Nothing, header: None, is_partly_taken: false })
}

/// The files that a teardown may continue, the latest first.
fn latest_in(folder: &Path, teardown: &Teardown) -> Vec<PathBuf> {
    let mut paths = if teardown.may_continue { folder::backups(folder).unwrap_or_default() } else { Vec::new() };
    paths.retain(|path| folder::is_note(path) || folder::is_named_backup(path));
    let latest = paths.into_iter().rev().enumerate();
    let is_worth_a_look = |(age, path): &(usize, PathBuf)| {
        folder::is_named_after(path, teardown.digest) || (*age < MOST_EXAMINED && !teardown.is_prune)
    };
    latest.filter(is_worth_a_look).map(|(_, path)| path).take(2 * MOST_EXAMINED).collect()
}

/// Finds out early what would keep the backup from being written.
pub fn probe(place: &Place) -> Result<(), BackupError> {
    let path = match place {
        Place::Store(address) => {
            return store::fetch_latest(address, 0).map(drop).map_err(BackupError::unwritable(address));
        }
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

/// `may_be_sealed` means that a file which the keys do not open is likely to be this teardown's.
fn examine(
    path: &Path,
    teardown: &Teardown,
    may_be_sealed: bool,
    identities: &Identities,
) -> Result<Option<Chosen>, BackupError> {
    let Ok(file) = read::open(path) else { return Ok(None) };
    let mut is_partly_taken = false;
    let (existing, header) = match read::summary(&file, identities) {
        Ok(Summary { header, mut index }) => {
            let anew = installed_anew(index.values(), teardown.wanted.iter().map(|wanted| &wanted.entry));
            is_partly_taken = index.values().any(|entry| anew.contains(&entry.installation));
            index.retain(|_, entry| !anew.contains(&entry.installation));

            // The same targets may have been deleted before, and installed again. Those objects had other UIDs.
            let mut deleted = index.values().filter(|entry| entry.treatment == Treatment::Deleted);
            if !deleted.any(|entry| (teardown.has)(&entry.uid))
                || (teardown.is_prune && header.teardown != teardown.digest)
            {
                return Ok(None);
            }
            (Existing::Readable(file, index), Some(header))
        }
        Err(ArchiveProblem::WrongKey) if may_be_sealed => (Existing::Sealed(file), None),
        Err(ArchiveProblem::NotEncrypted) => return Err(BackupError::PathInUse { path: path.to_owned() }),
        Err(_) => return Ok(None),
    };
    Ok(Some(Chosen { path: path.to_owned(), existing, header, is_partly_taken }))
}
