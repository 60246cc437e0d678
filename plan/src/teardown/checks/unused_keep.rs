//! A pattern of what to keep matches nothing. A misspelt name leaves unprotected the very object that it means.

use crate::model::warning::Warning;
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    if scope.context.progress.has_begun {
        return;
    }
    for pattern in &scope.context.keep.patterns {
        if !scope.kept.keys().any(|id| pattern.matches(id)) {
            objections.warn(Warning::UnusedKeep(pattern.to_pattern()));
        }
    }
}
