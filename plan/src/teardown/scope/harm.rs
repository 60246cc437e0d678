//! Finds what lies outside the scope and depends on something inside it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::state::{Effect, Harmed, Scope, ScopeEntry};
use crate::external;
use crate::graph::controllers::{self, BoundRole, Controller, service_account_of};
use crate::graph::edge::Need;
use crate::graph::finalizers::Evidence;
use crate::graph::rbac::{self, Fit, Grant, WRITE};
use crate::graph::relationships::is_class;
use crate::graph::{IfGone, Link, Use};
use crate::installers;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, ObjectRef, Within};
use crate::k8s::kinds::{CRD, CSI_DRIVER, DAEMON_SET, PV, SECRET, SERVICE_ACCOUNT, STORAGE_CLASS};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::PvPhase;
use crate::k8s::storage;
use crate::model::keep::KeepReason;
use crate::model::origin::Origin;
use crate::model::refusal::Harm;
use crate::snapshot::best_effort::Check;
use crate::teardown::context::PlanContext;

/// By convention, a custom kind with one of these endings holds the settings with which a controller reaches a cloud.
const CONFIGURATION_ENDINGS: [&str; 7] =
    ["Provider", "Issuer", "Store", "Config", "Credentials", "Identity", "Connection"];

pub(super) fn find(scope: &Scope) -> Vec<Harmed> {
    let grants = affected_grants(scope);
    let mut found = Vec::new();
    for resource in scope.context.view.catalog().searchable() {
        for object in controlled_under(scope, &grants, resource).iter().filter(|object| !scope.deletes(&object.id)) {
            found.extend(without_controller(scope, object));
        }
    }
    for entry in &scope.entries {
        add_users(scope, entry, &mut found);
        // A replaced agent is back a moment later.
        if !scope.context.options.is_replacement && !entry.object.terminating {
            let served = scope.context.graph.served_only_by(&entry.object, |id| scope.deletes(id));
            found.extend(served.iter().map(|workload| harmed(workload, entry.id(), Harm::LosesNodeAgent)));
        }
    }
    add_holders(scope, &mut found);
    add_volumes(scope, &grants, &mut found);
    found
}

fn harmed(object: &LiveObject, loses: &ObjectRef, harm: Harm) -> Harmed {
    Harmed { object: object.clone(), loses: loses.clone(), effect: Effect::Certain(harm) }
}

/// The grants that are deleted, or whose ServiceAccount or workload is.
fn affected_grants<'s>(scope: &'s Scope) -> Vec<&'s Grant> {
    let mut service_accounts: HashSet<(&str, &str)> = HashSet::default();
    for entry in &scope.entries {
        if let Some(pods) = entry.object.workload() {
            service_accounts.insert((entry.id().ns(), &pods.service_account));
        } else if entry.object.is(SERVICE_ACCOUNT) {
            service_accounts.insert((entry.id().ns(), &entry.id().name));
        }
    }
    if service_accounts.is_empty() && !scope.entries.iter().any(|entry| rbac::is_rbac(&entry.id().kind)) {
        return Vec::new();
    }

    let rbac = scope.context.graph.controllers.rbac();
    let deleted = rbac.grants.iter().filter(|grant| scope.deletes(&grant.binding.id) || scope.deletes(&grant.role));
    let granted = service_accounts.iter().flat_map(|(namespace, name)| rbac.granted_to(namespace, name));
    let by_binding: BTreeMap<&ObjectRef, &Grant> =
        granted.chain(deleted).map(|grant| (&grant.binding.id, grant)).collect();
    by_binding.into_values().collect()
}

