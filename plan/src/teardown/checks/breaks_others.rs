//! Objects outside the plan would lose their controller, their Service or their storage driver.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::finalizers::Evidence;
use crate::analysis::webhooks;
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::kinds::CRD;
use crate::k8s::object::Object;
use crate::model::options::Include;
use crate::model::refusal::{Harm, RefusalCause, Resolution};
use crate::model::warning::Warning;
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;
use crate::teardown::scope::finalized::{self, StrandedFinalizer};
use crate::teardown::scope::stranded::{self, Stranded};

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
        if harm.is_serious() && !scope.context.options.abandon {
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
    for user in finalized::without_configuration(scope) {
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
    let mut resolutions = vec![Resolution::Keep(lost.clone()), Resolution::DeleteThemFirst(objects[0].clone())];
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
