//! Who acts on what, and who needs what, as RBAC and the objects' own fields show it.

use std::collections::BTreeMap;

use crate::analysis::controllers::Permission;
use crate::analysis::names::NameIndex;
use crate::analysis::rbac;
use crate::analysis::webhooks;
use crate::external;
use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::k8s::kinds::{NODE, POD, PV};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::inventory::MemberRole;
use crate::model::origin::Origin;
use crate::snapshot::best_effort::Check;
use crate::teardown::order::layout::Layout;
use crate::teardown::order::{Edge, before};
use crate::teardown::plan::{Node, Until};

pub(super) fn named_controllers(layout: &Layout) -> Vec<Edge> {
    controllers(layout, &[Permission::WritesByName])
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
        for controller in layout.scope.context.controllers.of(&layout.object(objects[0]).id).iter() {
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
        let mut needs = layout.find_all(&layout.scope.context.controllers.needs(&node.object));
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
    if !webhooks::is_webhook(&webhook.object) || webhook.origin == Origin::Member {
        return false;
    }
    layout.scope.context.controllers.of(&webhook.object.id).iter().any(|writer| writer.workload.id == workload.id)
}

fn workloads_behind(layout: &Layout, service: &ObjectRef) -> Vec<LiveObject> {
    webhooks::workloads_behind(&layout.scope.context.controllers, service)
}

pub(super) fn rewritten_webhooks(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (index, node) in layout.objects() {
        for call in webhooks::calls(&node.object) {
            let workloads = workloads_behind(layout, &call.service);
            let writers = workloads.iter().filter(|workload| rewrites(layout, workload, node));
            for writer in writers {
                let mut edge = before(layout.find(&writer.id), [index]);
                // The kubelet's last deletion of a pod goes through the webhook, which by then has nobody to answer.
                if writer.is(POD) {
                    edge.until = Some(Until::Accepted);
                }
                edges.push(edge);
            }
        }
    }
    edges
}

pub(super) fn called_services(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (index, node) in layout.objects() {
        for call in webhooks::calls(&node.object) {
            let mut then = Vec::from_iter(layout.find(&call.service));
            for workload in workloads_behind(layout, &call.service) {
                if !rewrites(layout, &workload, node) {
                    then.extend(layout.standing_for(&workload));
                }
            }
            edges.push(layout.outlived_by(index, then));
        }
    }
    edges
}

pub(super) fn references(layout: &Layout) -> Vec<Edge> {
    let context = layout.scope.context;
    let objects = (0..layout.nodes.len()).filter(|index| !layout.is_hook(*index));
    let names = NameIndex::new(objects.map(|index| &layout.object(index).id));

    let mut edges = Vec::new();
    for (index, node) in layout.objects().filter(|(_, node)| node.object.body().is_some()) {
        let mut then: Vec<usize> = names.named_by(&node.object).into_iter().filter_map(|id| layout.find(id)).collect();
        if let Some(resource) = external::of(context.view, &context.options.rules, &node.object)
            && let Some(state) = &resource.state
        {
            then.extend(layout.find(state));
        }
        // A destroy Job and its inputs can be in another namespace, where no other rule protects them.
        let working = external::deleted_by_finalizer(context.view, &context.options.rules, &node.object, &|_| false);
        then.extend(layout.find_all(&working));

        then.retain(|other| !layout.is_namespace(*other));
        edges.push(layout.outlived_by(index, then));
    }
    edges
}

pub(super) fn aggregated_roles(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (index, node) in layout.objects().filter(|(_, node)| rbac::is_aggregated(&node.object)) {
        let parts = rbac::aggregated_roles(layout.scope.context.view, &node.object);
        edges.push(layout.outlived_by(index, layout.find_all(&parts)));
    }
    edges
}
