//! The backups that a folder or a store has, and the last one among them.

use std::path::{Path, PathBuf};

use kube_unwind_plan::k8s::identity::Name;
use kube_unwind_plan::model::backup::BackupHeader;
use kube_unwind_plan::model::saved_plan::ClusterIdentity;
use kube_unwind_plan::util::text::{excerpt, printable};
use serde::Serialize;

use super::bin::{self, Copies};
use super::keys::{self, Identities};
use super::{ArchiveProblem, BackupError, defaults, folder, read, store};
use crate::cluster::{Cluster, Operation};
use crate::error::Error;
use crate::util::blocking;

/// One backup in a folder. All text is safe to print.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SavedBackup {
    /// The name of its file, or its whole path if the folder has only a note of it.
    pub name: String,
    /// Its file, or its address in a store.
    #[serde(skip)]
    pub path: PathBuf,
    /// When it was last written, in RFC 3339. This and the next three are empty if it cannot be opened.
    pub saved: String,
    /// The kubeconfig context of the teardown.
    pub context: String,
    /// The server's URL.
    pub server: String,
    /// The title of the teardown's plan.
    pub title: String,
    /// Why it cannot be opened.
    pub problem: Option<String>,
}

struct Listed {
    /// The backup's file or address, or the note that stands for it.
    path: PathBuf,
    header: Result<BackupHeader, ArchiveProblem>,
    /// Where a note says that the backup is, and which namespaces it has.
    noted: Option<(PathBuf, Vec<Name>)>,
}

impl Listed {
    fn time(&self) -> Option<String> {
        self.header.as_ref().ok().map(|header| header.time.clone())
    }
}

/// The backups in a folder or at a store's address, the oldest first. It blocks.
pub fn list_backups(folder: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Vec<SavedBackup>, Error> {
    // A store's client starts a runtime, which a thread that is part of one may not do.
    let (folder, key) = (folder.as_ref(), key.as_ref());
    let listed = std::thread::scope(|scope| scope.spawn(|| list(folder, key)).join());
    let listed =
        listed.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error::with_default_wording)?;
    Ok(listed.into_iter().map(Into::into).collect())
}

fn list(place: &Path, key: &Path) -> Result<Vec<Listed>, BackupError> {
    let unusable = |error| BackupError::unusable(place)(ArchiveProblem::Unreadable(error));
    let mut copies = None;
    if store::is_address(place) {
        store::parse(place).ok_or(BackupError::BadAddress)?;
        copies = Some(store::fetch_heads(place).map_err(unusable)?);
    }
    let paths = folder::backups(copies.as_ref().map_or(place, |copies| copies.path())).map_err(unusable)?;
    let identities = if paths.iter().all(|path| folder::is_note(path)) { Vec::new() } else { keys::identities(key)? };

    let mut listed = Vec::new();
    for path in paths {
        let (header, noted) = match folder::is_note(&path).then(|| read::note(&path)) {
            Some(Ok(note)) => (Ok(note.backup), Some((note.place.into(), note.namespaces.into_iter().collect()))),
            Some(Err(problem)) => (Err(problem), None),
            None => (read::header(&path, &identities), None),
        };
        let path = if copies.is_some() { store::join(place, &path) } else { path };
        listed.push(Listed { path, header, noted });
    }
    listed.sort_by_key(Listed::time);
    Ok(listed)
}

fn list_bin(bin: &Copies, key: &Path) -> Result<Vec<Listed>, BackupError> {
    let identities = keys::identities(key).unwrap_or_default();
    let paths = folder::backups(bin.folder.path()).map_err(BackupError::unwritable(&bin.address))?;
    Ok(paths.into_iter().map(|path| Listed { header: read::header(&path, &identities), path, noted: None }).collect())
}

/// What the user knows a file by.
fn address_of(path: PathBuf, bin: Option<&Copies>) -> PathBuf {
    match bin {
        Some(bin) if path.starts_with(bin.folder.path()) => store::join(&bin.address, &path),
        _ => path,
    }
}

impl From<Listed> for SavedBackup {
    fn from(Listed { path, header, noted }: Listed) -> Self {
        let field = |pick: fn(&BackupHeader) -> &str| header.as_ref().map(pick).map(excerpt).unwrap_or_default();
        let name = noted.as_ref().map_or(path.file_name().unwrap_or_default(), |(place, _)| place.as_os_str());
        Self {
            name: printable(&name.to_string_lossy()).into_owned(),
            saved: field(|header| &header.time),
            context: field(|header| &header.cluster.context),
            server: field(|header| &header.cluster.server),
            title: field(|header| &header.title),
            problem: header.as_ref().err().map(ToString::to_string),
            path: noted.map_or(path, |(place, _)| place),
        }
    }
}

