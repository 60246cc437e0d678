//! Keeps the promises, and ends what the guard holds for a time.
//!
//! Every replica does so. A deletion has a UID as its precondition, and whoever removes the promise announces it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube_unwind_plan::approval::Permit;
use kube_unwind_plan::guard::{self, Due, Step};
use kube_unwind_plan::k8s::identity::Uid;
use kube_unwind_plan::k8s::kinds::{CRD, NAMESPACE, WORKLOADS};
use kube_unwind_plan::k8s::propagation::Propagation;
use kube_unwind_plan::model::promise::Promise;
use kube_unwind_plan::store::promise::{self, StoredPromise};
use kube_unwind_plan::util::text::printable;
use tokio::time::{Instant, sleep, timeout};

use super::bin;
use super::shared::{GuardError, Picture, Shared};
use crate::client::objects::{Address, Applying, MANAGER, Patched};
use crate::error::Result;
use crate::util::locked;

const TICK: Duration = Duration::from_secs(1);
/// So that one promise does not hold up the others.
const LONGEST_STEP: Duration = Duration::from_secs(30);

pub async fn store(shared: &Shared, promise: &Promise) -> Result<()> {
    let object = promise::place(shared.namespace(), &promise.uid);
    let body = promise::encode(shared.namespace(), promise);
    let options = Applying { force: true, dry_run: false };
    let reply = shared.cluster.api.apply(&Address::built_in(&object), &body, MANAGER, options).await?;
    if !reply.is_success() {
        return Err(GuardError::CannotWrite { object, rejection: reply.rejection() }.into());
    }
    locked(&shared.just_promised).insert(promise.object.name.clone(), Instant::now());
    Ok(())
}

pub async fn run(shared: Arc<Shared>) {
    // When a blocker of each promise was last seen terminating. What happened before a restart is not known.
    let mut active: HashMap<Uid, i64> = HashMap::new();
    loop {
        sleep(TICK).await;
        let Some(picture) = shared.picture() else { continue };
        active.retain(|uid, _| picture.promises.iter().any(|stored| stored.promise.uid == *uid));

        // A workload is stopped before it loses its permissions.
        let mut promises: Vec<&StoredPromise> = picture.promises.iter().collect();
        promises.sort_by_key(|stored| {
            let kind = stored.promise.object.kind.parts();
            (!WORKLOADS.contains(&kind), matches!(kind, NAMESPACE | CRD))
        });
        for stored in promises {
            let promise = &stored.promise;
            let now = shared.cluster.api.timestamp().as_second();
            let blockers =
                picture.needs.blockers(&promise.object, Timestamp::from_second(promise.made).unwrap_or_default());
            let active = active.entry(promise.uid.clone()).or_insert(now);
            if blockers.is_any_terminating() {
                *active = now;
            }

            let step = guard::next_step(promise, &blockers, *active, &shared.settings.webhook.patience(), now);
            let is_stranding = !blockers.objects.is_empty();
            if let Ok(Err(error)) = timeout(LONGEST_STEP, take(&shared, &picture, stored, step, is_stranding)).await {
                shared.report_error(error);
            }
        }
        if let Ok(Err(error)) = timeout(LONGEST_STEP, bin::expire(&shared, &picture)).await {
            shared.report_error(error);
        }
    }
}

async fn take(
    shared: &Shared,
    picture: &Picture,
    stored: &StoredPromise,
    step: Step,
    is_stranding: bool,
) -> Result<()> {
    let promise = &stored.promise;
    let due = match step {
        Step::Wait => return Ok(()),
        Step::Forget => return remove(shared, stored).await.map(drop),
        Step::Lapse | Step::Empty | Step::Keep => {
            shared.ask(|view| guard::due(view, stored, step, &picture.needs)).await?
        }
    };

    let api = &shared.cluster.api;
    let (permit, contents, address) = match (due, api.address(&promise.object).await?) {
        (Due::Done, _) => return remove(shared, stored).await.map(drop),
        (Due::Cancelled, _) => return cancel(shared, stored).await,
        _ if step == Step::Lapse => return lapse(shared, stored).await,
        (Due::NotYet, _) | (_, None) => return Ok(()),
        (Due::Delete { object, contents }, Some(address)) => (object, contents, address),
    };

    let user = printable(&promise.requester.username);
    let reply = if step == Step::Empty {
        api.try_deletion_as(&promise.requester, &address, &promise.uid).await?
    } else {
        api.delete_as(Some(&promise.requester), &address, &permit, None, promise.propagation).await?
    };
    if reply.status.is_server_error() || reply.proves_absence() {
        return Ok(());
    }
    if !reply.is_success() {
        let message = format!("it is kept, because {user} may no longer delete it: {}", reply.message());
        return end(shared, stored, "Warning", "DeletionCancelled", &message).await;
    }

    if step == Step::Empty {
        // Whoever may delete a namespace need not be allowed to delete anything in it.
        for permit in &contents {
            delete(shared, permit).await?;
        }
        Ok(())
    } else if is_stranding {
        let message =
            format!("deleted for {user}, although {} still needs it. The guard has waited in vain", promise.blocker);
        end(shared, stored, "Warning", "DeletionMade", &message).await
    } else {
        end(shared, stored, "Normal", "DeletionMade", &format!("deleted for {user}, now that nothing needs it")).await
    }
}

async fn delete(shared: &Shared, permit: &Permit) -> Result<()> {
    let api = &shared.cluster.api;
    let Some(address) = api.address(permit.id()).await? else { return Ok(()) };
    let reply = api.delete(&address, permit, None, Propagation::Background).await?;
    if !reply.is_success() && !reply.proves_absence() {
        shared.report_error(GuardError::CannotWrite { object: address.id, rejection: reply.rejection() }.into());
    }
    Ok(())
}

async fn lapse(shared: &Shared, StoredPromise { promise, config_map }: &StoredPromise) -> Result<()> {
    let api = &shared.cluster.api;
    let lapsed = Promise { lapsed: Some(api.timestamp().as_second()), ..promise.clone() };
    let patch = promise::encode(shared.namespace(), &lapsed);
    if let Patched::Stored(_) =
        api.patch(&Address::built_in(&config_map.id), &config_map.uid, &config_map.version, &patch).await?
    {
        let message = format!("it is kept, because {} was not deleted in time", promise.blocker);
        shared.announce(&promise.object, &promise.uid, "Warning", "DeletionLapsed", &message).await;
    }
    Ok(())
}

pub async fn cancel(shared: &Shared, stored: &StoredPromise) -> Result<()> {
    end(shared, stored, "Normal", "DeletionCancelled", "it is kept, because somebody uses it again").await
}

async fn end(
    shared: &Shared,
    stored: &StoredPromise,
    severity: &str,
    reason: &'static str,
    message: &str,
) -> Result<()> {
    if remove(shared, stored).await? {
        shared.announce(&stored.promise.object, &stored.promise.uid, severity, reason, message).await;
    }
    Ok(())
}

/// Returns whether this replica has removed it. One that has been renewed since it was read is not removed.
async fn remove(shared: &Shared, StoredPromise { config_map, .. }: &StoredPromise) -> Result<bool> {
    let Some(permit) = Permit::for_bookkeeping(&config_map.id, &config_map.uid) else { return Ok(false) };
    let address = Address::built_in(&config_map.id);
    let reply =
        shared.cluster.api.delete(&address, &permit, Some(&config_map.version), Propagation::Background).await?;
    Ok(reply.is_success())
}
