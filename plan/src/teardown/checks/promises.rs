//! The user asked to keep something, to protect data, to hold volumes or for a backup. None of these is best-effort.

use std::collections::BTreeSet;

use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::{
    CONFIG_MAP, CONTROL_PLANE_CHILDREN, LEASE, NAMESPACE, POD, PVC, SECRET, SERVICE, SERVICE_ACCOUNT, WORKLOADS,
};
use crate::k8s::object::{Depth, Object};
use crate::k8s::storage;
use crate::k8s::workload::Workload;
use crate::model::external_kinds::Nature;
use crate::model::origin::Origin;
use crate::model::refusal::{Promise, Refusal, RefusalCause, Resolution};
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{Failure, ReadSubject, Unreadable};
use crate::teardown::blind_spots::{self, BlindSpot};
use crate::teardown::plan::{Objections, Stake};
use crate::teardown::scope::{Scope, ScopeEntry};

pub(super) fn check(scope: &Scope, stakes: &[Stake], objections: &mut Objections) {
    let options = scope.context.options;
    if options.protect_data {
        let holds_data = |spot: &BlindSpot| {
            spot.kind.parts() == PVC || (spot.is_likely && (spot.kind.is_custom() || spot.kind.parts() == SERVICE))
        };
        require_reads(scope, Promise::ProtectData, holds_data, objections);
        let risks: Vec<&Stake> = stakes.iter().filter(|stake| stake.is_risk()).collect();
        objections.refusals.extend(loss(RefusalCause::DestroysData, &risks, Resolution::AllowDataLoss));
    }

    if options.hold_volumes {
        require_reads(scope, Promise::HoldVolumes, |spot| spot.kind.parts() == PVC, objections);
        let disks = stakes.iter().filter(|stake| stake.is_risk() && stake.footprint.nature == Nature::Disk);
        let objects: Vec<_> = disks.map(|stake| stake.object.clone()).collect();
        if !objects.is_empty() {
            objections.refuse(
                RefusalCause::CannotHold,
                objects,
                vec![Resolution::KeepThem, Resolution::RunAsAnotherUser],
            );
        }
        let objects = finalizers_that_reach_a_disk(scope, stakes);
        if !objects.is_empty() && !options.abandon {
            let resolutions = vec![Resolution::RetainFirst, Resolution::KeepThem, Resolution::Abandon];
            objections.refuse(RefusalCause::FinalizersReachHeldDisk, objects, resolutions);
        }
    }

    if options.needs_whole_backup {
        let is_made_again = |kind: &GroupKind| CONTROL_PLANE_CHILDREN.contains(&kind.parts()) || kind.parts() == LEASE;
        require_reads(scope, Promise::Backup, |spot| spot.is_likely && !is_made_again(spot.kind), objections);
    }

    for pattern in &scope.context.keep.patterns {
        for kept in scope.kept.values().filter(|kept| pattern.matches(kept.entry.id())) {
            require_needs(scope, Promise::Keep(pattern.to_pattern()), &kept.entry, objections);
        }
        if pattern.name.is_some() && scope.kept.keys().any(|id| pattern.matches(id)) {
            continue;
        }
        let promise = Promise::Keep(pattern.to_pattern());
        require_reads(scope, promise.clone(), |spot| *spot.kind == pattern.kind, objections);

        // A volume is not listed around its claim, but read by name.
        for entry in &scope.entries {
            if let Some(bound) = storage::bound_object(&entry.object).filter(|id| pattern.matches(id))
                && let Err(unreadable) = scope.context.view.require(&bound, Depth::Full)
            {
                refuse(promise.clone(), unreadable, vec![entry.id().clone()], objections);
            }
        }
    }
}

/// The objects with a finalizer that name a server which has a disk, as a Database does. That finalizer drops its tables.
fn finalizers_that_reach_a_disk(scope: &Scope, stakes: &[Stake]) -> Vec<ObjectRef> {
    let has_disk = |entry: &&ScopeEntry| {
        let mounts = |pods: &Workload| pods.mounted_pvcs().next().is_some() || !pods.claim_templates.is_empty();
        entry.object.is(PVC) || entry.object.workload().is_some_and(mounts)
    };
    let mut unvisited: Vec<&ScopeEntry> = scope.entries.iter().filter(has_disk).collect();
    let mut servers = BTreeSet::new();
    while let Some(entry) = unvisited.pop() {
        if servers.insert(entry.id()) {
            unvisited.extend(scope.owners_of(&entry.object));
        }
    }
    // A snapshot names a PVC, and does not write to it.
    servers.retain(|id| !id.is(PVC));

    let names_a_server = |object: &Object| {
        // Some name it only in a label, as a KafkaTopic does.
        let is_in_label = |server: &&ObjectRef| {
            server.kind.group == object.id.kind.group
                && server.namespace == object.id.namespace
                && object.labels.iter().any(|(_, value)| *value == *server.name)
        };
        scope.context.graph.needs(object).iter().any(|link| servers.contains(&link.to))
            || servers.iter().any(is_in_label)
    };
    let at_stake = stakes.iter().filter(|stake| stake.is_risk() && stake.object.kind.is_custom());
    let mut found: Vec<&ScopeEntry> = at_stake.filter_map(|stake| scope.entry(&stake.object)).collect();
    found.retain(|entry| {
        let object = &entry.object;
        object.needs_finalizing() && !object.terminating && !servers.contains(&object.id) && names_a_server(object)
    });
    found.into_iter().map(|entry| entry.id().clone()).collect()
}

