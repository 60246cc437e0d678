//! An installer's controller runs delete hooks in both phases, and cannot be made to wait between the two.

use crate::installers;
use crate::model::inventory::HookPhase;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::model::warning::Warning;
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    for inventory in scope.inventories.values().filter(|inventory| inventory.other_cluster.is_none()) {
        let Some(entry) = inventory.source.installer_object().and_then(|id| scope.entry(id)) else { continue };
        let Some(installer) = installers::of_object(&entry.object) else { continue };
        let mut phases = vec![HookPhase::PreDelete, HookPhase::PostDelete];
        phases.retain(|phase| installer.runs_hooks(&entry.object, *phase));

        if scope.context.options.no_hooks {
            for phase in phases {
                objections.warn(Warning::HooksSkipped { source: inventory.source.clone(), phase });
            }
        } else if phases.len() > 1 && !scope.context.view.is_being_deleted(&entry.object) {
            let id = entry.id();
            let resolutions = vec![
                Resolution::Keep(vec![id.clone()]),
                Resolution::DeleteThroughController(id.clone()),
                Resolution::SkipHooks,
            ];
            objections.refuse(RefusalCause::HooksNeedController, vec![id.clone()], resolutions);
        }
    }
}
