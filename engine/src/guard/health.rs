//! The guard's health endpoint.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::GuardError;
use crate::error::Result;
use crate::sync::locked;

const HEALTHY_FOR: Duration = Duration::from_secs(60);
const CONNECTION_LIMIT: Duration = Duration::from_secs(5);

/// Serves until the result is dropped.
pub async fn serve(address: SocketAddr, last_pass: Arc<Mutex<Option<Instant>>>) -> Result<JoinSet<()>> {
    let listener = TcpListener::bind(address).await.map_err(|source| GuardError::Listen { address, source })?;
    let mut server = JoinSet::new();
    server.spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let is_healthy = locked(&last_pass).is_some_and(|at| at.elapsed() < HEALTHY_FOR);
            let answer = service_fn(move |request: Request<_>| {
                let (status, text) = match request.uri().path() {
                    "/healthz" if is_healthy => (StatusCode::OK, "ok\n"),
                    "/healthz" => (StatusCode::SERVICE_UNAVAILABLE, "no complete pass in the last minute\n"),
                    _ => (StatusCode::NOT_FOUND, "try /healthz\n"),
                };
                let mut response = Response::new(text.to_owned());
                *response.status_mut() = status;
                std::future::ready(Ok::<_, Infallible>(response))
            });
            tokio::spawn(timeout(
                CONNECTION_LIMIT,
                http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), answer),
            ));
        }
    });
    Ok(server)
}
