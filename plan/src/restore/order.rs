//! The order of a restore. It is an apply's, changed so that no controller gets ahead of it.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use foldhash::HashMap;

use super::candidate::Candidate;
use super::content::Step;
use crate::apply::{self, ApplyPhase};
use crate::installers;
use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::kinds::{API_SERVICE, CONFIG_MAP, PV, PVC, SECRET, SERVICE_ACCOUNT};
use crate::util::graph::{self, Precedence};

/// The order within a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Foundations,
    /// What a controller would make anew if it came first: a password, a PVC.
    State,
    Configuration,
    Workloads,
    ApiServices,
    CustomResources,
    /// The saved objects have been admitted once, and must not be mutated twice.
    Webhooks,
    /// An installer's object would install its members from their source, and not as they were.
    Installers,
}

/// Batches that are created in turn. Then the stage has to be ready.
pub type Stage = Vec<Vec<Step>>;

#[derive(Default)]
pub struct Schedule {
    /// Namespaces, CRDs, and the state that no installer lists.
    pub first: Stage,
    /// Sequences of stages that run side by side. An installation that declares an order has one to itself, since its
    /// steps say nothing about what it needs from another.
    pub lanes: Vec<Vec<Stage>>,
    pub last: Stage,
}

impl Schedule {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        let stages = [&self.first].into_iter().chain(self.lanes.iter().flatten()).chain([&self.last]);
        stages.flatten().flatten()
    }
}

impl Phase {
    pub fn of(candidate: &Candidate) -> Self {
        let object = &candidate.object;
        if installers::of_object(object).is_some() && object.id.kind.is_custom() {
            return Self::Installers;
        }
        // The control plane deletes a token whose ServiceAccount does not exist.
        let is_token = object.annotations.get("kubernetes.io/service-account.name").is_some();
        match ApplyPhase::of(&object.id.kind) {
            ApplyPhase::Foundations => Self::Foundations,
            ApplyPhase::Configuration => match object.id.kind.parts() {
                SECRET if is_token => Self::Workloads,
                SECRET | CONFIG_MAP | SERVICE_ACCOUNT | PV | PVC => Self::State,
                _ => Self::Configuration,
            },
            ApplyPhase::Workloads => Self::Workloads,
            ApplyPhase::Interceptors if object.is(API_SERVICE) => Self::ApiServices,
            ApplyPhase::Interceptors => Self::Webhooks,
            ApplyPhase::CustomResources => Self::CustomResources,
        }
    }
}

/// Where a step is in the order.
struct Placed {
    step: Step,
    stage: apply::Stage,
    phase: Phase,
    /// How many generations of descendants it has. Children come first, or their owner's controller would make new ones.
    height: usize,
}

impl Placed {
    fn comes_first(&self) -> bool {
        let candidate = &self.step.candidate;
        let declares_order = candidate.policy.step.or(candidate.policy.wave).is_some();
        let is_generated = !candidate.saved.entry.is_member && (!declares_order || candidate.saved.entry.has_owners);
        self.phase == Phase::Foundations || (self.phase == Phase::State && is_generated)
    }
}

pub(super) fn schedule(steps: Vec<Step>) -> Schedule {
    let mut first = Vec::new();
    let mut last = Vec::new();
    let mut by_installation: BTreeMap<Name, Vec<Placed>> = BTreeMap::new();
    for placed in place(steps) {
        if placed.comes_first() {
            first.push(placed);
        } else if placed.phase == Phase::Installers {
            last.push(placed);
        } else {
            by_installation.entry(placed.step.candidate.saved.entry.installation.clone()).or_default().push(placed);
        }
    }

    let mut unordered = Vec::new();
    let mut lanes = Vec::new();
    for installation in by_installation.into_values() {
        let stages: BTreeSet<apply::Stage> = installation.iter().map(|placed| placed.stage).collect();
        if stages.len() == 1 {
            unordered.extend(installation);
        } else {
            lanes.push(grouped(installation, |placed| placed.stage).map(batches).collect());
        }
    }
    lanes.insert(0, vec![batches(unordered)]);
    Schedule { first: batches(first), lanes, last: batches(last) }
}

fn batches(stage: Vec<Placed>) -> Stage {
    let batches = grouped(stage, |placed| (placed.phase, placed.height));
    batches.map(|batch| batch.into_iter().map(|placed| placed.step).collect()).collect()
}

fn grouped<K: Ord>(all: Vec<Placed>, key: impl Fn(&Placed) -> K) -> impl Iterator<Item = Vec<Placed>> {
    let mut groups: BTreeMap<K, Vec<Placed>> = BTreeMap::new();
    for placed in all {
        groups.entry(key(&placed)).or_default().push(placed);
    }
    groups.into_values()
}

/// Two steps, by their indexes.
struct Pair {
    first: usize,
    then: usize,
}

fn place(steps: Vec<Step>) -> Vec<Placed> {
    let mut by_uid: HashMap<&Uid, usize> = HashMap::default();
    let mut by_id: HashMap<&ObjectRef, usize> = HashMap::default();
    for (index, step) in steps.iter().enumerate() {
        by_uid.insert(&step.candidate.object.uid, index);
        by_id.insert(step.candidate.id(), index);
    }

    let mut ownerships = Vec::new();
    let mut dependencies = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        let owners = step.candidate.object.owners.iter().filter_map(|owner| by_uid.get(&owner.uid));
        ownerships.extend(owners.map(|owner| Pair { first: index, then: *owner }));
        let needed = step.candidate.policy.depends_on.iter().filter_map(|id| by_id.get(id));
        dependencies.extend(needed.map(|needed| Pair { first: *needed, then: index }));
    }
    let heights = depths(steps.len(), &ownerships);
    let depths = depths(steps.len(), &dependencies);

    let mut placed = Vec::new();
    for (index, step) in steps.into_iter().enumerate() {
        let stage = apply::Stage { position: step.candidate.saved.entry.position, depth: depths[index] };
        placed.push(Placed { stage, phase: Phase::of(&step.candidate), height: heights[index], step });
    }
    placed
}

fn depths(nodes: usize, pairs: &[Pair]) -> Vec<usize> {
    let mut precedences = Vec::new();
    for pair in pairs {
        precedences.push(Precedence { first: slice::from_ref(&pair.first), then: slice::from_ref(&pair.then) });
    }
    graph::depths(nodes, &precedences)
}
