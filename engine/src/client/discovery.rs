//! Learns which kinds the server has, without waiting for an aggregated API server that is down.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{try_join, try_join_all};
use kube_unwind_plan::k8s::catalog::{Catalog, Resource};
use kube_unwind_plan::k8s::identity::GroupKind;
use kube_unwind_plan::k8s::kinds::CRD;
use kube_unwind_plan::k8s::object::Object;
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;
use tokio::time::Instant;

use super::address::group_path;
use super::{ApiClient, Call, ClientError, Reply};
use crate::error::Result;
use crate::util::locked;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
const FRESH_FOR: Duration = Duration::from_secs(5);

pub type Cache = Mutex<Option<Cached>>;

#[derive(Clone)]
pub struct Cached {
    catalog: Arc<Catalog>,
    fresh_until: Instant,
}

#[derive(Clone, Copy)]
struct GroupVersion<'a> {
    group: &'a str,
    version: &'a str,
}

impl ApiClient {
    /// Makes the next snapshot discover again.
    pub fn expire_catalog(&self) {
        if let Some(cached) = locked(&self.catalog).as_mut() {
            cached.fresh_until = Instant::now();
        }
    }

    /// The catalog as it was last read, however old it is.
    pub async fn known_catalog(&self) -> Result<Arc<Catalog>> {
        let cached = locked(&self.catalog).clone();
        match cached {
            Some(cached) => Ok(cached.catalog),
            None => self.catalog().await,
        }
    }

    /// A catalog that is at most a few seconds old.
    pub async fn catalog(&self) -> Result<Arc<Catalog>> {
        let cached = locked(&self.catalog).clone();
        if let Some(cached) = cached
            && Instant::now() < cached.fresh_until
        {
            return Ok(cached.catalog);
        }

        let catalog = Arc::new(self.discover().await?);
        *locked(&self.catalog) = Some(Cached { catalog: catalog.clone(), fresh_until: Instant::now() + FRESH_FOR });
        Ok(catalog)
    }

    /// Adds kinds that the server has and discovery does not list yet. The next discovery forgets them.
    pub(super) fn extend_catalog(&self, known: &Catalog, resources: Vec<Resource>) -> Arc<Catalog> {
        let mut catalog = known.clone();
        for resource in resources {
            catalog.add(resource);
        }

        let catalog = Arc::new(catalog);
        if let Some(cached) = locked(&self.catalog).as_mut() {
            cached.catalog = catalog.clone();
        }
        catalog
    }

    async fn discover(&self) -> Result<Catalog> {
        if let Some(recording) = &self.recording {
            return Ok(Catalog::clone(&recording.catalog));
        }
        let (core, groups) = try_join(self.index("/api"), self.index("/apis")).await?;

        let mut catalog = Catalog::default();
        add_aggregated(&mut catalog, &core);
        add_aggregated(&mut catalog, &groups);
        self.add_unaggregated(&mut catalog, &unaggregated_versions(&core, &groups)).await?;

        if catalog.all().next().is_none() {
            return Err(ClientError::NotKubernetes { server: self.server() }.into());
        }
        Ok(catalog)
    }

    async fn index(&self, path: &str) -> Result<Value> {
        let reply = self.send(&Call { accept: AGGREGATED, ..Call::get(path) }).await?;
        if !reply.is_success() {
            return Err(ClientError::DiscoveryRefused { server: self.server(), rejection: reply.rejection() }.into());
        }
        Ok(reply.json())
    }

    async fn add_unaggregated(&self, catalog: &mut Catalog, versions: &[GroupVersion<'_>]) -> Result<()> {
        let mut requests = Vec::new();
        for served in versions {
            requests.push(self.list_resources(*served));
        }
        let replies = try_join_all(requests).await?;

        for (served, reply) in versions.iter().zip(replies) {
            if reply.is_success() {
                add_resources(catalog, *served, &reply.json());
            } else if !reply.status.is_not_found() {
                catalog.unavailable.insert(served.group.into());
            }
        }
        Ok(())
    }

    async fn list_resources(&self, served: GroupVersion<'_>) -> Result<Reply> {
        let is_custom = GroupKind::new(served.group, "").is_custom();
        self.send(&Call { is_custom, ..Call::get(group_path(served.group, served.version)) }).await
    }
}

/// The kind that an established CRD serves, if the catalog lacks it. On a busy server, discovery can lag many seconds
/// behind a new CRD.
pub(super) fn undiscovered_kind(catalog: &Catalog, object: &Object) -> Option<Resource> {
    let body = object.body()?;
    if !object.is(CRD) || !body.has_condition("Established") {
        return None;
    }

    let resource = Resource::defined_by(body)?;
    let is_known = catalog.serves(&resource.kind) || catalog.unavailable.contains(&resource.kind.group);
    if is_known || resource.versions.is_empty() { None } else { Some(resource) }
}

fn add_aggregated(catalog: &mut Catalog, index: &Value) {
    for item in index.items("/items") {
        let group = item.str("/metadata/name");
        for version in item.items("/versions") {
            if version["freshness"] == "Stale" {
                catalog.unavailable.insert(group.into());
            } else {
                add_resources(catalog, GroupVersion { group, version: version.str("/version") }, version);
            }
        }
    }
}

/// Servers before 1.27 list only their groups, and each version of each group must be asked for its kinds.
fn unaggregated_versions<'a>(core: &'a Value, groups: &'a Value) -> Vec<GroupVersion<'a>> {
    let mut versions = Vec::new();
    for version in core.texts("/versions") {
        versions.push(GroupVersion { group: "", version });
    }
    for group in groups.items("/groups") {
        for version in group.items("/versions") {
            versions.push(GroupVersion { group: group.str("/name"), version: version.str("/version") });
        }
    }
    versions
}

fn add_resources(catalog: &mut Catalog, served: GroupVersion, list: &Value) {
    for entry in list.items("/resources") {
        if let Some(resource) = parse_resource(served, entry) {
            catalog.add(resource);
        }
    }
}

/// Reads an entry of either form of discovery. Returns `None` for a subresource.
fn parse_resource(served: GroupVersion, entry: &Value) -> Option<Resource> {
    let plural = entry.text("/resource").or(entry.text("/name"))?;
    if plural.contains('/') {
        return None;
    }
    let kind = entry.text("/responseKind/kind").or(entry.text("/kind"))?;

    let mut aliases = Vec::new();
    if let Some(singular) = entry.text("/singularResource").or(entry.text("/singularName")) {
        aliases.push(singular.into());
    }
    aliases.extend(entry.texts("/shortNames").map(Into::into));

    let verbs: Vec<_> = entry.texts("/verbs").collect();
    Some(Resource {
        kind: GroupKind::new(served.group, kind),
        versions: vec![served.version.into()],
        plural: plural.into(),
        aliases,
        namespaced: entry["scope"] == "Namespaced" || entry.is_true("/namespaced"),
        searchable: verbs.contains(&"list") && verbs.contains(&"delete"),
    })
}
