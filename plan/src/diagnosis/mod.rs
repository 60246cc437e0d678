//! Follows a stuck deletion down to its root causes, and says what would mend each.

mod finalizers;
mod services;

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use serde::Serialize;

use crate::controllers::Controllers;
use crate::error::{Error, Result};
use crate::identity::{ObjectRef, Uid};
use crate::json::Lookup;
use crate::kinds::*;
use crate::object::{Depth, Object, Shared};
use crate::plan::{Action, Origin, Plan};
use crate::progress::Progress;
use crate::readiness;
use crate::scope::volumes::claim_of;
use crate::scope::{Census, Scope};
use crate::snapshot::Failure;
use crate::teardown::{self, Request, parents};
use crate::text::{argument, clean, count, some};
use crate::view::View;

/// Findings past this many are not backed with Events, each of which costs a request.
const QUOTED_FINDINGS: usize = 20;
const LONGEST_CHAIN: usize = 32;

/// One root cause.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// From what the user waits for down to the object with the cause. Each waits for the next.
    pub chain: Vec<ObjectRef>,
    pub cause: String,
    /// The conditions and Events of the objects concerned.
    pub evidence: Vec<String>,
    /// What would mend it, least destructive first.
    pub remedies: Vec<Remedy>,
    /// Other objects with the same cause.
    pub likewise: Vec<ObjectRef>,
}

/// A command, and what it would do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Remedy {
    pub purpose: String,
    pub command: String,
}

fn remedy(purpose: &str, command: String) -> Remedy {
    Remedy { purpose: purpose.into(), command }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, object) in self.chain.iter().enumerate() {
            if depth == 0 { write!(f, "{object}")? } else { write!(f, "\n  waits for {object}")? }
        }
        write!(f, "\n  cause: {}", self.cause)?;
        if !self.likewise.is_empty() {
            write!(f, "\n  likewise: {}", some(&self.likewise, 10))?;
        }
        self.evidence.iter().try_for_each(|quote| write!(f, "\n    | {quote}"))?;
        self.remedies.iter().try_for_each(|Remedy { purpose, command }| write!(f, "\n  {purpose}:\n    {command}"))
    }
}

struct Inquiry<'v> {
    view: &'v View<'v>,
    controllers: Controllers<'v>,
    census: Census<'v>,
    visited: HashSet<Uid>,
    findings: Vec<Finding>,
}

/// Why anything in a namespace is stuck; an empty one means the whole cluster.
pub fn everything(view: &View, namespace: &str) -> Result<Vec<Finding>> {
    let failures: Vec<_> =
        view.catalog().searchable().map(|resource| (resource, view.search(&resource.kind, namespace).err())).collect();
    view.settle()?;
    let is_here = |object: &&Shared| {
        namespace.is_empty() || object.id.ns() == namespace || object.is(NAMESPACE) && *object.id.name == *namespace
    };
    let stuck: Vec<_> = view.seen().filter(|object| object.terminating).filter(is_here).cloned().collect();
    let mut inquiry = Inquiry::new(view, &stuck);
    inquiry.explain_all(&stuck);
    // "Nothing is stuck" must not rest on a search that saw nothing.
    match failures.into_iter().find_map(|(resource, failure)| failure.filter(|_| resource.kind.parts() == POD)) {
        Some(failure) if inquiry.findings.is_empty() => {
            Err(Error::unreadable("the cluster (name a namespace with -n)")(failure))
        }
        _ => Ok(inquiry.findings),
    }
}

/// Why one terminating object is still there.
pub fn object(view: &View, id: &ObjectRef) -> Result<Vec<Finding>> {
    let found = view.require(id, Depth::Metadata)?;
    let mut inquiry = Inquiry::new(view, found.as_slice());
    inquiry.explain_all(found.as_slice());
    Ok(inquiry.findings)
}

