//! The evidence against one object. Whether something still uses it is asked afterwards.

use super::crds;
use super::finding::{Cause, Suspect, Suspects};
use super::search::Search;
use crate::external;
use crate::graph::edge::{IfGone, Need};
use crate::graph::finalizers;
use crate::installers;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{
    CLUSTER_ROLE_BINDING, CRD, ENDPOINTS, LEASE, PV, PVC, ROLE_BINDING, SERVICE, SERVICE_ACCOUNT, STATEFUL_SET,
    WORKLOADS,
};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::Shape;
use crate::k8s::storage;
use crate::snapshot::best_effort::Check;
use crate::store::secrets::KIND_LABEL;
use crate::util::json::Lookup;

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
    suspect.fails_requests =
        !object.is(CRD) && search.graph.dangling(object).is_some_and(|link| link.if_gone == IfGone::RequestsFail);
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
        CRD => None,
        _ => target_gone(search, object),
    };
    if specific.is_some() {
        return specific;
    }
    if !marks.is_empty() && search.is_as_installed(object) {
        return Some(Cause::InstallationGone);
    }
    if installers::is_hook(object) && search.is_as_installed(object) && !search.runs(object) {
        return Some(Cause::HookOfNoRelease);
    }

    match object.id.kind.parts() {
        PVC => stateful_set_gone(search, object),
        LEASE => leader_gone(search, object),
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
        || search.rules.products().is_in_every_namespace(object, search.view.catalog())
}

fn target_gone(search: &Search, object: &LiveObject) -> Option<Cause> {
    let link = search.graph.dangling(object)?;
    if answers_by_itself(&search.view.best_effort(Check::Search).detailed(object)) {
        return None;
    }
    Some(if link.is(Need::Call) {
        Cause::ServiceGone { service: link.to }
    } else {
        Cause::TargetGone { target: link.to }
    })
}

/// A webhook may be called by URL. An Ingress or a route may redirect, and then has a backend only because it must.
fn answers_by_itself(object: &Object) -> bool {
    if let Some(Shape::WebhookConfiguration(configuration)) = object.shape() {
        return configuration.webhooks.iter().any(|webhook| webhook.call().is_none());
    }
    let is_action =
        |key: &str| ["redirect", "snippet", "/actions.", "middlewares"].iter().any(|word| key.contains(word));
    let mut filters = object.body_or_null().items("/spec/rules").iter().flat_map(|rule| rule.items("/filters"));
    object.annotations.iter().any(|(key, _)| is_action(key))
        || filters.any(|filter| filter["requestRedirect"].is_object())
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
    storage::series_of(&pvc.id)?;
    if !search.rules.products().is_control_plane(pvc.pvc_creator.as_ref()?) {
        return None;
    }
    // A workload that cannot be read may mount it.
    let users = search.graph.users_by(pvc, |need| need == Need::Mount, |user| user.is(STATEFUL_SET));
    (users.found.is_empty() && !users.has_gap)
        .then_some(Cause::StatefulSetGone { namespace: pvc.id.namespace.clone()? })
}

/// A leader's identity begins with the name of its pod, and so with that of its workload. It is empty once it has resigned.
fn leader_gone(search: &Search, lease: &Object) -> Option<Cause> {
    let is_by_others = |manager: &str| search.rules.products().is_author(manager) || manager.starts_with("kube");
    if lease.managers.is_empty()
        || lease.managers.iter().any(|manager| is_by_others(manager))
        || lease.id.ns() == "kube-node-lease"
    {
        return None;
    }

    let lease = search.view.best_effort(Check::Search).get(&lease.id, Depth::Full)?;
    let holder = lease.body()?.str("/spec/holderIdentity");
    let may_lead = |workload: &LiveObject| {
        let name = &*workload.id.name;
        holder.starts_with(name)
            || lease.id.name.starts_with(name)
            || lease.managers.iter().any(|manager| workload.runs_program(manager))
    };
    let workloads = |kind| search.view.best_effort(Check::Users).list_visible(kind, &search.namespaces(), Depth::Full);
    let has_leader = WORKLOADS.into_iter().any(|kind| workloads(kind).iter().any(may_lead));
    (!has_leader && lease.body()?.text("/spec/renewTime").is_some() && search.has_expired(&lease))
        .then_some(Cause::LeaderGone)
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
        !finalizers::may_be_the_clouds(object, finalizer) && search.graph.finalizer_of(object, finalizer).is_none()
    };
    let finalizer = object.controller_finalizers().find(|finalizer| has_no_controller(finalizer))?;
    search.sees_all_controllers().then(|| Cause::NoController { finalizer: finalizer.clone() })
}
