//! Applies one object so that it stays, and waits for objects to be ready.

use std::sync::Mutex;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use kube_unwind_plan::apply::{Latecomer, Ownership, Write};
use kube_unwind_plan::external;
use kube_unwind_plan::inspect::why;
use kube_unwind_plan::k8s::identity::{ReleaseId, Uid};
use kube_unwind_plan::k8s::kinds::JOB;
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::k8s::readiness::{self, Readiness};
use kube_unwind_plan::teardown::edit::Edit;
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::text::count;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Apply, ApplyError};
use crate::client::objects::{Address, Applying, Found, is_terminating, uid_of};
use crate::client::watch::Since;
use crate::client::{Rejection, Status, backoff, redacted};
use crate::delete::amend;
use crate::error::{Result, RunError};
use crate::public::event::{Change, Event};
use crate::run::Run;
use crate::state::lease::Locks;
use crate::sync::locked;

/// How long the server may take to serve a new kind everywhere, or to give a new namespace its default account.
const CATCH_UP: Duration = Duration::from_secs(15);

/// No object has this version. An apply with it still creates, but meets a conflict if the name is taken.
const ONLY_IF_ABSENT: &str = "1";

pub struct Written<'w> {
    pub write: &'w Write,
    pub uid: Uid,
    pub change: Change,
    readiness: Readiness,
    since: Since,
}

impl Written<'_> {
    pub fn is_unready(&self) -> bool {
        self.readiness != Readiness::Ready
    }
}

pub fn address_of(write: &Write) -> Address {
    Address::at(&write.item.resource, write.item.manifest.version(), write.id())
}

fn change_of(write: &Write, status: Status, object: &Value) -> Change {
    match &write.ownership {
        _ if status == Status::Created => Change::Created,
        Ownership::Adopting(..) => Change::Adopted,
        Ownership::Joining(_) => Change::Joined,
        Ownership::Ours(live) if *live.version == *object.str("/metadata/resourceVersion") => Change::Unchanged,
        Ownership::Ours(_) => Change::Updated,
        _ => Change::Created,
    }
}

/// A new holder of a backend takes its turn with the leavers, and waits out one that has left as the last.
pub async fn put<'w>(run: &Run<'_>, release: &ReleaseId, write: &'w Write, request: &Apply) -> Result<Written<'w>> {
    let Some((key, object)) = write.joins.as_ref().and_then(|key| Some((key, write.as_applied(release)?))) else {
        return write_to_stay(run, release, write, request).await;
    };
    let (locks, began) = (Locks::new(run.api), Instant::now());
    loop {
        locks.take(run, &[key.lock()].into()).await?;
        let joining = async {
            match run.api.observe(|view| Ok(external::destroyers(view, &request.rules, &object))).await?.pop() {
                Some(destroyer) => Ok(Err(destroyer)),
                None => write_to_stay(run, release, write, request).await.map(Ok),
            }
        };
        let joined = locks.guarding(Box::pin(joining)).await;
        locks.release().await;
        match joined? {
            Ok(written) => return Ok(written),
            Err(old) => {
                wait_until_gone(
                    run,
                    write,
                    &Address::at(&write.item.resource, write.item.manifest.version(), &old.id),
                    &old.uid,
                    began,
                )
                .await?
            }
        }
    }
}

async fn write_to_stay<'w>(
    run: &Run<'_>,
    release: &ReleaseId,
    write: &'w Write,
    request: &Apply,
) -> Result<Written<'w>> {
    let (address, mut body, id, began) = (address_of(write), write.body(release), write.id(), Instant::now());
    if write.live().is_none() {
        body["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
    }
    let mut how = Applying {
        force: request.force_conflicts || matches!(write.ownership, Ownership::Adopting(..)),
        dry_run: false,
    };
    if let Ownership::Terminating(old) = &write.ownership {
        wait_until_gone(run, write, &address, &old.uid, began).await?;
    }
    let mut attempt = 0;
    loop {
        attempt += 1;
        let sent = Instant::now();
        let reply = run.api.apply(&address, &body, &release.manager(), how).await?;
        let live = match reply.status {
            status if status.is_success() => Some(reply.json()),
            status if status.is_conflict() || status.is_invalid() => {
                if let Found::Present(live) = run.api.get(&address, Depth::Metadata).await? { Some(live) } else { None }
            }
            _ => None,
        };
        let is_guarded = !body["metadata"]["resourceVersion"].is_null();
        match live {
            // Some kinds, such as Services on old servers, take no version at creation.
            None if is_guarded && matches!(reply.status, Status::VersionNotAllowed | Status::InvalidVersion) => {
                body = write.body(release)
            }
            // An apply onto a terminating object succeeds, and then vanishes with it.
            Some(live) if is_terminating(&live) => wait_until_gone(run, write, &address, &uid_of(&live), began).await?,
            Some(live) if is_guarded && reply.status.is_conflict() => {
                let found = Object::parse(&id.kind, &live.to_string(), Depth::Metadata);
                match found.map_or(Latecomer::Refused, |found| write.latecomer(release, &found, request.adopt)) {
                    Latecomer::Applied => {}
                    Latecomer::Adopted => how.force = true,
                    Latecomer::Borrowed => {
                        let (uid, since) = (uid_of(&live), Since::written(&live, sent));
                        return Ok(Written { write, uid, change: Change::Used, readiness: Readiness::Ready, since });
                    }
                    Latecomer::Refused => {
                        let place = write.item.manifest.place.to_string();
                        return Err(ApplyError::CreatedByAnother { place, object: id.clone() }.into());
                    }
                }
                body = write.body(release);
            }
            Some(live) if reply.is_success() => {
                let (uid, change) = (uid_of(&live), change_of(write, reply.status, &live));
                if let Ownership::Adopting(_, losers) = &write.ownership {
                    let edits: Vec<_> =
                        losers.iter().map(|loser| Edit::Leave { release: loser.clone(), others: Vec::new() }).collect();
                    amend(run, &address, &uid, &edits).await?;
                }
                return Ok(Written {
                    write,
                    uid,
                    change,
                    readiness: readiness::of(&id.kind, &live),
                    since: Since::written(&live, sent),
                });
            }
            _ => {
                let message = redacted(&reply, &body);
                let status = reply.status;
                let is_early =
                    status.is_not_found() || matches!(status, Status::MethodNotAllowed | Status::ServiceAccountMissing);
                // The object was deleted or changed while the server handled the request.
                let is_raced = matches!(status, Status::PreconditionConflict | Status::AlreadyExists);
                let may_catch_up = (is_early || is_raced) && began.elapsed() < CATCH_UP;
                if !status.is_unavailable() && !may_catch_up {
                    return Err(rejected(write, Rejection { status, message }).into());
                }
                if Instant::now() >= run.limit(began, write.item.policy.timeout) {
                    return Err(run.stuck(format!("{id} is still not accepted: {message}")));
                }
                if attempt == 3 {
                    run.waiting(id, message);
                }
                sleep(backoff(attempt.min(5))).await;
            }
        }
    }
}