/// The objects of a kind that may depend on one of the grants.
fn controlled_under(scope: &Scope, grants: &[&Grant], resource: &Resource) -> Vec<LiveObject> {
    let view = scope.context.view;
    let mut places = BTreeSet::new();
    let mut has_wildcard = false;
    for grant in grants {
        match grant.fit(view, resource, &WRITE) {
            // A wildcard covers every kind. That search is too large to repeat in each round of a run.
            Some(Fit::Wildcard) if scope.context.progress.has_begun => has_wildcard = true,
            Some(Fit::Named | Fit::Wildcard) => places.extend([grant.binding.id.surroundings()]),
            None => {}
        }
    }
    if places.contains(&Within::Cluster) {
        places = BTreeSet::from([Within::Cluster]);
    }
    for within in &places {
        view.best_effort(Check::CustomResources).search(&resource.kind, *within);
    }

    if places.is_empty() && !has_wildcard {
        return Vec::new();
    }
    view.seen_of(&resource.kind)
        .filter(|object| resource.kind.is_custom() || object.needs_finalizing())
        .cloned()
        .collect()
}

fn without_controller(scope: &Scope, object: &LiveObject) -> Option<Harmed> {
    let graph = &scope.context.graph;
    if object.id.kind.is_custom()
        && let named = graph.controllers.named(&object.id)
        && let Some(lost) = loss_of_all(scope, &named)
    {
        let harm = if object.needs_finalizing() {
            Harm::FinalizerLosesController
        } else if is_run_for_somebody(scope, object, &named) {
            Harm::StopsWorking
        } else {
            Harm::LosesController
        };
        return Some(harmed(object, &lost, harm));
    }

    let mut found = Vec::new();
    for finalizer in object.controller_finalizers() {
        let Some(mut attribution) = graph.finalizer_of(object, finalizer) else { continue };
        // If the user keeps only some of an installation's possible controllers, the real one may be among the rest.
        attribution.controllers.retain(|controller| {
            scope.kept.get(&controller.workload.id).is_none_or(|kept| kept.reason != KeepReason::Requested)
        });
        // A disk that is meant to outlive the plan needs nothing more of its driver.
        let outlives = matches!(
            scope.kept.get(&object.id).map(|kept| &kept.reason),
            Some(KeepReason::HeldVolume | KeepReason::RetainedVolume)
        );
        let effect = match attribution.evidence {
            Evidence::Strong if !outlives => Effect::Certain(Harm::FinalizerLosesController),
            Evidence::Strong | Evidence::Weak => Effect::MayLoseController(finalizer.clone()),
        };
        if let Some(loses) = loss_of_all(scope, &attribution.controllers) {
            found.push(Harmed { object: object.clone(), loses, effect });
        }
    }
    found.into_iter().min_by(|a, b| a.effect.cmp(&b.effect))
}

/// Whether a custom resource is somebody else's, and these workloads are its operator and not merely may write it.
fn is_run_for_somebody(scope: &Scope, object: &Object, controllers: &[Controller]) -> bool {
    let view = scope.context.view;
    let is_their_own = |manager: &str| controllers.iter().any(|controller| controller.workload.runs_program(manager));
    let is_their_note = !object.managers.is_empty() && object.managers.iter().all(|manager| is_their_own(manager));
    let Some(resource) = view.catalog().get(&object.id.kind) else { return false };
    let writes_status = |bound: &BoundRole| {
        let role = view.best_effort(Check::Controllers).get(&bound.role, Depth::Full);
        role.is_some_and(|role| rbac::may_write_status(&role, resource))
    };
    let is_operator =
        scope.keeps_crd_of(&resource.kind) || controllers.iter().flat_map(|found| &found.grants).any(writes_status);
    is_operator && !is_their_note && !scope.kept.contains_key(&object.id) && !view.is_being_deleted(object)
}

/// What the first of some controllers loses, if every one of them loses something.
fn loss_of_all(scope: &Scope, controllers: &[Controller]) -> Option<ObjectRef> {
    let losses: Option<Vec<ObjectRef>> = controllers.iter().map(|controller| loss(scope, controller)).collect();
    losses?.into_iter().next()
}

/// What the scope deletes that a controller cannot work without. One that is being deleted anyway loses nothing.
fn loss(scope: &Scope, controller: &Controller) -> Option<ObjectRef> {
    let workload = &controller.workload;
    let lost = if scope.deletes(&workload.id) {
        workload.id.clone()
    } else if let Some(service_account) = service_account_of(workload).filter(|id| scope.deletes(id)) {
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
        lost = Some([&grant.binding, &grant.role].into_iter().find(|id| scope.deletes(id))?);
    }
    lost.cloned()
}

