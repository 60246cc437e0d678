//! The file of a backup: a tar archive of YAML, encrypted with age. It is not compressed, so it cannot unpack to more
//! than its own size.

use std::io::{self, BufRead, BufWriter, Read};
use std::path::Path;

use age::stream::{StreamReader, StreamWriter};
use age::{DecryptError, Decryptor, Encryptor};
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::backup::{BackupHeader, IndexEntry};
use kube_unwind_plan::store::backup as format;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::error::ArchiveProblem;
use super::folder;
use super::keys::{Identities, Keys};
use crate::client::objects::escape;

pub const MAX_FILE_MIB: u64 = 2048;
pub const MAX_ENTRY_MIB: u64 = 128;

/// It comes first, so that listing backups reads little.
pub const HEADER: &str = "backup.yaml";
/// It comes last, when it is known which objects could be read.
pub const INDEX: &str = "index.yaml";
/// The backup of an earlier run, which this run had no key to merge with.
pub const EARLIER: &str = "earlier.age";
pub const OBJECTS: &str = "objects/";

pub fn name_of(id: &ObjectRef) -> String {
    let namespace = id.namespace.as_deref().map_or("_cluster".into(), escape);
    let kind = format!("{}.{}", id.kind.kind, id.kind.group);
    format!("{OBJECTS}{namespace}/{}/{}.yaml", escape(kind.trim_end_matches('.')), escape(&id.name))
}

/// Writes a new file, which gets its name only once it is complete. Nothing reaches the disk unencrypted.
pub struct ArchiveWriter {
    tar: tar::Builder<StreamWriter<BufWriter<NamedTempFile>>>,
    size: u64,
}

pub fn temporary_file_for(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::with_prefix_in(folder::TEMPORARY_PREFIX, folder::parent_of(path))
}

impl ArchiveWriter {
    pub fn begin(path: &Path, keys: &Keys, header: &BackupHeader) -> io::Result<Self> {
        let recipients = keys.recipients.iter().map(|recipient| &**recipient as &dyn age::Recipient);
        let encryptor = Encryptor::with_recipients(recipients).map_err(io::Error::other)?;
        let encrypted = encryptor.wrap_output(BufWriter::new(temporary_file_for(path)?))?;

        let mut writer = Self { tar: tar::Builder::new(encrypted), size: 0 };
        writer.add_text(HEADER, &yaml(&format::encode_header(header))?)?;
        Ok(writer)
    }

    pub fn add_object(&mut self, id: &ObjectRef, body: &Value) -> io::Result<()> {
        self.add_text(&name_of(id), &yaml(body)?)
    }

    fn add_text(&mut self, name: &str, text: &str) -> io::Result<()> {
        self.add(name, text.len() as u64, text.as_bytes())
    }

    pub fn add(&mut self, name: &str, size: u64, content: impl Read) -> io::Result<()> {
        // A backup that could not be read again must not count as saved. Each entry also has a header and padding.
        self.size += size + 2048;
        if self.size > MAX_FILE_MIB << 20 || (size > MAX_ENTRY_MIB << 20 && name != EARLIER) {
            return Err(io::Error::other(ArchiveProblem::TooLarge));
        }

        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o600);
        self.tar.append_data(&mut header, name, content)
    }

    pub fn finish<'e>(mut self, index: impl Iterator<Item = &'e IndexEntry>, path: &Path) -> io::Result<()> {
        let mut text = String::new();
        for entry in index {
            text.push_str("---\n");
            text.push_str(&yaml(&format::encode_entry(entry))?);
        }
        self.add_text(INDEX, &text)?;

        let file = self.tar.into_inner()?.finish()?.into_inner()?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        folder::sync(folder::parent_of(path))
    }
}

/// Quotes keep every string exactly as it is, whichever version of YAML reads it.
fn yaml(value: &Value) -> io::Result<String> {
    let options = serde_saphyr::ser_options! { quote_all: true, prefer_block_scalars: false };
    serde_saphyr::to_string_with_options(value, options).map_err(io::Error::other)
}

/// One file in an archive. Its name is only ever compared, and never becomes a path.
pub struct Entry<'a> {
    pub name: String,
    pub size: u64,
    pub content: &'a mut dyn Read,
}

impl Entry<'_> {
    pub fn text(self) -> Result<String, ArchiveProblem> {
        if self.size > MAX_ENTRY_MIB << 20 {
            return Err(ArchiveProblem::TooLarge);
        }
        io::read_to_string(self.content).map_err(|_| ArchiveProblem::Damaged)
    }
}

pub struct ArchiveReader<R: BufRead> {
    tar: tar::Archive<io::Take<StreamReader<R>>>,
}

/// Whether to read the next entry too.
#[derive(PartialEq)]
pub enum Reading {
    Continue,
    Stop,
}

impl<R: BufRead> ArchiveReader<R> {
    pub fn open(file: R, identities: &Identities) -> Result<Self, ArchiveProblem> {
        let decryptor = Decryptor::new_buffered(file).map_err(problem_of)?;
        let identities = identities.iter().map(|identity| &**identity as &dyn age::Identity);
        let plain = decryptor.decrypt(identities).map_err(problem_of)?;
        Ok(Self { tar: tar::Archive::new(plain.take(MAX_FILE_MIB << 20)) })
    }

    pub fn for_each<E: From<ArchiveProblem>>(
        mut self,
        mut visit: impl FnMut(Entry) -> Result<Reading, E>,
    ) -> Result<(), E> {
        for entry in self.tar.entries().map_err(|_| ArchiveProblem::Damaged)? {
            let mut entry = entry.map_err(|_| ArchiveProblem::Damaged)?;
            // A sparse file could unpack to any size.
            if !entry.header().entry_type().is_file() {
                continue;
            }
            let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
            if visit(Entry { name, size: entry.size(), content: &mut entry })? == Reading::Stop {
                return Ok(());
            }
        }

        // Only the very end of the stream shows that nothing was cut off.
        io::copy(&mut self.tar.into_inner(), &mut io::sink()).map_err(|_| ArchiveProblem::Damaged)?;
        Ok(())
    }
}

fn problem_of(error: DecryptError) -> ArchiveProblem {
    match error {
        DecryptError::NoMatchingKeys => ArchiveProblem::WrongKey,
        DecryptError::InvalidHeader | DecryptError::UnknownFormat => ArchiveProblem::NotEncrypted,
        _ => ArchiveProblem::Damaged,
    }
}
