//! Reads the guard's recycle bin, whose address is `bin://NAMESPACE`.

use std::fs;
use std::path::{Path, PathBuf};

use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::snapshot::view::View;
use kube_unwind_plan::store::bin::{self, Binned};
use kube_unwind_plan::store::promise;
use tempfile::TempDir;

use super::{BackupError, folder};
use crate::cluster::Cluster;
use crate::error::Result;

const SCHEME: &str = "bin://";

/// The whole backups of a bin, as files.
pub struct Copies {
    pub address: PathBuf,
    pub folder: TempDir,
}

/// The namespace in the address of a bin, or of a backup in one.
pub fn namespace_in(address: &Path) -> Option<&str> {
    address.to_str()?.strip_prefix(SCHEME)?.split('/').next()
}

pub fn address(namespace: &str) -> PathBuf {
    format!("{SCHEME}{namespace}").into()
}

pub async fn fetch(cluster: &Cluster, namespace: &str) -> Result<Copies> {
    let all = cluster.ask(|view| Ok(bin::read(view, namespace, Depth::Full)?)).await?;
    copy(namespace, all)
}

fn copy(namespace: &str, all: Vec<Binned>) -> Result<Copies> {
    let address = address(namespace);
    let folder = TempDir::new().map_err(BackupError::unwritable(&address))?;
    for binned in all {
        // The name comes from the cluster, and must not lead out of the folder.
        let name = Path::new(&binned.file).file_name().filter(|name| folder::is_named_backup(Path::new(name)));
        if let (Some(name), Some(content)) = (name, binned.content()) {
            fs::write(folder.path().join(name), content).map_err(BackupError::unwritable(&address))?;
        }
    }
    Ok(Copies { address, folder })
}

/// `None` if the cluster has no guard, or the caller may not read its bin.
pub async fn fetch_if_readable(cluster: &Cluster) -> Result<Option<Copies>> {
    let readable = |view: &View| {
        let Some(namespace) = promise::guard_namespace(view) else { return Ok(None) };
        let read = bin::read(view, &namespace, Depth::Full);
        if read.as_ref().is_err_and(|unreadable| unreadable.failure.is_forbidden()) {
            return Ok(None);
        }
        Ok(Some((namespace, read?)))
    };
    cluster.ask(readable).await?.map(|(namespace, all)| copy(&namespace, all)).transpose()
}
