//! Finds what lies outside the scope and depends on something inside it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use crate::analysis::controllers::{Controller, service_account_of};
use crate::analysis::rbac::{self, Fit, Grant, WRITE};
use crate::analysis::webhooks;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{CRD, CSI_DRIVER, PV, SERVICE, SERVICE_ACCOUNT, STORAGE_CLASS};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::PvPhase;
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::teardown::scope::{Scope, contents};
use crate::util::json::Lookup;

pub struct Stranded {
    pub object: LiveObject,
    pub loses: ObjectRef,
    /// The installation that `loses` is deleted with.
    pub source: Source,
}

impl Stranded {
    /// `None` unless the scope deletes `loses`.
    pub(super) fn new(scope: &Scope, object: &LiveObject, loses: &ObjectRef) -> Option<Self> {
        let source = scope.entry(loses)?.root.source.clone();
        Some(Self { object: object.clone(), loses: loses.clone(), source })
    }
}

/// Custom resources that would lose every controller whose rules name their kind.
pub fn custom_resources(scope: &Scope) -> Vec<Stranded> {
    let context = scope.context;
    let grants = affected_grants(scope);
    let mut found = Vec::new();
    for resource in context.view.catalog().searchable().filter(|resource| resource.kind.is_custom()) {
        for instance in instances_under(scope, &grants, resource) {
            if scope.has(&instance.id) {
                continue;
            }
            if let Some(lost) = loss_of_all(scope, &context.controllers.named(&instance.id)) {
                found.extend(Stranded::new(scope, &instance, &lost));
            }
        }
    }
    found
}

/// The instances of a kind wherever one of the grants allows writing it by name.
pub(super) fn instances_under(scope: &Scope, grants: &[&Grant], resource: &Resource) -> Vec<LiveObject> {
    let view = scope.context.view;
    let naming = grants.iter().filter(|grant| grant.fit(view, resource, &WRITE) == Some(Fit::Named));
    let mut places: BTreeSet<Within> = naming.map(|grant| grant.binding.id.surroundings()).collect();
    if places.contains(&Within::Cluster) {
        places = BTreeSet::from([Within::Cluster]);
    }

    let reads = view.best_effort(Check::CustomResources);
    places.into_iter().flat_map(|within| reads.list(resource.kind.clone(), within, Depth::Metadata)).collect()
}

/// What the first of some controllers loses, if every one of them loses something.
pub(super) fn loss_of_all(scope: &Scope, controllers: &[Controller]) -> Option<ObjectRef> {
    let losses: Option<Vec<ObjectRef>> = controllers.iter().map(|controller| loss(scope, controller)).collect();
    losses?.into_iter().next()
}

/// What the scope deletes that a controller cannot work without. One that is being deleted anyway loses nothing.
fn loss(scope: &Scope, controller: &Controller) -> Option<ObjectRef> {
    let workload = &controller.workload;
    let lost = if scope.has(&workload.id) {
        workload.id.clone()
    } else if let Some(service_account) = service_account_of(workload).filter(|id| scope.has(id)) {
        service_account
    } else {
        lost_permission(scope, controller)?
    };
    if scope.context.view.is_being_deleted(workload) { None } else { Some(lost) }
}

/// A deleted binding or role, if each of the controller's grants loses one.
fn lost_permission(scope: &Scope, controller: &Controller) -> Option<ObjectRef> {
    let mut lost = None;
    for grant in &controller.grants {
        lost = Some([&grant.binding, &grant.role].into_iter().find(|id| scope.has(id))?);
    }
    lost.cloned()
}

/// The grants that are deleted, or whose ServiceAccount or workload is.
pub(super) fn affected_grants<'s>(scope: &'s Scope) -> Vec<&'s Grant> {
    let mut service_accounts: HashSet<(&str, &str)> = HashSet::default();
    for entry in &scope.entries {
        if let Some(pods) = entry.object.workload() {
            service_accounts.insert((entry.id().ns(), &pods.service_account));
        } else if entry.object.is(SERVICE_ACCOUNT) {
            service_accounts.insert((entry.id().ns(), &entry.id().name));
        }
    }
    if service_accounts.is_empty() && !scope.entries.iter().any(|entry| rbac::is_rbac(entry.id())) {
        return Vec::new();
    }

    let rbac = scope.context.controllers.rbac();
    let deleted = rbac.grants.iter().filter(|grant| scope.has(&grant.binding.id) || scope.has(&grant.role));
    let granted = service_accounts.iter().flat_map(|(namespace, name)| rbac.granted_to(namespace, name));
    let by_binding: BTreeMap<&ObjectRef, &Grant> =
        granted.chain(deleted).map(|grant| (&grant.binding.id, grant)).collect();
    by_binding.into_values().collect()
}

