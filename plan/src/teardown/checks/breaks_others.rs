//! Objects outside the plan would lose their controller, their Service or their storage driver.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::finalizers::Evidence;
use crate::analysis::webhooks;
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::kinds::{CRD, PV};
use crate::k8s::object::{Depth, Object};
use crate::model::options::{Include, Pattern};
use crate::model::refusal::{Harm, RefusalCause, Resolution};
use crate::model::request::Request;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::teardown::checks::Objections;
use crate::teardown::context::PlanContext;
use crate::teardown::scope::Scope;
use crate::teardown::scope::finalized::{self, StrandedFinalizer};
use crate::teardown::scope::holders;
use crate::teardown::scope::stranded::{self, Stranded};

const MOST_KEEPS_SUGGESTED: usize = 6;

#[derive(Default)]
struct Harmed {
    /// By what they suffer and what they lose.
    objects: BTreeMap<(Harm, ObjectRef), Vec<ObjectRef>>,
    seen: BTreeSet<(Harm, ObjectRef)>,
    /// Those for which the evidence is weak, by what they may lose and by their finalizer.
    suspected: BTreeMap<(ObjectRef, Name), Vec<ObjectRef>>,
}

impl Harmed {
    fn add(&mut self, harm: Harm, stranded: Stranded) {
        // Two ways of looking can find the same object.
        if !stranded.object.terminating && self.seen.insert((harm, stranded.object.id.clone())) {
            self.objects.entry((harm, stranded.loses)).or_default().push(stranded.object.id.clone());
        }
    }
}

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    let harmed = find_harmed(scope);
    for ((lost, finalizer), objects) in harmed.suspected {
        objections.warn(Warning::MayLoseController { lost, finalizer, objects });
    }
    for ((harm, lost), objects) in harmed.objects {
        // In a cluster that is about to be destroyed, only what would stop the teardown itself is serious.
        let is_serious = if scope.context.platform.is_some() { harm == Harm::RequestsFail } else { harm.is_serious() };
        if is_serious && !scope.context.options.abandon {
            let resolutions = resolutions(scope, harm, &lost, &objects);
            objections.refuse(RefusalCause::BreaksOthers { lost, harm }, objects, resolutions);
        } else {
            objections.warn(Warning::HarmsOthers { lost, harm, objects });
        }
    }
}

fn find_harmed(scope: &Scope) -> Harmed {
    let mut harmed = Harmed::default();
    for resource in stranded::custom_resources(scope) {
        let harm =
            if resource.object.needs_finalizing() { Harm::FinalizerLosesController } else { Harm::LosesController };
        harmed.add(harm, resource);
    }
    for StrandedFinalizer { stranded, finalizer, evidence } in finalized::without_controller(scope) {
        match evidence {
            Evidence::Strong => harmed.add(Harm::FinalizerLosesController, stranded),
            Evidence::Weak => {
                harmed.suspected.entry((stranded.loses, finalizer)).or_default().push(stranded.object.id.clone())
            }
        }
    }
    for user in finalized::without_configuration(scope).into_iter().chain(holders::unable_to_destroy(scope)) {
        harmed.add(Harm::FinalizerLosesConfiguration, user);
    }
    for caller in stranded::callers(scope) {
        let harm = if would_fail_requests(scope, &caller.object) { Harm::RequestsFail } else { Harm::LosesService };
        harmed.add(harm, caller);
    }
    for volume in stranded::volumes(scope).into_iter().chain(stranded::snapshots(scope)) {
        harmed.add(Harm::VolumeLosesDriver, volume);
    }
    harmed
}

fn would_fail_requests(scope: &Scope, caller: &Object) -> bool {
    if caller.is(CRD) {
        return stranded::has_outside_instances(scope, caller);
    }
    let calls = webhooks::calls(caller);
    calls.iter().any(|call| call.fails_closed && stranded::loss_behind(scope, &call.service).is_some())
}

fn resolutions(scope: &Scope, harm: Harm, lost: &ObjectRef, objects: &[ObjectRef]) -> Vec<Resolution> {
    let first = what_to_delete(scope, &objects[0]);
    let mut resolutions = vec![Resolution::Keep(enough_to_keep(scope, lost)), Resolution::DeleteThemFirst(first)];
    let can_be_included = match harm {
        Harm::RequestsFail => !objects.iter().any(|id| id.is(CRD)),
        Harm::FinalizerLosesController => objects.iter().all(|id| scope.keeps_crd_of(&id.kind)),
        _ => false,
    };
    if can_be_included {
        resolutions.push(Resolution::Include(Include::Dependents(None)));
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
    let harmed = find_harmed(&Scope::build(&context).ok()?);
    harmed.objects.into_keys().find(|(harm, _)| harm.is_serious()).map(|(_, lost)| lost)
}
