//! The installers in the scope that have to be suspended before anything is deleted.

use crate::installers::{self, Finalization, Suspend};
use crate::k8s::identity::Name;
use crate::k8s::object::{Depth, Object};
use crate::model::target::Source;
use crate::teardown::plan::{Suspension, SuspensionMethod};
use crate::teardown::scope::{Scope, ScopeEntry};

pub(super) fn plan(scope: &Scope) -> Vec<Suspension> {
    let mut suspensions: Vec<Suspension> = scope.entries.iter().filter_map(|entry| suspension(scope, entry)).collect();
    suspensions.sort_by_key(|suspension| suspension.depth);
    suspensions
}

fn suspension(scope: &Scope, entry: &ScopeEntry) -> Option<Suspension> {
    let object = &entry.object;
    let installer = installers::of_object(object)?;
    let inventory = scope.inventories.get(&Source::InstallerObject(object.id.clone()));
    let is_for_other_cluster = inventory.is_some_and(|inventory| inventory.other_cluster.is_some());
    if object.depth() != Depth::Full || object.terminating || is_for_other_cluster {
        return None;
    }

    let method = match installer.suspend {
        Suspend::NotNeeded => return None,
        Suspend::Patch(suspend) => SuspensionMethod::Patch(suspend.patch()),
        Suspend::DeleteAndOrphan => {
            SuspensionMethod::DeleteAndOrphan(scope.context.graph.children(&object.uid).into_iter().cloned().collect())
        }
    };
    let has_operation = object.body().is_some_and(|body| installers::end_operation(&object.id, body).is_some());
    Some(Suspension {
        object: object.clone(),
        method,
        depth: depth(scope, entry),
        is_done: installer.is_suspended(object) && !has_operation,
    })
}

/// The finalizers that an installer's controller must not act on when its object is resumed.
///
/// A cascade deletes everything with the installer's mark, and so also what the plan keeps.
pub(super) fn skipped_finalizers(scope: &Scope, object: &Object) -> Vec<Name> {
    let inventory = scope.inventories.get(&Source::InstallerObject(object.id.clone()));
    // Only the controller can delete members that the plan does not know.
    if inventory.is_none_or(|inventory| inventory.other_cluster.is_some()) {
        return Vec::new();
    }

    // The cascade has to run between the two phases of hooks. The plan is refused if it would delete too much.
    let no_hooks = scope.context.options.no_hooks;
    let finalization = Finalization::of(object);
    if !no_hooks && finalization.needs_cascade() {
        return Vec::new();
    }

    let mut skipped = finalization.cascade;
    if no_hooks {
        skipped.extend(finalization.hooks.into_iter().map(|(_, finalizer)| finalizer));
    }
    skipped
}

/// The finalizer that an ended operation has left on a member. A suspended controller would never remove it.
pub(super) fn leftover_finalizer(scope: &Scope, member: &ScopeEntry) -> Option<Name> {
    if member.object.finalizers.is_empty() {
        return None;
    }
    let installer_object = &scope.entry(member.root.source.installer_object()?)?.object;
    let finalizer = installers::of_object(installer_object)?.operation_finalizer?;
    if member.object.has_finalizer(finalizer) { Some(finalizer.into()) } else { None }
}

/// How many installations lie above an installer's object. One that is its own member has none.
fn depth(scope: &Scope, entry: &ScopeEntry) -> usize {
    let mut source = &entry.root.source;
    if source.installer_object() == Some(entry.id()) {
        return 0;
    }

    // Installations can list each other, so the count is bounded.
    let mut depth = 1;
    while depth < scope.inventories.len()
        && let Some(parent) = scope.inventories.get(source).and_then(|inventory| inventory.parent.as_ref())
    {
        source = parent;
        depth += 1;
    }
    depth
}
