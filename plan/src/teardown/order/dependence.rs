//! Who acts on what, and who needs what, as RBAC and the objects' own fields show it.

use std::collections::BTreeMap;

use super::layout::{Edge, Layout, before, is_configuration};
use crate::external;
use crate::graph::controllers::Permission;
use crate::graph::edge::Need;
use crate::graph::rbac;
use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::k8s::kinds::{NODE, POD, PV, WEBHOOKS};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::inventory::MemberRole;
use crate::model::origin::Origin;
use crate::snapshot::best_effort::Check;
use crate::teardown::context::PlanContext;
use crate::teardown::plan::{Node, Until};
use crate::teardown::scope;

pub(super) fn named_controllers(layout: &Layout) -> Vec<Edge> {
    controllers(layout, &[Permission::WritesByName])
}

pub(super) fn makers(layout: &Layout) -> Vec<Edge> {
    let mut by_resource: BTreeMap<&ObjectRef, Vec<usize>> = BTreeMap::new();
    for (index, node) in layout.objects().filter(|(_, node)| node.origin == Origin::MadeFor) {
        by_resource.entry(&node.root.id).or_default().push(index);
    }

    let mut edges = Vec::new();
    for (resource, made) in by_resource {
        let operators = layout.scope.context.graph.controllers.named(resource);
        edges.push(before(made, operators.iter().flat_map(|operator| layout.standing_for(&operator.workload))));
    }
    edges
}

pub(super) fn wildcard_controllers(layout: &Layout) -> Vec<Edge> {
    controllers(layout, &[Permission::WritesByWildcard, Permission::Reads])
}

fn controllers(layout: &Layout, permissions: &[Permission]) -> Vec<Edge> {
    let controlled =
        layout.objects().filter(|(index, _)| may_need_a_controller(layout, *index)).map(|(index, _)| index);
    let (finalized, others): (Vec<usize>, Vec<usize>) =
        controlled.partition(|index| layout.object(*index).needs_finalizing());

    // Where two edges would form a cycle, the one for an object with a finalizer wins.
    let mut edges = before_controllers(layout, &finalized, permissions);
    edges.extend(before_controllers(layout, &others, permissions));
    edges
}

/// Installers' objects and the records that their controllers own have rules of their own.
fn may_need_a_controller(layout: &Layout, index: usize) -> bool {
    let object = layout.object(index);
    (object.id.kind.is_custom() || object.needs_finalizing() || object.is(PV))
        && !layout.is_installer_object(index)
        && layout.role(index) != Some(MemberRole::ControllerOwnedRecord)
}

/// One edge for each controller, from all the objects that it may act on.
fn before_controllers(layout: &Layout, objects: &[usize], permissions: &[Permission]) -> Vec<Edge> {
    let mut alike: BTreeMap<(&GroupKind, &Option<Name>), Vec<usize>> = BTreeMap::new();
    for &index in objects {
        let id = &layout.object(index).id;
        alike.entry((&id.kind, &id.namespace)).or_default().push(index);
    }

    let mut edges: BTreeMap<ObjectRef, Edge> = BTreeMap::new();
    for objects in alike.into_values() {
        for controller in layout.scope.context.graph.controllers.of(&layout.object(objects[0]).id).iter() {
            if permissions.contains(&controller.permission) {
                let new = || before([], layout.standing_for(&controller.workload));
                edges.entry(controller.workload.id.clone()).or_insert_with(new).first.extend(&objects);
            }
        }
    }
    edges.into_values().collect()
}

pub(super) fn needs(layout: &Layout) -> Vec<Edge> {
    // Reading every pod's Node is worth it only if the plan could delete one.
    let may_delete_nodes = layout.objects().any(|(_, node)| {
        let id = &node.object.id;
        id.is(NODE) || (id.kind.is_custom() && id.namespace.is_none())
    });

    let mut edges = Vec::new();
    for (index, node) in layout.objects() {
        let Some(pods) = node.object.workload() else { continue };
        let mut needs = layout.needed_by(index, &[Need::Pod, Need::Mount]);
        if may_delete_nodes && let Some(name) = &pods.node {
            needs.extend(node_and_its_owners(layout, name));
        }
        edges.push(layout.outlived_by(index, needs));
    }
    edges
}

