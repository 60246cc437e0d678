//! Checks the real transport against listeners on the loopback interface.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use kube::Config;
use rcgen::generate_simple_self_signed;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoClientAuth, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig, ServerConnection};
use tokio::net::TcpSocket;

use crate::client::Call;
use crate::client::kube_transport::KubeTransport;
use crate::client::transport::{DnsError, Transport, TransportError, TransportErrorKind};

/// A TLS record with the fatal alert `handshake_failure`.
const HANDSHAKE_FAILURE: [u8; 7] = [21, 3, 3, 0, 2, 2, 40];

fn self_signed_certificate() -> Vec<u8> {
    generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap().cert.der().to_vec()
}

async fn failure_at(address: SocketAddr, trusted: Vec<u8>) -> TransportError {
    let mut config = Config::new(format!("https://{address}").parse().unwrap());
    config.root_cert = Some(vec![trusted]);
    let transport = KubeTransport::new(config).await.unwrap();
    transport.send(Call::get("/api").to_request().unwrap()).await.unwrap_err()
}

fn serve_once(serve: impl FnOnce(TcpStream) + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || serve(listener.accept().unwrap().0));
    address
}

/// Closing a socket that has unread data resets the connection, and the client might then miss the alert.
fn read_until_closed(mut socket: TcpStream) {
    io::copy(&mut socket, &mut io::sink()).ok();
}

struct TlsServer {
    address: SocketAddr,
    certificate: Vec<u8>,
}

fn serve_tls(verifier: Arc<dyn ClientCertVerifier>) -> TlsServer {
    let identity = generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![identity.cert.der().clone()], key.into())
        .unwrap();

    let address = serve_once(move |mut socket| {
        ServerConnection::new(Arc::new(config)).unwrap().complete_io(&mut socket).ok();
        read_until_closed(socket);
    });
    TlsServer { address, certificate: identity.cert.der().to_vec() }
}

#[tokio::test]
async fn a_port_without_a_listener_is_refused() {
    // The socket only reserves the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();

    let error = failure_at(socket.local_addr().unwrap(), self_signed_certificate()).await;

    assert_eq!(error.kind, TransportErrorKind::Refused, "{error}");
}

#[tokio::test]
async fn a_server_that_requires_a_client_certificate_is_alive() {
    let mut roots = RootCertStore::empty();
    roots.add(self_signed_certificate().into()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), Arc::new(default_provider()));
    let server = serve_tls(verifier.build().unwrap());

    let error = failure_at(server.address, server.certificate).await;

    // In TLS 1.3 the alert comes after the handshake, and hyper may report only that the connection has closed.
    assert!(matches!(error.kind, TransportErrorKind::Tls | TransportErrorKind::Other), "{error:?}");
}

#[tokio::test]
async fn an_untrusted_certificate_is_a_tls_failure() {
    let server = serve_tls(Arc::new(NoClientAuth));

    let error = failure_at(server.address, self_signed_certificate()).await;

    assert_eq!(error.kind, TransportErrorKind::Tls, "{error}");
}

#[tokio::test]
async fn an_alert_is_a_tls_failure() {
    let address = serve_once(|mut socket| {
        socket.write_all(&HANDSHAKE_FAILURE).unwrap();
        read_until_closed(socket);
    });

    let error = failure_at(address, self_signed_certificate()).await;

    assert_eq!(error.kind, TransportErrorKind::Tls, "{error}");
}

#[tokio::test]
async fn a_reset_is_another_failure() {
    let address = serve_once(|mut socket| socket.read_exact(&mut [0]).unwrap());

    let error = failure_at(address, self_signed_certificate()).await;

    assert_eq!(error.kind, TransportErrorKind::Other, "{error}");
}

#[test]
fn a_failure_of_the_resolver_is_found_inside_other_errors() {
    let resolver = DnsError(io::Error::other("no such name"));

    let error = TransportError::from(kube::Error::Service(io::Error::other(resolver).into()));

    assert_eq!(error, TransportError { kind: TransportErrorKind::Dns, detail: "no such name".into() });
}

#[test]
fn a_timeout_of_the_socket_is_a_timeout() {
    let error = TransportError::from(kube::Error::Service(io::Error::from(io::ErrorKind::TimedOut).into()));

    assert_eq!(error.kind, TransportErrorKind::Timeout);
}
