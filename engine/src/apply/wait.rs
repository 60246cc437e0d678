//! The waits of an apply or a restore: for an old object to be gone, and for new ones to be ready.

use std::collections::HashMap;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use kube_unwind_plan::graph::controllers::{Controller, Controllers};
use kube_unwind_plan::inspect::why;
use kube_unwind_plan::k8s::identity::{GroupKind, ObjectRef, Uid};
use kube_unwind_plan::k8s::kinds::{CRD, DAEMON_SET, DEPLOYMENT, JOB, POD, REPLICA_SET, STATEFUL_SET};
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::k8s::readiness::{self, Readiness, StateField};
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::text::count;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::ApplyError;
use crate::client::objects::{Address, Found, uid_of};
use crate::client::watch::{Sighting, Since};
use crate::delete::external::share_secret;
use crate::error::{Result, RunError};
use crate::event::Event;
use crate::failing_pods;
use crate::run::Run;

const SHOWN_OBJECTS: usize = 20;
const FIRST_REPORT: Duration = Duration::from_secs(30);

/// An object as a write has left it.
pub struct Stored {
    pub address: Address,
    /// The name that the CRD of its kind would have.
    pub crd_name: String,
    pub uid: Uid,
    pub readiness: Readiness,
    /// A custom resource with only its status.
    pub status: Value,
    pub since: Since,
    pub timeout: Option<Duration>,
    pub is_deleted_when_finished: bool,
    /// An apply with `replace` may delete it.
    pub is_replaceable: bool,
    /// The object, if it may share the connection Secret of an external resource.
    pub holder: Option<Box<Object>>,
}

impl Stored {
    pub fn id(&self) -> &ObjectRef {
        &self.address.id
    }
}

/// Waits for the terminating object at `address`, which is in the way of `blocked`.
pub async fn until_gone(
    run: &Run<'_>,
    blocked: &ObjectRef,
    address: &Address,
    old: &Uid,
    limit: Instant,
) -> Result<()> {
    let id = &address.id;
    run.waiting(blocked, format!("the old {id} is still terminating"));

    if let Ok(result) = timeout_at(limit, watch_until_gone(run, address, old)).await {
        return result;
    }

    let findings = run.api.observe(|view| why::object(view, id)).await.unwrap_or_default();
    let summary = format!(
        "{blocked} cannot be created while the old {id} is still terminating. Run the same command again to continue."
    );
    Err(RunError::Stuck { summary, findings })
}

/// This also returns if the object cannot be read. The write that follows shows whether it is still there.
async fn watch_until_gone(run: &Run<'_>, address: &Address, old: &Uid) -> Result<()> {
    let asked = Instant::now();
    if let Found::Present(live) = run.api.get(address, Depth::Metadata).await?
        && uid_of(&live) == *old
    {
        let _gone_or_unreadable = run.watches.gone(address, old, Since::written(&live, asked)).await?;
    }
    Ok(())
}

enum Awaited {
    Ready,
    /// The text names the object, and what it was still waiting for.
    TimedOut(String),
}

/// One object that is not ready yet.
struct Pending<'a> {
    stored: Stored,
    state_field: Option<&'a StateField>,
    /// Signalled when the wait begins, and whenever its reason changes.
    has_news: Notify,
}

pub async fn until_ready(run: &Run<'_>, rules: &Rules, objects: Vec<Stored>) -> Result<()> {
    let mut state_fields = StateFields::new(rules);
    let mut waits = FuturesUnordered::new();
    for mut stored in objects {
        let state_field = state_fields.of(run, &stored).await?;
        let is_unreported = state_field.is_none() && state_fields.awaits_report(run, &stored).await?;
        if let Some(field) = state_field {
            stored.readiness = field.refine(stored.readiness, &stored.status);
        }

        if stored.readiness != Readiness::Ready || runs_for_good(stored.id()) || is_unreported {
            waits.push(async move {
                let mut pending = Pending { stored, state_field, has_news: Notify::new() };
                if is_unreported {
                    pending.stored.readiness = first_report(run, &pending).await?;
                }
                until_one_is_ready(run, rules, pending).await
            });
        }
    }

    let mut late = Vec::new();
    while let Some(awaited) = waits.next().await {
        if let Awaited::TimedOut(text) = awaited? {
            late.push(text);
        }
    }
    if late.is_empty() {
        return Ok(());
    }

    let number = count(late.len(), "object");
    late.sort();
    late.truncate(SHOWN_OBJECTS);
    let summary =
        format!("timed out with {number} not ready. Run the same command again to continue.\n  {}", late.join("\n  "));
    Err(RunError::Stuck { summary, findings: Vec::new() })
}

