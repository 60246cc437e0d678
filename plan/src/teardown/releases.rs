//! The order in which the records of deleted releases are removed, and which releases are locked meanwhile.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{NAMESPACE, SECRET};
use crate::k8s::object::{Depth, LiveObject};
use crate::model::origin::Root;
use crate::model::release::ReleaseId;
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::store::record::{self, Head, ReleaseState};
use crate::store::secrets;
use crate::teardown::plan::Releases;
use crate::teardown::scope::{Scope, keeps_contents};

pub fn of(scope: &Scope) -> Releases {
    let mut locked = scope.releases.clone();
    let mut resumed = BTreeSet::new();
    for release in &scope.releases {
        // The scope has read every record already, so this cannot fail.
        let secret = scope.context.view.best_effort(Check::Hint).get(&record::head_of(release), Depth::Metadata);
        let Some(head) = secret.and_then(|secret| Head::of(&secret)) else { continue };
        if head.state == ReleaseState::Deleting {
            resumed.insert(release);
        }
        // Two users that are deleted at once must not each count the other as remaining.
        locked.extend(head.components());
    }
    let mut namespaces: BTreeSet<ObjectRef> = scope.kept.keys().filter(|id| id.is(NAMESPACE)).cloned().collect();
    namespaces.extend(scope.releases.iter().map(|release| ObjectRef::cluster_scoped(NAMESPACE, &release.namespace)));
    namespaces.retain(|id| keeps_contents(scope, id, &Source::Cluster));
    let is_of_resumed = |root: &&Arc<Root>| root.source.release().is_some_and(|release| resumed.contains(release));
    Releases {
        kept_namespaces: namespaces.into_iter().map(|id| id.name).collect(),
        deleted: components_first(scope),
        locked: locked.into_iter().collect(),
        records: records(scope),
        is_resumed: !resumed.is_empty(),
        gone: scope.gone_members.values().filter(is_of_resumed).map(|root| root.id.clone()).collect(),
    }
}

/// The scope has read each record with all its shards.
fn records(scope: &Scope) -> Vec<LiveObject> {
    let heads: BTreeSet<ObjectRef> = scope.releases.iter().map(record::head_of).collect();
    let is_theirs = |secret: &&LiveObject| {
        let is_shard = || secrets::is_shard(secret) && heads.iter().any(|head| secrets::is_part_of(secret, head));
        heads.contains(&secret.id) || is_shard()
    };
    scope.context.view.seen_of(&SECRET.into()).filter(is_theirs).cloned().collect()
}

/// Components lose their records first, since a resumed run reaches them only through their users.
fn components_first(scope: &Scope) -> Vec<ReleaseId> {
    let mut waiting: Vec<ReleaseId> = scope.releases.iter().cloned().collect();
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let next = waiting.iter().position(|release| !uses_any(scope, release, &waiting));
        ordered.push(waiting.remove(next.unwrap_or(0)));
    }
    ordered
}

fn uses_any(scope: &Scope, user: &ReleaseId, releases: &[ReleaseId]) -> bool {
    let Some(inventory) = scope.inventories.get(&Source::Release(user.clone())) else { return false };
    inventory.depends_on.iter().filter_map(Source::release).any(|component| releases.contains(component))
}
