//! Lists the metadata of everything that could be a descendant, or could share a namespace with the scope.

use foldhash::HashMap;

use super::state::Scope;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, Name, Within};
use crate::k8s::kinds::{CONFIG_MAP, NAMESPACE, POD, REPLICA_SET, SECRET, SERVICE_ACCOUNT, WORKLOADS};
use crate::k8s::object::{Depth, LiveObject};
use crate::model::error::Result;
use crate::snapshot::best_effort::Check;
use crate::snapshot::coalesce::WORTH_A_LIST;
use crate::snapshot::read::{Access, Failure};
use crate::teardown::context::PlanContext;

/// With more pods than this for each of our workloads, most of them are somebody else's.
const PODS_PER_WORKLOAD: usize = 5;

pub(super) fn list_reach(scope: &mut Scope) {
    let view = scope.context.view;
    if scope.reach.everywhere || !scope.reach.namespaces.is_empty() {
        for group in &view.catalog().unavailable {
            view.best_effort(Check::Search).note_unavailable_group(group);
        }
    }

    for resource in view.catalog().searchable() {
        for (namespace, failure) in list_kind(scope, resource) {
            view.best_effort(Check::Search).note(&resource.kind, failure.clone());
            scope.unsearched.entry(namespace).or_default().insert(resource.kind.clone(), failure);
        }
    }
}

/// Returns each failure with the namespace that it leaves unsearched.
fn list_kind(scope: &Scope, resource: &Resource) -> Vec<(Option<Name>, Failure)> {
    let view = scope.context.view;
    let reach = &scope.reach;
    let mut failures = Vec::new();

    // A cluster has few objects of most kinds, but it can have very many of these.
    let is_numerous = matches!(resource.kind.parts(), POD | REPLICA_SET | SECRET | CONFIG_MAP);
    let most_single_lists = if is_numerous { WORTH_A_LIST } else { 1 };
    // The search for users lists the custom kinds in the whole cluster anyway.
    let may_use_from_afar =
        resource.kind.is_custom() && !reach.namespaces.is_empty() && view.allows(Access::Everything);
    let one_list_is_cheaper = resource.namespaced && (reach.namespaces.len() > most_single_lists || may_use_from_afar);
    if reach.everywhere || one_list_is_cheaper {
        match view.search(&resource.kind, Within::Cluster) {
            Ok(()) => return failures,
            Err(failure) if reach.everywhere => failures.push((None, failure)),
            Err(_) => {}
        }
    }
    if resource.namespaced {
        for namespace in &reach.namespaces {
            if let Err(failure) = view.search(&resource.kind, Within::Namespace(namespace)) {
                failures.push((Some(namespace.clone()), failure));
            }
        }
    }
    failures
}

/// Asks early for what later stages will read, going by a sample of the members. It decides nothing.
///
/// Each read that first comes up later costs a round trip, and another attempt over every member.
pub(super) fn read_ahead(scope: &mut Scope) -> Result<()> {
    let context = scope.context;
    let samples = sample_members(scope);
    list_reach(scope);

    let members = context.targets.iter().flat_map(|inventory| &inventory.members);
    let workloads = members.filter(|member| WORKLOADS.contains(&member.id.kind.parts())).count();
    if workloads > 0 && !context.progress.has_begun {
        context.graph.controllers.rbac();
    }
    context.view.settle()?;

    for sample in &samples {
        read_ahead_for(context, sample);
    }
    if samples.iter().any(|sample| sample.workload().is_some()) {
        read_children_whole(context, workloads);
    }
    Ok(context.view.settle()?)
}

/// Enough members of each kind and namespace that the reads for them are coalesced into a list.
fn sample_members(scope: &mut Scope) -> Vec<LiveObject> {
    let view = scope.context.view;
    let mut counts: HashMap<_, usize> = HashMap::default();
    let mut samples = Vec::new();
    for member in scope.context.targets.iter().flat_map(|inventory| &inventory.members) {
        let count = counts.entry((&member.id.kind, &member.id.namespace)).or_default();
        *count += 1;
        if *count <= WORTH_A_LIST || member.id.is(NAMESPACE) {
            let id = view.catalog().normalize(&member.id, "");
            samples.extend(view.best_effort(Check::Hint).get(&id, Depth::for_planning(&id.kind)));
            scope.reach.widen_to(&id);
            if let Some(namespace) = id.containing_namespace() {
                view.best_effort(Check::Hint).get(&namespace, Depth::Metadata);
            }
        }
    }
    samples
}

fn read_ahead_for(context: &PlanContext, sample: &LiveObject) {
    if sample.id.kind.is_custom() {
        context.graph.controllers.of(&sample.id);
    }
    if sample.is(SERVICE_ACCOUNT) {
        context.view.caller();
    }
    if sample.workload().is_some() {
        context.graph.needs(sample);
        context.view.is_being_deleted(sample);
    }
    context.graph.users(sample, |_| false);
}

/// Where most pods are somebody else's, ours are read one by one later, once they are known.
fn read_children_whole(context: &PlanContext, workloads: usize) {
    for kind in [POD, REPLICA_SET].map(GroupKind::from) {
        if context.view.seen_of(&kind).nth(workloads * PODS_PER_WORKLOAD).is_some() {
            continue;
        }
        for object in context.view.seen_of(&kind) {
            context.view.best_effort(Check::Hint).detailed(object);
        }
    }
}
