//! The transport between one client and the server, with latency and faults.

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use http::{Method, Request, Response, StatusCode};
use jiff::Timestamp;
use kube_unwind::Cluster;
use kube_unwind::simulation::{BodyStream, ClientConfig, ClientError, Transport, TransportError, TransportErrorKind};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::faults::{Effect, Faults, WatchFault};
use super::stage::Stage;
use crate::scenario::Calls;
use crate::trace::{Address, Timed};

/// The longest time that a request or a reply travels.
const MAX_LATENCY_MS: u64 = 20;

pub struct Client {
    pub cluster: Cluster,
    network: Arc<Network>,
}

impl Client {
    pub fn reads(&self) -> Vec<Timed<Address>> {
        self.network.reads.lock().expect("a panic ends the scenario").clone()
    }
}

pub fn connect(stage: &Arc<Stage>, namespace: &str) -> Client {
    let config = ClientConfig {
        server: "https://simulation.invalid".into(),
        default_namespace: namespace.into(),
        impersonated_user: None,
        seed: stage.random(),
        started_at: Timestamp::UNIX_EPOCH + stage.created.elapsed(),
    };

    let network = Arc::new(Network { stage: stage.clone(), reads: Mutex::default() });
    Client { cluster: kube_unwind::simulation::cluster(network.clone(), config), network }
}

struct Network {
    stage: Arc<Stage>,
    reads: Mutex<Vec<Timed<Address>>>,
}

impl Network {
    async fn travel(&self) {
        sleep(Duration::from_millis(1 + self.stage.random() % MAX_LATENCY_MS)).await;
    }

    /// Carries a request to the server, and returns the fault that it meets.
    async fn arrive(&self, request: &Request<Bytes>) -> Option<Effect> {
        self.travel().await;
        self.stage.before_request(request.method());

        let calls = if request.method() == Method::GET { Calls::Reads } else { Calls::Writes };
        let resource = Address::of(request.uri()).map(|address| address.resource);
        self.stage.with_faults(|faults| faults.effect_on(calls, resource.as_deref()))
    }

    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>, TransportError> {
        let response = match self.arrive(&request).await {
            None => self.stage.server.handle(&request),
            Some(Effect::Reject(code)) => rejection(code),
            Some(Effect::BreakConnection) => return Err(broken_connection()),
            Some(Effect::LoseReply) => {
                self.stage.server.handle(&request);
                return Err(broken_connection());
            }
        };
        let answered = self.stage.now();
        self.travel().await;

        let is_answer = response.status().is_success() || response.status() == StatusCode::NOT_FOUND;
        if is_read(&request)
            && is_answer
            && let Some(address) = Address::of(request.uri())
        {
            self.reads.lock().expect("a panic ends the scenario").push(Timed { moment: answered, what: address });
        }
        Ok(response)
    }

    async fn watch(&self, request: Request<Bytes>) -> Result<Response<BodyStream>, TransportError> {
        let response = match self.arrive(&request).await {
            None => self.stage.server.watch(&request),
            Some(Effect::Reject(code)) => rejection(code).map(|body| stream::iter([body]).boxed()),
            Some(Effect::BreakConnection | Effect::LoseReply) => return Err(broken_connection()),
        };
        self.travel().await;

        let fault = self.stage.with_faults(Faults::next_watch_fault);
        Ok(response.map(|events| until_fault(events, fault)))
    }
}

impl Transport for Network {
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, TransportError>> {
        Box::pin(self.exchange(request))
    }

    fn open(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<BodyStream>, TransportError>> {
        Box::pin(self.watch(request))
    }

    fn has_renewable_credentials(&self) -> bool {
        false
    }

    fn renew_credentials(&self) -> BoxFuture<'_, Result<(), ClientError>> {
        Box::pin(async { Ok(()) })
    }
}

/// A list of one item only finds the version at which a watch can start.
fn is_read(request: &Request<Bytes>) -> bool {
    request.method() == Method::GET && request.uri().query() != Some("limit=1")
}

/// Delivers the events of a watch until a fault ends it or silences it.
fn until_fault(events: BoxStream<'static, Bytes>, fault: oneshot::Receiver<WatchFault>) -> BodyStream {
    let pieces = stream::unfold(events.take_until(fault), |mut events| async move {
        if let Some(piece) = events.next().await {
            return Some((Ok(piece), events));
        }
        match events.take_result()?.ok()? {
            WatchFault::Dropped => Some((Err(broken_connection()), events)),
            WatchFault::Silent => pending().await,
        }
    });
    pieces.boxed()
}

fn broken_connection() -> TransportError {
    TransportError { kind: TransportErrorKind::Other, detail: "connection reset by a simulated fault".into() }
}

fn rejection(code: u16) -> Response<Bytes> {
    let reason = match code {
        403 => "Forbidden",
        429 => "TooManyRequests",
        _ => "InternalError",
    };
    let message = format!("simulated fault: {reason}");
    let status = json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message});

    let mut head = Response::builder().status(code);
    if code == 429 {
        head = head.header("Retry-After", 1);
    }
    head.body(status.to_string().into()).expect("the head is valid")
}
