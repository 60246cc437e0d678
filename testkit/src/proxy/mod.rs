//! A proxy in front of the API server that injects faults and latency, and counts what passes.

mod http;
mod relay;
mod tunnel;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

pub use self::tunnel::Tunnel;
use crate::api::Api;
use crate::lab::Lab;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Throttled,
    ServerError,
    /// The request takes effect, and the connection closes before the reply.
    LostReply,
    /// The request is never passed on, and never answered.
    Stall,
    /// A watch, or the next page of a list, is told that its version is too old.
    Expired,
    /// The token in use is rejected from now on.
    ExpiredCredential,
}

#[derive(Clone, Default)]
pub struct Schedule {
    pub seed: u64,
    /// Each fault, with the share of requests that get it.
    pub faults: Vec<(Fault, f64)>,
    pub latency: Duration,
    /// Lists are cut into pages of this many objects.
    pub page: Option<usize>,
    /// The reply to this write, counted from 1, is held back until the client disconnects.
    pub hold_write: Option<usize>,
}

#[derive(Default)]
struct State {
    schedule: Mutex<Schedule>,
    random: Mutex<fastrand::Rng>,
    revoked_tokens: Mutex<Vec<String>>,
    requests: AtomicUsize,
    writes: AtomicUsize,
    round_trips: AtomicUsize,
    is_holding: AtomicBool,
    is_closed: AtomicBool,
}

pub struct Proxy {
    state: Arc<State>,
    address: SocketAddr,
    /// The flag that sends unwind through this proxy.
    pub flag: String,
}

impl Proxy {
    pub fn start(lab: &Lab) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        let address = listener.local_addr().expect("it is bound");
        let state = Arc::new(State::default());

        let api = lab.api.clone();
        let shared = state.clone();
        std::thread::spawn(move || accept_connections(&listener, &api, &shared));

        let kubeconfig = lab.kubeconfig(&format!("http://{address}"), user_with_changing_token(lab));
        Self { state, address, flag: format!("--kubeconfig={kubeconfig}") }
    }

    /// Replaces the schedule, and resets the counts.
    pub fn set(&self, schedule: Schedule) {
        let state = &self.state;
        state.random.lock().unwrap().seed(schedule.seed);
        *state.schedule.lock().unwrap() = schedule;

        state.requests.store(0, Ordering::SeqCst);
        state.writes.store(0, Ordering::SeqCst);
        state.round_trips.store(0, Ordering::SeqCst);
        state.is_holding.store(false, Ordering::SeqCst);
    }

    /// Whether the write of [`Schedule::hold_write`] has arrived.
    pub fn is_holding(&self) -> bool {
        self.state.is_holding.load(Ordering::SeqCst)
    }

    pub fn requests(&self) -> usize {
        self.state.requests.load(Ordering::SeqCst)
    }

    pub fn writes(&self) -> usize {
        self.state.writes.load(Ordering::SeqCst)
    }

    /// The longest chain of requests in which each was sent after the reply to the one before.
    pub fn round_trips(&self) -> usize {
        self.state.round_trips.load(Ordering::SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.is_closed.store(true, Ordering::SeqCst);
        // This wakes the thread that accepts connections, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

fn accept_connections(listener: &TcpListener, api: &Api, state: &Arc<State>) {
    for connection in listener.incoming() {
        if state.is_closed.load(Ordering::SeqCst) {
            return;
        }
        let Ok(client) = connection else { continue };

        let api = api.clone();
        let state = state.clone();
        // An error only ends that connection. Clients are killed on purpose.
        std::thread::spawn(move || relay::serve(&api, &state, client));
    }
}

/// A kubeconfig user whose credential plugin gives a new token each time: the lab's, and the plugin's process ID.
fn user_with_changing_token(lab: &Lab) -> Value {
    const API_VERSION: &str = "client.authentication.k8s.io/v1";

    let token = format!("{}.%s", lab.api.token);
    let credential = json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": {"token": token}});
    let script = lab.folder().join(lab.write("credential.sh", format!("printf '{credential}' $$")));
    json!({"exec": {"apiVersion": API_VERSION, "command": "sh", "args": [script], "interactiveMode": "Never"}})
}
