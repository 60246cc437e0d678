//! Refuses a teardown that would do harm, and warns of what it leaves worse off. Each check is one file.

mod breaks_others;

mod cluster_not_empty;
mod component_in_use;
mod control_plane;
mod controller_hooks;
mod destroys_shared;
mod hook_cannot_run;
mod manifests_are_kept;
mod namespace_contains_kept;
mod not_permitted;
mod other_cluster;
mod part_of_others;
mod promises;
mod pvc_in_use;
mod shared_component;
mod target_is_kept;
mod unused_keep;
mod used_by_others;
mod would_be_restored;

pub(super) use self::promises::data_loss;
use crate::k8s::identity::ObjectRef;
use crate::model::refusal::{Refusal, RefusalCause, Resolution};
use crate::model::warning::Warning;
use crate::teardown::actions::Actions;
use crate::teardown::scope::Scope;
use crate::teardown::stakes::Stake;

const SCOPE_CHECKS: &[fn(&Scope, &mut Objections)] = &[
    control_plane::check,
    breaks_others::check,
    target_is_kept::check,
    manifests_are_kept::check,
    namespace_contains_kept::check,
    component_in_use::check,
    shared_component::check,
    other_cluster::check,
    controller_hooks::check,
    hook_cannot_run::check,
    destroys_shared::check,
    pvc_in_use::check,
    used_by_others::check,
    part_of_others::check,
    unused_keep::check,
    would_be_restored::check,
    installer_warnings,
];

#[derive(Default)]
pub struct Objections {
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<Warning>,
}

impl Objections {
    fn refuse(&mut self, cause: RefusalCause, objects: Vec<ObjectRef>, resolutions: Vec<Resolution>) {
        self.refusals.push(Refusal { cause, objects, resolutions });
    }

    fn warn(&mut self, warning: Warning) {
        self.warnings.push(warning);
    }
}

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
    not_permitted::check(scope, actions, &mut objections);
    promises::check(scope, stakes, &mut objections);
    cluster_not_empty::check(scope, &mut objections);
    objections
}

fn installer_warnings(scope: &Scope, objections: &mut Objections) {
    for inventory in scope.inventories.values() {
        objections.warnings.extend(inventory.warnings.iter().cloned());
    }
}
