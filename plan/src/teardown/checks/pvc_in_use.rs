//! A PVC in the plan is used by a workload outside it, and so cannot finish terminating.

use crate::k8s::kinds::PVC;
use crate::model::warning::Warning;
use crate::teardown::checks::Objections;
use crate::teardown::scope::{Scope, volumes};

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    for pvc in scope.of_kind(PVC) {
        if let Some(user) = volumes::outside_user(scope, &pvc.object) {
            objections.warn(Warning::PvcInUse { pvc: pvc.id().clone(), user });
        }
    }
}
