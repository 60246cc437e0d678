//! The user asked to hold volumes, and a disk would be destroyed all the same.

use super::Objections;
use crate::k8s::kinds::PVC;
use crate::model::external_kinds::Nature;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::teardown::scope::Scope;
use crate::teardown::stakes::Stake;

pub(super) fn check(scope: &Scope, stakes: &[Stake], objections: &mut Objections) {
    if !scope.context.options.hold_volumes {
        return;
    }
    let disks = stakes.iter().filter(|stake| stake.is_risk() && stake.footprint.nature == Nature::Disk);
    let mut objects: Vec<_> = disks.map(|stake| stake.object.clone()).collect();
    objects.extend(scope.namespaces_that_may_hide(|kind| kind.parts() == PVC));
    if !objects.is_empty() {
        objections.refuse(RefusalCause::CannotHold, objects, vec![Resolution::KeepThem, Resolution::RunAsAnotherUser]);
    }
}
