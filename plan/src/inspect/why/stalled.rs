//! Explains a run that reached its deadline, from the steps that it was working on.

use super::cause::{Cause, Operation};
use super::findings::{Blocker, Finding, Findings};
use super::{api_server, controllers, walk};
use crate::apply::find_failing;
use crate::graph::Graph;
use crate::k8s::kinds::PV;
use crate::k8s::object::{Depth, LiveObject};
use crate::model::error::Result;
use crate::model::progress::Progress;
use crate::model::rules::Rules;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::teardown::plan::{Action, Node, Plan};

/// A node of the plan that the run was working on.
#[derive(Clone, Debug)]
pub struct StalledNode {
    pub index: usize,
    pub objection: Option<Objection>,
}

/// The last error that a node's request or hooks met.
#[derive(Clone, Debug)]
pub struct Objection {
    /// One printable line.
    pub message: String,
    /// The API server could not call an admission webhook.
    pub is_webhook_failure: bool,
}

/// Why a run did not finish.
pub fn stalled(view: &View, plan: &Plan, progress: &Progress, active: &[StalledNode]) -> Result<Vec<Finding>> {
    let nodes = &plan.nodes;
    let objects: Vec<_> = active.iter().filter_map(|stalled| live_object(view, &nodes[stalled.index])).collect();
    view.settle()?;

    let graph = walk::graph_around(view, &Rules::default(), &objects);
    let mut findings = walk::explain_terminating(&graph, &objects);

    for node in nodes {
        let times = progress.times_back(&node.object);
        if times > 1 && !matches!(node.action, Action::WithNamespace) {
            let recreated = std::slice::from_ref(&node.object);
            findings.add_all(&[], controllers::recreated_by_installers(view, recreated, |id| plan.deletes(id)));
            findings.add(&[], controllers::recreated_by_field_managers(&node.object, times));
        }
    }
    for stalled in active {
        explain_node(&graph, &mut findings, &nodes[stalled.index], stalled.objection.as_ref());
    }
    Ok(findings.into_vec())
}

fn live_object(view: &View, node: &Node) -> Option<LiveObject> {
    view.best_effort(Check::Hint).get(&node.object.id, Depth::Metadata)
}

fn explain_node(graph: &Graph, findings: &mut Findings, node: &Node, objection: Option<&Objection>) {
    match (&node.action, objection) {
        (Action::Blocked(failure), _) => api_server::explain_unreadable(graph, findings, &node.object, failure),
        (Action::Hooks(run), _) => {
            let message = objection.map(|objection| objection.message.clone());
            let failing = run.hooks.iter().find_map(|hook| find_failing(graph.view, &hook.id, true)).map(Box::new);
            let cause = Cause::HooksUnfinished { source: node.source().clone(), phase: run.id.phase, message, failing };
            findings.add(&[], Blocker::to_describe(&node.object, cause));
        }
        (_, Some(objection)) => explain_objection(graph, findings, &node.object, objection),
        (Action::Await(_), None) => explain_awaited(graph.view, findings, node),
        (_, None) => {}
    }
}

fn explain_objection(graph: &Graph, findings: &mut Findings, object: &LiveObject, objection: &Objection) {
    let before = findings.len();
    findings.add_all(&[], api_server::dead_webhooks(graph, object, Operation::Delete));

    // The webhook may have been reported for another object already, and then no finding was added just now.
    let is_explained = findings.len() > before || (objection.is_webhook_failure && !findings.is_empty());
    if !is_explained {
        let cause = Cause::DeletionRejected { message: objection.message.clone() };
        findings.add(&[], Blocker::to_describe(object, cause));
    }
}

/// Explains an object that something else should have deleted by now.
fn explain_awaited(view: &View, findings: &mut Findings, node: &Node) {
    let is_undeleted = live_object(view, node).is_some_and(|object| !object.terminating);
    if is_undeleted {
        let cause = if node.object.is(PV) { Cause::VolumeNotReclaimed } else { Cause::GarbageCollectionPending };
        findings.add(&[], Blocker::to_describe(&view.best_effort(Check::Hint).detailed(&node.object), cause));
    }
}
