//! Walks from each terminating object to the objects that it waits for, and looks for causes on the way.

use std::collections::HashSet;

use super::cause::{Cause, Operation};
use super::control_plane::{self, FOREGROUND_DELETION, ORPHAN};
use super::findings::{Blocker, Findings, extend_chain};
use super::{api_server, controllers};
use crate::graph::edge::Need;
use crate::graph::relationships::is_class;
use crate::graph::{Effort, Graph, Use};
use crate::k8s::identity::{ObjectRef, Uid, Within};
use crate::k8s::kinds::{CRD, NAMESPACE, NODE, POD, PV, PVC};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::rules::Rules;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{Failure, Incomplete};
use crate::snapshot::view::View;

const LONGEST_CHAIN: usize = 32;
/// Each dry run costs a request, and a call to every webhook that matches.
const MOST_DRY_RUNS: usize = 20;

/// If the caller may not read the whole cluster, controllers are looked for in the namespaces of `objects`.
pub(super) fn graph_around<'v>(view: &'v View<'v>, rules: &Rules, objects: &[LiveObject]) -> Graph<'v> {
    let namespaces = objects.iter().filter_map(|object| object.id.related_namespace().cloned());
    Graph::new(view, rules, namespaces.collect(), Effort::Everything)
}

/// Explains those of `objects` that are terminating.
pub(super) fn explain_terminating<'v>(graph: &Graph<'v>, objects: &[LiveObject]) -> Findings<'v> {
    walk(graph, objects).findings
}

/// Like [`explain_terminating`], but also sends the removal of finalizers as a dry run.
pub(super) fn explain_with_dry_runs<'v>(graph: &Graph<'v>, objects: &[LiveObject]) -> Result<Findings<'v>, Incomplete> {
    let view = graph.view;
    let Walk { mut findings, mut finalizing, .. } = walk(graph, objects);
    finalizing.retain(|candidate| api_server::is_safe_to_dry_run(view, &candidate.object));
    // Until every read has an answer, an object can seem safe that is not.
    view.settle()?;

    let before = findings.len();
    for Finalizing { waiting, object } in finalizing.iter().take(MOST_DRY_RUNS) {
        if let Some(blocker) = api_server::finalizer_removal(view, object) {
            findings.add(waiting, blocker);
        }
    }
    // What the server has said is worth more than what was inferred.
    findings.promote_from(before);
    Ok(findings)
}

fn walk<'c, 'v>(graph: &'c Graph<'v>, objects: &[LiveObject]) -> Walk<'c, 'v> {
    let mut terminating: Vec<_> = objects.iter().filter(|object| object.terminating).collect();
    terminating.sort_by_key(|object| outermost_first(object));

    let mut walk = Walk { graph, visited: HashSet::new(), findings: Findings::new(graph.view), finalizing: Vec::new() };
    for object in terminating {
        walk.visit(&[], object);
    }
    walk
}

/// Each object is visited once, so a chain is whole only if the objects that wait for others come first.
fn outermost_first(object: &Object) -> [bool; 7] {
    [
        !object.is(NAMESPACE),
        !object.is(CRD),
        !object.has_finalizer(FOREGROUND_DELETION),
        !is_class(&object.id.kind),
        !object.is(PV),
        !object.is(PVC),
        !object.owners.is_empty(),
    ]
}

/// In every method, `waiting` is the chain of objects that wait for the given one, outermost first.
struct Walk<'c, 'v> {
    graph: &'c Graph<'v>,
    visited: HashSet<Uid>,
    findings: Findings<'v>,
    finalizing: Vec<Finalizing>,
}

/// An object that waits for a finalizer, and for no webhook that is known to be down.
struct Finalizing {
    waiting: Vec<ObjectRef>,
    object: LiveObject,
}

