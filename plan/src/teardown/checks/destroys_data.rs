//! The user asked to protect data, and the plan would destroy a disk or an external resource.

use crate::k8s::kinds::{PVC, SERVICE};
use crate::model::refusal::{RefusalCause, Resolution};
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;
use crate::teardown::stakes::Stake;

pub(super) fn check(scope: &Scope, stakes: &[Stake], objections: &mut Objections) {
    if !scope.context.options.protect_data {
        return;
    }
    let unseen = scope.namespaces_that_may_hide(|kind| kind.is_custom() || matches!(kind.parts(), PVC | SERVICE));
    if !unseen.is_empty() {
        objections.refuse(
            RefusalCause::MayHideData,
            unseen,
            vec![Resolution::RunAsAnotherUser, Resolution::AllowDataLoss],
        );
    }

    let objects: Vec<_> = stakes.iter().filter(|stake| stake.is_risk()).map(|stake| stake.object.clone()).collect();
    if !objects.is_empty() {
        let mut resolutions = vec![Resolution::KeepThem, Resolution::AllowDataLoss];
        if stakes.iter().any(Stake::can_be_held) {
            resolutions.insert(1, Resolution::HoldVolumes);
        }
        objections.refuse(RefusalCause::DestroysData, objects, resolutions);
    }
}
