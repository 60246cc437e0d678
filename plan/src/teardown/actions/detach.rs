//! Keeps the garbage collector away from kept descendants, and from those that only we can delete safely.
//!
//! Removing an owner reference is not enough, since a live owner's controller puts it back. So until its owners are
//! gone, a kept descendant also has an anchor: a second owner that is kept. If a controller removes even that, the
//! owners are deleted with `orphan` propagation instead. So are the owners of an object that shares an external resource.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::{Depth, LiveObject, Object, Owner};
use crate::model::keep::KeepReason;
use crate::model::origin::Origin;
use crate::model::progress::{Anchor, Pin};
use crate::snapshot::best_effort::Check;
use crate::teardown::edit::Edit;
use crate::teardown::scope::{Scope, ScopeEntry};

/// The owners to delete with `orphan` propagation, each with the children that this is for.
pub type Orphaning = BTreeMap<ObjectRef, Vec<LiveObject>>;

pub struct Detachment {
    pub entry: ScopeEntry,
    pub edit: Edit,
}

#[derive(Default)]
pub struct Detachments {
    pub edits: Vec<Detachment>,
    pub anchors: BTreeMap<Uid, Anchor>,
    pub orphaning: Orphaning,
    pub orphan_pins: BTreeMap<Uid, Pin>,
}

pub fn plan(scope: &Scope) -> Detachments {
    let mut found = Detachments::default();
    // An object with another owner is safe from the garbage collector as it is.
    for kept in scope.kept.values().filter(|kept| !matches!(kept.reason, KeepReason::OtherOwner(_))) {
        protect_kept(scope, &kept.entry, &mut found);
    }
    for anchor in scope.context.progress.journal.anchors.values() {
        found.edits.extend(anchor_removal(scope, anchor));
    }
    for entry in scope.entries.iter().filter(|entry| needs_our_patch(scope, &entry.object)) {
        orphan(scope, &entry.object, &mut found.orphaning);
    }
    found.orphan_pins = orphan_pins(scope, &found.orphaning);
    found
}

fn protect_kept(scope: &Scope, entry: &ScopeEntry, found: &mut Detachments) {
    let progress = scope.context.progress;
    let object = &entry.object;
    let owners: Vec<Uid> = scope.owners_of(object).map(|owner| owner.object.uid.clone()).collect();
    let is_anchored =
        object.owners.iter().any(|owner| progress.journal.is_anchor(object, owner) && !scope.deletes_uid(&owner.uid));
    if owners.is_empty() || is_anchored {
        return;
    }
    if progress.was_edited(&object.uid) {
        // We have detached it once, and its controller has undone that.
        orphan(scope, object, &mut found.orphaning);
        return;
    }

    let anchor = choose_anchor(scope, object);
    if let Some(temporary) = &anchor {
        let remembered = Anchor {
            id: object.id.clone(),
            root: entry.root.clone(),
            owners: owners.clone(),
            temporary_owner: temporary.uid.clone(),
        };
        found.anchors.insert(object.uid.clone(), remembered);
    }
    found.edits.push(Detachment { entry: entry.clone(), edit: Edit::Detach { owners, anchor } });
}

fn choose_anchor(scope: &Scope, object: &Object) -> Option<Owner> {
    for id in Anchor::candidates(&object.id).iter().filter(|id| !scope.deletes(id) && **id != object.id) {
        if let Some(live) = scope.context.view.best_effort(Check::Hint).get(id, Depth::Metadata)
            && !live.terminating
        {
            return Some(Owner {
                api_version: "v1".into(),
                kind: (*id.kind.kind).into(),
                name: (*id.name).into(),
                uid: live.uid.clone(),
                controller: None,
                block_owner_deletion: None,
            });
        }
    }
    None
}

/// Once the owners are gone, the anchor is removed, in one patch with any reference that they put back.
fn anchor_removal(scope: &Scope, anchor: &Anchor) -> Option<Detachment> {
    let live = scope.context.view.best_effort(Check::Descendants).get(&anchor.id, Depth::Metadata)?;
    let is_anchored = live.owners.iter().any(|owner| scope.context.progress.journal.is_anchor(&live, owner));
    let has_owner_left = anchor.owners.iter().any(|owner| scope.deletes_uid(owner));
    if !is_anchored || has_owner_left || scope.deletes(&live.id) {
        return None;
    }

    let mut owners = anchor.owners.clone();
    owners.push(anchor.temporary_owner.clone());
    let entry = ScopeEntry::under(&anchor.root, &live, Origin::Kept);
    Some(Detachment { entry, edit: Edit::Detach { owners, anchor: None } })
}

/// The garbage collector would delete such an object as it is, and so destroy its external resource or leak it.
fn needs_our_patch(scope: &Scope, object: &Object) -> bool {
    if object.owners.is_empty() || object.terminating {
        return false;
    }
    scope.context.sharing(object).is_some_and(|sharing| sharing.needs_patch_before_delete(object))
}

/// The whole chain of owners has to orphan, since the garbage collector would cascade through any that it deletes.
fn orphan(scope: &Scope, object: &LiveObject, orphaning: &mut Orphaning) {
    let mut unvisited = vec![object];
    while let Some(child) = unvisited.pop() {
        for owner in scope.owners_of(child) {
            let children = orphaning.entry(owner.id().clone()).or_default();
            if children.is_empty() {
                unvisited.push(&owner.object);
            }
            children.push(child.clone());
        }
    }
}

/// Orphaning cuts the owner's other children loose too, so nothing would lead to them afterwards.
fn orphan_pins(scope: &Scope, orphaning: &Orphaning) -> BTreeMap<Uid, Pin> {
    let mut pins = BTreeMap::new();
    if orphaning.is_empty() {
        return pins;
    }
    for child in scope.entries.iter().filter(|entry| entry.origin == Origin::Descendant) {
        if let Some(owner) = scope.owners_of(&child.object).find(|owner| orphaning.contains_key(owner.id())) {
            let root = Arc::new(child.root.moved_to(owner.id()));
            pins.insert(child.object.uid.clone(), Pin { id: child.id().clone(), origin: Origin::Companion, root });
        }
    }
    pins
}
