//! What a run may conclude, and may do, when the cluster changes between two plans.

mod fates;
mod gaps;
mod growth;
mod later_runs;
mod requests;

use kube_unwind_plan::approval::{Approval, ApprovedPlan, NotCovered};
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::verify::Verified;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, bucket, claim, config_map, volume};

use crate::world::{NS, World, live, request};

/// A run whose first plan has been confirmed.
struct Run {
    words: &'static str,
    approval: Approval,
    progress: Progress,
}

impl Run {
    #[track_caller]
    fn begin(world: &World, words: &'static str) -> Self {
        let plan = world.plan(words);
        assert_eq!(plan.refusals, []);

        let mut approval = Approval::default();
        approval.grant(&plan);

        let mut progress = Progress::default();
        plan.outstanding().into_values().for_each(|planned| progress.note_planned(planned));
        progress.learn(plan.learned);
        Self { words, approval, progress }
    }

    fn replan(&self, world: &World) -> Verified {
        world.propose(&request(self.words), &self.progress).unwrap()
    }

    fn check(&mut self, plan: Verified) -> Result<ApprovedPlan, NotCovered> {
        self.approval.check(plan, &self.progress).map_err(|unapproved| unapproved.cause)
    }
}

fn settings() -> Value {
    config_map(NS, "settings")
}

fn logs() -> Value {
    bucket(NS, "logs")
}

fn bound_pvc() -> Value {
    claim(NS, "data").with(json!({"spec": {"volumeName": "disk"}}))
}

fn disk(reclaim_policy: &str) -> Value {
    let pvc_uid = &live(&bound_pvc())["metadata"]["uid"];
    volume("disk", &bound_pvc(), reclaim_policy).with(json!({"spec": {"claimRef": {"uid": pvc_uid}}}))
}

/// Another object with the same name.
fn made_again(object: &Value) -> Value {
    object.clone().with(json!({"metadata": {"uid": "another uid"}}))
}
