//! The requests for one node of a plan.

use kube_unwind_plan::approval::{ApprovedPlan, Permit};
use kube_unwind_plan::k8s::identity::Uid;
use kube_unwind_plan::k8s::kinds::{API_SERVICE, CRD, NAMESPACE, POD};
use kube_unwind_plan::k8s::object::{Depth, LiveObject, Object};
use kube_unwind_plan::k8s::propagation::Propagation;
use kube_unwind_plan::model::hold;
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::snapshot::presence::Proof;
use kube_unwind_plan::teardown::backup;
use kube_unwind_plan::teardown::edit::{self, Edit, PatchDecision};
use kube_unwind_plan::teardown::plan::{Action, Node};
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;
use tokio::time::Instant;

use super::outcome::Outcome;
use super::{external, hooks};
use crate::client::objects::{Address, Found, Patched, is_terminating, uid_of, version_of};
use crate::client::watch::Since;
use crate::client::{ClientError, write_gate};
use crate::error::Result;
use crate::run::Run;
use crate::util::locked;

/// After this many conflicts in a row, the object is left to the next plan.
pub const CONFLICTS_TOLERATED: usize = 8;

/// What a read of one particular object showed.
pub enum Look {
    Present(Value),
    /// It is gone or cannot be read, which ends the work on it.
    Ended(Outcome),
}

/// What the server made of a conditional deletion.
pub enum Deletion {
    Answered(Outcome),
    /// The object has another UID or version than the request named.
    PreconditionFailed,
}

pub async fn perform(
    run: &Run<'_>,
    approved: &ApprovedPlan,
    options: &Options,
    node: &Node,
    fresh_until: Instant,
) -> Result<Outcome> {
    match &node.action {
        // Hooks take their time, and cannot be given up halfway.
        Action::Hooks(hooks) => hooks::run(run, approved, hooks, node.source()).await,
        _ => write_gate::while_fresh(fresh_until, edit_or_delete(run, approved, options, node)).await,
    }
}

async fn edit_or_delete(run: &Run<'_>, approved: &ApprovedPlan, options: &Options, node: &Node) -> Result<Outcome> {
    let uid = &node.object.uid;
    let Some(address) = run.api.address(&node.object.id).await? else { return Ok(Outcome::Replan) };
    if let Action::Edit(edits) = &node.action {
        return amend(run, &address, uid, edits).await;
    }

    let Some(permit) = approved.permit(uid) else { return Ok(Outcome::Replan) };
    if node.ends_hold() {
        return end_hold(run, &address, node).await;
    }

    let detached = detach(run, &node.orphans, uid).await?;
    if !matches!(detached, Outcome::Edited) {
        return Ok(detached);
    }
    let outcome = match &node.external {
        Some(key) => external::delete_holder(run, approved.plan(), options, node, &address, &permit, key).await?,
        None => delete(run, &address, &permit, node).await?,
    };

    if let Outcome::Accepted(_) = outcome
        && node.resume.is_some()
    {
        let resumed = resume(run, &address, node).await?;
        if !matches!(resumed, Outcome::Edited) {
            return Ok(resumed);
        }
    }
    Ok(outcome)
}

/// The next plan sees an ordinary volume that its driver is about to reclaim, and waits for that.
async fn end_hold(run: &Run<'_>, address: &Address, node: &Node) -> Result<Outcome> {
    let decide = |live: &Value| {
        // A restore may have bound the volume again since the plan.
        if *live.str("/metadata/resourceVersion") != *node.object.version {
            return PatchDecision::Replan;
        }
        PatchDecision::Send(hold::destroying(live))
    };
    Ok(match patch_live(run, address, &node.object.uid, decide).await? {
        Outcome::Edited => Outcome::Replan,
        other => other,
    })
}

async fn resume(run: &Run<'_>, address: &Address, node: &Node) -> Result<Outcome> {
    let decide = |live: &Value| match node.resume_patch(live) {
        Some(patch) => PatchDecision::Send(patch),
        None => PatchDecision::AlreadyDone,
    };
    patch_live(run, address, &node.object.uid, decide).await
}

pub async fn delete(run: &Run<'_>, address: &Address, permit: &Permit, node: &Node) -> Result<Outcome> {
    let planned = &node.object;
    // The version guards against an adoption, a release, a new holder or a keep marker since the plan.
    let mut version = planned.version.to_string();

    for _ in 0..CONFLICTS_TOLERATED {
        let deletion = request_deletion(run, address, permit, Some(&version), node.propagation).await?;
        if let Deletion::Answered(outcome) = deletion {
            return Ok(outcome);
        }

        let asked_at = Instant::now();
        let live = match look(run, address, &planned.uid, Depth::Metadata).await? {
            Look::Present(live) => live,
            Look::Ended(outcome) => return Ok(outcome),
        };
        if is_terminating(&live) {
            return Ok(Outcome::Accepted(Since::written(&live, asked_at)));
        }
        match Object::parse(&planned.id.kind, &live.to_string(), Depth::Metadata) {
            // Only once, or an object that is written all the time would never be deleted.
            Ok(live) if backup::is_outdated(node, &live) && locked(&run.saved_again).insert(live.uid.clone()) => break,
            Ok(live) if edit::has_same_ownership(planned, &live) && !edit::has_relevant_change(planned, &live) => {
                version = live.version.to_string()
            }
            _ => break,
        }
    }
    Ok(Outcome::Replan)
}

