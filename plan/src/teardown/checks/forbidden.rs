//! What the caller may not delete, and what nobody should.

use std::collections::BTreeMap;

use crate::graph::rbac::caller_may;
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::kinds::{API_SERVICE, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, POD, SERVICE};
use crate::k8s::object::Object;
use crate::model::origin::Origin;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::snapshot::read::{Access, Failure, Verb};
use crate::teardown::actions::Actions;
use crate::teardown::context::PlanContext;
use crate::teardown::plan::{Action, Objections, SuspensionMethod};
use crate::teardown::scope::Scope;

/// The plan would delete part of the control plane's own set-up.
pub(super) fn control_plane(scope: &Scope, objections: &mut Objections) {
    let mut targets = Vec::new();
    let mut others = Vec::new();
    for entry in scope.entries.iter().filter(|entry| is_part_of_control_plane(&entry.object)) {
        if entry.is_target() {
            targets.push(entry.id().clone());
        } else {
            others.push(entry.id().clone());
        }
    }

    // Keeping a target would leave nothing to delete, so that is no advice.
    if !targets.is_empty() {
        objections.refuse(RefusalCause::ControlPlane, targets, vec![Resolution::RemoveTargets]);
    }
    if !others.is_empty() {
        objections.refuse(RefusalCause::ControlPlane, others.clone(), vec![Resolution::Keep(others)]);
    }
}

fn is_part_of_control_plane(object: &Object) -> bool {
    match object.id.kind.parts() {
        // Some charts copy this label onto roles of their own, so the API server must also have written the object.
        CLUSTER_ROLE | CLUSTER_ROLE_BINDING => {
            object.labels.has("kubernetes.io/bootstrapping", "rbac-defaults") && object.is_managed_by("kube-apiserver")
        }
        API_SERVICE => object.labels.has("kube-aggregator.kubernetes.io/automanaged", "onstart"),
        SERVICE => object.id.ns() == "default" && &*object.id.name == "kubernetes",
        _ => false,
    }
}

/// The plan has objects whose deletion would not do what it says.
pub(super) fn futile(scope: &Scope, objections: &mut Objections) {
    let PlanContext { view, options, .. } = scope.context;
    if options.abandon {
        return;
    }

    // The pods of a Node that is deleted are no longer the cluster's.
    let pods = scope.of_kind(POD).filter(|pod| pod.object.is_static_pod() && pod.origin != Origin::Descendant);
    let pods: Vec<ObjectRef> =
        pods.filter(|pod| !view.is_being_deleted(&pod.object)).map(|pod| pod.id().clone()).collect();
    if !pods.is_empty() {
        objections.refuse(RefusalCause::StaticPods, pods, vec![Resolution::RemoveFromNode, Resolution::Abandon]);
    }

    let mut paused = Vec::new();
    let mut resolutions = Vec::new();
    let objects = scope.entries.iter().map(|entry| &entry.object);
    for object in objects.filter(|object| object.id.kind.is_custom() && !object.terminating) {
        let is_removed = |finalizer: &Name| options.remove_finalizers.iter().any(|name| **name == **finalizer);
        if !object.controller_finalizers().all(is_removed)
            && let Some(patch) = options.rules.products().resuming(object)
        {
            if paused.is_empty() {
                resolutions = vec![
                    Resolution::Resume { object: object.id.clone(), patch },
                    Resolution::KeepThem,
                    Resolution::Abandon,
                ];
            }
            paused.push(object.id.clone());
        }
    }
    if !paused.is_empty() {
        objections.refuse(RefusalCause::Paused, paused, resolutions);
    }
}

/// The caller lacks a permission that the run needs, so it could not finish.
pub(super) fn not_permitted(scope: &Scope, actions: &Actions, objections: &mut Objections) {
    let view = scope.context.view;
    let mut denied: BTreeMap<Verb, Vec<ObjectRef>> = BTreeMap::new();
    for node in &actions.nodes {
        if matches!(node.action, Action::Blocked(Failure::Forbidden(_))) {
            denied.entry(Verb::Get).or_default().push(node.object.id.clone());
        }
    }

    // Once the run has begun, the requests themselves tell.
    if !scope.context.progress.has_begun && !view.allows(Access::Everything) {
        for (verb, id) in writes(actions) {
            if !caller_may(view, verb, id) {
                denied.entry(verb).or_default().push(id.clone());
            }
        }
    }

    for (verb, objects) in denied {
        let resolutions = vec![Resolution::RunAsAnotherUser, Resolution::KeepThem];
        objections.refuse(RefusalCause::NotPermitted(verb), objects, resolutions);
    }
}

fn writes(actions: &Actions) -> Vec<(Verb, &ObjectRef)> {
    let mut writes = Vec::new();
    for node in &actions.nodes {
        match node.action {
            Action::Delete if !node.object.terminating => writes.push((Verb::Delete, &node.object.id)),
            Action::Edit(_) => writes.push((Verb::Patch, &node.object.id)),
            _ => {}
        }
    }
    for suspension in &actions.suspensions {
        if !suspension.is_done && matches!(suspension.method, SuspensionMethod::Patch(_)) {
            writes.push((Verb::Patch, &suspension.object.id));
        }
    }
    writes
}
