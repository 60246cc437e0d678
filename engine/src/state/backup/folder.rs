//! A folder of backups: their names, and their expiry.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;

pub const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const TIME_FORMAT: &str = "%Y%m%dT%H%M%S%.3fZ";
const PREFIX: &str = "unwind-";
const SUFFIX: &str = ".age";
/// The extension of a note, which stands for a backup that is elsewhere.
pub const NOTE: &str = "json";
const DIGEST_LENGTH: usize = 8;
/// A backup has a name that starts like this until it is complete.
pub const TEMPORARY_PREFIX: &str = ".unwind-partial-backup-";

pub fn new_path(folder: &Path, time: Timestamp, teardown: &str) -> PathBuf {
    folder.join(format!("{PREFIX}{}-{}{SUFFIX}", time.strftime(TIME_FORMAT), &teardown[..DIGEST_LENGTH]))
}

/// The start of the teardown's digest, if [`new_path`] made this name.
fn teardown_in(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?.strip_prefix(PREFIX)?;
    let stem = name.strip_suffix(SUFFIX).or_else(|| name.strip_suffix(NOTE)?.strip_suffix('.'))?;
    let (time, digest) = stem.split_once('-')?;
    let is_digest = digest.len() == DIGEST_LENGTH && digest.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_digest && DateTime::strptime(TIME_FORMAT, time).is_ok() { Some(digest) } else { None }
}

/// The regular files of a folder, sorted by name. A folder that does not exist has none.
pub fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut paths = Vec::new();
    for entry in entries {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// Also the notes, and the backups that the user has renamed in order to keep them.
pub fn backups(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = files(folder)?;
    paths.retain(|path| path.to_string_lossy().ends_with(SUFFIX) || is_note(path));
    Ok(paths)
}

pub fn is_note(path: &Path) -> bool {
    teardown_in(path).is_some() && path.extension().is_some_and(|extension| extension == NOTE)
}

/// Whether [`new_path`] made this name.
pub fn is_named_backup(path: &Path) -> bool {
    teardown_in(path).is_some() && !is_note(path)
}

pub fn is_named_after(path: &Path, teardown: &str) -> bool {
    teardown_in(path).is_some_and(|digest| teardown.starts_with(digest))
}

/// Whether we named the file, and at a later time than the other, if there is one.
pub fn is_named_later(path: &Path, other: Option<&Path>) -> bool {
    teardown_in(path).is_some()
        && other.is_none_or(|other| teardown_in(other).is_some() && path.file_name() > other.file_name())
}

/// Deletes the old files that still have the names that we gave them.
pub fn expire(folder: &Path) -> io::Result<()> {
    for path in files(folder)? {
        let is_temporary = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(TEMPORARY_PREFIX));
        if !is_temporary && teardown_in(&path).is_none() {
            continue;
        }
        if fs::metadata(&path)?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
            fs::remove_file(&path)?;
        }
    }
    Ok(())
}

pub fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Makes a new name in the folder survive a loss of power. Only Unix can open a folder for that.
pub fn sync(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
