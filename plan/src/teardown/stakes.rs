//! What a plan does to things outside the cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::context::PlanContext;
use super::plan::{Node, Note, Stake};
use super::pollers;
use super::scope::{KeptEntry, Scope};
use crate::external::{self, Footprint, OnDeletion};
use crate::k8s::identity::{GroupKind, ObjectRef, Within};
use crate::k8s::kinds::{PV, PVC, SERVICE, VOLUME_SNAPSHOT};
use crate::k8s::object::{Depth, Object};
use crate::k8s::storage::{bound_object, claimant};
use crate::model::external_kinds::Nature;
use crate::model::keep::KeepReason;
use crate::model::origin::Origin;
use crate::snapshot::best_effort::Check;
use crate::util::json::Lookup;

type ExternalIds = BTreeSet<Option<String>>;

/// The worst loss comes first.
pub(super) fn of(scope: &Scope, nodes: &[Node]) -> Vec<Stake> {
    let mut stakes = Vec::new();
    let mut in_use = BTreeMap::new();
    for node in nodes.iter().filter(|node| decides_about_its_resource(node)) {
        let object = &node.object;
        let claimant = claimant(object).and_then(|id| scope.entry(&id));
        if claimant.is_some_and(|claimant| bound_object(&claimant.object).as_ref() == Some(&object.id)) {
            continue;
        }
        if let Some(mut footprint) = footprint(scope, object) {
            let held_volume = bound_object(object).filter(|volume| is_held(scope, volume));
            if held_volume.is_some() {
                footprint.on_deletion = OnDeletion::Outlives;
            } else if node.ends_hold() {
                footprint.on_deletion = OnDeletion::Destroyed;
            } else if object.is(PV) && !object.has_disk_to_reclaim() {
                footprint.on_deletion = OnDeletion::Outlives;
            } else if node.origin == Origin::MadeFor {
                footprint.on_deletion = footprint.on_deletion.max(OnDeletion::MayBeDestroyed);
            }
            if !is_anothers(scope, object, &footprint, &mut in_use) {
                stakes.push(Stake { object: object.id.clone(), uid: object.uid.clone(), footprint, held_volume });
            }
        }
    }
    add_kept_volumes(scope, &mut stakes);
    if scope.context.platform.is_some() {
        add_kept_on_request(scope, &mut stakes);
        add_kept_with_the_platform(scope, &mut stakes);
    }
    add_dns_records(scope, nodes, &mut stakes);
    stakes.sort_by_key(|stake| (stake.footprint.on_deletion, stake.footprint.nature, stake.object.clone()));
    stakes
}

/// A Node's machine is listed under its owner, and Ingresses may share a load balancer that only the last one destroys.
fn is_anothers(scope: &Scope, object: &Object, own: &Footprint, in_use: &mut BTreeMap<GroupKind, ExternalIds>) -> bool {
    let is_same =
        |other: &Object| own.id.is_some() && footprint(scope, other).is_some_and(|theirs| theirs.id == own.id);
    match own.nature {
        Nature::Node => scope.owners_of(object).any(|owner| is_same(&owner.object)),
        Nature::LoadBalancer if !object.is(SERVICE) => {
            let kind = &object.id.kind;
            own.id.is_some()
                && in_use.entry(kind.clone()).or_insert_with(|| used_by_others(scope, kind)).contains(&own.id)
        }
        _ => false,
    }
}

fn used_by_others(scope: &Scope, kind: &GroupKind) -> ExternalIds {
    let all = scope.context.view.best_effort(Check::Hint).list(kind.clone(), Within::Cluster, Depth::Full);
    let others = all.iter().filter(|other| !other.terminating && !scope.deletes(&other.id));
    others.filter_map(|other| Some(footprint(scope, other)?.id)).collect()
}

fn is_held(scope: &Scope, volume: &ObjectRef) -> bool {
    scope.kept.get(volume).is_some_and(|kept| kept.reason == KeepReason::HeldVolume)
}

fn outliving(object: &Object, footprint: Footprint) -> Stake {
    let footprint = Footprint { on_deletion: OnDeletion::Outlives, ..footprint };
    Stake { object: object.id.clone(), uid: object.uid.clone(), footprint, held_volume: None }
}

/// The kept volumes that no PVC of the plan stands for.
fn add_kept_volumes(scope: &Scope, stakes: &mut Vec<Stake>) {
    let named: ExternalIds = stakes.iter().map(|stake| stake.footprint.id.clone()).collect();
    for (id, kept) in &scope.kept {
        if matches!(kept.reason, KeepReason::HeldVolume | KeepReason::RetainedVolume | KeepReason::UnreclaimedVolume)
            && let Some(footprint) = footprint(scope, &kept.entry.object)
            && !named.contains(&footprint.id)
        {
            let held_volume = is_held(scope, id).then(|| id.clone());
            stakes.push(Stake { held_volume, ..outliving(&kept.entry.object, footprint) });
        }
    }
}

