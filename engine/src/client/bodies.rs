//! Reads many objects whole, a few at a time, so that they need not all be in memory.

use std::collections::{BTreeMap, HashMap};

use futures::stream::{self, StreamExt};
use kube_unwind_plan::k8s::catalog::Resource;
use kube_unwind_plan::k8s::identity::{GroupKind, Name, ObjectRef};
use kube_unwind_plan::k8s::kinds::CRD;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;

use super::call::Call;
use super::objects::{Address, Found, collection, escape};
use super::{ApiClient, IN_FLIGHT, Status};
use crate::error::Result;

/// An object may have 1.5 MiB, so a page has to be small.
const PAGE_SIZE: usize = 100;
const WORTH_A_LIST: usize = 20;
/// A list is given up once it has returned this many objects for each that is wanted.
const MOST_LISTED_PER_WANTED: usize = 4;

impl ApiClient {
    /// Calls `visit` once for each object, in any order.
    pub async fn read_whole<'i>(
        &self,
        ids: Vec<&'i ObjectRef>,
        visit: &mut (impl FnMut(&'i ObjectRef, Found) -> Result<()> + Send),
    ) -> Result<()> {
        let catalog = self.known_catalog().await?;
        let mut collections: BTreeMap<(&GroupKind, &Option<Name>), Vec<&ObjectRef>> = BTreeMap::new();
        for id in ids {
            collections.entry((&id.kind, &id.namespace)).or_default().push(id);
        }

        let mut requests = Vec::new();
        for ((kind, _), mut wanted) in collections {
            // The plan has read these objects with this catalog. If their kind has left it since, they have gone too.
            let Some(resource) = catalog.get(kind) else { continue };
            if wanted.len() >= WORTH_A_LIST && kind.parts() != CRD {
                wanted = self.read_listed(resource, wanted, visit).await?;
            }
            for id in wanted {
                requests.push(async move { (id, self.get_at_any_version(resource, id).await) });
            }
        }

        let mut replies = stream::iter(requests).buffer_unordered(IN_FLIGHT);
        while let Some((id, found)) = replies.next().await {
            visit(id, found?)?;
        }
        Ok(())
    }

    /// Returns the objects that the list did not show, for whatever reason.
    async fn read_listed<'i>(
        &self,
        resource: &Resource,
        wanted: Vec<&'i ObjectRef>,
        visit: &mut (impl FnMut(&'i ObjectRef, Found) -> Result<()> + Send),
    ) -> Result<Vec<&'i ObjectRef>> {
        let address = Address::new(resource, wanted[0]);
        let collection = collection(resource, &address.version, address.id.namespace.as_ref());
        let most_pages = (wanted.len() * MOST_LISTED_PER_WANTED).div_ceil(PAGE_SIZE);
        let mut missing: HashMap<&str, &ObjectRef> = wanted.iter().map(|id| (&*id.name, *id)).collect();

        let mut token = String::new();
        for _ in 0..most_pages {
            let path = format!("{collection}?limit={PAGE_SIZE}&continue={}", escape(&token));
            let mut page = self.send(&Call { is_custom: resource.kind.is_custom(), ..Call::get(path) }).await?.json();
            token = page.str("/metadata/continue").to_owned();

            let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) else { break };
            for mut item in items {
                if let Some(id) = missing.remove(item.str("/metadata/name")) {
                    // The items of a built-in kind's list lack these two.
                    item["apiVersion"] = address.api_version().into();
                    item["kind"] = (*id.kind.kind).into();
                    visit(id, Found::Present(item))?;
                }
            }
            if token.is_empty() || missing.is_empty() {
                break;
            }
        }
        Ok(wanted.iter().copied().filter(|id| missing.contains_key(&*id.name)).collect())
    }

    /// When a conversion webhook is down, an object can still be read at the version in which it is stored.
    async fn get_at_any_version(&self, resource: &Resource, id: &ObjectRef) -> Result<Found> {
        let mut found = self.get(&Address::new(resource, id), Depth::Full).await?;
        for version in resource.versions.iter().skip(1) {
            if !matches!(&found, Found::Unknown(reply) if reply.status == Status::ConversionFailed) {
                break;
            }
            found = self.get(&Address::at(resource, version, id), Depth::Full).await?;
        }
        Ok(found)
    }
}
