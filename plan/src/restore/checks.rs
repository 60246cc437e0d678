//! What refuses a restore before it begins, and what shows at its end that something is not back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::candidate::Candidate;
use super::content::{RESTORED, Step, Task};
use super::volumes::Binding;
use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid, Within};
use crate::k8s::kinds::{JOB, POD, PV, PVC};
use crate::k8s::object::{Depth, Object, Owner};
use crate::k8s::storage;
use crate::model::backup::Treatment;
use crate::model::error::Result;
use crate::model::hold;
use crate::model::marks::Holder;
use crate::model::refusal::{Refusal, RefusalCause, Resolution};
use crate::model::release::ReleaseId;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::store::record::{self, Head};
use crate::util::json::Lookup;

/// Owner references may form a cycle.
const MOST_GENERATIONS: usize = 8;

/// Whether the control plane is going to delete the object: with its namespace, or once its owners are gone.
pub(super) fn is_doomed(view: &View, object: &Object) -> bool {
    is_doomed_within(view, object, MOST_GENERATIONS)
}

fn is_doomed_within(view: &View, object: &Object, generations: usize) -> bool {
    if view.is_being_deleted(object) {
        return true;
    }
    let takes_it_along = |owner: &Owner| match view.owner(object, owner) {
        Ok(Some(owner)) => !owner.has_finalizer("orphan") && is_doomed_within(view, &owner, generations - 1),
        Ok(None) => true,
        Err(_) => false,
    };
    generations > 0 && !object.owners.is_empty() && object.owners.iter().all(takes_it_along)
}

pub(super) fn refusals(view: &View, candidates: &[Arc<Candidate>], steps: &[Step]) -> Vec<Refusal> {
    let resolutions = vec![Resolution::RestorePart];
    let mut refusals = Vec::new();
    for (holder, objects) in new_records(view, candidates) {
        let is_its = |step: &Step| {
            let object = &step.candidate.object;
            installers::marking(object).contains(&holder) || installers::recorded_in(object).as_ref() == Some(&holder)
        };
        if steps.iter().any(|step| step.task == Task::Create && is_its(step)) {
            refusals.push(Refusal {
                cause: RefusalCause::InstalledAnew(holder),
                objects,
                resolutions: resolutions.clone(),
            });
        }
    }

    let is_replaced = |step: &&Step| {
        let Binding::Retained { volume, .. } = &step.binding else { return false };
        let live = view.best_effort(Check::Hint).get(step.candidate.id(), Depth::Full);
        step.task != Task::Create
            && live.is_some_and(|live| live.as_pvc().is_some_and(|pvc| pvc.volume().as_ref() != Some(volume)))
    };
    let objects: Vec<ObjectRef> = steps.iter().filter(is_replaced).map(|step| step.candidate.id().clone()).collect();
    if !objects.is_empty() {
        refusals.push(Refusal { cause: RefusalCause::PvcReplaced, objects, resolutions });
    }
    refusals
}

/// The disks that may have data, and that need the user's attention.
pub(super) fn warnings_about_disks(view: &View, steps: &[Step]) -> Vec<Warning> {
    let pvcs: BTreeMap<&ObjectRef, &Step> =
        steps.iter().map(|step| (step.candidate.id(), step)).filter(|(id, _)| id.is(PVC)).collect();
    let mut warnings = Vec::new();
    let mut endangered = Vec::new();
    for (pvc, step) in &pvcs {
        let Some(volume) = storage::bound_object(&step.candidate.object) else { continue };
        if matches!(step.binding, Binding::Retained { needs_hold: true, .. }) {
            endangered.push(volume);
        } else if step.task == Task::Create && view.get(&volume, Depth::Full).is_err() {
            warnings.push(Warning::DiskNotChecked { volume, pvc: ObjectRef::clone(pvc) });
        }
    }
    if !endangered.is_empty() {
        warnings.push(Warning::DisksStillThere(endangered));
    }

    // Another teardown may have held a disk for a PVC of the same name.
    let volumes =
        if pvcs.is_empty() { Vec::new() } else { view.best_effort(Check::Hint).list(PV, Within::Cluster, Depth::Full) };
    for volume in volumes.iter().filter(|volume| hold::is_held(volume)) {
        if let Some(pvc) = storage::claimant(volume)
            && pvcs.get(&pvc).is_some_and(|step| step.binding.retained_volume() != Some(&volume.id))
        {
            warnings.push(Warning::StillHeld { volume: volume.id.clone(), pvc });
        }
    }
    warnings
}

