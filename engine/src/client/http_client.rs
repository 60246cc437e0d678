//! Builds the HTTP client, with or without a proxy.
//!
//! kube's own client cannot use X.509 v1 certificates. It also leaves Nagle's algorithm on, which holds each
//! connection's first request back for 40 ms.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::dns::GaiResolver;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use rustls::crypto::aws_lc_rs;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};
use tower_http::decompression::DecompressionLayer;

use super::tls;
use super::transport_error::DnsError;

pub(super) fn build(config: &Config) -> Result<Client, kube::Error> {
    // It fails only if the program has already chosen a provider.
    let _ = aws_lc_rs::default_provider().install_default();

    let Some(proxy) = &config.proxy_url else {
        let tcp = HttpConnector::new_with_resolver(GaiResolver::new().map_err(DnsError));
        return build_over(config, for_tls(tcp));
    };

    // A proxy's name that does not resolve says nothing about the cluster, so that is not marked as a `DnsError`.
    let tcp = for_tls(HttpConnector::new());
    match proxy.scheme_str() {
        Some("http") => build_over(config, tunnel(proxy, tcp)),
        Some("https") => build_over(config, tunnel(proxy, tls::connector(config, tcp)?)),
        Some("socks5" | "socks5h") => build_over(config, SocksV5::new(proxy.clone(), tcp)),
        // The URL is not quoted, because it can hold a password.
        _ => Err(kube::Error::Service("a proxy's URL must start with http://, https:// or socks5://".into())),
    }
}

fn for_tls<Resolver>(mut tcp: HttpConnector<Resolver>) -> HttpConnector<Resolver> {
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp
}

fn tunnel<Connector>(proxy: &Uri, connector: Connector) -> Tunnel<Connector> {
    let tunnel = Tunnel::new(proxy.clone(), connector);
    match proxy_authorization(proxy) {
        Some(header) => tunnel.with_auth(header),
        None => tunnel,
    }
}

pub(super) fn proxy_authorization(proxy: &Uri) -> Option<HeaderValue> {
    let (user_info, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    let decoded: Vec<u8> = percent_decode_str(user_info).collect();
    HeaderValue::from_str(&format!("Basic {}", STANDARD.encode(decoded))).ok()
}

fn build_over<Connector>(config: &Config, connector: Connector) -> Result<Client, kube::Error>
where
    Connector: Service<Uri> + Clone + Send + Sync + 'static,
    Connector::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    Connector::Future: Send + 'static,
    Connector::Error: Into<BoxError>,
{
    let mut pool = hyper_util::client::legacy::Builder::new(TokioExecutor::new());
    let http = pool.pool_timer(TokioTimer::new()).build::<_, Body>(tls::connector(config, connector)?);

    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace.clone()))
}
