//! Builds the HTTP client, with or without a proxy.
//!
//! kube's own client cannot use X.509 v1 certificates. It also leaves Nagle's algorithm on, which holds each
//! connection's first request back for 40 ms.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::dns::GaiResolver;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::AuthInfo;
use kube::{Client, Config};
use kube_unwind_plan::util::json::Lookup;
use percent_encoding::percent_decode_str;
use rustls::crypto::aws_lc_rs;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde_json::Value;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};
use tower_http::decompression::DecompressionLayer;

use super::transport::DnsError;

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
        Some("https") => build_over(config, tunnel(proxy, tls_connector(config, tcp)?)),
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
    let http = pool.pool_timer(TokioTimer::new()).build::<_, Body>(tls_connector(config, connector)?);

    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace.clone()))
}

/// TLS with the client certificates that kubectl accepts.
fn tls_connector<Tcp>(config: &Config, tcp: Tcp) -> Result<HttpsConnector<Tcp>, kube::Error> {
    // rustls parses a client certificate only to compare it with its key, and cannot parse X.509 v1. The server checks
    // the certificate anyway. In every other case kube does the work, and reports what is wrong.
    let Some(identity) = identity(&config.auth_info).filter(is_unparsable) else {
        return config.rustls_https_connector_with_connector(tcp);
    };

    let mut anonymous = config.clone();
    anonymous.auth_info = AuthInfo::default();
    let mut tls = anonymous.rustls_client_config()?;
    tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));

    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = ServerName::try_from(name.clone()).map_err(|error| kube::Error::Service(error.into()))?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_http1().wrap_connector(tcp))
}

fn is_unparsable(identity: &CertifiedKey) -> bool {
    matches!(identity.keys_match(), Err(rustls::Error::InvalidCertificate(_)))
}

/// Returns `None` if the user has no certificate and key, or if they cannot be read.
fn identity(user: &AuthInfo) -> Option<CertifiedKey> {
    let user = serde_json::to_value(user).ok()?;
    let certificates = read_pem(&user, "/client-certificate")?;
    let key = read_pem(&user, "/client-key")?;

    let chain = CertificateDer::pem_slice_iter(&certificates).collect::<Result<_, _>>().ok()?;
    let key = any_supported_type(&PrivateKeyDer::from_pem_slice(&key).ok()?).ok()?;
    Some(CertifiedKey::new(chain, key))
}

/// A kubeconfig has either the data in base64, or the path of a file.
fn read_pem(user: &Value, field: &str) -> Option<Vec<u8>> {
    match user.text(&format!("{field}-data")) {
        Some(data) => STANDARD.decode(data).ok(),
        None => std::fs::read(user.text(field)?).ok(),
    }
}