fn add_users(scope: &Scope, entry: &ScopeEntry, found: &mut Vec<Harmed>) {
    let graph = &scope.context.graph;
    // A mounted PVC is kept, or has a warning of its own.
    let users_of =
        |object: &Object| graph.users_by(object, |need| need != Need::Mount, |user| !scope.deletes(&user.id)).found;
    let is_configured_by_it = entry.origin != Origin::Housekeeping && !entry.object.terminating;

    for direct in users_of(&entry.object) {
        let effect = if is_configured_by_it && is_needed_to_finalize(&direct) {
            Some(Effect::Certain(Harm::FinalizerLosesConfiguration))
        } else {
            effect_on(scope, &direct)
        };
        found.extend(effect.map(|effect| Harmed { object: direct.user.clone(), loses: entry.id().clone(), effect }));

        // A finalizer reaches its credentials through an issuer or a provider's configuration.
        if is_configured_by_it
            && entry.object.is(SECRET)
            && is_configuration(&direct.user.id.kind)
            && direct.link.if_gone != IfGone::Nothing
        {
            // For a holder of a Terraform state, a rule knows exactly what it needs.
            let has_no_rule = |found: &Use| !graph.rules.find(&found.user).is_some_and(|rule| rule.is_resolved());
            let indirect = users_of(&direct.user).into_iter().filter(is_needed_to_finalize).filter(has_no_rule);
            for Use { user, .. } in indirect {
                found.push(harmed(&user, entry.id(), Harm::FinalizerLosesConfiguration));
            }
        }
    }
}

fn is_configuration(kind: &GroupKind) -> bool {
    is_class(kind) || (kind.is_custom() && CONFIGURATION_ENDINGS.iter().any(|ending| kind.kind.ends_with(ending)))
}

fn is_needed_to_finalize(Use { user, link }: &Use) -> bool {
    // An Ingress names a Secret for its work, and an installer's object for installing. Neither is for a clean-up.
    let is_credential = link.to.is(SECRET) && (user.id.kind.is_custom() || user.is(PV));
    user.needs_finalizing()
        && link.is(Need::Reference)
        && link.if_gone != IfGone::Nothing
        && (is_credential || is_configuration(&link.to.kind))
        && installers::of_object(user).is_none()
}

fn effect_on(scope: &Scope, Use { user, link }: &Use) -> Option<Effect> {
    if !link.alternatives.iter().all(|id| scope.deletes(id)) {
        return None;
    }
    let harm = match link.if_gone {
        IfGone::Nothing => return None,
        IfGone::RequestsFailInNamespace if scope.deletes_namespace_of(&link.to) => return None,
        IfGone::RequestsFail if user.is(CRD) && !has_outside_instances(scope, user) => Harm::LosesService,
        IfGone::RequestsFail | IfGone::RequestsFailInNamespace => Harm::RequestsFail,
        IfGone::StopsWorking if link.is(Need::Definition) => Harm::LosesDefinition,
        IfGone::StopsWorking if link.is(Need::Call) => Harm::LosesService,
        IfGone::StopsWorking if link.to.is(CSI_DRIVER) && storage::is_snapshot_content(&user.id.kind) => {
            Harm::VolumeLosesDriver
        }
        IfGone::StopsWorking => return is_worth_a_warning(user, link).then_some(Effect::MayStopWorking),
    };
    Some(Effect::Certain(harm))
}

/// People know a workload and not its pods, and a PVC and not its volume.
fn is_worth_a_warning(user: &Object, link: &Link) -> bool {
    let is_spoken_for = if link.is(Need::Node) {
        // A DaemonSet's pod is there for the node, and not the other way round.
        user.owners.iter().any(|owner| owner.kind().parts() == DAEMON_SET)
    } else {
        controllers::is_run_by_a_workload(user) || (user.is(PV) && link.is(Need::Storage))
    };
    !is_spoken_for && !user.workload().is_some_and(|pods| pods.finished)
}

