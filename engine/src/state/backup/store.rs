//! A folder of backups in S3, Google Cloud Storage or Azure Blob Storage. Only encrypted files pass through here.
//!
//! Each call blocks, so it is made on a thread of its own.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::TryStreamExt;
use jiff::Timestamp;
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use url::Url;

use super::archive::MAX_FILE_MIB;
use super::error::ArchiveProblem;
use super::folder;

const SCHEMES: [&str; 3] = ["s3", "gs", "az"];
/// The crate would also take variables such as `TOKEN` and `ENDPOINT`, which belong to other programs.
const VARIABLE_PREFIXES: [&str; 3] = ["AWS_", "GOOGLE_", "AZURE_"];
/// Enough for the age header, and for the first entry of the archive.
const HEAD_BYTES: u64 = 1 << 20;
const PART_BYTES: u64 = 8 << 20;

/// Whether this is meant as an address, even if it is not one that unwind can use.
pub fn is_address(path: &Path) -> bool {
    path.to_str()
        .and_then(|text| text.split_once("://"))
        .is_some_and(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

/// A user, a password or a query could be a secret, which every message about the backup would then show.
pub fn parse(address: &Path) -> Option<Url> {
    let url = Url::parse(address.to_str()?).ok()?;
    let is_plain =
        url.username().is_empty() && url.password().is_none() && url.query().is_none() && url.fragment().is_none();
    (SCHEMES.contains(&url.scheme()) && url.host_str().is_some() && is_plain).then_some(url)
}

pub fn join(address: &Path, file: &Path) -> PathBuf {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    format!("{}/{name}", address.to_string_lossy().trim_end_matches('/')).into()
}

fn with_store<T>(address: &Path, work: impl AsyncFnOnce(Arc<dyn ObjectStore>, Key) -> io::Result<T>) -> io::Result<T> {
    let url = parse(address).ok_or_else(|| io::Error::other("it is no address of a store"))?;
    let variables =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let settings = variables.filter(|(name, _)| VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
    let (store, key) = object_store::parse_url_opts(&url, settings)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work(store.into(), key))
}

/// What has a name that unwind gives, the latest first.
async fn ours(store: &dyn ObjectStore, prefix: &Key) -> io::Result<Vec<ObjectMeta>> {
    let mut objects = store.list_with_delimiter(Some(prefix)).await?.objects;
    objects.retain(|object| folder::is_named_backup(name_of(object)));
    objects.sort_by_key(|object| std::cmp::Reverse(object.last_modified));
    Ok(objects)
}

fn name_of(object: &ObjectMeta) -> &Path {
    Path::new(object.location.filename().unwrap_or_default())
}

async fn copy(store: &dyn ObjectStore, key: &Key, range: Option<GetRange>, mut file: &File) -> io::Result<()> {
    let found = store.get_opts(key, GetOptions { range, ..GetOptions::default() }).await?;
    if found.meta.size > MAX_FILE_MIB << 20 {
        return Err(io::Error::other(ArchiveProblem::TooLarge));
    }
    let mut parts = found.into_stream();
    while let Some(part) = parts.try_next().await? {
        file.write_all(&part)?;
    }
    file.rewind()
}

/// A temporary folder with the latest backups.
pub fn fetch_latest(address: &Path, count: usize) -> io::Result<TempDir> {
    fetch(address, count, u64::MAX)
}

/// A temporary folder with as much of each backup as listing it takes.
pub fn fetch_heads(address: &Path) -> io::Result<TempDir> {
    fetch(address, usize::MAX, HEAD_BYTES)
}

fn fetch(address: &Path, count: usize, most_bytes: u64) -> io::Result<TempDir> {
    with_store(address, async |store, prefix| {
        let copies = TempDir::new()?;
        for object in ours(&*store, &prefix).await?.iter().filter(|object| object.size > 0).take(count) {
            let range = (object.size > most_bytes).then_some(GetRange::Bounded(0..most_bytes));
            copy(&*store, &object.location, range, &File::create(copies.path().join(name_of(object)))?).await?;
        }
        Ok(copies)
    })
}

pub fn download(address: &Path) -> io::Result<File> {
    with_store(address, async |store, key| {
        let file = tempfile::tempfile()?;
        copy(&*store, &key, None, &file).await?;
        Ok(file)
    })
}

/// A store shows an object only once all of it has arrived. It is read back all the same.
pub fn upload(address: &Path, source: &Path) -> io::Result<()> {
    with_store(address, async |store, key| {
        let mut file = File::open(source)?;
        let mut writer = BufWriter::new(store.clone(), key.clone()).with_max_concurrency(2);
        loop {
            let mut part = Vec::new();
            if (&mut file).take(PART_BYTES).read_to_end(&mut part)? == 0 {
                break;
            }
            writer.put(part.into()).await?;
        }
        writer.shutdown().await?;

        file.rewind()?;
        let differs = || io::Error::other("it does not read back whole");
        let mut parts = store.get(&key).await?.into_stream();
        while let Some(part) = parts.try_next().await? {
            let mut sent = vec![0; part.len()];
            file.read_exact(&mut sent).map_err(|_| differs())?;
            if sent != part {
                return Err(differs());
            }
        }
        if file.read(&mut [0])? == 0 { Ok(()) } else { Err(differs()) }
    })
}

/// Deletes the old backups that still have the names that unwind gave them.
pub fn expire(address: &Path) -> io::Result<()> {
    with_store(address, async |store, prefix| {
        let oldest = (Timestamp::now() - folder::KEPT_FOR).as_second();
        for object in ours(&*store, &prefix).await?.iter().filter(|object| object.last_modified.timestamp() < oldest) {
            store.delete(&object.location).await?;
        }
        Ok(())
    })
}
