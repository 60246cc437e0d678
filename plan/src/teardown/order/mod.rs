//! Infers the order of a teardown. Each rule proposes edges, and the graph takes them strongest first.

mod acyclic;
mod background;
mod containment;
mod controller_hooks;
mod declared;
mod dependence;
mod finalizers;
mod installations;
mod layout;
mod overridden;
mod rules;

use self::acyclic::Acyclic;
use self::layout::Layout;
use self::rules::Gate;
pub use self::rules::{RULES, Rule};
use super::actions::Actions;
use super::plan::{Node, Ordering, QUIET_PERIOD, Until};
use super::scope::Scope;
use crate::k8s::identity::Name;
use crate::k8s::kinds::{
    CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CONFIG_MAP, CRD, NAMESPACE, ROLE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT,
};
use crate::k8s::object::Object;
use crate::model::origin::Origin;
use crate::model::warning::Warning;

pub(super) struct Order {
    pub orderings: Vec<Ordering>,
    /// For each node, whether it waits for a quiet period and a fresh look.
    pub gated: Vec<bool>,
    pub warnings: Vec<Warning>,
}

/// What a rule proposes: every node of `first` comes before every node of `then`.
struct Edge {
    first: Vec<usize>,
    then: Vec<usize>,
    /// Replaces the rule's own milestone for this edge.
    until: Option<Until>,
    detail: Option<Name>,
}

fn before(first: impl IntoIterator<Item = usize>, then: impl IntoIterator<Item = usize>) -> Edge {
    Edge { first: first.into_iter().collect(), then: then.into_iter().collect(), until: None, detail: None }
}

/// Whether an object does nothing itself, and only gives settings, credentials or permissions to others.
fn is_configuration(object: &Object) -> bool {
    matches!(
        object.id.kind.parts(),
        SECRET | CONFIG_MAP | SERVICE_ACCOUNT | ROLE | ROLE_BINDING | CLUSTER_ROLE | CLUSTER_ROLE_BINDING
    )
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

    let warnings = overridden::warnings(&layout, &graph.skipped);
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
