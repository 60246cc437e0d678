//! The patches that a restore sends to objects which exist. Each function gives the next one, until there is none.

use serde_json::{Value, json};

use super::candidate::{Candidate, NewOwners};
use super::content::{self, RESTORING, Step};
use super::managers::{self, Writer};
use crate::installers;
use crate::k8s::kinds::SERVICE_ACCOUNT;
use crate::k8s::object::{Depth, Object};
use crate::model::backup::Treatment;
use crate::model::release::marked_by;
use crate::util::json::{Lookup, inverse, satisfies, within};

/// For an object that a restore has created.
///
/// The owners come first. Whoever changes a field becomes its manager, so they cannot be set together.
pub fn finishing(step: &Step, live: &Value, owners: &NewOwners) -> Option<Value> {
    let saved = step.candidate.saved.body();
    if let Some(patch) = adding_owners(&saved, live, owners) {
        return Some(patch);
    }

    let mut metadata = json!({});
    if let Some(entries) = managers::restored(&saved, live, owners) {
        metadata["managedFields"] = json!(entries);
    }
    if !live["metadata"]["annotations"][RESTORING].is_null() {
        metadata["annotations"] = json!({RESTORING: null});
        for key in step.status.iter().flat_map(|status| status.pause.keys()) {
            metadata["annotations"][key] = saved["metadata"]["annotations"][key].clone();
        }
    }
    if metadata == json!({}) { None } else { Some(json!({"metadata": metadata})) }
}

/// For the very object that was saved. It undoes only what the teardown did.
pub fn undoing(candidate: &Candidate, live: &Value, owners: &NewOwners) -> Option<Value> {
    let object = Object::from_value(live, Depth::Full).ok()?;
    if let Some(resumption) = installers::undo_our_suspension(&object) {
        return Some(resumption);
    }

    let Treatment::Kept { unmarking } = &candidate.saved.entry.treatment else { return None };
    let before = installers::marking(&candidate.object);
    let is_adopted = installers::marking(&object).iter().any(|holder| !before.contains(holder));
    if is_adopted && !candidate.policy.is_shared() {
        return None;
    }

    let saved = candidate.saved.body();
    let marks = inverse(&saved, &within(unmarking, &json!({"metadata": {"labels": null, "annotations": null}})));
    if satisfies(live, unmarking) && !satisfies(live, &marks) {
        return Some(marks);
    }
    adding_owners(&saved, live, owners).or_else(|| adding_release_managers(&saved, live, owners))
}

/// For the ServiceAccount `default`, which the control plane makes with its namespace, before a restore can.
pub fn filling_in(candidate: &Candidate, live: &Value) -> Option<Value> {
    let is_default = candidate.object.is(SERVICE_ACCOUNT) && &*candidate.id().name == "default";
    if !is_default || !live.items("/metadata/managedFields").is_empty() {
        return None;
    }

    let settings = json!({
        "metadata": {"labels": null, "annotations": null},
        "imagePullSecrets": null,
        "automountServiceAccountToken": null,
    });
    let mut patch = within(&candidate.saved.body(), &settings);
    patch["metadata"]["annotations"][RESTORING] = json!(candidate.object.uid);
    Some(patch)
}

fn adding_owners(saved: &Value, live: &Value, owners: &NewOwners) -> Option<Value> {
    let current = live.items("/metadata/ownerReferences");
    let has_controller = current.iter().any(|reference| reference.is_true("/controller"));

    let mut references = current.to_vec();
    for reference in content::owner_references(saved, owners) {
        let is_there = current.iter().any(|other| other["uid"] == reference["uid"]);
        let is_second_controller = has_controller && reference.is_true("/controller");
        if !is_there && !is_second_controller {
            references.push(reference);
        }
    }
    if references == current { None } else { Some(json!({"metadata": {"ownerReferences": references}})) }
}

/// A release's mark counts only together with its field manager.
fn adding_release_managers(saved: &Value, live: &Value, owners: &NewOwners) -> Option<Value> {
    let current = live.items("/metadata/managedFields");
    let object = Object::from_value(live, Depth::Metadata).ok()?;
    let marking: Vec<String> = marked_by(&object).map(|release| release.manager()).collect();

    let mut entries = current.to_vec();
    for entry in saved.items("/metadata/managedFields") {
        let writer = Writer::of(entry);
        let is_missing = current.iter().all(|other| Writer::of(other) != writer);
        if is_missing && marking.contains(&writer.manager) {
            entries.push(managers::with_new_owners(entry, owners));
        }
    }
    if entries == current { None } else { Some(json!({"metadata": {"managedFields": entries}})) }
}