/// APIServices, webhooks and kept CRDs that would call a Service with nothing behind it.
pub fn callers(scope: &Scope) -> Vec<Stranded> {
    if !scope.entries.iter().any(|entry| entry.object.is(SERVICE) || entry.object.workload().is_some()) {
        return Vec::new();
    }
    let mut callers = webhooks::callers(scope.context.view);
    callers.extend(scope.kept.values().map(|kept| &kept.entry.object).filter(|object| object.is(CRD)).cloned());

    let mut found = Vec::new();
    for caller in callers.iter().filter(|caller| !scope.has(&caller.id)) {
        let mut calls = webhooks::calls(caller);
        calls.sort_by_key(|call| !call.fails_closed);
        if let Some(lost) = calls.iter().find_map(|call| loss_behind(scope, &call.service)) {
            found.extend(Stranded::new(scope, caller, &lost));
        }
    }
    found
}

/// If the instances cannot be listed, there may be some.
pub fn has_outside_instances(scope: &Scope, crd: &Object) -> bool {
    match contents::instances(scope.context.view, crd) {
        Ok(instances) => instances.iter().any(|instance| !scope.has(&instance.id)),
        Err(_) => true,
    }
}

/// The Service if it is deleted, or one of the workloads behind it if all of them are.
pub fn loss_behind(scope: &Scope, service: &ObjectRef) -> Option<ObjectRef> {
    if scope.has(service) {
        return Some(service.clone());
    }
    if !scope.reach.namespaces.contains(service.ns()) {
        return None;
    }
    let workloads = webhooks::workloads_behind(&scope.context.controllers, service);
    let first = workloads.first()?;
    if workloads.iter().all(|workload| scope.has(&workload.id)) { Some(first.id.clone()) } else { None }
}

/// Snapshots that would lose their driver, which alone can delete them.
pub fn snapshots(scope: &Scope) -> Vec<Stranded> {
    let view = scope.context.view;
    let mut found = Vec::new();
    if scope.of_kind(CSI_DRIVER).is_empty() {
        return found;
    }
    for resource in view.catalog().searchable().filter(|resource| resource.kind.kind.ends_with("SnapshotContent")) {
        for content in view.best_effort(Check::Volumes).list(resource.kind.clone(), Within::Cluster, Depth::Full) {
            if let Some(driver) = content.body().and_then(|body| body.text("/spec/driver"))
                && !scope.has(&content.id)
            {
                found.extend(Stranded::new(scope, &content, &ObjectRef::cluster_scoped(CSI_DRIVER, driver)));
            }
        }
    }
    found
}

/// PersistentVolumes that would lose their driver while they are bound, or released and not yet reclaimed.
pub fn volumes(scope: &Scope) -> Vec<Stranded> {
    let view = scope.context.view;
    let Some(resource) = view.catalog().get(&PV.into()) else { return Vec::new() };
    let deletes_a_provisioner =
        affected_grants(scope).iter().any(|grant| grant.fit(view, resource, &["delete"]) == Some(Fit::Named));
    let deletes_a_csi_driver = !scope.of_kind(CSI_DRIVER).is_empty();
    if !deletes_a_provisioner && !deletes_a_csi_driver {
        return Vec::new();
    }

    let mut found = Vec::new();
    for volume in view.best_effort(Check::Volumes).list(PV, Within::Cluster, Depth::Full) {
        let Some(driver) = driver_of_outside_volume(scope, &volume) else { continue };
        if scope.has(&driver) {
            found.extend(Stranded::new(scope, &volume, &driver));
            continue;
        }

        // Nothing ties a workload to a driver's name. So the volume counts only if its StorageClass is deleted too, or
        // if no provisioner is left and no other driver's CSIDriver explains the deletion.
        let provisioners = scope.context.controllers.named(&volume.id);
        let losses: Vec<ObjectRef> = provisioners.iter().filter_map(|provisioner| loss(scope, provisioner)).collect();
        let loses_all = losses.len() == provisioners.len() && !deletes_a_csi_driver;
        if let Some(lost) = losses.first()
            && (loses_all || deletes_class_of(scope, &volume))
        {
            found.extend(Stranded::new(scope, &volume, lost));
        }
    }
    found
}

fn driver_of_outside_volume(scope: &Scope, object: &Object) -> Option<ObjectRef> {
    let volume = object.as_pv()?;
    let awaits_reclaim = volume.status.phase == PvPhase::Released && volume.is_deleted_with_its_claim();
    if (volume.status.phase != PvPhase::Bound && !awaits_reclaim)
        || scope.has(&object.id)
        || scope.has(&volume.claim()?)
    {
        return None;
    }
    let name = match &volume.spec.csi {
        Some(csi) => &csi.driver,
        None => object.annotations.get("pv.kubernetes.io/provisioned-by")?,
    };
    Some(ObjectRef::cluster_scoped(CSI_DRIVER, name))
}

fn deletes_class_of(scope: &Scope, volume: &Object) -> bool {
    let class = volume.as_pv().and_then(|volume| volume.spec.storage_class_name.as_deref());
    class.is_some_and(|name| scope.has(&ObjectRef::cluster_scoped(STORAGE_CLASS, name)))
}
