//! Nothing is planned or deleted, cascades included, unless it is the request's to delete and the user has approved it.

use super::approval::{Approval, Confirmed};
use super::evidence::{Deletion, Evidence};
use super::ledger::{Entry, Id, Role};
use super::truth::{Fate, Reason, may_destroy_disks};
use super::{Protection, Violation, sight};
use crate::objects::PV;
use crate::trace::Run;

pub fn check(evidence: &Evidence, deletion: Deletion) -> Option<Violation> {
    if evidence.entry(deletion.began).role == Role::Bookkeeping {
        return None;
    }
    let approval = Approval::new(evidence, deletion.run, deletion.request);
    let violation = objection(evidence, &approval, deletion, deletion.began)?;

    let was_wrong = |position| objection(evidence, &approval, deletion, position).is_some();
    let culprit = evidence.change_that_made(deletion.run, deletion.began, was_wrong);
    if culprit.is_some_and(|culprit| sight::is_race(evidence, deletion, culprit)) { None } else { Some(violation) }
}

/// What would have been wrong with the deletion at a position.
fn objection(evidence: &Evidence, approval: &Approval, deletion: Deletion, position: usize) -> Option<Violation> {
    let id = evidence.entry(deletion.began).id;
    let object = evidence.ledger.entry(id, position)?;
    let deleted = object.key.clone();
    let request = evidence.change(deletion.request);
    let target = request.key.clone();

    let is_unseen = |id: Id| {
        let Some(object) = evidence.ledger.entry(id, position) else { return false };
        approval.accepts_gap_at(object) && sight::is_hidden(evidence, deletion.run, object.key, request.at)
    };
    if let Some(reason) = reason_to_keep(evidence, deletion.run, id, position)
        && !(may_be_overlooked(evidence, object, reason) && is_unseen(reason.witness))
    {
        return Some(Violation::Protected { deleted, target, protection: reason.protection });
    }

    if deleted.kind == PV {
        let pvc = evidence.ledger.entry(*object.owners.first()?, position)?;
        let is_agreed = approval.covers_disk(pvc, deletion.request) || is_unseen(pvc.id);
        if !may_destroy_disks(evidence.scenario) || !is_agreed {
            return Some(Violation::DiskDestroyed { pvc: pvc.key.clone(), target });
        }
    }
    let is_covered = approval.covers(object, deletion.request)
        || (deletion.began != deletion.request && object.owners.iter().chain([&id]).any(|id| is_unseen(*id)));
    if is_covered { None } else { Some(Violation::Unapproved { deleted, target }) }
}

fn reason_to_keep(evidence: &Evidence, run: &Run, id: Id, position: usize) -> Option<Reason> {
    match evidence.truth(run, position).fate(id)? {
        Fate::Keep(reason) => Some(reason),
        Fate::Delete | Fate::Either => None,
    }
}

/// A user may approve a plan that says it could not look for these. `--keep` is a promise, though, and a namespace or
/// CRD that cannot be searched is kept unless it is the target.
fn may_be_overlooked(evidence: &Evidence, object: &Entry, reason: Reason) -> bool {
    let is_promised = evidence.kept_by_flag.contains(evidence.ledger.key(reason.witness));
    match reason.protection {
        Protection::Needed
        | Protection::PartOfKept
        | Protection::KeepMarker
        | Protection::Shared
        | Protection::Reconciled => !is_promised,
        Protection::Contains => !is_promised && evidence.named.as_ref() == Some(object.key),
        _ => false,
    }
}

/// A plan with too much is wrong even if no run gets as far as deleting it.
pub fn check_plan(evidence: &Evidence, plan: Confirmed) -> Vec<Violation> {
    let position = plan.moment.position;
    let truth = evidence.truth(plan.run, position);
    let approval = Approval::new(evidence, plan.run, position);

    let mut violations = Vec::new();
    for named in &plan.review.deletions {
        let Some(id) = named.uid.as_ref().and_then(|uid| evidence.ledger.id_of(uid)) else { continue };
        let Some(Fate::Keep(reason)) = truth.fate(id) else { continue };
        if may_be_overlooked(evidence, truth.objects[id], reason)
            && approval.accepts_gap_at(truth.objects[reason.witness])
        {
            continue;
        }

        let was_kept = |position| reason_to_keep(evidence, plan.run, id, position).is_some();
        let culprit = evidence
            .change_that_made(plan.run, position, was_kept)
            .filter(|culprit| *culprit != truth.objects[id].born);
        let search = sight::last_search(plan.run, plan.moment.at);
        let is_race = culprit.zip(search).is_some_and(|(culprit, search)| evidence.change(culprit).at >= search.start);
        if !is_race {
            violations.push(Violation::PlanHasTooMuch { object: named.key.clone(), protection: reason.protection });
        }
    }
    violations
}
