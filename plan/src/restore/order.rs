//! The order of a restore. It is an apply's, changed so that no controller and no webhook gets ahead of it.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use foldhash::HashMap;
use serde_json::Value;

use super::content::{Step, Task};
use crate::apply::{self, ApplyPhase};
use crate::graph::{Effort, Graph};
use crate::installers;
use crate::k8s::catalog::Catalog;
use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::kinds::{ADMISSION, CONFIG_MAP, MUTATING_WEBHOOK, NAMESPACE, POD, PV, PVC, SECRET, SERVICE_ACCOUNT};
use crate::k8s::object::Object;
use crate::k8s::workload::Provides;
use crate::model::rules::Rules;
use crate::snapshot::{Snapshot, view};
use crate::util::graph::{self, Precedence};
use crate::util::json::Lookup;

/// The order within a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Foundations,
    /// What a controller would make anew if it came first: a password, a PVC.
    State,
    Configuration,
    /// Custom resources that get their status back before their operator runs.
    AheadOfOperator,
    /// The workloads that an injector needs, and the pods that have their sidecars already.
    AheadOfInjectors,
    /// The webhooks that change the pods which restored workloads are going to start.
    Injectors,
    Workloads,
    ApiServices,
    CustomResources,
    /// The saved objects have been admitted once. They must not be changed twice, or be judged by a younger policy.
    Webhooks,
    /// An installer's object would install its members from their source, and not as they were.
    Installers,
}

/// Objects that are created side by side.
pub struct Batch {
    pub phase: Phase,
    pub steps: Vec<Step>,
    /// The workloads that its webhooks call, and that were ready.
    pub backends: BTreeSet<ObjectRef>,
}

/// Batches that are created in turn. Then the stage has to be ready.
pub type Stage = Vec<Batch>;

#[derive(Default)]
pub struct Schedule {
    /// Namespaces, CRDs, the state that no installer lists, and whatever has to be ahead of the workloads.
    pub first: Stage,
    /// Sequences of stages that run side by side. An installation that declares an order has one to itself, since its
    /// steps say nothing about what it needs from another.
    pub lanes: Vec<Vec<Stage>>,
    pub last: Stage,
}

impl Schedule {
    pub fn batches(&self) -> impl Iterator<Item = &Batch> {
        [&self.first].into_iter().chain(self.lanes.iter().flatten()).chain([&self.last]).flatten()
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.batches().flat_map(|batch| &batch.steps)
    }
}

impl Phase {
    fn of(object: &Object) -> Self {
        if installers::of_object(object).is_some() && object.id.kind.is_custom() {
            return Self::Installers;
        }
        // The control plane deletes a token whose ServiceAccount does not exist.
        let is_token = object.annotations.get("kubernetes.io/service-account.name").is_some();
        match ApplyPhase::of(&object.id.kind) {
            _ if &*object.id.kind.group == ADMISSION => Self::Webhooks,
            ApplyPhase::Foundations => Self::Foundations,
            ApplyPhase::Configuration => match object.id.kind.parts() {
                SECRET if is_token => Self::Workloads,
                SECRET | CONFIG_MAP | SERVICE_ACCOUNT | PV | PVC => Self::State,
                _ => Self::Configuration,
            },
            ApplyPhase::Workloads => Self::Workloads,
            ApplyPhase::Interceptors => Self::ApiServices,
            ApplyPhase::CustomResources => Self::CustomResources,
        }
    }
}

/// Where a step is in the order.
struct Placed {
    step: Step,
    /// The positions of the steps that it needs.
    needs: Vec<usize>,
    /// Its kind's controller is to be created too, and the server can store it without that.
    can_precede_operator: bool,
    backends: Vec<ObjectRef>,
    is_first: bool,
    stage: apply::Stage,
    phase: Phase,
    /// How many steps of its phase come before it, one after another.
    rank: usize,
}

impl Placed {
    fn object(&self) -> &Object {
        &self.step.candidate.object
    }
}

pub(super) fn schedule(catalog: Catalog, rules: &Rules, steps: Vec<Step>) -> Schedule {
    let mut all = relate(catalog, rules, steps);
    follow_declared_order(&mut all);
    bring_forward_status(&mut all);
    bring_forward_injectors(rules, &mut all);
    rank(&mut all);

    let (first, rest): (Vec<_>, Vec<_>) = all.into_iter().partition(|placed| placed.is_first);
    let (mut last, rest): (Vec<_>, Vec<_>) = rest.into_iter().partition(|placed| placed.phase == Phase::Installers);
    let mut unordered = Vec::new();
    let mut lanes = Vec::new();
    for installation in grouped::<Name>(rest, |placed| placed.step.candidate.saved.entry.installation.clone()) {
        if installation.iter().all(|placed| placed.stage == installation[0].stage) {
            unordered.extend(installation);
        } else {
            lanes.push(grouped(installation, |placed| placed.stage).map(batches).collect());
        }
    }
    last.extend(unordered.extract_if(.., |placed| placed.phase == Phase::Webhooks));
    lanes.insert(0, vec![batches(unordered)]);
    Schedule { first: batches(first), lanes, last: batches(last) }
}