fn node_and_its_owners(layout: &Layout, name: &str) -> Vec<usize> {
    let id = ObjectRef::cluster_scoped(NODE, name);
    let Some(node) = layout.scope.context.view.best_effort(Check::Order).get(&id, Depth::Metadata) else {
        return Vec::new();
    };
    layout.scope.owners_of(&node).filter_map(|owner| layout.find(owner.id())).chain(layout.find(&id)).collect()
}

/// Whether a workload behind a webhook would create that webhook again. Nothing does so for a member of an inventory.
fn rewrites(layout: &Layout, workload: &Object, webhook: &Node) -> bool {
    if !WEBHOOKS.contains(&webhook.object.id.kind.parts()) || webhook.origin == Origin::Member {
        return false;
    }
    layout.scope.context.graph.controllers.of(&webhook.object.id).iter().any(|writer| writer.workload.id == workload.id)
}

/// The Services and workloads that an object makes the API server call. They need not be in the plan.
fn called_by(layout: &Layout, caller: &Object) -> Vec<LiveObject> {
    if caller.calls().is_empty() {
        return Vec::new();
    }
    let graph = &layout.scope.context.graph;
    graph.needs(caller).iter().filter_map(|link| graph.view.find(&link.to)).cloned().collect()
}

pub(super) fn rewritten_webhooks(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (index, node) in layout.objects() {
        for writer in called_by(layout, &node.object).iter().filter(|called| rewrites(layout, called, node)) {
            // The kubelet's last deletion of a pod goes through the webhook, which by then has nobody to answer.
            edges.push(Edge {
                until: writer.is(POD).then_some(Until::Accepted),
                ..before(layout.find(&writer.id), [index])
            });
        }
    }
    edges
}

pub(super) fn called_services(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (index, node) in layout.objects() {
        for called in called_by(layout, &node.object).iter().filter(|called| !rewrites(layout, called, node)) {
            edges.push(layout.outlived_by(index, layout.standing_for(called)));
        }
    }
    edges
}

pub(super) fn references(layout: &Layout) -> Vec<Edge> {
    let PlanContext { view, options, .. } = layout.scope.context;
    let mut edges = Vec::new();
    for (index, node) in layout.objects().filter(|(_, node)| node.object.body().is_some()) {
        let mut then = layout.needed_by(index, &[Need::Reference]);
        then.extend(
            external::of(view, &options.rules, &node.object).and_then(|resource| layout.find(&resource.state?)),
        );
        // A destroy Job and its inputs can be in another namespace, where no other rule protects them.
        then.extend(layout.find_all(&external::deleted_by_finalizer(view, &options.rules, &node.object, &|_| false)));
        then.retain(|other| !layout.is_namespace(*other));
        if !then.is_empty() {
            edges.push(layout.outlived_by(index, then));
        }
    }
    edges
}

/// An operator puts back the certificates and keys that it has made for itself, for as long as it runs.
pub(super) fn own_writes(layout: &Layout) -> Vec<Edge> {
    let scope = layout.scope;
    let mut written: BTreeMap<(&str, Name), Vec<usize>> = BTreeMap::new();
    for (index, node) in
        layout.objects().filter(|(_, node)| matches!(node.origin, Origin::Contents | Origin::Dependent))
    {
        let object = &node.object;
        if !is_configuration(object) || object.needs_finalizing() || scope::was_made_by_somebody(scope, object) {
            continue;
        }
        for writer in scope.context.graph.controllers.of(&object.id).iter().filter(|found| found.writes()) {
            if let Some(pods) =
                writer.workload.workload().filter(|_| writer.workload.id.namespace == object.id.namespace)
            {
                written.entry((object.id.ns(), pods.service_account.clone())).or_default().push(index);
            }
        }
    }

    let mut edges: BTreeMap<_, Edge> =
        written.into_iter().map(|(account, objects)| (account, before([], objects))).collect();
    for (index, node) in layout.objects() {
        let account = node.object.workload().map(|pods| (node.object.id.ns(), pods.service_account.clone()));
        if let Some(edge) = account.and_then(|account| edges.get_mut(&account)) {
            edge.first.push(index);
        }
    }
    edges.into_values().collect()
}

pub(super) fn aggregated_roles(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (index, node) in layout.objects().filter(|(_, node)| rbac::is_aggregated(&node.object)) {
        let parts = rbac::aggregated_roles(layout.scope.context.view, &node.object);
        edges.push(layout.outlived_by(index, layout.find_all(&parts)));
    }
    edges
}
