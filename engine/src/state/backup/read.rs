//! Reads what a backup holds. A file that is damaged anywhere gives nothing at all.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::backup::{BackupHeader, IndexEntry, SavedObject};
use kube_unwind_plan::store::backup::{self as format, BackupProblem};
use kube_unwind_plan::util::yaml;
use serde_json::Value;

use super::archive::{ArchiveReader, EARLIER, Entry, HEADER, INDEX, MAX_FILE_MIB, OBJECTS, Reading};
use super::error::ArchiveProblem;
use super::keys::Identities;

const MOST_NESTED: usize = 64;

type Read<T> = Result<T, ArchiveProblem>;
pub type Index = BTreeMap<ObjectRef, IndexEntry>;

pub struct Contents {
    pub header: BackupHeader,
    pub objects: BTreeMap<ObjectRef, SavedObject>,
}

/// A backup without its objects.
pub struct Summary {
    pub header: BackupHeader,
    pub index: Index,
}

pub fn open(path: &Path) -> Read<BufReader<File>> {
    let file = File::open(path).map_err(ArchiveProblem::Unreadable)?;
    let metadata = file.metadata().map_err(ArchiveProblem::Unreadable)?;
    if metadata.is_dir() {
        return Err(ArchiveProblem::NotEncrypted);
    }
    if metadata.len() > MAX_FILE_MIB << 20 {
        return Err(ArchiveProblem::TooLarge);
    }
    Ok(BufReader::new(file))
}

pub fn header(path: &Path, identities: &Identities) -> Read<BackupHeader> {
    let mut header = None;
    ArchiveReader::open(open(path)?, identities)?.for_each(|entry| -> Read<Reading> {
        if entry.name != HEADER {
            return Ok(Reading::Continue);
        }
        header = Some(format::decode_header(&only_document(entry)?)?);
        Ok(Reading::Stop)
    })?;
    header.ok_or(BackupProblem::OtherFile.into())
}

pub fn summary(path: &Path, identities: &Identities) -> Read<Summary> {
    scan(&mut open(path)?, identities, |_| Ok(()))
}

pub fn contents(path: &Path, identities: &Identities) -> Read<Contents> {
    contents_at(&mut open(path)?, identities, 0)
}

fn contents_at(file: &mut dyn BufRead, identities: &Identities, depth: usize) -> Read<Contents> {
    if depth > MOST_NESTED {
        return Err(ArchiveProblem::TooDeep);
    }

    let mut bodies: BTreeMap<ObjectRef, Box<str>> = BTreeMap::new();
    let mut earlier = None;
    let Summary { header, index } = scan(file, identities, |entry| {
        if entry.name == EARLIER {
            earlier = match contents_at(&mut BufReader::new(entry.content), identities, depth + 1) {
                Err(ArchiveProblem::WrongKey) => return Err(ArchiveProblem::WrongKeyForEarlier),
                contents => Some(contents?),
            };
        } else if entry.name.starts_with(OBJECTS) {
            let body = only_document(entry)?;
            bodies.insert(format::identify(&body)?, body.to_string().into());
        }
        Ok(())
    })?;

    let same_teardown = earlier.filter(|earlier| earlier.header.teardown == header.teardown);
    let mut objects = same_teardown.map(|earlier| earlier.objects).unwrap_or_default();
    for (id, entry) in index {
        let json = bodies.remove(&id).ok_or(ArchiveProblem::Damaged)?;
        if objects.get(&id).is_none_or(|older| entry.supersedes(&older.entry)) {
            objects.insert(id, SavedObject::from_json(entry, json));
        }
    }
    Ok(Contents { header, objects })
}

/// Reads the header and the index, and passes the other entries on.
fn scan(file: &mut dyn BufRead, identities: &Identities, mut other: impl FnMut(Entry) -> Read<()>) -> Read<Summary> {
    let mut header = None;
    let mut index = None;
    ArchiveReader::open(file, identities)?.for_each(|entry| -> Read<Reading> {
        match &*entry.name {
            HEADER => header = Some(format::decode_header(&only_document(entry)?)?),
            INDEX => index = Some(read_index(entry)?),
            _ => other(entry)?,
        }
        Ok(Reading::Continue)
    })?;
    Ok(Summary { header: header.ok_or(BackupProblem::OtherFile)?, index: index.ok_or(ArchiveProblem::Damaged)? })
}

fn read_index(entry: Entry) -> Read<Index> {
    let mut decoded = Vec::new();
    each_document(entry, |document| decoded.push(format::decode_entry(&document)))?;

    let mut index = Index::new();
    for entry in decoded {
        let entry = entry?;
        index.insert(entry.id.clone(), entry);
    }
    Ok(index)
}

fn only_document(entry: Entry) -> Read<Value> {
    let mut last = Value::Null;
    each_document(entry, |document| last = document)?;
    Ok(last)
}

fn each_document(entry: Entry, mut visit: impl FnMut(Value)) -> Read<()> {
    let text = entry.text()?;
    let parsed = yaml::each_document(&text, |document| {
        visit(document.value);
        Ok(())
    });
    // The parser's message may quote the text.
    parsed.map_err(|_| ArchiveProblem::Damaged)
}
