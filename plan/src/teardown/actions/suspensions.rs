//! The installers in the scope that have to be suspended before anything is deleted.

use std::sync::Arc;

use crate::installers::{self, Suspend};
use crate::k8s::object::Depth;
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

    let method = match installer.suspend() {
        Suspend::NotNeeded => return None,
        Suspend::Patch(suspend) => SuspensionMethod::Patch(suspend.patch),
        Suspend::DeleteAndOrphan => {
            let children = scope.context.index.children(&object.uid);
            SuspensionMethod::DeleteAndOrphan(children.iter().map(|child| Arc::clone(child)).collect())
        }
    };
    Some(Suspension {
        object: object.clone(),
        method,
        depth: depth(scope, entry),
        is_done: installer.is_suspended(object),
    })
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
