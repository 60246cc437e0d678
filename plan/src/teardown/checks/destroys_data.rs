//! The user asked to protect data, and the plan would destroy a disk or an external resource.

use crate::model::refusal::{RefusalCause, Resolution};
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;
use crate::teardown::stakes::Stake;

pub(super) fn check(scope: &Scope, stakes: &[Stake], objections: &mut Objections) {
    if !scope.context.options.protect_data {
        return;
    }
    let objects: Vec<_> = stakes.iter().filter(|stake| stake.is_risk()).map(|stake| stake.object.clone()).collect();
    if !objects.is_empty() {
        objections.refuse(RefusalCause::DestroysData, objects, vec![Resolution::KeepThem, Resolution::AllowDataLoss]);
    }
}
