//! Reads what a backup holds. A file that is damaged anywhere gives nothing at all.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use kube_unwind_plan::k8s::identity::{Name, ObjectRef};
use kube_unwind_plan::model::backup::{BackupHeader, BackupNote, IndexEntry, SavedObject, installed_anew};
use kube_unwind_plan::restore::Candidate;
use kube_unwind_plan::store::backup::{self as format, BackupProblem};
use kube_unwind_plan::util::budget::Budget;
use kube_unwind_plan::util::{nesting, yaml};
use serde_json::Value;

use super::archive::{
    ArchiveReader, EARLIER, Entry, HEADER, INDEX, MAX_FILE_MIB, MAX_OBJECTS, OBJECTS, Reading, name_of,
};
use super::error::ArchiveProblem;
use super::keys::Identities;
use super::store;
use crate::input::files::{self, TextFile};

const MOST_NESTED: usize = 64;
const MAX_NOTE_MIB: u64 = 8;
/// Format 1 allows YAML as deep as serde_json can parse.
const DEEPEST_YAML_READ: usize = 127;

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

pub fn open(path: &Path) -> Read<File> {
    if store::is_address(path) {
        return store::download(path).map_err(ArchiveProblem::Unreadable);
    }
    let file = files::open(path).map_err(ArchiveProblem::Unreadable)?;
    let metadata = file.metadata().map_err(ArchiveProblem::Unreadable)?;
    if metadata.is_dir() {
        return Err(ArchiveProblem::NotEncrypted);
    }
    if metadata.len() > MAX_FILE_MIB << 20 {
        return Err(ArchiveProblem::TooLarge);
    }
    Ok(file)
}

/// For a file that is read more than once, which a pipe cannot be.
pub fn from_start(mut file: &File) -> Read<BufReader<&File>> {
    file.rewind().map_err(ArchiveProblem::Unreadable)?;
    Ok(BufReader::new(file))
}

pub fn header(path: &Path, identities: &Identities) -> Read<BackupHeader> {
    let mut header = None;
    ArchiveReader::open(BufReader::new(open(path)?), identities)?.for_each(|entry| -> Read<Reading> {
        if entry.name != HEADER {
            return Ok(Reading::Continue);
        }
        header = Some(format::decode_header(&only_document(entry)?)?);
        Ok(Reading::Stop)
    })?;
    header.ok_or(BackupProblem::OtherFile.into())
}

pub fn note(path: &Path) -> Read<BackupNote> {
    let file = TextFile::read(path, MAX_NOTE_MIB).map_err(|_| ArchiveProblem::Damaged)?;
    Ok(format::decode_note(&serde_json::from_str(&file.text).map_err(|_| ArchiveProblem::Damaged)?)?)
}

/// The namespaces that a backup has objects of.
pub fn namespaces(index: &Index) -> BTreeSet<Name> {
    index.keys().filter_map(ObjectRef::related_namespace).cloned().collect()
}

pub fn summary(file: &File, identities: &Identities) -> Read<Summary> {
    scan(&mut from_start(file)?, identities, |_| Ok(()))
}

pub fn contents(file: &File, identities: &Identities) -> Read<Contents> {
    contents_at(&mut BufReader::new(file), identities, 0, &mut Budget::for_objects())
}

pub fn candidate(saved: SavedObject, budget: &mut Budget) -> Read<Candidate> {
    budget.admit_object(saved.json())?;
    Ok(Candidate::new(saved).map_err(BackupProblem::from)?)
}

/// Reads a new file as a restore would, and keeps no object. Those that were not `added` have been checked before.
pub fn check(file: &File, identities: &Identities, added: &Index) -> Read<()> {
    let mut unread: HashMap<String, &IndexEntry> = added.values().map(|entry| (name_of(&entry.id), entry)).collect();
    let mut names = HashSet::new();
    let mut budget = Budget::for_objects();
    let Summary { index, .. } = scan(&mut from_start(file)?, identities, |entry| {
        names.insert(entry.name.clone());
        if let Some(listed) = unread.remove(&entry.name) {
            let body = only_document(entry)?;
            if format::identify(&body)? != listed.id {
                return Err(ArchiveProblem::Damaged);
            }
            candidate(SavedObject::new(listed.clone(), &body), &mut budget)?;
        }
        Ok(())
    })?;

    let is_whole = added.keys().all(|id| index.contains_key(id)) && index.keys().all(|id| names.contains(&name_of(id)));
    if is_whole { Ok(()) } else { Err(ArchiveProblem::Damaged) }
}

fn contents_at(file: &mut dyn BufRead, identities: &Identities, depth: usize, budget: &mut Budget) -> Read<Contents> {
    if depth > MOST_NESTED {
        return Err(ArchiveProblem::TooDeep);
    }

    let mut bodies: BTreeMap<ObjectRef, Box<str>> = BTreeMap::new();
    let mut earlier = None;
    let Summary { mut header, index } = scan(file, identities, |entry| {
        if entry.name == EARLIER {
            earlier = match contents_at(&mut BufReader::new(entry.content), identities, depth + 1, budget) {
                Err(ArchiveProblem::WrongKey) => return Err(ArchiveProblem::WrongKeyForEarlier),
                contents => Some(contents?),
            };
        } else if entry.name.starts_with(OBJECTS) {
            let body = only_document(entry)?;
            let json = body.to_string();
            budget.admit_object(&json)?;
            // A newer copy is written first.
            bodies.entry(format::identify(&body)?).or_insert(json.into());
        }
        Ok(())
    })?;

    let shares_an_object = |earlier: &Contents| {
        index.values().any(|entry| earlier.objects.get(&entry.id).is_some_and(|older| older.entry.uid == entry.uid))
    };
    let same_teardown =
        earlier.filter(|earlier| earlier.header.teardown == header.teardown || shares_an_object(earlier));
    let mut objects = BTreeMap::new();
    if let Some(earlier) = same_teardown {
        let anew = installed_anew(earlier.objects.values().map(|older| &older.entry), index.values());
        objects.extend(earlier.objects.into_iter().filter(|(_, older)| !anew.contains(&older.entry.installation)));
        header.lacks.extend(earlier.header.lacks);
    }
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
    let mut index = Index::new();
    let mut budget = Budget::for_objects();
    each_document(&entry.text()?, |document| {
        budget.admit_object(&document.to_string())?;
        let entry = format::decode_entry(&document)?;
        index.insert(entry.id.clone(), entry);
        if index.len() > MAX_OBJECTS { Err(ArchiveProblem::TooLarge) } else { Ok(()) }
    })?;
    Ok(index)
}

fn only_document(entry: Entry) -> Read<Value> {
    let text = entry.text()?;
    if text.starts_with('{') {
        Budget::for_document().admit(text.as_bytes())?;
        if let Ok(document) = nesting::parse(text.as_bytes()) {
            return Ok(document);
        }
    }

    let mut only = None;
    each_document(&text, |document| only.replace(document).map_or(Ok(()), |_| Err(ArchiveProblem::Damaged)))?;
    Ok(only.unwrap_or_default())
}

fn each_document(text: &str, mut visit: impl FnMut(Value) -> Read<()>) -> Read<()> {
    // The parser's own message may quote the text.
    let mut cause = ArchiveProblem::Unparsable;
    let parsed = yaml::each_document_to_depth(text, DEEPEST_YAML_READ, |document| {
        visit(document.value).map_err(|problem| {
            cause = problem;
            yaml::Problem::new(document.line, "")
        })
    });
    parsed.map_err(|_| cause)
}
