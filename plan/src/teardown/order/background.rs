//! Workloads that serve other objects without a finalizer or a reference to show it.

use std::collections::BTreeMap;

use super::finalizers;
use super::layout::{Edge, Layout, before};
use crate::graph::rbac::READ;
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::{CRD, NAMESPACE, NODE, PV};
use crate::k8s::object::Object;
use crate::k8s::workload::Provides;
use crate::model::external_kinds::Nature;

pub(super) fn node_agents(layout: &Layout) -> Vec<Edge> {
    let products = layout.scope.context.options.rules.products();
    let mut layers: BTreeMap<Provides, Vec<usize>> = BTreeMap::new();
    for (index, node) in layout.objects() {
        if let Some(pods) = node.object.workload() {
            layers.entry(products.provided_by(pods)).or_default().push(index);
        }
    }

    let mut earlier = layers.remove(&Provides::Nothing).unwrap_or_default();
    earlier.extend(finalizers::finalized(layout));
    let mut edges = Vec::new();
    for agents in layers.into_values() {
        edges.push(before(earlier.clone(), layout.with_top_owners(agents.iter().copied())));
        earlier.extend(agents);
    }
    edges
}

/// A controller that is kept, such as DNS or a managed storage driver, may run on them too.
pub(super) fn autoscaled_nodes(layout: &Layout) -> Vec<Edge> {
    let products = layout.scope.context.options.rules.products();
    let is_node = |object: &Object| {
        // A namespaced one is a node of another cluster.
        object.id.namespace.is_none() && products.external_kind(object).is_some_and(|kind| kind.what == Nature::Node)
    };
    let nodes = layout.with_top_owners(layout.objects_where(is_node));
    if nodes.is_empty() {
        return Vec::new();
    }

    let mut earlier = finalizers::finalized(layout);
    earlier.extend(layout.of_kind(PV));
    earlier
        .retain(|index| !nodes.contains(index) && !layout.ancestors(*index).iter().any(|owner| nodes.contains(owner)));
    // What the autoscaler itself finalizes, such as a node class, waits for the nodes.
    let groups: Vec<_> = nodes.iter().map(|index| &layout.object(*index).id.kind.group).collect();
    earlier.retain(|index| !groups.contains(&&layout.object(*index).id.kind.group));
    vec![before(earlier, nodes)]
}

pub(super) fn polling_controllers(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (index, node) in layout.objects().filter(|(_, node)| !node.linger.is_zero()) {
        let mut is_watched: BTreeMap<(&GroupKind, &str), bool> = BTreeMap::new();
        let mut watched = Vec::new();
        for (other, candidate) in layout.objects().filter(|(other, _)| *other != index) {
            let id = &candidate.object.id;
            if *is_watched.entry((&id.kind, id.ns())).or_insert_with(|| watches(layout, &node.object, id)) {
                watched.push(other);
            }
        }
        edges.push(before(watched, layout.with_top_owners([index])));
    }
    edges
}

/// Whether a workload may read objects like this one. What it stands on itself does not count.
fn watches(layout: &Layout, workload: &Object, id: &ObjectRef) -> bool {
    if matches!(id.kind.parts(), NAMESPACE | CRD | NODE) {
        return false;
    }
    let context = layout.scope.context;
    let Some(pods) = workload.workload() else { return false };
    let Some(resource) = context.view.catalog().get(&id.kind) else { return false };

    for grant in context.graph.controllers.rbac().granted_to(workload.id.ns(), &pods.service_account) {
        let binding = &grant.binding.id;
        let reaches_it = binding.namespace.is_none() || binding.namespace == id.namespace;
        if reaches_it && grant.fit(context.view, resource, &READ).is_some() {
            return true;
        }
    }
    false
}
