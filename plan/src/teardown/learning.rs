//! What later plans and later runs need to know of this plan.

use super::actions::Actions;
use super::plan::Action;
use super::scope::{Scope, ScopeEntry};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{NAMESPACE, POD, SERVICE};
use crate::k8s::propagation::Propagation;
use crate::model::keep::KeepReason;
use crate::model::origin::Origin;
use crate::model::progress::{Journal, Learned, Pin};

pub fn learn(scope: &Scope, actions: &Actions) -> Learned {
    let mut journal = Journal {
        targets: scope.context.target_sources.clone(),
        reach: scope.reach.clone(),
        anchors: actions.anchors.clone(),
        ..Journal::default()
    };
    for entry in scope.entries.iter().filter(|entry| entry.unreadable.is_none()) {
        learn_entry(scope, entry, &mut journal);
    }
    journal.pins.extend(actions.orphan_pins.clone());
    // Whichever run finishes the teardown has to name the disks that still cost money, or may be asked to delete them.
    for kept in
        scope.kept.values().filter(|kept| matches!(kept.reason, KeepReason::HeldVolume | KeepReason::TemplatePvc(_)))
    {
        let origin = if kept.reason == KeepReason::HeldVolume { Origin::Reclaimed } else { Origin::TemplatePvc };
        let pin = Pin { id: kept.entry.id().clone(), origin, root: kept.entry.root.clone() };
        journal.pins.insert(kept.entry.object.uid.clone(), pin);
    }
    for node in &actions.nodes {
        if let Some(key) = &node.external {
            journal.external_resources.insert((node.object.id.clone(), key.clone()));
        }
    }
    // A release's own record outlives its members, so it needs no copy.
    for inventory in scope.inventories.values().filter(|inventory| inventory.source.release().is_none()) {
        journal.inventories.push(inventory.as_ref().clone());
    }

    let mut learned = Learned { journal, ..Learned::default() };
    for kept in scope.kept.values() {
        if kept.reason.lasts_for_the_run(kept.entry.id(), scope.context.progress.was_planned(&kept.entry.object)) {
            learned.promised.insert(kept.entry.object.uid.clone(), kept.reason.clone());
        }
    }
    learned
}

fn learn_entry(scope: &Scope, entry: &ScopeEntry, journal: &mut Journal) {
    let id = entry.id();
    if scope.propagation(entry) != Propagation::Orphan {
        journal.lineage.insert(entry.object.uid.clone(), entry.root.clone());
    }
    if entry.origin == Origin::Housekeeping && scope.is_generated(id) {
        journal.generated.insert(id.clone());
    }
    if needs_pin(scope, entry) {
        let pin = Pin { id: id.clone(), origin: entry.origin, root: entry.root.clone() };
        journal.pins.insert(entry.object.uid.clone(), pin);
    }
    if id.is(SERVICE) {
        journal.services.insert(id.clone());
    }
}

/// Whether a later plan might not find the object again through an inventory, an owner or its namespace.
fn needs_pin(scope: &Scope, entry: &ScopeEntry) -> bool {
    let id = entry.id();
    match entry.origin {
        Origin::Housekeeping => false,
        Origin::Member | Origin::Contents => id.is(NAMESPACE),
        // A later run that cannot read a pod, or its owner, must still wait for it.
        Origin::Descendant => id.is(NAMESPACE) || id.kind.is_custom() || id.is(POD) || owns_pods(scope, entry),
        _ => true,
    }
}

fn owns_pods(scope: &Scope, entry: &ScopeEntry) -> bool {
    scope.context.graph.children(&entry.object.uid).iter().any(|child| child.is(POD))
}

/// A release's record finds its members and their children again, and nothing else.
pub fn needs_journal(scope: &Scope, actions: &Actions, journal: &Journal) -> bool {
    if actions.nodes.iter().all(|node| matches!(node.action, Action::WithNamespace)) {
        return false;
    }

    let pinned_namespaces = journal.pins.values().filter(|pin| pin.id.is(NAMESPACE)).count();
    let deletes_a_record_namespace =
        scope.releases.iter().any(|release| scope.deletes(&ObjectRef::cluster_scoped(NAMESPACE, &release.namespace)));
    let has_children = |entry: &ScopeEntry| !scope.context.graph.children(&entry.object.uid).is_empty();

    !journal.inventories.is_empty()
        || journal.targets.len() > 1
        || !journal.generated.is_empty()
        || !journal.anchors.is_empty()
        || journal.pins.len() > pinned_namespaces
        || (deletes_a_record_namespace && pinned_namespaces > 1)
        || scope.entries.iter().any(|entry| entry.origin == Origin::Descendant && has_children(entry))
}
