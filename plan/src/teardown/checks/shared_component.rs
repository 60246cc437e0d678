//! A component still has other users. They may leave during the run, so the user has to know that it can be deleted.

use crate::model::warning::Warning;
use crate::teardown::checks::Objections;
use crate::teardown::releases;
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    for component in releases::of(scope).locked {
        if !scope.releases.contains(&component) {
            objections.warn(Warning::ComponentStillUsed(component));
        }
    }
}
