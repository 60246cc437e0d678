//! An approval that is saved for a later run.

use foldhash::HashSet;

use super::{Approval, NotCovered};
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::NAMESPACE;
use crate::model::request::Request;
use crate::model::saved_plan::{ApprovedObject, ClusterIdentity, SavedPlan};
use crate::snapshot::best_effort::Check;
use crate::teardown::plan::Plan;

pub fn save(plan: &Plan, request: &Request, cluster: ClusterIdentity) -> SavedPlan {
    let mut approval = Approval::default();
    approval.grant(plan);
    // A shared object was shown as kept, so the reviewer has not seen what its deletion would destroy.
    let mut risks: HashSet<&Uid> = plan.risks().map(|risk| &risk.uid).collect();
    risks
        .extend(plan.nodes.iter().filter(|node| node.is_deletion() && node.may_destroy()).map(|node| &node.object.uid));

    let deleted = plan.nodes.iter().filter(|node| node.is_deletion()).map(|node| (&node.object.id, &node.object.uid));
    let mut objects = Vec::new();
    for (id, uid) in deleted.chain(plan.kept.iter().map(|kept| (&kept.id, &kept.uid))) {
        if approval.objects.contains(uid) {
            let destroys = risks.contains(uid);
            objects.push(ApprovedObject { id: id.clone(), uid: uid.clone(), destroys });
        }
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
        not_checked: plan.skipped_checks.iter().map(|skipped| skipped.check.code().to_owned()).collect(),
    }
}

impl Approval {
    /// The approval under which a run of a saved plan begins. `first` is that run's first plan.
    ///
    /// Days may have passed, so this is stricter than [`Approval::check`], which still follows: the reviewer must have
    /// seen every risk, and every check that could not be made.
    pub fn of_saved(saved: &SavedPlan, first: &Plan) -> Result<Self, NotCovered> {
        let destroying = saved.objects.iter().filter(|object| object.destroys);
        let destructive: HashSet<Uid> = destroying.map(|object| object.uid.clone()).collect();

        let new_risks: Vec<ObjectRef> =
            first.risks().filter(|risk| !destructive.contains(&risk.uid)).map(|risk| risk.object.clone()).collect();
        if !new_risks.is_empty() {
            return Err(NotCovered::Newcomers(new_risks));
        }

        // An unrelated API that is down hides nothing that is deleted, unless a namespace is.
        let deletes_a_namespace = first.nodes.iter().any(|node| node.is_deletion() && node.object.is(NAMESPACE));
        for skipped in &first.skipped_checks {
            let matters = skipped.check != Check::Search || deletes_a_namespace;
            if matters && !saved.not_checked.contains(skipped.check.code()) {
                return Err(NotCovered::NotChecked(Box::new(skipped.clone())));
            }
        }

        Ok(Self {
            cluster: saved.cluster.uid.clone(),
            objects: saved.objects.iter().map(|object| object.uid.clone()).collect(),
            destructive,
            names: saved.names.clone(),
            kept: saved.kept.clone(),
            installations: saved.installations.clone(),
            components: saved.components.clone(),
            coverage: first.coverage.clone(),
        })
    }
}
