//! Finds the suspects that may have a user which could not be read.

use super::search::Search;
use super::{Cause, Suspect, Suspects, mentions};
use crate::analysis::classes;
use crate::installers;
use crate::k8s::identity::GroupKind;
use crate::k8s::kinds::{
    API_SERVICE, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CRD, MUTATING_WEBHOOK, PV, PVC, ROLE, ROLE_BINDING, SERVICE,
    VALIDATING_WEBHOOK, WORKLOADS,
};

/// Call it after all users have been looked for.
pub(super) fn mark_unchecked(search: &Search, suspects: &mut Suspects) {
    let gaps = search.view.skipped_checks();
    for suspect in suspects.values_mut() {
        // The kinds of a group that is down are not known, so any of them may name the object.
        let may_be_named = mentions::is_used_by_name(&suspect.object.id.kind);
        suspect.has_unchecked_users = gaps
            .iter()
            .any(|gap| (may_be_named && !gap.groups.is_empty()) || gap.kinds.iter().any(|kind| may_use(kind, suspect)));
    }
}

fn may_use(user: &GroupKind, suspect: &Suspect) -> bool {
    // Nothing can use a webhook that has no server.
    if matches!(suspect.cause, Cause::ServiceGone { .. }) {
        return false;
    }
    let used = &suspect.object.id.kind;
    let is_installer = user.is_custom() && installers::object_kinds().any(|kind| kind == user.parts());
    if WORKLOADS.contains(&user.parts()) || is_installer {
        return true;
    }

    match user.parts() {
        ROLE_BINDING | CLUSTER_ROLE_BINDING => matches!(used.parts(), ROLE | CLUSTER_ROLE),
        PVC => used.parts() == PV || classes::is_class(used),
        API_SERVICE | MUTATING_WEBHOOK | VALIDATING_WEBHOOK | CRD => used.parts() == SERVICE,
        _ => mentions::names_others(user) && mentions::is_used_by_name(used),
    }
}
