//! The delete hooks of a Helm release that are still to be run.

use crate::installers::helm::revision::{Revision, StoredHook};
use crate::model::inventory::{Hook, HookPhase, HookRun, HookRunId};
use crate::snapshot::view::View;

pub fn runs(view: &View, revision: &Revision, namespace: &str) -> Vec<HookRun> {
    if revision.status == "uninstalled" {
        return Vec::new();
    }

    let mut runs = Vec::new();
    for phase in [HookPhase::PreDelete, HookPhase::PostDelete] {
        let mut due: Vec<&StoredHook> = revision.hooks.iter().filter(|hook| hook.runs_in(phase)).collect();
        if due.is_empty() || has_already_run(revision, &due) {
            continue;
        }
        due.sort_by_key(|hook| (hook.weight, hook.manifest.id.name.clone()));

        let hooks = due.iter().map(|stored| to_hook(view, stored, namespace)).collect();
        runs.push(HookRun { id: HookRunId { record: revision.record.clone(), phase }, hooks });
    }
    runs
}

/// An uninstall that was cut off may have removed what a hook needs in order to succeed a second time.
///
/// A hook with several events may have succeeded in another phase, so only one with a single event is proof.
fn has_already_run(revision: &Revision, hooks: &[&StoredHook]) -> bool {
    revision.status == "uninstalling"
        && hooks.iter().all(|hook| hook.succeeded)
        && hooks.iter().any(|hook| hook.events.len() == 1)
}

fn to_hook(view: &View, stored: &StoredHook, namespace: &str) -> Hook {
    Hook {
        id: view.catalog().normalize(&stored.manifest.id, namespace),
        manifest: stored.manifest.clone(),
        delete_on_success: stored.delete_policies.iter().any(|policy| policy == "hook-succeeded"),
        delete_on_failure: stored.delete_policies.iter().any(|policy| policy == "hook-failed"),
    }
}