/// Why a target's deletion is stuck, or would be.
pub fn why(view: &View, request: &Request, progress: &Progress) -> Result<Vec<Finding>> {
    let ground = teardown::ground(view, request, progress, &mut Progress::default())?;
    let scope = Scope::build(&ground)?;
    let objects: Vec<_> = scope.entries.iter().map(|entry| entry.object.clone()).collect();
    let mut inquiry = Inquiry::new(view, &objects);
    inquiry.explain_all(&objects);
    for entry in &scope.entries {
        entry.unreadable.iter().for_each(|failure| inquiry.unreadable(&entry.object, failure));
    }
    let live: Vec<_> =
        scope.entries.iter().filter(|entry| !entry.object.terminating && entry.origin == Origin::Member).collect();
    live.iter().for_each(|entry| inquiry.webhooks(&[], &entry.object, "DELETE"));
    inquiry.restorers(live.iter().map(|entry| &*entry.object), |id| scope.has(id));
    Ok(inquiry.findings)
}

/// Why a run did not finish. `active` are the nodes that it was working on, each with the server's last objection.
pub fn stalled(
    view: &View,
    plan: &Plan,
    progress: &Progress,
    active: &[(usize, Option<String>)],
) -> Result<Vec<Finding>> {
    let live = |index: usize| view.peek(&plan.nodes[index].object.id, Depth::Metadata);
    let objects: Vec<_> = active.iter().filter_map(|(index, _)| live(*index)).collect();
    view.settle()?;
    let mut inquiry = Inquiry::new(view, &objects);
    inquiry.explain_all(&objects);
    let returning = plan
        .nodes
        .iter()
        .filter(|node| progress.times_back(&node.object.id) > 1 && !matches!(node.action, Action::WithNamespace));
    for node in returning {
        inquiry.restorers([&*node.object].into_iter(), |id| plan.deletes(id));
        inquiry.returning(&node.object, progress.times_back(&node.object.id));
    }
    for (index, objection) in active {
        let (node, before) = (&plan.nodes[*index], inquiry.findings.len());
        let describe = remedy("look at it", view.commands().on("kubectl", "describe", &node.object.id, &[]));
        match (&node.action, objection) {
            (Action::Blocked(failure), _) => inquiry.unreadable(&node.object, failure),
            (Action::Hooks(run), why) => {
                let cause = format!(
                    "the {} hooks of {} have not finished: {}",
                    run.phase.word(),
                    node.source,
                    why.as_deref().unwrap_or("they are running")
                );
                inquiry.report(&[], &node.object, format!("{cause}; --no-hooks skips them"), vec![describe]);
            }
            (_, Some(objection)) => {
                inquiry.webhooks(&[], &node.object, "DELETE");
                if inquiry.findings.len() == before && !objection.contains("failed calling webhook")
                    || inquiry.findings.is_empty()
                {
                    inquiry.report(
                        &[],
                        &node.object,
                        format!("the server does not accept its deletion: {objection}"),
                        vec![describe],
                    );
                }
            }
            (Action::Await(_), None) if live(*index).is_some_and(|object| !object.terminating) => {
                let who = if node.object.is(VOLUME) {
                    "its storage driver has not reclaimed it"
                } else {
                    "the control plane has not collected it yet"
                };
                inquiry.report(&[], &view.detailed(&node.object), who.into(), vec![describe]);
            }
            _ => {}
        }
    }
    Ok(inquiry.findings)
}

impl<'v> Inquiry<'v> {
    fn new(view: &'v View<'v>, objects: &[Shared]) -> Self {
        let homes = objects
            .iter()
            .filter_map(|o| if o.is(NAMESPACE) { Some(o.id.name.clone()) } else { o.id.namespace.clone() });
        Self {
            view,
            controllers: Controllers::new(view, homes.collect()),
            census: Census::new(view),
            visited: HashSet::new(),
            findings: Vec::new(),
        }
    }