/// A kept workload keeps what it mounts, which only its spec can tell.
fn require_needs(scope: &Scope, promise: Promise, kept: &ScopeEntry, objections: &mut Objections) {
    let id = kept.id();
    let Some(failure) = &kept.unreadable else { return };
    if scope.context.progress.has_begun || !WORKLOADS.contains(&id.kind.parts()) {
        return;
    }

    let may_be_needed = |other: &&ObjectRef| {
        other.namespace == id.namespace && matches!(other.kind.parts(), SECRET | CONFIG_MAP | SERVICE_ACCOUNT | PVC)
    };
    let objects: Vec<_> = scope.entries.iter().map(ScopeEntry::id).filter(may_be_needed).cloned().collect();
    if !objects.is_empty() {
        refuse(promise, Unreadable::kind(id.kind.clone(), failure.clone()), objects, objections);
    }
}

/// A prune deletes what nobody has named, so it needs consent to destroy data.
pub fn data_loss(scope: &Scope, stakes: &[Stake]) -> Option<Refusal> {
    if scope.context.request.prune.is_none() || scope.context.options.destroy_data {
        return None;
    }

    // The PVC of an ephemeral volume is lost with its pod at every rollout.
    let is_ephemeral = |stake: &Stake| {
        scope.entry(&stake.object).is_some_and(|entry| {
            entry.origin == Origin::Descendant && entry.object.owners.iter().any(|owner| owner.kind().parts() == POD)
        })
    };
    let losses: Vec<&Stake> = stakes.iter().filter(|stake| stake.loses_data() && !is_ephemeral(stake)).collect();
    loss(RefusalCause::PruneDestroysData, &losses, Resolution::DestroyData).or_else(|| {
        let (objects, _) = hiding(scope, |spot| spot.is_likely && spot.kind.parts() == PVC)?;
        let resolutions = vec![Resolution::RunAsAnotherUser, Resolution::KeepThem, Resolution::DestroyData];
        Some(Refusal { cause: RefusalCause::PruneDestroysData, objects, resolutions })
    })
}

fn loss(cause: RefusalCause, stakes: &[&Stake], acceptance: Resolution) -> Option<Refusal> {
    let mut resolutions = vec![Resolution::KeepThem, acceptance];
    if stakes.iter().any(|stake| stake.can_be_held()) {
        resolutions.insert(1, Resolution::HoldVolumes);
    }
    let objects: Vec<_> = stakes.iter().map(|stake| stake.object.clone()).collect();
    (!objects.is_empty()).then_some(Refusal { cause, objects, resolutions })
}

/// The deleted objects around which a list that matters has failed, and the first such list.
fn hiding<'s>(scope: &'s Scope, matters: impl Fn(&BlindSpot) -> bool) -> Option<(Vec<ObjectRef>, BlindSpot<'s>)> {
    let mut objects = Vec::new();
    let mut first = None;
    for entry in &scope.entries {
        if let Some(spot) = blind_spots::around(scope, &entry.object).into_iter().find(&matters) {
            objects.push(entry.id().clone());
            first.get_or_insert(spot);
        }
    }
    Some((objects, first?))
}

fn require_reads(scope: &Scope, promise: Promise, matters: impl Fn(&BlindSpot) -> bool, objections: &mut Objections) {
    let view = scope.context.view;
    let has_begun = scope.context.progress.has_begun;
    if let Some((objects, spot)) = hiding(scope, matters) {
        if has_begun {
            // The failure may pass. Until then, a check that is lost holds back every deletion.
            view.best_effort(Check::Promises).note(spot.kind, spot.failure.clone());
        } else {
            refuse(promise, Unreadable::kind(spot.kind.clone(), spot.failure.clone()), objects, objections);
        }
        return;
    }

    // Not even the kinds of a group that is down are known, and a namespace may contain any of them.
    let namespaces: Vec<ObjectRef> = scope.of_kind(NAMESPACE).map(|entry| entry.id().clone()).collect();
    if matches!(promise, Promise::ProtectData | Promise::Backup)
        && !has_begun
        && !namespaces.is_empty()
        && let Some(group) = view.catalog().unavailable.iter().find(|group| !scope.deletes_api_service_of(group))
    {
        let read =
            Unreadable { subject: ReadSubject::Group(group.clone()), failure: Failure::of_unavailable_group(group) };
        refuse(promise, read, namespaces, objections);
    }
}

fn refuse(promise: Promise, read: Unreadable, objects: Vec<ObjectRef>, objections: &mut Objections) {
    let mut resolutions = Vec::from_iter(read.failure.is_forbidden().then_some(Resolution::RunAsAnotherUser));
    resolutions.push(if promise == Promise::ProtectData { Resolution::AllowDataLoss } else { Resolution::KeepThem });
    objections.refuse(RefusalCause::MayHideData { promise, read }, objects, resolutions);
}