fn rejected(write: &Write, rejection: Rejection) -> ApplyError {
    let place = write.item.manifest.place.to_string();
    let object = write.id().clone();
    if rejection.status.is_invalid() && write.live().is_some() {
        ApplyError::InvalidUpdate { place, object, rejection }
    } else {
        ApplyError::Rejected { place, object, rejection }
    }
}

async fn wait_until_gone(run: &Run<'_>, write: &Write, address: &Address, old: &Uid, began: Instant) -> Result<()> {
    let id = &address.id;
    run.waiting(write.id(), format!("the terminating {id} to go"));
    let gone = async {
        let asked = Instant::now();
        match run.api.get(address, Depth::Metadata).await? {
            Found::Present(live) if uid_of(&live) == *old => {
                run.watches.gone(address, old, Since { version: None, at: asked }).await.map(drop)
            }
            _ => Ok(()),
        }
    };
    if let Ok(result) = timeout_at(run.limit(began, write.item.policy.timeout), gone).await {
        return result;
    }
    let findings = run.api.observe(|view| why::object(view, id)).await.unwrap_or_default();
    Err(RunError::Stuck {
        summary: format!(
            "{} cannot be made while the old {id} is still terminating; the same command resumes",
            write.id()
        ),
        findings,
    })
}

pub async fn await_readiness(run: &Run<'_>, objects: Vec<Written<'_>>) -> Result<()> {
    let mut waits = FuturesUnordered::new();
    for written in objects.into_iter().filter(Written::is_unready) {
        waits.push(await_one(run, written));
    }
    let mut late = Vec::new();
    while let Some(outcome) = waits.next().await {
        late.extend(outcome?);
    }
    late.sort();
    match late.len() {
        0 => Ok(()),
        number => {
            late.truncate(20);
            let summary = format!(
                "timed out with {} not ready; the same command resumes\n  {}",
                count(number, "object"),
                late.join("\n  ")
            );
            Err(RunError::Stuck { summary, findings: Vec::new() })
        }
    }
}

/// Returns what the object was still waiting for if its time ran out.
async fn await_one(run: &Run<'_>, written: Written<'_>) -> Result<Option<String>> {
    let (write, last) = (written.write, Mutex::new(String::new()));
    let id = write.id();
    let judge = |readiness: &Readiness| match readiness {
        Readiness::Ready => Some(Ok(())),
        Readiness::Failed(why) => Some(Err(why.clone())),
        Readiness::Waiting(why) => {
            if std::mem::replace(&mut *locked(&last), why.clone()) != *why {
                run.waiting(id, why);
            }
            None
        }
    };
    let address = address_of(write);
    let watched = run.watches.until(&address, Depth::Full, written.since, |seen| {
        match seen.filter(|seen| seen.uid == written.uid && !seen.terminating) {
            Some(seen) => judge(&seen.readiness),
            // A Job with a time to live deletes itself once it has finished.
            None if id.is(JOB) && !write.item.body().at("/spec/ttlSecondsAfterFinished").is_null() => Some(Ok(())),
            None => Some(Err("somebody deleted it meanwhile".to_owned())),
        }
    });
    let outcome = match judge(&written.readiness) {
        Some(outcome) => outcome,
        None => match timeout_at(run.limit(Instant::now(), write.item.policy.timeout), watched).await {
            Ok(outcome) => outcome?.unwrap_or_else(|reply| Err(reply.message())),
            Err(_) => return Ok(Some(format!("{id}: {}", locked(&last)))),
        },
    };
    outcome.map_err(|reason| ApplyError::NeverReady { object: id.clone(), reason })?;
    run.emit(Event::Ready { object: id.clone() });
    Ok(None)
}
