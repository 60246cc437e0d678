//! Asks the planner a question, and reads what it still needs until it has an answer.

use std::collections::HashMap;

use futures::stream::{self, StreamExt};
use http::Method;
use kube_unwind_plan::k8s::catalog::{Catalog, Resource};
use kube_unwind_plan::k8s::identity::{GroupKind, ObjectRef, Uid};
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::model::error::Result as Planned;
use kube_unwind_plan::snapshot::view::{Attempt, View, attempt};
use kube_unwind_plan::snapshot::{Access, Answer, Caller, Failure, Query, Read, Snapshot};
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::text::excerpt;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::sleep;

use super::objects::{Address, collection, escape};
use super::{ApiClient, Call, ClientError, JSON, Reply, Status, backoff};
use crate::error::{Result, RunError};
use crate::sync::locked;

pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// Discovery lags a moment behind a CRD's deletion. A kind that stays advertised and unserved longer is unavailable.
const REDISCOVERIES: u32 = 5;
const QUOTED_EVENTS: usize = 3;

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
struct PageMetadata {
    r#continue: Option<String>,
}

/// Nothing means that discovery is out of date about the kind.
type Reading = Result<Option<Answer>>;

/// What one version of a kind gave.
enum AtVersion {
    Answered(Answer),
    NotServed,
    /// Another version may still be readable.
    ConversionFailed(Answer),
}

fn failure(reply: &Reply) -> AtVersion {
    let message = reply.message().into();
    match reply.status {
        status if status.is_not_found() => AtVersion::NotServed,
        status if status.is_forbidden() => AtVersion::Answered(Answer::Failed(Failure::Forbidden(message))),
        Status::ConversionFailed => AtVersion::ConversionFailed(Answer::Failed(Failure::Unavailable(message))),
        _ => AtVersion::Answered(Answer::Failed(Failure::Unavailable(message))),
    }
}

fn malformed(kind: &GroupKind) -> impl Fn(serde_json::Error) -> ClientError {
    move |source| ClientError::MalformedObjects { kind: kind.clone(), source }
}

impl ApiClient {
    pub async fn observe<T>(&self, question: impl Fn(&View) -> Planned<T>) -> Result<T> {
        Box::pin(self.assume_applied(|_| {}, question)).await
    }

