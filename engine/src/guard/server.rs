//! The guard's two HTTP servers.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response, StatusCode, Version, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::admission::Admission;
use super::registration::Identity;
use super::senders::Sender;
use super::shared::{GuardError, Shared};

/// A review has an object twice at most, and the API server takes none of more than 3 MiB.
const LARGEST_REVIEW: usize = 8 << 20;
const MOST_CONNECTIONS: usize = 256;
const SLOWEST_CLIENT: Duration = Duration::from_secs(5);
/// The API server closes its idle connections sooner, so it never sends on one that we are closing.
const LONGEST_IDLE: Duration = Duration::from_secs(120);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub async fn bind(address: SocketAddr) -> Result<TcpListener, GuardError> {
    TcpListener::bind(address).await.map_err(|source| GuardError::CannotListen { address, source })
}

async fn accept<F>(listener: TcpListener, serve: impl Fn(TcpStream, SocketAddr) -> F)
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                while connections.try_join_next().is_some() {}
                if connections.len() < MOST_CONNECTIONS && stream.set_nodelay(true).is_ok() {
                    connections.spawn(serve(stream, peer));
                }
            }
            Err(_) => sleep(ACCEPT_RETRY).await,
        }
    }
}

fn response(status: StatusCode, text: impl Into<String>) -> Response<String> {
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    response
}

pub async fn serve_health(listener: TcpListener, shared: Arc<Shared>) {
    accept(listener, |stream, _| {
        let shared = shared.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            std::future::ready(Ok::<_, Infallible>(health(&shared, request.uri().path())))
        });
        let serving = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        async { timeout(SLOWEST_CLIENT, serving).await.ok()?.ok() }
    })
    .await;
}

fn health(shared: &Shared, path: &str) -> Response<String> {
    let trouble = match path {
        "/metrics" => return response(StatusCode::OK, shared.metrics()),
        "/healthz" => shared.trouble(),
        // A Service leads only to pods that are ready, so this cannot wait to be reached.
        "/readyz" => shared.picture().is_none().then_some("the cluster has not been read"),
        _ => return response(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n"),
    };
    match trouble {
        Some(trouble) => response(StatusCode::SERVICE_UNAVAILABLE, format!("{trouble}\n")),
        None => response(StatusCode::OK, "ok\n"),
    }
}

pub async fn serve_webhook(listener: TcpListener, identity: watch::Receiver<Arc<Identity>>, admission: Arc<Admission>) {
    accept(listener, |stream, peer| serve_connection(stream, peer, identity.borrow().clone(), admission.clone())).await;
}

async fn serve_connection(
    stream: TcpStream,
    peer: SocketAddr,
    identity: Arc<Identity>,
    admission: Arc<Admission>,
) -> Option<()> {
    let stream = timeout(SLOWEST_CLIENT, identity.acceptor.accept(stream)).await.ok()?.ok()?;
    let is_multiplexed = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    let service = service_fn(move |request| {
        let (identity, admission) = (identity.clone(), admission.clone());
        async move { Ok::<_, Infallible>(review(request, peer, &identity, &admission).await) }
    });

    let stream = TokioIo::new(stream);
    if is_multiplexed {
        return http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await.ok();
    }
    http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(LONGEST_IDLE)
        .serve_connection(stream, service)
        .await
        .ok()
}

async fn review(
    request: Request<Incoming>,
    peer: SocketAddr,
    identity: &Identity,
    admission: &Arc<Admission>,
) -> Response<String> {
    if !identity.is_own_path(request.uri().path()) {
        return response(StatusCode::NOT_FOUND, "");
    }
    let sender = if request.version() == Version::HTTP_2 { Sender::Connection(peer) } else { Sender::Host(peer.ip()) };
    let body = match timeout(SLOWEST_CLIENT, Limited::new(request.into_body(), LARGEST_REVIEW).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        _ => return response(StatusCode::PAYLOAD_TOO_LARGE, "the request is too large, or is incomplete\n"),
    };

    let Some(answer) = admission.review(&body, sender).await else {
        return response(StatusCode::BAD_REQUEST, "it is no AdmissionReview\n");
    };
    let mut response = response(StatusCode::OK, answer.to_string());
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    response
}
