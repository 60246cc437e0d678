//! The live installers outside a plan that would put its objects back.

use std::collections::{BTreeMap, BTreeSet};

use super::installations::{Existence, existence, read};
use super::installer::{APPLICATION, ARGO, FLUX_HELM, HELM, Installer, Suspend, installer_of, of_object};
use super::marks::{has_written, is_marked, later_marks_on, marking, marks_on};
use super::{argo, charts, flux, helm};
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, Result};
use crate::model::inventory::Inventory;
use crate::model::marks::{Holder, InstallationRef};
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// An installer's object, and those of the objects in question that it manages.
pub struct Manager {
    pub object: LiveObject,
    pub installer: &'static Installer,
    pub members: Vec<ObjectRef>,
}

/// The objects' marks point to candidates, and each candidate's own inventory decides.
pub fn of<'o>(
    view: &View,
    objects: impl Iterator<Item = &'o Object>,
    is_in_plan: impl Fn(&ObjectRef) -> bool,
) -> Vec<Manager> {
    let mut managers = Vec::new();
    for (candidate, marked) in candidates(view, objects) {
        if !view.catalog().serves(&candidate.kind) || is_in_plan(&candidate) {
            continue;
        }
        managers.extend(confirm(view, &candidate, marked));
    }
    managers
}

/// The live objects that would install an installation again, even if it has no members left.
pub fn of_installation(view: &View, installation: &InstallationRef) -> Vec<Manager> {
    if !HELM.has(installation) {
        return Vec::new();
    }
    let mut found = flux::helm_releases_of(view, installation);
    found.retain(|(_, storage_namespace)| storage_namespace == installation.ns());
    let all = found.into_iter().map(|(object, _)| (object, &FLUX_HELM)).chain(charts::installing(view, installation));
    all.map(|(object, installer)| Manager { object, installer, members: Vec::new() }).collect()
}

/// The installations with no record in this cluster whose controllers have written some of the objects, each with those
/// objects. Such a controller may run in another cluster, and cannot be asked.
pub fn elsewhere<'o>(
    view: &View,
    objects: impl Iterator<Item = &'o Object>,
) -> BTreeMap<InstallationRef, Vec<&'o ObjectRef>> {
    let instance_labels = argo::instance_labels(view);
    let mut found: BTreeMap<InstallationRef, Vec<&ObjectRef>> = BTreeMap::new();
    for object in objects {
        let mut marks = later_marks_on(object);
        if ARGO.has_written(object) && !marks.iter().any(|mark| ARGO.has(mark)) {
            marks.extend(argo::hints_on(object, &instance_labels).pop());
        }
        for mark in marks.into_iter().filter(|mark| has_written(mark, object)) {
            found.entry(mark).or_default().push(&object.id);
        }
    }
    found.retain(|mark, _| {
        let has_controller = installer_of(mark).is_some_and(|installer| installer.suspend != Suspend::NotNeeded);
        has_controller && existence(view, &Holder::Installation(mark.clone())) == Ok(Existence::MayBeElsewhere)
    });
    found
}

/// Whether the object stands for an installation, or is in one that exists here or may exist in another cluster.
pub fn is_installed(view: &View, object: &Object) -> Result<bool, Error> {
    let mut holders = marking(object);
    if ARGO.has_written(object) {
        holders.extend(argo::hints_on(object, &argo::instance_labels(view)).into_iter().map(Holder::Installation));
    }
    for holder in holders {
        if existence(view, &holder)? != Existence::Gone {
            return Ok(true);
        }
    }
    let is_unmarked = helm::is_unmarked_member(object);
    Ok(of_object(object).is_some()
        || flux::is_component(object)
        || (is_unmarked && helm::may_be_installed(view, object)?))
}

/// The installers' objects that the objects point to, each with the objects that do.
fn candidates<'o>(view: &View, objects: impl Iterator<Item = &'o Object>) -> BTreeMap<ObjectRef, Vec<&'o Object>> {
    let instance_labels = argo::instance_labels(view);
    let mut by_mark: BTreeMap<InstallationRef, Vec<&Object>> = BTreeMap::new();
    for object in objects {
        for mark in marks_on(object).into_iter().chain(argo::hints_on(object, &instance_labels)) {
            by_mark.entry(mark).or_default().push(object);
        }
    }

    let mut candidates: BTreeMap<ObjectRef, Vec<&Object>> = BTreeMap::new();
    for (mark, marked) in by_mark {
        for id in objects_meant_by(view, &mark) {
            candidates.entry(id).or_default().extend(&marked);
        }
    }
    candidates
}

fn objects_meant_by(view: &View, mark: &InstallationRef) -> Vec<ObjectRef> {
    match installer_of(mark).and_then(Installer::object_kind) {
        Some(APPLICATION) => argo::applications_named(view, mark),
        Some(kind) if mark.namespace.is_some() => vec![ObjectRef::new(kind, mark.ns(), &mark.name)],
        None if HELM.has(mark) => {
            flux::helm_releases_of(view, mark).iter().map(|(found, _)| found.id.clone()).collect()
        }
        _ => Vec::new(),
    }
}

fn confirm(view: &View, candidate: &ObjectRef, mut marked: Vec<&Object>) -> Option<Manager> {
    let reads = view.best_effort(Check::Installers);
    let object = reads.get(candidate, Depth::Full)?;
    let installer = of_object(&object)?;

    match read(view, &Source::InstallerObject(candidate.clone())) {
        Ok(Some(inventory)) => retain_members(view, &inventory, &mut marked),
        // A record that cannot be understood is no reason to allow a deletion, so the marks alone decide.
        Err(Error::BadRecord { .. }) => {}
        Err(Error::Unreadable(unreadable)) => {
            reads.note(&candidate.kind, unreadable.failure);
            return None;
        }
        Ok(None) | Err(_) => return None,
    }

    let members: BTreeSet<ObjectRef> = marked.iter().map(|member| member.id.clone()).collect();
    if members.is_empty() {
        return None;
    }
    Some(Manager { object, installer, members: members.into_iter().collect() })
}

fn retain_members(view: &View, inventory: &Inventory, objects: &mut Vec<&Object>) {
    let declared = inventory.members.iter().filter(|member| member.role.is_declared());
    let listed: BTreeSet<ObjectRef> = declared.map(|member| view.catalog().normalize(&member.id, "")).collect();
    objects.retain(|object| listed.contains(&object.id));

    if let Some(mark) = &inventory.mark {
        objects.retain(|object| is_marked(mark, object));
    }
}
