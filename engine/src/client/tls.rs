//! TLS with the client certificates that kubectl accepts.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use kube::Config;
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use kube_unwind_plan::util::json::Lookup;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde_json::Value;

pub(super) fn connector<Tcp>(config: &Config, tcp: Tcp) -> Result<HttpsConnector<Tcp>, kube::Error> {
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
