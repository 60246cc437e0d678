//! Lists, in pages.

use bytes::Bytes;
use http::Response;
use serde::Serialize;

use super::Rejection;
use super::request::{Shown, Target};
use super::routes::respond;
use super::store::Store;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Page<'o> {
    api_version: &'o str,
    kind: String,
    metadata: PageMetadata,
    items: Vec<Shown<'o>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#continue: Option<String>,
}

pub fn list(store: &Store, target: &Target) -> Result<Response<Bytes>, Rejection> {
    let offset = offset(store, target)?;
    let limit = target.number("limit")?.filter(|limit| *limit > 0).unwrap_or(usize::MAX);

    let objects = store.list(target.kind.group_kind(), &target.namespace).map(|(_, object)| object);
    let mut remaining = objects.filter(|object| target.selects(object)).skip(offset);
    let items: Vec<_> = remaining.by_ref().take(limit).map(|object| target.show(object)).collect();

    let mut metadata = PageMetadata { resource_version: store.version().to_string(), r#continue: None };
    if remaining.next().is_some() {
        metadata.r#continue = Some(format!("{}-{}", store.version(), offset + items.len()));
    }

    let page = if target.wants_only_metadata {
        Page { api_version: "meta.k8s.io/v1", kind: "PartialObjectMetadataList".into(), metadata, items }
    } else {
        Page { api_version: &target.api_version, kind: format!("{}List", target.kind.kind), metadata, items }
    };
    Ok(respond(200, &page))
}

/// All pages must show one state of the collection. No old states are kept, so any change expires the token.
fn offset(store: &Store, target: &Target) -> Result<usize, Rejection> {
    let Some(token) = target.parameter("continue") else { return Ok(0) };
    let Some((Ok(version), Ok(offset))) = token.split_once('-').map(|(left, right)| (left.parse(), right.parse()))
    else {
        return Err(Rejection::bad_request("the continue token is malformed"));
    };

    if store.changes_after(version).iter().any(|change| target.contains(&change.key)) {
        return Err(Rejection::expired());
    }
    Ok(offset)
}
