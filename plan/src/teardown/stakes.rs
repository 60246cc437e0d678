//! What a plan does to things outside the cluster.

use std::collections::BTreeSet;

use super::plan::{Node, Note, Stake};
use super::scope::{KeptEntry, Scope};
use crate::external::{self, Footprint, OnDeletion};
use crate::installers;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CRON_JOB, DEPLOYMENT, PV, PVC, STATEFUL_SET, VOLUME_SNAPSHOT};
use crate::k8s::object::{Depth, Object};
use crate::k8s::storage::{bound_object, claimant};
use crate::model::external_kinds::Nature;
use crate::model::keep::KeepReason;
use crate::snapshot::best_effort::Check;
use crate::util::json::Lookup;

/// The worst loss comes first.
pub(super) fn of(scope: &Scope, nodes: &[Node]) -> Vec<Stake> {
    let mut stakes = Vec::new();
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
            }
            stakes.push(Stake { object: object.id.clone(), uid: object.uid.clone(), footprint, held_volume });
        }
    }
    add_kept_volumes(scope, &mut stakes);
    if scope.context.platform.is_some() {
        add_kept_on_request(scope, &mut stakes);
        add_kept_with_a_chart(scope, &mut stakes);
        add_dns_records(scope, nodes, &mut stakes);
    }
    stakes.sort_by_key(|stake| (stake.footprint.on_deletion, stake.footprint.nature, stake.object.clone()));
    stakes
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
    let named: BTreeSet<Option<String>> = stakes.iter().map(|stake| stake.footprint.id.clone()).collect();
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
    for kept in scope.kept.values().filter(|kept| kept.reason != KeepReason::Platform && !kept.entry.object.is(PV)) {
        let object = &kept.entry.object;
        if let Some(footprint) = footprint(scope, object)
            && stakes.iter().all(|known| footprint.id.is_none() || known.footprint.id != footprint.id)
        {
            stakes.push(outliving(object, footprint));
        }
    }
}

/// The records of a DNS controller that never deletes any.
fn add_dns_records(scope: &Scope, nodes: &[Node], stakes: &mut Vec<Stake>) {
    let context = scope.context;
    let workloads =
        [DEPLOYMENT, STATEFUL_SET, CRON_JOB].into_iter().flat_map(|kind| context.view.seen_of(&kind.into()));
    for workload in workloads {
        let containers = workload.workload().map_or(&[][..], |pods| &pods.containers);
        let mut pollers = context.options.rules.products().pollers().iter();
        let Some(poller) = pollers.find(|poller| containers.iter().any(|each| poller.leaves_dns_records(each))) else {
            continue;
        };

        stakes.retain(|stake| stake.footprint.nature != Nature::DnsRecord);
        let records =
            |id: Option<&str>| Footprint { id: id.map(str::to_owned), ..Footprint::uncertain(Nature::DnsRecord) };
        let before = stakes.len();
        for node in nodes.iter().filter(|node| node.is_deletion()) {
            for name in node.object.body().map(|body| poller.dns_names_in(body)).unwrap_or_default() {
                stakes.push(outliving(&node.object, records(Some(name))));
            }
        }
        if stakes.len() == before && scope.deletes(&workload.id) && !context.progress.has_begun {
            stakes.push(outliving(workload, records(None)));
        }
    }
}

fn decides_about_its_resource(node: &Node) -> bool {
    // A terminating PVC that a pod still mounts has all its data, and can be rescued.
    let is_under_way = node.object.terminating && !node.object.is(PVC) && !node.notes.contains(&Note::IsResumed);
    node.is_deletion() && !node.keeps_external_resource() && !is_under_way
}

/// A chart of the platform is kept whole, with whatever its custom resources stand for.
fn add_kept_with_a_chart(scope: &Scope, stakes: &mut Vec<Stake>) {
    let Some(platform) = &scope.context.platform else { return };
    let view = scope.context.view;
    for object in view.seen().filter(|object| object.id.kind.is_custom() && object.needs_finalizing()) {
        if platform.has(object)
            && installers::is_part_of_an_installation(object)
            && let Some(footprint) = footprint(scope, &view.best_effort(Check::ExternalResources).detailed(object))
        {
            stakes.push(outliving(object, footprint));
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
