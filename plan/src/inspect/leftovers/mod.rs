//! Finds what earlier uninstalls left behind.
//!
//! Only evidence that something is gone counts. That nothing refers to an object is never evidence.

mod crds;
mod evidence;
mod finding;
mod gaps;
mod mentions;
mod own;
mod removal;
mod running;
mod search;
mod teardowns;
mod users;

use std::collections::BTreeMap;

use jiff::Timestamp;

pub use self::finding::{Cause, Leftover, Severity, Suspect};
pub use self::removal::{Reviewed, request_for, without_reused};
use self::search::Search;
use self::teardowns::Teardowns;
use crate::k8s::identity::{Name, ObjectRef, Within};
use crate::k8s::kinds::{
    API_SERVICE, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, KnownKind, MUTATING_WEBHOOK, NETWORK_POLICY, PV, PVC, ROLE,
    ROLE_BINDING, SERVICE, VALIDATING_WEBHOOK, WORKLOADS,
};
use crate::k8s::object::{Depth, LiveObject};
use crate::model::error::{Error, Result};
use crate::model::marks::InstallerId;
use crate::model::rules::Rules;
use crate::snapshot::best_effort::{Check, SkippedCheck};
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

type Suspects = BTreeMap<ObjectRef, Suspect>;

#[derive(Default)]
pub struct Report {
    pub suspects: Vec<Suspect>,
    pub skipped_checks: Vec<SkippedCheck>,
    pub doubts: Vec<Doubt>,
    /// The `resourceVersion` of each Lease that counted as expired. That was judged by the holder's clock and ours.
    pub expired_locks: BTreeMap<ObjectRef, Name>,
}

/// Why it is not known whether an installation exists.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    Unreadable(Error),
    MayBeElsewhere(InstallerId),
    /// An install may be under way.
    TooNew,
}

impl Report {
    /// Those of one installation are together, and the worst come first.
    pub fn leftovers(&self) -> Vec<Leftover> {
        finding::group(&self.suspects)
    }
}

pub fn find(view: &View, within: Within, rules: &Rules, now: Timestamp) -> Result<Report> {
    let objects = survey(view, within)?;
    let search = Search::new(view, within, rules);
    let teardowns = Teardowns::read(&search, now);

    let mut suspects = Suspects::new();
    let mut ours = Vec::new();
    for object in objects.into_iter().filter(|object| !teardowns.is_being_deleted(object)) {
        if let Some(suspect) = own::suspect(&search, &teardowns, object) {
            ours.push(suspect);
        } else if let Some(suspect) = evidence::suspect(&search, object) {
            suspects.insert(object.id.clone(), suspect);
        }
    }
    view.settle()?;

    users::clear_what_is_in_use(&search, &mut suspects);
    note_groups_that_are_down(view, &suspects);
    gaps::mark_unchecked(&search, &mut suspects);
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
