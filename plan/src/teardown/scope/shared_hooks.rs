//! What a hook left, and another Helm release lists too.

use std::collections::BTreeSet;

use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::NAMESPACE;
use crate::model::inventory::MemberRole;
use crate::model::keep::KeepReason;
use crate::model::marks::{Holder, InstallationRef};
use crate::model::origin::Origin;
use crate::model::target::Source;
use crate::teardown::scope::{Scope, ScopeEntry};

pub(super) fn find(scope: &Scope) -> Vec<(Uid, KeepReason)> {
    let leftovers = scope.entries.iter().filter(|entry| is_live_leftover(entry));
    let ids: BTreeSet<ObjectRef> = leftovers.map(|entry| entry.id().clone()).collect();
    if ids.is_empty() {
        return Vec::new();
    }

    let mut found = Vec::new();
    for (id, mut releases) in installers::releases_listing(scope.context.view, &ids, &scope.reach.namespaces) {
        releases.retain(|release| !is_deleted(scope, release));
        if let Some(entry) = scope.entry(&id)
            && !releases.is_empty()
        {
            let holders = releases.into_iter().map(Holder::Installation).collect();
            found.push((entry.object.uid.clone(), KeepReason::Shared(holders)));
        }
    }
    found
}

fn is_live_leftover(entry: &ScopeEntry) -> bool {
    entry.origin == Origin::Member
        && entry.root.role == Some(MemberRole::HookLeftover)
        && !entry.object.terminating
        && entry.unreadable.is_none()
}

pub(super) fn is_deleted(scope: &Scope, release: &InstallationRef) -> bool {
    let namespace = ObjectRef::cluster_scoped(NAMESPACE, release.ns());
    scope.inventories.contains_key(&Source::Named(release.clone()))
        || scope.entry(&namespace).is_some_and(ScopeEntry::is_target)
}