/// If the instances cannot be listed, there may be some.
fn has_outside_instances(scope: &Scope, crd: &Object) -> bool {
    let Ok(instances) = scope.context.graph.instances(crd) else { return true };
    instances.iter().any(|instance| !scope.deletes(&instance.id))
}

/// The holders of a Terraform state, in any namespace, that could no longer destroy their external resource.
fn add_holders(scope: &Scope, found: &mut Vec<Harmed>) {
    let PlanContext { view, options, .. } = scope.context;
    let check = if scope.of_kind(external::TERRAFORM_PROVIDER).next().is_some() {
        Check::ExternalResources
    } else if scope.of_kind(SECRET).any(|entry| entry.origin != Origin::Housekeeping) {
        // Most plans have a Secret, and a tenant should not be warned each time about what they may not list.
        Check::Hint
    } else {
        return;
    };
    let has_holders = |kind: &GroupKind| options.rules.all().iter().any(|rule| rule.is_resolved() && rule.covers(kind));
    let is_still_to_be_deleted = |id: &&ObjectRef| scope.entry(id).is_some_and(|entry| !entry.object.terminating);

    for resource in
        view.catalog().searchable().filter(|resource| resource.kind.is_custom() && has_holders(&resource.kind))
    {
        for holder in view.best_effort(check).list(resource.kind.clone(), Within::Cluster, Depth::Full) {
            // A replaced object is back a moment later, so only a destroy that is under way would miss it.
            if !scope.deletes(&holder.id) && (holder.terminating || !options.is_replacement) {
                let needed = external::needed_to_destroy(view, &options.rules, &holder);
                let lost = needed.iter().find(is_still_to_be_deleted);
                found.extend(lost.map(|lost| harmed(&holder, lost, Harm::FinalizerLosesConfiguration)));
            }
        }
    }
}

/// PersistentVolumes that would lose their driver while they are bound, or released and not yet reclaimed.
fn add_volumes(scope: &Scope, grants: &[&Grant], found: &mut Vec<Harmed>) {
    let PlanContext { view, graph, .. } = scope.context;
    let Some(resource) = view.catalog().known(PV) else { return };
    let deletes_a_provisioner = grants.iter().any(|grant| grant.fit(view, resource, &["delete"]) == Some(Fit::Named));
    let deletes_a_csi_driver = scope.of_kind(CSI_DRIVER).next().is_some();
    if !deletes_a_provisioner && !deletes_a_csi_driver {
        return;
    }

    for volume in view.best_effort(Check::Volumes).list(PV, Within::Cluster, Depth::Full) {
        if !needs_its_driver(scope, &volume) {
            continue;
        }
        let needs = graph.needs_to_be_kept(&volume);
        let deleted = |kind| needs.iter().find(|id| id.is(kind) && scope.deletes(id));
        // Nothing ties a workload to a driver's name. So a provisioner counts only if the StorageClass is deleted too, or
        // if no provisioner is left and no other driver's CSIDriver explains the deletion.
        let provisioners = graph.controllers.named(&volume.id);
        let losses: Vec<ObjectRef> = provisioners.iter().filter_map(|provisioner| loss(scope, provisioner)).collect();
        let is_its_own =
            deleted(STORAGE_CLASS).is_some() || (losses.len() == provisioners.len() && !deletes_a_csi_driver);
        let lost = deleted(CSI_DRIVER).or(losses.first().filter(|_| is_its_own));
        found.extend(lost.map(|lost| harmed(&volume, lost, Harm::VolumeLosesDriver)));
    }
}

fn needs_its_driver(scope: &Scope, object: &Object) -> bool {
    object.as_pv().is_some_and(|volume| {
        let awaits_reclaim = volume.status.phase == PvPhase::Released && volume.is_deleted_with_its_claim();
        (volume.status.phase == PvPhase::Bound || awaits_reclaim)
            && storage::has_driver(object)
            && !scope.deletes(&object.id)
            && volume.claim().is_some_and(|claim| !scope.deletes(&claim))
    })
}
