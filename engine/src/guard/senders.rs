//! Tells the API server from whoever else sends an admission request.
//!
//! The API server gives a webhook no credentials, and a request says whose it is. So a made-up one could have the guard
//! delete in anybody's name. The webhook's path is a secret, but too many may read that. So the guard also sends the API
//! server probes: dry runs that have a random name, and that the webhook is called for. Whoever brings one is the API server.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::CONFIG_MAP;
use kube_unwind_plan::util::digest::digest;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::shared::Shared;
use crate::client::objects::Address;
use crate::util::locked;

pub const PROBE_LABEL: &str = "unwind.dev/probe";
/// The reason with which any replica denies a probe.
pub const REACHED: &str = "GuardReached";

/// An address may pass to another pod.
const KNOWN_FOR: Duration = Duration::from_secs(60);
/// There may be several API servers and replicas. Probes that overlap need connections of their own, and so spread.
const AT_ONCE: usize = 8;
const OVERLAP: Duration = Duration::from_millis(50);
const ROUNDS: usize = 4;
const SLOWEST_PROBE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sender {
    /// With HTTP/2, an API server sends all its requests on one connection. It uses that for a webhook on its own host.
    Connection(SocketAddr),
    Host(IpAddr),
}

impl Sender {
    pub fn host(self) -> IpAddr {
        match self {
            Self::Connection(address) => address.ip(),
            Self::Host(host) => host,
        }
    }
}

pub struct Senders {
    shared: Arc<Shared>,
    /// The names of the probes that are on their way.
    awaited: Mutex<BTreeSet<String>>,
    known: Mutex<BTreeMap<Sender, Instant>>,
    probing: tokio::sync::Mutex<()>,
}

/// A value that nobody can guess.
pub fn secret_word() -> String {
    let mut bytes = [0; 32];
    rustls::crypto::aws_lc_rs::default_provider()
        .secure_random
        .fill(&mut bytes)
        .expect("the system has random numbers");
    digest(&bytes)
}

impl Senders {
    pub fn new(shared: &Arc<Shared>) -> Self {
        Self {
            shared: shared.clone(),
            awaited: Mutex::default(),
            known: Mutex::default(),
            probing: tokio::sync::Mutex::default(),
        }
    }

    pub async fn receive_probe(&self, name: &str, sender: Sender) {
        if locked(&self.awaited).remove(name) {
            let mut known = locked(&self.known);
            known.retain(|_, proven| proven.elapsed() < KNOWN_FOR);
            known.insert(sender, Instant::now());
        }
        sleep(OVERLAP).await;
    }

    /// Returns whether the API server has reached any replica.
    pub async fn probe(&self) -> bool {
        let id = ObjectRef::new(CONFIG_MAP, self.shared.namespace(), &format!("unwind.probe.{}", secret_word()));
        let body = json!({"metadata": {"name": id.name, "labels": {PROBE_LABEL: "true"}}});
        locked(&self.awaited).insert(id.name.to_string());
        let reply = timeout(SLOWEST_PROBE, self.shared.cluster.api.create(&Address::built_in(&id), &body, true)).await;
        locked(&self.awaited).remove(&*id.name);
        matches!(reply, Ok(Ok(reply)) if reply.json()["reason"] == REACHED)
    }

    pub async fn is_api_server(&self, sender: Sender) -> bool {
        let is_known = || locked(&self.known).get(&sender).is_some_and(|proven| proven.elapsed() < KNOWN_FOR);
        for _ in 0..ROUNDS {
            if is_known() {
                return true;
            }
            let _one_round_at_a_time = self.probing.lock().await;
            if !is_known() {
                join_all((0..AT_ONCE).map(|_| self.probe())).await;
            }
        }
        is_known()
    }
}
