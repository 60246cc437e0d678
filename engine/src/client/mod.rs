//! Requests to the API server, and the one policy by which they are retried.

pub mod connection;
mod connector;
mod discovery;
mod error;
pub mod objects;
mod observe;
mod redaction;
mod status;
mod transport_error;
pub mod watch;

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::{Client, Config};
use kube_unwind_plan::snapshot::Access;
use kube_unwind_plan::util::text::Commands;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use self::connector::build;
pub use self::error::ClientError;
pub use self::redaction::redacted;
pub use self::status::{Rejection, Reply, Status};
use self::transport_error::{TransportError, TransportErrorKind};
use crate::error::Result;
use crate::sync::locked;

pub const IN_FLIGHT: usize = 32;
/// How long a server that has answered before may be away, as for a restart.
const OUTAGE: Duration = Duration::from_secs(90);
const FIRST_PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(12);
const FIRST_ATTEMPTS: u32 = 4;
/// For what may fail for good while the server itself is well: a custom kind, or a write that it cannot digest.
const LOCAL_ATTEMPTS: u32 = 8;
/// With replies this quick, a handshake for a further connection costs more than waiting for a free one.
const NEAR: Duration = Duration::from_millis(5);
const NEAR_READS_IN_FLIGHT: usize = 6;
const JSON: &str = "application/json";

pub struct ApiClient {
    pub config: Config,
    pub context: String,
    pub commands: Commands,
    pub interrupted: tokio::sync::watch::Sender<bool>,
    /// With a count of how often it has been rebuilt.
    client: tokio::sync::RwLock<(Client, u32)>,
    permits: Semaphore,
    throttled_until: Mutex<Instant>,
    has_answered: AtomicBool,
    is_near: AtomicBool,
    catalog: discovery::Cache,
    rights: Mutex<HashMap<Access, bool>>,
}

#[derive(Clone)]
pub struct Call {
    method: Method,
    path: String,
    accept: &'static str,
    content_type: &'static str,
    body: Bytes,
    is_custom: bool,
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
        }
    }

    pub fn write(method: Method, path: impl Into<String>, body: &Value) -> Self {
        Self { method, body: body.to_string().into(), ..Self::get(path) }
    }
}

pub fn backoff(attempt: u32) -> Duration {
    Duration::from_millis(25 << attempt.min(6)).mul_f64(0.5 + fastrand::f64())
}

enum Miss {
    Answered(Reply, Option<Duration>),
    Silent(TransportError),
}

impl ApiClient {
    pub async fn new(config: Config, context: String, commands: Commands) -> Result<Self> {
        Ok(Self {
            client: tokio::sync::RwLock::new((build(&config).await?, 0)),
            config,
            context,
            commands,
            interrupted: tokio::sync::watch::Sender::new(false),
            permits: Semaphore::new(IN_FLIGHT + 2),
            throttled_until: Mutex::new(Instant::now()),
            has_answered: AtomicBool::new(false),
            is_near: AtomicBool::new(false),
            catalog: discovery::Cache::default(),
            rights: Mutex::default(),
        })
    }

    /// Without a user name or password that the URL may have.
    pub fn server(&self) -> String {
        let url = &self.config.cluster_url;
        let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        format!("{}://{host}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'))
    }

    fn reads_in_flight(&self) -> usize {
        if self.is_near.load(Ordering::Relaxed) { NEAR_READS_IN_FLIGHT } else { IN_FLIGHT }
    }

    async fn open(&self, client: &Client, call: &Call) -> Result<Response<Body>, kube::Error> {
        let request = Request::builder()
            .method(&call.method)
            .uri(&call.path)
            .header(header::ACCEPT, call.accept)
            .header(header::CONTENT_TYPE, call.content_type)
            .header(header::USER_AGENT, concat!("unwind/", env!("CARGO_PKG_VERSION")));
        client.send(request.body(Body::from(call.body.clone())).map_err(kube::Error::HttpError)?).await
    }

    async fn exchange(&self, client: &Client, call: &Call) -> Result<(Reply, Option<Duration>), kube::Error> {
        let (head, body) = self.open(client, call).await?.into_parts();
        let pause = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Ok((Reply::new(head.status.as_u16(), body.collect().await?.to_bytes()), pause.map(Duration::from_secs)))
    }

    /// Sends a request until it gets an answer that means something. Every request of ours is safe to repeat.
    /// The future is boxed, since every caller's own would grow by its size and overflow a worker's stack.
    pub fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(self.send_with_retry(call))
    }

