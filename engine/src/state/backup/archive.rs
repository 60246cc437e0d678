//! The file of a backup: a tar archive of YAML, encrypted with age. It is not compressed, so it cannot unpack to more
//! than its own size.

use std::cell::Cell;
use std::io::{self, BufRead, BufWriter, Chain, Cursor, Read};
use std::path::Path;

use age::stream::{StreamReader, StreamWriter};
use age::{DecryptError, Decryptor, Encryptor};
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::backup::{BackupHeader, IndexEntry};
use kube_unwind_plan::store::backup as format;
use kube_unwind_plan::util::digest::digest;
use kube_unwind_plan::util::nesting;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::error::ArchiveProblem;
use super::folder;
use super::keys::{Identities, Keys};
use crate::client::objects::escape;

pub const MAX_FILE_MIB: u64 = 2048;
pub const MAX_ENTRY_MIB: u64 = 128;
pub const MAX_OBJECTS: usize = 500_000;
/// age parses its header again after each line. This is room for 500 recipients, or 35 post-quantum ones.
pub const MAX_HEADER_LINES: usize = 1024;
const MAX_HEADER_LINE_BYTES: u64 = 1024;
/// What tar may read between two files. It keeps a long name in memory, whatever its length.
const MAX_TAR_HEADER_BYTES: u64 = 64 << 10;
/// What may follow the last file.
const MAX_PADDING_BYTES: u64 = 1 << 20;
/// An object that is deeper than this may have folded parts, and is saved as JSON, which is YAML too.
const DEEPEST_YAML: usize = nesting::FOLD_LEVEL / 2;

const LONGEST_NAME: usize = 250;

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
    format!("{OBJECTS}{namespace}/{}/{}.yaml", file_name(kind.trim_end_matches('.')), file_name(&id.name))
}

/// A name may have 253 characters, and a file's only 255 bytes with its extension.
fn file_name(name: &str) -> String {
    let name = escape(name);
    if name.len() <= LONGEST_NAME { name } else { format!("{}-{}", &name[..LONGEST_NAME / 2], digest(name.as_bytes())) }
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
        let text = if nesting::depth(body) > DEEPEST_YAML { nesting::to_text(body) } else { yaml(body)? };
        self.add_text(&name_of(id), &text)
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

    pub fn finish<'e>(mut self, index: impl Iterator<Item = &'e IndexEntry>) -> io::Result<NamedTempFile> {
        let mut text = String::new();
        for entry in index {
            text.push_str("---\n");
            text.push_str(&yaml(&format::encode_entry(entry))?);
        }
        self.add_text(INDEX, &text)?;

        let file = self.tar.into_inner()?.finish()?.into_inner()?;
        file.as_file().sync_all()?;
        Ok(file)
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
    plain: io::Take<StreamReader<Chain<Cursor<Vec<u8>>, R>>>,
}

/// Gives as many bytes as are allowed, and then fails.
struct Rationed<'a, R> {
    reader: R,
    allowed: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        self.allowed.set(self.allowed.get().checked_sub(length as u64).ok_or(io::ErrorKind::InvalidData)?);
        Ok(length)
    }
}

/// Whether to read the next entry too.
#[derive(PartialEq)]
pub enum Reading {
    Continue,
    Stop,
}

impl<R: BufRead> ArchiveReader<R> {
    pub fn open(mut file: R, identities: &Identities) -> Result<Self, ArchiveProblem> {
        let header = Cursor::new(age_header(&mut file)?);
        let decryptor = Decryptor::new_buffered(header.chain(file)).map_err(problem_of)?;
        let identities = identities.iter().map(|identity| &**identity as &dyn age::Identity);
        let plain = decryptor.decrypt(identities).map_err(problem_of)?;
        Ok(Self { plain: plain.take(MAX_FILE_MIB << 20) })
    }

    pub fn for_each<E: From<ArchiveProblem>>(
        mut self,
        mut visit: impl FnMut(Entry) -> Result<Reading, E>,
    ) -> Result<(), E> {
        let allowed = Cell::new(MAX_TAR_HEADER_BYTES);
        let mut tar = tar::Archive::new(Rationed { reader: &mut self.plain, allowed: &allowed });
        for (number, entry) in tar.entries().map_err(|_| ArchiveProblem::Damaged)?.enumerate() {
            // The header, the index and an earlier backup are no objects.
            if number >= MAX_OBJECTS + 3 {
                return Err(ArchiveProblem::TooLarge.into());
            }
            allowed.set(MAX_TAR_HEADER_BYTES);
            let mut entry = entry.map_err(|_| ArchiveProblem::Damaged)?;
            // A sparse file could unpack to any size.
            if !entry.header().entry_type().is_file() {
                continue;
            }
            allowed.set(entry.size().saturating_add(MAX_TAR_HEADER_BYTES));
            let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
            if visit(Entry { name, size: entry.size(), content: &mut entry })? == Reading::Stop {
                return Ok(());
            }
        }

        // Only the very end of the stream shows that nothing was cut off.
        allowed.set(MAX_PADDING_BYTES);
        io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(|_| ArchiveProblem::Damaged)?;
        Ok(())
    }
}

/// Reads up to the header's last line, because age itself would read for ever.
fn age_header(file: &mut impl BufRead) -> Result<Vec<u8>, ArchiveProblem> {
    let mut header = Vec::new();
    for _ in 0..MAX_HEADER_LINES {
        let start = header.len();
        let length =
            file.take(MAX_HEADER_LINE_BYTES).read_until(b'\n', &mut header).map_err(ArchiveProblem::Unreadable)?;
        if !header.starts_with(b"age-encryption.org/") {
            return Err(ArchiveProblem::NotEncrypted);
        }
        if length as u64 == MAX_HEADER_LINE_BYTES {
            break;
        }
        if length == 0 || header[start..].starts_with(b"---") {
            return Ok(header);
        }
    }
    Err(ArchiveProblem::LongHeader)
}

fn problem_of(error: DecryptError) -> ArchiveProblem {
    match error {
        DecryptError::NoMatchingKeys => ArchiveProblem::WrongKey,
        DecryptError::InvalidHeader | DecryptError::UnknownFormat => ArchiveProblem::NotEncrypted,
        _ => ArchiveProblem::Damaged,
    }
}
