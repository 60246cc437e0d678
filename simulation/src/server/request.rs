//! What the path, the query and the headers of a request ask for.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, Request, header};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::Value;

use super::kinds::{Kind, Scope};
use super::selector::{matches_fields, matches_labels};
use super::store::{Store, is_in_collection};
use super::{Key, Rejection};

pub struct Target {
    pub kind: Arc<Kind>,
    pub api_version: String,
    /// Empty for all namespaces, and for a cluster-scoped kind.
    pub namespace: String,
    /// Empty for a collection.
    pub name: String,
    pub wants_only_metadata: bool,
    parameters: BTreeMap<String, String>,
}

/// An object in the form that the request asks for.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Shown<'o> {
    Whole(&'o Value),
    #[serde(rename_all = "camelCase")]
    Metadata {
        api_version: &'static str,
        kind: &'static str,
        metadata: &'o Value,
    },
}

impl Target {
    pub fn parse(store: &Store, request: &Request<Bytes>) -> Result<Self, Rejection> {
        let segments: Vec<_> = request.uri().path().split('/').skip(1).collect();
        let (group, version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return Err(Rejection::not_served()),
        };
        if store.is_down(group) {
            return Err(Rejection::unavailable());
        }

        let (namespace, plural, name) = match *rest {
            [plural] => ("", plural, ""),
            [plural, name] => ("", plural, name),
            ["namespaces", namespace, plural] => (namespace, plural, ""),
            ["namespaces", namespace, plural, name] => (namespace, plural, name),
            _ => return Err(Rejection::not_served()),
        };
        let Some(kind) = store.kinds().iter().find(|kind| kind.plural == plural && kind.group == group) else {
            return Err(Rejection::not_served());
        };
        let fits_scope = match kind.scope {
            Scope::Cluster => namespace.is_empty(),
            Scope::Namespaced => !namespace.is_empty() || name.is_empty(),
        };
        if !fits_scope || !kind.versions.iter().any(|served| served == version) {
            return Err(Rejection::not_served());
        }

        Ok(Self {
            kind: kind.clone(),
            api_version: kind.api_version(version),
            namespace: decode(namespace),
            name: decode(name),
            wants_only_metadata: header_text(request, header::ACCEPT).contains("as=PartialObjectMetadata"),
            parameters: parameters(request),
        })
    }

    pub fn key(&self) -> Key {
        Key::named(self.kind.group_kind(), &self.namespace, &self.name)
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    pub fn number<N: FromStr>(&self, name: &str) -> Result<Option<N>, Rejection> {
        let Some(text) = self.parameter(name) else { return Ok(None) };
        text.parse().map(Some).map_err(|_| Rejection::bad_request(&format!("{name} is not a number")))
    }

    pub fn contains(&self, key: &Key) -> bool {
        is_in_collection(key, self.kind.group_kind(), &self.namespace)
    }

    pub fn selects(&self, object: &Value) -> bool {
        self.parameter("labelSelector").is_none_or(|selector| matches_labels(selector, object))
            && self.parameter("fieldSelector").is_none_or(|selector| matches_fields(selector, object))
    }

    pub fn show<'o>(&self, object: &'o Value) -> Shown<'o> {
        if !self.wants_only_metadata {
            return Shown::Whole(object);
        }
        Shown::Metadata { api_version: "meta.k8s.io/v1", kind: "PartialObjectMetadata", metadata: &object["metadata"] }
    }
}

pub fn header_text(request: &Request<Bytes>, name: HeaderName) -> &str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or("")
}

fn parameters(request: &Request<Bytes>) -> BTreeMap<String, String> {
    let pairs = request.uri().query().unwrap_or("").split('&').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), decode(value))).collect()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
