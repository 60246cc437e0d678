//! What `--adopt` takes from other tools.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::write::{Ownership, Write};
use crate::installers;
use crate::model::release::ReleaseId;
use crate::model::warning::Warning;
use crate::util::json::{Lookup, combine};

/// These own what their manifests said. What `kubectl edit` or a controller has set is not for a manifest to remove.
const DECLARATIVE_MANAGERS: [&str; 3] = ["kubectl-client-side-apply", "kubectl", "helm"];

pub(super) fn is_taken_over(manager: &str) -> bool {
    DECLARATIVE_MANAGERS.contains(&manager)
}

/// Whether an entry of `managedFields` is taken over.
fn is_theirs(entry: &Value) -> bool {
    is_taken_over(entry.str("/manager")) && entry.str("/subresource").is_empty()
}

/// The patch that gives a release the fields of kubectl and Helm, so that its next apply can change or remove them.
pub fn taking_over_fields(live: &Value, release: &ReleaseId) -> Option<Value> {
    let (theirs, mut entries): (Vec<Value>, Vec<Value>) =
        live.items("/metadata/managedFields").iter().cloned().partition(is_theirs);
    let ours =
        entries.iter_mut().find(|entry| entry.str("/manager") == release.manager() && entry["operation"] == "Apply")?;
    for entry in &theirs {
        if entry["apiVersion"] == ours["apiVersion"] {
            combine(&mut ours["fieldsV1"], &entry["fieldsV1"]);
        }
    }
    (!theirs.is_empty()).then(|| json!({"metadata": {"managedFields": entries}}))
}

/// The object without the fields that are taken over and that nobody else has. `applied` has had the release's apply.
pub fn after_takeover(applied: &Value) -> Option<Value> {
    let (mut theirs, mut others) = (json!({}), json!({}));
    for entry in applied.items("/metadata/managedFields") {
        combine(if is_theirs(entry) { &mut theirs } else { &mut others }, &entry["fieldsV1"]);
    }
    let mut object = applied.clone();
    remove_fields(&mut object, &theirs, &others);
    (object != *applied).then_some(object)
}

/// Both sets are in the format `FieldsV1`. Returns whether the value itself is to be removed.
fn remove_fields(value: &mut Value, theirs: &Value, others: &Value) -> bool {
    let Some(keys) = theirs.as_object() else { return false };
    for (key, inner) in keys {
        let is_removed = |child: &mut Value| remove_fields(child, inner, &others[key]);
        match (key.split_once(':'), &mut *value) {
            (Some(("f", name)), Value::Object(fields)) => {
                fields.retain(|field, child| !(field == name && is_removed(child)));
            }
            (Some(("k" | "v", text)), Value::Array(items)) => {
                let wanted: Value = serde_json::from_str(text).unwrap_or_default();
                let is_wanted = |item: &Value| match wanted.as_object() {
                    Some(fields) => fields.iter().all(|(name, value)| item[name] == *value),
                    None => *item == wanted,
                };
                items.retain_mut(|item| !(is_wanted(item) && is_removed(item)));
            }
            _ => {}
        }
    }
    others.is_null() && (keys.is_empty() || keys.contains_key("."))
}

/// The other installer does not learn of an adoption.
pub(super) fn warnings(writes: &[Write]) -> Vec<Warning> {
    let mut losers = BTreeSet::new();
    for write in writes {
        if let Ownership::Adopting(live, _) = &write.ownership {
            losers.extend(installers::later_marks_on(live));
        }
    }
    losers.into_iter().map(Warning::AdoptedFromInstaller).collect()
}
