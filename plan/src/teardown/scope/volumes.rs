//! PVCs made from a StatefulSet's templates, and the PersistentVolumes and snapshot contents behind claims.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::k8s::identity::ObjectRef;
use crate::k8s::identity::{Uid, Within};
use crate::k8s::kinds::{DAEMON_SET, DEPLOYMENT, JOB, PV, PVC, REPLICA_SET, STATEFUL_SET, VOLUME_SNAPSHOT, WORKLOADS};
use crate::k8s::object::LiveObject;
use crate::k8s::object::{Depth, Object};
use crate::k8s::storage;
use crate::model::hold;
use crate::model::keep::KeepReason;
use crate::model::options::Include;
use crate::model::origin::Origin;
use crate::model::origin::Root;
use crate::model::progress::Pin;
use crate::snapshot::best_effort::Check;
use crate::teardown::scope::{Scope, ScopeEntry, descendants, pins};

pub(super) fn add(scope: &mut Scope) {
    for stateful_set in scope.of_kind(STATEFUL_SET) {
        add_template_pvcs(scope, &stateful_set);
    }
    for claim in [PVC, VOLUME_SNAPSHOT].map(|kind| scope.of_kind(kind)).concat() {
        add_bound_volume(scope, &claim);
    }
    for (uid, pin) in &scope.context.progress.journal.pins {
        if pin.origin == Origin::Reclaimed {
            add_released_volume(scope, uid, pin);
        }
    }
    add_late_template_pvcs(scope);
}

/// A StatefulSet can make one more PVC just before it is deleted. Only the names of its other PVCs then lead to that.
fn add_late_template_pvcs(scope: &mut Scope) {
    let context = scope.context;
    let mut series = BTreeMap::new();
    for pin in context.progress.journal.pins.values().filter(|pin| pin.origin == Origin::TemplatePvc) {
        if context.options.includes(&Include::Volumes) && pins::is_for_a_target(scope, pin) {
            series.extend(series_of(&pin.id).map(|series| (series, &pin.root)));
        }
    }

    let namespaces: BTreeSet<&str> = series.keys().map(|(namespace, _)| *namespace).collect();
    for namespace in namespaces {
        for pvc in context.view.best_effort(Check::Pvcs).list(PVC, Within::Namespace(namespace), Depth::Full) {
            let is_from_template = pvc
                .pvc_creator
                .as_ref()
                .is_some_and(|creator| context.options.rules.habits().is_control_plane(creator));
            let root = series_of(&pvc.id).and_then(|key| series.get(&key).map(|root| Arc::clone(root)));
            if is_from_template && let Some(root) = root {
                scope.admit(ScopeEntry::under(&root, &pvc, Origin::TemplatePvc));
            }
        }
    }
}

/// A PVC's namespace, and its name without the ordinal.
fn series_of(pvc: &ObjectRef) -> Option<(&str, &str)> {
    let (stem, ordinal) = pvc.name.rsplit_once('-')?;
    ordinal.parse::<u32>().is_ok().then_some((pvc.ns(), stem))
}

fn add_template_pvcs(scope: &mut Scope, stateful_set: &ScopeEntry) {
    if stateful_set.object.workload().is_none_or(|pods| pods.claim_templates.is_empty()) {
        return;
    }
    let reads = scope.context.view.best_effort(Check::Pvcs);
    for pvc in reads.list(PVC, stateful_set.id().surroundings(), Depth::Full) {
        let Some(ordinal) = pvc.ordinal_in(&stateful_set.object) else { continue };
        let entry = ScopeEntry::under(&stateful_set.root, &pvc, Origin::TemplatePvc);
        if !was_made_by(scope, &pvc, ordinal, &stateful_set.object) {
            scope.keep(entry, KeepReason::LookalikePvc(stateful_set.id().clone()));
        } else if scope.context.options.includes(&Include::Volumes) {
            scope.admit(entry);
        } else {
            scope.keep(entry, KeepReason::TemplatePvc(stateful_set.id().clone()));
        }
    }
}