    /// Those that wait for others come first, so that chains are whole.
    fn explain_all(&mut self, objects: &[Shared]) {
        let mut stuck: Vec<_> = objects.iter().filter(|object| object.terminating).collect();
        stuck.sort_by_key(|o| {
            (
                !o.is(NAMESPACE),
                !o.is(CRD),
                !o.has_finalizer("foregroundDeletion"),
                !o.is(VOLUME),
                !o.is(CLAIM),
                !o.owners.is_empty(),
            )
        });
        stuck.into_iter().for_each(|object| self.explain(&[], object));
    }

    fn explain(&mut self, above: &[ObjectRef], object: &Shared) {
        if above.len() > LONGEST_CHAIN || !self.visited.insert(object.uid.clone()) {
            return;
        }
        let (view, chain) = (self.view, [above, std::slice::from_ref(&object.id)].concat());
        if !object.terminating {
            return self.webhooks(above, object, "DELETE");
        }
        let object = &if object.is(NAMESPACE) {
            view.peek(&object.id, Depth::Full).unwrap_or(object.clone())
        } else {
            view.detailed(object)
        };
        match object.id.kind.parts() {
            NAMESPACE => self.namespace(&chain, object),
            CRD => {
                let kind = view.catalog().by_plural(&object.id.name).map(|resource| resource.kind.clone());
                match kind.map_or(Ok(Vec::new()), |kind| view.list(kind, "", Depth::Metadata)) {
                    Ok(instances) => instances.iter().for_each(|instance| self.explain(&chain, instance)),
                    Err(failure) => self.unlistable(above, object, &object.id.name, &failure),
                }
            }
            CLAIM => self.claim(above, object),
            VOLUME => match claim_of(object).and_then(|claim| view.peek(&claim, Depth::Metadata)) {
                Some(claim) if claim.terminating => return self.explain(&chain, &claim),
                Some(claim) => {
                    let remedies = vec![remedy(
                        "delete the claim, and its data with it",
                        view.commands().on("unwind", "delete", &claim.id, &[]),
                    )];
                    return self.report(above, object, format!("it is still bound to {}", claim.id), remedies);
                }
                None => {}
            },
            POD => self.pod(above, object),
            _ => {}
        }
        if object.has_finalizer("foregroundDeletion") {
            self.children(above, object);
        }
        if object.has_finalizer("orphan") {
            let remedies = vec![remedy("look at it", view.commands().on("kubectl", "describe", &object.id, &[]))];
            self.report(
                above,
                object,
                "the garbage collector has not released its children yet; it learns of a new kind up to 30 s late"
                    .into(),
                remedies,
            );
        }
        if object.needs_finalizing() {
            self.webhooks(above, object, "UPDATE");
            self.finalizers(above, object);
        }
    }

