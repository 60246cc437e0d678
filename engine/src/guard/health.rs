//! The guard's health endpoint.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::error::Cause;
use crate::util::locked;

const HEALTHY_FOR: Duration = Duration::from_secs(60);
const CONNECTION_LIMIT: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// When the last complete pass ended. Clones share it.
#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<Option<Instant>>>);

impl Health {
    pub fn note_complete_pass(&self) {
        *locked(&self.0) = Some(Instant::now());
    }

    fn is_healthy(&self) -> bool {
        locked(&self.0).is_some_and(|ended| ended.elapsed() < HEALTHY_FOR)
    }

    fn respond(&self, path: &str) -> Response<String> {
        let (status, text) = match path {
            "/healthz" if self.is_healthy() => (StatusCode::OK, "ok\n"),
            "/healthz" => (StatusCode::SERVICE_UNAVAILABLE, "no complete pass in the last minute\n"),
            _ => (StatusCode::NOT_FOUND, "try /healthz\n"),
        };

        let mut response = Response::new(text.to_owned());
        *response.status_mut() = status;
        response
    }
}

/// Serves until the result is dropped.
pub async fn serve(address: SocketAddr, health: Health) -> Result<JoinSet<()>, CannotListen> {
    let listener = TcpListener::bind(address).await.map_err(|source| CannotListen { address, source })?;

    let mut server = JoinSet::new();
    server.spawn(accept_connections(listener, health));
    Ok(server)
}

async fn accept_connections(listener: TcpListener, health: Health) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                tokio::spawn(timeout(CONNECTION_LIMIT, serve_connection(stream, health.clone())));
            }
            Err(_) => sleep(ACCEPT_RETRY).await,
        }
    }
}

async fn serve_connection(stream: TcpStream, health: Health) -> hyper::Result<()> {
    let service = service_fn(move |request: Request<Incoming>| {
        std::future::ready(Ok::<_, Infallible>(health.respond(request.uri().path())))
    });
    http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {source}")]
pub struct CannotListen {
    address: SocketAddr,
    source: io::Error,
}

impl Cause for CannotListen {
    fn code(&self) -> &'static str {
        "cannot-listen"
    }
}
