//! Whether the plan's risks are what it would destroy outside the cluster: statement 4.

use foldhash::HashSet;

use super::cascades::reclaimed_with;
use super::case::{Case, Verdict, flaw};
use crate::external::OnDeletion;
use crate::k8s::identity::Uid;
use crate::k8s::kinds::DATA;
use crate::k8s::shapes::{PvPhase, ReclaimPolicy};
use crate::model::external_kinds::Nature;
use crate::model::flaw::Problem;
use crate::teardown::edit::Edit;
use crate::teardown::plan::{Node, Note};

pub(super) fn check(case: &Case) -> Verdict {
    let options = &case.request.options;
    let listed: HashSet<&Uid> = case.plan.risks().map(|risk| &risk.uid).collect();
    for node in case.deletions().filter(|node| !node.object.terminating) {
        if !listed.contains(&node.object.uid) && destroys(case, node) == Some(true) && !is_listed_by_claim(case, node) {
            return flaw(&node.object.id, Problem::UnlistedRisk);
        }
    }

    for risk in case.plan.risks() {
        let Some(index) = case.deletion(&risk.object) else { return flaw(&risk.object, Problem::FalseRisk) };
        let node = &case.plan.nodes[index];
        let is_certain = risk.footprint.on_deletion == OnDeletion::Destroyed;
        if is_certain && destroys(case, node) == Some(false) {
            return flaw(&risk.object, Problem::FalseRisk);
        }

        let is_disk = risk.footprint.nature == Nature::Disk;
        let is_ephemeral = node.object.owners.iter().any(|owner| &*owner.kind == "Pod");
        let lacks_consent = is_disk
            && !is_ephemeral
            && case.request.prune.is_some()
            && !options.destroy_data
            && case.plan.data_loss.is_none();
        if options.protect_data || (options.hold_volumes && is_disk) || lacks_consent {
            return flaw(&risk.object, Problem::BreaksPromise);
        }
    }
    Ok(())
}

/// A disk is listed once, under its PVC if that is deleted too.
fn is_listed_by_claim(case: &Case, node: &Node) -> bool {
    let claim = node.object.as_pv().and_then(|volume| volume.claim());
    claim.is_some_and(|id| case.removes(&id))
}

/// Whether a deletion destroys something outside the cluster. `None` means that only a product's rules can tell.
fn destroys(case: &Case, node: &Node) -> Option<bool> {
    let object = &node.object;
    if let Some(volume) = object.as_pv() {
        // A driver deletes the disk of a released volume, and that of one which its own finalizer holds.
        let is_released = volume.claim().is_some() && volume.status.phase != PvPhase::Failed;
        let is_reclaimed = volume.spec.persistent_volume_reclaim_policy == ReclaimPolicy::Delete
            && (is_released || object.needs_finalizing());
        return Some(is_reclaimed || node.notes.contains(&Note::EndsHold));
    }

    if object.id.namespace.is_some() && DATA.contains(&object.id.kind.parts()) {
        // What cannot be read has to count as destroyed.
        let Ok(storage) = reclaimed_with(case, object) else { return Some(true) };
        let node =
            storage.as_ref().and_then(|storage| case.by_uid.get(&storage.uid)).map(|index| &case.plan.nodes[*index]);
        let is_held = node.is_some_and(|node| node.edits().contains(&Edit::HoldVolume));
        return Some(storage.is_some() && !is_held);
    }

    // A user's rules file may describe any other kind differently.
    let is_load_balancer = object.as_service().is_some_and(|service| service.spec.r#type == "LoadBalancer");
    let is_last_holder = node.notes.contains(&Note::DestroysExternalResource);
    (case.request.options.rules.files().is_empty() && (is_load_balancer || is_last_holder)).then_some(true)
}
