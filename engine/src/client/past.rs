//! Reads the cluster as it was.
//!
//! A list with `resourceVersionMatch=Exact` gives the state at any revision of etcd, also one of another kind's write.
//! etcd answers it, or from Kubernetes 1.34 a snapshot in the watch cache, with the same result. Once that revision
//! is compacted, the answer is 410.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use futures::stream::{self, StreamExt};
use kube_unwind_plan::k8s::catalog::Resource;
use kube_unwind_plan::k8s::identity::{GroupKind, Name, ObjectRef};
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::snapshot::read::{Answer, Query, Unreadable};
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::nesting;
use serde_json::Value;

use super::call::{Call, METADATA_LIST};
use super::objects::{Address, Found};
use super::observe::Reads;
use super::reads::{Narrowing, Reading, at_any_version, name_selector};
use super::{ApiClient, Reply};
use crate::error::Result;
use crate::util::locked;

const WORTH_A_LIST: usize = 5;
const LISTS_IN_FLIGHT: usize = 8;

impl ApiClient {
    /// The cluster's `resourceVersion` now. `None` means that the kind's server does not count them.
    pub async fn revision(&self, address: &Address) -> Result<Result<Option<u64>, Reply>> {
        let path = format!("{}?limit=1&{}", address.collection, name_selector(&address.id.name));
        let reply = self.send_about(address, Call { accept: METADATA_LIST, ..Call::get(path) }).await?;
        Ok(if reply.is_success() { Ok(reply.json().str("/metadata/resourceVersion").parse().ok()) } else { Err(reply) })
    }

    pub async fn no_reads_at(&self, revision: u64) -> Result<Reads> {
        Ok(Reads { at: Some(revision), ..self.no_reads().await? })
    }

    /// Calls `visit` for each of the objects that existed then.
    pub async fn read_whole_at<'i>(
        &self,
        revision: u64,
        ids: Vec<&'i ObjectRef>,
        visit: &mut (impl FnMut(&'i ObjectRef, Found) -> Result<()> + Send),
    ) -> Result<()> {
        let catalog = self.known_catalog().await?;
        let mut collections: BTreeMap<(&GroupKind, &Option<Name>), Vec<&ObjectRef>> = BTreeMap::new();
        for id in ids {
            collections.entry((&id.kind, &id.namespace)).or_default().push(id);
        }

        let mut lists = Vec::new();
        for ((kind, _), wanted) in &collections {
            let Some(resource) = catalog.get(kind) else { continue };
            let size = if wanted.len() < WORTH_A_LIST { 1 } else { wanted.len() };
            for part in wanted.chunks(size) {
                lists.push(self.list_whole_at(revision, resource, part));
            }
        }
        let mut lists = stream::iter(lists).buffer_unordered(LISTS_IN_FLIGHT);
        while let Some(found) = lists.next().await {
            for (id, api_version, json) in found? {
                let mut body: Value = nesting::parse(json.as_bytes()).unwrap_or_default();
                // The items of a built-in kind's list lack these two.
                body["apiVersion"] = api_version.into();
                body["kind"] = (*id.kind.kind).into();
                visit(id, Found::Present(body))?;
            }
        }
        Ok(())
    }

    /// The objects are of one collection. Each comes with its `apiVersion` and its JSON.
    async fn list_whole_at<'i>(
        &self,
        revision: u64,
        resource: &Resource,
        wanted: &[&'i ObjectRef],
    ) -> Result<Vec<(&'i ObjectRef, String, String)>> {
        let query = &Query::unfiltered(&resource.kind, wanted[0].namespace.as_ref(), Depth::Full);
        let narrowing = Narrowing {
            at: Some(revision),
            name: (wanted.len() == 1).then(|| &*wanted[0].name),
            ..Narrowing::default()
        };
        let missing: &Mutex<HashMap<&str, &ObjectRef>> =
            &Mutex::new(wanted.iter().map(|id| (&*id.name, *id)).collect());
        let found = &Mutex::new(Vec::new());

        let list = |version| async move {
            let keep = |object: Object, json: &str| {
                let id = locked(missing).remove(&*object.id.name)?;
                locked(found).push((id, Address::at(resource, version, id).api_version(), json.to_owned()));
                None
            };
            self.list(resource, version, query, narrowing, Some(&keep)).await
        };
        if let Reading::Answered(Answer::Failed(failure)) = at_any_version(resource, list).await? {
            return Err(PlanError::from(Unreadable::kind(resource.kind.clone(), failure)).into());
        }
        Ok(std::mem::take(&mut *locked(found)))
    }
}
