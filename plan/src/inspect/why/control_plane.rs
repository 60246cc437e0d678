//! What the control plane itself waits for: a namespace's contents, an owner's children, a claim's pods, a pod's node.

use super::{Diagnoser, LONGEST_CHAIN, remedy};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, LiveObject};
use crate::k8s::readiness;
use crate::snapshot::Failure;
use crate::util::json::Lookup;
use crate::util::text::{join_truncated, printable};

impl Diagnoser<'_> {
    pub(super) fn namespace(&mut self, chain: &[ObjectRef], namespace: &LiveObject) {
        let (view, name, before, mut is_hidden) = (self.view, &*namespace.id.name, self.findings.len(), false);
        for resource in view.catalog().searchable().filter(|resource| resource.namespaced) {
            match view.search(&resource.kind, name) {
                Err(Failure::Forbidden(_)) => is_hidden = true,
                Err(failure) => self.unlistable(&chain[..chain.len() - 1], namespace, &resource.crd_name(), &failure),
                Ok(()) => {}
            }
        }
        let mut contents: Vec<_> = self.census.contents(name).iter().map(|object| LiveObject::clone(object)).collect();
        contents.sort_by_key(|object| (!object.has_finalizer("foregroundDeletion"), !object.is(PVC)));
        contents.iter().for_each(|object| self.explain(chain, object));
        self.api_services(chain, None);
        let foreign: Vec<_> =
            namespace.body().texts("/spec/finalizers").filter(|finalizer| *finalizer != "kubernetes").collect();
        let describe = vec![remedy("look at it", view.commands().on("kubectl", "describe", &namespace.id, &[]))];
        let complains =
            namespace.body().items("/status/conditions").iter().any(|condition| condition["status"] == "True");
        if !foreign.is_empty() {
            let cause = format!(
                "its spec lists the finalizer {}, which its own controller must remove",
                join_truncated(foreign.iter().map(|f| printable(f)), 3)
            );
            self.report(&chain[..chain.len() - 1], namespace, cause, describe);
        } else if complains && self.findings.len() == before && is_hidden {
            self.report(
                &chain[..chain.len() - 1],
                namespace,
                "it probably holds something that you may not list".into(),
                describe,
            );
        }
    }

    pub(super) fn children(&mut self, above: &[ObjectRef], owner: &LiveObject) {
        let (view, before) = (self.view, self.findings.len());
        let reachable =
            view.catalog().searchable().filter(|resource| resource.namespaced || owner.id.namespace.is_none());
        reachable.for_each(|resource| _ = view.search(&resource.kind, owner.id.ns()));
        let blocks = |child: &&&LiveObject| {
            child
                .owners
                .iter()
                .any(|reference| reference.uid == owner.uid && reference.block_owner_deletion == Some(true))
        };
        let children: Vec<_> =
            self.census.children(&owner.uid).iter().filter(blocks).map(|child| LiveObject::clone(child)).collect();
        let is_explained = children.iter().any(|child| self.visited.contains(&child.uid));
        children.iter().for_each(|child| self.explain(&[above, std::slice::from_ref(&owner.id)].concat(), child));
        let newest = children.iter().filter(|child| !child.terminating).max_by_key(|child| &child.created);
        let cause = match newest {
            Some(child) => format!(
                "a foreground deletion waits for every child, and {} is not going; its controller probably keeps making new ones",
                child.id
            ),
            None if self.findings.len() == before && !is_explained => {
                "the garbage collector has not finished this foreground deletion yet".into()
            }
            None => return,
        };
        let background =
            view.commands().on("unwind", "delete", &owner.id, &["--remove-finalizer", "foregroundDeletion"]);
        self.report(above, owner, cause, vec![remedy("let the owner go first, and its children after it", background)]);
    }

    pub(super) fn claim(&mut self, above: &[ObjectRef], claim: &LiveObject) {
        let view = self.view;
        let mounts = |pod: &LiveObject| {
            pod.workload().is_some_and(|p| p.uses.iter().any(|(kind, name)| *kind == PVC && **name == *claim.id.name))
        };
        for pod in view.list(POD, claim.id.ns(), Depth::Full).unwrap_or_default().into_iter().filter(mounts) {
            if pod.terminating {
                self.explain(&[above, std::slice::from_ref(&claim.id)].concat(), &pod);
                continue;
            }
            let owner =
                |object: &LiveObject| object.owners.iter().find_map(|owner| view.owner(object, owner).ok().flatten());
            let top = std::iter::successors(Some(pod.clone()), owner).take(LONGEST_CHAIN).last().unwrap_or(pod.clone());
            let remedies = vec![remedy("stop what uses it", view.commands().on("unwind", "delete", &top.id, &[]))];
            self.report(above, claim, format!("it is in use by {}", pod.id), remedies);
        }
    }

    pub(super) fn pod(&mut self, above: &[ObjectRef], pod: &LiveObject) {
        let view = self.view;
        let Some(name) = pod.workload().and_then(|pod| pod.node.as_deref()).filter(|_| !pod.needs_finalizing()) else {
            return;
        };
        let id = ObjectRef::new(NODE, "", name);
        let force = view.commands().on("kubectl", "delete", &pod.id, &["--force", "--grace-period=0"]);
        let force = remedy("once you know that the machine is off, remove the pod without its kubelet", force);
        let describe = remedy("look at its node", view.commands().on("kubectl", "describe", &id, &[]));
        let (cause, remedies) = match view.get(&id, Depth::Full) {
            Ok(None) => (format!("its {id} no longer exists, so no kubelet can confirm that it stopped"), vec![force]),
            Ok(Some(node)) if !node.body().has_condition("Ready") => {
                let state = node.body().condition("Ready").map_or("it has never reported".into(), readiness::quote);
                (format!("its {id} is lost ({state}), so no kubelet confirms that it stopped"), vec![describe, force])
            }
            _ => (format!("the kubelet on {id} is probably still stopping it"), vec![describe]),
        };
        self.report(above, pod, cause, remedies);
    }
}
