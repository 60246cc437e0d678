//! Follows a stuck deletion down to its root causes, and finds what would fix each.
//!
//! To add a cause:
//! 1. Add a variant to [`Cause`], and one to [`Remedy`] if no existing remedy fits.
//! 2. Detect it in a function under `causes`, which returns a `Blocker`.
//! 3. Call that function from `walk` (for a terminating object), from `stalled` (for a step of a run) or from [`why`].
//! 4. Word it in `render::finding` and `render::remedy`.

mod cause;
mod causes;
mod context;
mod fields;
mod findings;
mod remedy;
mod stalled;
mod walk;

use std::collections::HashSet;

pub use self::cause::{Cause, FinalizerTrouble, Operation, ServiceTrouble, WorkloadTrouble};
use self::causes::{admission, api_services, recreation, unreadable};
use self::context::Context;
pub use self::findings::Finding;
use self::findings::Findings;
pub use self::remedy::Remedy;
pub use self::stalled::{Objection, StalledNode, stalled};
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::POD;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::origin::Origin;
use crate::model::progress::Progress;
use crate::model::request::Request;
use crate::snapshot::read::{Failure, Unreadable};
use crate::snapshot::view::View;
use crate::teardown::context::PlanContext;
use crate::teardown::scope::Scope;

/// Why anything in a namespace, or in the whole cluster, is stuck.
pub fn everything(view: &View, within: Within) -> Result<Vec<Finding>> {
    let mut pods_failure = None;
    for resource in view.catalog().searchable() {
        let searched = view.search(&resource.kind, within);
        if resource.kind.parts() == POD {
            pods_failure = searched.err();
        }
    }
    view.settle()?;

    let stuck: Vec<_> = view.seen().filter(|object| object.terminating && is_in(object, within)).cloned().collect();
    let findings = walk::explain_with_dry_runs(&Context::new(view, &stuck), &stuck)?;

    // The answer "nothing is stuck" must not rest on a search that could not even list pods.
    match pods_failure {
        Some(failure) if findings.is_empty() => Err(Unreadable::kind(POD, failure).into()),
        _ => Ok(findings.into_vec()),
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
    Ok(walk::explain_terminating(&Context::new(view, objects), objects).into_vec())
}

/// Why a target's deletion is stuck, or would be.
pub fn why(view: &View, request: &Request, progress: &Progress) -> Result<Vec<Finding>> {
    let targeted = targeted_objects(view, request, progress)?;
    let context = Context::new(view, &targeted.all);
    let mut findings = walk::explain_with_dry_runs(&context, &targeted.all)?;

    for (object, failure) in &targeted.unreadable {
        explain_unreadable(&context, &mut findings, object, failure);
    }
    for member in &targeted.undeleted_members {
        findings.add_all(&[], admission::dead_webhooks(&context, member, Operation::Delete));
    }

    let ids: HashSet<_> = targeted.all.iter().map(|object| &object.id).collect();
    findings.add_all(&[], recreation::by_installers(view, &targeted.undeleted_members, |id| ids.contains(id)));
    Ok(findings.into_vec())
}

/// The objects in the scope of a teardown.
#[derive(Default)]
struct Targeted {
    all: Vec<LiveObject>,
    unreadable: Vec<(LiveObject, Failure)>,
    /// The members that are not terminating yet.
    undeleted_members: Vec<LiveObject>,
}

fn targeted_objects(view: &View, request: &Request, progress: &Progress) -> Result<Targeted> {
    let context = PlanContext::new(view, request, progress)?;
    let scope = Scope::build(&context)?;

    let mut targeted = Targeted::default();
    for entry in &scope.entries {
        targeted.all.push(entry.object.clone());
        if let Some(failure) = &entry.unreadable {
            targeted.unreadable.push((entry.object.clone(), failure.clone()));
        }
        if entry.origin == Origin::Member && !entry.object.terminating {
            targeted.undeleted_members.push(entry.object.clone());
        }
    }
    Ok(targeted)
}

/// Explains why a recorded member cannot be read.
fn explain_unreadable(context: &Context, findings: &mut Findings, member: &LiveObject, failure: &Failure) {
    let catalog = context.view.catalog();
    let kind = &member.id.kind;
    let before = findings.len();

    if catalog.unavailable.contains(&kind.group) {
        let blockers = api_services::unavailable(context, Some(&kind.group));
        findings.add_all(std::slice::from_ref(&member.id), blockers);
    }
    if findings.len() == before {
        let crd_name = catalog.get(kind).map(|resource| resource.crd_name()).unwrap_or_default();
        findings.add(&[], unreadable::failed_read(context, member, &crd_name, failure));
    }
}
