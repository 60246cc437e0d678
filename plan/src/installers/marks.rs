//! Questions about marks, each passed on to the installer that can answer it.

use serde_json::Value;

use crate::installers::{self, Installer, Sharer, argo};
use crate::k8s::identity::ObjectRef;
use crate::k8s::labels::StringMap;
use crate::k8s::object::Object;
use crate::model::marks::{InstallationRef, InstallerId, Mark};
use crate::model::release::ADOPTED_FROM;

/// The installer that knows how to read and remove a mark. Other marks need no installer.
fn installer_of(mark: &Mark) -> Option<&'static dyn Installer> {
    match mark {
        Mark::Installation(installation) => installers::by_id(&installation.installer),
        Mark::Argo(_) => Some(&argo::Application),
        Mark::Release(_) | Mark::Label { .. } => None,
    }
}

/// The installations that these labels and annotations name, sorted and without duplicates.
pub fn marks_in(labels: &StringMap, annotations: &StringMap) -> Vec<InstallationRef> {
    let mut marks = Vec::new();
    for installer in installers::all() {
        marks.append(&mut installer.marks_in(labels, annotations));
    }
    marks.sort();
    marks.dedup();
    marks
}

pub fn marks_on(object: &Object) -> Vec<InstallationRef> {
    marks_in(&object.labels, &object.annotations)
}

/// The installations that have marked an object since a release of ours last applied it.
pub fn later_marks_on(object: &Object) -> Vec<InstallationRef> {
    let earlier: Vec<&str> = object.annotations.get(ADOPTED_FROM).unwrap_or("").split(',').collect();
    let mut marks = marks_on(object);
    marks.retain(|mark| !earlier.contains(&mark.key().as_str()));
    marks
}

pub fn is_marked(mark: &Mark, object: &Object) -> bool {
    match mark {
        Mark::Release(release) => release.has_applied(object),
        Mark::Label { key, value } => object.labels.has(key, value),
        _ => installer_of(mark).is_some_and(|installer| installer.is_marked(mark, object)),
    }
}

/// Whether a mark that was found on an object can be named as a target as it is.
pub fn is_target(mark: &InstallationRef) -> bool {
    installers::by_id(&mark.installer).is_some_and(|installer| installer.marks_are_targets())
}

/// Whether the installer that a mark names is among the object's field managers.
pub fn has_written(mark: &InstallationRef, object: &Object) -> bool {
    installers::by_id(&mark.installer)
        .is_some_and(|installer| object.managers.iter().any(|manager| installer.writes_as(manager)))
}

/// Whether the installation that a mark names is an object, such as a Kustomization.
pub fn has_installer_objects(mark: &InstallationRef) -> bool {
    installers::by_id(&mark.installer).is_some_and(|installer| installer.object_kind().is_some())
}

/// The marker that keeps an object only as a member of the inventory with this mark.
pub fn member_keep_marker(mark: &Mark, member: &Object) -> Option<String> {
    installer_of(mark)?.member_keep_marker(member)
}

/// Whether `other`, which was found on an object, may stand for the inventory that has `mark`.
pub fn is_same_installer(mark: &Mark, other: &InstallationRef) -> bool {
    match mark {
        Mark::Label { value, .. } => *value == other.name,
        _ => installer_of(mark).is_some_and(|installer| installer.is_same_installer(mark, other)),
    }
}

/// The object of the installation `other`, if that installs by way of the installer that writes `mark`.
pub fn delegating_object(mark: &Mark, other: &InstallationRef) -> Option<ObjectRef> {
    installers::by_id(&other.installer)?.delegating_object(mark, other)
}

/// The installations of other installers that share an object with these annotations.
pub fn sharers(annotations: &StringMap) -> Vec<Sharer> {
    installers::all().flat_map(|installer| installer.sharers(annotations)).collect()
}

/// Whether the installer's controller would delete a member that we keep, unless its mark is removed.
pub fn deletes_marked_objects(mark: &Mark) -> bool {
    installer_of(mark).is_some_and(|installer| installer.deletes_marked_objects())
}

/// The merge patch that removes the mark, for the installers that would otherwise delete the object.
pub fn unmark_patch(mark: &Mark, live: &Value) -> Option<Value> {
    installer_of(mark)?.unmark_patch(mark, live)
}

/// Reads a mark that is made of a key for the namespace and a key for the name.
pub(super) fn from_pair(id: InstallerId, map: &StringMap, namespace_key: &str, name_key: &str) -> Vec<InstallationRef> {
    match (map.get(namespace_key), map.get(name_key)) {
        (Some(namespace), Some(name)) => vec![InstallationRef::new(id, namespace, name)],
        _ => Vec::new(),
    }
}

/// Reads a mark that is one key, and has no namespace.
pub(super) fn from_key(id: InstallerId, map: &StringMap, key: &str) -> Vec<InstallationRef> {
    match map.get(key) {
        Some(name) => vec![InstallationRef::unqualified(id, name)],
        None => Vec::new(),
    }
}

/// The mark of the installation that an installer's object stands for.
pub(super) fn of_installer_object(id: InstallerId, object: &Object) -> Mark {
    Mark::Installation(InstallationRef::new(id, object.id.ns(), &object.id.name))
}
