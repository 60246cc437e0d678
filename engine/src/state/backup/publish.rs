//! Gives a complete backup its name, and never overwrites a file of another run.
//!
//! No lock is needed, so this also holds on a network's file system. Whatever has the name is moved away in one step,
//! and is looked at only afterwards. The new file takes the name only if that is still free.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use same_file::Handle;
use tempfile::NamedTempFile;

use super::folder;

pub struct Published {
    /// It stays this backup, even if another run renames it.
    pub file: File,
    pub path: PathBuf,
    /// The new names of other backups that had this one.
    pub renamed: Vec<PathBuf>,
}

/// `superseded` is the file that the new one has everything of. It is replaced, even if another run has renamed it.
pub fn publish(mut new: NamedTempFile, wanted: &Path, superseded: Option<&File>) -> io::Result<Published> {
    let superseded = superseded.map(|file| Handle::from_file(file.try_clone()?)).transpose()?;
    let is_superseded =
        |path: &Path| path.is_file() && superseded.is_some() && Handle::from_path(path).ok() == superseded;

    if superseded.is_some() && !is_superseded(wanted) {
        let mut others = folder::files(folder::parent_of(wanted))?.into_iter();
        // No other run moves a file that has a number, or takes its name.
        if let Some(path) = others.find(|other| is_numbered(other, wanted) && is_superseded(other)) {
            let file = new.persist(&path)?;
            folder::sync(folder::parent_of(wanted))?;
            return Ok(Published { file, path, renamed: Vec::new() });
        }
    }

    let mut moved = Vec::new();
    let file = loop {
        match new.persist_noclobber(wanted) {
            Ok(file) => break file,
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => new = failure.file,
            Err(failure) => return Err(failure.error),
        }
        moved.extend(move_away(wanted)?);
    };
    folder::sync(folder::parent_of(wanted))?;

    let mut renamed = Vec::new();
    for old in moved {
        if is_superseded(&old) || fs::symlink_metadata(&old).is_ok_and(|metadata| metadata.len() == 0) {
            fs::remove_file(&old)?;
        } else {
            renamed.push(old);
        }
    }
    Ok(Published { file, path: wanted.to_owned(), renamed })
}

/// Returns the file's new name, or `None` if another run has moved it first.
fn move_away(path: &Path) -> io::Result<Option<PathBuf>> {
    // An empty file reserves the name, since a rename overwrites.
    let mut number = 1;
    while let Err(error) = File::create_new(numbered(path, number)) {
        if error.kind() != io::ErrorKind::AlreadyExists {
            return Err(error);
        }
        number += 1;
    }

    let free = numbered(path, number);
    let Err(error) = fs::rename(path, &free) else { return Ok(Some(free)) };
    fs::remove_file(&free)?;
    if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) }
}

/// `STEM.NUMBER.EXTENSION`
fn numbered(path: &Path, number: u64) -> PathBuf {
    let extension = path.extension().map_or("age".into(), |extension| extension.to_string_lossy());
    path.with_extension(format!("{number}.{extension}"))
}

fn is_numbered(other: &Path, path: &Path) -> bool {
    let number = other.with_extension("").extension().and_then(|number| number.to_str()?.parse().ok());
    number.is_some_and(|number| numbered(path, number).file_name() == other.file_name())
}
