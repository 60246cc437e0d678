//! What a run says is true, and a run ends when it should.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Violation;
use super::approval::approvals;
use super::evidence::Evidence;
use crate::objects::{CRD, is_bookkeeping};
use crate::server::{Actor, Change, Key};
use crate::trace::{Ending, Observed, Run};

const LEASE_DURATION: Duration = Duration::from_secs(10);

pub fn false_gone_events(evidence: &Evidence, run: &Run) -> Vec<Violation> {
    let mut violations = Vec::new();
    for event in &run.events {
        let Observed::Gone { key, uid } = &event.what else { continue };
        let Some(live) = evidence.live_under_name(key, event.moment.position) else { continue };

        // Another object may have the name by now.
        let is_same_object = match uid {
            Some(uid) => live.uid == *uid,
            None => evidence.live_under_name(key, run.began.position).is_some_and(|first| first.uid == live.uid),
        };
        if is_same_object {
            violations.push(Violation::FalseGone(key.clone()));
        }
    }
    violations
}

pub fn false_success(evidence: &Evidence, run: &Run) -> Vec<Violation> {
    if run.ending != Ending::Ok {
        return Vec::new();
    }

    let mut unexplained = BTreeSet::new();
    for approved in approvals(evidence, run) {
        let Some(live) = evidence.live(&approved.seen.uid, run.ended.position) else { continue };
        let was_reported = run.events.iter().any(|event| event.what == Observed::Kept(live.key.clone()));
        let is_container = matches!(live.key.kind.as_str(), "Namespace" | CRD);
        let may_be_kept = !is_container || evidence.protection(live, run.ended.position).is_some();

        if !(was_reported && may_be_kept) {
            unexplained.insert(live.key.clone());
        }
    }
    unexplained.into_iter().map(Violation::FalseSuccess).collect()
}

pub fn write_without_lease(evidence: &Evidence, run: &Run) -> Option<Violation> {
    // A run may delete its own permission to renew the Lease, so it continues when a renewal is forbidden.
    if evidence.was_forbidden("leases") {
        return None;
    }

    let changes = &evidence.trace.history[run.began.position..run.ended.position];
    let mut theft: Option<&Change> = None;

    for change in changes {
        if is_lease(&change.key) && change.actor == Actor::Person {
            theft = theft.or(Some(change));
        }
        let Some(taken) = theft else { continue };

        // A run may acquire the Lease again, and it continues without one whose namespace is being deleted.
        if change.key == taken.key && change.actor != Actor::Person {
            theft = None;
        } else if change.actor == Actor::Unwind && change.at > taken.at + LEASE_DURATION {
            return Some(Violation::WriteWithoutLease(change.key.clone()));
        }
    }
    None
}

fn is_lease(key: &Key) -> bool {
    key.kind == "Lease" && is_bookkeeping(key)
}

pub fn unfinished(evidence: &Evidence) -> Option<Violation> {
    let runs = &evidence.trace.runs;
    if !runs.last()?.ending.is_final() {
        return Some(Violation::NeverFinished);
    }

    let is_expected = match runs.first()?.ending {
        Ending::Ok => true,
        Ending::Refused(_) => evidence.scenario.invites_refusal(),
        _ => false,
    };
    if evidence.scenario.has_only_churn() && !is_expected { Some(Violation::StoppedByChurn) } else { None }
}
