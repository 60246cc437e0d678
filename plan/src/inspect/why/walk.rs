//! Walks from each terminating object to the objects that it waits for, and looks for causes on the way.

use std::collections::HashSet;

use super::causes::garbage_collection::{self, FOREGROUND_DELETION, ORPHAN};
use super::causes::{
    admission, api_services, classes, drains, dry_run, finalizers, namespaces, pods, unreadable, volumes,
};
use super::context::Context;
use super::findings::{Blocker, Findings, extend_chain};
use super::{Cause, Operation};
use crate::analysis::classes::{is_class, users as class_users};
use crate::analysis::owners::OwnerIndex;
use crate::k8s::identity::Within;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{CRD, NAMESPACE, NODE, POD, PV, PVC};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{Failure, Incomplete};

const LONGEST_CHAIN: usize = 32;
/// Each dry run costs a request, and a call to every webhook that matches.
const MOST_DRY_RUNS: usize = 20;

/// Explains those of `objects` that are terminating.
pub(super) fn explain_terminating<'v>(context: &Context<'v>, objects: &[LiveObject]) -> Findings<'v> {
    walk(context, objects).findings
}

/// Like [`explain_terminating`], but also sends the removal of finalizers as a dry run.
pub(super) fn explain_with_dry_runs<'v>(
    context: &Context<'v>,
    objects: &[LiveObject],
) -> Result<Findings<'v>, Incomplete> {
    let view = context.view;
    let Walk { mut findings, mut finalizing, .. } = walk(context, objects);
    finalizing.retain(|candidate| dry_run::is_safe(view, &candidate.object));
    // Until every read has an answer, an object can seem safe that is not.
    view.settle()?;

    let before = findings.len();
    for Finalizing { waiting, object } in finalizing.iter().take(MOST_DRY_RUNS) {
        if let Some(blocker) = dry_run::finalizer_removal(view, object) {
            findings.add(waiting, blocker);
        }
    }
    // What the server has said is worth more than what was inferred.
    findings.promote_from(before);
    Ok(findings)
}

fn walk<'c, 'v>(context: &'c Context<'v>, objects: &[LiveObject]) -> Walk<'c, 'v> {
    let mut terminating: Vec<_> = objects.iter().filter(|object| object.terminating).collect();
    terminating.sort_by_key(|object| outermost_first(object));

    let mut walk = Walk {
        context,
        owners: OwnerIndex::new(context.view),
        visited: HashSet::new(),
        findings: Findings::new(context.view),
        finalizing: Vec::new(),
    };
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
    context: &'c Context<'v>,
    owners: OwnerIndex<'v>,
    visited: HashSet<Uid>,
    findings: Findings<'v>,
    finalizing: Vec<Finalizing>,
}

