//! The records of unwind's own releases after a restore.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::Candidate;
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::Depth;
use crate::model::error::Result;
use crate::model::policy::Policy;
use crate::model::release::{ReleaseId, marked_by};
use crate::model::request::RecordEntry;
use crate::snapshot::view::View;
use crate::store::record::{Record, ReleaseState};

/// The records that have to be written again, as they should be.
///
/// A restored member has a new UID. One that was pruned is not listed at all, and nothing would ever delete it.
pub fn outdated(view: &View, candidates: &[Arc<Candidate>]) -> Result<Vec<Record>> {
    let mut members: BTreeMap<ReleaseId, Vec<&Candidate>> = BTreeMap::new();
    for candidate in candidates {
        for release in marked_by(&candidate.object).filter(|release| release.has_applied(&candidate.object)) {
            members.entry(release).or_default().push(candidate);
        }
    }

    let mut records = Vec::new();
    for (release, members) in members {
        let Some(stored) = Record::read(view, &release)? else { continue };
        let record = updated(view, &stored, &members)?;
        if record != *stored {
            records.push(record);
        }
    }
    Ok(records)
}

fn updated(view: &View, stored: &Record, members: &[&Candidate]) -> Result<Record> {
    let mut record = stored.clone();
    if record.head.state == ReleaseState::Deleting {
        record.head.state = ReleaseState::Applied;
    }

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
