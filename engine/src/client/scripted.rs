//! A transport for tests, which answers each request with what a closure returns.

use std::future::pending;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use http::{Request, Response};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::transport::{BodyStream, Transport, TransportError, TransportErrorKind};
use super::{ApiClient, ClientConfig, ClientError};
use crate::util::locked;

pub enum Scripted {
    Reply(u16, Value),
    /// A 429 with a `Retry-After` of this many seconds.
    Throttle(u64),
    /// A watch, whose body has these pieces.
    Stream(BoxStream<'static, String>),
    Fail(TransportErrorKind),
    Hang,
}

impl Scripted {
    pub fn ok(body: Value) -> Self {
        Self::Reply(200, body)
    }

    pub fn failure(code: u16, message: &str) -> Self {
        Self::Reply(code, json!({"message": message}))
    }

    pub fn absent(plural: &str) -> Self {
        Self::Reply(404, json!({"details": {"name": "any", "kind": plural}}))
    }
}

type Script = Box<dyn FnMut(&Request<Bytes>) -> Scripted + Send>;

pub struct ScriptedTransport {
    script: Mutex<Script>,
    sent_at: Mutex<Vec<Instant>>,
    credential_renewals: AtomicU32,
}

impl ScriptedTransport {
    pub fn new(script: impl FnMut(&Request<Bytes>) -> Scripted + Send + 'static) -> Arc<Self> {
        Arc::new(Self {
            script: Mutex::new(Box::new(script)),
            sent_at: Mutex::default(),
            credential_renewals: AtomicU32::new(0),
        })
    }

    pub fn client(self: &Arc<Self>, seed: u64) -> Arc<ApiClient> {
        let config = ClientConfig {
            server: "https://scripted.invalid".into(),
            default_namespace: "default".into(),
            impersonated_user: None,
            seed,
            started_at: Timestamp::UNIX_EPOCH,
        };
        Arc::new(ApiClient::with_transport(self.clone(), config, "scripted".into()))
    }

    /// When each request was sent.
    pub fn sent_at(&self) -> Vec<Instant> {
        locked(&self.sent_at).clone()
    }

    pub fn credential_renewals(&self) -> u32 {
        self.credential_renewals.load(Ordering::SeqCst)
    }

    async fn answer(&self, request: Request<Bytes>) -> Result<Response<BoxStream<'static, String>>, TransportError> {
        locked(&self.sent_at).push(Instant::now());
        let scripted = locked(&self.script)(&request);
        // Lets other requests start before this one ends, as they do on a network.
        tokio::task::yield_now().await;

        let head = Response::builder();
        let response = match scripted {
            Scripted::Reply(code, body) => head.status(code).body(futures::stream::iter([body.to_string()]).boxed()),
            Scripted::Throttle(seconds) => {
                head.status(429).header("Retry-After", seconds).body(futures::stream::empty().boxed())
            }
            Scripted::Stream(pieces) => head.body(pieces),
            Scripted::Fail(kind) => return Err(TransportError { kind, detail: "scripted failure".into() }),
            Scripted::Hang => pending().await,
        };
        Ok(response.unwrap())
    }
}

impl Transport for ScriptedTransport {
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, TransportError>> {
        Box::pin(async move {
            let (head, pieces) = self.answer(request).await?.into_parts();
            let body: String = pieces.collect().await;
            Ok(Response::from_parts(head, body.into()))
        })
    }

    fn open(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<BodyStream>, TransportError>> {
        Box::pin(async move {
            let response = self.answer(request).await?;
            Ok(response.map(|pieces| pieces.map(|piece| Ok(piece.into())).boxed()))
        })
    }

    fn has_renewable_credentials(&self) -> bool {
        true
    }

    fn renew_credentials(&self) -> BoxFuture<'_, Result<(), ClientError>> {
        self.credential_renewals.fetch_add(1, Ordering::SeqCst);
        Box::pin(async { Ok(()) })
    }
}
