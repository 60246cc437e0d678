//! The records of unwind's own releases after a restore.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::candidate::Candidate;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::SECRET;
use crate::k8s::object::Depth;
use crate::model::error::Result;
use crate::model::policy::Policy;
use crate::model::progress::Journal;
use crate::model::release::{ReleaseId, marked_by};
use crate::model::request::RecordEntry;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::store::journal;
use crate::store::record::{self, Record, ReleaseState};
use crate::store::secrets::RecordKind;

pub struct Outdated {
    /// As they should be. A restored member has a new UID, and one that was pruned is not listed at all.
    pub records: Vec<Record>,
    /// Those of an unfinished teardown of the restored objects. The next teardown is a new one, with a new backup.
    pub journals: Vec<ObjectRef>,
}

/// A restore of a part does not undo the teardown, so that keeps its journal and its state.
pub fn outdated(view: &View, candidates: &[Arc<Candidate>], is_whole: bool) -> Result<Outdated> {
    let journals = if is_whole { journals(view, candidates) } else { Vec::new() };
    Ok(Outdated { journals, records: records(view, candidates, is_whole)? })
}

/// A teardown that is still running holds one of these, and so does an apply.
pub(super) fn locks(view: &View, candidates: &[Arc<Candidate>]) -> BTreeSet<ObjectRef> {
    let releases: BTreeSet<ReleaseId> = candidates.iter().flat_map(|candidate| marked_by(&candidate.object)).collect();
    let mut locks: BTreeSet<ObjectRef> = releases.iter().map(record::lock_of).collect();
    locks.extend(journals(view, candidates).iter().map(journal::lock_of));
    locks.retain(|lock| lock.containing_namespace().is_some_and(|namespace| !view.is_absent(&namespace)));
    locks
}

fn journals(view: &View, candidates: &[Arc<Candidate>]) -> Vec<ObjectRef> {
    let selector = RecordKind::Teardown.selector();
    let heads = view.select(SECRET, Within::Cluster, &selector, Depth::Full).unwrap_or_else(|_| {
        let mut namespaces: BTreeSet<&str> = candidates.iter().map(|candidate| candidate.id().ns()).collect();
        namespaces.insert("default");
        let reads = view.best_effort(Check::Hint);
        namespaces
            .into_iter()
            .flat_map(|name| reads.select(SECRET, Within::Namespace(name), &selector, Depth::Full))
            .collect()
    });

    let has_one =
        |journal: Journal| candidates.iter().any(|candidate| journal.lineage.contains_key(&candidate.object.uid));
    heads.iter().filter(|head| journal::decode(view, head).is_ok_and(has_one)).map(|head| head.id.clone()).collect()
}

fn records(view: &View, candidates: &[Arc<Candidate>], is_whole: bool) -> Result<Vec<Record>> {
    let mut members: BTreeMap<ReleaseId, Vec<&Candidate>> = BTreeMap::new();
    for candidate in candidates {
        for release in marked_by(&candidate.object).filter(|release| release.has_applied(&candidate.object)) {
            members.entry(release).or_default().push(candidate);
        }
    }

    let mut records = Vec::new();
    for (release, members) in members {
        let Some(stored) = Record::read(view, &release)? else { continue };
        let mut record = updated(view, &stored, &members)?;
        if is_whole && record.head.state == ReleaseState::Deleting {
            record.head.state = ReleaseState::Applied;
        }
        if record != *stored {
            records.push(record);
        }
    }
    Ok(records)
}

fn updated(view: &View, stored: &Record, members: &[&Candidate]) -> Result<Record> {
    let mut record = stored.clone();

    let listed: HashMap<&ObjectRef, usize> = stored.entries.iter().map(|entry| &entry.id).zip(0..).collect();
    for member in members {
        let live = view.require(member.id(), Depth::Metadata)?;
        let Some(live) = live.filter(|live| record.head.release.has_applied(live)) else { continue };
        let uid = Some(live.uid.clone());
        if let Some(index) = listed.get(member.id()) {
            record.entries[*index].uid = uid;
        } else {
            let step = Policy { step: Some(member.saved.entry.position.step), ..Policy::default() };
            record.entries.push(RecordEntry { id: live.id.clone(), uid, policy: member.policy.clone().over(&step) });
        }
    }
    Ok(record)
}
