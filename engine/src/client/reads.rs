//! Makes one read that the planner has asked for.

use http::Method;
use kube_unwind_plan::k8s::catalog::{Catalog, Resource};
use kube_unwind_plan::k8s::identity::GroupKind;
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::snapshot::read::{Answer, DryRunOutcome, Failure, FinalizerRemoval, Query, Read};
use kube_unwind_plan::util::decode::{JsonError, null_as_default};
use kube_unwind_plan::util::json::Lookup;
use serde::{Deserialize, Deserializer};
use serde_json::json;
use serde_json::value::RawValue;

use super::address::{Address, collection, escape};
use super::call::{JSON, METADATA, METADATA_LIST};
use super::objects::{MANAGER, MERGE_PATCH};
use super::protobuf;
use super::transport::ReplyLimit;
use super::watch::Position;
use super::{ApiClient, Call, ClientError, Reply, Status, missing_uid};
use crate::error::Result;

const FULL_PAGE_SIZE: u32 = 500;
const METADATA_PAGE_SIZE: u32 = 2000;
const PAGES_IN_A_COMPACT_ONE: u32 = 3;
/// One object can have a megabyte of annotations, so a page that turns out larger than this is asked for in parts.
const LARGEST_PAGE_BYTES: usize = 8 << 20;
const PARTS_OF_A_LARGE_PAGE: u32 = 8;

pub enum Reading {
    Answered(Answer),
    /// A list, with the place from which a watch can follow it.
    Listed(Vec<Object>, Position),
    /// Discovery is out of date about the kind.
    NotServed,
}

impl Reading {
    fn into_objects(self) -> Result<Vec<Object>, Failure> {
        match self {
            Self::Listed(objects, _) => Ok(objects),
            Self::Answered(Answer::Failed(failure)) => Err(failure),
            Self::Answered(_) | Self::NotServed => {
                Err(Failure::Unavailable("the server no longer serves the kind".into()))
            }
        }
    }
}

/// What a read at one version of a kind gave.
pub(super) enum Fetched {
    Read(Reading),
    Rejected(Reply),
}

/// Is given each object of a list with its JSON, and returns it if the answer is to have it.
type Keep<'a> = &'a (dyn Fn(Object, &str) -> Option<Object> + Sync);

#[derive(Clone, Copy, Default)]
pub(super) struct Narrowing<'a> {
    /// An earlier `resourceVersion` of the cluster.
    pub at: Option<u64>,
    pub name: Option<&'a str>,
    /// The server may answer from its cache, once that has reached this `resourceVersion`.
    pub not_older_than: Option<&'a str>,
}

/// Which part of a list to ask for.
enum Part {
    FirstPage,
    PageAt { token: String },
    Everything,
}

/// A part of a list, in whichever encoding it came.
pub(super) struct Page {
    pub objects: Vec<Object>,
    pub resource_version: String,
    /// It is empty on the last page.
    pub token: String,
}

#[derive(Deserialize)]
struct JsonPage<'a> {
    #[serde(default)]
    metadata: PageMetadata,
    #[serde(default)]
    kind: String,
    /// An empty list of metadata has `null` here. One of admission policies in Kubernetes 1.30 has no such field.
    #[serde(borrow, default, deserialize_with = "present")]
    items: Option<Vec<&'a RawValue>>,
}

fn present<'de, D: Deserializer<'de>>(items: D) -> Result<Option<Vec<&'de RawValue>>, D::Error> {
    null_as_default(items).map(Some)
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMetadata {
    resource_version: Option<String>,
    r#continue: Option<String>,
}

impl ApiClient {
    pub(super) async fn read(&self, catalog: &Catalog, read: &Read, at: Option<u64>) -> Result<Reading> {
        if let Some(recording) = &self.recording {
            return Ok(Reading::Answered(recording.answer(read)));
        }
        match read {
            Read::List(query) => {
                let Some(resource) = catalog.get(&query.kind) else { return Ok(Reading::NotServed) };
                let narrowing = Narrowing { at, ..Narrowing::default() };
                at_any_version(resource, |version| self.list(resource, version, query, narrowing, None)).await
            }
            // Only a list can ask for the past.
            Read::Get(id, depth) if at.is_some() => {
                let Some(resource) = catalog.get(&id.kind) else { return Ok(Reading::NotServed) };
                let query = &Query::unfiltered(&id.kind, id.namespace.as_ref(), *depth);
                let narrowing = Narrowing { at, name: Some(&id.name), ..Narrowing::default() };
                at_any_version(resource, |version| self.list(resource, version, query, narrowing, None)).await
            }
            Read::Get(id, depth) => {
                let Some(resource) = catalog.get(&id.kind) else { return Ok(Reading::NotServed) };
                at_any_version(resource, |version| self.get_one(Address::at(resource, version, id), *depth)).await
            }
            Read::Access(access) => Ok(Reading::Answered(Answer::Allowed(self.is_allowed(catalog, access).await?))),
            Read::DryRun(removal) => {
                let Some(resource) = catalog.get(&removal.object.kind) else { return Ok(Reading::NotServed) };
                Ok(Reading::Answered(Answer::DryRun(self.dry_run_removal(resource, removal).await?)))
            }
            Read::Caller => Ok(Reading::Answered(self.caller().await?.map_or_else(Answer::Failed, Answer::Caller))),
            Read::Events(id, uid) => Ok(Reading::Answered(Answer::Events(self.quote_events(id, uid).await?))),
        }
    }

