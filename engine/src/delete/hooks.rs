//! Runs one phase of a Helm release's delete hooks.

use kube_unwind_plan::approval::ApprovedPlan;
use kube_unwind_plan::installers;
use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::k8s::kinds::{CRD, DATA, IRREPLACEABLE, JOB, NAMESPACE, POD};
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::k8s::propagation::Propagation;
use kube_unwind_plan::k8s::readiness::Readiness;
use kube_unwind_plan::model::inventory::{Hook, HookRun};
use kube_unwind_plan::model::options::Setting;
use kube_unwind_plan::model::target::Source;
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;
use tokio::time::Instant;

use super::outcome::{HookObject, Outcome};
use super::requests::{Deletion, Look, delete, look, request_deletion};
use crate::client::objects::{Address, Applying, Found, uid_of};
use crate::client::watch::{Sighting, Since};
use crate::client::{Status, redacted};
use crate::error::{Result, RunError};
use crate::event::Event;
use crate::failing_pods;
use crate::run::Run;

const HELM_MANAGER: &str = "helm";
/// Longer than the outage of the server that a run survives.
const MIN_SECONDS_TO_LIVE: u64 = 300;

enum HookError {
    /// The hook has failed, for this printable reason.
    Failed(String),
    /// The object of its name is not the one that the plan knows.
    Unplanned,
    /// The whole run cannot continue.
    Run(RunError),
}

impl From<RunError> for HookError {
    fn from(error: RunError) -> Self {
        Self::Run(error)
    }
}

/// An object that was created for a hook.
struct Started {
    address: Address,
    uid: Uid,
    since: Since,
    /// The chart itself has given it one, and its delete policy outranks that.
    had_keep_marker: bool,
    /// The hook's delete policy asks for its deletion.
    is_cleaned_up: bool,
}

pub async fn run(run: &Run<'_>, approved: &ApprovedPlan, phase: &HookRun, source: &Source) -> Result<Outcome> {
    let mut started = Vec::new();
    let mut failure = None;
    for hook in &phase.hooks {
        match run_hook(run, approved, hook, &mut started).await {
            Ok(()) => run.emit(Event::HookRan { object: hook.id.clone() }),
            Err(HookError::Run(error)) => return Err(error),
            // No hook runs twice because of this.
            Err(HookError::Unplanned) if !started.iter().any(|hook| runs_to_completion(&hook.address.id)) => {
                return Ok(Outcome::Replan);
            }
            Err(HookError::Unplanned) => {
                failure = Some(format!("{} has appeared or changed while the hooks of {source} ran", hook.id));
                break;
            }
            Err(HookError::Failed(reason)) => {
                failure = Some(format!("the {} hook {} of {source} failed: {reason}", phase.id.phase.word(), hook.id));
                break;
            }
        }
    }
    clean_up(run, approved, &started).await?;

    if let Some(mut message) = failure {
        if let Some(setting) = run.cluster.wording.vocabulary.spell(&Setting::NoHooks) {
            message.push_str(&format!("; fix it, or skip the hooks with {setting}"));
        }
        return Ok(Outcome::failed_for_good(message));
    }
    let created = started.into_iter().map(|hook| HookObject { id: hook.address.id, uid: hook.uid });
    Ok(Outcome::HooksRan { run: phase.id.clone(), created: created.collect() })
}

async fn run_hook(
    run: &Run<'_>,
    approved: &ApprovedPlan,
    hook: &Hook,
    all_started: &mut Vec<Started>,
) -> Result<(), HookError> {
    let Some(mut started) = start(run, approved, hook).await? else { return Ok(()) };
    let result = finish(run, &started).await;
    started.is_cleaned_up = if result.is_ok() { hook.delete_on_success } else { hook.delete_on_failure };
    all_started.push(started);
    result
}

/// The last hook is deleted first, and only after all have run, so that a hook's ServiceAccount outlives its Job.
async fn clean_up(run: &Run<'_>, approved: &ApprovedPlan, started: &[Started]) -> Result<()> {
    for hook in started.iter().rev() {
        let id = &hook.address.id;
        if !hook.is_cleaned_up || id.is(CRD) || id.is(NAMESPACE) {
            continue;
        }
        let Some(permit) = approved.permit_for_hook(id, &hook.uid) else { continue };

        // If it cannot be deleted now, the next plan has it as a leftover of the release.
        let Look::Present(live) = look(run, &hook.address, &hook.uid, Depth::Metadata).await? else { continue };
        if has_keep_marker(id, &live) && !hook.had_keep_marker {
            continue;
        }
        let version = live.str("/metadata/resourceVersion");
        if let Deletion::Answered(outcome) =
            request_deletion(run, &hook.address, &permit, Some(version), Propagation::Background).await?
            && let Err(HookError::Run(error)) = await_removal(run, &hook.address, &hook.uid, outcome).await
        {
            return Err(error);
        }
    }
    Ok(())
}

