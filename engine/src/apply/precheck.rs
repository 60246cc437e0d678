//! Finds, before the first write, the conflicts, the replacements and the prune, and has any deletion confirmed.

use futures::stream::{self, StreamExt, TryStreamExt};
use kube_unwind_plan::apply::{Ownership, Write};
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::refusal::Refusal;
use kube_unwind_plan::snapshot::Snapshot;
use kube_unwind_plan::teardown::{self, Request};
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::text::{excerpt, join_truncated};

use super::diff::{self, Effect};
use super::put::address_of;
use super::release::Job;
use super::{Apply, ApplyError};
use crate::client::objects::Applying;
use crate::client::{IN_FLIGHT, Rejection, Status, redacted};
use crate::error::{Result, RunError};
use crate::public::event::{Change, Event};
use crate::run::Run;

enum Trial {
    Passes,
    NeedsReplacing,
    Refused(Refusal),
}

pub async fn check(run: &Run<'_>, request: &Apply, job: &mut Job) -> Result<()> {
    let (release, mut trials) = (&job.plan.release, Vec::new());
    for write in &job.plan.writes {
        let may_fail =
            (write.may_conflict(release) && !request.force_conflicts) || (request.replace && write.live().is_some());
        if may_fail || (request.dry_run && !matches!(write.ownership, Ownership::Borrowed | Ownership::Terminating(_)))
        {
            let job = &*job;
            trials.push(async move {
                Ok::<_, RunError>((write.id().clone(), Box::pin(try_out(run, request, job, write)).await?))
            });
        }
    }
    let mut trials: Vec<_> = stream::iter(trials).buffer_unordered(IN_FLIGHT).try_collect().await?;
    trials.sort_by(|a, b| a.0.cmp(&b.0));
    let mut refusals = Vec::new();
    for (id, trial) in trials {
        match trial {
            Trial::Passes => {}
            Trial::NeedsReplacing => _ = job.replaced.insert(id),
            Trial::Refused(refusal) => refusals.push(refusal),
        }
    }
    if !refusals.is_empty() {
        return Err(RunError::Refused(refusals));
    }
    if request.dry_run {
        preview(run, job).await?;
    }
    if let Some(replace) = job.replace_request(request, &job.plan.writes) {
        confirm(run, request, &replace, job.title("Replace in"), |_| {}).await?;
    }
    let prune = &job.plan.prune;
    if !prune.members.is_empty() || !prune.dropped.is_empty() {
        let assume_applied = |snapshot: &mut Snapshot| job.assume_applied(snapshot);
        confirm(run, request, &job.prune_request(request, prune.clone()), job.title("Prune from"), assume_applied)
            .await?;
    }
    Ok(())
}

async fn confirm(
    run: &Run<'_>,
    request: &Apply,
    teardown: &Request,
    title: Option<String>,
    prepare: impl Fn(&mut Snapshot),
) -> Result<()> {
    let plan = run.api.assume_applied(prepare, |view| teardown::plan(view, teardown, &Progress::default())).await?;
    if request.dry_run {
        run.show(&plan, title.clone());
    }
    match plan.refusals.is_empty() {
        false => Err(RunError::Refused(plan.refusals)),
        true if request.dry_run => Ok(()),
        true => run.confirm(&plan, title),
    }
}

async fn try_out(run: &Run<'_>, request: &Apply, job: &Job, write: &Write) -> Result<Trial> {
    let (release, address, id) = (&job.plan.release, address_of(write), write.id());
    let (body, force) =
        (write.body(release), request.force_conflicts || matches!(write.ownership, Ownership::Adopting(..)));
    let reply = run.api.apply(&address, &body, &release.manager(), Applying { force, dry_run: true }).await?;
    let status = reply.json();
    let causes = status.items("/details/causes");
    if reply.status == Status::FieldConflict {
        let fields =
            causes.iter().map(|cause| excerpt(&format!("{} ({})", cause.str("/field"), cause.str("/message"))));
        let ways = [
            "give those fields the values that they have, or leave them out",
            "overrule the others: add --force-conflicts",
        ];
        return Ok(Trial::Refused(Refusal::new(
            format!("this would change fields that others hold: {}", join_truncated(fields, 10)),
            vec![id.clone()],
            ways,
        )));
    }
    // The error does not tell immutable from invalid. AlreadyExists comes only after validation and admission.
    if reply.status.is_invalid()
        && request.replace
        && write.live().is_some()
        && run.api.create(&address, &body, true).await?.status == Status::AlreadyExists
    {
        return Ok(write.irreplaceable(release).map_or(Trial::NeedsReplacing, |why| {
            let problem = format!(
                "{id} can be changed only by deleting it, which --replace does not do, since {why}: {}",
                redacted(&reply, &body)
            );
            Trial::Refused(Refusal::new(
                problem,
                vec![id.clone()],
                ["undo that change", "give the new object another name"],
            ))
        }));
    }
    // Other failures may pass once the earlier steps have made a namespace, a CRD or a webhook's backend.
    let is_malformed =
        reply.status.is_invalid() || matches!(reply.status, Status::BadRequest | Status::PatchViolatesSchema);
    if request.dry_run && is_malformed {
        let rejection = Rejection { status: reply.status, message: redacted(&reply, &body) };
        return Err(ApplyError::Rejected {
            place: write.item.manifest.place.to_string(),
            object: id.clone(),
            rejection,
        }
        .into());
    }
    Ok(Trial::Passes)
}

async fn preview(run: &Run<'_>, job: &Job) -> Result<()> {
    run.emit(Event::Applying { release: job.plan.release.to_string(), objects: job.plan.writes.len() });
    let differences = diff::of_writes(run.api, &job.plan).await?;
    let updated: std::collections::HashSet<_> =
        differences.iter().filter(|found| found.effect == Effect::Update).map(|found| &found.object).collect();
    for write in &job.plan.writes {
        let change = match &write.ownership {
            _ if job.replaced.contains(write.id()) => Change::Replaced,
            Ownership::Borrowed => Change::Used,
            Ownership::Absent | Ownership::Terminating(_) => Change::Created,
            Ownership::Adopting(..) => Change::Adopted,
            Ownership::Joining(_) => Change::Joined,
            Ownership::Ours(_) if updated.contains(write.id()) => Change::Updated,
            Ownership::Ours(_) => Change::Unchanged,
        };
        run.emit(Event::Applied { object: write.id().clone(), change });
    }
    Ok(())
}
