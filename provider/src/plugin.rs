//! The plugin handshake, and gRPC on loopback.

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

use crate::protocol::{ChangeRequest, Empty, StateResponse, WithValue};
use crate::provider::{self, Provider};
use crate::{schema, tls};

const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
const BY_HAND: &str =
    "This is a plugin, which Terraform or OpenTofu starts with TLS on. It is not meant to be run by hand.";
/// Lets the reply to `Shutdown` reach Terraform before the process ends.
const LAST_REPLY: Duration = Duration::from_millis(20);

type Response = http::Response<tonic::body::Body>;

/// What all connections share.
struct Plugin {
    provider: Provider,
    acceptor: TlsAcceptor,
    shutdown: Notify,
}

pub async fn serve() -> Result<(), Box<dyn Error>> {
    let server = tls::server(&client_certificate().ok_or(BY_HAND)?)?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("1|6|tcp|{}|grpc|{}", listener.local_addr()?, STANDARD_NO_PAD.encode(server.certificate));

    let plugin = Arc::new(Plugin { provider: Provider::new(), acceptor: server.acceptor, shutdown: Notify::new() });
    loop {
        let stream = tokio::select! {
            accepted = listener.accept() => accepted?.0,
            // Ctrl-C reaches the whole process group. Terraform then asks us to stop, and needs the answer.
            _ = tokio::signal::ctrl_c() => continue,
            () = plugin.shutdown.notified() => break,
        };
        tokio::spawn(serve_connection(plugin.clone(), stream));
    }

    tokio::time::sleep(LAST_REPLY).await;
    Ok(())
}

/// Terraform's certificate in PEM, or `None` if Terraform did not start this process with TLS on.
fn client_certificate() -> Option<String> {
    if std::env::var("TF_PLUGIN_MAGIC_COOKIE").ok()? != MAGIC_COOKIE {
        return None;
    }
    std::env::var("PLUGIN_CLIENT_CERT").ok()
}

async fn serve_connection(plugin: Arc<Plugin>, stream: TcpStream) {
    let Ok(stream) = plugin.acceptor.accept(stream).await else { return };

    let service = hyper::service::service_fn(|request| route(plugin.clone(), request));
    let _ = http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await;

    // Only Terraform gets this far, and it disconnects only when it is done or has been killed.
    plugin.provider.stop();
    plugin.shutdown.notify_one();
}

async fn route(plugin: Arc<Plugin>, request: http::Request<Incoming>) -> Result<Response, Infallible> {
    let provider = &plugin.provider;
    let path = request.uri().path().to_owned();

    let response = match path.strip_prefix("/tfplugin6.Provider/").unwrap_or(&path) {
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
        // Terraform closes a connection that has had no open call for 30 minutes, and that would end this process.
        "/plugin.GRPCStdio/StreamStdio" => std::future::pending().await,
        "/plugin.GRPCController/Shutdown" => {
            plugin.shutdown.notify_one();
            unary(request, |_: Empty| async { Empty {} }).await
        }
        _ => tonic::Status::unimplemented("this provider has one resource and nothing else").into_http(),
    };
    Ok(response)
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