/// Returns `None` if an object that exists is used as it is.
async fn start(run: &Run<'_>, approved: &ApprovedPlan, hook: &Hook) -> Result<Option<Started>, HookError> {
    let catalog = run.api.known_catalog().await?;
    let Some(resource) = catalog.get(&hook.id.kind) else {
        return Err(HookError::Failed("the server no longer has its kind".into()));
    };
    let address = Address::at(resource, hook.manifest.version(), &hook.id);

    match run.api.get(&address, Depth::Metadata).await? {
        Found::Absent => {}
        Found::Unknown(reply) => return Err(HookError::Failed(reply.message())),
        Found::Present(earlier) if !is_hook(&earlier) => {
            return Err(HookError::Failed("an object of its name exists and is not a hook".into()));
        }
        Found::Present(earlier) => {
            if !make_room(run, approved, &address, &uid_of(&earlier)).await? {
                return Ok(None);
            }
        }
    }

    let mut body = hook.manifest.body();
    body["metadata"]["namespace"] = hook.id.namespace.as_deref().into();
    if hook.id.is(JOB) {
        extend_time_to_live(&mut body);
    }
    let sent_at = Instant::now();
    let created = create(run, &address, &body).await?;
    let had_keep_marker = has_keep_marker(&hook.id, &created);
    Ok(Some(Started {
        address,
        had_keep_marker,
        uid: uid_of(&created),
        since: Since::written(&created, sent_at),
        is_cleaned_up: false,
    }))
}

/// Deletes what an earlier run of a hook has left, if the plan deletes that. Returns whether it did.
async fn make_room(run: &Run<'_>, approved: &ApprovedPlan, address: &Address, uid: &Uid) -> Result<bool, HookError> {
    let plan = approved.plan();
    let id = &address.id;
    if plan.kept.iter().any(|kept| kept.uid == *uid) && runs_to_completion(id) {
        return Err(HookError::Failed("an object of its name is kept".into()));
    }
    if plan.kept.iter().any(|kept| kept.uid == *uid)
        || IRREPLACEABLE.contains(&id.kind.parts())
        || DATA.contains(&id.kind.parts())
    {
        return Ok(false);
    }

    let node = plan.nodes.iter().find(|node| node.object.uid == *uid);
    let (Some(node), Some(permit)) = (node, approved.permit(uid)) else { return Err(HookError::Unplanned) };
    await_removal(run, address, uid, delete(run, address, &permit, node).await?).await?;
    Ok(true)
}

fn has_keep_marker(id: &ObjectRef, live: &Value) -> bool {
    let object = Object::parse(&id.kind, &live.to_string(), Depth::Metadata);
    object.is_ok_and(|object| installers::policy_of(&object.labels, &object.annotations).keep_marker().is_some())
}

fn runs_to_completion(id: &ObjectRef) -> bool {
    id.is(JOB) || id.is(POD)
}

fn is_hook(object: &Value) -> bool {
    !object["metadata"]["annotations"]["helm.sh/hook"].is_null()
}

/// A Job with a short time to live can fail and be deleted between two looks at it. The teardown deletes it anyway.
fn extend_time_to_live(job: &mut Value) {
    if let Some(seconds) = job.pointer_mut("/spec/ttlSecondsAfterFinished")
        && seconds.as_u64().is_some_and(|seconds| seconds < MIN_SECONDS_TO_LIVE)
    {
        *seconds = MIN_SECONDS_TO_LIVE.into();
    }
}

/// An apply is tried first, because it is safe to repeat. But it rejects unknown fields and repeated list keys, such
/// as an `env` name. Helm 3 sends a plain create, which accepts them.
async fn create(run: &Run<'_>, address: &Address, body: &Value) -> Result<Value, HookError> {
    let mut reply = run.api.apply(address, body, HELM_MANAGER, Applying { force: true, dry_run: false }).await?;
    if reply.status == Status::PatchViolatesSchema {
        reply = run.api.create_as(address, body, HELM_MANAGER).await?;
    }
    if reply.is_success() {
        return Ok(reply.json());
    }

    // The reply to an earlier attempt was lost, or the hook's object is of a kind that is never replaced.
    if reply.status == Status::AlreadyExists
        && let Found::Present(live) = run.api.get(address, Depth::Metadata).await?
        && is_hook(&live)
    {
        return Ok(live);
    }
    Err(HookError::Failed(redacted(&reply, body)))
}

async fn finish(run: &Run<'_>, hook: &Started) -> Result<(), HookError> {
    let id = &hook.address.id;
    if !runs_to_completion(id) {
        return Ok(());
    }
    run.waiting(id, "the hook has not completed yet");
    let ending = run.watches.until(&hook.address, Depth::Full, hook.since, |seen| ending(hook, seen));
    let ended = tokio::select! { biased; ended = ending => ended?, never = failing_pods::keep_reporting(run, id) => match never {}, };
    match ended {
        Ok(Err(HookError::Failed(reason))) => Err(HookError::Failed(failing_pods::explain(run, id, reason).await)),
        Ok(result) => result,
        Err(reply) => Err(HookError::Failed(reply.message())),
    }
}

/// `None` while the hook is still running.
fn ending(hook: &Started, seen: Option<&Sighting>) -> Option<Result<(), HookError>> {
    // Somebody has deleted the hook. Helm 3 also counts that as success.
    let Some(seen) = seen.filter(|seen| seen.uid == hook.uid) else { return Some(Ok(())) };
    match &seen.readiness {
        _ if seen.has_completed => Some(Ok(())),
        Readiness::Failed(reason) => Some(Err(HookError::Failed(reason.clone()))),
        Readiness::Ready | Readiness::Waiting(_) => None,
    }
}

async fn await_removal(run: &Run<'_>, address: &Address, uid: &Uid, deletion: Outcome) -> Result<(), HookError> {
    match deletion {
        Outcome::Accepted(since) => {
            run.watches.gone(address, uid, since).await?.map_err(|reply| HookError::Failed(reply.message()))
        }
        Outcome::Objected(objection) => Err(HookError::Failed(objection.message)),
        Outcome::Replan => Err(HookError::Unplanned),
        _ => Ok(()),
    }
}
