//! Plans a restore: which saved objects to create, in which order, and what cannot come back.

mod candidate;
pub mod checks;
pub mod content;
pub mod managers;
mod order;
pub mod records;
pub mod repair;
mod selection;
pub mod status;
pub mod undelete;
pub mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::candidate::{Candidate, NewOwner, NewOwners};
pub use self::content::{Step, Task};
pub use self::order::{Batch, Phase, Schedule, Stage};
pub use self::selection::SkipReason;
use self::volumes::{Binding, SavedVolumes};
use crate::installers;
use crate::k8s::catalog::{Catalog, Resource};
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{API_SERVICE, CONFIG_MAP, CRD, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::backup::{BackupHeader, Loss, Treatment};
use crate::model::error::Result;
use crate::model::options::Pattern;
use crate::model::refusal::Refusal;
use crate::model::rules::Rules;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

#[derive(Clone, Debug, PartialEq)]
pub struct Skipped {
    pub id: ObjectRef,
    pub reason: SkipReason,
}

#[derive(Default)]
pub struct RestorePlan {
    pub schedule: Schedule,
    /// The saved objects that have no step.
    pub skipped: Vec<Skipped>,
    pub losses: Vec<(ObjectRef, Loss)>,
    pub owners: NewOwners,
    pub warnings: Vec<Warning>,
    pub refusals: Vec<Refusal>,
    /// Those of the releases and teardowns that the saved objects are part of.
    pub locks: BTreeSet<ObjectRef>,
}

/// With patterns in `only`, it plans for the objects that match one.
pub fn plan(view: &View, rules: &Rules, saved: &[Arc<Candidate>], only: &[Pattern]) -> Result<RestorePlan> {
    let catalog = coming_catalog(view, saved);
    let mut candidates = if only.is_empty() { saved.to_vec() } else { selection::only(view, &catalog, saved, only)? };
    candidates.extend(missing_namespaces(view, &candidates));

    let mut plan = RestorePlan { locks: records::locks(view, saved), ..RestorePlan::default() };
    let mut steps = steps(view, rules, &catalog, &candidates, &mut plan)?;
    plan.refusals = checks::refusals(view, &candidates, &steps);
    plan.owners = new_owners(view, &steps);
    plan.warnings.extend(checks::warnings_about_disks(view, &steps));
    plan.warnings.extend(checks::missing_components(view, &candidates));
    view.settle()?;

    // A volume that has been held since was saved as one whose disk is destroyed.
    let retained: BTreeSet<&ObjectRef> = steps.iter().filter_map(|step| step.binding.retained_volume()).collect();
    plan.skipped.retain(|skipped| !retained.contains(&skipped.id));
    plan.losses.retain(|(id, _)| !retained.contains(id));

    start_afresh_without_disks(&mut steps, &mut plan);
    plan.losses.sort_by_key(|(id, loss)| (loss.nature, id.clone()));
    plan.schedule = order::schedule(catalog, rules, steps);
    Ok(plan)
}

/// What a backup is known to lack, and no other has brought back.
pub fn lacking(view: &View, header: &BackupHeader, saved: &[Arc<Candidate>]) -> Vec<Skipped> {
    let is_lacking = |id: &&ObjectRef| {
        saved.iter().all(|candidate| candidate.id() != *id)
            && view.best_effort(Check::Hint).get(id, Depth::Metadata).is_none()
    };
    let lacking = header.lacks.iter().filter(is_lacking);
    lacking.map(|id| Skipped { id: id.clone(), reason: SkipReason::InOtherBackup }).collect()
}

/// Adds to the plan what has no step, and what is lost.
fn steps(
    view: &View,
    rules: &Rules,
    catalog: &Catalog,
    candidates: &[Arc<Candidate>],
    plan: &mut RestorePlan,
) -> Result<Vec<Step>> {
    let saved_volumes = SavedVolumes::among(candidates);
    let objects = candidates.iter().map(|candidate| &*candidate.object);
    let workloads: Vec<&Object> = objects.clone().filter(|object| object.workload().is_some()).collect();
    let api_services = objects.filter(|object| object.is(API_SERVICE));
    let aggregated: BTreeSet<&str> = api_services.map(|object| object.body_or_null().str("/spec/group")).collect();

    let mut steps = Vec::new();
    for candidate in candidates {
        let id = candidate.id().clone();
        // Creating fails if the name is taken, so a read that fails can overwrite nothing.
        let mut live = view.best_effort(Check::Hint).get(&id, Depth::Metadata);
        let doomed = live.take_if(|live| checks::is_doomed(view, live)).map(|live| live.uid.clone());
        let binding =
            volumes::binding(view, candidate, doomed.as_ref() == Some(&candidate.object.uid), &saved_volumes)?;
        let resource = catalog.get(&id.kind).cloned();

        let entry = &candidate.saved.entry;
        if entry.treatment == Treatment::Deleted && live.is_none() && !binding.has_its_disk() {
            let loss = entry.loss.clone().or_else(|| volumes::disk_of(candidate));
            plan.losses.extend(loss.map(|loss| (id.clone(), loss)));
        }

        if let Some(reason) = selection::reason_to_skip(rules, candidate, &workloads) {
            plan.warnings.extend(binding.warning_if_held(view, &id));
            plan.skipped.push(Skipped { id, reason });
        } else if resource.is_none() && !aggregated.contains(&*id.kind.group) {
            plan.skipped.push(Skipped { id, reason: SkipReason::KindNotServed });
        } else if live.is_none() && candidate.is_held_by_others() {
            plan.skipped.push(Skipped { id, reason: SkipReason::DeletedByLastHolder });
        } else if let Some(task) = task(view, candidate, live.as_ref()) {
            let (status, may_differ) = (status::to_restore(rules, candidate), may_differ(view, rules, candidate));
            steps.push(Step { candidate: candidate.clone(), task, resource, binding, status, doomed, may_differ });
        }
    }
    Ok(steps)
}

fn may_differ(view: &View, rules: &Rules, candidate: &Candidate) -> bool {
    let object = &candidate.object;
    // A new Secret has a new password. A new child of another kind follows from its owner.
    let follows_its_owner = !object.owners.is_empty() && !matches!(object.id.kind.parts(), SECRET | CONFIG_MAP);
    follows_its_owner
        || candidate.saved.entry.treatment != Treatment::Deleted
        || installers::recorded_in(object).is_some()
        || object.is_in_every_namespace()
        || rules.products().is_in_every_namespace(object, view.catalog())
}

/// An operator takes its PVCs and its status for proof that there is data. With an empty disk, it must have neither.
fn start_afresh_without_disks(steps: &mut Vec<Step>, plan: &mut RestorePlan) {
    let mut operated: BTreeMap<Uid, bool> = BTreeMap::new();
    for step in steps.iter().filter(|step| step.task == Task::Create && step.candidate.id().kind.is_custom()) {
        operated.insert(step.candidate.object.uid.clone(), false);
    }
    steps.retain(|step| {
        let is_empty = step.task == Task::Create && matches!(step.binding, Binding::Destroyed | Binding::Unknown);
        let mut owners = step.candidate.object.owners.iter().filter(|owner| is_empty && owner.controller == Some(true));
        let Some(has_lost_disk) = owners.next().and_then(|owner| operated.get_mut(&owner.uid)) else { return true };
        *has_lost_disk = true;
        plan.owners.remove(&step.candidate.object.uid);
        plan.skipped.push(Skipped { id: step.candidate.id().clone(), reason: SkipReason::MadeAgain });
        false
    });
    for step in steps.iter_mut().filter(|step| operated.get(&step.candidate.object.uid) == Some(&true)) {
        step.status = None;
    }
}

/// `None` means that the teardown kept the object, and that somebody else has deleted or replaced it since.
fn task(view: &View, candidate: &Candidate, live: Option<&LiveObject>) -> Option<Task> {
    let was_deleted = candidate.saved.entry.treatment == Treatment::Deleted;
    let Some(live) = live else { return was_deleted.then_some(Task::Create) };

    if candidate.is_still(live) {
        let live = view.best_effort(Check::Hint).detailed(live);
        let is_changed = !was_deleted || installers::undo_our_suspension(&live).is_some();
        return Some(if is_changed { Task::Repair } else { Task::Exists });
    }
    if live.annotations.has(content::RESTORING, &candidate.object.uid.0) {
        return Some(Task::Finish);
    }
    was_deleted.then_some(Task::Exists)
}

fn missing_namespaces(view: &View, candidates: &[Arc<Candidate>]) -> Vec<Arc<Candidate>> {
    let mut known: BTreeSet<ObjectRef> = candidates.iter().map(|candidate| candidate.id().clone()).collect();
    let mut missing = Vec::new();
    for candidate in candidates {
        let entry = &candidate.saved.entry;
        if let Some(namespace) = entry.id.containing_namespace()
            && entry.treatment == Treatment::Deleted
            && known.insert(namespace.clone())
            && view.is_absent(&namespace)
        {
            missing.push(Arc::new(Candidate::bare_namespace(&namespace, entry)));
        }
    }
    missing
}

/// The kinds that the server will serve once the backup's CRDs are back.
fn coming_catalog(view: &View, candidates: &[Arc<Candidate>]) -> Catalog {
    let mut catalog = view.catalog().clone();
    for crd in candidates.iter().filter(|candidate| candidate.object.is(CRD)) {
        if let Some(resource) = Resource::defined_by(&crd.saved.body()) {
            catalog.add(resource);
        }
    }
    catalog
}

fn new_owners(view: &View, steps: &[Step]) -> NewOwners {
    let mut owners = NewOwners::new();
    for step in steps.iter().filter(|step| step.task == Task::Create) {
        owners.insert(step.candidate.object.uid.clone(), NewOwner::Pending);
    }

    for child in steps.iter().map(|step| &step.candidate.object) {
        for owner in &child.owners {
            if !owners.contains_key(&owner.uid)
                && let Some(live) = view.best_effort(Check::Hint).get(&view.owner_id(child, owner), Depth::Metadata)
                && !live.terminating
            {
                owners.insert(owner.uid.clone(), NewOwner::Live(live.uid.clone()));
            }
        }
    }
    owners
}
