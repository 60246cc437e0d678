//! Plans a restore: which saved objects to create, in which order, and what cannot come back.

mod candidate;
pub mod content;
pub mod managers;
mod order;
pub mod records;
pub mod repair;
mod selection;
pub mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

pub use self::candidate::{Candidate, NewOwner, NewOwners};
pub use self::content::{Step, Task};
pub use self::order::{Phase, Schedule, Stage};
pub use self::selection::SkipReason;
use self::volumes::SavedVolumes;
use crate::installers;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::{API_SERVICE, CRD};
use crate::k8s::object::{Depth, LiveObject, Object, Owner};
use crate::model::backup::{Loss, Treatment};
use crate::model::error::Result;
use crate::model::rules::Rules;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

/// Owner references may form a cycle.
const MOST_GENERATIONS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Skipped {
    pub id: ObjectRef,
    pub reason: SkipReason,
}

pub struct RestorePlan {
    pub schedule: Schedule,
    /// The saved objects that have no step.
    pub skipped: Vec<Skipped>,
    pub losses: Vec<(ObjectRef, Loss)>,
    pub owners: NewOwners,
    pub warnings: Vec<Warning>,
}

pub fn plan(view: &View, rules: &Rules, candidates: &[Arc<Candidate>]) -> Result<RestorePlan> {
    let mut candidates = candidates.to_vec();
    candidates.extend(missing_namespaces(view, &candidates));
    let kinds = ComingKinds::of(&candidates);
    let saved_volumes = SavedVolumes::among(&candidates);

    let mut steps = Vec::new();
    let mut skipped = Vec::new();
    let mut losses = Vec::new();
    let mut warnings = Vec::new();
    for candidate in candidates {
        let id = candidate.id().clone();
        // Creating fails if the name is taken, so a read that fails can overwrite nothing.
        let mut live = view.best_effort(Check::Hint).get(&id, Depth::Metadata);
        let doomed = live.take_if(|live| is_doomed(view, live, 0)).map(|live| live.uid.clone());
        let binding = volumes::binding(view, &candidate, &saved_volumes);
        let resource = view.catalog().get(&id.kind).or(kinds.defined.get(&id.kind)).cloned();

        if let Some(loss) = &candidate.saved.entry.loss
            && live.is_none()
            && !binding.has_its_disk()
        {
            losses.push((id.clone(), loss.clone()));
        }

        let is_served = resource.is_some() || kinds.aggregated.contains(&*id.kind.group);
        match selection::reason_to_skip(rules, &candidate) {
            Some(reason) => {
                warnings.extend(binding.warning_if_held(view, &id));
                skipped.push(Skipped { id, reason });
            }
            None if !is_served => skipped.push(Skipped { id, reason: SkipReason::KindNotServed }),
            None => {
                if let Some(task) = task(view, &candidate, live.as_ref()) {
                    steps.push(Step { candidate, task, resource, binding, doomed });
                }
            }
        }
    }

    let owners = new_owners(view, &steps);
    view.settle()?;
    losses.sort_by_key(|(id, loss)| (loss.nature, id.clone()));
    Ok(RestorePlan { schedule: order::schedule(steps), skipped, losses, owners, warnings })
}

/// Whether the control plane is going to delete the object: with its namespace, or once its owners are gone.
fn is_doomed(view: &View, object: &Object, depth: usize) -> bool {
    if view.is_being_deleted(object) {
        return true;
    }
    let takes_it_along = |owner: &Owner| match view.owner(object, owner) {
        Ok(Some(owner)) => !owner.has_finalizer("orphan") && is_doomed(view, &owner, depth + 1),
        Ok(None) => true,
        Err(_) => false,
    };
    depth < MOST_GENERATIONS && !object.owners.is_empty() && object.owners.iter().all(takes_it_along)
}

/// `None` means that the teardown kept the object, and that somebody else has deleted or replaced it since.
fn task(view: &View, candidate: &Candidate, live: Option<&LiveObject>) -> Option<Task> {
    let was_deleted = candidate.saved.entry.treatment == Treatment::Deleted;
    let Some(live) = live else { return was_deleted.then_some(Task::Create) };

    if live.uid == candidate.object.uid {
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

/// The kinds that the server will serve once the backup's CRDs and APIServices are back.
#[derive(Default)]
struct ComingKinds {
    defined: BTreeMap<GroupKind, Resource>,
    aggregated: BTreeSet<String>,
}

impl ComingKinds {
    fn of(candidates: &[Arc<Candidate>]) -> Self {
        let mut kinds = Self::default();
        for candidate in candidates {
            if candidate.object.is(CRD)
                && let Some(resource) = Resource::defined_by(&candidate.saved.body())
            {
                kinds.defined.insert(resource.kind.clone(), resource);
            }
            if candidate.object.is(API_SERVICE) {
                let body: Value = candidate.saved.body();
                kinds.aggregated.insert(body.str("/spec/group").to_owned());
            }
        }
        kinds
    }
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
