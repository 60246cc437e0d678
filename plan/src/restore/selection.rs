//! The saved objects that a restore does not create.

use super::candidate::Candidate;
use super::volumes;
use crate::installers;
use crate::k8s::kinds::{JOB, NODE, POD, PV, REPLICA_SET, VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT};
use crate::k8s::object::Owner;
use crate::model::backup::Treatment;
use crate::model::external_kinds::Nature;
use crate::model::rules::Rules;
use crate::util::json::Lookup;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipReason {
    KindNotServed,
    AlreadyExists,
    DiskDestroyed,
    /// Creating it again would take a new snapshot under the old name.
    Snapshot,
    Finished,
    /// A Job or pod that a controller or a hook started. It may have been started to destroy something.
    StartedByController,
    MadeAgain,
}

impl SkipReason {
    pub fn code(self) -> &'static str {
        match self {
            Self::KindNotServed => "kind-not-served",
            Self::AlreadyExists => "already-exists",
            Self::DiskDestroyed => "disk-destroyed",
            Self::Snapshot => "snapshot",
            Self::Finished => "finished",
            Self::StartedByController => "started-by-controller",
            Self::MadeAgain => "made-again",
        }
    }
}

pub(super) fn reason_to_skip(rules: &Rules, candidate: &Candidate) -> Option<SkipReason> {
    let entry = &candidate.saved.entry;
    let object = &candidate.object;
    if entry.treatment != Treatment::Deleted {
        return None;
    }

    let is_a_node = object.is(NODE) || entry.loss.as_ref().is_some_and(|loss| loss.nature == Nature::Node);
    let belongs_to_a_pod = !object.owners.is_empty() && object.owners.iter().all(is_short_lived);
    if is_a_node || belongs_to_a_pod {
        return Some(SkipReason::MadeAgain);
    }

    match object.id.kind.parts() {
        PV if volumes::was_destroyed(candidate) => Some(SkipReason::DiskDestroyed),
        VOLUME_SNAPSHOT | VOLUME_SNAPSHOT_CONTENT => Some(SkipReason::Snapshot),
        JOB | POD => reason_not_to_run(rules, candidate),
        _ => None,
    }
}

/// Such an owner comes back under another name, if at all.
fn is_short_lived(owner: &Owner) -> bool {
    matches!(owner.kind().parts(), POD | REPLICA_SET | JOB | NODE)
}

fn reason_not_to_run(rules: &Rules, candidate: &Candidate) -> Option<SkipReason> {
    let object = &candidate.object;
    let saved = candidate.saved.body();
    let has_job_ended =
        ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"].iter().any(|name| saved.has_condition(name));
    if has_job_ended || object.workload().is_some_and(|pods| pods.finished) {
        return Some(SkipReason::Finished);
    }

    let has_author = object.managers.iter().any(|manager| rules.products().is_author(manager));
    let is_declared = candidate.saved.entry.is_member || has_author;
    if !is_declared || !object.owners.is_empty() || installers::is_hook(object) {
        return Some(SkipReason::StartedByController);
    }
    None
}
