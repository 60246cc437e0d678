//! What Kubernetes itself would delete, or hang on, if the order were wrong.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::layout::{Edge, Layout, before};
use crate::graph::edge::Need;
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::{
    API_SERVICE, CRD, CSI_DRIVER, DAEMON_SET, DATA, NAMESPACE, POD, STATEFUL_SET, VOLUME_ATTACHMENT,
};
use crate::k8s::object::Object;
use crate::k8s::propagation::Propagation;
use crate::k8s::storage;
use crate::model::origin::Origin;
use crate::model::target::Source;
use crate::teardown::plan::{Action, Until};

pub(super) fn kept_before_owners(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (index, node) in layout.nodes.iter().enumerate() {
        if node.origin == Origin::Kept {
            edges.push(before([index], layout.with_top_owners(layout.owners[index].iter().copied())));
        }
    }

    // A hook replaces the object that an earlier run of it has left, which may be such an owner.
    let all = 0..layout.nodes.len();
    edges.push(before(
        all.clone().filter(|index| layout.nodes[*index].detaches()),
        all.filter(|index| layout.is_hook(*index)),
    ));
    edges
}

/// An operator's finalizer may delete a PVC that it does not own, so nothing at all is deleted before the holds.
pub(super) fn holds_first(layout: &Layout) -> Vec<Edge> {
    let acted_on =
        (0..layout.nodes.len()).filter(|index| !matches!(layout.nodes[*index].action, Action::WithNamespace));
    let (holds, others): (Vec<usize>, Vec<usize>) = acted_on.partition(|index| layout.nodes[*index].holds_volume());
    if holds.is_empty() { Vec::new() } else { vec![before(holds, others)] }
}

pub(super) fn owners_before_descendants(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (index, node) in layout.nodes.iter().enumerate() {
        match node.origin {
            Origin::Descendant if !would_lose_its_controller(layout, index) => {
                edges.extend(after_owners(layout, index))
            }
            Origin::Companion | Origin::MadeFor => edges.push(before(layout.find(&node.root.id), [index])),
            _ => {}
        }
    }
    edges
}

pub(super) fn owners_before_members(layout: &Layout) -> Vec<Edge> {
    let members = layout.objects().filter(|(_, node)| !matches!(node.origin, Origin::Descendant | Origin::Kept));
    members.flat_map(|(index, _)| after_owners(layout, index)).collect()
}

fn after_owners(layout: &Layout, child: usize) -> Vec<Edge> {
    let mut edges = Vec::new();
    for &owner in &layout.owners[child] {
        let mut edge = before([owner], [child]);
        // An owner in foreground deletion waits for its children, so they cannot wait for it to be gone.
        let node = &layout.nodes[owner];
        if node.propagation == Propagation::Foreground || node.object.has_finalizer("foregroundDeletion") {
            edge.until = Some(Until::Accepted);
        }
        edges.push(edge);
    }
    edges
}

/// A child whose controller is deleted with its own owners has to be deleted before those, unless it then comes back.
fn would_lose_its_controller(layout: &Layout, child: usize) -> bool {
    let context = layout.scope.context;
    let node = &layout.nodes[child];
    if !node.object.needs_finalizing() || node.is_late || context.progress.times_back(&node.object) > 0 {
        return false;
    }

    let ancestors = layout.ancestors(child);
    let is_deleted_with_ancestors = |workload: &ObjectRef| {
        layout.with_top_owners(layout.find(workload)).iter().any(|index| ancestors.contains(index))
    };
    let controllers = context.graph.controllers.named(&node.object.id);
    !controllers.is_empty() && controllers.iter().all(|controller| is_deleted_with_ancestors(&controller.workload.id))
}

pub(super) fn instances(layout: &Layout) -> Vec<Edge> {
    let mut by_kind: BTreeMap<&GroupKind, Vec<usize>> = BTreeMap::new();
    for (index, node) in layout.objects() {
        if node.object.id.kind.is_custom() {
            by_kind.entry(&node.object.id.kind).or_default().push(index);
        }
        // An operator may stop working when its kind is no longer served.
        if node.origin == Origin::MadeFor {
            by_kind.entry(&node.root.id.kind).or_default().push(index);
        }
    }

    let definitions = [layout.of_kind(CRD), layout.of_kind(API_SERVICE)].concat();
    let mut edges = Vec::new();
    for (kind, instances) in by_kind {
        let own = definitions.iter().copied().filter(|index| defines(layout, layout.object(*index), kind));
        edges.extend(layout.before_their_needs(instances.iter().copied(), &[Need::Definition]));
        edges.push(before(instances, layout.with_top_owners(own)));
    }
    edges
}

/// A CRD is named `PLURAL.GROUP`, and an APIService `VERSION.GROUP`.
fn defines(layout: &Layout, definition: &Object, kind: &GroupKind) -> bool {
    let name = &definition.id.name;
    if name.split_once('.').is_none_or(|(_, group)| *group != *kind.group) {
        return false;
    }
    // While a kind is not served its plural is unknown, so every CRD of its group counts.
    let served = layout.scope.context.view.catalog().get(kind);
    definition.is(API_SERVICE) || served.is_none_or(|resource| resource.crd_name() == **name)
}