impl Walk<'_, '_> {
    fn visit(&mut self, waiting: &[ObjectRef], object: &LiveObject) {
        if waiting.len() > LONGEST_CHAIN || !self.visited.insert(object.uid.clone()) {
            return;
        }
        if !object.terminating {
            self.findings.add_all(waiting, api_server::dead_webhooks(self.graph, object, Operation::Delete));
            return;
        }

        let view = self.graph.view;
        let object = &self.read_details(object);
        match object.id.kind.parts() {
            NAMESPACE => self.visit_namespace(waiting, object),
            CRD => self.visit_crd(waiting, object),
            PVC => self.visit_pvc(waiting, object),
            PV => {
                // Nobody removes the finalizers of a bound volume, so they are not a cause of their own.
                if let Some(pvc) = control_plane::live_pvc(view, object) {
                    self.visit_bound_volume(waiting, object, &pvc);
                    return;
                }
            }
            POD => {
                if let Some(blocker) = control_plane::waiting_for_kubelet(self.graph, object) {
                    self.findings.add(waiting, blocker);
                }
            }
            _ => {}
        }
        self.visit_finalizers(waiting, object);
    }

    fn read_details(&self, object: &LiveObject) -> LiveObject {
        let view = self.graph.view;
        if object.is(NAMESPACE) {
            // Planning reads only a Namespace's metadata, but its spec and conditions matter here.
            return view.best_effort(Check::Hint).get(&object.id, Depth::Full).unwrap_or_else(|| object.clone());
        }
        view.best_effort(Check::Hint).detailed(object)
    }

    fn visit_finalizers(&mut self, waiting: &[ObjectRef], object: &LiveObject) {
        if object.has_finalizer(FOREGROUND_DELETION) {
            self.visit_children(waiting, object);
        }
        if object.has_finalizer(ORPHAN) {
            self.findings.add(waiting, Blocker::to_describe(object, Cause::OrphaningPending));
        }
        // The control plane removes its own finalizers with the same update, which admission may block too.
        if api_server::removable_finalizers(object).next().is_some() {
            let dead_webhooks = api_server::dead_webhooks(self.graph, object, Operation::RemoveFinalizer);
            if dead_webhooks.is_empty() {
                self.finalizing.push(Finalizing { waiting: waiting.to_vec(), object: object.clone() });
            }
            self.findings.add_all(waiting, dead_webhooks);
        }
        if object.needs_finalizing() {
            self.visit_controller_finalizers(waiting, object);
        }
    }

    fn visit_controller_finalizers(&mut self, waiting: &[ObjectRef], object: &LiveObject) {
        let before = self.findings.len();
        if is_class(&object.id.kind) {
            self.visit_class(waiting, object);
        } else if object.is(NODE) {
            self.visit_drain(waiting, object);
        } else {
            self.visit_machine(waiting, object);
        }

        let is_explained = self.findings.len() > before;
        let blocker = controllers::not_removed(self.graph, object);
        if !is_explained || !blocker.is_slow_controller() {
            self.findings.add(waiting, blocker);
        }
    }

    fn visit_class(&mut self, waiting: &[ObjectRef], class: &LiveObject) {
        let mut users: Vec<LiveObject> = self
            .graph
            .users(class, |user| !user.is(PV))
            .found
            .into_iter()
            .filter(|found| !found.link.is_guess)
            .map(|found| found.user)
            .collect();
        users.dedup_by(|a, b| a.uid == b.uid);
        if let Some(blocker) = control_plane::class_in_use(class, &users) {
            self.findings.add(waiting, blocker);
        }

        let chain = extend_chain(waiting, &class.id);
        for user in users.iter().filter(|user| user.terminating) {
            self.visit(&chain, user);
        }
    }

    fn visit_machine(&mut self, waiting: &[ObjectRef], machine: &LiveObject) {
        let chain = extend_chain(waiting, &machine.id);
        for node in control_plane::draining_nodes(self.graph.view, machine) {
            if node.terminating {
                self.visit(&chain, &node);
            } else {
                self.visit_drain(&chain, &node);
            }
        }
    }

    fn visit_drain(&mut self, waiting: &[ObjectRef], node: &LiveObject) {
        let view = self.graph.view;
        let chain = extend_chain(waiting, &node.id);
        for pod in control_plane::pods_to_evict(view, node) {
            if pod.terminating {
                self.visit(&chain, &pod);
            } else if let Some(blocker) = control_plane::blocked_eviction(view, &pod) {
                self.findings.add(&chain, blocker);
            }
        }
    }

