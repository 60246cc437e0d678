//! Infers the order of a teardown. Each rule proposes edges, and the graph takes them strongest first.

mod acyclic;
mod background;
mod containment;
mod declared;
mod dependence;
mod finalizers;
mod installations;
mod layout;
mod rules;

use std::collections::BTreeMap;

use self::acyclic::{Acyclic, Skipped};
use self::layout::{Edge, Layout};
use self::rules::{Gate, IfOverridden};
pub use self::rules::{RULES, Rule};
use super::actions::Actions;
use super::plan::{Node, Ordering, QUIET_PERIOD};
use super::scope::Scope;
use crate::k8s::kinds::{CRD, NAMESPACE};
use crate::model::origin::Origin;
use crate::model::warning::{OrderedPair, Warning};

pub(super) struct Order {
    pub orderings: Vec<Ordering>,
    /// For each node, whether it waits for a quiet period and a fresh look.
    pub gated: Vec<bool>,
    pub warnings: Vec<Warning>,
}

pub(super) fn infer(scope: &Scope, actions: &Actions) -> Order {
    let layout = Layout::new(scope, actions);
    let mut graph = Acyclic::new(actions.nodes.len());
    for rules_of_one_rank in RULES.chunk_by(|a, b| a.reason.rank == b.reason.rank) {
        let mut batch = Vec::new();
        for rule in rules_of_one_rank {
            batch.extend((rule.edges)(&layout).into_iter().map(|edge| ordering(rule, edge)));
        }
        graph.add(batch);
    }

    let warnings = overridden(&layout, &graph.skipped);
    let gated = gated(&layout, &graph.orderings);
    Order { orderings: graph.orderings, gated, warnings }
}

fn ordering(rule: &'static Rule, edge: Edge) -> Ordering {
    let until = edge.until.unwrap_or(rule.until);
    Ordering { first: edge.first, then: edge.then, reason: &rule.reason, detail: edge.detail, until }
}

fn gated(layout: &Layout, orderings: &[Ordering]) -> Vec<bool> {
    let nodes = layout.nodes;
    let mut gated: Vec<bool> = nodes.iter().map(needs_a_fresh_look).collect();
    // The garbage collector deletes data with its owner, and no precondition shows us that the data has been marked.
    for (index, node) in nodes.iter().enumerate() {
        if node.origin == Origin::Descendant && !node.notes.is_empty() {
            for owner in layout.ancestors(index) {
                gated[owner] = true;
            }
        }
    }

    for ordering in orderings {
        let needs_quiet_period = match Rule::of(ordering.reason).gate {
            Gate::Never => false,
            Gate::AfterActiveController => {
                ordering.first.iter().any(|first| nodes[*first].quiet_period >= QUIET_PERIOD)
            }
            Gate::Always => true,
        };
        if needs_quiet_period {
            for then in &ordering.then {
                gated[*then] = true;
            }
        }
    }
    gated
}

/// A namespace or CRD deletes in bulk, so it is searched once more just before. A PVC deletes a disk by a policy that
/// is on another object. A detachment must not race with a reconcile that puts the owner reference back.
fn needs_a_fresh_look(node: &Node) -> bool {
    let is_bound_pvc = node.object.as_pvc().is_some_and(|pvc| pvc.volume().is_some());
    node.object.is(NAMESPACE) || node.object.is(CRD) || is_bound_pvc || node.detaches()
}

/// Warns of the orderings that a stronger rule has overridden, where that may matter.
fn overridden(layout: &Layout, skipped: &[Skipped]) -> Vec<Warning> {
    let mut by_reason: BTreeMap<(u8, &'static str), Vec<OrderedPair>> = BTreeMap::new();
    for skipped in skipped {
        for then in worth_a_warning(layout, skipped) {
            let pair =
                OrderedPair { first: layout.object(skipped.first).id.clone(), then: layout.object(then).id.clone() };
            by_reason.entry((skipped.reason.rank, skipped.reason.text)).or_default().push(pair);
        }
    }
    by_reason.into_iter().map(|((_, reason), pairs)| Warning::OrderOverridden { reason, pairs }).collect()
}

fn worth_a_warning(layout: &Layout, skipped: &Skipped) -> Vec<usize> {
    let policy = Rule::of(skipped.reason).if_overridden;
    let is_by_design =
        policy == IfOverridden::WarnExceptForInstallerObjects && layout.is_installer_object(skipped.first);
    if policy == IfOverridden::Silent || is_by_design || layout.is_hook(skipped.first) {
        return Vec::new();
    }

    let mut then = skipped.then.clone();
    then.retain(|other| *other != skipped.first && !layout.is_hook(*other));

    let first = &layout.nodes[skipped.first];
    let risks_a_finalizer = policy == IfOverridden::WarnOfAnyFinalizer && first.object.needs_finalizing();
    if !risks_a_finalizer {
        // Within one tree of owners, the order follows the owner references, which surprises nobody.
        let ancestors = layout.ancestors(skipped.first);
        then.retain(|other| layout.nodes[*other].root.id != first.root.id && !ancestors.contains(other));
    }
    then
}