pub(super) fn contents(layout: &Layout) -> Vec<Edge> {
    let namespaces = layout.of_kind(NAMESPACE);
    if namespaces.is_empty() {
        return Vec::new();
    }
    let mut by_namespace: HashMap<&str, Vec<usize>> = HashMap::default();
    for (index, node) in layout.objects() {
        by_namespace.entry(node.object.id.ns()).or_default().push(index);
    }

    let mut edges = Vec::new();
    for namespace in namespaces {
        let contents = by_namespace.remove(&*layout.object(namespace).id.name).unwrap_or_default();
        edges.push(before(contents, layout.with_top_owners([namespace])));
    }
    edges
}

pub(super) fn api_services(layout: &Layout) -> Vec<Edge> {
    vec![before(layout.of_kind(API_SERVICE), layout.of_kind(NAMESPACE))]
}

pub(super) fn mounts(layout: &Layout) -> Vec<Edge> {
    let mut edges = layout.before_their_needs(layout.of_kind(POD), &[Need::Mount]);
    // A StatefulSet may be between two pods, and would make its PVC again for the next one.
    for (index, node) in layout.objects().filter(|(_, node)| node.origin == Origin::TemplatePvc) {
        let set = layout.find(&node.root.id).filter(|set| layout.object(*set).is(STATEFUL_SET));
        edges.extend(set.map(|set| before([set], [index])));
    }

    for attachment in layout.of_kind(VOLUME_ATTACHMENT) {
        let users = layout.scope.context.graph.attached_for(&layout.nodes[attachment].object);
        edges.push(before(users.iter().filter_map(|user| layout.find(&user.id)), [attachment]));
    }
    edges
}

pub(super) fn storage(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (index, node) in layout.objects() {
        let mut then = layout.needed_by(index, &[Need::Storage]);
        // The node plugin that unmounts has no permissions to be recognised by, so each DaemonSet of the driver counts.
        let driver = then.iter().find(|needed| layout.object(**needed).is(CSI_DRIVER));
        if let Some(driver) = driver.filter(|_| DATA.contains(&node.object.id.kind.parts())) {
            let installed_with_it = &layout.by_source[layout.nodes[*driver].source()];
            then.extend(installed_with_it.iter().filter(|index| layout.object(**index).is(DAEMON_SET)));
        }
        if !then.is_empty() {
            edges.push(layout.outlived_by(index, then));
        }
        edges.extend(storage::claimant(&node.object).map(|claim| before(layout.find(&claim), [index])));
    }
    edges
}

pub(super) fn record_namespaces(layout: &Layout) -> Vec<Edge> {
    let mut by_namespace: BTreeMap<usize, Vec<Source>> = BTreeMap::new();
    for release in &layout.scope.releases {
        let id = ObjectRef::cluster_scoped(NAMESPACE, &release.namespace);
        if let Some(namespace) = layout.find(&id).filter(|_| layout.scope.deletes(&id)) {
            by_namespace.entry(namespace).or_default().push(Source::Release(release.clone()));
        }
    }

    if by_namespace.is_empty() {
        return Vec::new();
    }

    let mut by_source: BTreeMap<&Source, Vec<usize>> = BTreeMap::new();
    let candidates: BTreeSet<usize> =
        all_but_own_permissions(layout).filter(|index| !by_namespace.contains_key(index)).collect();
    for index in &candidates {
        by_source.entry(layout.nodes[*index].source()).or_default().push(*index);
    }

    let mut edges = Vec::new();
    for (namespace, releases) in &by_namespace {
        let mut theirs: BTreeSet<usize> = releases.iter().flat_map(|release| layout.installation(release)).collect();
        theirs.extend(releases.iter().filter_map(|release| by_source.get(release)).flatten());
        let earlier = theirs.into_iter().filter(|index| candidates.contains(index));
        let (namespaces, others): (Vec<usize>, Vec<usize>) = earlier.partition(|index| layout.is_namespace(*index));

        edges.push(before(others, [*namespace]));
        // Namespaces take seconds each to finish, and the journal remembers them.
        edges.push(Edge { until: Some(Until::Accepted), ..before(namespaces, [*namespace]) });
    }
    edges
}

pub(super) fn own_permissions(layout: &Layout) -> Vec<Edge> {
    let permissions: Vec<usize> = layout.own_permissions.iter().filter_map(|id| layout.find(id)).collect();
    if permissions.is_empty() {
        return Vec::new();
    }
    vec![before(all_but_own_permissions(layout), permissions)]
}

/// Every node that the run itself acts on or waits for, except the caller's permissions.
fn all_but_own_permissions(layout: &Layout) -> impl Iterator<Item = usize> {
    (0..layout.nodes.len()).filter(|index| {
        let node = &layout.nodes[*index];
        !matches!(node.action, Action::WithNamespace) && !layout.own_permissions.contains(&node.object.id)
    })
}
