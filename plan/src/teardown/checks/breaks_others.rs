//! Objects outside the plan would lose their controller, or something else that they need.

use std::collections::{BTreeMap, BTreeSet};

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{PV, PVC, SERVICE};
use crate::k8s::object::Depth;
use crate::model::keep::KeepReason;
use crate::model::options::{Include, Pattern};
use crate::model::refusal::{Harm, RefusalCause, Resolution};
use crate::model::request::Request;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::teardown::context::PlanContext;
use crate::teardown::plan::Objections;
use crate::teardown::scope::{self, Effect, Harmed, Scope};

const MOST_KEEPS_SUGGESTED: usize = 6;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    let context = scope.context;
    for ((effect, lost), objects) in by_loss(scope) {
        match effect {
            // In a cluster that is about to be destroyed, only what would stop the teardown itself is serious.
            Effect::Certain(harm)
                if harm.is_serious()
                    && !context.options.abandon
                    && (context.platform.is_none() || harm == Harm::RequestsFail) =>
            {
                let resolutions = resolutions(scope, harm, &lost, &objects);
                let stranded = objects.iter().filter(|_| harm == Harm::FinalizerLosesController);
                let live = stranded.filter_map(|id| context.view.find(id));
                let finalizers = live.flat_map(|object| object.controller_finalizers()).cloned().collect();
                objections.refuse(RefusalCause::BreaksOthers { lost, harm, finalizers }, objects, resolutions);
            }
            Effect::Certain(harm) => objections.warn(Warning::HarmsOthers { lost, harm, objects }),
            Effect::MayLoseController(finalizer) => {
                objections.warn(Warning::MayLoseController { lost, finalizer, objects })
            }
            // A replaced object is back a moment later.
            Effect::MayStopWorking if context.progress.has_begun || context.options.is_replacement => {}
            Effect::MayStopWorking => objections.warn(Warning::UsedByOthers { used: lost, users: objects }),
        }
    }
    // It cannot finish terminating.
    for pvc in scope.of_kind(PVC) {
        if let Some(user) = scope::outside_user(scope, &pvc.object) {
            objections.warn(Warning::PvcInUse { pvc: pvc.id().clone(), user });
        }
    }
}

/// An object is named once for each certain harm. A Service says more than the workloads behind it do.
fn by_loss(scope: &Scope) -> BTreeMap<(Effect, ObjectRef), Vec<ObjectRef>> {
    let mut all: Vec<&Harmed> = scope.harmed.iter().filter(|harmed| !harmed.object.terminating).collect();
    all.sort_by_key(|harmed| !harmed.loses.is(SERVICE));
    let mut named = BTreeSet::new();
    let mut groups: BTreeMap<_, Vec<ObjectRef>> = BTreeMap::new();
    for Harmed { object, loses, effect } in all {
        if named.insert((effect, &object.id, (*effect == Effect::MayStopWorking).then_some(loses))) {
            groups.entry((effect.clone(), loses.clone())).or_default().push(object.id.clone());
        }
    }
    groups
}

fn resolutions(scope: &Scope, harm: Harm, lost: &ObjectRef, objects: &[ObjectRef]) -> Vec<Resolution> {
    let first = what_to_delete(scope, &objects[0]);
    let mut resolutions = vec![Resolution::Keep(enough_to_keep(scope, lost)), Resolution::DeleteThemFirst(first)];
    if objects.iter().all(|id| scope::can_be_included(scope, harm, id)) {
        resolutions.push(Resolution::Include(Include::Dependents(None)));
    }
    let crd = scope.context.view.catalog().crd_of(&objects[0].kind).and_then(|crd| scope.kept.get(&crd));
    if crd.is_some_and(|crd| matches!(crd.reason, KeepReason::Marked(_)))
        && scope.context.options.includes(&Include::Dependents(None))
    {
        // A dependent does not join while its CRD is marked to be kept.
        resolutions.retain(|resolution| !matches!(resolution, Resolution::Include(_)));
        resolutions.push(Resolution::Include(Include::Kept));
    }
    resolutions.push(Resolution::Abandon);
    resolutions
}

/// A bound volume cannot be deleted by itself. It is deleted with its PVC.
fn what_to_delete(scope: &Scope, harmed: &ObjectRef) -> ObjectRef {
    let view = scope.context.view;
    let volume = if harmed.is(PV) { view.best_effort(Check::Hint).get(harmed, Depth::Full) } else { None };
    let pvc = volume.and_then(|volume| volume.as_pv()?.claim());
    pvc.filter(|pvc| !view.is_absent(pvc)).unwrap_or_else(|| harmed.clone())
}

/// Keeping one object may only bring up the next refusal, so this tries the advice until none is left.
fn enough_to_keep(scope: &Scope, lost: &ObjectRef) -> Vec<ObjectRef> {
    let mut kept = vec![lost.clone()];
    let mut request = scope.context.request.clone();
    while kept.len() < MOST_KEEPS_SUGGESTED {
        request.options.keep.extend(kept.last().map(Pattern::naming));
        match next_loss(scope, &request) {
            Some(next) if !kept.contains(&next) => kept.push(next),
            _ => break,
        }
    }
    kept
}

fn next_loss(scope: &Scope, request: &Request) -> Option<ObjectRef> {
    let context = PlanContext::new(scope.context.view, request, scope.context.progress).ok()?;
    let mut losses = by_loss(&scope::build(&context).ok()?).into_keys();
    losses.find(|(effect, _)| matches!(effect, Effect::Certain(harm) if harm.is_serious())).map(|(_, lost)| lost)
}