    /// Like `observe`, on a snapshot that `prepare` has put objects into.
    pub async fn assume_applied<T>(
        &self,
        prepare: impl Fn(&mut Snapshot),
        question: impl Fn(&View) -> Planned<T>,
    ) -> Result<T> {
        let mut rediscoveries: HashMap<Read, u32> = HashMap::new();
        'afresh: loop {
            let catalog = self.catalog().await?;
            let mut snapshot = Snapshot::new(catalog.clone(), self.commands.clone());
            prepare(&mut snapshot);
            loop {
                let reads = match attempt(&snapshot, &question) {
                    Attempt::Done(result) => return result.map_err(RunError::Plan),
                    Attempt::Needs(reads) => reads,
                };
                let mut asked = Vec::new();
                for read in reads {
                    let catalog = &catalog;
                    asked.push(async move { (self.read(catalog, &read).await, read) });
                }
                let (mut answers, mut stale) = (stream::iter(asked).buffer_unordered(self.reads_in_flight()), 0);
                while let Some((answer, read)) = answers.next().await {
                    let answer = answer?.unwrap_or_else(|| {
                        let times = rediscoveries.entry(read.clone()).or_default();
                        *times += 1;
                        stale = stale.max(if *times <= REDISCOVERIES { *times } else { 0 });
                        Answer::Failed(Failure::Unavailable(
                            "the server advertises the kind but does not serve it".into(),
                        ))
                    });
                    snapshot.absorb(read, answer);
                }
                if stale > 0 {
                    self.expire_catalog();
                    sleep(backoff(stale - 1)).await;
                    continue 'afresh;
                }
            }
        }
    }

    async fn read(&self, catalog: &Catalog, read: &Read) -> Reading {
        let kind = match read {
            Read::List(query) => &query.kind,
            Read::Get(id, _) => &id.kind,
            Read::Access(access) => return self.review(catalog, access).await,
            Read::Caller => return self.caller().await,
            Read::Events(id, uid) => return self.events(id, uid).await,
        };
        let Some(resource) = catalog.get(kind) else { return Ok(None) };
        let mut first = None;
        // With a dead conversion webhook, objects can still be read at the version that they are stored in.
        for version in &resource.versions {
            let answer = match read {
                Read::List(query) => self.list(resource, version, query).await?,
                Read::Get(id, depth) => self.one(&Address::at(resource, version, id), *depth).await?,
                _ => AtVersion::NotServed,
            };
            match answer {
                AtVersion::Answered(answer) => return Ok(Some(answer)),
                AtVersion::NotServed => break,
                AtVersion::ConversionFailed(answer) => first = first.or(Some(answer)),
            }
        }
        Ok(first)
    }

    async fn one(&self, address: &Address, depth: Depth) -> Result<AtVersion> {
        let reply = self.fetch(address, depth).await?;
        if !reply.is_success() {
            return Ok(if reply.proves_absence() {
                AtVersion::Answered(Answer::Objects(Vec::new()))
            } else {
                failure(&reply)
            });
        }
        let object = Object::parse(&address.id.kind, &String::from_utf8_lossy(&reply.body), depth);
        Ok(AtVersion::Answered(Answer::Objects(vec![object.map_err(malformed(&address.id.kind))?])))
    }

    async fn list(&self, resource: &Resource, version: &str, query: &Query) -> Result<AtVersion> {
        let (accept, mut limit) =
            if query.depth == Depth::Full { (JSON, "limit=500") } else { (METADATA_LIST, "limit=2000") };
        let labels =
            query.labels.as_ref().map(|labels| format!("&labelSelector={}", escape(labels))).unwrap_or_default();
        let (mut objects, mut token) = (Vec::new(), String::new());
        loop {
            let path = format!("{}?{limit}{labels}{token}", collection(resource, version, query.namespace.as_ref()));
            let reply = self.send(&Call { accept, is_custom: query.kind.is_custom(), ..Call::get(path) }).await?;
            if reply.status == Status::Expired && !token.is_empty() {
                // Going on from an expired token would skip objects, so start again, in one piece.
                (objects, token, limit) = (Vec::new(), String::new(), "");
                continue;
            }
            if !reply.is_success() {
                return Ok(failure(&reply));
            }
            let page: Page = serde_json::from_slice(&reply.body).map_err(malformed(&query.kind))?;
            for item in page.items.into_iter().flatten() {
                objects.push(Object::parse(&query.kind, item.get(), query.depth).map_err(malformed(&query.kind))?);
            }
            match page.metadata.r#continue.filter(|next| !next.is_empty()) {
                Some(next) => token = format!("&continue={}", escape(&next)),
                None => return Ok(AtVersion::Answered(Answer::Objects(objects))),
            }
        }
    }

    async fn review(&self, catalog: &Catalog, access: &Access) -> Reading {
        if let Some(allowed) = locked(&self.rights).get(access) {
            return Ok(Some(Answer::Allowed(*allowed)));
        }
        let attributes = match access {
            Access::Everything => json!({"verb": "*", "group": "*", "resource": "*"}),
            Access::To { verb, kind, namespace, name } => {
                let plural = catalog.get(kind).map(|resource| &resource.plural);
                json!({"verb": verb.word(), "group": kind.group, "resource": plural, "namespace": namespace, "name": name})
            }
        };
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let reply =
            self.send(&Call::write(Method::POST, path, &json!({"spec": {"resourceAttributes": attributes}}))).await?;
        let allowed = !reply.is_success() || reply.json().is_true("/status/allowed");
        locked(&self.rights).insert(access.clone(), allowed);
        Ok(Some(Answer::Allowed(allowed)))
    }

    async fn caller(&self) -> Reading {
        let review = self
            .send(&Call::write(Method::POST, "/apis/authentication.k8s.io/v1/selfsubjectreviews", &json!({})))
            .await?
            .json();
        let (stated, impersonated) = (review.at("/status/userInfo"), self.config.auth_info.impersonate.as_deref());
        let user = stated.text("/username").or(impersonated).unwrap_or_default().to_owned();
        Ok(Some(Answer::Caller(Caller { user, groups: stated.texts("/groups").map(Into::into).collect() })))
    }

    async fn events(&self, id: &ObjectRef, uid: &Uid) -> Reading {
        let selector = escape(&format!("involvedObject.uid={}", uid.0));
        let path = format!(
            "/api/v1/namespaces/{}/events?fieldSelector={selector}",
            escape(id.namespace.as_deref().unwrap_or("default"))
        );
        let mut events = self.send(&Call::get(path)).await?.json().items("/items").to_vec();
        events.sort_by_key(|event| {
            (event["type"] == "Warning", event.text("/lastTimestamp").or(event.text("/eventTime")).map(str::to_owned))
        });
        let quote =
            |event: &serde_json::Value| excerpt(&format!("Event {}: {}", event.str("/reason"), event.str("/message")));
        Ok(Some(Answer::Events(events.iter().rev().take(QUOTED_EVENTS).map(quote).collect())))
    }
}
