//! The requests that bring one object back. None of them can overwrite an object.

use kube_unwind_plan::k8s::catalog::Resource;
use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::k8s::readiness::{self, Readiness};
use kube_unwind_plan::restore::content::Creation;
use kube_unwind_plan::restore::{Candidate, Step};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::error::RestoreError;
use crate::apply::patience::Patience;
use crate::apply::put::ONLY_IF_ABSENT;
use crate::client::objects::{Address, Applying, Found, Patched, is_terminating, uid_of, version_of};
use crate::client::{Reply, redacted};
use crate::error::Result;
use crate::run::Run;

/// A restore needs at most three patches for an object. The rest is for conflicts with its controller.
const MOST_PATCHES: usize = 20;
const LONGEST_BACKOFF_STEP: u32 = 3;

/// Waits until the kind is served, if an APIService of the backup serves it.
pub async fn resource_of(run: &Run<'_>, step: &Step) -> Result<Resource> {
    if let Some(resource) = &step.resource {
        return Ok(resource.clone());
    }
    let id = step.candidate.id();
    for attempt in 1.. {
        if let Some(resource) = run.api.catalog().await?.get(&id.kind) {
            return Ok(resource.clone());
        }
        if Instant::now() >= run.deadline() {
            break;
        }
        run.waiting(id, "its APIService does not serve its kind yet");
        sleep(run.api.backoff(attempt)).await;
    }
    Err(run.stuck(format!("the kind of {id} is still not served")))
}

pub async fn create(run: &Run<'_>, address: &Address, creation: Creation) -> Result<Reply> {
    let Creation { mut body, writer } = creation;
    match writer {
        None => run.api.create(address, &body, false).await,
        Some(writer) if writer.uses_apply => {
            body["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
            run.api.apply(address, &body, &writer.manager, Applying::default()).await
        }
        Some(writer) => run.api.create_as(address, &body, &writer.manager).await,
    }
}

/// Reads an object that the restore cannot do without. `None` means that it does not exist.
pub async fn read(run: &Run<'_>, address: &Address) -> Result<Option<Value>> {
    let mut patience = Patience::new(run, &address.id, None);
    loop {
        match run.api.get(address, Depth::Full).await? {
            Found::Present(live) => return Ok(Some(live)),
            Found::Absent => return Ok(None),
            Found::Unknown(reply) if patience.may_pass(reply.status) => patience.wait(reply.message()).await?,
            Found::Unknown(reply) => return Err(RestoreError::of(&address.id, reply.message()).into()),
        }
    }
}

/// Sends the patches that `next` asks for, each on condition that the object is still as it was read. Returns the
/// object as they leave it.
pub async fn patch(
    run: &Run<'_>,
    address: &Address,
    mut live: Value,
    next: impl Fn(&Value) -> Option<Value>,
) -> Result<Value> {
    let uid = uid_of(&live);
    let mut patience = Patience::new(run, &address.id, None);
    let mut last_accepted = None;
    let mut attempts = 0;
    loop {
        // The server may store a patch in another form than it was sent in, and then the same one is asked for again.
        let Some(patch) = next(&live).filter(|patch| Some(patch) != last_accepted.as_ref()) else { return Ok(live) };
        match run.api.patch(address, &uid, version_of(&live), &patch).await? {
            Patched::Stored(stored) => (live, last_accepted) = (stored, Some(patch)),
            Patched::Outdated => live = read_same(run, address, &uid).await?,
            Patched::Rejected(reply) if patience.may_pass(reply.status) => {
                patience.wait(redacted(&reply, &live)).await?;
                continue;
            }
            Patched::Rejected(reply) => return Err(RestoreError::of(&address.id, redacted(&reply, &live)).into()),
        }

        attempts += 1;
        if attempts == MOST_PATCHES {
            return Err(RestoreError::of(&address.id, "somebody else keeps changing it").into());
        }
    }
}

pub async fn read_same(run: &Run<'_>, address: &Address, uid: &Uid) -> Result<Value> {
    match read(run, address).await? {
        Some(live) if uid_of(&live) == *uid && !is_terminating(&live) => Ok(live),
        _ => Err(RestoreError::of(&address.id, "somebody else deleted it during this run").into()),
    }
}

/// A workload that does not exist, or cannot be read, is not waited for.
pub async fn is_ready_by(run: &Run<'_>, workload: &ObjectRef, limit: Instant) -> Result<bool> {
    let Some(address) = run.api.address(workload).await? else { return Ok(true) };
    for attempt in 0.. {
        let Found::Present(live) = run.api.get(&address, Depth::Full).await? else { break };
        let Readiness::Waiting(reason) = readiness::of(&workload.kind, &live) else { break };
        if Instant::now() >= limit {
            return Ok(false);
        }
        run.waiting(workload, reason);
        sleep(run.api.backoff(u32::min(attempt, LONGEST_BACKOFF_STEP))).await;
    }
    Ok(true)
}

pub fn address_of(resource: &Resource, candidate: &Candidate) -> Address {
    Address::at(resource, &candidate.version, candidate.id())
}
