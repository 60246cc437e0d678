//! What a run says is true, and a run ends when it should.

use std::time::Duration;

use kube_unwind::ErrorKind;

use super::approval::Approval;
use super::evidence::Evidence;
use super::ledger::{Entry, Id, Role};
use super::truth::{Fate, Reason, Truth};
use super::{Protection, Violation, order, sight};
use crate::objects::{CRD, PV, is_bookkeeping};
use crate::scenario::manifests::{POST_DELETE_JOB, PRE_DELETE_JOB};
use crate::scenario::{Action, Flag};
use crate::server::{Actor, Change, Key};
use crate::trace::{Answer, Ending, Observed, Run};

const LEASE_DURATION: Duration = Duration::from_secs(10);
/// The errors that faults and other people can cause.
const ORDINARY_ERRORS: [ErrorKind; 3] = [ErrorKind::Failed, ErrorKind::Stuck, ErrorKind::Unreachable];

pub fn false_gone_events(evidence: &Evidence, run: &Run) -> Vec<Violation> {
    let mut violations = Vec::new();
    for event in &run.events {
        let Observed::Gone(named) = &event.what else { continue };
        let id = named.uid.as_ref().and_then(|uid| evidence.ledger.id_of(uid));
        let object = id.and_then(|id| evidence.ledger.entry(id, event.moment.position));
        if object.is_some_and(|object| !object.is_removed) {
            violations.push(Violation::FalseGone(named.key.clone()));
        }
    }
    violations
}

/// Exit 0 means that all is gone that the request had to delete, whatever the plan and the `kept` events said.
pub fn false_success(evidence: &Evidence, run: &Run) -> Vec<Violation> {
    if !matches!(run.ending, Ending::Ok | Ending::NotFound) {
        return Vec::new();
    }
    let end = run.ended.position;
    let truth = evidence.truth(run, end);
    let approval = Approval::new(evidence, run, end);

    let mut violations = Vec::new();
    for object in truth.live() {
        let is_unmet = match truth.fate(object.id) {
            Some(Fate::Delete) => !is_left_for_a_reason(evidence, run, &approval, object),
            Some(Fate::Keep(reason)) => is_promised(evidence, &truth, &approval, object) && is_obstacle(&truth, reason),
            _ => false,
        };
        if is_unmet {
            violations.push(Violation::FalseSuccess(object.key.clone()));
        }
    }

    let has_deleted_record =
        evidence.deletions.iter().any(|deletion| evidence.entry(deletion.began).role == Role::Record);
    if has_deleted_record {
        let owed =
            [PRE_DELETE_JOB, POST_DELETE_JOB].into_iter().filter(|job| order::owes_hook(evidence, run, job, end));
        violations.extend(owed.map(Violation::HookNotRun));
    }
    violations
}

/// A target, and a namespace or CRD that was approved, may not simply turn into something that is kept.
fn is_promised(evidence: &Evidence, truth: &Truth, approval: &Approval, object: &Entry) -> bool {
    let is_container = matches!(object.key.kind.as_str(), "Namespace" | CRD);
    // Removing the label takes a selected target out of the request.
    let is_withdrawn = |named: &Entry| truth.is_named(named) && !named.is_labelled;
    if evidence.scenario.asks(Flag::ByLabel) && truth.live().any(is_withdrawn) {
        return false;
    }
    truth.is_named(object) || (is_container && approval.shows(object))
}

/// If the target itself has been marked to keep, then nothing is left of the request.
fn is_obstacle(truth: &Truth, reason: Reason) -> bool {
    let witness = truth.objects[reason.witness];
    matches!(reason.protection, Protection::Contains | Protection::Reconciled)
        && !(truth.is_named(witness) && witness.has_keep_marker)
}

fn is_left_for_a_reason(evidence: &Evidence, run: &Run, approval: &Approval, object: &Entry) -> bool {
    // A member is in a record, so its run knows of it even if it cannot read it.
    let is_unseen = !matches!(object.role, Role::Member | Role::Record)
        && !approval.shows(object)
        && approval.accepts_gap_at(object)
        && sight::is_hidden(evidence, run, object.key, run.ended.at);
    // What is asked for only through its owner or its container stays with that.
    let is_listed = matches!(object.role, Role::Member | Role::Record);
    let live = |id: &Id| evidence.ledger.entry(*id, run.ended.position).filter(|entry| !entry.is_removed && !is_listed);
    let follows =
        object.owners.iter().filter_map(live).any(|owner| is_left_for_a_reason(evidence, run, approval, owner))
            || object
                .containers
                .iter()
                .filter_map(live)
                .any(|container| was_rightly_shown_as_kept(evidence, approval, container));

    let mut owners = object.owners.iter().filter_map(|id| evidence.ledger.entry(*id, run.ended.position));
    let is_of_unknown_pvc = object.key.kind == PV && owners.any(|pvc| sight::was_never_shown(evidence, run, pvc));

    is_unseen
        || follows
        || is_of_unknown_pvc
        || was_rightly_shown_as_kept(evidence, approval, object)
        || came_too_late(evidence, run, object)
}

