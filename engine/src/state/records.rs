//! Writes and removes records and journals, so that a kill at any point leaves one that can be read.
//!
//! Each is stored in a head Secret. A large one also has shards, which are further Secrets that the head names.

use std::collections::BTreeSet;

use kube_unwind_plan::approval::Permit;
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::SECRET;
use kube_unwind_plan::k8s::object::{Depth, LiveObject};
use kube_unwind_plan::k8s::propagation::Propagation;
use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::snapshot::read::{Query, Unreadable};
use kube_unwind_plan::store::record::{self, Head, Record, ReleaseState};
use kube_unwind_plan::store::secrets::{self, StoredSecret};

use super::StateError;
use crate::client::ApiClient;
use crate::client::objects::{Address, Applying, MANAGER};
use crate::error::{Result, RunError};

/// The Secrets of one record that are in the cluster.
struct Stored {
    head: Option<LiveObject>,
    shards: Vec<LiveObject>,
}

/// Writes the Secrets in their order: the shards, and then the head.
pub async fn write(api: &ApiClient, secrets: &[StoredSecret]) -> Result<()> {
    for StoredSecret { id, body } in secrets {
        let options = Applying { force: true, dry_run: false };
        let reply = api.apply(&Address::built_in(id), body, MANAGER, options).await?;
        if !reply.is_success() {
            return Err(StateError::WriteRecord { record: id.clone(), rejection: reply.rejection() }.into());
        }
    }

    // The shards of the previous version are unused now. A record without shards saves the search for them, and
    // `remove` finds any that are left.
    let [.., _last_shard, head] = secrets else { return Ok(()) };
    for shard in find(api, &head.id).await?.shards {
        if !secrets.iter().any(|secret| secret.id == shard.id) {
            delete(api, &shard).await?;
        }
    }
    Ok(())
}

/// `emptied` is the same record with no entries. It is written first, so that the head never names a deleted shard.
pub async fn remove(api: &ApiClient, head: &ObjectRef, emptied: &[StoredSecret]) -> Result<()> {
    let stored = find(api, head).await?;
    if stored.head.is_some() && !stored.shards.is_empty() {
        write(api, emptied).await?;
    }

    for shard in &stored.shards {
        delete(api, shard).await?;
    }
    if let Some(head) = &stored.head {
        delete(api, head).await?;
    }
    Ok(())
}

/// Shards are written before their head, so a list that is as new as the head has them.
async fn find(api: &ApiClient, id: &ObjectRef) -> Result<Stored> {
    let read = async {
        let head = api.observe(|view| Ok(view.require(id, Depth::Metadata)?)).await?;
        let all = Query::unfiltered(&id.kind, id.namespace.as_ref(), Depth::Metadata);
        let query = Query { labels: Some(secrets::shard_selector(id).into()), ..all };
        let listed = api.list_since(&query, head.as_ref().map_or("0", |head| &head.version)).await?;
        let shards = listed.map_err(|failure| PlanError::from(Unreadable::kind(SECRET, failure)))?;
        Ok::<_, RunError>(Stored { head, shards: shards.into_iter().map(LiveObject::new).collect() })
    };
    read.await.or_else(|error| Err(StateError::ReadRecord { source: error.into_cause()? }.into()))
}

pub async fn delete(api: &ApiClient, secret: &LiveObject) -> Result<()> {
    // Anybody can put our labels on a Secret.
    let Some(permit) = Permit::for_bookkeeping(&secret.id, &secret.uid) else { return Ok(()) };
    let reply = api.delete(&Address::built_in(&secret.id), &permit, None, Propagation::Background).await?;
    // A conflict means that the name has another UID, so this Secret is gone too.
    if reply.is_success() || reply.proves_absence() || reply.status.is_conflict() {
        return Ok(());
    }
    Err(StateError::RemoveRecord { record: secret.id.clone(), rejection: reply.rejection() }.into())
}

pub async fn mark_deleting(api: &ApiClient, release: &ReleaseId) -> Result<()> {
    let reply = api.merge(&Address::built_in(&record::head_of(release)), &ReleaseState::Deleting.patch()).await?;
    if reply.is_success() || reply.status.is_not_found() {
        return Ok(());
    }
    Err(StateError::UpdateRecord { release: release.clone(), rejection: reply.rejection() }.into())
}

pub async fn remove_releases(api: &ApiClient, releases: &[ReleaseId]) -> Result<()> {
    for release in releases {
        let head =
            Head { release: release.clone(), state: ReleaseState::Deleting, uses: BTreeSet::new(), is_component: true };
        let emptied = Record { head, entries: Vec::new(), digest: None };
        remove(api, &record::head_of(release), &emptied.encode()).await?;
    }
    Ok(())
}
