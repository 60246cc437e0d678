//! The plan would delete part of the control plane's own set-up.

use crate::k8s::kinds::{API_SERVICE, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, SERVICE};
use crate::k8s::object::Object;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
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
