//! The plugin handshake, and gRPC over mutual TLS on loopback.

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

use crate::protocol::{ChangeRequest, Empty, StateResponse, WithValue};
use crate::provider::{self, Provider};
use crate::schema;

const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
const BY_HAND: &str =
    "This is a plugin, which Terraform or OpenTofu starts with TLS on. It is not meant to be run by hand.";

type Response = http::Response<tonic::body::Body>;

pub async fn serve() -> Result<(), Box<dyn Error>> {
    let is_launched = std::env::var("TF_PLUGIN_MAGIC_COOKIE").is_ok_and(|cookie| cookie == MAGIC_COOKIE);
    let client = std::env::var("PLUGIN_CLIENT_CERT").ok().filter(|_| is_launched).ok_or(BY_HAND)?;
    let (acceptor, certificate) = tls(CertificateDer::from_pem_slice(client.as_bytes())?)?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("1|6|tcp|{}|grpc|{}", listener.local_addr()?, STANDARD_NO_PAD.encode(certificate));
    let (provider, shutdown) = (Arc::new(Provider::new()), Arc::new(Notify::new()));
    loop {
        let stream = tokio::select! {
            accepted = listener.accept() => accepted?.0,
            // Ctrl-C reaches the whole process group. Terraform then asks us to stop, and needs the answer.
            _ = tokio::signal::ctrl_c() => continue,
            () = shutdown.notified() => break,
        };
        let (acceptor, provider, shutdown) = (acceptor.clone(), provider.clone(), shutdown.clone());
        tokio::spawn(async move {
            let Ok(stream) = acceptor.accept(stream).await else { return };
            let service = hyper::service::service_fn(|request| route(provider.clone(), shutdown.clone(), request));
            _ = hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(stream), service)
                .await;
            // Only Terraform gets this far, and it hangs up only when it is done or has been killed.
            provider.stop();
            shutdown.notify_one();
        });
    }
    tokio::time::sleep(Duration::from_millis(20)).await;
    Ok(())
}

async fn route(
    provider: Arc<Provider>,
    shutdown: Arc<Notify>,
    request: http::Request<Incoming>,
) -> Result<Response, Infallible> {
    let (provider, path) = (&*provider, request.uri().path().to_owned());
    Ok(match path.strip_prefix("/tfplugin6.Provider/").unwrap_or(&path) {
        "GetProviderSchema" => unary(request, |_: Empty| async { schema::all() }).await,
        "ValidateProviderConfig" | "GetFunctions" | "GetResourceIdentitySchemas" => {
            unary(request, |_: Empty| async { Empty {} }).await
        }
        "ValidateResourceConfig" => unary(request, |call| async move { provider::validate(&call) }).await,
        "UpgradeResourceState" => unary(request, |call| async move { provider::upgrade(&call) }).await,
        "ConfigureProvider" => unary(request, |call| async move { provider.configure(&call) }).await,
        "ReadResource" => {
            unary(request, |call: WithValue| async { StateResponse { state: call.value, diagnostics: Vec::new() } })
                .await
        }
        "PlanResourceChange" => unary(request, |call: ChangeRequest| async move { provider.plan(&call).await }).await,
        "ApplyResourceChange" => unary(request, |call: ChangeRequest| async move { provider.apply(&call).await }).await,
        "StopProvider" => {
            provider.stop();
            unary(request, |_: Empty| async { Empty {} }).await
        }
        "/plugin.GRPCController/Shutdown" => {
            shutdown.notify_one();
            unary(request, |_: Empty| async { Empty {} }).await
        }
        _ => tonic::Status::unimplemented("this provider has one resource and nothing else").into_http(),
    })
}

async fn unary<Call, Reply, Answer>(request: http::Request<Incoming>, answer: impl Fn(Call) -> Answer) -> Response
where
    Call: prost::Message + Default + 'static,
    Reply: prost::Message + 'static,
    Answer: Future<Output = Reply>,
{
    let service = tower::service_fn(|call: tonic::Request<Call>| {
        let reply = answer(call.into_inner());
        async { Ok(tonic::Response::new(reply.await)) }
    });
    tonic::server::Grpc::new(tonic_prost::ProstCodec::default()).unary(service, request).await
}

fn tls(client: CertificateDer<'static>) -> Result<(TlsAcceptor, CertificateDer<'static>), Box<dyn Error>> {
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let crypto = Arc::new(aws_lc_rs::default_provider());
    let verifier = Pinned { client, algorithms: crypto.signature_verification_algorithms };
    let mut config = ServerConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(Arc::new(verifier))
        .with_single_cert(
            vec![own.cert.der().clone()],
            PrivatePkcs8KeyDer::from(own.signing_key.serialize_der()).into(),
        )?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok((TlsAcceptor::from(Arc::new(config)), own.cert.der().clone()))
}

/// Terraform's certificate is its own authority, which path validation rejects. So exactly that one is accepted.
#[derive(Debug)]
struct Pinned {
    client: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verified<T> = Result<T, rustls::Error>;

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Verified<ClientCertVerified> {
        if *presented == self.client {
            Ok(ClientCertVerified::assertion())
        } else {
            Err(CertificateError::UnknownIssuer.into())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        by: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls12_signature(message, by, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        by: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls13_signature(message, by, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
