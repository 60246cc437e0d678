//! What the graph knows about an object, or about the members of an installation.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::graph::edge::Need;
use crate::graph::finalizers::Evidence;
use crate::graph::{Effort, Graph, controllers};
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::object::LiveObject;
use crate::k8s::storage;
use crate::model::error::Result;
use crate::model::keep::KeepReason;
use crate::model::marks::Holder;
use crate::model::origin::{Origin, Root};
use crate::model::progress::Progress;
use crate::model::promise::Promise;
use crate::model::refusal::{Harm, Refusal};
use crate::model::request::Request;
use crate::model::target::Source;
use crate::snapshot::best_effort::SkippedCheck;
use crate::snapshot::view::View;
use crate::store::promise;
use crate::teardown;
use crate::teardown::context::PlanContext;
use crate::teardown::plan::{Plan, Stake};
use crate::teardown::scope::{self, Effect, Harmed};

pub struct Explanation {
    pub target: Source,
    pub installed_by: Vec<Holder>,
    pub owners: Vec<ObjectRef>,
    pub used_by: Vec<Relation>,
    pub needs: Vec<Relation>,
    pub finalizers: Vec<Finalizer>,
    /// Kubernetes or a driver deletes these with it.
    pub deleted_with_it: Vec<ObjectRef>,
    pub stands_for: Vec<Stake>,
    pub promises: Vec<Promise>,
    /// What another teardown does to it, and why that one is refused if it is.
    pub fates: Vec<(ObjectRef, Fate)>,
    pub refusals: Vec<Refusal>,
    pub skipped_checks: Vec<SkippedCheck>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Relation {
    pub object: ObjectRef,
    /// The code of the relationship.
    pub code: &'static str,
    pub is_absent: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Finalizer {
    pub name: Name,
    /// They are empty if none is known.
    pub controllers: Vec<ObjectRef>,
    pub is_guess: bool,
}

pub enum Fate {
    Deleted { origin: Origin, root: Arc<Root> },
    Kept(KeepReason),
    NotReached,
}

/// `request` has the one target to explain. `teardown` is another request, whose plan is asked about it.
pub fn explain(view: &View, request: &Request, teardown: Option<(&Request, &Progress)>) -> Result<Explanation> {
    let progress = Progress::default();
    let context = PlanContext::new(view, request, &progress)?;
    let scope = scope::build(&context)?;
    let graph = Graph::new(view, &request.options.rules, scope.reach.namespaces.clone(), Effort::Everything);

    let kept =
        scope.kept.values().filter(|kept| !matches!(kept.reason, KeepReason::NotOurs(_))).map(|kept| &kept.entry);
    let members = scope.entries.iter().chain(kept).filter(|entry| entry.origin == Origin::Member);
    let subjects: Vec<LiveObject> = members.map(|entry| entry.object.clone()).collect();
    let cascade = graph.cascade_from(&subjects);
    let inside: HashSet<&ObjectRef> = subjects.iter().chain(&cascade).map(|object| &object.id).collect();

    let mut installed_by = BTreeSet::new();
    let mut owners = BTreeSet::new();
    let mut used_by = BTreeSet::new();
    let mut needs = BTreeSet::new();
    let mut finalizers = BTreeSet::new();
    for object in &subjects {
        for ancestor in with_ancestors(view, object) {
            installed_by.extend(graph.installations(&ancestor));
            owners.extend(Some(ancestor.id.clone()).filter(|id| !inside.contains(id)));
        }
        for link in graph.needs(object).into_iter().filter(|link| !inside.contains(&link.to) || subjects.len() == 1) {
            needs.insert(Relation {
                is_absent: view.is_absent(&link.to),
                object: link.to,
                code: link.relationship.code,
            });
        }
        for name in object.controller_finalizers() {
            let found = graph.finalizer_of(object, name);
            let controllers = found.iter().flat_map(|found| &found.controllers).map(|found| found.workload.id.clone());
            let is_guess = found.as_ref().is_some_and(|found| found.evidence == Evidence::Weak);
            finalizers.insert(Finalizer { name: name.clone(), controllers: controllers.collect(), is_guess });
        }
    }

    let mut stands_for = Vec::new();
    for object in subjects.iter().chain(&cascade) {
        for found in graph.users(object, |user| !inside.contains(&user.id)).found {
            // A workload speaks for its pods.
            if found.link.is(Need::Node) || !controllers::is_run_by_a_workload(&found.user) {
                used_by.insert(Relation {
                    object: found.user.id.clone(),
                    code: found.link.relationship.code,
                    is_absent: false,
                });
            }
        }
        // A volume is known by its claim.
        if !storage::claimant(object).is_some_and(|claim| inside.contains(&claim))
            && let Some(footprint) = graph.stands_for(&graph.volume_of(object).unwrap_or_else(|| object.clone()))
        {
            stands_for.push(Stake { object: object.id.clone(), uid: object.uid.clone(), footprint, held_volume: None });
        }
    }

    // An operator is used by the objects that would lose their controller with it.
    for Harmed { object, effect, .. } in &scope.harmed {
        if matches!(
            effect,
            Effect::Certain(Harm::FinalizerLosesController | Harm::StopsWorking | Harm::LosesController)
        ) {
            used_by.insert(Relation { object: object.id.clone(), code: "controller", is_absent: false });
        }
    }
    let target = context.targets.first().map_or(Source::Cluster, |inventory| inventory.source.clone());
    installed_by.retain(|holder| match holder {
        Holder::Release(release) => target.release() != Some(release),
        Holder::Installation(installation) => target != Source::Named(installation.clone()),
    });

    // Two relationships may read one field. The general one says less.
    let [used_by, needs] = [used_by, needs].map(|all| {
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|relation| (relation.object.clone(), relation.code == "reference"));
        all.dedup_by(|a, b| a.object == b.object);
        all
    });

    let plan = teardown.map(|(request, progress)| teardown::plan(view, request, progress)).transpose()?;
    Ok(Explanation {
        target,
        installed_by: installed_by.into_iter().collect(),
        owners: owners.into_iter().collect(),
        used_by,
        needs,
        finalizers: finalizers.into_iter().collect(),
        deleted_with_it: cascade.iter().map(|object| object.id.clone()).collect(),
        stands_for,
        promises: promise::open(view)
            .into_iter()
            .filter(|promise| inside.contains(&promise.object) || inside.contains(&promise.blocker))
            .collect(),
        fates: plan.as_ref().map(|plan| fates_in(plan, &subjects)).unwrap_or_default(),
        refusals: plan.map(|plan| plan.refusals).unwrap_or_default(),
        skipped_checks: view.skipped_checks(),
    })
}

fn with_ancestors(view: &View, object: &LiveObject) -> Vec<LiveObject> {
    let mut all = vec![object.clone()];
    let mut next = 0;
    while let Some(child) = all.get(next).cloned() {
        for owner in child.owners.iter().filter_map(|owner| view.owner(&child, owner).ok()?) {
            if all.iter().all(|known| known.uid != owner.uid) {
                all.push(owner);
            }
        }
        next += 1;
    }
    all
}

fn fates_in(plan: &Plan, subjects: &[LiveObject]) -> Vec<(ObjectRef, Fate)> {
    let mut fates: HashMap<&ObjectRef, Fate> = HashMap::default();
    for node in plan.nodes.iter().filter(|node| node.is_deletion()) {
        fates.insert(&node.object.id, Fate::Deleted { origin: node.origin, root: node.root.clone() });
    }
    fates.extend(plan.kept.iter().map(|kept| (&kept.id, Fate::Kept(kept.reason.clone()))));
    subjects.iter().map(|object| (object.id.clone(), fates.remove(&object.id).unwrap_or(Fate::NotReached))).collect()
}
