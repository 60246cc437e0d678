//! Builds the HTTP client, and words its errors.

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use kube_unwind_plan::util::text::excerpt;
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use crate::public::error::{Error, Result};

/// A credential plugin runs while the client is built, and may take as long as a login does.
pub async fn build(config: &Config) -> Result<Client> {
    let config = config.clone();
    let build = move || if config.proxy_url.is_some() { Client::try_from(config) } else { direct(config) };
    let built = tokio::task::spawn_blocking(build).await.map_err(|error| Error::Failed(error.to_string()))?;
    built.map_err(|error| Error::Failed(format!("cannot set up the connection: {}", describe(&error))))
}

/// kube's own client leaves Nagle's algorithm on, which holds each connection's first request back for 40 ms.
fn direct(config: Config) -> Result<Client, kube::Error> {
    let mut tcp = HttpConnector::new();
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

/// The innermost cause says most. A failed plugin's output is cut off, since it may hold a credential.
pub fn describe(error: &kube::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let shown =
        if is_about_credentials(error) { Some(error.to_string()) } else { causes.last().map(ToString::to_string) };
    let text = shown.unwrap_or_default();
    excerpt(text.split(": Output {").next().and_then(|text| text.split("invalid type").next()).unwrap_or_default())
}

pub fn is_about_credentials(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Auth(_)) || error.to_string().contains("auth exec")
}
