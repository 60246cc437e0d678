//! Where backups and their key are unless the user says otherwise. Every front end uses the same places.

use std::env;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

use super::BackupError;

fn folders() -> Result<Xdg, BackupError> {
    Xdg::new().map_err(|_| BackupError::NoHome)
}

pub fn folder() -> Result<PathBuf, BackupError> {
    let folders = folders()?;
    Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("unwind").join("backups"))
}

pub fn key() -> Result<PathBuf, BackupError> {
    Ok(folders()?.config_dir().join("unwind").join("backup-key.txt"))
}

/// Whether this is a CI job or a pod, whose home folder usually ends with it.
pub fn is_home_temporary() -> bool {
    ["CI", "KUBERNETES_SERVICE_HOST"].iter().any(|name| env::var_os(name).is_some_and(|value| !value.is_empty()))
}
