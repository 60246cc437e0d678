//! The transport to a real API server.

use std::sync::Mutex;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{StreamExt, TryStreamExt};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::GaiResolver;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_http::decompression::DecompressionLayer;

use super::transport::{BodyStream, Transport};
use super::transport_error::{DnsError, TransportError};
use super::{ClientError, tls};
use crate::sync::locked;

pub struct KubeTransport {
    config: Config,
    client: Mutex<Client>,
}

impl KubeTransport {
    pub async fn new(config: Config) -> Result<Self, ClientError> {
        let client = build(config.clone()).await?;
        Ok(Self { config, client: Mutex::new(client) })
    }

    async fn start(&self, request: Request<Bytes>) -> Result<Response<Body>, kube::Error> {
        let client = locked(&self.client).clone();
        client.send(request.map(Body::from)).await
    }
}

impl Transport for KubeTransport {
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, TransportError>> {
        Box::pin(async move {
            let (head, body) = self.start(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            Ok(Response::from_parts(head, body))
        })
    }

    fn open(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<BodyStream>, TransportError>> {
        Box::pin(async move {
            let response = self.start(request).await?;
            Ok(response.map(|body| body.into_data_stream().map_err(TransportError::from).boxed()))
        })
    }

    fn has_renewable_credentials(&self) -> bool {
        self.config.auth_info.exec.is_some() || self.config.auth_info.token_file.is_some()
    }

    /// A plugin's token may expire without saying when, and only a new client runs the plugin again.
    fn renew_credentials(&self) -> BoxFuture<'_, Result<(), ClientError>> {
        Box::pin(async move {
            let client = build(self.config.clone()).await?;
            *locked(&self.client) = client;
            Ok(())
        })
    }
}

/// A credential plugin runs while the client is built, and it may block for as long as a login takes.
async fn build(config: Config) -> Result<Client, ClientError> {
    let task = tokio::task::spawn_blocking(move || {
        if config.proxy_url.is_some() { Client::try_from(config) } else { build_without_proxy(config) }
    });
    let built = task.await.map_err(|error| ClientError::Setup { problem: error.to_string() })?;
    built.map_err(|error| ClientError::Setup { problem: TransportError::from(error).detail })
}

/// kube's own client leaves Nagle's algorithm on, which holds each connection's first request back for 40 ms.
fn build_without_proxy(config: Config) -> Result<Client, kube::Error> {
    // kube runs a credential plugin again to look for a client certificate. That is needless if it gave a token.
    let auth = config.auth_layer()?;
    let mut for_tls = config.clone();
    if auth.is_some() {
        for_tls.auth_info.exec = None;
    }

    let mut tcp = HttpConnector::new_with_resolver(GaiResolver::new().map_err(DnsError));
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let tls = tls::connector(&for_tls, tcp)?;

    let mut pool = hyper_util::client::legacy::Builder::new(TokioExecutor::new());
    let http = pool.pool_timer(TokioTimer::new()).build::<_, Body>(tls);

    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(auth)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}