    async fn send_with_retry(&self, call: &Call) -> Result<Reply> {
        let (began, mut silences, mut rejections) = (Instant::now(), 0, 0);
        let mut attempt = 0;
        loop {
            attempt += 1;
            let resume_at = *locked(&self.throttled_until);
            if resume_at > Instant::now() {
                sleep_until(resume_at).await;
            }
            let (client, generation) = self.client.read().await.clone();
            let is_first = !self.has_answered.load(Ordering::Relaxed);
            let patience = if is_first { FIRST_PATIENCE } else { PATIENCE * (1 + silences) };
            let (permit, sent) = (self.permits.acquire().await, Instant::now());
            let miss = match timeout(patience, self.exchange(&client, call)).await {
                Ok(Ok((reply, _))) if reply.status == Status::Unauthorized => {
                    rejections += 1;
                    self.renew_credentials(generation, rejections).await?;
                    continue;
                }
                Ok(Ok((reply, pause))) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    self.is_near.fetch_or(sent.elapsed() < NEAR, Ordering::Relaxed);
                    if !matches!(
                        reply.status,
                        Status::Throttled | Status::StorageInitializing | Status::InternalError | Status::Unavailable
                    ) {
                        return Ok(reply);
                    }
                    Miss::Answered(reply, pause)
                }
                Ok(Err(error)) => match TransportError::from(error) {
                    source if source.kind == TransportErrorKind::Credentials => {
                        return Err(ClientError::CredentialsUnavailable { source }.into());
                    }
                    error => Miss::Silent(error),
                },
                Err(_) => {
                    silences += 1;
                    Miss::Silent(TransportError::timeout(patience))
                }
            };
            drop(permit);
            let is_hopeless = began.elapsed() > OUTAGE || (is_first && (attempt >= FIRST_ATTEMPTS || silences >= 2));
            let is_local = call.is_custom
                || (call.method != Method::GET
                    && matches!(&miss, Miss::Answered(reply, _) if reply.status == Status::InternalError));
            match miss {
                // A kind whose conversion webhook is dead also answers 429, for ever.
                Miss::Answered(reply, pause) if reply.status == Status::Throttled && began.elapsed() < OUTAGE => {
                    let pause = pause.unwrap_or_default().min(Duration::from_secs(5)).max(backoff(attempt));
                    *locked(&self.throttled_until) = Instant::now() + pause;
                    continue;
                }
                Miss::Answered(reply, _) if began.elapsed() > OUTAGE || (is_local && attempt >= LOCAL_ATTEMPTS) => {
                    return Ok(reply);
                }
                Miss::Silent(why) if call.is_custom && silences >= 2 => {
                    self.await_health().await?;
                    return Ok(Reply::gateway_timeout(why.detail));
                }
                Miss::Silent(source) if is_hopeless => {
                    return Err(
                        ClientError::NoReply { server: self.server(), context: self.context.clone(), source }.into()
                    );
                }
                // Such failures count only while the server itself is well.
                Miss::Answered(..) if is_local && attempt % 3 == 0 => self.await_health().await?,
                _ => {}
            }
            sleep(backoff(if is_local { attempt.min(3) } else { attempt })).await;
        }
    }

    async fn await_health(&self) -> Result<()> {
        self.send(&Call::get("/api")).await.map(drop)
    }

    /// A plugin's token may expire without saying when, and only a new client runs the plugin again.
    async fn renew_credentials(&self, generation: u32, rejections: u32) -> Result<()> {
        let can_renew = self.config.auth_info.exec.is_some() || self.config.auth_info.token_file.is_some();
        if rejections > if can_renew { 3 } else { 1 } {
            return Err(
                ClientError::CredentialsRejected { server: self.server(), context: self.context.clone() }.into()
            );
        }
        let mut client = self.client.write().await;
        if client.1 == generation {
            *client = (build(&self.config).await?, generation + 1);
        }
        Ok(())
    }
}