/// The kept objects whose external resources would be destroyed with them, and so are not.
pub(super) fn kept_with_external_resource<'s>(scope: &'s Scope) -> Vec<&'s KeptEntry> {
    let mut found = Vec::new();
    for kept in scope.kept.values() {
        let object = &kept.entry.object;
        let is_reported_otherwise =
            matches!(kept.reason, KeepReason::Platform | KeepReason::HeldVolume | KeepReason::UnreclaimedVolume)
                || claimant(object).is_some_and(|claimant| scope.kept.contains_key(&claimant));
        if !is_reported_otherwise
            && footprint(scope, &scope.context.view.best_effort(Check::ExternalResources).detailed(object))
                .is_some_and(|footprint| footprint.on_deletion != OnDeletion::Outlives)
        {
            found.push(kept);
        }
    }
    found
}

fn add_kept_on_request(scope: &Scope, stakes: &mut Vec<Stake>) {
    let mut named: ExternalIds = stakes.iter().map(|stake| stake.footprint.id.clone()).collect();
    for kept in scope.kept.values().filter(|kept| kept.reason != KeepReason::Platform && !kept.entry.object.is(PV)) {
        let object = &kept.entry.object;
        if let Some(footprint) = footprint(scope, object)
            && (footprint.id.is_none() || named.insert(footprint.id.clone()))
        {
            stakes.push(outliving(object, footprint));
        }
    }
}

/// What becomes of DNS records depends on the policy of the program that makes them.
fn add_dns_records(scope: &Scope, nodes: &[Node], stakes: &mut Vec<Stake>) {
    let Some(dns) = pollers::dns_writer(scope) else { return };
    stakes.retain(|stake| stake.footprint.nature != Nature::DnsRecord);

    // It may be responsible for other domains only.
    let on_deletion = if dns.interval.is_some() { OnDeletion::MayBeDestroyed } else { OnDeletion::Outlives };
    let records = |object: &Object, id: Option<&str>| {
        let footprint = Footprint { id: id.map(str::to_owned), on_deletion, ..Footprint::uncertain(Nature::DnsRecord) };
        Stake { object: object.id.clone(), uid: object.uid.clone(), footprint, held_volume: None }
    };

    let before = stakes.len();
    for node in nodes.iter().filter(|node| node.is_deletion()) {
        let names = dns.poller.dns_names_in(node.object.body_or_null());
        stakes.extend(names.into_iter().map(|name| records(&node.object, Some(name))));
    }
    if stakes.len() == before
        && dns.interval.is_none()
        && scope.deletes(&dns.workload.id)
        && !scope.context.progress.has_begun
    {
        stakes.push(records(dns.workload, None));
    }
}

fn decides_about_its_resource(node: &Node) -> bool {
    // A terminating PVC that a pod still mounts has all its data, and can be rescued.
    let is_under_way = node.object.terminating && !node.object.is(PVC) && !node.notes.contains(&Note::IsResumed);
    node.is_deletion() && !node.keeps_external_resource() && !is_under_way
}

/// The platform's own kinds have finalizers too. So a guess counts only for what has no mark of a known platform.
fn add_kept_with_the_platform(scope: &Scope, stakes: &mut Vec<Stake>) {
    let PlanContext { view, options, platform: Some(platform), .. } = scope.context else { return };
    let products = options.rules.products();

    for object in
        view.seen().filter(|object| object.is(SERVICE) || (object.id.kind.is_custom() && object.needs_finalizing()))
    {
        let is_kept =
            platform.has(object) || scope.kept.get(&object.id).is_some_and(|kept| kept.reason == KeepReason::Platform);
        if is_kept
            && !scope.deletes(&object.id)
            && let Some(footprint) = footprint(scope, &view.best_effort(Check::ExternalResources).detailed(object))
        {
            let is_known = !object.owners.is_empty()
                || products.is_managed_by_platform(object)
                || products.may_be_platforms(object);
            if !footprint.is_guess() || !is_known {
                stakes.push(outliving(object, footprint));
            }
        }
    }
}

/// People know a disk or a snapshot by the namespaced object that claims it, so it is reported under that one.
fn footprint(scope: &Scope, object: &Object) -> Option<Footprint> {
    let context = scope.context;
    let nature = match object.id.kind.parts() {
        PVC => Nature::Disk,
        VOLUME_SNAPSHOT => Nature::Snapshot,
        _ => return external::footprint(context.view, &context.options.rules, object),
    };

    let Some(body) = object.body() else { return Some(Footprint::uncertain(nature)) };
    match context.view.get(&bound_object(object)?, Depth::Full) {
        Ok(bound) => {
            let bound = bound?;
            let footprint = external::footprint(context.view, &context.options.rules, &bound)?;
            match claimant(&bound) {
                Some(claim) => (claim == object.id).then_some(footprint),
                // The two are about to be bound.
                None => {
                    Some(Footprint { on_deletion: footprint.on_deletion.max(OnDeletion::MayBeDestroyed), ..footprint })
                }
            }
        }
        Err(_) => {
            let size = body.text("/status/capacity/storage").or(body.text("/status/restoreSize"));
            Some(Footprint { size: size.map(str::to_owned), ..Footprint::uncertain(nature) })
        }
    }
}
