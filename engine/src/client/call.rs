//! One request, in a form that can be sent more than once.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, header};
use kube_unwind_plan::util::nesting;
use serde_json::Value;

use super::address::escape;
use super::transport::{ReplyLimit, TransportError, TransportErrorKind};
use kube_unwind_plan::model::promise::Requester;

pub const JSON: &str = "application/json";
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const USER_AGENT: &str = concat!("unwind/", env!("CARGO_PKG_VERSION"));

#[derive(Clone)]
pub struct Call {
    pub method: Method,
    /// With the query.
    pub path: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Bytes,
    /// A custom kind can fail for good while the server itself is healthy.
    pub is_custom: bool,
    /// Each attempt gets at least this long, whatever the retry policy says.
    pub min_timeout: Duration,
    pub reply_limit: Option<ReplyLimit>,
    /// The user whom it impersonates.
    pub requester: Option<Requester>,
}

impl Call {
    pub fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            accept: JSON,
            content_type: JSON,
            body: Bytes::new(),
            is_custom: false,
            min_timeout: Duration::ZERO,
            reply_limit: None,
            requester: None,
        }
    }

    pub fn write(method: Method, path: impl Into<String>, body: &Value) -> Self {
        Self { method, body: nesting::to_text(body).into(), ..Self::get(path) }
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    /// Whether it is for one Lease, or creates one.
    pub fn is_for_lease(&self) -> bool {
        self.path.starts_with("/apis/coordination.k8s.io/") && (self.is_write() || self.path.contains("/leases/"))
    }

    /// The query is left out of logs, because it can hold a continue token.
    pub fn path_without_query(&self) -> &str {
        self.path.split_once('?').map_or(&self.path, |(path, _)| path)
    }

    pub fn to_request(&self) -> Result<Request<Bytes>, TransportError> {
        let mut request = Request::builder();
        for (name, value) in self.requester.iter().flat_map(impersonation) {
            request = request.header(name, value.as_bytes());
        }
        request
            .method(&self.method)
            .uri(&self.path)
            .header(header::ACCEPT, self.accept)
            .header(header::CONTENT_TYPE, self.content_type)
            .header(header::USER_AGENT, USER_AGENT)
            .extension(self.reply_limit)
            .body(self.body.clone())
            .map_err(|error| TransportError { kind: TransportErrorKind::Other, detail: error.to_string() })
    }
}

fn impersonation(requester: &Requester) -> Vec<(String, &String)> {
    let mut headers = vec![("impersonate-user".to_owned(), &requester.username)];
    headers.extend((!requester.uid.is_empty()).then(|| ("impersonate-uid".to_owned(), &requester.uid)));
    headers.extend(requester.groups.iter().map(|group| ("impersonate-group".to_owned(), group)));
    for (key, values) in &requester.extra {
        headers.extend(values.iter().map(|value| (format!("impersonate-extra-{}", escape(key)), value)));
    }
    headers
}
