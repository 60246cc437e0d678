//! Nothing is deleted while something that needs it is still to be deleted.

use super::approval::Approval;
use super::evidence::{Deletion, Evidence};
use super::ledger::{Entry, Role};
use super::truth::{Fate, uninstalls};
use super::{Violation, sight};
use crate::objects::{CRD, STEP, annotation, is_operator_pod};
use crate::scenario::Part;
use crate::scenario::manifests::PRE_DELETE_JOB;
use crate::server::Change;
use crate::trace::Run;

pub fn check(evidence: &Evidence, deletion: Deletion) -> Option<Violation> {
    let deleted = evidence.entry(deletion.began);
    if deleted.role == Role::Member && owes_hook(evidence, deletion.run, PRE_DELETE_JOB, deletion.began) {
        return Some(Violation::HookNotRun(PRE_DELETE_JOB));
    }

    let is_needed_by_instances = deleted.key.kind == CRD || is_operator_pod(&evidence.change(deleted.born).object);
    let own_step = step(evidence, deleted);
    let approval = Approval::new(evidence, deletion.run, deletion.request);

    for remaining in evidence.ledger.all(deletion.began).into_iter().filter(|object| !object.is_removed) {
        let is_to_be_deleted =
            || evidence.truth(deletion.run, deletion.request).fate(remaining.id) == Some(Fate::Delete);
        let is_out_of_order = if is_needed_by_instances && remaining.needs_operator {
            approval.shows(remaining)
        } else if remaining.key.kind == "Pod" && remaining.mounts.contains(deleted.key) {
            // The garbage collector deletes a StatefulSet's pods and PVCs at once, and the PVC's finalizer then waits.
            let has_same_owner = deleted.owners.iter().any(|owner| remaining.owners.contains(owner));
            !has_same_owner && is_to_be_deleted() && !has_unseen_workload(evidence, &approval, deletion, remaining)
        } else if own_step.is_some() && deleted.role == remaining.role && own_step < step(evidence, remaining) {
            approval.shows(remaining) && is_to_be_deleted()
        } else {
            false
        };

        if is_out_of_order {
            return Some(Violation::OutOfOrder { deleted: deleted.key.clone(), remaining: remaining.key.clone() });
        }
    }
    None
}

/// A workload that the run may not read cannot be deleted first, and goes on making pods.
fn has_unseen_workload(evidence: &Evidence, approval: &Approval, deletion: Deletion, pod: &Entry) -> bool {
    let mut top = pod;
    while let Some(owner) = top.owners.first().and_then(|owner| evidence.ledger.entry(*owner, deletion.request)) {
        top = owner;
    }
    top.id != pod.id
        && !top.is_removed
        && !approval.shows(top)
        && approval.accepts_gap_at(top)
        && sight::is_hidden(evidence, deletion.run, top.key, evidence.change(deletion.request).at)
}

/// Whether the request has to run a hook's Job, and that has not completed by a position.
pub fn owes_hook(evidence: &Evidence, run: &Run, job: &str, position: usize) -> bool {
    let has_completed = |change: &Change| {
        change.key.kind == "Job" && change.key.name == job && change.object["status"]["succeeded"] == 1
    };
    uninstalls(evidence.scenario)
        && evidence.scenario.has(Part::Hooks)
        && !evidence.trace.history[..position].iter().any(has_completed)
        && !evidence.truth(run, position).has_lost_its_record()
}

fn step(evidence: &Evidence, object: &Entry) -> Option<i64> {
    annotation(&evidence.change(object.born).object, STEP)?.parse().ok()
}
