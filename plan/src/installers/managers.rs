//! Finds the live installers outside a plan that would put its objects back.

use std::collections::{BTreeMap, BTreeSet};

use crate::installers::{self, Installer, marks};
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Error;
use crate::model::inventory::Inventory;
use crate::model::marks::InstallationRef;
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// An installer's object, and those of the objects in question that it manages.
pub struct Manager {
    pub object: LiveObject,
    pub installer: &'static dyn Installer,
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
        if let Some(manager) = confirm(view, &candidate, marked) {
            managers.push(manager);
        }
    }
    managers
}

/// The live objects that would install an installation again, even if it has no members left.
pub fn of_installation(view: &View, installation: &InstallationRef) -> Vec<Manager> {
    let mut managers = Vec::new();
    for installer in installers::all() {
        for object in installer.objects_managing(view, installation) {
            managers.push(Manager { object, installer, members: Vec::new() });
        }
    }
    managers
}

/// The installers' objects that the objects point to, each with the objects that do.
fn candidates<'o>(view: &View, objects: impl Iterator<Item = &'o Object>) -> BTreeMap<ObjectRef, Vec<&'o Object>> {
    let mut by_mark: BTreeMap<InstallationRef, Vec<&Object>> = BTreeMap::new();
    let objects: Vec<&Object> = objects.collect();
    for installer in installers::all() {
        for key in installer.configured_labels(view) {
            for object in &objects {
                for hint in marks::from_key(installer.id(), &object.labels, &key) {
                    by_mark.entry(hint).or_default().push(object);
                }
            }
        }
    }
    for object in objects {
        let hints = installers::all().flat_map(|installer| installer.hints_on(object));
        for mark in installers::marks_on(object).into_iter().chain(hints) {
            by_mark.entry(mark).or_default().push(object);
        }
    }

    let mut candidates: BTreeMap<ObjectRef, Vec<&Object>> = BTreeMap::new();
    for (mark, marked) in by_mark {
        for id in installers::all().flat_map(|installer| installer.objects_meant_by(view, &mark)) {
            candidates.entry(id).or_default().extend(&marked);
        }
    }
    candidates
}

fn confirm(view: &View, candidate: &ObjectRef, mut marked: Vec<&Object>) -> Option<Manager> {
    let reads = view.best_effort(Check::Installers);
    let object = reads.get(candidate, Depth::Full)?;
    let installer = installers::of_object(&object)?;

    match installers::read(view, &Source::InstallerObject(candidate.clone())) {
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
        objects.retain(|object| installers::is_marked(mark, object));
    }
}
