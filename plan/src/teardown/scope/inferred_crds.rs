//! A CRD that no record lists is deleted only if nothing outside the plan has it or uses it.

use std::collections::BTreeSet;

use crate::analysis::controllers::Permission;
use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::Object;
use crate::model::keep::KeepReason;
use crate::model::marks::{Holder, InstallationRef};
use crate::model::origin::Origin;
use crate::model::target::Source;
use crate::snapshot::read::Unreadable;
use crate::teardown::scope::{Scope, contents};

pub(super) fn find(scope: &Scope) -> Vec<(Uid, KeepReason)> {
    let mut found = Vec::new();
    for inventory in scope.inventories.values() {
        let Source::Named(release) = &inventory.source else { continue };
        for member in inventory.members.iter().filter(|member| member.is_inferred_crd()) {
            let Some(entry) = scope.entry(&member.id) else { continue };
            if entry.root.role != Some(member.role) || entry.object.terminating || entry.unreadable.is_some() {
                continue;
            }
            match reason_to_keep(scope, release, &entry.object) {
                Ok(None) => {}
                Ok(Some(reason)) => found.push((entry.object.uid.clone(), reason)),
                Err(unreadable) => found.push((entry.object.uid.clone(), KeepReason::HoldersUnknown(unreadable))),
            }
        }
    }
    found
}

fn reason_to_keep(scope: &Scope, release: &InstallationRef, crd: &Object) -> Result<Option<KeepReason>, Unreadable> {
    let mut others = installers::releases_that_may_have(scope.context.view, release, crd)?;
    others.retain(|other| !scope.deletes_installation(other));
    if !others.is_empty() {
        return Ok(Some(KeepReason::MayBelongTo(others.into_iter().map(Holder::Installation).collect())));
    }

    let user = outside_instance(scope, crd).or_else(|| outside_controller(scope, crd));
    Ok(user.map(KeepReason::InUse))
}

/// Including the dependents does not count: a CRD that is only inferred must not lead to somebody's objects.
fn outside_instance(scope: &Scope, crd: &Object) -> Option<ObjectRef> {
    // If the instances cannot be listed, the review keeps the CRD.
    let instances = contents::instances(scope.context.view, crd).unwrap_or_default();
    let is_outside = |id: &ObjectRef| scope.entry(id).is_none_or(|entry| entry.origin == Origin::Dependent);
    instances.iter().map(|instance| &instance.id).find(|id| is_outside(id)).cloned()
}

/// A workload whose permissions name the kind, in the whole cluster or in one namespace.
fn outside_controller(scope: &Scope, crd: &Object) -> Option<ObjectRef> {
    let controllers = &scope.context.controllers;
    let resource = scope.context.view.catalog().by_plural(&crd.id.name)?;

    let mut namespaces = BTreeSet::from([""]);
    namespaces.extend(controllers.rbac().namespaces().map(|namespace| &**namespace));
    for namespace in namespaces {
        for controller in controllers.of(&resource.identify(namespace, "")).iter() {
            let workload = &controller.workload;
            if controller.permission != Permission::WritesByWildcard
                && !workload.terminating
                && !scope.has(&workload.id)
            {
                return Some(workload.id.clone());
            }
        }
    }
    None
}
