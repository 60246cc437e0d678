//! Gives a restored object the field managers that it had, so that its installer can change it without a conflict.

use serde_json::{Value, json};

use super::candidate::{NewOwner, NewOwners};
use crate::model::release::MANAGER;
use crate::util::json::Lookup;

/// A field manager, and the way in which it writes. The server keeps one set of fields for each.
#[derive(Clone, Debug, PartialEq)]
pub struct Writer {
    pub manager: String,
    pub uses_apply: bool,
}

impl Writer {
    pub(super) fn of(entry: &Value) -> Self {
        Self { manager: entry.str("/manager").to_owned(), uses_apply: entry["operation"] == "Apply" }
    }

    /// Whether this is a patch or a creation of unwind's own, and not part of an installation.
    fn is_ours(&self) -> bool {
        self.manager == MANAGER && !self.uses_apply
    }
}

pub(super) fn is_about_status(entry: &Value) -> bool {
    entry["subresource"] == "status"
}

/// The entries that describe what was installed.
fn of_content(object: &Value) -> Vec<&Value> {
    let entries = object.items("/metadata/managedFields").iter();
    entries.filter(|entry| !is_about_status(entry) && !Writer::of(entry).is_ours()).collect()
}

pub(super) fn only_writer(saved: &Value) -> Option<Writer> {
    match of_content(saved)[..] {
        [only] if only.text("/subresource").is_none() && only.text("/manager").is_some() => Some(Writer::of(only)),
        _ => None,
    }
}

/// Whether somebody set a field, as opposed to the server. The pointer is in the notation of `fieldsV1`.
pub(super) fn has_set(object: &Value, field: &str) -> bool {
    of_content(object).iter().any(|entry| !entry["fieldsV1"].at(field).is_null())
}

/// The managed fields that a restored object should have. Returns `None` if it has them.
pub(super) fn restored(saved: &Value, live: &Value, owners: &NewOwners) -> Option<Vec<Value>> {
    let mut entries: Vec<Value> = of_content(saved).into_iter().map(|entry| with_new_owners(entry, owners)).collect();
    let writers: Vec<Writer> = entries.iter().map(Writer::of).collect();

    // A controller may have written to the new object already.
    let current = live.items("/metadata/managedFields");
    for entry in current {
        let writer = Writer::of(entry);
        if !writer.is_ours() && (is_about_status(entry) || !writers.contains(&writer)) {
            entries.push(entry.clone());
        }
    }

    let is_same = |a: &Value, b: &Value| Writer::of(a) == Writer::of(b) && a["fieldsV1"] == b["fieldsV1"];
    if entries.len() == current.len() && entries.iter().all(|entry| current.iter().any(|live| is_same(entry, live))) {
        return None;
    }
    if entries.is_empty() {
        // The server ignores an empty list here. One empty entry is how it is cleared.
        entries.push(json!({}));
    }
    Some(entries)
}

/// An owner reference is known by its UID among the managed fields too.
pub(super) fn with_new_owners(entry: &Value, owners: &NewOwners) -> Value {
    let mut entry = entry.clone();
    let Some(Value::Object(references)) = entry.pointer_mut("/fieldsV1/f:metadata/f:ownerReferences") else {
        return entry;
    };

    for (key, fields) in std::mem::take(references) {
        let Some(reference) = key.strip_prefix("k:").and_then(|text| serde_json::from_str::<Value>(text).ok()) else {
            references.insert(key, fields);
            continue;
        };
        if let Some(NewOwner::Live(uid)) = owners.get(&reference.str("/uid").into()) {
            references.insert(format!("k:{}", json!({"uid": uid})), fields);
        }
    }
    entry
}
