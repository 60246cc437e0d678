//! A release would be deleted while other releases use it as a component.

use crate::model::refusal::{RefusalCause, Resolution};
use crate::model::release::ReleaseId;
use crate::store::record;
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    for component in &scope.releases {
        let users = remaining_users(scope, component);
        let Some(first) = users.first() else { continue };
        let resolutions =
            vec![Resolution::StopUsingComponent(component.clone()), Resolution::DeleteUsers(first.clone())];
        objections.refuse(
            RefusalCause::ComponentInUse { component: component.clone(), users },
            Vec::new(),
            resolutions,
        );
    }
}

fn remaining_users(scope: &Scope, component: &ReleaseId) -> Vec<ReleaseId> {
    // The scope could not have been built if this read had failed.
    let heads = record::heads(scope.context.view, &component.namespace).unwrap_or_default();
    let mut users = Vec::new();
    for head in heads.into_iter().filter(|head| head.is_using(component)) {
        if !scope.releases.contains(&head.release) && !scope.context.request.drops_component(&head.release, component) {
            users.push(head.release);
        }
    }
    users
}
