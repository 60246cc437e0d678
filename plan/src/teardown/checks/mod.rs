//! Refuses a teardown that would do harm, and warns of what it leaves worse off.

mod breaks_others;
mod controller_hooks;
mod destroys_shared;
mod forbidden;
mod installations;
mod kept;
mod promises;
mod would_be_restored;

use super::actions::Actions;
use super::plan::{Objections, Stake};
use super::scope::Scope;

pub(super) use self::promises::data_loss;

const SCOPE_CHECKS: &[fn(&Scope, &mut Objections)] = &[
    forbidden::control_plane,
    forbidden::futile,
    breaks_others::check,
    kept::target_is_kept,
    kept::manifests_are_kept,
    kept::namespace_contains_kept,
    installations::component_in_use,
    installations::shared_component,
    installations::other_cluster,
    installations::no_longer_selected,
    controller_hooks::check,
    installations::hook_cannot_run,
    destroys_shared::check,
    installations::part_of_others,
    installations::unlisted,
    kept::unused_keep,
    would_be_restored::check,
    installer_warnings,
];

pub fn check_scope(scope: &Scope) -> Objections {
    let mut objections = Objections::default();
    for check in SCOPE_CHECKS {
        check(scope, &mut objections);
    }
    objections
}

/// The checks that need to know which requests the run will send.
pub fn check_actions(scope: &Scope, actions: &Actions, stakes: &[Stake]) -> Objections {
    let mut objections = Objections::default();
    forbidden::not_permitted(scope, actions, &mut objections);
    promises::check(scope, stakes, &mut objections);
    kept::cluster_not_empty(scope, &mut objections);
    objections
}

fn installer_warnings(scope: &Scope, objections: &mut Objections) {
    for inventory in scope.inventories.values() {
        objections.warnings.extend(inventory.warnings.iter().cloned());
    }
}
