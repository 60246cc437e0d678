//! Edits that make a kept object independent of what is deleted.

use std::collections::{BTreeMap, BTreeSet};

use crate::installers;
use crate::k8s::identity::ObjectRef;
use crate::model::hold;
use crate::model::keep::KeepReason;
use crate::model::origin::Origin;
use crate::model::release::marked_by;
use crate::teardown::actions::detach::Detachment;
use crate::teardown::edit::Edit;
use crate::teardown::plan::{Action, Node, QUIET_PERIOD};
use crate::teardown::scope::{KeptEntry, Scope, ScopeEntry};

struct Edited {
    entry: ScopeEntry,
    edits: Vec<Edit>,
}

pub(super) fn nodes(scope: &Scope, detachments: Vec<Detachment>) -> Vec<Node> {
    let mut edited: BTreeMap<ObjectRef, Edited> = BTreeMap::new();
    for (id, kept) in &scope.kept {
        let mut edits = mark_removals(scope, kept);
        if kept.reason == KeepReason::HeldVolume
            && (!hold::is_held(&kept.entry.object)
                || (scope.context.options.hold_volumes && hold::end_of(&kept.entry.object).is_some()))
        {
            edits.push(Edit::HoldVolume);
        }
        if !edits.is_empty() {
            edited.insert(id.clone(), Edited { entry: kept.entry.clone(), edits });
        }
    }
    for Detachment { entry, edit } in detachments {
        edited.entry(entry.id().clone()).or_insert(Edited { entry, edits: Vec::new() }).edits.push(edit);
    }

    let mut nodes = Vec::new();
    for Edited { entry, edits } in edited.into_values() {
        let mut node = Node::new(&entry.object, Action::Edit(edits), Origin::Kept, &entry.root);
        if node.detaches() {
            // A reconcile in flight may put the owner reference back.
            node.quiet_period = QUIET_PERIOD;
        }
        nodes.push(node);
    }
    nodes
}

fn mark_removals(scope: &Scope, kept: &KeptEntry) -> Vec<Edit> {
    let entry = &kept.entry;
    let object = &entry.object;
    if entry.unreadable.is_some() || object.terminating || matches!(kept.reason, KeepReason::NotOurs(_)) {
        return Vec::new();
    }
    // The same request is to delete it, once that is possible.
    if kept.reason.is_from_outage()
        || (scope.context.progress.was_planned(object) && kept.reason.fails_the_request(&object.id))
    {
        return Vec::new();
    }
    let is_shared = matches!(kept.reason, KeepReason::Shared(_));
    let other_holders = if is_shared { scope.remaining_releases(object) } else { Vec::new() };

    let mut edits = Vec::new();
    // A second run that empties the cluster would find an object like any other.
    let has_own_marker = || installers::policy_of(&object.labels, &object.annotations).keep_marker().is_some();
    if scope.context.platform.is_some() && matches!(kept.reason, KeepReason::Marked(_)) && !has_own_marker() {
        edits.push(Edit::MarkAsKept);
    }
    if entry.origin == Origin::Member {
        for release in marked_by(object).collect::<BTreeSet<_>>() {
            if scope.is_given_up_by(&release, object) {
                edits.push(Edit::RemoveRelease { release, other_holders: other_holders.clone() });
            }
        }
    }
    if let Some(mark) = entry.mark.as_deref()
        && installers::deletes_marked_objects(mark)
        && installers::is_marked(mark, object)
    {
        edits.push(Edit::RemoveMark { mark: mark.clone(), needs_other_sharer: is_shared && other_holders.is_empty() });
    }
    edits
}
