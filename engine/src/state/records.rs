//! Writes and removes records and journals, so that a kill at any point leaves one that can be read.

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::SECRET;
use kube_unwind_plan::k8s::object::{Depth, LiveObject};
use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::model::policy::Propagation;
use kube_unwind_plan::store::secrets;
use serde_json::Value;

use super::StateError;
use crate::client::ApiClient;
use crate::client::objects::{Address, Applying, MANAGER};
use crate::error::{Result, RunError};

pub type Secrets = Vec<(ObjectRef, Value)>;

pub async fn write(api: &ApiClient, secrets: &Secrets) -> Result<()> {
    for (id, body) in secrets {
        let reply = api.apply(&Address::built_in(id), body, MANAGER, Applying { force: true, dry_run: false }).await?;
        if !reply.is_success() {
            return Err(StateError::WriteRecord { record: id.clone(), rejection: reply.rejection() }.into());
        }
    }
    // The shards of the version before are unreferenced now. If they are missed here, `remove` finds them.
    let [.., _, (head, _)] = &secrets[..] else { return Ok(()) };
    let (_, mut shards) = parts(api, head).await?;
    shards.retain(|shard| secrets.iter().all(|(id, _)| *id != shard.id));
    erase(api, &shards).await
}

/// `emptied` is the same record with nothing in it, which stands in while the shards go.
pub async fn remove(api: &ApiClient, head: &ObjectRef, emptied: &Secrets) -> Result<()> {
    let (live, shards) = parts(api, head).await?;
    if live.is_some() && !shards.is_empty() {
        write(api, emptied).await?;
    }
    erase(api, &shards).await?;
    erase(api, live.as_slice()).await
}

async fn parts(api: &ApiClient, head: &ObjectRef) -> Result<(Option<LiveObject>, Vec<LiveObject>)> {
    let read = api.observe(|view| {
        let shards = view.select(SECRET, head.ns(), &secrets::shard_selector(head), Depth::Metadata);
        Ok((view.require(head, Depth::Metadata)?, shards.map_err(PlanError::unreadable(head))?))
    });
    match read.await {
        Err(RunError::Plan(source)) => Err(StateError::ReadRecord { source }.into()),
        result => result,
    }
}

async fn erase(api: &ApiClient, secrets: &[LiveObject]) -> Result<()> {
    for secret in secrets {
        let reply = api.delete(&Address::built_in(&secret.id), &secret.uid, None, Propagation::Background).await?;
        if !reply.is_success() && !reply.proves_absence() && !reply.status.is_conflict() {
            return Err(StateError::RemoveRecord { record: secret.id.clone(), rejection: reply.rejection() }.into());
        }
    }
    Ok(())
}
