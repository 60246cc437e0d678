//! An installer's object describes another cluster, where unwind cannot see what its deletion would do.

use crate::model::refusal::{RefusalCause, Resolution};
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    for inventory in scope.inventories.values() {
        let Some(cluster) = inventory.other_cluster else { continue };
        let Some(entry) = inventory.source.installer_object().and_then(|id| scope.entry(id)) else { continue };
        if scope.context.view.is_being_deleted(&entry.object) {
            continue;
        }

        let id = entry.id();
        let resolutions = vec![Resolution::Keep(vec![id.clone()]), Resolution::DeleteThroughController(id.clone())];
        let cause = RefusalCause::OtherCluster { installer_object: id.clone(), cluster };
        objections.refuse(cause, vec![id.clone()], resolutions);
    }
}
