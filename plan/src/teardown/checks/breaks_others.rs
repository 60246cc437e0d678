//! Objects outside the plan would lose their controller, their Service or their storage driver.

use std::collections::BTreeMap;

use crate::analysis::webhooks;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::CRD;
use crate::k8s::object::Object;
use crate::model::options::Include;
use crate::model::refusal::{Harm, RefusalCause, Resolution};
use crate::model::warning::Warning;
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;
use crate::teardown::scope::stranded::{self, Stranded};

/// The harmed objects, by what they suffer and what they lose.
#[derive(Default)]
struct Harmed(BTreeMap<(Harm, ObjectRef), Vec<ObjectRef>>);

impl Harmed {
    fn add(&mut self, harm: Harm, stranded: Stranded) {
        if !stranded.object.terminating {
            self.0.entry((harm, stranded.loses)).or_default().push(stranded.object.id.clone());
        }
    }
}

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    for ((harm, lost), objects) in find_harmed(scope).0 {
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
    for caller in stranded::callers(scope) {
        let harm = if would_fail_requests(scope, &caller.object) { Harm::RequestsFail } else { Harm::LosesService };
        harmed.add(harm, caller);
    }
    for volume in stranded::volumes(scope) {
        harmed.add(Harm::VolumeLosesDriver, volume);
    }
    harmed
}

fn would_fail_requests(scope: &Scope, caller: &Object) -> bool {
    let calls = webhooks::calls(caller);
    !caller.is(CRD)
        && calls.iter().any(|call| call.fails_closed && stranded::loss_behind(scope, &call.service).is_some())
}

fn resolutions(scope: &Scope, harm: Harm, lost: &ObjectRef, objects: &[ObjectRef]) -> Vec<Resolution> {
    let mut resolutions = vec![Resolution::Keep(lost.clone()), Resolution::DeleteThemFirst(objects[0].clone())];
    let can_be_included = match harm {
        Harm::RequestsFail => true,
        Harm::FinalizerLosesController => objects.iter().all(|id| scope.keeps_crd_of(&id.kind)),
        _ => false,
    };
    if can_be_included {
        resolutions.push(Resolution::Include(Include::Dependents(None)));
    }
    resolutions.push(Resolution::Abandon);
    resolutions
}
