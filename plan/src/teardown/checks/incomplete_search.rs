//! Some kinds could not be searched for descendants and leftovers.

use std::collections::BTreeSet;

use crate::model::warning::Warning;
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    let mut forbidden = BTreeSet::new();
    let mut unavailable = BTreeSet::new();
    for (kind, failure) in scope.unsearched.values().flatten() {
        if failure.is_forbidden() {
            forbidden.insert(kind);
        } else {
            unavailable.insert(kind.clone());
        }
    }

    let unavailable_groups = scope.context.view.catalog().unavailable.clone();
    let is_complete = forbidden.is_empty() && unavailable.is_empty() && unavailable_groups.is_empty();
    if !is_complete && !scope.entries.is_empty() {
        objections.warn(Warning::IncompleteSearch { unavailable_groups, unavailable, forbidden: forbidden.len() });
    }
}
