//! An approval that is saved for a later run.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::approved::{Approval, NotCovered};
use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::NAMESPACE;
use crate::k8s::object::Object;
use crate::model::marks::Holder;
use crate::model::refusal::{Refusal, RefusalCause, Resolution};
use crate::model::request::Request;
use crate::model::saved_plan::{ApprovedObject, ClusterIdentity, SavedPlan};
use crate::snapshot::best_effort::{Check, SkippedCheck};
use crate::teardown::plan::Plan;

pub fn save(plan: &Plan, request: &Request, cluster: ClusterIdentity) -> SavedPlan {
    let mut approval = Approval::default();
    approval.grant(plan);
    let mut objects = Vec::new();
    for node in plan.nodes.iter().filter(|node| node.is_deletion()) {
        let Object { id, uid, .. } = &*node.object;
        let destroys = approval.destructive.contains(uid);
        objects.push(ApprovedObject {
            id: id.clone(),
            uid: uid.clone(),
            destroys,
            is_shared: false,
            holders: Some(holders(&node.object)),
        });
    }
    for kept in plan.kept.iter().filter(|kept| approval.shared.contains(&kept.uid)) {
        objects.push(ApprovedObject {
            id: kept.id.clone(),
            uid: kept.uid.clone(),
            destroys: false,
            is_shared: true,
            holders: None,
        });
    }
    objects.sort_by(|a, b| a.id.cmp(&b.id));

    SavedPlan {
        cluster,
        request: request.clone(),
        objects,
        names: approval.names,
        kept: approval.kept,
        installations: approval.installations,
        components: approval.components,
        leftovers: None,
        not_checked: plan.skipped_checks.iter().flat_map(gaps_in).collect(),
    }
}

/// The check, and each API that was down for it. The kinds that a tenant may not read grow with every new CRD.
fn gaps_in(skipped: &SkippedCheck) -> BTreeSet<String> {
    let code = skipped.check.code();
    let mut gaps = BTreeSet::from([code.to_owned()]);
    if !skipped.failure.is_forbidden() {
        let groups = skipped.kinds.iter().map(|kind| &kind.group).chain(&skipped.groups);
        gaps.extend(groups.map(|group| format!("{code}/{group}")));
    }
    gaps
}

/// Whose an object is: the UIDs of its owners, and the installations that have marked it.
fn holders(object: &Object) -> BTreeSet<String> {
    let owners = object.owners.iter().map(|owner| owner.uid.0.to_string());
    owners.chain(installers::marking(object).iter().map(Holder::key)).collect()
}

/// The approved objects that somebody has taken since the review. Another approved object does not count.
fn with_new_holders(saved: &SavedPlan, first: &Plan) -> Vec<ObjectRef> {
    let approved: HashMap<&str, &ApprovedObject> =
        saved.objects.iter().map(|object| (&*object.uid.0, object)).collect();
    let mut found = Vec::new();
    for node in first.nodes.iter().filter(|node| node.is_deletion() && !node.object.terminating) {
        let Some(ApprovedObject { holders: Some(shown), is_shared: false, .. }) = approved.get(&*node.object.uid.0)
        else {
            continue;
        };
        if holders(&node.object).difference(shown).any(|holder| !approved.contains_key(holder.as_str())) {
            found.push(node.object.id.clone());
        }
    }
    found
}

/// The reviewer expects these to be deleted, so a run that leaves them must not succeed.
fn no_longer_deleted(saved: &SavedPlan, first: &Plan) -> Vec<Refusal> {
    let expected: HashSet<&Uid> = saved.objects.iter().filter(|each| !each.is_shared).map(|each| &each.uid).collect();
    let mut refusals = Vec::new();
    for kept in first.kept.iter().filter(|kept| kept.reason.fails_the_request(&kept.id)) {
        if expected.contains(&kept.uid) {
            refusals.push(Refusal {
                cause: RefusalCause::TargetIsKept(kept.clone()),
                objects: vec![kept.id.clone()],
                resolutions: vec![Resolution::SavePlanAgain],
            });
        }
    }
    refusals
}

impl Approval {
    /// The approval under which a run of a saved plan begins. `first` is that run's first plan.
    ///
    /// Days may have passed, so this is stricter than [`Approval::check`], which still follows: the reviewer must have
    /// seen every risk, whose each object is, and every check that could not be made.
    pub fn of_saved(saved: &SavedPlan, first: &Plan) -> Result<Self, NotCovered> {
        let destroying = saved.objects.iter().filter(|object| object.destroys);
        let destructive: HashSet<Uid> = destroying.map(|object| object.uid.clone()).collect();

        let mut changed = with_new_holders(saved, first);
        changed.extend(first.risks().filter(|risk| !destructive.contains(&risk.uid)).map(|risk| risk.object.clone()));
        changed.sort();
        changed.dedup();
        if !changed.is_empty() {
            return Err(NotCovered::Newcomers(changed));
        }

        // An unrelated API that is down hides nothing that is deleted, unless a namespace is.
        let deletes_a_namespace = first.nodes.iter().any(|node| node.is_deletion() && node.object.is(NAMESPACE));
        for skipped in &first.skipped_checks {
            let matters = skipped.check != Check::Search || deletes_a_namespace;
            if matters && !gaps_in(skipped).is_subset(&saved.not_checked) {
                return Err(NotCovered::NotChecked(Box::new(skipped.clone())));
            }
        }

        let refusals = no_longer_deleted(saved, first);
        if !refusals.is_empty() {
            return Err(NotCovered::Refused(refusals));
        }

        let uids = |is_shared| {
            let objects = saved.objects.iter().filter(|object| object.is_shared == is_shared);
            objects.map(|object| object.uid.clone()).collect()
        };
        Ok(Self {
            cluster: saved.cluster.uid.clone(),
            objects: uids(false),
            shared: uids(true),
            destructive,
            names: saved.names.clone(),
            kept: saved.kept.clone(),
            installations: saved.installations.clone(),
            components: saved.components.clone(),
            coverage: first.coverage.clone(),
        })
    }
}
