//! An installer outside the plan would put back what the plan deletes.

use crate::installers::Suspend;
use crate::installers::managers::{self, Manager};
use crate::k8s::object::Object;
use crate::model::origin::Origin;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::teardown::plan::Objections;
use crate::teardown::scope::{Scope, ScopeEntry};
use crate::util::text::join_truncated;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    let deleted: Vec<&Object> = deleted_by_us(scope).collect();
    for manager in outside_managers(scope, &deleted) {
        let id = manager.object.id.clone();
        if manager.installer.restores(&manager.object) {
            let resolutions = resolutions(&manager);
            objections.refuse(RefusalCause::WouldBeRestored { installer_object: id }, manager.members, resolutions);
        } else if !manager.object.terminating {
            objections.warn(Warning::IdleInstaller { installer_object: id, members: manager.members });
        }
    }
    for (installation, members) in managers::elsewhere(scope.context.view, deleted.into_iter()) {
        let text = format!(
            "{} may come back: {installation} has no record in this cluster, and may manage that from another one. \
             If it does, remove that there too",
            join_truncated(members, 3)
        );
        objections.warn(Warning::FromInstaller { code: "managed-from-elsewhere", text });
    }
}

fn deleted_by_us<'s>(scope: &'s Scope) -> impl Iterator<Item = &'s Object> {
    let is_deleted_by_us = |entry: &&ScopeEntry| {
        matches!(entry.origin, Origin::Member | Origin::Contents | Origin::Dependent)
            && !scope.context.view.is_being_deleted(&entry.object)
    };
    scope.entries.iter().filter(is_deleted_by_us).map(|entry| &*entry.object)
}

fn outside_managers(scope: &Scope, deleted: &[&Object]) -> Vec<Manager> {
    let view = scope.context.view;
    let mut found = managers::of(view, deleted.iter().copied(), |id| scope.deletes(id));

    // An installation with no members left would still be installed again.
    for source in scope.inventories.keys() {
        let Source::Named(installation) = source else { continue };
        for manager in managers::of_installation(view, installation) {
            if !scope.deletes(&manager.object.id) && found.iter().all(|known| known.object.id != manager.object.id) {
                found.push(manager);
            }
        }
    }
    found
}

fn resolutions(manager: &Manager) -> Vec<Resolution> {
    let id = &manager.object.id;
    let mut resolutions = vec![Resolution::RemoveFromSource(id.clone())];
    if let Suspend::Patch(suspend) = manager.installer.suspend {
        resolutions.push(Resolution::Suspend { installer_object: id.clone(), patch: suspend.patch() });
    }
    resolutions.push(Resolution::DeleteInstallation(id.clone()));
    resolutions
}
