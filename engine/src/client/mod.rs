//! The client of the API server.
//!
//! Everything above [`Transport`] takes its time from `tokio::time` and its random numbers from the [`ApiClient`].
//! So a test with its own transport, a paused clock and a fixed seed runs the same way each time.

mod access;
mod address;
mod bodies;
mod call;
pub mod connection;
mod credential_plugin;
mod discovery;
mod error;
mod events;
mod http_client;
mod kube_transport;
mod kubeconfig;
mod kuberc;
mod missing_uid;
pub mod objects;
pub mod observe;
mod offline;
mod past;
mod protobuf;
mod reads;
mod redaction;
mod retry;
#[cfg(test)]
pub mod scripted;
mod send;
mod status;
#[cfg(test)]
mod tests;
pub mod transport;
pub mod watch;
mod window;
pub mod write_gate;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use http::Uri;
use jiff::Timestamp;
use kube_unwind_plan::offline::Recording;
use kube_unwind_plan::snapshot::read::Access;
use tokio::sync::RwLock;
use tokio::time::Instant;

use self::call::{Call, JSON};
pub use self::error::ClientError;
use self::kube_transport::KubeTransport;
pub use self::redaction::redacted;
pub use self::status::{Rejection, Reply, Status};
use self::transport::Transport;
use crate::error::Result;
use crate::util::locked;

/// How many requests one step of a run sends at a time.
pub const IN_FLIGHT: usize = 32;
/// A run that only waits repeats its lists at this pace at most, which is five requests a second.
pub const PAUSE_PER_LIST: Duration = Duration::from_millis(200);
/// With a server that is near, a handshake for a further connection costs more than waiting for a free one.
const NEAR_READS_IN_FLIGHT: usize = 6;

/// What a client needs besides its transport.
pub struct ClientConfig {
    /// The server's URL, as it is shown to the user.
    pub server: String,
    pub default_namespace: String,
    pub impersonated_user: Option<String>,
    /// Decides the jitter and the random names. Clients of one cluster need different seeds, or they take each
    /// other's Leases for their own.
    pub seed: u64,
    /// The time of day at which the client is made.
    pub started_at: Timestamp,
}

pub struct ApiClient {
    pub config: ClientConfig,
    pub context: String,
    pub interrupted: tokio::sync::watch::Sender<bool>,
    transport: Arc<dyn Transport>,
    /// A snapshot that answers the planner's reads in place of the server.
    recording: Option<Recording>,
    /// How often the credentials have been renewed. It is locked for writing during a renewal, so requests wait.
    credential_renewals: RwLock<u32>,
    window: window::Window,
    /// How many replies were 429.
    pub throttlings: tokio::sync::watch::Sender<u64>,
    throttled_until: Mutex<Instant>,
    /// When a read last got its answer only after it had been retried for a while.
    read_recovered_at: Mutex<Option<Instant>>,
    has_answered: AtomicBool,
    is_near: AtomicBool,
    started: Instant,
    random: Mutex<Rng>,
    catalog: discovery::Cache,
    permissions: Mutex<HashMap<Access, bool>>,
}

impl ApiClient {
    /// A client of a real server. This may run a credential plugin, but it sends no request.
    pub async fn new(config: kube::Config, context: String) -> Result<Self> {
        let client_config = ClientConfig {
            server: without_user_info(&config.cluster_url),
            default_namespace: config.default_namespace.clone(),
            impersonated_user: config.auth_info.impersonate.clone(),
            seed: fastrand::u64(..),
            started_at: Timestamp::now(),
        };
        let transport = KubeTransport::new(config).await?;
        Ok(Self::with_transport(Arc::new(transport), client_config, context))
    }

    pub fn with_transport(transport: Arc<dyn Transport>, config: ClientConfig, context: String) -> Self {
        Self {
            random: Mutex::new(Rng::with_seed(config.seed)),
            config,
            context,
            interrupted: tokio::sync::watch::Sender::new(false),
            transport,
            recording: None,
            credential_renewals: RwLock::new(0),
            window: window::Window::new(IN_FLIGHT),
            throttlings: tokio::sync::watch::Sender::new(0),
            throttled_until: Mutex::new(Instant::now()),
            read_recovered_at: Mutex::default(),
            has_answered: AtomicBool::new(false),
            is_near: AtomicBool::new(false),
            started: Instant::now(),
            catalog: discovery::Cache::default(),
            permissions: Mutex::default(),
        }
    }

    pub fn server(&self) -> String {
        self.config.server.clone()
    }

    /// The time of day, for timestamps in objects. It advances with Tokio's clock, and stands still in a snapshot.
    pub fn timestamp(&self) -> Timestamp {
        if self.recording.is_some() { self.config.started_at } else { self.config.started_at + self.started.elapsed() }
    }

    /// A number for a name that no other run will choose.
    pub fn random_id(&self) -> u64 {
        locked(&self.random).u64(..)
    }

    /// How long to wait after some attempts have failed.
    pub fn backoff(&self, attempts: u32) -> Duration {
        retry::backoff(attempts, self.jitter())
    }

    /// A number from 0 up to 1.
    fn jitter(&self) -> f64 {
        locked(&self.random).f64()
    }

    fn reads_in_flight(&self) -> usize {
        if self.is_near.load(Ordering::Relaxed) { NEAR_READS_IN_FLIGHT } else { IN_FLIGHT }
    }
}

/// A URL can hold a user name and a password.
fn without_user_info(url: &Uri) -> String {
    let authority = url.authority().map_or("", |authority| authority.as_str());
    let host = authority.rsplit_once('@').map_or(authority, |(_, host)| host);
    format!("{}://{host}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'))
}
