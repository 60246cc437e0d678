//! Follows a stuck deletion down to its root causes, and says what would mend each.

mod control_plane;
mod finalizers;
mod finding;
mod returns;
mod services;

use std::collections::HashSet;

pub use finding::{Finding, Remedy};

use self::finding::remedy;
use crate::analysis::controllers::Controllers;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::readiness;
use crate::model::error::{Error, Result};
use crate::model::progress::Progress;
use crate::snapshot::view::View;
use crate::teardown::plan::{Action, Origin, Plan};
use crate::teardown::scope::volumes::bound_pvc;
use crate::teardown::scope::{OwnerIndex, Scope};
use crate::teardown::{self, Request};
use crate::util::json::Lookup;

/// Findings past this many are not backed with Events, each of which costs a request.
const QUOTED_FINDINGS: usize = 20;
const LONGEST_CHAIN: usize = 32;

struct Diagnoser<'v> {
    view: &'v View<'v>,
    controllers: Controllers<'v>,
    census: OwnerIndex<'v>,
    visited: HashSet<Uid>,
    findings: Vec<Finding>,
}

/// Why anything in a namespace is stuck; an empty one means the whole cluster.
pub fn everything(view: &View, namespace: &str) -> Result<Vec<Finding>> {
    let failures: Vec<_> =
        view.catalog().searchable().map(|resource| (resource, view.search(&resource.kind, namespace).err())).collect();
    view.settle()?;
    let is_here = |object: &&LiveObject| {
        namespace.is_empty() || object.id.ns() == namespace || object.is(NAMESPACE) && *object.id.name == *namespace
    };
    let stuck: Vec<_> = view.seen().filter(|object| object.terminating).filter(is_here).cloned().collect();
    let mut diagnoser = Diagnoser::new(view, &stuck);
    diagnoser.explain_all(&stuck);
    // "Nothing is stuck" must not rest on a search that saw nothing.
    match failures.into_iter().find_map(|(resource, failure)| failure.filter(|_| resource.kind.parts() == POD)) {
        Some(failure) if diagnoser.findings.is_empty() => {
            Err(Error::unreadable("the cluster (name a namespace with -n)")(failure))
        }
        _ => Ok(diagnoser.findings),
    }
}

/// Why one terminating object is still there.
pub fn object(view: &View, id: &ObjectRef) -> Result<Vec<Finding>> {
    let found = view.require(id, Depth::Metadata)?;
    let mut diagnoser = Diagnoser::new(view, found.as_slice());
    diagnoser.explain_all(found.as_slice());
    Ok(diagnoser.findings)
}

/// Why a target's deletion is stuck, or would be.
pub fn why(view: &View, request: &Request, progress: &Progress) -> Result<Vec<Finding>> {
    let context = teardown::context(view, request, progress, &mut Progress::default())?;
    let scope = Scope::build(&context)?;
    let objects: Vec<_> = scope.entries.iter().map(|entry| entry.object.clone()).collect();
    let mut diagnoser = Diagnoser::new(view, &objects);
    diagnoser.explain_all(&objects);
    for entry in &scope.entries {
        entry.unreadable.iter().for_each(|failure| diagnoser.unreadable(&entry.object, failure));
    }
    let live: Vec<_> =
        scope.entries.iter().filter(|entry| !entry.object.terminating && entry.origin == Origin::Member).collect();
    live.iter().for_each(|entry| diagnoser.webhooks(&[], &entry.object, "DELETE"));
    diagnoser.restorers(live.iter().map(|entry| &*entry.object), |id| scope.has(id));
    Ok(diagnoser.findings)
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
    let mut diagnoser = Diagnoser::new(view, &objects);
    diagnoser.explain_all(&objects);
    let returning = plan
        .nodes
        .iter()
        .filter(|node| progress.times_back(&node.object.id) > 1 && !matches!(node.action, Action::WithNamespace));
    for node in returning {
        diagnoser.restorers([&*node.object].into_iter(), |id| plan.deletes(id));
        diagnoser.returning(&node.object, progress.times_back(&node.object.id));
    }
    for (index, objection) in active {
        let (node, before) = (&plan.nodes[*index], diagnoser.findings.len());
        let describe = remedy("look at it", view.commands().on("kubectl", "describe", &node.object.id, &[]));
        match (&node.action, objection) {
            (Action::Blocked(failure), _) => diagnoser.unreadable(&node.object, failure),
            (Action::Hooks(run), why) => {
                let cause = format!(
                    "the {} hooks of {} have not finished: {}",
                    run.phase.word(),
                    node.source,
                    why.as_deref().unwrap_or("they are running")
                );
                diagnoser.report(&[], &node.object, format!("{cause}; --no-hooks skips them"), vec![describe]);
            }
            (_, Some(objection)) => {
                diagnoser.webhooks(&[], &node.object, "DELETE");
                if diagnoser.findings.len() == before && !objection.contains("failed calling webhook")
                    || diagnoser.findings.is_empty()
                {
                    diagnoser.report(
                        &[],
                        &node.object,
                        format!("the server does not accept its deletion: {objection}"),
                        vec![describe],
                    );
                }
            }
            (Action::Await(_), None) if live(*index).is_some_and(|object| !object.terminating) => {
                let who = if node.object.is(PV) {
                    "its storage driver has not reclaimed it"
                } else {
                    "the control plane has not collected it yet"
                };
                diagnoser.report(&[], &view.detailed(&node.object), who.into(), vec![describe]);
            }
            _ => {}
        }
    }
    Ok(diagnoser.findings)
}

impl<'v> Diagnoser<'v> {
    fn new(view: &'v View<'v>, objects: &[LiveObject]) -> Self {
        let homes = objects
            .iter()
            .filter_map(|o| if o.is(NAMESPACE) { Some(o.id.name.clone()) } else { o.id.namespace.clone() });
        Self {
            view,
            controllers: Controllers::new(view, homes.collect()),
            census: OwnerIndex::new(view),
            visited: HashSet::new(),
            findings: Vec::new(),
        }
    }

    /// Those that wait for others come first, so that chains are whole.
    fn explain_all(&mut self, objects: &[LiveObject]) {
        let mut stuck: Vec<_> = objects.iter().filter(|object| object.terminating).collect();
        stuck.sort_by_key(|o| {
            (
                !o.is(NAMESPACE),
                !o.is(CRD),
                !o.has_finalizer("foregroundDeletion"),
                !o.is(PV),
                !o.is(PVC),
                !o.owners.is_empty(),
            )
        });
        stuck.into_iter().for_each(|object| self.explain(&[], object));
    }

    fn explain(&mut self, above: &[ObjectRef], object: &LiveObject) {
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
            PVC => self.claim(above, object),
            PV => match bound_pvc(object).and_then(|claim| view.peek(&claim, Depth::Metadata)) {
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
