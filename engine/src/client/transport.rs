//! The boundary between the engine and the network, and the failures that leave a request without a reply.

use std::error::Error;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use http::{Request, Response};
use kube::client::AuthError;
use kube_unwind_plan::util::text::excerpt;

use super::ClientError;

/// A body that arrives in pieces. A piece may end anywhere, even inside a line.
pub type BodyStream = BoxStream<'static, Result<Bytes, TransportError>>;

/// The most bytes of a reply that are worth reading. A request has an `Option` of this among its extensions.
///
/// A transport may give up on a longer reply, with [`TransportErrorKind::TooLarge`].
#[derive(Clone, Copy)]
pub struct ReplyLimit(pub usize);

/// Carries HTTP requests to one API server. A request's URI has only a path and a query.
///
/// A transport neither retries nor times out. The caller does both, and drops the future to give a request up.
pub trait Transport: Send + Sync {
    /// Sends a request and reads the whole reply.
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, TransportError>>;

    /// Sends a request and returns as soon as the head of the reply has arrived.
    fn open(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<BodyStream>, TransportError>>;

    /// Whether [`Transport::renew_credentials`] can be expected to find other credentials.
    fn has_renewable_credentials(&self) -> bool;

    /// Whether the credentials are known to need renewal before the next request.
    fn have_credentials_expired(&self) -> bool {
        false
    }

    /// Gets the credentials again, after the server has rejected them.
    fn renew_credentials(&self) -> BoxFuture<'_, Result<(), ClientError>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransportErrorKind {
    Dns,
    Refused,
    Timeout,
    /// One side rejected the other during the TLS handshake.
    Tls,
    /// A credential plugin, a token file or an identity provider gave no credentials.
    Credentials,
    /// The reply is longer than the request's [`ReplyLimit`].
    TooLarge,
    /// A reset connection, for example.
    Other,
}

impl TransportErrorKind {
    /// Callers may forget an unreachable cluster, so a failure counts only if it shows no sign of a live server.
    pub fn is_unreachable(self) -> bool {
        matches!(self, Self::Dns | Self::Refused | Self::Timeout)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct TransportError {
    pub kind: TransportErrorKind,
    /// Safe to print.
    pub detail: String,
}

impl TransportError {
    pub fn timeout(limit: Duration) -> Self {
        Self { kind: TransportErrorKind::Timeout, detail: format!("no answer in {} s", limit.as_secs()) }
    }
}

impl From<kube::Error> for TransportError {
    fn from(error: kube::Error) -> Self {
        let causes = causes(&error);
        let kind = classify(&causes);

        // The innermost cause says most, except that a plugin's own error does not say that it is about credentials.
        let text = match causes.last() {
            Some(innermost) if kind != TransportErrorKind::Credentials => innermost.to_string(),
            _ => error.to_string(),
        };
        Self { kind, detail: excerpt(without_plugin_output(&text)) }
    }
}

/// Marks a failure of the resolver, to which the standard library gives no `io::ErrorKind` of its own.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DnsError(pub io::Error);

type Cause<'a> = &'a (dyn Error + 'static);

/// An error and all that it wraps, outermost first.
fn causes(error: Cause<'_>) -> Vec<Cause<'_>> {
    let mut causes = Vec::new();
    let mut next = Some(error);
    while let Some(cause) = next {
        causes.push(cause);
        // `io::Error::source` skips the error that it wraps, and that is where rustls puts its own.
        next = match cause.downcast_ref::<io::Error>() {
            Some(wrapper) => wrapper.get_ref().map(|inner| inner as Cause),
            None => cause.source(),
        };
    }
    causes
}

/// The outermost known cause decides. So an identity provider that refuses connections is a failure of the
/// credentials, and not of the cluster.
fn classify(causes: &[Cause]) -> TransportErrorKind {
    for cause in causes {
        if cause.is::<AuthError>() {
            return TransportErrorKind::Credentials;
        }
        if cause.is::<rustls::Error>() {
            return TransportErrorKind::Tls;
        }
        if cause.is::<DnsError>() {
            return TransportErrorKind::Dns;
        }
        match cause.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(io::ErrorKind::ConnectionRefused) => return TransportErrorKind::Refused,
            Some(io::ErrorKind::TimedOut) => return TransportErrorKind::Timeout,
            _ => {}
        }
    }
    TransportErrorKind::Other
}

/// kube quotes what a failed plugin printed, and that may hold a credential.
fn without_plugin_output(mut text: &str) -> &str {
    for start_of_quote in [": Output {", "invalid type"] {
        if let Some((before, _)) = text.split_once(start_of_quote) {
            text = before;
        }
    }
    text
}
