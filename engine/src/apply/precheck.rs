//! Before the first write, finds the conflicts, the replacements and the prune, and has any deletion confirmed.

use std::collections::HashSet;

use futures::stream::{self, StreamExt, TryStreamExt};
use kube_unwind_plan::apply::{ApplyPlan, Ownership, Write};
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::{CONFIG_MAP, CRD, JOB, SECRET};
use kube_unwind_plan::k8s::readiness::{self, Readiness};
use kube_unwind_plan::model::refusal::{Refusal, RefusalCause, Resolution};
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::text::excerpt;

use super::ApplyError;
use super::diff::{self, Effect};
use super::error::server_message;
use super::put::{address_of, must_force};
use super::release::{ReleaseApply, prune_request};
use super::request::Apply;
use crate::client::objects::Applying;
use crate::client::{ApiClient, IN_FLIGHT, Reply, Status};
use crate::delete::{Deleter, InitialPlan};
use crate::error::{Result, RunError};
use crate::event::{Change, Event};
use crate::run::{Run, Subject};

const MOST_TRIED: usize = 200;

/// What a server-side dry run showed about one object.
struct Trial {
    object: ObjectRef,
    outcome: Outcome,
}

enum Outcome {
    Passes,
    NeedsReplacing,
    Refused(Box<Refusal>),
}

pub async fn check(deleter: &Deleter<'_>, request: &Apply, apply: &mut ReleaseApply) -> Result<()> {
    let run = deleter.run;
    let mut refusals = Vec::new();
    for trial in try_writes(run, request, apply).await? {
        match trial.outcome {
            Outcome::Passes => {}
            Outcome::NeedsReplacing => {
                apply.replaced.insert(trial.object);
            }
            Outcome::Refused(refusal) => refusals.push(*refusal),
        }
    }
    if !refusals.is_empty() {
        return Err(RunError::Refused(refusals));
    }

    if request.dry_run {
        preview(run, request, apply).await?;
    }
    if let Some(replace) = apply.replace_request(request, &apply.plan.writes) {
        let initial = run.api.observe(|view| InitialPlan::new(view, run.cluster.namespace(), &replace, None)).await?;
        confirm(deleter, request, &Subject { request: &replace, title: Some(apply.replace_title()) }, initial).await?;
    }
    if !apply.plan.prune.is_empty() {
        let prune = prune_request(request, &apply.plan.prune);
        let initial = plan_prune(run.api, &prune, apply).await?;
        initial.plan.add_to(&mut apply.shown_prune);
        confirm(deleter, request, &Subject { request: &prune, title: Some(apply.prune_title()) }, initial).await?;
    }
    Ok(())
}

/// Plans the prune as it will be once the release has been written.
pub async fn plan_prune(api: &ApiClient, prune: &Request, apply: &ReleaseApply) -> Result<InitialPlan> {
    let namespace = &api.config.default_namespace;
    let mut reads = api.no_reads().await?;
    apply.assume_applied(&mut reads.snapshot);
    api.answer(&mut reads, |view| InitialPlan::new(view, namespace, prune, None)).await
}

async fn confirm(deleter: &Deleter<'_>, request: &Apply, subject: &Subject<'_>, initial: InitialPlan) -> Result<()> {
    let InitialPlan { plan, progress, .. } = initial;
    if !request.dry_run {
        deleter.probe_backup(&plan, &progress).await?;
        // The teardown plans again when its turn comes, and is held to this approval.
        deleter.approve(subject, plan, &progress)?;
        return Ok(());
    }

    deleter.show(&plan, subject.title.clone());
    let refusals: Vec<Refusal> = plan.refusals.iter().chain(&plan.data_loss).cloned().collect();
    if refusals.is_empty() { Ok(()) } else { Err(RunError::Refused(refusals)) }
}

/// Each trial costs a request. In a large apply, objects of the two kinds that can hardly be invalid get none.
fn needs_trial(request: &Apply, plan: &ApplyPlan, write: &Write) -> bool {
    let is_bulk =
        plan.writes.len() > MOST_TRIED && matches!(write.id().kind.parts(), CONFIG_MAP | SECRET) && !request.dry_run;
    let may_conflict = write.may_conflict(&plan.release) && !request.force_conflicts;
    let may_need_replacing = request.replace && write.live().is_some();
    let can_be_tried = !matches!(write.ownership, Ownership::Borrowed | Ownership::Terminating(_));
    may_conflict || may_need_replacing || (can_be_tried && !is_bulk)
}