/// A component that had other users at the teardown is not in the backup, and may have left with them since.
pub(super) fn missing_components(view: &View, candidates: &[Arc<Candidate>]) -> Vec<Warning> {
    let heads: Vec<Head> = candidates.iter().filter_map(|candidate| Head::of(&candidate.object)).collect();
    let saved: BTreeSet<&ReleaseId> = heads.iter().map(|head| &head.release).collect();
    let mut warnings = Vec::new();
    for head in &heads {
        for component in head.components() {
            if !saved.contains(&component) && view.is_absent(&record::head_of(&component)) {
                warnings.push(Warning::ComponentMissing { release: head.release.clone(), component });
            }
        }
    }
    warnings
}

/// For each installation of the backup, its live records that are neither the saved ones nor restored copies of them.
fn new_records(view: &View, candidates: &[Arc<Candidate>]) -> BTreeMap<Holder, Vec<ObjectRef>> {
    let mut saved: BTreeMap<Holder, Vec<&Object>> = BTreeMap::new();
    for candidate in candidates.iter().filter(|candidate| candidate.saved.entry.treatment == Treatment::Deleted) {
        if let Some(holder) = installers::recorded_in(&candidate.object) {
            saved.entry(holder).or_default().push(&candidate.object);
        }
    }

    let mut found: BTreeMap<Holder, Vec<ObjectRef>> = BTreeMap::new();
    for (holder, records) in saved {
        let first = &records[0].id;
        view.best_effort(Check::Hint).search(&first.kind, first.surroundings());
        for live in view.seen_in(&first.kind, first.namespace.as_ref()) {
            let is_saved = |record: &&Object| live.uid == record.uid || live.annotations.has(RESTORED, &record.uid.0);
            if installers::recorded_in(live).as_ref() == Some(&holder)
                && !records.iter().any(is_saved)
                && !is_doomed(view, live)
            {
                found.entry(holder.clone()).or_default().push(live.id.clone());
            }
        }
    }
    found
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortfall {
    DeletedAgain,
    NotOnItsDisk,
}

/// `present` has the UID under which each step has left its object.
pub fn shortfalls(view: &View, present: &[(&Step, Uid)]) -> Result<Vec<(ObjectRef, Shortfall)>> {
    let mut found = Vec::new();
    for (step, uid) in present {
        let saved = &step.candidate.object;
        // What runs may finish and be cleared away, and an owner's controller may replace its children.
        if matches!(saved.id.kind.parts(), JOB | POD) || (!saved.owners.is_empty() && !saved.is(PVC)) {
            continue;
        }
        let depth = if step.binding.has_its_disk() { Depth::Full } else { Depth::Metadata };
        let live = view.require(&saved.id, depth)?.filter(|live| live.uid == *uid && !view.is_being_deleted(live));
        let volume = |object: &Object| object.body_or_null().text("/spec/volumeName").map(str::to_owned);
        match live {
            None => found.push((saved.id.clone(), Shortfall::DeletedAgain)),
            Some(live) if step.binding.has_its_disk() => {
                if volume(&live) != volume(saved) || live.body_or_null().str("/status/phase") == "Lost" {
                    found.push((saved.id.clone(), Shortfall::NotOnItsDisk));
                }
            }
            Some(_) => {}
        }
    }
    Ok(found)
}
