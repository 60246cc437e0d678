//! The transport to a real API server.

use std::sync::{LazyLock, Mutex};

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{StreamExt, TryStreamExt};
use http::{Request, Response};
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::Semaphore;

use super::credential_plugin::{self, PluginProcess};
use super::transport::{BodyStream, ReplyLimit, Transport, TransportError, TransportErrorKind};
use super::{ClientError, http_client};
use crate::util::locked;

/// Watches may have half of the process's file descriptors. Requests and backups must never run out of them.
static WATCH_CONNECTIONS: LazyLock<Semaphore> = LazyLock::new(|| {
    #[cfg(unix)]
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let limit = None::<u64>;
    Semaphore::new(limit.map_or(2048, |limit| limit.min(2048)) as usize / 2)
});

pub struct KubeTransport {
    config: Config,
    session: Mutex<Session>,
}

/// A client with one set of credentials.
struct Session {
    client: Client,
    expires_at: Option<Timestamp>,
}

impl KubeTransport {
    pub async fn new(config: Config) -> Result<Self, ClientError> {
        let session = log_in(config.clone()).await?;
        Ok(Self { config, session: Mutex::new(session) })
    }

    async fn start(&self, request: Request<Bytes>) -> Result<Response<Body>, kube::Error> {
        let client = locked(&self.session).client.clone();
        client.send(request.map(Body::from)).await
    }
}

impl Transport for KubeTransport {
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, TransportError>> {
        Box::pin(async move {
            let limit = request.extensions().get::<Option<ReplyLimit>>().copied().flatten();
            let (head, body) = self.start(request).await?.into_parts();
            let mut pieces = std::pin::pin!(body.into_data_stream());
            let mut whole = Vec::new();
            while let Some(piece) = pieces.try_next().await? {
                whole.extend_from_slice(&piece);
                if limit.is_some_and(|ReplyLimit(most)| whole.len() > most) {
                    // Dropping the body ends the transfer.
                    return Err(TransportError {
                        kind: TransportErrorKind::TooLarge,
                        detail: "the reply is too large".into(),
                    });
                }
            }
            Ok(Response::from_parts(head, whole.into()))
        })
    }

    fn open(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<BodyStream>, TransportError>> {
        Box::pin(async move {
            let too_many = |_| TransportError { kind: TransportErrorKind::Other, detail: "too many watches".into() };
            let connection = WATCH_CONNECTIONS.try_acquire().map_err(too_many)?;
            let convert = move |error| {
                let _held_by_the_stream = &connection;
                TransportError::from(error)
            };
            Ok(self.start(request).await?.map(|body| body.into_data_stream().map_err(convert).boxed()))
        })
    }

    fn has_renewable_credentials(&self) -> bool {
        self.config.auth_info.exec.is_some() || self.config.auth_info.token_file.is_some()
    }

    fn have_credentials_expired(&self) -> bool {
        locked(&self.session).expires_at.is_some_and(|expiry| expiry <= Timestamp::now())
    }

    /// A new certificate needs new connections, so the whole client is replaced.
    fn renew_credentials(&self) -> BoxFuture<'_, Result<(), ClientError>> {
        Box::pin(async move {
            let session = log_in(self.config.clone()).await?;
            *locked(&self.session) = session;
            Ok(())
        })
    }
}

/// A credential plugin may block for as long as a login takes.
async fn log_in(mut config: Config) -> Result<Session, ClientError> {
    let process = PluginProcess::default();
    let _ends_with_this_future = process.clone();
    let task = tokio::task::spawn_blocking(move || {
        let expires_at = credential_plugin::resolve(&mut config.auth_info, &process)?;
        match http_client::build(&config) {
            Ok(client) => Ok(Session { client, expires_at }),
            Err(error) => Err(ClientError::Setup { problem: TransportError::from(error).detail }),
        }
    });
    task.await.map_err(|error| ClientError::Setup { problem: error.to_string() })?
}
