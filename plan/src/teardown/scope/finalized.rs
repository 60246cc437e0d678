//! Finds the objects outside the scope whose finalizers could no longer finish.

use std::collections::BTreeSet;

use crate::analysis::classes;
use crate::analysis::controllers::Controller;
use crate::analysis::finalizers::{self, Evidence};
use crate::analysis::names::NameIndex;
use crate::analysis::rbac::{Fit, Grant, WRITE};
use crate::installers;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::kinds::SECRET;
use crate::k8s::object::LiveObject;
use crate::model::keep::KeepReason;
use crate::model::origin::Origin;
use crate::snapshot::best_effort::Check;
use crate::teardown::scope::Scope;
use crate::teardown::scope::stranded::{self, Stranded};

pub struct StrandedFinalizer {
    pub stranded: Stranded,
    pub finalizer: Name,
    pub evidence: Evidence,
}

/// Objects of any kind that would lose the controller of one of their finalizers.
pub fn without_controller(scope: &Scope) -> Vec<StrandedFinalizer> {
    let grants = stranded::affected_grants(scope);
    let mut found = Vec::new();
    if grants.is_empty() {
        return found;
    }
    for resource in scope.context.view.catalog().searchable() {
        for object in candidates(scope, &grants, resource) {
            if object.needs_finalizing() && !scope.has(&object.id) {
                found.extend(worst_finalizer(scope, &object));
            }
        }
    }
    found
}

/// A wildcard covers every kind, so the objects under it are not listed for this. Those that were read anyway count.
fn candidates(scope: &Scope, grants: &[&Grant], resource: &Resource) -> Vec<LiveObject> {
    let view = scope.context.view;
    // This also has the kind listed where a grant names it.
    let named = stranded::instances_under(scope, grants, resource);
    if grants.iter().any(|grant| grant.fit(view, resource, &WRITE) == Some(Fit::Wildcard)) {
        return view.seen_of(&resource.kind).cloned().collect();
    }
    named
}

fn worst_finalizer(scope: &Scope, object: &LiveObject) -> Option<StrandedFinalizer> {
    let controllers = &scope.context.controllers;
    let habits = scope.context.options.rules.habits();
    let mut found = Vec::new();
    for finalizer in object.controller_finalizers() {
        if let Some(attribution) =
            finalizers::attribute(controllers, object, finalizer, habits, installers::are_installed_together)
            && let Some(lost) = loss(scope, &attribution.controllers)
            && let Some(stranded) = Stranded::new(scope, object, &lost)
        {
            found.push(StrandedFinalizer { stranded, finalizer: finalizer.clone(), evidence: attribution.evidence });
        }
    }
    found.into_iter().max_by_key(|candidate| candidate.evidence)
}

/// If the user keeps only some of an installation's possible controllers, the real one may be among the rest.
fn loss(scope: &Scope, controllers: &[Controller]) -> Option<ObjectRef> {
    let is_kept_by_request = |controller: &Controller| {
        scope.kept.get(&controller.workload.id).is_some_and(|kept| kept.reason == KeepReason::Requested)
    };
    let others: Vec<Controller> =
        controllers.iter().filter(|controller| !is_kept_by_request(controller)).cloned().collect();
    stranded::loss_of_all(scope, &others)
}

/// Objects with a controller's finalizer that name credentials, a provider config or a class in the scope.
pub fn without_configuration(scope: &Scope) -> Vec<Stranded> {
    let configuration =
        scope.entries.iter().filter(|entry| entry.origin != Origin::Housekeeping && !entry.object.terminating);
    let ids: Vec<&ObjectRef> = configuration.map(|entry| entry.id()).filter(|id| is_configuration(id)).collect();
    if ids.is_empty() {
        return Vec::new();
    }

    // Reading an object whole has a cost, so only those are read that are likely to name one of these.
    let namespaces: BTreeSet<&Option<Name>> = ids.iter().map(|id| &id.namespace).collect();
    let is_nearby =
        |id: &ObjectRef| id.namespace.is_none() || namespaces.contains(&None) || namespaces.contains(&id.namespace);
    let view = scope.context.view;
    let users: Vec<&LiveObject> = view
        .seen()
        .filter(|object| object.needs_finalizing() && is_nearby(&object.id) && !scope.has(&object.id))
        .collect();
    if users.is_empty() {
        return Vec::new();
    }

    let names = NameIndex::new(ids.into_iter());
    let mut found = Vec::new();
    // What an installer's object names, such as its values, is for installing.
    for user in users.into_iter().filter(|user| installers::of_object(user).is_none()) {
        let user = view.best_effort(Check::CustomResources).detailed(user);
        // A built-in kind names a Secret for its work, as an Ingress does for TLS, and not for its clean-up.
        let lost = names.read_by(&user).into_iter().find(|id| !id.is(SECRET) || user.id.kind.is_custom());
        if let Some(lost) = lost {
            found.extend(Stranded::new(scope, &user, lost));
        }
    }
    found
}

fn is_configuration(id: &ObjectRef) -> bool {
    id.is(SECRET) || classes::is_class(&id.kind) || &*id.kind.kind == "Provider"
}