    async fn get_one(&self, address: Address, depth: Depth) -> Result<Fetched> {
        let reply = self.fetch(&address, depth).await?;
        if reply.proves_absence() {
            return Ok(Fetched::Read(Reading::Answered(Answer::Objects(Vec::new()))));
        }
        if !reply.is_success() {
            return Ok(Fetched::Rejected(reply));
        }

        let kind = &address.id.kind;
        let object = Object::parse(kind, &String::from_utf8_lossy(&reply.body), depth).map_err(malformed(kind))?;
        Ok(Fetched::Read(Reading::Answered(Answer::Objects(vec![object]))))
    }

    /// A list that has every change up to `version`, and may lack later ones. Among many objects, it is much quicker.
    pub async fn list_since(&self, query: &Query, version: &str) -> Result<Result<Vec<Object>, Failure>> {
        let catalog = self.known_catalog().await?;
        let Some(resource) = catalog.get(&query.kind) else { return Ok(Reading::NotServed.into_objects()) };
        let narrowing = Narrowing { not_older_than: Some(version), ..Narrowing::default() };
        let list = |version| self.list(resource, version, query, narrowing, None);
        Ok(at_any_version(resource, list).await?.into_objects())
    }

    /// Gives each object of a list to `visit`, with its JSON, and keeps none. One may come twice.
    pub async fn visit_list(
        &self,
        resource: &Resource,
        query: &Query,
        visit: impl Fn(&Object, &str) + Sync,
    ) -> Result<Result<(), Failure>> {
        let keep = |object, json: &str| {
            visit(&object, json);
            None
        };
        let list = |version| self.list(resource, version, query, Narrowing::default(), Some(&keep));
        Ok(at_any_version(resource, list).await?.into_objects().map(drop))
    }

    pub(super) async fn list(
        &self,
        resource: &Resource,
        version: &str,
        query: &Query,
        narrowing: Narrowing<'_>,
        keep: Option<Keep<'_>>,
    ) -> Result<Fetched> {
        let collection = collection(resource, version, query.namespace.as_ref());
        let mut objects = Vec::new();
        // A cache answers only for a list without pages.
        let mut part = if narrowing.not_older_than.is_some() { Part::Everything } else { Part::FirstPage };

        let usual_size = if query.depth == Depth::Full { FULL_PAGE_SIZE } else { METADATA_PAGE_SIZE };
        let mut page_size = usual_size;
        let mut is_compact = keep.is_none() && query.depth == Depth::Metadata && !query.kind.is_custom();
        loop {
            // Only a long list is worth it. A rejection can be read only as JSON, so that is asked for again.
            let page = if is_compact && matches!(part, Part::PageAt { .. }) {
                let call = list_call(&collection, query, narrowing, &part, page_size * PAGES_IN_A_COMPACT_ONE);
                let reply = self.send(&Call { accept: protobuf::METADATA_LIST, ..call }).await;
                let reply = reply.ok().filter(Reply::is_success);
                let Some(page) = reply.and_then(|reply| protobuf::decode(&query.kind, &reply.body)) else {
                    is_compact = false;
                    continue;
                };
                page
            } else {
                let reply = match self.send(&list_call(&collection, query, narrowing, &part, page_size)).await {
                    Err(error) if matches!(error.cause(), Some(ClientError::ReplyTooLarge)) => {
                        page_size = page_size.div_ceil(PARTS_OF_A_LARGE_PAGE);
                        continue;
                    }
                    reply => reply?,
                };
                if reply.body.len() < LARGEST_PAGE_BYTES / 4 {
                    page_size = usual_size.min(page_size * 2);
                }
                if reply.status == Status::Expired && narrowing.at.is_some() {
                    return Err(ClientError::HistoryExpired.into());
                }
                if reply.status == Status::Expired && matches!(part, Part::PageAt { .. }) {
                    // Going on after an expired token could skip objects, and new pages could expire in the same way.
                    objects.clear();
                    part = Part::Everything;
                    continue;
                }
                if !reply.is_success() {
                    return Ok(Fetched::Rejected(reply));
                }
                // A reply that is no list does not show that there are no objects.
                let page = serde_json::from_slice::<JsonPage>(&reply.body).ok();
                let Some(page) = page.filter(|page| page.items.is_some() || page.kind.ends_with("List")) else {
                    let failure = Failure::Unavailable("the server's reply is not a list of objects".into());
                    return Ok(Fetched::Read(Reading::Answered(Answer::Failed(failure))));
                };
                page.parse(query, keep).map_err(malformed(&query.kind))?
            };

            objects.extend(page.objects);
            if page.token.is_empty() {
                let version = page.resource_version.parse().ok();
                return Ok(Fetched::Read(Reading::Listed(objects, Position { collection, version })));
            }
            part = Part::PageAt { token: page.token };
        }
    }
}

