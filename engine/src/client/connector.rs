//! Builds the HTTP client.

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::GaiResolver;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_http::decompression::DecompressionLayer;

use super::ClientError;
use super::transport_error::{DnsError, TransportError};
use crate::error::Result;

/// A credential plugin runs while the client is built, and may take as long as a login does.
pub async fn build(config: &Config) -> Result<Client> {
    let config = config.clone();
    let build = move || if config.proxy_url.is_some() { Client::try_from(config) } else { direct(config) };
    let built =
        tokio::task::spawn_blocking(build).await.map_err(|error| ClientError::Setup { problem: error.to_string() })?;
    built.map_err(|error| ClientError::Setup { problem: TransportError::from(error).detail }.into())
}

/// kube's own client leaves Nagle's algorithm on, which holds each connection's first request back for 40 ms.
fn direct(config: Config) -> Result<Client, kube::Error> {
    let mut tcp = HttpConnector::new_with_resolver(GaiResolver::new().map_err(DnsError));
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut pool = hyper_util::client::legacy::Builder::new(TokioExecutor::new());
    let http = pool.pool_timer(TokioTimer::new()).build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}
