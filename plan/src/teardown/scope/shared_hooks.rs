//! A hook's object or a chart's CRD that another Helm release lists too. Helm marks neither.

use std::collections::BTreeSet;

use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::model::inventory::MemberRole;
use crate::model::keep::KeepReason;
use crate::model::marks::Holder;
use crate::model::origin::Origin;
use crate::teardown::scope::{Scope, ScopeEntry};

pub(super) fn find(scope: &Scope) -> Vec<(Uid, KeepReason)> {
    let leftovers = scope.entries.iter().filter(|entry| is_live_leftover(entry));
    let ids: BTreeSet<ObjectRef> = leftovers.map(|entry| entry.id().clone()).collect();
    if ids.is_empty() {
        return Vec::new();
    }

    let mut found = Vec::new();
    for (id, mut releases) in installers::releases_listing(scope.context.view, &ids, &scope.reach.namespaces) {
        releases.retain(|release| !scope.deletes_installation(release));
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
        && matches!(entry.root.role, Some(MemberRole::HookLeftover | MemberRole::LeftCrd))
        && !entry.object.terminating
        && entry.unreadable.is_none()
}
