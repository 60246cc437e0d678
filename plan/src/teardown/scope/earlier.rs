//! What earlier plans and runs found, and what nothing leads to any more because its owner, claim or record is gone.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::protected::{self, admit};
use super::state::{Scope, ScopeEntry};
use super::{cascades, members};
use crate::k8s::identity::Uid;
use crate::k8s::kinds::{DEPLOYMENT, NAMESPACE, POD};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::storage;
use crate::model::keep::KeepReason;
use crate::model::options::Include;
use crate::model::origin::{Origin, Root};
use crate::model::progress::{Anchor, Outstanding, Pin};
use crate::snapshot::best_effort::Check;
use crate::snapshot::presence::Presence;
use crate::teardown::context::PlanContext;

/// Brings back what earlier plans found, as far as this run's options still ask for it.
pub(super) fn add_pinned(scope: &mut Scope, _new: usize) {
    for (uid, pin) in &scope.context.progress.journal.pins {
        if !scope.is_decided(&pin.id) && is_for_a_target(scope, pin) {
            add_pin(scope, uid, pin);
        }
    }
}

/// All runs with one selector share a journal, which may know of targets that the selector no longer matches.
fn is_for_a_target(scope: &Scope, pin: &Pin) -> bool {
    scope.context.request.selection.is_none() || scope.inventories.contains_key(&pin.root.source)
}

/// Once a kept descendant is detached, nothing else reaches it. What it needs must still be kept.
pub(super) fn keep_anchored(scope: &mut Scope) {
    for (uid, anchor) in &scope.context.progress.journal.anchors {
        keep_if_still_kept(scope, uid, anchor);
    }
}

fn keep_if_still_kept(scope: &mut Scope, uid: &Uid, anchor: &Anchor) {
    let reads = scope.context.view.best_effort(Check::Descendants);
    let live = reads.get(&anchor.id, Depth::for_planning(&anchor.id.kind));
    let Some(live) = live.filter(|live| live.uid == *uid) else { return };

    let entry = ScopeEntry::under(&anchor.root, &live, Origin::Descendant);
    if let Some(reason) = protected::reason_to_keep(scope, &entry) {
        scope.keep(entry, reason);
    }
}

fn add_pin(scope: &mut Scope, uid: &Uid, pin: &Pin) {
    let context = scope.context;
    let live = match context.view.get(&pin.id, Depth::Metadata) {
        Ok(Some(live)) if live.uid == *uid => live,
        Ok(_) => return,
        // A kind that stops answering must not make its objects look gone.
        Err(failure) => {
            let placeholder = Arc::new(Object::placeholder(&pin.id, Some(uid)));
            members::add_unreadable(scope, ScopeEntry::under(&pin.root, &placeholder, pin.origin), failure);
            return;
        }
    };

    // A dependent joins only through what it depends on, which may have been spared since.
    let is_requested = pin.origin == Origin::TemplatePvc && context.options.includes(&Include::Volumes);
    // A descendant joins through its owners, so that it keeps its place in the order.
    let is_awaited = live.terminating && (pin.origin != Origin::Descendant || pin.id.is(NAMESPACE));
    // An operator may orphan what it deletes, so nothing else leads there.
    let is_expected = pin.origin == Origin::MadeFor && context.view.is_absent(&pin.root.id);
    let entry = ScopeEntry::under(&pin.root, &live, pin.origin);
    if is_requested || is_awaited || is_expected {
        admit(scope, entry);
    } else if pin.origin == Origin::TemplatePvc && context.view.is_absent(&pin.root.id) {
        scope.keep(entry, KeepReason::TemplatePvc(pin.root.id.clone()));
    }
}

/// Holds on to what was in an earlier plan and cannot simply be let out of this one.
pub(super) fn add_outstanding(scope: &mut Scope, _new: usize) {
    for earlier in scope.unaccounted() {
        let entry_for = |object: &LiveObject, origin| ScopeEntry::under(&earlier.root, object, origin);
        match scope.context.view.presence(&earlier.object.id, &earlier.object.uid) {
            Presence::Absent(_) => {}
            // It may still exist, so it holds back all that it needed when it was last seen.
            Presence::Unknown(failure) => {
                members::add_unreadable(scope, entry_for(&earlier.object, earlier.origin), failure);
            }
            Presence::Present(live) if has_outlived_its_namespace(scope, earlier) => {
                admit(scope, entry_for(&live, Origin::Contents));
            }
            Presence::Present(live) if live.terminating => admit(scope, entry_for(&live, earlier.origin)),
            Presence::Present(_) => {}
        }
    }
}

