//! Learns which kinds the server has, without waiting on a group whose backend is dead.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{try_join, try_join_all};
use kube_unwind_plan::k8s::catalog::{Catalog, Resource};
use kube_unwind_plan::k8s::identity::GroupKind;
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;
use tokio::time::Instant;

use super::{ApiClient, Call, ClientError};
use crate::error::Result;
use crate::sync::locked;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
const FRESH_FOR: Duration = Duration::from_secs(5);

pub type Cache = Mutex<Option<(Arc<Catalog>, Instant)>>;

impl ApiClient {
    /// Makes the next snapshot discover again.
    pub fn expire_catalog(&self) {
        locked(&self.catalog).iter_mut().for_each(|(_, fresh_until)| *fresh_until = Instant::now());
    }

    /// The catalog as last read, however old.
    pub async fn known_catalog(&self) -> Result<Arc<Catalog>> {
        let known = locked(&self.catalog).clone();
        match known {
            Some((catalog, _)) => Ok(catalog),
            None => self.catalog().await,
        }
    }

    pub async fn catalog(&self) -> Result<Arc<Catalog>> {
        if let Some((catalog, _)) =
            locked(&self.catalog).clone().filter(|(_, fresh_until)| Instant::now() < *fresh_until)
        {
            return Ok(catalog);
        }
        let (core, groups) = try_join(self.index("/api"), self.index("/apis")).await?;
        let mut catalog = Catalog::default();
        for group in core.items("/items").iter().chain(groups.items("/items")) {
            let name = group.str("/metadata/name");
            for version in group.items("/versions") {
                if version["freshness"] == "Stale" {
                    catalog.unavailable.insert(name.into());
                    continue;
                }
                let resources = version.items("/resources").iter();
                resources
                    .filter_map(|found| resource(name, version.str("/version"), found))
                    .for_each(|found| catalog.add(found));
            }
        }
        self.add_unaggregated(&core, &groups, &mut catalog).await?;
        if catalog.all().next().is_none() {
            return Err(ClientError::NotKubernetes { server: self.server() }.into());
        }
        let catalog = Arc::new(catalog);
        *locked(&self.catalog) = Some((catalog.clone(), Instant::now() + FRESH_FOR));
        Ok(catalog)
    }

    async fn index(&self, path: &str) -> Result<Value> {
        let reply = self.send(&Call { accept: AGGREGATED, ..Call::get(path) }).await?;
        if !reply.is_success() {
            return Err(ClientError::DiscoveryRefused { server: self.server(), rejection: reply.rejection() }.into());
        }
        Ok(reply.json())
    }

    /// Servers before 1.27 list only their groups, and each must be asked.
    async fn add_unaggregated(&self, core: &Value, groups: &Value, catalog: &mut Catalog) -> Result<()> {
        let mut versions: Vec<_> = core.texts("/versions").map(|version| ("", version)).collect();
        for group in groups.items("/groups") {
            versions
                .extend(group.items("/versions").iter().map(|version| (group.str("/name"), version.str("/version"))));
        }
        let calls: Vec<_> = versions
            .iter()
            .map(|(group, version)| Call {
                is_custom: GroupKind::new(group, "").is_custom(),
                ..Call::get(super::objects::root(group, version))
            })
            .collect();
        for ((group, version), reply) in
            versions.iter().zip(try_join_all(calls.iter().map(|call| self.send(call))).await?)
        {
            if !reply.is_success() && !reply.status.is_not_found() {
                catalog.unavailable.insert((*group).into());
            }
            reply
                .json()
                .items("/resources")
                .iter()
                .filter_map(|found| resource(group, version, found))
                .for_each(|found| catalog.add(found));
        }
        Ok(())
    }
}

/// Reads either form of discovery.
fn resource(group: &str, version: &str, found: &Value) -> Option<Resource> {
    let plural = found.text("/resource").or(found.text("/name")).filter(|name| !name.contains('/'))?;
    let singular = found.text("/singularResource").or(found.text("/singularName"));
    Some(Resource {
        kind: GroupKind::new(group, found.text("/responseKind/kind").or(found.text("/kind"))?),
        versions: vec![version.into()],
        plural: plural.into(),
        aliases: singular.into_iter().chain(found.texts("/shortNames")).map(Into::into).collect(),
        namespaced: found["scope"] == "Namespaced" || found.is_true("/namespaced"),
        searchable: ["list", "delete"].iter().all(|verb| found.texts("/verbs").any(|listed| listed == *verb)),
    })
}
