//! Orderings that come from how installers work: their objects, hooks and records.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::{Edge, Layout, before, is_configuration};
use crate::graph::controllers::{Controller, Permission};
use crate::graph::edge::Need;
use crate::graph::relationships::is_caller;
use crate::installers::{self, Installer};
use crate::k8s::kinds::NAMESPACE;
use crate::model::inventory::{HookPhase, MemberRole};
use crate::model::origin::Origin;
use crate::model::target::Source;
use crate::teardown::edit::Edit;
use crate::teardown::plan::{Action, Node};

/// How likely a workload is to be an installer's controller. The fields count in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likelihood {
    writes: bool,
    is_labelled_as_the_installer: bool,
    names_the_kind: bool,
}

fn likelihood(controller: &Controller, installer: &Installer) -> Likelihood {
    Likelihood {
        writes: controller.writes(),
        is_labelled_as_the_installer: controller.workload.labels.has("app.kubernetes.io/part-of", installer.product),
        names_the_kind: controller.permission == Permission::WritesByName,
    }
}

pub(super) fn controllers(layout: &Layout) -> Vec<Edge> {
    let controllers = &layout.scope.context.graph.controllers;
    let mut support = BTreeMap::new();
    let mut edges = Vec::new();
    for (index, node) in layout.objects().filter(|(_, node)| node.object.id.kind.is_custom()) {
        let Some(installer) = installers::of_object(&node.object) else { continue };
        let candidates = controllers.of(&node.object.id);
        let Some(best) = candidates.iter().map(|candidate| likelihood(candidate, installer)).max() else { continue };

        let mut then = Vec::new();
        let mut namespaces = BTreeSet::new();
        for controller in candidates.iter().filter(|candidate| likelihood(candidate, installer) == best) {
            then.extend(layout.standing_for(&controller.workload));
            then.extend(layout.needed_to_run(&controller.workload));
            namespaces.insert(controller.workload.id.ns());
        }
        for namespace in namespaces {
            let key = (installer.id(), namespace.to_owned());
            let needed = support.entry(key).or_insert_with(|| controller_support(layout, installer, namespace));
            then.extend(needed.iter());
        }
        edges.push(layout.outlived_by(index, then));
    }
    edges
}

/// What an installer's controller needs in its namespace without naming it, and what that needs in turn.
fn controller_support(layout: &Layout, installer: &Installer, namespace: &str) -> Vec<usize> {
    let mut support = Vec::new();
    for (index, node) in layout.objects() {
        let object = &node.object;
        if object.id.ns() == namespace
            && !layout.is_installer_object(index)
            && installer.is_needed_by_controller(object)
        {
            support.push(index);
            support.extend(layout.needed_by(index, &[Need::Pod, Need::Mount]));
        }
    }
    support
}

pub(super) fn kept_before_installer(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (index, node) in layout.nodes.iter().enumerate() {
        if node.edits().iter().any(|edit| matches!(edit, Edit::RemoveMark { .. })) {
            edges.push(before([index], layout.find_installer_object(node.source())));
        }
    }
    edges
}

pub(super) fn hooks(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (index, node) in layout.nodes.iter().enumerate() {
        let Action::Hooks(run) = &node.action else { continue };
        let mut earlier = Vec::new();
        let mut later = Vec::new();
        for other in layout.installation(node.source()).into_iter().filter(|other| *other != index) {
            if run.id.phase == HookPhase::PreDelete || outlives_post_delete_hooks(&layout.nodes[other]) {
                later.push(other);
            } else {
                earlier.push(other);
            }
        }
        later.extend(run.hooks.iter().filter_map(|hook| layout.find(&hook.id.containing_namespace()?)));

        edges.push(before([index], later));
        edges.push(before(earlier, [index]));
    }
    edges
}

/// A hook may use what its installation does not list, such as a Secret that somebody made by hand.
pub(super) fn hook_namespaces(layout: &Layout) -> Vec<Edge> {
    let mut pre_delete: BTreeMap<&str, Edge> = BTreeMap::new();
    let mut post_delete: BTreeMap<&str, Edge> = BTreeMap::new();
    for (index, node) in layout.nodes.iter().enumerate() {
        let Action::Hooks(run) = &node.action else { continue };
        let edges = if run.id.phase == HookPhase::PreDelete { &mut pre_delete } else { &mut post_delete };
        let namespaces: BTreeSet<&str> = run.hooks.iter().filter_map(|hook| hook.id.namespace.as_deref()).collect();
        for namespace in namespaces {
            edges.entry(namespace).or_insert_with(|| before([], [])).first.push(index);
        }
    }

    for (index, node) in layout.objects() {
        let namespace = node.object.id.ns();
        if let Some(edge) = pre_delete.get_mut(namespace) {
            edge.then.extend(layout.with_top_owners([index]));
        }
        if let Some(edge) = post_delete.get_mut(namespace)
            && node.origin == Origin::Contents
            && is_configuration(&node.object)
        {
            edge.then.push(index);
        }
    }
    pre_delete.into_values().chain(post_delete.into_values()).collect()
}

/// What Helm itself would still have in place while its post-delete hooks run.
fn outlives_post_delete_hooks(node: &Node) -> bool {
    matches!(node.root.role, Some(MemberRole::HookLeftover | MemberRole::LeftCrd | MemberRole::Record))
}

