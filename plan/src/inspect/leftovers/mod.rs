//! Finds what earlier uninstalls left behind.
//!
//! Only evidence that something is gone counts. That nothing refers to an object is never evidence.

mod crds;
mod evidence;
mod finding;
mod search;
mod teardowns;
mod users;

use jiff::Timestamp;

use self::finding::Suspects;
pub use self::finding::{Cause, Doubt, Leftover, Report, Reviewed, Severity, Suspect, request_for, without_reused};
use self::search::Search;
use self::teardowns::Teardowns;
use crate::k8s::identity::Within;
use crate::k8s::kinds::{
    API_SERVICE, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, KnownKind, MUTATING_WEBHOOK, NETWORK_POLICY, PV, PVC, ROLE,
    ROLE_BINDING, SERVICE, VALIDATING_WEBHOOK, WORKLOADS,
};
use crate::k8s::object::{Depth, LiveObject};
use crate::model::error::Result;
use crate::model::rules::Rules;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::Unreadable;
use crate::snapshot::view::View;

/// These are listed whole from the start, like workloads, so that no kind is listed twice.
const READ_WHOLE: [KnownKind; 11] = [
    API_SERVICE,
    MUTATING_WEBHOOK,
    VALIDATING_WEBHOOK,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    ROLE,
    ROLE_BINDING,
    NETWORK_POLICY,
    SERVICE,
    PV,
    PVC,
];

pub fn find(view: &View, within: Within, rules: &Rules, now: Timestamp) -> Result<Report> {
    let objects = survey(view, within)?;
    let search = Search::new(view, within, rules, now);
    let teardowns = Teardowns::read(&search);

    let mut suspects = Suspects::new();
    let mut ours = Vec::new();
    for object in objects.into_iter().filter(|object| !teardowns.is_being_deleted(object)) {
        if let Some(suspect) = teardowns.suspect(object) {
            ours.push(suspect);
        } else if let Some(suspect) = evidence::suspect(&search, object) {
            suspects.insert(object.id.clone(), suspect);
        }
    }
    view.settle()?;

    users::clear_what_is_in_use(&search, &mut suspects);
    note_groups_that_are_down(view, &suspects);
    users::mark_unchecked(&search, &mut suspects);
    ours.extend(suspects.into_values());
    Ok(Report {
        suspects: ours,
        skipped_checks: view.skipped_checks(),
        doubts: search.doubts(),
        expired_locks: search.expired_locks.take(),
    })
}

/// Lists every kind once. It is an error if none can be read.
fn survey<'v>(view: &View<'v>, within: Within) -> Result<Vec<&'v LiveObject>> {
    let mut kinds = Vec::new();
    let mut last_failure = None;
    for resource in view.catalog().searchable().filter(|resource| resource.namespaced || within == Within::Cluster) {
        let kind = &resource.kind;
        let listed = if READ_WHOLE.contains(&kind.parts()) || WORKLOADS.contains(&kind.parts()) {
            view.list(kind.clone(), within, Depth::Full).map(|_| ())
        } else {
            view.search(kind, within)
        };
        match listed {
            Ok(()) => kinds.push(kind),
            Err(failure) => {
                view.best_effort(Check::Search).note(kind, failure.clone());
                last_failure = Some(Unreadable::kind(kind.clone(), failure));
            }
        }
    }
    view.settle()?;
    if let Some(failure) = last_failure.filter(|_| kinds.is_empty()) {
        return Err(failure.into());
    }

    let objects = kinds.into_iter().flat_map(|kind| view.seen_of(kind));
    Ok(objects.filter(|object| within.namespace().is_none_or(|namespace| object.id.ns() == namespace)).collect())
}

/// A group whose APIService is a leftover hides nothing.
fn note_groups_that_are_down(view: &View, suspects: &Suspects) {
    for group in &view.catalog().unavailable {
        let serves_it = |suspect: &Suspect| {
            let id = &suspect.object.id;
            id.is(API_SERVICE) && id.name.split_once('.').is_some_and(|(_, served)| *served == **group)
        };
        if !suspects.values().any(serves_it) {
            view.best_effort(Check::Search).note_unavailable_group(group);
        }
    }
}
