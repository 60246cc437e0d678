//! The transport between one client and the server, with latency and faults.

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use http::{Method, Request, Response};
use jiff::Timestamp;
use kube_unwind::Cluster;
use kube_unwind::simulation::{BodyStream, ClientConfig, ClientError, Transport, TransportError, TransportErrorKind};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};

use super::faults::{Effect, Faults, WatchFault};
use super::stage::Stage;
use crate::scenario::Calls;
use crate::trace::{Address, Answer, Call, Verb};

/// The longest time that a request or a reply travels.
const MAX_LATENCY_MS: u64 = 20;

pub struct Client {
    pub cluster: Cluster,
    network: Arc<Network>,
}

impl Client {
    pub fn calls(&self) -> Vec<Call> {
        self.network.calls.lock().expect("a panic ends the scenario").clone()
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

    let network = Arc::new(Network { stage: stage.clone(), calls: Mutex::default() });
    Client { cluster: kube_unwind::simulation::cluster(network.clone(), config), network }
}

struct Network {
    stage: Arc<Stage>,
    calls: Mutex<Vec<Call>>,
}

impl Network {
    fn latency(&self) -> Duration {
        Duration::from_millis(1 + self.stage.random() % MAX_LATENCY_MS)
    }

    async fn travel(&self) {
        sleep(self.latency()).await;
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
        let sent = Instant::now();
        let response = match self.arrive(&request).await {
            None => Ok(self.stage.server.handle(&request)),
            Some(Effect::Reject(code)) => Ok(rejection(code)),
            Some(Effect::BreakConnection) => Err(broken_connection()),
            Some(Effect::LoseReply) => {
                self.stage.server.handle(&request);
                Err(broken_connection())
            }
        };

        let answer = match response.as_ref().map(|response| response.status().as_u16()) {
            Ok(403) => Answer::Forbidden,
            Ok(429 | 500..) | Err(_) => Answer::Failed,
            Ok(_) => Answer::Served,
        };
        let answered = self.stage.now();
        let returned = answered.at + self.latency();
        let call = Call { verb: verb(&request), address: Address::of(request.uri()), sent, answered, returned, answer };
        self.calls.lock().expect("a panic ends the scenario").push(call);

        sleep_until(returned).await;
        response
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

fn verb(request: &Request<Bytes>) -> Verb {
    match *request.method() {
        Method::GET => Verb::Read,
        Method::DELETE => Verb::Delete,
        // These only ask who the caller is, and what it may do.
        _ if request.uri().path().contains("/selfsubject") => Verb::Read,
        _ => Verb::OtherWrite,
    }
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
