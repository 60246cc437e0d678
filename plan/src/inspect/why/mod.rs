//! Follows a stuck deletion down to its root causes, and finds what would fix each.
//!
//! To add a cause:
//! 1. Add a variant to [`Cause`], and one to [`Remedy`] if no existing remedy fits.
//! 2. Detect it in a function of `api_server`, `control_plane` or `controllers`, which returns a `Blocker`.
//! 3. Call that function from `walk` (for a terminating object), from `stalled` (for a step of a run) or from [`why`].
//! 4. Word it in `render::finding` and `render::remedy`.

mod api_server;
mod cause;
mod control_plane;
mod controllers;
mod fields;
mod findings;
mod stalled;
mod walk;

use std::collections::HashSet;

pub use self::cause::{Cause, FinalizerTrouble, Grace, Operation, Remedy, ServiceTrouble, WorkloadTrouble};
pub use self::findings::Finding;
use self::findings::{Blocker, Findings};
pub use self::stalled::{Objection, StalledNode, stalled};
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::POD;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::origin::Origin;
use crate::model::progress::Progress;
use crate::model::request::Request;
use crate::model::rules::Rules;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::Unreadable;
use crate::snapshot::view::View;
use crate::store::promise;
use crate::teardown::context::PlanContext;
use crate::teardown::scope;

/// Why anything in a namespace, or in the whole cluster, is stuck.
pub fn everything(view: &View, within: Within) -> Result<Vec<Finding>> {
    for resource in view.catalog().searchable() {
        view.best_effort(Check::Search).search(&resource.kind, within);
    }
    view.settle()?;

    let stuck: Vec<_> = view.seen().filter(|object| object.terminating && is_in(object, within)).cloned().collect();
    let mut findings = walk::explain_with_dry_runs(&walk::graph_around(view, &Rules::default(), &stuck), &stuck)?;
    add_promises(view, &mut findings, |object| is_in(object, within));
    if findings.is_empty() {
        view.require_selected(POD, within, "", Depth::Metadata)?;
    }
    unless_blind(view, findings)
}

/// The answer "nothing is stuck" must not rest on a search that the server has failed to answer.
fn unless_blind(view: &View, findings: Findings) -> Result<Vec<Finding>> {
    if findings.is_empty() {
        for skipped in view.skipped_checks() {
            if skipped.check == Check::Search
                && !skipped.failure.is_forbidden()
                && let Some(kind) = skipped.kinds.first()
            {
                return Err(Unreadable::kind(kind.clone(), skipped.failure).into());
            }
        }
    }
    Ok(findings.into_vec())
}

fn add_promises(view: &View, findings: &mut Findings, counts: impl Fn(&Object) -> bool) {
    for promise in promise::open(view) {
        let live = view.best_effort(Check::Hint).get(&promise.object, Depth::Metadata);
        if let Some(object) = live.filter(|live| live.uid == promise.uid && counts(live)) {
            let remedies = vec![Remedy::Describe { object: promise.blocker.clone() }];
            findings.add(&[], Blocker::new(&object, Cause::PutOff(Box::new(promise)), remedies));
        }
    }
}

/// A Namespace counts as being in itself.
fn is_in(object: &Object, within: Within) -> bool {
    match within {
        Within::Cluster => true,
        Within::Namespace(namespace) => object.id.related_namespace().is_some_and(|own| **own == *namespace),
    }
}

/// Why one terminating object still exists.
pub fn object(view: &View, id: &ObjectRef) -> Result<Vec<Finding>> {
    let found = view.require(id, Depth::Metadata)?;
    let objects = found.as_slice();
    Ok(walk::explain_terminating(&walk::graph_around(view, &Rules::default(), objects), objects).into_vec())
}

/// Why a target's deletion is stuck, or would be.
pub fn why(view: &View, request: &Request, progress: &Progress) -> Result<Vec<Finding>> {
    let context = PlanContext::new(view, request, progress)?;
    let entries = scope::build(&context)?.entries;
    let all: Vec<LiveObject> = entries.iter().map(|entry| entry.object.clone()).collect();
    let graph = walk::graph_around(view, &request.options.rules, &all);

    let mut findings = walk::explain_with_dry_runs(&graph, &all)?;
    let mut undeleted_members = Vec::new();
    for entry in &entries {
        if let Some(failure) = &entry.unreadable {
            api_server::explain_unreadable(&graph, &mut findings, &entry.object, failure);
        }
        if entry.origin == Origin::Member && !entry.object.terminating {
            findings.add_all(&[], api_server::dead_webhooks(&graph, &entry.object, Operation::Delete));
            undeleted_members.push(entry.object.clone());
        }
    }

    let ids: HashSet<_> = all.iter().map(|object| &object.id).collect();
    findings.add_all(&[], controllers::recreated_by_installers(view, &undeleted_members, |id| ids.contains(id)));
    add_promises(view, &mut findings, |object| ids.contains(&object.id));
    unless_blind(view, findings)
}
