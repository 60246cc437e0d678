//! The evidence against one object. Whether something still uses it is asked afterwards.

use super::search::Search;
use super::{Cause, Suspect, Suspects, crds, running};
use crate::analysis::{finalizers, webhooks};
use crate::external;
use crate::installers;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CLUSTER_ROLE_BINDING, CRD, ENDPOINTS, PV, PVC, ROLE_BINDING, SERVICE, SERVICE_ACCOUNT};
use crate::k8s::kinds::{STATEFUL_SET, WORKLOADS};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::Shape;
use crate::snapshot::best_effort::Check;
use crate::store::secrets::KIND_LABEL;

pub(super) fn suspect(search: &Search, object: &LiveObject) -> Option<Suspect> {
    let cause = finalizer_without_controller(search, object).or_else(|| why_left_over(search, object))?;
    if !search.is_nobodys(object) {
        return None;
    }

    let mut installation = installers::marking(object).into_iter().next();
    if installation.is_none() && cause == Cause::HookOfNoRelease {
        installation = installers::named_by_label(object);
    }
    let mut suspect = Suspect::new(object, cause, installation);
    let detailed = search.view.best_effort(Check::Hint).detailed(object);
    suspect.footprint = external::footprint(search.view, search.rules, &detailed);
    Some(suspect)
}

fn why_left_over(search: &Search, object: &LiveObject) -> Option<Cause> {
    if is_handled_by_others(search, object) {
        return None;
    }
    let marks = installers::marking(object);
    if !marks.iter().all(|holder| search.is_gone(holder)) {
        return None;
    }

    let specific = match object.id.kind.parts() {
        PV => pvc_gone(search, object),
        _ if webhooks::is_caller(object) => service_gone(search, object),
        _ => None,
    };
    if specific.is_some() {
        return specific;
    }
    if !marks.is_empty() && search.is_as_installed(object) {
        return Some(Cause::InstallationGone);
    }
    if installers::is_hook(object) && search.is_as_installed(object) && !running::runs(search, object) {
        return Some(Cause::HookOfNoRelease);
    }

    match object.id.kind.parts() {
        PVC => stateful_set_gone(search, object),
        ROLE_BINDING | CLUSTER_ROLE_BINDING => subjects_gone(search, object),
        CRD => Some(Cause::CrdWithoutController { group: object.id.name.split_once('.')?.1.into() }),
        _ => None,
    }
}

/// Its owner, its Service or its deletion removes it, or it is itself the record of an installation.
fn is_handled_by_others(search: &Search, object: &Object) -> bool {
    object.terminating
        || !object.owners.is_empty()
        || object.labels.get(KIND_LABEL).is_some()
        || installers::recorded_in(object).is_some()
        || installers::of_object(object).is_some()
        || (object.is(ENDPOINTS) && !search.is_absent(&object.id.with_kind(SERVICE)))
        || search.rules.habits().is_in_every_namespace(object, search.view.catalog())
}

/// A configuration of which one webhook still works is not left over.
fn service_gone(search: &Search, object: &Object) -> Option<Cause> {
    let calls = webhooks::calls(object);
    if let Some(Shape::WebhookConfiguration(configuration)) = object.shape()
        && configuration.webhooks.len() != calls.len()
    {
        return None;
    }
    let service = calls.first()?.service.clone();
    calls.iter().all(|call| search.is_absent(&call.service)).then_some(Cause::ServiceGone { service })
}

/// A reference without a UID reserves the volume for a PVC that is yet to come.
fn pvc_gone(search: &Search, object: &Object) -> Option<Cause> {
    let volume = object.as_pv()?;
    let pvc = volume.claim()?;
    volume.spec.claim_ref.as_ref()?.uid.as_ref()?;
    let live = search.view.get(&pvc, Depth::Metadata).ok()?;
    live.is_none_or(|live| !volume.is_reserved_for(&live.uid)).then_some(Cause::PvcGone { pvc })
}

/// The control plane creates a PVC without an owner only for a StatefulSet.
fn stateful_set_gone(search: &Search, pvc: &Object) -> Option<Cause> {
    let (_, ordinal) = pvc.id.name.rsplit_once('-')?;
    ordinal.parse::<u32>().ok()?;
    if !search.rules.habits().is_control_plane(pvc.pvc_creator.as_ref()?) {
        return None;
    }

    // A workload that cannot be read may mount it.
    for kind in WORKLOADS {
        let workloads = search.view.list(kind, pvc.id.surroundings(), Depth::Full).ok()?;
        if kind == STATEFUL_SET && workloads.iter().any(|stateful_set| pvc.ordinal_in(stateful_set).is_some()) {
            return None;
        }
    }
    Some(Cause::StatefulSetGone { namespace: pvc.id.namespace.clone()? })
}

/// The cluster cannot know whether a user or a group still exists.
fn subjects_gone(search: &Search, binding: &Object) -> Option<Cause> {
    let Some(Shape::RoleBinding(shape)) = binding.shape() else { return None };
    for subject in &shape.subjects {
        let namespace = subject.namespace.as_deref().unwrap_or(binding.id.ns());
        let is_gone = subject.kind == "ServiceAccount"
            && search.is_absent(&ObjectRef::new(SERVICE_ACCOUNT, namespace, &subject.name));
        if !is_gone {
            return None;
        }
    }
    (!shape.subjects.is_empty()).then_some(Cause::SubjectsGone)
}

/// A controller may run outside the cluster. So an object that is not terminating counts only if its CRD is left over.
fn finalizer_without_controller(search: &Search, object: &LiveObject) -> Option<Cause> {
    if !object.needs_finalizing() || !(object.terminating || crds::is_of_nobodys_kind(search, object)) {
        return None;
    }
    if object.id.kind.is_custom() && crds::has_controller(search, &object.id.kind, &Suspects::new()) {
        return None;
    }

    let has_no_controller = |finalizer: &str| {
        let habits = search.rules.habits();
        !finalizers::may_be_the_clouds(object, finalizer)
            && finalizers::attribute(&search.controllers, object, finalizer, habits, installers::are_installed_together)
                .is_none()
    };
    let finalizer = object.controller_finalizers().find(|finalizer| has_no_controller(finalizer))?;
    search.sees_all_controllers().then(|| Cause::NoController { finalizer: finalizer.clone() })
}
