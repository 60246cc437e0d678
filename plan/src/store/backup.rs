//! The documents in a backup's archive: its header, its index and its objects.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::format1::backup as format1;
use crate::k8s::identity::{GroupKind, ObjectRef, is_addressable, is_dns_label};
use crate::model::backup::{BackupHeader, BackupNote, IndexEntry};
use crate::util::decode::{self, JsonError};
use crate::util::json::Lookup;

const KIND: &str = "unwind.dev/Backup";
const FORMAT: u64 = 1;
const NOTE_KIND: &str = "unwind.dev/BackupNote";
const NOTE_FORMAT: u64 = 1;

/// No message quotes an object's content, which may be secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BackupProblem {
    #[error("it is not a backup that unwind wrote")]
    OtherFile,
    #[error("it has format {0}, and this version of unwind reads format {FORMAT}; upgrade unwind")]
    OtherFormat(u64),
    #[error("it is damaged: {0}")]
    Json(#[from] JsonError),
    #[error("it is damaged: it has an object with no valid kind or name")]
    BadIdentity,
}

pub fn encode_header(header: &BackupHeader) -> Value {
    tagged(json!(header), KIND, FORMAT)
}

pub fn decode_header(document: &Value) -> Result<BackupHeader, BackupProblem> {
    decode_tagged(document, KIND, FORMAT)
}

pub fn encode_note(note: &BackupNote) -> Value {
    tagged(json!(note), NOTE_KIND, NOTE_FORMAT)
}

pub fn decode_note(document: &Value) -> Result<BackupNote, BackupProblem> {
    decode_tagged(document, NOTE_KIND, NOTE_FORMAT)
}

fn tagged(mut document: Value, kind: &str, format: u64) -> Value {
    document["kind"] = kind.into();
    document["format"] = format.into();
    document
}

fn decode_tagged<T: DeserializeOwned>(document: &Value, kind: &str, format: u64) -> Result<T, BackupProblem> {
    match document["format"].as_u64().filter(|_| document["kind"] == kind) {
        Some(found) if found == format => Ok(decode::from_value(document)?),
        Some(other) => Err(BackupProblem::OtherFormat(other)),
        None => Err(BackupProblem::OtherFile),
    }
}

pub fn encode_entry(entry: &IndexEntry) -> Value {
    json!(format1::IndexEntry::from(entry))
}

pub fn decode_entry(document: &Value) -> Result<IndexEntry, BackupProblem> {
    Ok(decode::from_value::<format1::IndexEntry>(document)?.into())
}

/// An object is known by what it says of itself, and never by its name in the archive.
pub fn identify(object: &Value) -> Result<ObjectRef, BackupProblem> {
    let (Some(api_version), Some(kind)) = (object.text("/apiVersion"), object.text("/kind")) else {
        return Err(BackupProblem::BadIdentity);
    };
    let name = object.str("/metadata/name");
    let namespace = object.str("/metadata/namespace");
    let version = api_version.rsplit('/').next().unwrap_or_default();

    let has_valid_namespace = namespace.is_empty() || is_dns_label(namespace);
    if !is_addressable(name) || !has_valid_namespace || !is_dns_label(version) {
        return Err(BackupProblem::BadIdentity);
    }
    Ok(ObjectRef::new(GroupKind::from_api_version(api_version, kind), namespace, name))
}