fn latest(
    place: &Path,
    bin: Option<&Copies>,
    key: &Path,
    cluster: &ClusterIdentity,
    namespace: Option<&str>,
) -> Result<PathBuf, BackupError> {
    let mut listed = if bin::namespace_in(place).is_some() { Vec::new() } else { list(place, key)? };
    if let Some(bin) = bin {
        // The bin has everybody's deletions. Those that the key does not open are not the ones that a user with backups means.
        let has_own = !listed.is_empty();
        listed.extend(list_bin(bin, key)?.into_iter().filter(|each| each.header.is_ok() || !has_own));
        listed.sort_by_key(Listed::time);
    }
    let identities = keys::identities(key).unwrap_or_default();
    let mut latest = None;
    while let Some(each) = listed.pop_if(|each| each.header.is_ok()) {
        let is_ours = each.header.as_ref().is_ok_and(|header| cluster.is_same_as(&header.cluster));
        if is_ours && has_namespace(&each, namespace, &identities)? {
            latest = Some(each);
            break;
        }
    }

    // A file that cannot be opened may be the backup that the user means. An older one must not take its place.
    for Listed { path, header, .. } in listed {
        if let Err(problem) = header
            && folder::is_named_later(&path, latest.as_ref().map(|latest| &*latest.path))
        {
            return Err(BackupError::Unusable { path: address_of(path, bin), problem });
        }
    }
    match latest {
        Some(Listed { header: Ok(noted), noted: Some((path, _)), .. }) => {
            let problem = match read::header(&path, &identities) {
                Ok(found) if found.teardown == noted.teardown && found.time >= noted.time => return Ok(path),
                Ok(_) => ArchiveProblem::Replaced,
                Err(problem) => problem,
            };
            Err(BackupError::Elsewhere { title: noted.title, path, problem })
        }
        Some(latest) => Ok(address_of(latest.path, bin)),
        None => {
            let of = namespace.map_or("this cluster".into(), |name| format!("the namespace {name} of this cluster"));
            Err(BackupError::NoneFound { of, folder: place.to_owned() })
        }
    }
}

fn has_namespace(backup: &Listed, namespace: Option<&str>, identities: &Identities) -> Result<bool, BackupError> {
    let Some(namespace) = namespace.map(Name::from) else { return Ok(true) };
    if let Some((_, namespaces)) = &backup.noted {
        return Ok(namespaces.contains(&namespace));
    }
    let summary = read::open(&backup.path).and_then(|file| read::summary(&file, identities));
    Ok(read::namespaces(&summary.map_err(BackupError::unusable(&backup.path))?.index).contains(&namespace))
}

/// Whether a path is a folder of backups, or the address of one, and not a single backup.
pub fn is_backup_folder(path: &Path) -> bool {
    if store::is_address(path) { !folder::is_named_backup(path) } else { path.is_dir() }
}

impl Cluster {
    /// The backups in the guard's recycle bin, the oldest first. `place` is `bin://NAMESPACE`. Without one, there are none
    /// unless the cluster has a guard whose bin the caller may read.
    pub fn binned_backups<'a>(&'a self, place: Option<&'a Path>, key: &'a Path) -> Operation<'a, Vec<SavedBackup>> {
        self.operation("backups", async move {
            let bin = match place.and_then(bin::namespace_in) {
                Some(namespace) => Some(bin::fetch(self, namespace).await?),
                None => bin::fetch_if_readable(self).await?,
            };
            let Some(bin) = bin else { return Ok(Vec::new()) };
            let addressed =
                |each: Listed| Listed { noted: Some((address_of(each.path.clone(), Some(&bin)), Vec::new())), ..each };
            Ok(list_bin(&bin, key)?.into_iter().map(addressed).map(Into::into).collect())
        })
    }

    /// This cluster's latest backup in a folder or a store. With a namespace, it is the latest that has objects of that.
    /// The guard's recycle bin counts as a part of the default folder.
    pub fn latest_backup<'a>(
        &'a self,
        folder: &'a Path,
        key: &'a Path,
        namespace: Option<&'a str>,
    ) -> Operation<'a, PathBuf> {
        let work = async move {
            let cluster = self.read_identity().await?;
            let (folder, key, namespace) = (folder.to_owned(), key.to_owned(), namespace.map(str::to_owned));
            let bin = match bin::namespace_in(&folder) {
                Some(namespace) => Some(bin::fetch(self, namespace).await?),
                None if defaults::folder().is_ok_and(|default| default == folder) => {
                    bin::fetch_if_readable(self).await?
                }
                None => None,
            };
            let search = move || Ok(latest(&folder, bin.as_ref(), &key, &cluster, namespace.as_deref())?);
            self.until_interrupted(blocking::off_runtime(search)).await
        };
        self.operation("restore", work)
    }
}
