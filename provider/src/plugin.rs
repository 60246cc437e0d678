//! The plugin handshake, and gRPC on loopback or on a Unix socket.

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

use crate::protocol::{ChangeRequest, Empty, ImportRequest, StateResponse, WithValue};
use crate::provider::{self, Provider};
use crate::{schema, state, tls};

const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
const BY_HAND: &str = "This is a plugin, which Terraform or OpenTofu starts. It is not meant to be run by hand.";
/// Lets the reply to `Shutdown` reach Terraform before the process ends.
const LAST_REPLY: Duration = Duration::from_millis(20);

type Response = http::Response<tonic::body::Body>;

/// What all connections share.
struct Plugin {
    provider: Provider,
    shutdown: Notify,
}

pub async fn serve() -> Result<(), Box<dyn Error>> {
    if std::env::var("TF_PLUGIN_MAGIC_COOKIE").as_deref() != Ok(MAGIC_COOKIE) {
        return Err(BY_HAND.into());
    }
    let plugin = Arc::new(Plugin { provider: Provider::new(), shutdown: Notify::new() });

    // Terraform sends no certificate if `TF_DISABLE_PLUGIN_TLS` is set.
    let listening = async {
        match std::env::var("PLUGIN_CLIENT_CERT") {
            Ok(certificate) => listen_with_tls(&plugin, &certificate).await,
            Err(_) => listen_without_tls(&plugin).await,
        }
    };
    tokio::pin!(listening);
    loop {
        tokio::select! {
            biased;
            // Ctrl-C reaches the whole process group. Terraform then asks us to stop, and needs the answer.
            _ = tokio::signal::ctrl_c() => {}
            () = plugin.shutdown.notified() => break,
            result = &mut listening => return result,
        }
    }

    tokio::time::sleep(LAST_REPLY).await;
    Ok(())
}

async fn listen_with_tls(plugin: &Arc<Plugin>, client_certificate: &str) -> Result<(), Box<dyn Error>> {
    let server = tls::server(client_certificate)?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("1|6|tcp|{}|grpc|{}", listener.local_addr()?, STANDARD_NO_PAD.encode(server.certificate));

    loop {
        let (stream, _) = listener.accept().await?;
        tokio::spawn(serve_tls_connection(plugin.clone(), server.acceptor.clone(), stream));
    }
}

/// Any user of the machine could reach a port, and then use the provider's credentials. Only our own user can enter
/// the socket's folder.
#[cfg(unix)]
async fn listen_without_tls(plugin: &Arc<Plugin>) -> Result<(), Box<dyn Error>> {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use tokio::net::UnixListener;

    let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
    let path = folder.path().join("plugin");
    let listener = UnixListener::bind(&path)?;
    println!("1|6|unix|{}|grpc|", path.display());

    loop {
        let (stream, _) = listener.accept().await?;
        tokio::spawn(serve_connection(plugin.clone(), stream));
    }
}

#[cfg(not(unix))]
async fn listen_without_tls(_: &Arc<Plugin>) -> Result<(), Box<dyn Error>> {
    Err("On this system the provider needs TLS; unset TF_DISABLE_PLUGIN_TLS.".into())
}

async fn serve_tls_connection(plugin: Arc<Plugin>, acceptor: TlsAcceptor, stream: TcpStream) {
    if let Ok(stream) = acceptor.accept(stream).await {
        serve_connection(plugin, stream).await;
    }
}

async fn serve_connection(plugin: Arc<Plugin>, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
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
        "UpgradeResourceState" => unary(request, |call| async move { state::upgrade(&call) }).await,
        "ConfigureProvider" => unary(request, |call| async move { provider.configure(&call) }).await,
        "ReadResource" => {
            unary(request, |call: WithValue| async { StateResponse { state: call.value, diagnostics: Vec::new() } })
                .await
        }
        "PlanResourceChange" => unary(request, |call: ChangeRequest| async move { provider.plan(&call).await }).await,
        "ApplyResourceChange" => unary(request, |call: ChangeRequest| async move { provider.apply(&call).await }).await,
        "ImportResourceState" => {
            unary(request, |call: ImportRequest| async move { provider.import(&call).await }).await
        }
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
