//! What a finalizer may need while it runs, although nothing names it.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::{Edge, Layout, before, is_configuration};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{JOB, POD, PVC};
use crate::model::inventory::MemberRole;
use crate::model::origin::Origin;
use crate::model::target::Source;

/// The objects that a controller has to finalize. Installers' objects and namespaces have rules of their own.
pub(super) fn finalized(layout: &Layout) -> Vec<usize> {
    let mut found = Vec::new();
    for (index, node) in layout.objects() {
        let has_own_rules = layout.is_installer_object(index)
            || layout.is_namespace(index)
            || layout.role(index) == Some(MemberRole::ControllerOwnedRecord);
        if node.object.needs_finalizing() && node.object.workload().is_none() && !has_own_rules {
            found.push(index);
        }
    }
    found
}

/// Who may have started a Job or a pod in order to clean up.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Starter<'a> {
    Controller(ObjectRef),
    /// A controller that cannot be seen is taken to work in its object's namespace.
    UnknownIn(&'a str),
}

/// Only a finalizer that is already running holds Jobs and pods back. Those that were there before it are deleted at
/// once, since the finalizer may be waiting for exactly that.
pub(super) fn cleanup_jobs(layout: &Layout) -> Vec<Edge> {
    let progress = layout.scope.context.progress;
    let candidates: Vec<usize> =
        layout.objects().map(|(index, _)| index).filter(|index| may_be_cleaning_up(layout, *index)).collect();
    if candidates.is_empty() {
        return Vec::new();
    }

    let mut edges: BTreeMap<Starter, Edge> = BTreeMap::new();
    for index in finalized(layout) {
        let object = layout.object(index);
        // A PVC waits for the pods that mount it.
        if object.is(PVC) || (!object.terminating && !progress.saw_deletion_of(&object.id)) {
            continue;
        }
        let mut starters = writers(layout, &object.id);
        if starters.is_empty() {
            starters.push(Starter::UnknownIn(object.id.ns()));
        }
        for starter in starters {
            edges.entry(starter).or_insert_with(|| before([], [])).first.push(index);
        }
    }
    if edges.is_empty() {
        return Vec::new();
    }

    for index in candidates {
        let root = &layout.nodes[index].root.id;
        let mut starters = writers(layout, root);
        if root.is(JOB) {
            starters.push(Starter::UnknownIn(root.ns()));
        }
        for starter in starters {
            if let Some(edge) = edges.get_mut(&starter) {
                edge.then.push(index);
            }
        }
    }
    edges.into_values().collect()
}

fn writers<'a>(layout: &Layout, id: &ObjectRef) -> Vec<Starter<'a>> {
    let controllers = layout.scope.context.graph.controllers.of(id);
    let writers = controllers.iter().filter(|controller| controller.writes());
    writers.map(|controller| Starter::Controller(controller.workload.id.clone())).collect()
}

/// Whether it is a Job or a pod that nothing owns, no inventory lists and no person made, or a pod of such a Job.
fn may_be_cleaning_up(layout: &Layout, index: usize) -> bool {
    let root = &layout.nodes[index].root.id;
    if !root.is(JOB) && !root.is(POD) {
        return false;
    }
    layout.with_top_owners([index]).into_iter().any(|top| {
        let node = &layout.nodes[top];
        let is_unlisted = matches!(node.origin, Origin::Contents | Origin::Dependent | Origin::Housekeeping);
        let is_made_by_hand = node.object.managers.iter().any(|manager| manager.starts_with("kubectl"));
        node.object.id == *root && is_unlisted && !is_made_by_hand
    })
}

pub(super) fn settings(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for settings in layout.scope.context.options.rules.products().settings() {
        let then = layout.objects_where(|object| settings.covers(&object.id.kind));
        if !then.is_empty() {
            let first =
                finalized(layout).into_iter().filter(|index| settings.is_needed_by(&layout.object(*index).id.kind));
            edges.push(before(first, layout.with_top_owners(then)));
        }
    }
    edges
}

/// A finalizer on a Secret, a ServiceAccount or a role mostly protects it for a custom resource that still needs it.
pub(super) fn protected_configuration(layout: &Layout) -> Vec<Edge> {
    let mut edges: BTreeMap<&Source, Edge> = BTreeMap::new();
    for index in finalized(layout) {
        let node = &layout.nodes[index];
        let edge = edges.entry(node.source()).or_insert_with(|| before([], []));
        if node.object.id.kind.is_custom() {
            edge.first.push(index);
        } else if is_configuration(&node.object) {
            edge.then.push(index);
        }
    }
    edges.into_values().collect()
}

/// A finalizer may need a server of its own installation, and its controller may need a cache that came with it.
pub(super) fn workloads(layout: &Layout) -> Vec<Edge> {
    let mut waited_for: BTreeMap<&Source, Vec<usize>> = BTreeMap::new();
    for index in finalized(layout) {
        let node = &layout.nodes[index];
        // Such a finalizer waits for the workloads to stop.
        if node.object.controller_finalizers().any(|finalizer| finalizer.contains("in-use")) {
            continue;
        }
        let mut sources = BTreeSet::from([node.source()]);
        for controller in layout.scope.context.graph.controllers.named(&node.object.id) {
            if let Some(workload) = layout.find(&controller.workload.id) {
                sources.insert(layout.nodes[workload].source());
            }
        }
        for source in sources {
            waited_for.entry(source).or_default().push(index);
        }
    }

    let mut edges = Vec::new();
    for (source, first) in waited_for {
        let Some(installed) = layout.by_source.get(source) else { continue };
        // Holding back a workload's owner is left out: custom resources often wait for each other in ways that
        // nothing shows, so they are deleted together.
        let workloads = installed.iter().copied().filter(|index| {
            layout.object(*index).workload().is_some() && layout.nodes[*index].origin != Origin::Descendant
        });
        edges.push(before(first, workloads));
    }
    edges
}
