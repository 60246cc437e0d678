//! The age keys that backups are encrypted for.
#![expect(
    deprecated,
    reason = "every version of the age program reads a classic key, and only the newest a post-quantum one"
)]

use std::io::{self, Write};
use std::path::Path;

use age::secrecy::ExposeSecret;
use age::{IdentityFile, NoCallbacks, pq, x25519};
use tempfile::NamedTempFile;

use super::settings::{Backup, BackupKey};
use super::{BackupError, defaults, folder};
use crate::input::files::TextFile;

const MAX_KEY_MIB: u64 = 1;
/// The last line of a key that was made in a CI job or a pod.
const TEMPORARY_MARK: &str = "# made in CI or in a pod";

pub type Identities = Vec<Box<dyn age::Identity + Send + Sync>>;

pub struct Keys {
    pub recipients: Vec<Box<dyn age::Recipient + Send>>,
    pub identities: Identities,
}

/// A file that the user names is meant to be kept, and is useless if its only key ends with the job or the pod.
pub fn validate(backup: &Backup) -> Result<(), BackupError> {
    for recipient in &backup.recipients {
        parse_recipient(recipient)?;
    }
    if backup.is_in_named_place() && backup.uses_default_key() && defaults::is_home_temporary() {
        // A key that an earlier command of this job has made lasts no longer than a new one.
        let path = defaults::key()?;
        if !path.exists() || TextFile::read(&path, MAX_KEY_MIB).is_ok_and(|file| file.text.contains(TEMPORARY_MARK)) {
            return Err(BackupError::TemporaryKey);
        }
    }
    Ok(())
}

impl Keys {
    pub fn for_writing(backup: &Backup) -> Result<Self, BackupError> {
        validate(backup)?;
        let mut keys = Self { recipients: Vec::new(), identities: Vec::new() };
        for text in &backup.recipients {
            keys.recipients.push(parse_recipient(text)?);
        }
        let mut key = backup.key.clone();
        if backup.uses_default_key() {
            key = Some(BackupKey::MadeOnFirstUse(defaults::key()?));
        }
        if let Some(key) = &key {
            if let BackupKey::MadeOnFirstUse(path) = key {
                create_if_absent(path).map_err(unusable(path))?;
            }
            let file = read(key.path())?;
            keys.recipients.extend(file.to_recipients().map_err(unusable(key.path()))?);
            keys.identities = file.into_identities().map_err(unusable(key.path()))?;
        }

        // With only a public key, the run could not read its own file to add what joins the plan later. This key exists
        // only in memory.
        if keys.identities.is_empty() && backup.recipients.iter().any(|text| is_post_quantum(text)) {
            let own = pq::Identity::generate();
            keys.recipients.push(Box::new(own.to_public()));
            keys.identities.push(Box::new(own));
        } else if keys.identities.is_empty() {
            let own = x25519::Identity::generate();
            keys.recipients.push(Box::new(own.to_public()));
            keys.identities.push(Box::new(own));
        }
        Ok(keys)
    }
}

/// age does not encrypt one file for both post-quantum and classic keys.
fn is_post_quantum(recipient: &str) -> bool {
    recipient.trim().parse::<pq::Recipient>().is_ok()
}

fn parse_recipient(text: &str) -> Result<Box<dyn age::Recipient + Send>, BackupError> {
    if let Ok(recipient) = text.trim().parse::<pq::Recipient>() {
        return Ok(Box::new(recipient));
    }
    Ok(Box::new(text.trim().parse::<x25519::Recipient>().map_err(|_| BackupError::Recipient)?))
}

pub fn identities(path: &Path) -> Result<Identities, BackupError> {
    let identities = read(path)?.into_identities().map_err(unusable(path))?;
    if identities.is_empty() {
        return Err(BackupError::Key { path: path.to_owned(), problem: "the file has no key in it".into() });
    }
    Ok(identities)
}

fn read(path: &Path) -> Result<IdentityFile<NoCallbacks>, BackupError> {
    let file = TextFile::read(path, MAX_KEY_MIB).map_err(unusable(path))?;
    let lines: Vec<&str> = file.text.lines().map(|line| line.trim_start_matches('\u{feff}').trim()).collect();
    IdentityFile::from_buffer(lines.join("\n").as_bytes()).map_err(unusable(path))
}

fn create_if_absent(path: &Path) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    let parent = folder::parent_of(path);
    folder::create_private(parent)?;

    let identity = x25519::Identity::generate();
    let mut file = NamedTempFile::new_in(parent)?;
    writeln!(file, "# public key: {}\n{}", identity.to_public(), identity.to_string().expose_secret())?;
    if defaults::is_home_temporary() {
        writeln!(file, "{TEMPORARY_MARK}")?;
    }
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        // Another run has made the key in the meantime, and may have used it already.
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => folder::sync(parent),
    }
}

fn unusable<E: ToString>(path: &Path) -> impl Fn(E) -> BackupError {
    move |error| BackupError::Key { path: path.to_owned(), problem: error.to_string() }
}
