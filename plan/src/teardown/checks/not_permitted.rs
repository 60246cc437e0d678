//! The caller lacks a permission that the run needs, so it could not finish.

use std::collections::BTreeMap;

use crate::analysis::rbac::caller_may;
use crate::k8s::identity::ObjectRef;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::snapshot::read::{Access, Failure, Verb};
use crate::teardown::actions::Actions;
use crate::teardown::checks::Objections;
use crate::teardown::plan::{Action, SuspensionMethod};
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, actions: &Actions, objections: &mut Objections) {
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
