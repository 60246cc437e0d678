//! Finds what lies outside the scope and depends on something inside it.

use std::collections::{BTreeMap, BTreeSet};

use super::volumes::bound_pvc;
use super::{Scope, ScopeEntry};
use crate::analysis::controllers::Controller;
use crate::analysis::rbac::{Fit, Grant, WRITE};
use crate::analysis::webhooks;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, LiveObject};
use crate::model::target::Source;
use crate::util::json::Lookup;

pub struct Stranded {
    pub object: LiveObject,
    /// What it would lose.
    pub loses: ObjectRef,
    /// The installation that takes that away.
    pub source: Source,
}

fn stranded(scope: &Scope, object: &LiveObject, loses: &ObjectRef) -> Option<Stranded> {
    let entry = &scope.entries[scope.index_of(loses)?];
    Some(Stranded { object: object.clone(), loses: loses.clone(), source: entry.root.source.clone() })
}

/// What the scope takes that a controller cannot work without, unless the controller is doomed already.
fn loss(scope: &Scope, controller: &Controller) -> Option<ObjectRef> {
    let taken = |id: &ObjectRef| scope.has(id).then(|| id.clone());
    let rights: Option<Vec<_>> = controller.grants.iter().map(|grant| grant.iter().find_map(taken)).collect();
    let loss = taken(&controller.workload.id).or_else(|| taken(&controller.account()?)).or_else(|| rights?.pop());
    loss.filter(|_| !scope.context.view.is_being_deleted(&controller.workload))
}

fn affected_grants<'s>(scope: &'s Scope) -> Vec<&'s Grant> {
    let is_rbac = |id: &ObjectRef| matches!(id.kind.parts(), ROLE | CLUSTER_ROLE | ROLE_BINDING | CLUSTER_ROLE_BINDING);
    let account = |entry: &'s ScopeEntry| {
        let name = entry
            .object
            .workload()
            .map(|pods| &pods.account)
            .or(entry.object.is(SERVICE_ACCOUNT).then_some(&entry.id().name));
        Some((entry.id().ns(), &**name?))
    };
    let accounts: foldhash::HashSet<_> = scope.entries.iter().filter_map(account).collect();
    if accounts.is_empty() && !scope.entries.iter().any(|entry| is_rbac(entry.id())) {
        return Vec::new();
    }
    let rbac = scope.context.controllers.rbac();
    let taken = rbac.grants.iter().filter(|grant| scope.has(&grant.binding.id) || scope.has(&grant.role));
    let granted = accounts.iter().flat_map(|(namespace, name)| rbac.granted_to(namespace, name));
    granted.chain(taken).map(|grant| (&grant.binding.id, grant)).collect::<BTreeMap<_, _>>().into_values().collect()
}

/// Custom resources that would lose every controller whose rules name their kind.
pub fn resources(scope: &Scope) -> Vec<Stranded> {
    let (view, controllers) = (scope.context.view, &scope.context.controllers);
    let (grants, mut found) = (affected_grants(scope), Vec::new());
    for resource in view.catalog().searchable().filter(|resource| resource.kind.is_custom()) {
        let naming = grants.iter().filter(|grant| grant.fit(view, resource, &WRITE) == Some(Fit::Named));
        let mut homes: BTreeSet<_> = naming.map(|grant| grant.binding.id.ns()).collect();
        if homes.contains("") {
            homes.retain(|home| home.is_empty());
        }
        let instances =
            homes.iter().flat_map(|home| view.list(resource.kind.clone(), home, Depth::Metadata).unwrap_or_default());
        for instance in instances.filter(|instance| !scope.has(&instance.id)) {
            let losses: Option<Vec<_>> =
                controllers.named(&instance.id).iter().map(|named| loss(scope, named)).collect();
            found.extend(losses.and_then(|losses| stranded(scope, &instance, losses.first()?)));
        }
    }
    found
}

/// APIServices, webhooks and staying CRDs that would call a Service with nothing behind it.
pub fn callers(scope: &Scope) -> Vec<Stranded> {
    if !scope.entries.iter().any(|entry| entry.object.is(SERVICE) || entry.object.workload().is_some()) {
        return Vec::new();
    }
    let crds = scope.stays.values().map(|(entry, _)| entry.object.clone()).filter(|object| object.is(CRD));
    let outside = webhooks::callers(scope.context.view).into_iter().chain(crds).filter(|caller| !scope.has(&caller.id));
    let strand = |caller: LiveObject| {
        let mut calls = webhooks::calls(&caller);
        calls.sort_by_key(|call| !call.fails_closed);
        calls.iter().find_map(|call| stranded(scope, &caller, &lost_backend(scope, &call.service)?))
    };
    outside.filter_map(strand).collect()
}

pub fn lost_backend(scope: &Scope, service: &ObjectRef) -> Option<ObjectRef> {
    if scope.has(service) {
        return Some(service.clone());
    }
    let is_near = service.namespace.as_ref().is_some_and(|namespace| scope.reach.namespaces.contains(namespace));
    let backends = if is_near { webhooks::backends(&scope.context.controllers, service) } else { Vec::new() };
    backends.first().filter(|_| backends.iter().all(|backend| scope.has(&backend.id))).map(|backend| backend.id.clone())
}

/// Bound volumes that would lose their driver.
pub fn volumes(scope: &Scope) -> Vec<Stranded> {
    let view = scope.context.view;
    let Some(resource) = view.catalog().get(&PV.into()) else { return Vec::new() };
    let takes_provisioner =
        affected_grants(scope).iter().any(|grant| grant.fit(view, resource, &["delete"]) == Some(Fit::Named));
    if !takes_provisioner && scope.of_kind(CSI_DRIVER).is_empty() {
        return Vec::new();
    }
    let strand = |volume: LiveObject| {
        let body = volume.body();
        let is_outside =
            body.str("/status/phase") == "Bound" && !scope.has(&volume.id) && !scope.has(&bound_pvc(&volume)?);
        let driver = body.text("/spec/csi/driver").or(volume.annotations.get("pv.kubernetes.io/provisioned-by"));
        let driver = ObjectRef::new(CSI_DRIVER, "", driver.filter(|_| is_outside)?);
        if let Some(stranded) = stranded(scope, &volume, &driver) {
            return Some(stranded);
        }
        // Nothing ties a workload to a driver's name, so another driver's CSIDriver or provisioner gives the benefit of the doubt.
        let losses: Vec<_> =
            scope.context.controllers.named(&volume.id).iter().map(|named| loss(scope, named)).collect();
        let takes_class = scope.has(&ObjectRef::new(STORAGE_CLASS, "", body.str("/spec/storageClassName")));
        let is_its_driver = takes_class || (losses.iter().all(Option::is_some) && scope.of_kind(CSI_DRIVER).is_empty());
        stranded(scope, &volume, losses.iter().flatten().next().filter(|_| is_its_driver)?)
    };
    view.list(PV, "", Depth::Full).unwrap_or_default().into_iter().filter_map(strand).collect()
}
