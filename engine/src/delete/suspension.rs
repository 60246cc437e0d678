//! Suspends the installers that would put back what a teardown deletes.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use kube_unwind_plan::approval::{ApprovedPlan, Permit};
use kube_unwind_plan::installers;
use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::k8s::object::{Depth, LiveObject, Object};
use kube_unwind_plan::k8s::propagation::Propagation;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::teardown::edit::PatchDecision;
use kube_unwind_plan::teardown::plan::{Plan, Suspension, SuspensionMethod};
use kube_unwind_plan::util::json::{combine, inverse, satisfies};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::DeleteError;
use super::outcome::Outcome;
use super::requests::{Deletion, Look, detach, look, patch_live, request_deletion};
use crate::client::objects::{Address, is_terminating};
use crate::error::Result;
use crate::event::Event;
use crate::run::Run;

const OPERATION_POLL: Duration = Duration::from_millis(250);
/// How long a controller has to end an operation. One that is down never does.
const OPERATION_PATIENCE: Duration = Duration::from_secs(20);

/// The installers that are suspended and not yet deleted. However the run ends, the user hears of them.
pub struct Suspended<'a> {
    run: &'a Run<'a>,
    objects: BTreeMap<Uid, ObjectRef>,
}

impl<'a> Suspended<'a> {
    pub fn new(run: &'a Run<'a>) -> Self {
        Self { run, objects: BTreeMap::new() }
    }

    pub fn follow(&mut self, plan: &Plan) {
        for suspension in &plan.suspensions {
            if matches!(suspension.method, SuspensionMethod::Patch(_)) {
                self.objects.insert(suspension.object.uid.clone(), suspension.object.id.clone());
            }
        }
    }

    pub fn retain(&mut self, still_exists: impl Fn(&Uid) -> bool) {
        self.objects.retain(|uid, _| still_exists(uid));
    }
}

impl Drop for Suspended<'_> {
    fn drop(&mut self) {
        let mut objects: Vec<ObjectRef> = self.objects.values().cloned().collect();
        objects.sort();
        if !objects.is_empty() {
            self.run.warn(Warning::LeftSuspended(objects));
        }
    }
}

/// Parents are suspended first, since they would undo what is done to their children.
pub async fn suspend_all(run: &Run<'_>, approved: &ApprovedPlan, due: &[&Suspension]) -> Result<()> {
    let levels: Vec<&[&Suspension]> = due.chunk_by(|a, b| a.depth == b.depth).collect();
    for level in levels {
        let mut requests = Vec::new();
        for suspension in level {
            requests.push(suspend(run, approved, suspension));
        }
        try_join_all(requests).await?;
    }
    Ok(())
}

async fn suspend(run: &Run<'_>, approved: &ApprovedPlan, suspension: &Suspension) -> Result<()> {
    let id = &suspension.object.id;
    let uid = &suspension.object.uid;
    let Some(address) = run.api.address(id).await? else { return Ok(()) };
    let outcome = match &suspension.method {
        SuspensionMethod::Patch(patch) => patch_when_idle(run, &address, &suspension.object, patch).await?,
        SuspensionMethod::DeleteAndOrphan(children) => match approved.permit(uid) {
            Some(permit) => delete_and_orphan(run, &address, &permit, children).await?,
            None => Outcome::Replan,
        },
    };

    match outcome {
        Outcome::Objected(objection) => {
            return Err(DeleteError::NotSuspended { installer: id.clone(), reason: objection.message }.into());
        }
        Outcome::Replan => return Ok(()),
        Outcome::Accepted(since) => {
            run.waiting(id, "the garbage collector has not orphaned its children yet");
            let Ok(watched) = timeout_at(run.deadline(), run.watches.gone(&address, uid, since)).await else {
                return Err(run.stuck(format!("{id} is still terminating")));
            };
            // If it cannot be read any more, the next plan finds out why.
            let _gone_or_unreadable = watched?;
        }
        Outcome::Edited | Outcome::Gone(_) | Outcome::HooksRan { .. } => {}
    }
    run.emit(Event::Suspended { object: id.clone(), uid: uid.to_string() });
    Ok(())
}

/// Ends any operation that is under way, and then suspends. A suspended controller would not clean up after one.
async fn patch_when_idle(run: &Run<'_>, address: &Address, object: &Object, patch: &Value) -> Result<Outcome> {
    let id = &object.id;
    // An operation that began after the plan is waited for under the next plan.
    let had_operation = object.body().is_some_and(|planned| installers::end_operation(&object.id, planned).is_some());
    // The rest of the run needs time too.
    let time_left = run.deadline().saturating_duration_since(Instant::now());
    let give_up_at = Instant::now() + OPERATION_PATIENCE.min(time_left / 2);
    let mut has_reported = false;
    loop {
        let outcome = patch_live(run, address, &object.uid, |live| next_patch(object, patch, live)).await?;
        if !had_operation || !matches!(outcome, Outcome::Edited) {
            return Ok(outcome);
        }

        let live = match look(run, address, &object.uid, Depth::Full).await? {
            Look::Present(live) => live,
            Look::Ended(outcome) => return Ok(outcome),
        };
        if is_terminating(&live) || satisfies(&live, patch) {
            return Ok(outcome);
        }

        if Instant::now() >= give_up_at {
            return abandon_and_suspend(run, address, object, patch).await;
        }
        if !has_reported {
            run.waiting(id, "its controller has not ended the sync that is under way");
            has_reported = true;
        }
        sleep(OPERATION_POLL).await;
    }
}

/// Does both in one patch, so that a controller which comes back finds nothing to do.
async fn abandon_and_suspend(run: &Run<'_>, address: &Address, object: &Object, suspend: &Value) -> Result<Outcome> {
    let decide = |live: &Value| {
        if is_terminating(live) {
            return PatchDecision::AlreadyDone;
        }
        let mut patch = suspend.clone();
        if let Some(abandon) = installers::abandon_operation(&object.id, live) {
            combine(&mut patch, &abandon);
        }
        PatchDecision::Send(patch)
    };
    let outcome = patch_live(run, address, &object.uid, decide).await?;

    if matches!(outcome, Outcome::Edited) {
        let text =
            format!("the controller of {} did not end its sync and may be down; the sync was dropped", object.id);
        run.warn(Warning::FromInstaller { code: "sync-dropped", text });
    }
    Ok(outcome)
}

fn next_patch(object: &Object, suspend: &Value, live: &Value) -> PatchDecision {
    // The controller of a suspended object that is terminating drops it with no clean-up, or hangs.
    if is_terminating(live) {
        return PatchDecision::AlreadyDone;
    }
    let Some(mut ending) = installers::end_operation(&object.id, live) else {
        return PatchDecision::Send(suspend.clone());
    };

    // It may have been suspended with the operation still under way.
    combine(&mut ending, &inverse(&Value::Null, suspend));
    if satisfies(live, &ending) { PatchDecision::AlreadyDone } else { PatchDecision::Send(ending) }
}

async fn delete_and_orphan(
    run: &Run<'_>,
    address: &Address,
    permit: &Permit,
    children: &[LiveObject],
) -> Result<Outcome> {
    let detached = detach(run, children, permit.uid()).await?;
    if !matches!(detached, Outcome::Edited) {
        return Ok(detached);
    }
    Ok(match request_deletion(run, address, permit, None, Propagation::Orphan).await? {
        Deletion::Answered(outcome) => outcome,
        Deletion::PreconditionFailed => Outcome::Replan,
    })
}