    fn visit_namespace(&mut self, waiting: &[ObjectRef], namespace: &LiveObject) {
        let view = self.graph.view;
        let before = self.findings.len();

        let mut has_forbidden_kinds = false;
        for resource in view.catalog().searchable().filter(|resource| resource.namespaced) {
            match view.search(&resource.kind, Within::Namespace(&namespace.id.name)) {
                Ok(()) => {}
                Err(Failure::Forbidden(_)) => has_forbidden_kinds = true,
                Err(failure) => {
                    let blocker = api_server::failed_read(self.graph, namespace, &resource.crd_name(), &failure);
                    self.findings.add(waiting, blocker);
                }
            }
        }

        let chain = extend_chain(waiting, &namespace.id);
        let mut contents = self.graph.contents(&namespace.id.name);
        contents.sort_by_key(|object| (!object.has_finalizer(FOREGROUND_DELETION), !object.is(PVC)));
        for object in contents {
            self.visit(&chain, object);
        }
        self.findings.add_all(&chain, api_server::unavailable(self.graph, None));

        let is_explained = self.findings.len() > before;
        if let Some(blocker) = control_plane::spec_finalizers(namespace) {
            self.findings.add(waiting, blocker);
        } else if has_forbidden_kinds
            && !is_explained
            && let Some(blocker) = control_plane::hidden_contents(namespace)
        {
            self.findings.add(waiting, blocker);
        }
    }

    fn visit_crd(&mut self, waiting: &[ObjectRef], crd: &LiveObject) {
        let view = self.graph.view;
        let Some(resource) = view.catalog().by_plural(&crd.id.name) else { return };

        match view.list(resource.kind.clone(), Within::Cluster, Depth::Metadata) {
            Ok(instances) => {
                let chain = extend_chain(waiting, &crd.id);
                for instance in &instances {
                    self.visit(&chain, instance);
                }
            }
            Err(failure) => {
                self.findings.add(waiting, api_server::failed_read(self.graph, crd, &crd.id.name, &failure));
            }
        }
    }

    fn visit_pvc(&mut self, waiting: &[ObjectRef], pvc: &LiveObject) {
        let view = self.graph.view;
        for Use { user: pod, .. } in self.graph.users_by(pvc, |need| need == Need::Mount, |user| user.is(POD)).found {
            if pod.terminating {
                self.visit(&extend_chain(waiting, &pvc.id), &pod);
            } else {
                self.findings.add(waiting, control_plane::pvc_in_use(view, pvc, &pod));
            }
        }
    }

    fn visit_bound_volume(&mut self, waiting: &[ObjectRef], volume: &LiveObject, pvc: &LiveObject) {
        if pvc.terminating {
            self.visit(&extend_chain(waiting, &volume.id), pvc);
        } else {
            self.findings.add(waiting, control_plane::still_bound(volume, pvc));
        }
    }

    fn visit_children(&mut self, waiting: &[ObjectRef], owner: &LiveObject) {
        let before = self.findings.len();
        let children = self.blocking_children(owner);
        let has_visited_child = children.iter().any(|child| self.visited.contains(&child.uid));

        let chain = extend_chain(waiting, &owner.id);
        for child in &children {
            self.visit(&chain, child);
        }

        let is_explained = has_visited_child || self.findings.len() > before;
        if let Some(blocker) = control_plane::undeleted_child(owner, &children) {
            self.findings.add(waiting, blocker);
        } else if !is_explained {
            self.findings.add(waiting, control_plane::foreground_pending(owner));
        }
    }

    fn blocking_children(&self, owner: &Object) -> Vec<LiveObject> {
        let view = self.graph.view;
        for resource in view.catalog().searchable() {
            // A namespaced object cannot own a cluster-scoped one.
            if resource.namespaced || owner.id.namespace.is_none() {
                // The children among the other kinds are still worth showing if one kind cannot be listed.
                view.search(&resource.kind, owner.id.surroundings()).ok();
            }
        }

        let children = self.graph.children(&owner.uid).into_iter();
        children.filter(|child| control_plane::blocks_deletion(child, owner)).cloned().collect()
    }
}