/// What the approved plan keeps is not deleted later. But the reason that it gave must have been true.
fn was_rightly_shown_as_kept(evidence: &Evidence, approval: &Approval, object: &Entry) -> bool {
    let Some((plan, code)) = approval.plan_that_keeps(object) else { return false };
    let truth = evidence.truth(plan.run, plan.moment.position);
    let is_container = matches!(object.key.kind.as_str(), "Namespace" | CRD) && !truth.is_named(object);
    let search = sight::last_search(plan.run, plan.moment.at);
    // No plan can know that a reason has ended since its search began.
    let was_kept_when_read = || {
        let Some(search) = &search else { return false };
        let position = evidence.trace.history.partition_point(|change| change.at < search.start);
        matches!(evidence.truth(plan.run, position).fate(object.id), Some(Fate::Keep(_)))
    };

    match code {
        // The last holder deletes it.
        "shared" => false,
        // Without a list, the objects that it leads to look like somebody else's.
        "unsearchable" | "holds-others" if is_container && sight::has_forbidden_read(plan.run, plan.moment.at) => true,
        "unsearchable" => false,
        _ if truth.fate(object.id) != Some(Fate::Delete) || was_kept_when_read() => true,
        // A search can find a new member, and miss the record that lists it.
        "holds-others" => search.is_some_and(|search| {
            let is_new = |content: &Entry| evidence.change(content.born).at >= search.start;
            truth.live().any(|content| content.containers.contains(&object.id) && is_new(content))
        }),
        _ => false,
    }
}

/// Whether it became the request's to delete only during a last search, which came after the last deletion.
fn came_too_late(evidence: &Evidence, run: &Run, object: &Entry) -> bool {
    let was_wanted = |position| evidence.truth(run, position).fate(object.id) == Some(Fate::Delete);
    let Some(culprit) = evidence.change_that_made(run, run.ended.position, was_wanted) else { return false };
    let Some(search) = sight::last_search(run, run.ended.at) else { return false };

    let deletes_later = evidence.deletions.iter().any(|deletion| {
        let is_own_record = matches!(evidence.entry(deletion.request).role, Role::Bookkeeping | Role::Record);
        !is_own_record && evidence.change(deletion.request).at > search.end
    });
    evidence.change(culprit).at >= search.start && !deletes_later
}

pub fn write_without_lease(evidence: &Evidence, run: &Run) -> Option<Violation> {
    let changes = &evidence.trace.history[run.began.position..run.ended.position];
    let mut held: Vec<&Key> = Vec::new();
    let mut theft: Option<&Change> = None;

    for change in changes {
        if is_lease(&change.key) && change.actor == Actor::Unwind {
            held.push(&change.key);
        }
        if held.contains(&&change.key) && change.actor == Actor::Person {
            theft = theft.or(Some(change));
        }
        let Some(taken) = theft else { continue };

        // A run may acquire the Lease again, and it continues without one whose namespace is being deleted.
        if change.key == taken.key && change.actor != Actor::Person {
            theft = None;
        } else if change.actor == Actor::Unwind
            && change.at > taken.at + LEASE_DURATION
            && !is_renewal_forbidden(run, &taken.key, change)
        {
            return Some(Violation::WriteWithoutLease(change.key.clone()));
        }
    }
    None
}

/// A run may delete its own permission to renew the Lease, so it continues for as long as renewals are forbidden.
fn is_renewal_forbidden(run: &Run, lease: &Key, write: &Change) -> bool {
    let mut calls = run.calls.iter().filter(|call| call.address.as_ref().is_some_and(|at| at.includes(lease)));
    calls.any(|call| {
        call.answer == Answer::Forbidden && call.returned <= write.at && write.at <= call.sent + LEASE_DURATION
    })
}

fn is_lease(key: &Key) -> bool {
    key.kind == "Lease" && is_bookkeeping(key)
}

/// A run may stop short only for something that has happened, or for a conflict in the request.
pub fn stop_without_reason(evidence: &Evidence, run: &Run) -> Option<Violation> {
    let scenario = evidence.scenario;
    let steps = evidence.trace.steps.iter();
    let mut disturbances = steps.filter(|step| !scenario.is_churn(step.what) && step.moment.at <= run.ended.at);

    match &run.ending {
        Ending::Error { kind, code, message } if !ORDINARY_ERRORS.contains(kind) || *code == "flawed-plan" => {
            Some(Violation::Bug(message.clone()))
        }
        Ending::Error { .. } if disturbances.next().is_none() => Some(Violation::StoppedWithoutReason),
        Ending::Refused(_) => {
            let is_news = |at| at >= run.began.at || scenario.asks(Flag::SavedPlan);
            let is_disturbed = disturbances
                .any(|step| matches!(step.what, Action::Person(_)) && is_news(step.moment.at))
                || sight::has_failed_read(evidence, run, run.ended.at);
            // Whoever replaces a namespace creates the new one only once the old one is gone.
            let changes = &evidence.trace.history[run.began.position..run.ended.position];
            let is_replaced =
                changes.iter().any(|change| change.actor == Actor::Person && change.key.kind == "Namespace");
            let has_conflict = |position| evidence.truth(run, position).invites_refusal();
            let has_reason =
                is_disturbed || is_replaced || has_conflict(run.began.position) || has_conflict(run.ended.position);
            if has_reason { None } else { Some(Violation::StoppedWithoutReason) }
        }
        _ => None,
    }
}

pub fn unfinished(evidence: &Evidence) -> Option<Violation> {
    if evidence.trace.runs.last()?.ending.is_final() { None } else { Some(Violation::NeverFinished) }
}