pub async fn request_deletion(
    run: &Run<'_>,
    address: &Address,
    permit: &Permit,
    version: Option<&str>,
    propagation: Propagation,
) -> Result<Deletion> {
    let sent_at = Instant::now();
    let reply = match run.api.delete(address, permit, version, propagation).await {
        Err(error) if matches!(error.cause(), Some(ClientError::HeldBack)) => {
            return Ok(Deletion::Answered(Outcome::Replan));
        }
        reply => reply?,
    };
    if address.id.is(CRD) || address.id.is(API_SERVICE) {
        run.api.expire_catalog();
    }

    if reply.status.is_conflict() && !reply.is_admission_denial() {
        return Ok(Deletion::PreconditionFailed);
    }
    let outcome = if reply.is_success() {
        after_acceptance(run, address, permit.uid(), &reply.json(), sent_at).await?
    } else if reply.proves_absence() {
        Outcome::Gone(Proof::NotFound)
    } else {
        let mut outcome = Outcome::of_rejection(run, &reply);
        if let Outcome::Objected(objection) = &mut outcome {
            objection.is_deletion_denied = reply.is_admission_denial();
        }
        outcome
    };
    Ok(Deletion::Answered(outcome))
}

/// Reads from a DELETE's reply whether the object is still there.
async fn after_acceptance(
    run: &Run<'_>,
    address: &Address,
    uid: &Uid,
    reply: &Value,
    sent_at: Instant,
) -> Result<Outcome> {
    if !is_terminating(reply) {
        return Ok(Outcome::Gone(Proof::DeleteReply));
    }
    let is_held = !reply.items("/metadata/finalizers").is_empty()
        || address.id.is(NAMESPACE)
        || reply.number("/metadata/deletionGracePeriodSeconds") > Some(0);
    if is_held {
        return Ok(Outcome::Accepted(Since::written(reply, sent_at)));
    }
    // A pod with no grace period is returned as terminating although it is gone, and no watch would say so.
    if address.id.is(POD) {
        return Ok(Outcome::Gone(Proof::DeleteReply));
    }

    Ok(match look(run, address, uid, Depth::Metadata).await? {
        Look::Present(live) => Outcome::Accepted(Since::written(&live, sent_at)),
        Look::Ended(outcome) => outcome,
    })
}

pub async fn look(run: &Run<'_>, address: &Address, uid: &Uid, depth: Depth) -> Result<Look> {
    Ok(match run.api.get(address, depth).await? {
        Found::Present(live) if uid_of(&live) == *uid => Look::Present(live),
        Found::Present(_) => Look::Ended(Outcome::Gone(Proof::OtherUid)),
        Found::Absent => Look::Ended(Outcome::Gone(Proof::NotFound)),
        Found::Unknown(reply) => Look::Ended(Outcome::of_rejection(run, &reply)),
    })
}

/// Reads, decides and patches, until the patch meets the version that it was made from.
pub async fn patch_live(
    run: &Run<'_>,
    address: &Address,
    uid: &Uid,
    decide: impl Fn(&Value) -> PatchDecision,
) -> Result<Outcome> {
    patch_and_check(run, address, uid, decide, |_| false).await
}

async fn patch_and_check(
    run: &Run<'_>,
    address: &Address,
    uid: &Uid,
    decide: impl Fn(&Value) -> PatchDecision,
    is_undone: impl Fn(&Value) -> bool,
) -> Result<Outcome> {
    for _ in 0..CONFLICTS_TOLERATED {
        let live = match look(run, address, uid, Depth::Full).await? {
            Look::Present(live) => live,
            Look::Ended(outcome) => return Ok(outcome),
        };
        let patch = match decide(&live) {
            PatchDecision::Send(patch) => patch,
            PatchDecision::AlreadyDone => return Ok(Outcome::Edited),
            PatchDecision::Replan => break,
        };

        match run.api.patch(address, uid, version_of(&live), &patch).await? {
            Patched::Stored(stored) if is_undone(&stored) => {
                return Ok(Outcome::failed_for_good(format!(
                    "cannot change {}: admission control undoes the change",
                    address.id
                )));
            }
            Patched::Stored(_) => return Ok(Outcome::Edited),
            Patched::Outdated => {}
            Patched::Rejected(reply) => return Ok(Outcome::of_rejection(run, &reply)),
        }
    }
    Ok(Outcome::Replan)
}

pub async fn amend(run: &Run<'_>, address: &Address, uid: &Uid, edits: &[Edit]) -> Result<Outcome> {
    // The patch is decided once more on what the server has stored, since admission control may have undone it.
    let is_undone = |stored: &Value| matches!(edit::decide(edits, stored), PatchDecision::Send(_));
    patch_and_check(run, address, uid, |live| edit::decide(edits, live), is_undone).await
}

/// Removes an owner from its children. The outcome is `Edited` unless one of them stood in the way.
pub async fn detach(run: &Run<'_>, children: &[LiveObject], owner: &Uid) -> Result<Outcome> {
    let edits = [Edit::Detach { owners: vec![owner.clone()], anchor: None }];
    for child in children {
        let Some(address) = run.api.address(&child.id).await? else { return Ok(Outcome::Replan) };
        let outcome = amend(run, &address, &child.uid, &edits).await?;
        if matches!(outcome, Outcome::Replan | Outcome::Objected(_)) {
            return Ok(outcome);
        }
    }
    Ok(Outcome::Edited)
}
