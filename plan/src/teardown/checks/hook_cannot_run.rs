//! A delete hook cannot be run. Deleting the release without it would be a false "done".

use crate::analysis::rbac::caller_may;
use crate::k8s::kinds::{JOB, POD};
use crate::model::inventory::Hook;
use crate::model::keep::KeepReason;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::snapshot::read::{Access, Verb};
use crate::teardown::checks::Objections;
use crate::teardown::checks::target_is_kept::way_to_delete;
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    let context = scope.context;
    // Once the run has begun, the hook itself tells.
    if context.options.no_hooks || context.progress.has_begun {
        return;
    }

    for (source, inventory) in &scope.inventories {
        let due = inventory.hooks.iter().filter(|run| !context.progress.journal.hooks_run.contains(&run.id));
        let hooks = due.flat_map(|run| run.hooks.iter().filter(|hook| !can_run(scope, hook, &run.hooks)));
        let objects: Vec<_> = hooks.map(|hook| hook.id.clone()).collect();
        if !objects.is_empty() {
            let way_to_run = objects.iter().find_map(|id| way_to_delete(&scope.kept.get(id)?.reason));
            let resolutions = way_to_run.into_iter().chain([Resolution::SkipHooks]).collect();
            objections.refuse(RefusalCause::HookCannotRun(source.clone()), objects, resolutions);
        }
    }
}

/// A kept object that only configures a hook is used as it is. A Job or a pod would have to be replaced.
fn can_run(scope: &Scope, hook: &Hook, hooks: &[Hook]) -> bool {
    match scope.kept.get(&hook.id) {
        Some(kept) => !matches!(hook.id.kind.parts(), JOB | POD) && !matches!(kept.reason, KeepReason::NotOurs(_)),
        None => {
            let view = scope.context.view;
            view.catalog().serves(&hook.id.kind)
                && !hook.id.containing_namespace().is_some_and(|namespace| {
                    view.is_absent(&namespace) && !hooks.iter().any(|other| other.id == namespace)
                })
                && (view.allows(Access::Everything) || caller_may(view, Verb::Create, &hook.id))
        }
    }
}