/// The name alone proves nothing, since a copy called `data-db-20261224` fits it too.
fn was_made_by(scope: &Scope, pvc: &Object, ordinal: u32, stateful_set: &Object) -> bool {
    if let Some(creator) = &pvc.pvc_creator {
        return scope.context.options.rules.habits().is_control_plane(creator);
    }
    // Without managed fields, only the PVC of a current replica counts.
    let replicas = stateful_set.workload().and_then(|pods| pods.replicas);
    i64::from(ordinal) < replicas.unwrap_or(1)
}

fn add_bound_volume(scope: &mut Scope, claim: &ScopeEntry) {
    let Some(id) = storage::bound_object(&claim.object) else { return };
    let Some(live) = scope.context.view.best_effort(Check::Volumes).get(&id, Depth::Full) else { return };
    if storage::claimant(&live).as_ref() == Some(claim.id()) {
        add_volume(scope, &live, &Arc::new(claim.root.moved_to(claim.id())));
    }
}

/// A volume or content whose claim is gone. A new PVC of the same name, as a StatefulSet makes, is not its own.
fn add_released_volume(scope: &mut Scope, uid: &Uid, pin: &Pin) {
    let view = scope.context.view;
    let Some(live) = view.best_effort(Check::Volumes).get(&pin.id, Depth::Full) else { return };
    if live.uid != *uid || storage::claimant(&live).as_ref() != Some(&pin.root.id) {
        return;
    }

    // If the claim cannot be read, the volume has to be waited for.
    let claim = view.best_effort(Check::Volumes).get(&pin.root.id, Depth::Metadata);
    if claim.is_none_or(|claim| live.as_pv().is_some_and(|volume| !volume.is_reserved_for(&claim.uid))) {
        add_volume(scope, &live, &pin.root);
    }
}

fn add_volume(scope: &mut Scope, live: &LiveObject, root: &Arc<Root>) {
    let entry = ScopeEntry::under(root, live, Origin::Reclaimed);
    if storage::is_deleted_with_its_claim(live) {
        scope.admit(entry);
    } else if hold::is_held(live) {
        scope.keep(entry, KeepReason::HeldVolume);
    } else if live.is(PV) {
        scope.keep(entry, KeepReason::RetainedVolume);
    }
}

/// A workload outside the scope that uses a PVC, or would once it is scaled up.
pub fn outside_user(scope: &Scope, pvc: &Object) -> Option<ObjectRef> {
    let reads = scope.context.view.best_effort(Check::Pvcs);
    let workloads = WORKLOADS.map(|kind| reads.list(kind, pvc.id.surroundings(), Depth::Full));
    for user in workloads.iter().flatten() {
        let mounts = user.workload().is_some_and(|pods| !pods.finished && pods.mounts_pvc(&pvc.id.name));
        if (mounts || pvc.ordinal_in(user).is_some())
            && !scope.has(&user.id)
            && will_run(scope, user)
            && !is_replaced_by_the_apply(scope, user)
        {
            return Some(user.id.clone());
        }
    }
    None
}

/// A pod of a rollout can be read before its ReplicaSet is, and then looks as if it were outside the scope.
fn will_run(scope: &Scope, workload: &Object) -> bool {
    let owners = &workload.owners;
    let has_lost_its_owners = !owners.is_empty() && owners.iter().all(|owner| scope.is_owner_gone(workload, owner));
    let is_retired = matches!(workload.id.kind.parts(), JOB | REPLICA_SET)
        && workload.workload().is_some_and(|pods| pods.settled && pods.replicas.unwrap_or(0) == 0);
    !workload.terminating
        && !has_lost_its_owners
        && !is_retired
        && !descendants::has_hidden_owner_in_scope(scope, workload)
}

/// An apply rolls out the workloads in its input before it prunes. What they mount then is what their own specs say.
fn is_replaced_by_the_apply(scope: &Scope, workload: &Object) -> bool {
    let Some(prune) = &scope.context.request.prune else { return false };
    let view = scope.context.view;
    let is_rolled_out = |child: &Object| {
        let mut owners = child.owners.iter().map(|owner| view.owner_id(child, owner));
        owners.any(|id| matches!(id.kind.parts(), DEPLOYMENT | STATEFUL_SET | DAEMON_SET) && prune.input.contains(&id))
    };
    let mut owners = workload.owners.iter().filter_map(|owner| view.owner(workload, owner).ok()?);
    is_rolled_out(workload) || owners.any(|owner| is_rolled_out(&owner))
}
