//! The order that authors declared, reversed. Namespace objects are exempt, but their contents are not.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::layout::{Edge, Layout, before};
use crate::k8s::identity::{Name, ObjectRef};
use crate::model::inventory::{Dependency, MemberRole};
use crate::model::origin::Origin;
use crate::model::policy::{GroupRule, Position};
use crate::model::release::{ReleaseId, marked_by};
use crate::model::target::Source;
use crate::teardown::plan::Node;

/// An order between installers' objects holds for all that they installed too.
fn declared(layout: &Layout, first: &[usize], then: &[usize]) -> Edge {
    let first = layout.with_installed(first);
    let among_first: HashSet<usize> = first.iter().copied().collect();
    let mut then = layout.with_installed(then);
    then.retain(|index| !among_first.contains(index));
    before(first, then)
}

fn without_namespaces<'a>(layout: &Layout<'a, '_>) -> impl Iterator<Item = (usize, &'a Node)> {
    layout.objects().filter(|(index, _)| !layout.is_namespace(*index))
}

/// An installation's nodes together with the object that stands for it.
fn whole_installation(layout: &Layout, source: &Source) -> Vec<usize> {
    let mut nodes = layout.installation(source);
    nodes.extend(layout.find_installer_object(source));
    nodes
}

/// The objects whose steps can be compared with each other.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Sequence<'a> {
    source: &'a Source,
    /// In a namespace, the steps of different releases have nothing to do with each other.
    release: Option<ReleaseId>,
}

fn sequence_of<'a>(layout: &Layout, node: &'a Node) -> Sequence<'a> {
    let root = if matches!(node.source(), Source::Object(_)) { layout.find(&node.root.id) } else { None };
    Sequence { source: node.source(), release: root.and_then(|root| marked_by(layout.object(root)).next()) }
}

pub(super) fn steps(layout: &Layout) -> Vec<Edge> {
    let mut sequences: BTreeMap<Sequence, BTreeMap<Position, Vec<usize>>> = BTreeMap::new();
    for (index, node) in without_namespaces(layout) {
        if node.root.role.is_some_and(MemberRole::is_declared) {
            let steps = sequences.entry(sequence_of(layout, node)).or_default();
            steps.entry(node.root.policy.position()).or_default().push(index);
        }
    }

    let mut edges = Vec::new();
    for steps in sequences.values() {
        for (earlier, later) in steps.values().zip(steps.values().skip(1)) {
            edges.push(declared(layout, later, earlier));
        }
    }
    edges
}

pub(super) fn bundle_instances(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    let inventories = layout.scope.inventories.values();
    for inventory in inventories.filter(|inventory| inventory.members.is_empty() && inventory.dependencies.is_empty()) {
        for (newer, older) in inventory.includes.iter().zip(inventory.includes.iter().skip(1)) {
            edges.push(declared(layout, &whole_installation(layout, newer), &whole_installation(layout, older)));
        }
    }
    edges
}

pub(super) fn dependencies(layout: &Layout) -> Vec<Edge> {
    let mut trees: BTreeMap<&ObjectRef, Vec<usize>> = BTreeMap::new();
    for (index, node) in without_namespaces(layout).filter(|(_, node)| !node.root.policy.depends_on.is_empty()) {
        trees.entry(&node.root.id).or_default().push(index);
    }

    let mut edges = Vec::new();
    for tree in trees.values() {
        let mut needed = layout.find_all(&layout.nodes[tree[0]].root.policy.depends_on);
        needed.retain(|index| !layout.is_namespace(*index));
        edges.push(declared(layout, tree, &layout.with_top_owners(needed)));
    }
    edges
}

pub(super) fn stated_dependencies(layout: &Layout) -> Vec<Edge> {
    let dependencies: Vec<_> =
        layout.scope.inventories.values().flat_map(|inventory| &inventory.dependencies).collect();
    let mut trees: BTreeMap<&ObjectRef, Vec<usize>> = BTreeMap::new();
    for (index, node) in without_namespaces(layout).filter(|_| !dependencies.is_empty()) {
        trees.entry(&node.root.id).or_default().push(index);
    }
    let nodes_of = |part: &Source| match part {
        Source::Object(id) => trees.get(id).cloned().unwrap_or_default(),
        _ => whole_installation(layout, part),
    };

    let edge = |dependency: &Dependency| {
        declared(layout, &nodes_of(&dependency.part), &dependency.needs.iter().flat_map(nodes_of).collect::<Vec<_>>())
    };
    dependencies.into_iter().map(edge).collect()
}

pub(super) fn installation_dependencies(layout: &Layout) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (source, inventory) in &layout.scope.inventories {
        for needed in &inventory.depends_on {
            edges.push(declared(layout, &whole_installation(layout, source), &whole_installation(layout, needed)));
        }
    }
    edges
}

/// The nodes in one kapp change group, and those that are deleted before and after it.
#[derive(Default)]
struct ChangeGroup {
    before: Vec<usize>,
    members: Vec<usize>,
    after: Vec<usize>,
}

pub(super) fn change_rules(layout: &Layout) -> Vec<Edge> {
    let mut groups: BTreeMap<(&Source, &Name), ChangeGroup> = BTreeMap::new();
    for (index, node) in without_namespaces(layout) {
        for rule in &node.root.policy.groups {
            let (GroupRule::Before(name) | GroupRule::In(name) | GroupRule::After(name)) = rule;
            let group = groups.entry((node.source(), name)).or_default();
            match rule {
                GroupRule::Before(_) => group.before.push(index),
                GroupRule::In(_) => group.members.push(index),
                GroupRule::After(_) => group.after.push(index),
            }
        }
    }

    let mut edges = Vec::new();
    for ((_, name), group) in groups {
        edges.push(Edge { detail: Some(name.clone()), ..declared(layout, &group.before, &group.members) });
        edges.push(Edge { detail: Some(name.clone()), ..declared(layout, &group.members, &group.after) });
    }
    edges
}

pub(super) fn installer_last(layout: &Layout) -> Vec<Edge> {
    let is_component = |index: &usize| {
        let node = &layout.nodes[*index];
        node.root.role == Some(MemberRole::InstallerComponent) && node.origin != Origin::Kept
    };

    let mut edges = Vec::new();
    for (source, inventory) in &layout.scope.inventories {
        if inventory.members.iter().any(|member| member.role == MemberRole::InstallerComponent) {
            let (components, rest): (Vec<usize>, Vec<usize>) =
                layout.installation(source).into_iter().partition(is_component);
            edges.push(before(rest, components));
        }
    }
    edges
}
