//! Keeps the garbage collector off descendants that stay, and off those that only we can delete safely.
//!
//! Removing an owner reference is not enough, since a live owner's controller puts it back. So until its owners are
//! gone, a staying descendant also has an anchor: a second owner that stays. Where a controller removes even that, and
//! above a holder of a shared backend, the owners are deleted with `orphan` propagation instead.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::external;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CONFIG_MAP, NAMESPACE, SERVICE_ACCOUNT};
use crate::k8s::object::{Depth, LiveObject, Object, Owner};
use crate::model::keep::KeepReason;
use crate::model::progress::{Anchor, Pin, Progress};
use crate::teardown::edit::Edit;
use crate::teardown::plan::{Origin, Root};
use crate::teardown::scope::{Scope, ScopeEntry};
use crate::util::text::join_truncated;

#[derive(Default)]
pub struct Detachments {
    pub edits: Vec<(ScopeEntry, Edit)>,
    /// The entries to delete with `orphan` propagation, each with the children that this is for.
    pub orphaning: BTreeMap<usize, Vec<LiveObject>>,
    pub warning: Option<String>,
}

pub fn plan(scope: &Scope, learned: &mut Progress) -> Detachments {
    let (progress, mut found) = (scope.context.progress, Detachments::default());
    for (entry, _) in scope.stays.values().filter(|(_, stay)| !matches!(stay, KeepReason::OtherOwner(_))) {
        let (object, owners) = (&entry.object, scope.owners_of(&entry.object).collect::<Vec<_>>());
        if owners.is_empty() || object.owners.iter().any(|owner| progress.is_anchor(object, owner)) {
            continue;
        }
        if progress.let_go.contains(&object.uid) {
            orphan(scope, object, &mut found.orphaning);
            continue;
        }
        let owners: Vec<_> = owners.iter().map(|owner| scope.entries[*owner].object.uid.clone()).collect();
        let anchor = anchor_for(scope, object);
        if let Some(Owner { uid, .. }) = &anchor {
            let (id, root) = (object.id.clone(), entry.root.clone());
            learned.anchors.insert(object.uid.clone(), Anchor { id, root, owners: owners.clone(), to: uid.clone() });
        }
        found.edits.push((entry.clone(), Edit::Detach { owners, anchor }));
    }
    found.edits.extend(progress.anchors.values().filter_map(|anchor| lifting(scope, anchor)));
    for holder in scope.entries.iter().filter(|entry| needs_our_patch(scope, &entry.object)) {
        orphan(scope, &holder.object, &mut found.orphaning);
    }
    pin_siblings(scope, &found.orphaning, learned);
    found.warning = (!found.orphaning.is_empty()).then(|| {
        let owners = join_truncated(found.orphaning.keys().map(|owner| scope.entries[*owner].id()), 3);
        format!("to protect one of them, the children of {owners} are orphaned and then deleted; any made from now on may be missed")
    });
    found
}

/// The garbage collector would delete such a holder as it is, and so destroy the backend or leak it.
fn needs_our_patch(scope: &Scope, object: &Object) -> bool {
    let sharing = || external::sharing(scope.context.view, &scope.context.options.rules, object);
    !object.owners.is_empty()
        && !object.terminating
        && sharing().is_some_and(|sharing| sharing.needs_patch_before_delete(object))
}

/// The whole chain of owners has to orphan, since the garbage collector would cascade through any that it deletes.
fn orphan(scope: &Scope, object: &LiveObject, orphaning: &mut BTreeMap<usize, Vec<LiveObject>>) {
    let mut open = vec![object];
    while let Some(child) = open.pop() {
        for owner in scope.owners_of(child) {
            let children = orphaning.entry(owner).or_default();
            open.extend(children.is_empty().then_some(&scope.entries[owner].object));
            children.push(child.clone());
        }
    }
}

/// A caller with rights in one namespace may not be allowed to read the Namespace itself.
fn anchor_for(scope: &Scope, object: &Object) -> Option<Owner> {
    let home = object.id.namespace.as_deref().unwrap_or("kube-system");
    let lasting = [
        (NAMESPACE, "", home),
        (SERVICE_ACCOUNT, object.id.ns(), "default"),
        (CONFIG_MAP, object.id.ns(), "kube-root-ca.crt"),
    ];
    let lasting = lasting.into_iter().map(|(kind, namespace, name)| ObjectRef::new(kind, namespace, name));
    let mut live = lasting
        .filter(|id| !scope.has(id) && *id != object.id)
        .filter_map(|id| scope.context.view.peek(&id, Depth::Metadata));
    live.find(|anchor| !anchor.terminating).map(|anchor| Owner {
        api_version: "v1".into(),
        kind: (*anchor.id.kind.kind).into(),
        name: (*anchor.id.name).into(),
        uid: anchor.uid.clone(),
        controller: None,
        block_owner_deletion: None,
    })
}

/// Once the owners are gone, the anchor goes, in one patch with any reference that they put back.
fn lifting(scope: &Scope, anchor: &Anchor) -> Option<(ScopeEntry, Edit)> {
    let live = scope.context.view.peek(&anchor.id, Depth::Metadata).filter(|live| !scope.has(&live.id))?;
    let is_due = live.owners.iter().any(|owner| scope.context.progress.is_anchor(&live, owner))
        && !anchor.owners.iter().any(|owner| scope.has_uid(owner));
    let owners = anchor.owners.iter().chain([&anchor.to]).cloned().collect();
    is_due.then(|| (ScopeEntry::under(&anchor.root, &live, Origin::Kept), Edit::Detach { owners, anchor: None }))
}

/// Orphaning cuts the other children loose too, so nothing would lead to them afterwards.
fn pin_siblings(scope: &Scope, orphaning: &BTreeMap<usize, Vec<LiveObject>>, learned: &mut Progress) {
    for child in scope.entries.iter().filter(|entry| !orphaning.is_empty() && entry.origin == Origin::Descendant) {
        if let Some(owner) = scope.owners_of(&child.object).find(|owner| orphaning.contains_key(owner)) {
            let root = Arc::new(Root { id: scope.entries[owner].id().clone(), ..Root::clone(&child.root) });
            learned
                .pins
                .insert(child.object.uid.clone(), Pin { id: child.id().clone(), origin: Origin::Companion, root });
        }
    }
}