/// This happens if the object was read just before its namespace was removed, or if somebody forced that removal.
fn has_outlived_its_namespace(scope: &Scope, earlier: &Outstanding) -> bool {
    let is_contained = matches!(earlier.origin, Origin::Housekeeping | Origin::Contents);
    let namespace = earlier.object.id.containing_namespace();
    is_contained && namespace.is_some_and(|namespace| scope.context.view.is_absent(&namespace))
}

/// The children of owners that are gone.
pub(super) fn add_orphans(scope: &mut Scope, _new: usize) {
    let mut orphans = Vec::new();
    for (uid, root) in scope.earlier_owners().filter(|(uid, _)| !scope.deletes_uid(uid)) {
        for child in scope.context.graph.children(uid) {
            if child.owners.iter().any(|owner| owner.uid == *uid && scope.is_owner_gone(child, owner)) {
                orphans.push((child, root.clone()));
            }
        }
    }

    // A ReplicaSet can come and go between two plans. Its name then shows whose its pods were.
    let roots = scope.earlier_owners().map(|(_, root)| root).filter(|root| root.id.is(DEPLOYMENT));
    let deployments: HashMap<(&str, &str), &Arc<Root>> =
        roots.map(|root| ((root.id.ns(), &*root.id.name), root)).collect();
    for pod in scope.context.view.seen_of(&POD.into()) {
        if let Some(root) = pod.deployment_name().and_then(|name| deployments.get(&(pod.id.ns(), name)))
            && scope.is_owner_gone(pod, &pod.owners[0])
        {
            orphans.push((pod, Arc::clone(root)));
        }
    }

    orphans.sort_by(|(a, a_root), (b, b_root)| (&a.id, &a_root.id).cmp(&(&b.id, &b_root.id)));
    for (orphan, root) in orphans {
        cascades::add_child(scope, orphan, &root);
    }
}

/// The companions, volumes and PVCs of objects that are gone.
pub(super) fn add_companions(scope: &mut Scope, _new: usize) {
    let PlanContext { graph, options, progress, .. } = scope.context;
    let mut series = BTreeSet::new();
    for (uid, pin) in &progress.journal.pins {
        match pin.origin {
            Origin::Reclaimed if !scope.is_decided(&pin.id) => add_released_volume(scope, uid, pin),
            _ if !is_for_a_target(scope, pin) => {}
            Origin::Companion => add_companion(scope, uid, pin),
            // A StatefulSet can make one more PVC just before it is deleted. Only the names of its others lead to that.
            Origin::TemplatePvc if options.includes(&Include::Volumes) => {
                let Some(name) = storage::series_of(&pin.id).filter(|name| series.insert((pin.id.ns(), *name))) else {
                    continue;
                };
                for pvc in graph.pvcs_in_series(pin.id.ns(), name) {
                    let creator = pvc.pvc_creator.as_ref();
                    if creator.is_some_and(|creator| options.rules.products().is_control_plane(creator)) {
                        admit(scope, ScopeEntry::under(&pin.root, pvc, Origin::TemplatePvc));
                    }
                }
            }
            _ => {}
        }
    }
}

/// Since it was pinned, its root may have left the target and been kept, or somebody else may have adopted it.
fn add_companion(scope: &mut Scope, uid: &Uid, pin: &Pin) {
    let view = scope.context.view;
    let Some(live) = view.best_effort(Check::Descendants).get(&pin.id, Depth::Metadata) else { return };
    let is_root_kept = !scope.deletes(&pin.root.id) && !view.is_absent(&pin.root.id);
    let is_adopted =
        live.owners.iter().any(|owner| !scope.deletes_uid(&owner.uid) && !scope.is_owner_gone(&live, owner));
    if live.uid == *uid && !is_root_kept && !is_adopted {
        admit(scope, ScopeEntry::under(&pin.root, &live, pin.origin));
    }
}

/// A volume or content whose claim is gone. A new PVC of the same name, as a StatefulSet makes, is not its own.
fn add_released_volume(scope: &mut Scope, uid: &Uid, pin: &Pin) {
    let view = scope.context.view;
    let Some(live) = view.best_effort(Check::Volumes).get(&pin.id, Depth::Full) else { return };
    if live.uid != *uid || storage::claimant(&live).as_ref() != Some(&pin.root.id) {
        return;
    }

    // If the claim cannot be read, the volume has to be waited for.
    let claim = view.best_effort(Check::Volumes).get(&pin.root.id, Depth::Metadata);
    if claim.is_none_or(|claim| live.as_pv().is_some_and(|volume| !volume.is_reserved_for(&claim.uid))) {
        cascades::add_volume(scope, &live, &pin.root);
    }
}