/// The nodes of one installation of another installer, by the part that they play.
struct Parts {
    members: Vec<usize>,
    /// The oldest first.
    records: Vec<usize>,
    controller_owned_records: Vec<usize>,
    installer_object: Option<usize>,
}

fn parts_of_installations(layout: &Layout) -> Vec<Parts> {
    let mut all = Vec::new();
    for source in layout.scope.inventories.keys() {
        if !matches!(source, Source::Named(_) | Source::InstallerObject(_)) {
            continue;
        }
        let own = layout.by_source.get(source).map_or(&[][..], Vec::as_slice);
        let with_role =
            |role| own.iter().copied().filter(|index| layout.role(*index) == Some(role)).collect::<Vec<_>>();
        let records = with_role(MemberRole::Record);
        let controller_owned_records = with_role(MemberRole::ControllerOwnedRecord);
        let installer_object = layout.find_installer_object(source);

        let mut members = layout.installation(source);
        members.retain(|index| {
            Some(*index) != installer_object && !records.contains(index) && !controller_owned_records.contains(index)
        });
        all.push(Parts { members, records, controller_owned_records, installer_object });
    }
    all
}

pub(super) fn records(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for parts in parts_of_installations(layout) {
        edges.push(before(parts.members, parts.records.clone()));
        // The newest record is the one that counts, so an interrupted run must still find it.
        if let Some((newest, older)) = parts.records.split_last() {
            edges.push(before(older.iter().copied(), [*newest]));
        }
        edges.push(before(parts.installer_object, parts.controller_owned_records));
    }
    edges
}

pub(super) fn installer_objects(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for parts in parts_of_installations(layout) {
        edges.push(before([parts.members, parts.records].concat(), parts.installer_object));
    }
    edges
}

pub(super) fn unreadable(layout: &Layout) -> Vec<Edge> {
    let is_blocked = |index: &usize| matches!(layout.nodes[*index].action, Action::Blocked(_));
    let mut edges = Vec::new();
    for nodes in layout.by_source.values().filter(|nodes| nodes.iter().any(is_blocked)) {
        let (blocked, rest): (Vec<usize>, Vec<usize>) = nodes.iter().copied().partition(is_blocked);
        edges.push(before(blocked, rest));
    }
    edges
}

/// What runs, and what is being finalized, may read anything that was installed with it.
pub(super) fn remainder(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for nodes in layout.by_source.values() {
        let mut active = Vec::new();
        let mut passive = Vec::new();
        for &index in nodes {
            if layout.is_hook(index) || layout.is_installer_object(index) || layout.is_namespace(index) {
                continue;
            }
            let node = &layout.nodes[index];
            if node.object.workload().is_some() || node.object.needs_finalizing() {
                active.push(index);
            } else if can_wait(node) {
                passive.push(index);
            }
        }
        active.retain(|index| layout.role(*index) != Some(MemberRole::ControllerOwnedRecord));
        edges.push(before(active, passive));
    }
    edges
}

/// What the API server calls must not outlive its workload, and what follows another object has its place already.
fn can_wait(node: &Node) -> bool {
    let is_called = is_caller(&node.object.id.kind);
    let follows_another = matches!(
        node.origin,
        Origin::Descendant | Origin::Companion | Origin::MadeFor | Origin::TemplatePvc | Origin::Reclaimed
    );
    !is_called && !follows_another
}

/// Some delete hooks can be run only by an installer's controller, which does so while its object terminates.
pub(super) fn controller_hooks(layout: &Layout) -> Vec<Edge> {
    if layout.scope.context.options.no_hooks {
        return Vec::new();
    }

    let mut edges = Vec::new();
    for (source, inventory) in &layout.scope.inventories {
        let Some(index) = layout.find_installer_object(source) else { continue };
        let object = &layout.nodes[index].object;
        let finalization = installers::Finalization::of(object);
        let has_pre_delete = finalization.runs_hooks(HookPhase::PreDelete);
        if !has_pre_delete && !finalization.runs_hooks(HookPhase::PostDelete) {
            continue;
        }

        // The hooks are not known before they run. They are expected in the namespaces of the members.
        let namespaces: BTreeSet<&str> = inventory.members.iter().map(|member| member.id.ns()).collect();
        let mut later = if has_pre_delete { layout.installation(source) } else { Vec::new() };
        for (other, node) in layout.objects() {
            let id = &node.object.id;
            let is_their_namespace = id.is(NAMESPACE) && namespaces.contains(&*id.name);
            let is_beside_them = id.namespace.is_some() && namespaces.contains(id.ns());
            let may_be_needed = if has_pre_delete {
                // Other installations have an order of their own.
                node.origin == Origin::Contents && installers::of_object(&node.object).is_none()
            } else {
                installers::is_post_delete_hook(&node.object)
            };
            if is_their_namespace || (is_beside_them && may_be_needed) {
                later.push(other);
            }
        }

        later.retain(|other| *other != index && layout.nodes[*other].is_deletion());
        edges.push(before([index], later));

        if finalization.needs_cascade() {
            edges.push(before(detachments_in(layout, source), [index]));
        }
    }
    edges
}

/// What is kept has to be detached from its owners before a cascade deletes those.
fn detachments_in(layout: &Layout, source: &Source) -> Vec<usize> {
    let nodes = layout.nodes;
    (0..nodes.len()).filter(|index| nodes[*index].source() == source && nodes[*index].detaches()).collect()
}
