//! The boundary between the engine and the network.

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use http::{Request, Response};

use super::ClientError;
pub use super::transport_error::{TransportError, TransportErrorKind};

/// A body that arrives in pieces. A piece may end anywhere, even inside a line.
pub type BodyStream = BoxStream<'static, Result<Bytes, TransportError>>;

/// The most bytes of a reply that are worth reading. A request has an `Option` of this among its extensions.
///
/// A transport may give up on a longer reply, and then answers 413 with no body.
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