/// An object that waits for a controller's finalizer, and for no webhook that is known to be down.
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
            self.findings.add_all(waiting, admission::dead_webhooks(self.context, object, Operation::Delete));
            return;
        }

        let view = self.context.view;
        let object = &self.read_details(object);
        match object.id.kind.parts() {
            NAMESPACE => self.visit_namespace(waiting, object),
            CRD => self.visit_crd(waiting, object),
            PVC => self.visit_pvc(waiting, object),
            PV => {
                // Nobody removes the finalizers of a bound volume, so they are not a cause of their own.
                if let Some(pvc) = volumes::live_pvc(view, object) {
                    self.visit_bound_volume(waiting, object, &pvc);
                    return;
                }
            }
            POD => {
                if let Some(blocker) = pods::waiting_for_kubelet(view, object) {
                    self.findings.add(waiting, blocker);
                }
            }
            _ => {}
        }
        self.visit_finalizers(waiting, object);
    }

    fn read_details(&self, object: &LiveObject) -> LiveObject {
        let view = self.context.view;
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
        if object.needs_finalizing() {
            self.visit_controller_finalizers(waiting, object);
        }
    }

    fn visit_controller_finalizers(&mut self, waiting: &[ObjectRef], object: &LiveObject) {
        let dead_webhooks = admission::dead_webhooks(self.context, object, Operation::RemoveFinalizer);
        if dead_webhooks.is_empty() {
            self.finalizing.push(Finalizing { waiting: waiting.to_vec(), object: object.clone() });
        }
        self.findings.add_all(waiting, dead_webhooks);

        let before = self.findings.len();
        if is_class(&object.id.kind) {
            self.visit_class(waiting, object);
        } else if object.is(NODE) {
            self.visit_drain(waiting, object);
        } else {
            self.visit_machine(waiting, object);
        }

        let is_explained = self.findings.len() > before;
        let blocker = finalizers::not_removed(self.context, object);
        if !is_explained || !blocker.is_slow_controller() {
            self.findings.add(waiting, blocker);
        }
    }

    fn visit_class(&mut self, waiting: &[ObjectRef], class: &LiveObject) {
        let users = class_users(self.context.view, class);
        if let Some(blocker) = classes::in_use(class, &users) {
            self.findings.add(waiting, blocker);
        }

        let chain = extend_chain(waiting, &class.id);
        for user in users.iter().filter(|user| user.terminating) {
            self.visit(&chain, user);
        }
    }

    fn visit_machine(&mut self, waiting: &[ObjectRef], machine: &LiveObject) {
        let chain = extend_chain(waiting, &machine.id);
        for node in drains::draining_nodes(self.context.view, machine) {
            if node.terminating {
                self.visit(&chain, &node);
            } else {
                self.visit_drain(&chain, &node);
            }
        }
    }

    fn visit_drain(&mut self, waiting: &[ObjectRef], node: &LiveObject) {
        let view = self.context.view;
        let chain = extend_chain(waiting, &node.id);
        for pod in drains::pods_to_evict(view, node) {
            if pod.terminating {
                self.visit(&chain, &pod);
            } else if let Some(blocker) = drains::blocked_eviction(view, &pod) {
                self.findings.add(&chain, blocker);
            }
        }
    }

    fn visit_namespace(&mut self, waiting: &[ObjectRef], namespace: &LiveObject) {
        let view = self.context.view;
        let before = self.findings.len();

        let mut has_forbidden_kinds = false;
        for resource in view.catalog().searchable().filter(|resource| resource.namespaced) {
            match view.search(&resource.kind, Within::Namespace(&namespace.id.name)) {
                Ok(()) => {}
                Err(Failure::Forbidden(_)) => has_forbidden_kinds = true,
                Err(failure) => {
                    let blocker = unreadable::failed_read(self.context, namespace, &resource.crd_name(), &failure);
                    self.findings.add(waiting, blocker);
                }
            }
        }

        let chain = extend_chain(waiting, &namespace.id);
        let mut contents = self.owners.contents(&namespace.id.name).to_vec();
        contents.sort_by_key(|object| (!object.has_finalizer(FOREGROUND_DELETION), !object.is(PVC)));
        for object in contents {
            self.visit(&chain, object);
        }
        self.findings.add_all(&chain, api_services::unavailable(self.context, None));

        let is_explained = self.findings.len() > before;
        if let Some(blocker) = namespaces::spec_finalizers(namespace) {
            self.findings.add(waiting, blocker);
        } else if has_forbidden_kinds
            && !is_explained
            && let Some(blocker) = namespaces::hidden_contents(namespace)
        {
            self.findings.add(waiting, blocker);
        }
    }

    fn visit_crd(&mut self, waiting: &[ObjectRef], crd: &LiveObject) {
        let view = self.context.view;
        let Some(resource) = view.catalog().by_plural(&crd.id.name) else { return };

        match view.list(resource.kind.clone(), Within::Cluster, Depth::Metadata) {
            Ok(instances) => {
                let chain = extend_chain(waiting, &crd.id);
                for instance in &instances {
                    self.visit(&chain, instance);
                }
            }
            Err(failure) => {
                self.findings.add(waiting, unreadable::failed_read(self.context, crd, &crd.id.name, &failure));
            }
        }
    }

    fn visit_pvc(&mut self, waiting: &[ObjectRef], pvc: &LiveObject) {
        let view = self.context.view;
        for pod in volumes::pods_using(view, pvc) {
            if pod.terminating {
                self.visit(&extend_chain(waiting, &pvc.id), &pod);
            } else {
                self.findings.add(waiting, volumes::pvc_in_use(view, pvc, &pod));
            }
        }
    }

    fn visit_bound_volume(&mut self, waiting: &[ObjectRef], volume: &LiveObject, pvc: &LiveObject) {
        if pvc.terminating {
            self.visit(&extend_chain(waiting, &volume.id), pvc);
        } else {
            self.findings.add(waiting, volumes::still_bound(volume, pvc));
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
        if let Some(blocker) = garbage_collection::undeleted_child(owner, &children) {
            self.findings.add(waiting, blocker);
        } else if !is_explained {
            self.findings.add(waiting, garbage_collection::foreground_pending(owner));
        }
    }

    fn blocking_children(&self, owner: &Object) -> Vec<LiveObject> {
        let view = self.context.view;
        for resource in view.catalog().searchable() {
            // A namespaced object cannot own a cluster-scoped one.
            if resource.namespaced || owner.id.namespace.is_none() {
                // The children among the other kinds are still worth showing if one kind cannot be listed.
                view.search(&resource.kind, owner.id.surroundings()).ok();
            }
        }

        let children = self.owners.children(&owner.uid).iter().copied();
        children.filter(|child| garbage_collection::blocks_deletion(child, owner)).cloned().collect()
    }
}