impl JsonPage<'_> {
    fn parse(self, query: &Query, keep: Option<Keep<'_>>) -> Result<Page, JsonError> {
        let mut objects = Vec::new();
        for item in self.items.unwrap_or_default() {
            let object = parse_item(query, item.get())?;
            objects.extend(match keep {
                Some(keep) => keep(object, item.get()),
                None => Some(object),
            });
        }
        let PageMetadata { resource_version, r#continue } = self.metadata;
        Ok(Page {
            objects,
            resource_version: resource_version.unwrap_or_default(),
            token: r#continue.unwrap_or_default(),
        })
    }
}

/// Reads at the preferred version. When a conversion webhook is down, objects can still be read at the version in
/// which they are stored, so then the other versions are tried.
pub(super) async fn at_any_version<'r, F>(resource: &'r Resource, fetch: impl Fn(&'r str) -> F) -> Result<Reading>
where
    F: Future<Output = Result<Fetched>>,
{
    let mut first_conversion_failure = None;
    for version in &resource.versions {
        match fetch(version).await? {
            Fetched::Read(reading) => return Ok(reading),
            Fetched::Rejected(reply) if reply.status.is_not_found() => break,
            Fetched::Rejected(reply) if reply.status == Status::ConversionFailed => {
                first_conversion_failure.get_or_insert(reply);
            }
            Fetched::Rejected(reply) => return Ok(failed(&reply)),
        }
    }

    match first_conversion_failure {
        Some(reply) => Ok(failed(&reply)),
        None => Ok(Reading::NotServed),
    }
}

pub(super) fn parse_item(query: &Query, json: &str) -> Result<Object, JsonError> {
    let mut object = Object::parse(&query.kind, json, query.depth)?;
    if object.uid.0.is_empty() {
        object.uid = missing_uid::substitute(&object.id);
    }
    Ok(object)
}

fn list_call(collection: &str, query: &Query, narrowing: Narrowing, part: &Part, page_size: u32) -> Call {
    let is_full = query.depth == Depth::Full;

    let mut parameters = Vec::new();
    let is_paged = !matches!(part, Part::Everything);
    if is_paged {
        parameters.push(format!("limit={page_size}"));
    }
    if let Some(labels) = &query.labels {
        parameters.push(format!("labelSelector={}", escape(labels)));
    }
    if let Part::PageAt { token } = part {
        parameters.push(format!("continue={}", escape(token)));
    } else if let Some(version) = narrowing.at {
        // A token has the version in it, and the server rejects both together.
        parameters.push(format!("resourceVersion={version}&resourceVersionMatch=Exact"));
    }
    parameters.extend(narrowing.name.map(name_selector));
    parameters.extend(narrowing.not_older_than.map(|version| format!("resourceVersion={}", escape(version))));

    Call {
        accept: if is_full { JSON } else { METADATA_LIST },
        is_custom: query.kind.is_custom(),
        reply_limit: (is_paged && page_size > 1).then_some(ReplyLimit(LARGEST_PAGE_BYTES)),
        ..Call::get(format!("{collection}?{}", parameters.join("&")))
    }
}

pub(super) fn name_selector(name: &str) -> String {
    let name = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
    format!("fieldSelector={}", escape(&format!("metadata.name={name}")))
}

fn failed(reply: &Reply) -> Reading {
    let message = reply.message().into();
    let failure = if reply.status.is_forbidden() { Failure::Forbidden(message) } else { Failure::Unavailable(message) };
    Reading::Answered(Answer::Failed(failure))
}

fn malformed(kind: &GroupKind) -> impl Fn(JsonError) -> ClientError {
    move |source| ClientError::MalformedObjects { kind: kind.clone(), source }
}

impl ApiClient {
    /// `dryRun` is part of the literal path, so that no argument can turn this into a real write.
    pub(super) async fn dry_run_removal(
        &self,
        resource: &Resource,
        removal: &FinalizerRemoval,
    ) -> Result<DryRunOutcome> {
        let address = Address::new(resource, &removal.object);
        let path = format!("{}?dryRun=All&fieldManager={MANAGER}", address.path());
        let patch = json!({"metadata": {"resourceVersion": removal.version, "finalizers": removal.remaining}});

        let call = Call { accept: METADATA, content_type: MERGE_PATCH, ..Call::write(Method::PATCH, path, &patch) };
        Ok(dry_run_outcome(&self.send_about(&address, call).await?))
    }
}

fn dry_run_outcome(reply: &Reply) -> DryRunOutcome {
    if reply.is_success() {
        let finalizers = reply.json().texts("/metadata/finalizers").map(Into::into).collect();
        return DryRunOutcome::Admitted { finalizers };
    }

    if reply.is_admission_denial()
        || matches!(reply.status, Status::Invalid | Status::WebhookFailed | Status::WebhookDenied)
    {
        return DryRunOutcome::Rejected { message: reply.message() };
    }
    DryRunOutcome::Inconclusive
}
