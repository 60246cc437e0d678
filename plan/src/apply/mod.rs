//! Plans an apply: what to write, in which order, what is someone else's, and what the release no longer has.

mod components;
mod failing_pods;
mod hooks;
mod input;
mod order;
mod ownership;
mod repeats;
mod sharing;
mod write;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

pub use self::components::{Component, ResolvedComponents, Use, resolve_components};
pub use self::failing_pods::find_failing;
pub use self::hooks::skipped_hook;
pub use self::input::{Item, StepManifest, digest_of, prepare};
pub use self::order::{ApplyPhase, Stage};
pub use self::ownership::{Latecomer, Ownership};
pub use self::repeats::merge_repeats;
pub use self::write::Write;
use crate::external::{self, OnDeletion};
use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::refusal::{Refusal, RefusalCause, Resolution};
use crate::model::release::ReleaseId;
use crate::model::request::{Prune, RecordEntry};
use crate::model::rules::Rules;
use crate::model::warning::Warning;
use crate::snapshot::view::View;
use crate::store::record::Record;
use crate::util::json::Lookup;

#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub adopt: bool,
    pub protect_data: bool,
    pub hold_volumes: bool,
    pub rules: Rules,
}

#[derive(Debug)]
pub struct ApplyPlan {
    pub release: ReleaseId,
    pub writes: Vec<Write>,
    pub prune: Prune,
    /// Members that are neither written nor pruned, because the input has them as hooks that are skipped.
    pub skipped_members: Vec<RecordEntry>,
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<Warning>,
}

pub fn plan(
    view: &View,
    release: &ReleaseId,
    items: &[Item],
    uses: &BTreeSet<Name>,
    choices: &Choices,
) -> Result<ApplyPlan> {
    // Every read is asked for before any error is returned, so that they all take one round trip.
    let previous = Record::read(view, release);
    let live: Vec<_> = items.iter().map(|item| item.live(view)).collect();
    view.settle()?;
    let previous = previous?;
    let live = live.into_iter().collect::<Result<Vec<_>>>()?;

    let input = Arc::new(items.iter().map(|item| item.id.clone()).collect());
    let mut prune = Prune { release: release.clone(), members: Vec::new(), dropped: BTreeSet::new(), input };
    let mut recorded = HashSet::new();
    if let Some(record) = &previous {
        prune.members = dropped_members(record, items, &live);
        prune.dropped = record.head.uses.difference(uses).cloned().collect();
        recorded = record.entries.iter().filter_map(|entry| entry.uid.as_ref()).collect();
    }

    let decided = ownership::decide(view, release, items, &live, &recorded, choices);
    let mut plan = ApplyPlan {
        release: release.clone(),
        writes: decided.writes,
        prune,
        skipped_members: Vec::new(),
        refusals: decided.refusals,
        warnings: Vec::new(),
    };
    sharing::check(view, &choices.rules, &mut plan);
    if choices.protect_data || choices.hold_volumes {
        plan.refusals.extend(destructive_updates(view, choices, &plan)?);
    }
    Ok(plan)
}

/// An object can stop standing for its external resource, as a Service does when it is no longer a load balancer.
fn destructive_updates(view: &View, choices: &Choices, plan: &ApplyPlan) -> Result<Option<Refusal>> {
    let rules = &choices.rules;
    let mut objects = Vec::new();
    for write in plan.writes.iter().filter(|write| write.live().is_some()) {
        let id = write.id();
        let Some(live) = view.require(id, Depth::for_planning(&id.kind))? else { continue };
        let is_at_stake =
            external::footprint(view, rules, &live).is_some_and(|found| found.on_deletion == OnDeletion::Destroyed);
        let is_given_up = || {
            write.as_applied(&plan.release).is_some_and(|applied| external::footprint(view, rules, &applied).is_none())
        };
        if (choices.protect_data && is_at_stake && is_given_up()) || deletes_claims(write, &live) {
            objects.push(id.clone());
        }
    }

    let mut resolutions = vec![Resolution::UndoChange];
    resolutions.extend(choices.protect_data.then_some(Resolution::AllowDataLoss));
    Ok((!objects.is_empty()).then_some(Refusal { cause: RefusalCause::UpdateDestroys, objects, resolutions }))
}

/// Whether this scales down a StatefulSet that deletes the PVCs of the replicas that it loses.
fn deletes_claims(write: &Write, live: &Object) -> bool {
    let Some(pods) = live.workload().filter(|pods| !pods.claim_templates.is_empty()) else { return false };
    let body = write.item.body();
    let replicas = body.at("/spec/replicas").as_i64();
    body.str("/spec/persistentVolumeClaimRetentionPolicy/whenScaled") == "Delete"
        && replicas.is_some()
        && replicas < pods.replicas
}

/// The recorded members that the input no longer has.
fn dropped_members(record: &Record, items: &[Item], live: &[Option<LiveObject>]) -> Vec<RecordEntry> {
    let wanted: HashSet<&ObjectRef> = items.iter().map(|item| &item.id).collect();
    // One object can be served under two groups, so a UID that is kept is never pruned under its old name.
    let wanted_uids: HashSet<&Uid> = live.iter().flatten().map(|object| &object.uid).collect();

    let mut dropped = Vec::new();
    for entry in &record.entries {
        let has_wanted_uid = entry.uid.as_ref().is_some_and(|uid| wanted_uids.contains(uid));
        if !wanted.contains(&entry.id) && !has_wanted_uid {
            dropped.push(entry.clone());
        }
    }
    dropped
}