fn batches(stage: Vec<Placed>) -> Stage {
    let batch = |all: Vec<Placed>| Batch {
        phase: all[0].phase,
        backends: all.iter().flat_map(|placed| placed.backends.clone()).collect(),
        steps: all.into_iter().map(|placed| placed.step).collect(),
    };
    grouped(stage, |placed| (placed.phase, placed.rank)).map(batch).collect()
}

fn grouped<K: Ord>(all: Vec<Placed>, key: impl Fn(&Placed) -> K) -> impl Iterator<Item = Vec<Placed>> {
    let mut groups: BTreeMap<K, Vec<Placed>> = BTreeMap::new();
    for placed in all {
        groups.entry(key(&placed)).or_default().push(placed);
    }
    groups.into_values()
}

/// Asks the graph of the saved objects, as if they were a cluster of their own.
fn relate(catalog: Catalog, rules: &Rules, steps: Vec<Step>) -> Vec<Placed> {
    let objects = steps.iter().map(|step| step.candidate.object.clone());
    let positions: HashMap<ObjectRef, usize> = objects.clone().map(|object| object.id.clone()).zip(0..).collect();
    let is_created: Vec<bool> = steps.iter().map(|step| step.task == Task::Create).collect();
    let ready: BTreeSet<ObjectRef> =
        steps.iter().filter(|step| step.candidate.was_ready).map(|step| step.candidate.id().clone()).collect();

    let mut all = Vec::new();
    view::attempt(&Snapshot::of(catalog, objects), |view| {
        let graph = Graph::new(view, rules, BTreeSet::new(), Effort::Everything);
        for step in steps {
            let (object, entry) = (step.candidate.object.clone(), &step.candidate.saved.entry);
            let needed: Vec<ObjectRef> =
                graph.needs(&object).into_iter().filter(|link| !link.is_guess).map(|link| link.to).collect();

            let crd = view.catalog().crd_of(&object.id.kind).and_then(|crd| view.find(&crd));
            let can_precede_operator = step.status.is_some()
                && !crd.is_some_and(|crd| crd.may_convert && !crd.managers.is_empty())
                && graph.controllers.of(&object.id).iter().any(|found| is_created[positions[&found.workload.id]]);

            let phase = Phase::of(&object);
            let mut backends = Vec::new();
            for call in object.calls().iter().filter(|_| phase == Phase::Webhooks) {
                let namespace = Name::from(&*call.service.namespace);
                let nearby = graph.controllers.workloads_in(&namespace);
                // A Service may have no selector.
                let is_called =
                    |id: &&ObjectRef| needed.contains(id) || !nearby.iter().any(|other| needed.contains(&other.id));
                backends.extend(
                    nearby
                        .iter()
                        .map(|workload| &workload.id)
                        .filter(is_called)
                        .filter(|id| ready.contains(id))
                        .cloned(),
                );
            }

            let declares_order = step.candidate.policy.step.or(step.candidate.policy.wave).is_some();
            let is_generated = !entry.is_member && (!declares_order || entry.has_owners);
            all.push(Placed {
                needs: needed.iter().chain(&backends).filter_map(|id| positions.get(id).copied()).collect(),
                can_precede_operator,
                backends,
                is_first: phase == Phase::Foundations || (phase == Phase::State && is_generated),
                stage: apply::Stage { position: entry.position, depth: 0 },
                phase,
                rank: 0,
                step,
            });
        }
    });
    all
}

fn follow_declared_order(all: &mut [Placed]) {
    let positions: HashMap<&ObjectRef, usize> = all.iter().map(|placed| &placed.object().id).zip(0..).collect();
    let mut pairs = Vec::new();
    for (index, placed) in all.iter().enumerate() {
        let needed = placed.step.candidate.policy.depends_on.iter().filter_map(|id| positions.get(id));
        pairs.extend(needed.map(|needed| Pair { first: *needed, then: index }));
    }
    let depths = depths(all.len(), &pairs);
    for (placed, depth) in all.iter_mut().zip(depths) {
        placed.stage.depth = depth;
    }
}

