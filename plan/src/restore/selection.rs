//! Which saved objects a restore creates.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::candidate::Candidate;
use super::{status, volumes};
use crate::installers;
use crate::k8s::catalog::Catalog;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CONFIG_MAP, JOB, NODE, POD, PV, REPLICA_SET, SECRET};
use crate::k8s::object::{Depth, Object, Owner};
use crate::k8s::storage;
use crate::model::backup::Treatment;
use crate::model::error::{InputError, Result};
use crate::model::external_kinds::Nature;
use crate::model::options::{Pattern, Setting};
use crate::model::rules::Rules;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipReason {
    KindNotServed,
    /// An earlier run deleted it, and had another backup.
    InOtherBackup,
    AlreadyExists,
    DiskDestroyed,
    /// Creating it again would take a new snapshot under the old name.
    Snapshot,
    Finished,
    /// A hook, or a Job or pod that a controller started. It may have been started to destroy something.
    StartedByController,
    MadeAgain,
    DeletedByLastHolder,
}

impl SkipReason {
    pub fn code(self) -> &'static str {
        match self {
            Self::KindNotServed => "kind-not-served",
            Self::InOtherBackup => "in-other-backup",
            Self::AlreadyExists => "already-exists",
            Self::DiskDestroyed => "disk-destroyed",
            Self::Snapshot => "snapshot",
            Self::Finished => "finished",
            Self::StartedByController => "started-by-controller",
            Self::MadeAgain => "made-again",
            Self::DeletedByLastHolder => "deleted-by-last-holder",
        }
    }
}

/// The objects that match a pattern, and the namespaces, CRDs and volumes that they cannot exist without.
pub(super) fn only(
    view: &View,
    catalog: &Catalog,
    all: &[Arc<Candidate>],
    patterns: &[Pattern],
) -> Result<Vec<Arc<Candidate>>> {
    let mut chosen: BTreeSet<ObjectRef> = BTreeSet::new();
    for pattern in patterns {
        let kind = match catalog.resolve(&pattern.kind) {
            Ok(resource) => &resource.kind,
            Err(source) => return Err(InputError::KindInSetting { setting: Box::new(Setting::Only), source }.into()),
        };
        let matches = |object: &&Object| {
            // A record without its members would be an installation that only seems to be there.
            let has_name = pattern
                .name
                .as_ref()
                .map_or(installers::recorded_in(object).is_none(), |name| **name == *object.id.name);
            object.id.kind == *kind && has_name && pattern.namespace.as_ref().is_none_or(|name| name == object.id.ns())
        };
        let found: Vec<&Object> = all.iter().map(|candidate| &*candidate.object).filter(matches).collect();
        if found.is_empty() {
            return Err(InputError::NotInBackup(pattern.clone()).into());
        }
        for object in found {
            let homes = [
                object.id.containing_namespace(),
                catalog.crd_of(kind).filter(|_| kind.is_custom()),
                storage::bound_object(object),
            ];
            let is_missing =
                |id: &ObjectRef| !matches!(view.get(id, Depth::Metadata), Ok(Some(live)) if !live.terminating);
            chosen.extend(homes.into_iter().flatten().filter(is_missing));
            chosen.insert(object.id.clone());
        }
    }
    Ok(all.iter().filter(|candidate| chosen.contains(candidate.id())).cloned().collect())
}

/// `workloads` are all those in the backup.
pub(super) fn reason_to_skip(rules: &Rules, candidate: &Candidate, workloads: &[&Object]) -> Option<SkipReason> {
    let entry = &candidate.saved.entry;
    let object = &candidate.object;
    if entry.treatment != Treatment::Deleted {
        return None;
    }

    let is_a_node = object.is(NODE) || entry.loss.as_ref().is_some_and(|loss| loss.nature == Nature::Node);
    // What a program wrote may be the only copy, whoever owns it.
    let is_written = matches!(object.id.kind.parts(), SECRET | CONFIG_MAP);
    let belongs_to_a_pod = !is_written && !object.owners.is_empty() && object.owners.iter().all(is_short_lived);
    if is_a_node || belongs_to_a_pod || installers::is_of_one_generation(object) {
        return Some(SkipReason::MadeAgain);
    }

    match object.id.kind.parts() {
        _ if installers::is_only_delete_hook(object) => Some(SkipReason::StartedByController),
        PV if volumes::was_destroyed(candidate) => Some(SkipReason::DiskDestroyed),
        (group, kind) if group.ends_with("snapshot.storage.k8s.io") && !kind.ends_with("Class") => {
            Some(SkipReason::Snapshot)
        }
        JOB | POD => reason_not_to_run(rules, candidate, workloads),
        _ if status::has_finished(rules, candidate) => Some(SkipReason::Finished),
        _ => None,
    }
}

/// Such an owner comes back under another name, if at all.
fn is_short_lived(owner: &Owner) -> bool {
    matches!(owner.kind().parts(), POD | REPLICA_SET | NODE)
}

fn reason_not_to_run(rules: &Rules, candidate: &Candidate, workloads: &[&Object]) -> Option<SkipReason> {
    let object = &candidate.object;
    let saved = candidate.saved.body();
    let has_job_ended =
        ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"].iter().any(|name| saved.has_condition(name));
    if has_job_ended || object.workload().is_some_and(|pods| pods.finished) {
        return Some(SkipReason::Finished);
    }

    let is_operator = |manager: &str| {
        !rules.products().is_author(manager)
            && workloads.iter().any(|workload| workload.id != object.id && workload.runs_program(manager))
    };
    let is_operators = !candidate.saved.entry.is_member && object.managers.iter().any(|manager| is_operator(manager));
    (is_operators || !object.owners.is_empty() || installers::is_hook(object))
        .then_some(SkipReason::StartedByController)
}