/// Whether a dry run has failed in a way that will not pass once the earlier steps have created a namespace, a CRD, or
/// what a webhook or a policy needs.
pub(super) fn is_malformed(plan: &ApplyPlan, write: &Write, reply: &Reply) -> bool {
    let is_defined_here = plan.prune.input.contains(&ObjectRef::cluster_scoped(CRD, &write.item.resource.crd_name()));
    let is_rejected =
        reply.status.is_invalid() || matches!(reply.status, Status::BadRequest | Status::PatchViolatesSchema);
    is_rejected && !is_defined_here && !reply.is_admission_denial()
}

async fn try_writes(run: &Run<'_>, request: &Apply, apply: &ReleaseApply) -> Result<Vec<Trial>> {
    let plan = &apply.plan;
    let mut pending = Vec::new();
    for write in &apply.plan.writes {
        if needs_trial(request, plan, write) {
            pending.push(async move {
                let outcome = Box::pin(try_write(run, request, plan, write)).await?;
                Ok::<_, RunError>(Trial { object: write.id().clone(), outcome })
            });
        }
    }

    let mut trials: Vec<Trial> = stream::iter(pending).buffer_unordered(IN_FLIGHT).try_collect().await?;
    trials.sort_by(|a, b| a.object.cmp(&b.object));
    Ok(trials)
}

async fn try_write(run: &Run<'_>, request: &Apply, plan: &ApplyPlan, write: &Write) -> Result<Outcome> {
    let release = &plan.release;
    let address = address_of(write);
    let body = write.body(release);
    let options = Applying { force: must_force(request, write), dry_run: true };
    let reply = run.api.apply(&address, &body, &release.manager(), options).await?;

    if reply.status == Status::FieldConflict {
        return Ok(Outcome::Refused(Box::new(field_conflict(write.id(), &reply))));
    }

    // A Job runs only once, so a failed one has to be replaced even if its manifest has not changed.
    if request.replace && is_failed_job(write, &reply) && write.irreplaceable(release).is_none() {
        return Ok(Outcome::NeedsReplacing);
    }

    // The reply does not tell an immutable field from an invalid value. A dry-run create does, because the server
    // answers AlreadyExists only after validation and admission have passed.
    if reply.status.is_invalid() && request.replace && write.live().is_some() {
        let created = run.api.create(&address, &body, true).await?;
        if created.status == Status::AlreadyExists {
            return Ok(replacement(release, write, server_message(&reply, &body)));
        }
    }

    if is_malformed(plan, write, &reply)
        || (request.dry_run && reply.status.is_invalid() && reply.is_admission_denial())
    {
        return Err(ApplyError::rejected(write, &reply, &body).into());
    }
    Ok(Outcome::Passes)
}

pub(super) fn is_failed_job(write: &Write, reply: &Reply) -> bool {
    write.id().is(JOB)
        && reply.is_success()
        && matches!(readiness::of(&write.id().kind, &reply.json()), Readiness::Failed(_))
}

pub(super) fn field_conflict(object: &ObjectRef, reply: &Reply) -> Refusal {
    let status = reply.json();
    let mut fields = Vec::new();
    for cause in status.items("/details/causes") {
        fields.push(excerpt(&format!("{} ({})", cause.str("/field"), cause.str("/message"))));
    }

    Refusal {
        cause: RefusalCause::FieldConflict { fields },
        objects: vec![object.clone()],
        resolutions: vec![Resolution::MatchLiveFields, Resolution::ForceConflicts],
    }
}

/// The outcome for an object that can be changed only by deleting it.
fn replacement(release: &ReleaseId, write: &Write, server_message: String) -> Outcome {
    let Some(reason) = write.irreplaceable(release) else { return Outcome::NeedsReplacing };

    Outcome::Refused(Box::new(Refusal {
        cause: RefusalCause::CannotReplace { object: write.id().clone(), reason, server_message },
        objects: vec![write.id().clone()],
        resolutions: vec![Resolution::UndoChange, Resolution::UseAnotherName],
    }))
}

/// Emits the events that the real apply would.
async fn preview(run: &Run<'_>, request: &Apply, apply: &ReleaseApply) -> Result<()> {
    apply.announce(run);

    let mut updated = HashSet::new();
    for difference in diff::of_writes(run.cluster, request, &apply.plan).await? {
        if difference.effect == Effect::Update {
            updated.insert(difference.object);
        }
    }

    for write in &apply.plan.writes {
        let object = write.id().clone();
        let change = match &write.ownership {
            _ if apply.replaced.contains(write.id()) => Change::Replaced,
            Ownership::Borrowed => Change::Used,
            Ownership::Absent | Ownership::Terminating(_) => Change::Created,
            Ownership::Adopting(..) => Change::Adopted,
            Ownership::Joining(_) => Change::Joined,
            Ownership::Ours(_) if updated.contains(&object) => Change::Updated,
            Ownership::Ours(_) => Change::Unchanged,
        };
        run.emit(Event::Applied { object, uid: write.live().map(|live| live.uid.to_string()), change });
    }
    Ok(())
}
