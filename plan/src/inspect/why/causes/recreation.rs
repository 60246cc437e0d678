//! Objects that are created again as fast as they are deleted.

use serde_json::Value;

use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, Remedy};
use crate::installers::{Suspend, managers};
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::{Depth, LiveObject};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// Finds the objects that an installer would restore. An installer that `is_deleted` with them does not count.
pub fn by_installers(view: &View, objects: &[LiveObject], is_deleted: impl Fn(&ObjectRef) -> bool) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    for installer in reconciling_installers(view, objects, is_deleted) {
        let mut remedies = Vec::new();
        if let Some(patch) = installer.suspend_patch {
            remedies.push(Remedy::SuspendInstaller { installer: installer.id.clone(), patch });
        }
        remedies.push(Remedy::DeleteInstaller { installer: installer.id.clone() });

        for member in installer.members.iter().filter_map(|id| view.best_effort(Check::Hint).get(id, Depth::Metadata)) {
            let cause = Cause::RecreatedByInstaller { installer: installer.id.clone() };
            blockers.push(Blocker::new(&member, cause, remedies.clone()));
        }
    }
    blockers
}

struct ReconcilingInstaller {
    id: ObjectRef,
    suspend_patch: Option<Value>,
    members: Vec<ObjectRef>,
}

fn reconciling_installers(
    view: &View,
    objects: &[LiveObject],
    is_deleted: impl Fn(&ObjectRef) -> bool,
) -> Vec<ReconcilingInstaller> {
    let mut reconciling = Vec::new();
    for manager in managers::of(view, objects.iter().map(|object| &**object), is_deleted) {
        if !manager.installer.restores(&manager.object) {
            continue;
        }
        let suspend_patch = match manager.installer.suspend {
            Suspend::Patch(suspend) => Some(suspend.patch()),
            Suspend::NotNeeded | Suspend::DeleteAndOrphan => None,
        };
        reconciling.push(ReconcilingInstaller {
            id: manager.object.id.clone(),
            suspend_patch,
            members: manager.members,
        });
    }
    reconciling
}

/// For an object that a run has seen come back. Its field managers are the best hint at who creates it.
pub fn by_field_managers(object: &LiveObject, times: usize) -> Blocker {
    let cause = Cause::Recreated { times, field_managers: object.managers.iter().cloned().collect() };
    Blocker::new(object, cause, vec![Remedy::FindWriter { object: object.id.clone() }])
}