async fn until_one_is_ready(run: &Run<'_>, rules: &Rules, pending: Pending<'_>) -> Result<Awaited> {
    let id = pending.stored.id();
    let limit = run.limit(Instant::now(), pending.stored.timeout);
    let readiness = tokio::select! {
        biased;
        readiness = watch_readiness(run, &pending, limit) => readiness?,
        Err(error) = share_connection_secret(run, rules, &pending) => return Err(error),
        never = failing_pods::keep_reporting(run, id) => match never {},
    };

    match readiness {
        Readiness::Ready => {
            if runs_for_good(id)
                && let Some(reason) = failing_pods::until_stable(run, id, limit).await
            {
                return Ok(Awaited::TimedOut(format!("{id}: {reason}")));
            }
            if pending.stored.readiness != Readiness::Ready {
                run.emit(Event::Ready { object: id.clone(), uid: pending.stored.uid.to_string() });
            }
            Ok(Awaited::Ready)
        }
        Readiness::Waiting(reason) => {
            let reason = failing_pods::explain(run, id, reason).await;
            Ok(Awaited::TimedOut(format!("{id}: {reason}")))
        }
        Readiness::Failed(reason) => {
            let reason = failing_pods::explain(run, id, reason).await;
            if can_run_again(run, &pending.stored).await {
                return Err(ApplyError::JobFailed { object: id.clone(), reason }.into());
            }
            Err(ApplyError::NeverReady { object: id.clone(), reason }.into())
        }
    }
}

/// Some controllers never write the conditions that their CRD declares, so this wait has an end of its own.
async fn first_report(run: &Run<'_>, pending: &Pending<'_>) -> Result<Readiness> {
    let stored = &pending.stored;
    let unreported = "its controller has not reported on it yet";
    run.waiting(stored.id(), unreported);
    let limit = run.limit(Instant::now(), stored.timeout);
    let reported = run.watches.until(&stored.address, Depth::Full, stored.since, |seen| {
        seen.is_none_or(|seen| !seen.status["status"].is_null()).then(|| readiness_of(pending, seen))
    });
    let readiness = match timeout_at(limit.min(Instant::now() + FIRST_REPORT), reported).await {
        Ok(watched) => watched?.unwrap_or_else(|unreadable| Readiness::Failed(unreadable.message())),
        Err(_) if Instant::now() >= limit => Readiness::Waiting(unreported.into()),
        Err(_) => Readiness::Ready,
    };
    run.emit(Event::Proceeding { object: stored.id().clone() });
    Ok(readiness)
}

fn runs_for_good(id: &ObjectRef) -> bool {
    matches!(id.kind.parts(), DEPLOYMENT | STATEFUL_SET | DAEMON_SET | REPLICA_SET | POD)
}

/// Whether the object is a failed Job that an apply with `replace` would run again.
async fn can_run_again(run: &Run<'_>, stored: &Stored) -> bool {
    if !stored.id().is(JOB) || !stored.is_replaceable {
        return false;
    }

    // The wait also fails for a Job that was deleted or cannot be read.
    match run.api.get(&stored.address, Depth::Full).await {
        Ok(Found::Present(job)) => job.has_condition("Failed"),
        _ => false,
    }
}

/// A holder cannot become ready while its connection Secret is reserved for another, which may create that Secret at any
/// time during the wait. So this runs for as long as the wait does.
async fn share_connection_secret(run: &Run<'_>, rules: &Rules, pending: &Pending<'_>) -> Result<()> {
    let Some(holder) = &pending.stored.holder else { return Ok(()) };

    loop {
        pending.has_news.notified().await;
        Box::pin(share_secret(run, rules, holder)).await?;
    }
}

