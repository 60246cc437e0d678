//! Follows owner references downwards, also from owners that are gone.

use std::sync::Arc;

use foldhash::HashMap;

use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{DEPLOYMENT, POD};
use crate::k8s::object::{LiveObject, Object, Owner};
use crate::model::keep::KeepReason;
use crate::model::origin::{Origin, Root};
use crate::teardown::scope::{Scope, ScopeEntry, injected};

struct Child<'v> {
    object: &'v LiveObject,
    root: Arc<Root>,
}

pub(super) fn add(scope: &mut Scope) {
    let mut orphans = children_of_gone_owners(scope);
    orphans.extend(pods_of_unseen_replica_sets(scope));
    orphans.sort_by(|a, b| (&a.object.id, &a.root.id).cmp(&(&b.object.id, &b.root.id)));
    for orphan in orphans {
        add_child(scope, orphan.object, &orphan.root);
    }

    // The list grows as children join, so this reaches every generation.
    let index = &scope.context.index;
    let mut next = 0;
    while let Some(owner) = scope.entries.get(next) {
        let uid = owner.object.uid.clone();
        let root = owner.root.clone();
        for child in index.children(&uid) {
            if scope.owners_of(child).any(|owner| owner.object.uid == uid) {
                add_child(scope, child, &root);
            }
        }
        next += 1;
    }
}

/// The owners that were in the scope before, or that a record lists and that are gone.
fn earlier_owners<'s>(scope: &'s Scope) -> impl Iterator<Item = (&'s Uid, &'s Arc<Root>)> {
    scope.context.progress.journal.lineage.iter().chain(&scope.gone_members)
}

fn children_of_gone_owners<'v>(scope: &Scope<'v>) -> Vec<Child<'v>> {
    let mut found = Vec::new();
    for (uid, root) in earlier_owners(scope).filter(|(uid, _)| !scope.has_uid(uid)) {
        for child in scope.context.index.children(uid) {
            if child.owners.iter().any(|owner| owner.uid == *uid && scope.is_owner_gone(child, owner)) {
                found.push(Child { object: child, root: root.clone() });
            }
        }
    }
    found
}

/// A ReplicaSet can come and go between two plans. Its name then shows whose its pods were.
fn pods_of_unseen_replica_sets<'v>(scope: &Scope<'v>) -> Vec<Child<'v>> {
    let roots = earlier_owners(scope).map(|(_, root)| root);
    let deployments: HashMap<(&str, &str), &Arc<Root>> =
        roots.filter(|root| root.id.is(DEPLOYMENT)).map(|root| ((root.id.ns(), &*root.id.name), root)).collect();

    let mut found = Vec::new();
    for pod in scope.context.view.seen_of(&POD.into()) {
        if let [replica_set] = &pod.owners[..]
            && let Some(name) = deployment_name(pod, replica_set)
            && let Some(root) = deployments.get(&(pod.id.ns(), name))
            && scope.is_owner_gone(pod, replica_set)
        {
            found.push(Child { object: pod, root: Arc::clone(root) });
        }
    }
    found
}

/// Whether a pod's ReplicaSet cannot be read, and is named after a Deployment that the teardown deletes.
pub(super) fn has_hidden_owner_in_scope(scope: &Scope, pod: &Object) -> bool {
    let [replica_set] = &pod.owners[..] else { return false };
    let Some(name) = deployment_name(pod, replica_set) else { return false };
    let deployment = ObjectRef::new(DEPLOYMENT, pod.id.ns(), name);

    let is_deleted = scope.has(&deployment) || earlier_owners(scope).any(|(_, root)| root.id == deployment);
    is_deleted && scope.context.view.owner(pod, replica_set).is_err()
}

/// A Deployment names its ReplicaSets `DEPLOYMENT-HASH`.
fn deployment_name<'o>(pod: &Object, replica_set: &'o Owner) -> Option<&'o str> {
    replica_set.name.strip_suffix(pod.labels.get("pod-template-hash")?)?.strip_suffix('-')
}

fn add_child(scope: &mut Scope, child: &LiveObject, root: &Arc<Root>) {
    if scope.is_decided(&child.id) {
        return;
    }

    // An owner that lasts as long as its namespace would put the child back.
    let has_lasting_owner = scope.owners_of(child).any(|owner| owner.origin == Origin::Housekeeping);
    if has_lasting_owner && !injected::follows_its_owner(scope, child) {
        return;
    }

    let origin = if has_lasting_owner { Origin::Housekeeping } else { Origin::Descendant };
    let entry = ScopeEntry::under(root, child, origin);
    if has_anchor_of_another_teardown(scope, child) {
        scope.keep(entry, KeepReason::Anchored);
        return;
    }
    match remaining_owner(scope, child) {
        Some(owner) => scope.keep(entry, KeepReason::OtherOwner(owner)),
        None => scope.admit(entry),
    }
}

/// That teardown promised to keep the child. Its anchor must not be what brings the child into this one.
fn has_anchor_of_another_teardown(scope: &Scope, child: &Object) -> bool {
    let journal = &scope.context.progress.journal;
    !journal.anchors.contains_key(&child.uid) && child.owners.iter().any(|owner| journal.is_anchor(child, owner))
}

/// An owner that will still exist, so that the garbage collector would keep the child too.
fn remaining_owner(scope: &Scope, child: &Object) -> Option<ObjectRef> {
    for owner in &child.owners {
        let is_deleted = scope.owners_of(child).any(|deleted| deleted.object.uid == owner.uid);
        let is_anchor = scope.context.progress.journal.is_anchor(child, owner);
        if !is_deleted && !is_anchor && !scope.is_owner_gone(child, owner) {
            return Some(scope.context.view.owner_id(child, owner));
        }
    }
    None
}
