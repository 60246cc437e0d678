//! Decides what to do to each object of a scope.

mod deletion;
mod detach;
mod hooks;
mod kept;
mod suspensions;

use std::collections::{BTreeMap, BTreeSet};

use super::plan::{Node, Poll, Suspension};
use super::scope::Scope;
use super::{blind_spots, pollers};
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::propagation::Propagation;
use crate::model::progress::{Anchor, Pin};
use crate::model::warning::Warning;

pub struct Actions {
    pub nodes: Vec<Node>,
    pub suspensions: Vec<Suspension>,
    /// The objects whose deletion may end the caller's own access.
    pub own_permissions: BTreeSet<ObjectRef>,
    /// The temporary owners that the nodes add.
    pub anchors: BTreeMap<Uid, Anchor>,
    /// The children that the nodes orphan, which no owner reference will lead to afterwards.
    pub orphan_pins: BTreeMap<Uid, Pin>,
    pub earlier_poll: Option<Poll>,
    pub warnings: Vec<Warning>,
}

pub fn plan(scope: &Scope) -> Actions {
    let own_permissions = deletion::own_permissions(scope);
    let detachments = detach::plan(scope);
    let hooks = hooks::plan(scope);

    let mut nodes = Vec::with_capacity(scope.entries.len());
    let hiding_pods = blind_spots::hiding_pods(scope);
    for entry in &scope.entries {
        let mut node = deletion::node(scope, entry, &own_permissions, &detachments.orphaning);
        let is_chosen = entry.policy.propagation.is_some() || scope.context.options.cascade.is_some();
        if hiding_pods.contains(&entry.object.uid) && node.propagation == Propagation::Background && !is_chosen {
            node.propagation = Propagation::Foreground;
        }
        nodes.push(node);
    }
    let earlier_poll = pollers::await_kept(scope, &mut nodes);
    nodes.extend(kept::nodes(scope, detachments.edits));
    nodes.extend(hooks.nodes);

    let mut warnings = Vec::new();
    if !detachments.orphaning.is_empty() {
        warnings.push(Warning::OrphansChildren { owners: detachments.orphaning.keys().cloned().collect() });
    }
    warnings.extend(hooks.skipped);

    Actions {
        nodes,
        suspensions: suspensions::plan(scope),
        own_permissions,
        anchors: detachments.anchors,
        orphan_pins: detachments.orphan_pins,
        earlier_poll,
        warnings,
    }
}