/// An operator that starts must find its resources' status. A declared order comes first, though.
fn bring_forward_status(all: &mut [Placed]) {
    let is_free = |placed: &Placed| placed.can_precede_operator && placed.stage == apply::Stage::default();
    let chosen = (0..all.len()).filter(|index| is_free(&all[*index])).collect();
    bring_forward(all, chosen, |placed| match placed.phase {
        Phase::CustomResources => Some(Phase::AheadOfOperator),
        phase => Some(phase).filter(|phase| *phase < Phase::AheadOfOperator),
    });
}

/// A pod is injected only when it is created, and a workload creates its pods as soon as it is back.
fn bring_forward_injectors(rules: &Rules, all: &mut [Placed]) {
    let mut chosen: Vec<usize> = (0..all.len()).filter(|index| injects_others(all, &all[*index])).collect();
    if chosen.is_empty() {
        return;
    }
    let is_ahead = |object: &Object| {
        object.is(POD) || object.workload().is_some_and(|pods| rules.products().provided_by(pods) != Provides::Nothing)
    };
    chosen.extend((0..all.len()).filter(|index| is_ahead(all[*index].object())));
    bring_forward(all, chosen, |placed| match placed.phase {
        Phase::Webhooks => Some(Phase::Injectors),
        Phase::Workloads => Some(Phase::AheadOfInjectors),
        phase => Some(phase).filter(|phase| *phase < Phase::AheadOfInjectors),
    });
}

/// Whether this is a webhook for new pods, and something that starts pods comes back where it looks.
fn injects_others(all: &[Placed], placed: &Placed) -> bool {
    if !placed.object().is(MUTATING_WEBHOOK) || placed.step.task != Task::Create {
        return false;
    }
    let has = |rule: &Value, field, word| rule.texts(field).any(|listed| listed == word || listed == "*");
    let is_for_new_pods = |rule: &Value| has(rule, "/resources", "pods") && has(rule, "/operations", "CREATE");
    let namespaces: HashMap<&str, &Object> = all
        .iter()
        .map(Placed::object)
        .filter(|object| object.is(NAMESPACE))
        .map(|object| (&*object.id.name, object))
        .collect();

    let mut hooks = placed.object().body_or_null().items("/webhooks").iter();
    hooks.any(|hook| {
        let is_injected = |other: &Placed| {
            let (object, home) = (other.object(), other.object().id.ns());
            // The labels of a namespace that is not in the backup are not known.
            let is_selected = namespaces.get(home).is_none_or(|namespace| {
                hook["namespaceSelector"].is_null() || namespace.labels.match_selector(&hook["namespaceSelector"])
            });
            let starts_pods = object.workload().is_some() || other.phase == Phase::CustomResources;
            starts_pods && is_selected && !home.is_empty() && home != hook.str("/clientConfig/service/namespace")
        };
        hook.items("/rules").iter().any(is_for_new_pods) && all.iter().any(is_injected)
    })
}

/// Moves steps into the first stage, with what they need. `new_phase` gives `None` for one that cannot move.
fn bring_forward(all: &mut [Placed], mut unvisited: Vec<usize>, new_phase: impl Fn(&Placed) -> Option<Phase>) {
    let mut visited = BTreeSet::new();
    while let Some(index) = unvisited.pop() {
        let placed = &mut all[index];
        if visited.insert(index)
            && let Some(phase) = new_phase(placed)
        {
            (placed.phase, placed.is_first) = (phase, true);
            unvisited.extend(&placed.needs);
        }
    }
}

/// What is named comes before what names it. A child comes before its owner, whose controller would make a new one.
fn rank(all: &mut [Placed]) {
    let positions: HashMap<&Uid, usize> = all.iter().map(|placed| &placed.object().uid).zip(0..).collect();
    let mut pairs = Vec::new();
    for (index, placed) in all.iter().enumerate() {
        let owners: Vec<usize> =
            placed.object().owners.iter().filter_map(|owner| positions.get(&owner.uid).copied()).collect();
        pairs.extend(owners.iter().map(|owner| Pair { first: index, then: *owner }));
        let needed = placed.needs.iter().filter(|needed| !owners.contains(needed));
        pairs.extend(needed.map(|needed| Pair { first: *needed, then: index }));
    }
    pairs.retain(|pair| all[pair.first].phase == all[pair.then].phase);
    let ranks = depths(all.len(), &pairs);
    for (placed, rank) in all.iter_mut().zip(ranks) {
        placed.rank = rank;
    }
}

/// Two steps, by their positions.
struct Pair {
    first: usize,
    then: usize,
}

fn depths(nodes: usize, pairs: &[Pair]) -> Vec<usize> {
    let mut precedences = Vec::new();
    for pair in pairs {
        precedences.push(Precedence { first: slice::from_ref(&pair.first), then: slice::from_ref(&pair.then) });
    }
    graph::depths(nodes, &precedences)
}