/// Returns the readiness once it is final, or the last one that was seen when the time runs out.
async fn watch_readiness(run: &Run<'_>, pending: &Pending<'_>, limit: Instant) -> Result<Readiness> {
    let stored = &pending.stored;
    let Readiness::Waiting(mut last_reason) = stored.readiness.clone() else {
        return Ok(stored.readiness.clone());
    };
    run.waiting(stored.id(), &last_reason);
    pending.has_news.notify_one();

    let watch =
        run.watches.until(&stored.address, Depth::Full, stored.since, |seen| match readiness_of(pending, seen) {
            Readiness::Waiting(reason) => {
                if reason != last_reason {
                    run.waiting(stored.id(), &reason);
                    last_reason = reason;
                    pending.has_news.notify_one();
                }
                None
            }
            settled => Some(settled),
        });

    let Ok(watched) = timeout_at(limit, watch).await else {
        return Ok(Readiness::Waiting(last_reason));
    };
    match watched? {
        Ok(settled) => Ok(settled),
        Err(unreadable) => Ok(Readiness::Failed(unreadable.message())),
    }
}

fn readiness_of(pending: &Pending<'_>, seen: Option<&Sighting>) -> Readiness {
    let stored = &pending.stored;
    match seen {
        Some(seen) if seen.uid == stored.uid && !seen.terminating => match pending.state_field {
            Some(field) => field.refine(seen.readiness.clone(), &seen.status),
            None => seen.readiness.clone(),
        },
        _ if stored.is_deleted_when_finished => Readiness::Ready,
        _ => Readiness::Failed("someone else deleted it during this run".to_owned()),
    }
}

/// Which of the applied objects are ready only once a field of their status says so.
struct StateFields<'r> {
    rules: &'r Rules,
    /// Whether each kind's CRD declares its field.
    declared: HashMap<GroupKind, bool>,
    /// Whether each kind has conditions, and a controller that may write them.
    reported: HashMap<GroupKind, bool>,
}

impl<'r> StateFields<'r> {
    fn new(rules: &'r Rules) -> Self {
        Self { rules, declared: HashMap::new(), reported: HashMap::new() }
    }

    async fn awaits_report(&mut self, run: &Run<'_>, stored: &Stored) -> Result<bool> {
        let id = stored.id();
        if !id.kind.is_custom() || !stored.status["status"].is_null() {
            return Ok(false);
        }
        if !self.reported.contains_key(&id.kind) {
            let is_reported = run.api.observe(|view| {
                let controllers = Controllers::new(view, id.namespace.iter().cloned().collect());
                Ok(controllers.named(id).iter().any(Controller::is_running))
            });
            let has_conditions = crd_of(run, stored)
                .await?
                .is_some_and(|crd| readiness::declares(&crd, &stored.address.version, "/status/conditions"));
            self.reported.insert(id.kind.clone(), has_conditions && is_reported.await?);
        }
        Ok(self.reported[&id.kind])
    }

    /// Returns `None` if the rules name no field, or if there is no sign that this cluster's controller writes it.
    async fn of(&mut self, run: &Run<'_>, stored: &Stored) -> Result<Option<&'r StateField>> {
        let kind = &stored.id().kind;
        let Some(field) = self.rules.state_field(kind) else { return Ok(None) };
        if field.is_reported_by(&stored.status) {
            return Ok(Some(field));
        }

        if !self.declared.contains_key(kind) {
            // A caller who may not read the CRD relies on the rules.
            let is_declared =
                crd_of(run, stored).await?.is_none_or(|crd| field.is_declared_by(&crd, &stored.address.version));
            self.declared.insert(kind.clone(), is_declared);
        }
        Ok(if self.declared[kind] { Some(field) } else { None })
    }
}

async fn crd_of(run: &Run<'_>, stored: &Stored) -> Result<Option<Value>> {
    let Some(address) = run.api.address(&ObjectRef::new(CRD, "", &stored.crd_name)).await? else { return Ok(None) };
    Ok(if let Found::Present(crd) = run.api.get(&address, Depth::Full).await? { Some(crd) } else { None })
}
