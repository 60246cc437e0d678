//! Keeps the garbage collector off descendants that stay, and off those that only we can delete safely.
//!
//! Removing an owner reference is not enough, since a live owner's controller puts it back. So until its owners are
//! gone, a staying descendant also has an anchor: a second owner that stays. Where a controller removes even that, and
//! above a holder of a shared backend, the owners are deleted with `orphan` propagation instead.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::backend;
use crate::edit::Edit;
use crate::identity::ObjectRef;
use crate::kinds::{CONFIG_MAP, NAMESPACE, SERVICE_ACCOUNT};
use crate::object::{Depth, Object, Owner, Shared};
use crate::plan::{Origin, Root};
use crate::progress::{Anchor, Pin, Progress};
use crate::scope::{Entry, Scope};
use crate::stay::Stay;
use crate::text::some;

#[derive(Default)]
pub struct Detachments {
    pub edits: Vec<(Entry, Edit)>,
    /// The entries to delete with `orphan` propagation, each with the children that this is for.
    pub orphaning: BTreeMap<usize, Vec<Shared>>,
    pub warning: Option<String>,
}

pub fn plan(scope: &Scope, learned: &mut Progress) -> Detachments {
    let (progress, mut found) = (scope.ground.progress, Detachments::default());
    for (entry, _) in scope.stays.values().filter(|(_, stay)| !matches!(stay, Stay::OtherOwner(_))) {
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
        let owners = some(found.orphaning.keys().map(|owner| scope.entries[*owner].id()), 3);
        format!("to protect one of them, the children of {owners} are orphaned and then deleted; any made from now on may be missed")
    });
    found
}

/// The garbage collector would delete such a holder as it is, and so destroy the backend or leak it.
fn needs_our_patch(scope: &Scope, object: &Object) -> bool {
    let sharing = || backend::sharing(scope.ground.view, &scope.ground.options.rules, object);
    !object.owners.is_empty() && !object.terminating && sharing().is_some_and(|sharing| sharing.is_delicate(object))
}

/// The whole chain of owners has to orphan, since the garbage collector would cascade through any that it deletes.
fn orphan(scope: &Scope, object: &Shared, orphaning: &mut BTreeMap<usize, Vec<Shared>>) {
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
        .filter_map(|id| scope.ground.view.peek(&id, Depth::Metadata));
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
fn lifting(scope: &Scope, anchor: &Anchor) -> Option<(Entry, Edit)> {
    let live = scope.ground.view.peek(&anchor.id, Depth::Metadata).filter(|live| !scope.has(&live.id))?;
    let is_due = live.owners.iter().any(|owner| scope.ground.progress.is_anchor(&live, owner))
        && !anchor.owners.iter().any(|owner| scope.has_uid(owner));
    let owners = anchor.owners.iter().chain([&anchor.to]).cloned().collect();
    is_due.then(|| (Entry::under(&anchor.root, &live, Origin::Staying), Edit::Detach { owners, anchor: None }))
}

/// Orphaning cuts the other children loose too, so nothing would lead to them afterwards.
fn pin_siblings(scope: &Scope, orphaning: &BTreeMap<usize, Vec<Shared>>, learned: &mut Progress) {
    for child in scope.entries.iter().filter(|entry| !orphaning.is_empty() && entry.origin == Origin::Descendant) {
        if let Some(owner) = scope.owners_of(&child.object).find(|owner| orphaning.contains_key(owner)) {
            let root = Arc::new(Root { id: scope.entries[owner].id().clone(), ..Root::clone(&child.root) });
            learned
                .pins
                .insert(child.object.uid.clone(), Pin { id: child.id().clone(), origin: Origin::Companion, root });
        }
    }
}