    fn namespace(&mut self, chain: &[ObjectRef], namespace: &Shared) {
        let (view, name, before, mut is_hidden) = (self.view, &*namespace.id.name, self.findings.len(), false);
        for resource in view.catalog().searchable().filter(|resource| resource.namespaced) {
            match view.search(&resource.kind, name) {
                Err(Failure::Forbidden(_)) => is_hidden = true,
                Err(failure) => self.unlistable(&chain[..chain.len() - 1], namespace, &resource.crd_name(), &failure),
                Ok(()) => {}
            }
        }
        let mut contents: Vec<_> = self.census.contents(name).iter().map(|object| Shared::clone(object)).collect();
        contents.sort_by_key(|object| (!object.has_finalizer("foregroundDeletion"), !object.is(CLAIM)));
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
                some(foreign.iter().map(|f| clean(f)), 3)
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

    fn children(&mut self, above: &[ObjectRef], owner: &Shared) {
        let (view, before) = (self.view, self.findings.len());
        let reachable =
            view.catalog().searchable().filter(|resource| resource.namespaced || owner.id.namespace.is_none());
        reachable.for_each(|resource| _ = view.search(&resource.kind, owner.id.ns()));
        let blocks = |child: &&&Shared| {
            child
                .owners
                .iter()
                .any(|reference| reference.uid == owner.uid && reference.block_owner_deletion == Some(true))
        };
        let children: Vec<_> =
            self.census.children(&owner.uid).iter().filter(blocks).map(|child| Shared::clone(child)).collect();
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

    fn claim(&mut self, above: &[ObjectRef], claim: &Shared) {
        let view = self.view;
        let mounts = |pod: &Shared| {
            pod.workload().is_some_and(|p| p.uses.iter().any(|(kind, name)| *kind == CLAIM && **name == *claim.id.name))
        };
        for pod in view.list(POD, claim.id.ns(), Depth::Full).unwrap_or_default().into_iter().filter(mounts) {
            if pod.terminating {
                self.explain(&[above, std::slice::from_ref(&claim.id)].concat(), &pod);
                continue;
            }
            let owner =
                |object: &Shared| object.owners.iter().find_map(|owner| view.owner(object, owner).ok().flatten());
            let top = std::iter::successors(Some(pod.clone()), owner).take(LONGEST_CHAIN).last().unwrap_or(pod.clone());
            let remedies = vec![remedy("stop what uses it", view.commands().on("unwind", "delete", &top.id, &[]))];
            self.report(above, claim, format!("it is in use by {}", pod.id), remedies);
        }
    }

    fn pod(&mut self, above: &[ObjectRef], pod: &Shared) {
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

    fn restorers<'o>(&mut self, objects: impl Iterator<Item = &'o Object>, is_taken: impl Fn(&ObjectRef) -> bool) {
        let view = self.view;
        for parent in
            parents::of(view, objects, is_taken).iter().filter(|parent| parent.holder.restores(&parent.object))
        {
            let pause = parent.pause_command(view).map(|command| remedy("suspend the installer", command));
            let delete = remedy(
                "or delete it, with all that it installed",
                view.commands().on("unwind", "delete", &parent.object.id, &[]),
            );
            let remedies: Vec<_> = pause.into_iter().chain([delete]).collect();
            for child in parent.children.iter().filter_map(|id| view.peek(id, Depth::Metadata)) {
                self.report(
                    &[],
                    &child,
                    format!("{} puts it back whenever it is deleted", parent.object.id),
                    remedies.clone(),
                );
            }
        }
    }

    fn returning(&mut self, object: &Shared, times: usize) {
        let writers: BTreeSet<_> = object.managers.iter().map(|manager| clean(manager)).collect();
        let cause = format!(
            "it has been put back {}, probably by the program that calls itself {}",
            count(times, "time"),
            some(writers, 3)
        );
        let look = self.view.commands().line(
            "kubectl",
            &["get", &argument(&object.id), "-o", "yaml", "--show-managed-fields"],
            object.id.ns(),
        );
        // That command would print a Secret's values.
        let look =
            if object.is(SECRET) { self.view.commands().on("kubectl", "describe", &object.id, &[]) } else { look };
        self.report(&[], object, cause, vec![remedy("see who writes it, and stop that first", look)]);
    }

    fn report(&mut self, above: &[ObjectRef], object: &Object, cause: String, remedies: Vec<Remedy>) {
        if let Some(same) = self.findings.iter_mut().find(|known| known.cause == cause) {
            let waiting = above.first().filter(|_| same.chain.last() == Some(&object.id)).unwrap_or(&object.id);
            let is_new = !same.chain.contains(waiting) && same.likewise.last() != Some(waiting);
            return same.likewise.extend(is_new.then(|| waiting.clone()));
        }
        let is_telling = |condition: &&serde_json::Value| {
            condition.text("/message").is_some() && (condition["status"] == "True") == object.is(NAMESPACE)
        };
        let mut evidence: Vec<_> =
            object.body().items("/status/conditions").iter().filter(is_telling).map(readiness::quote).take(4).collect();
        if self.findings.len() < QUOTED_FINDINGS {
            evidence.extend(self.view.events(object).iter().cloned());
        }
        let chain = [above, std::slice::from_ref(&object.id)].concat();
        self.findings.push(Finding { chain, cause, evidence, remedies, likewise: Vec::new() });
    }
}
