//! What the guard's tasks share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube_unwind_plan::guard::Needs;
use kube_unwind_plan::k8s::identity::{Name, ObjectRef, Uid};
use kube_unwind_plan::k8s::object::LiveObject;
use kube_unwind_plan::model::error::Result as Planned;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::snapshot::Snapshot;
use kube_unwind_plan::snapshot::view::View;
use kube_unwind_plan::store::bin::Binned;
use kube_unwind_plan::store::promise::StoredPromise;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::settings::Guard;
use crate::client::Rejection;
use crate::client::observe::Reads;
use crate::cluster::Cluster;
use crate::error::{Cause, Error, ErrorKind, Result, RunError};
use crate::event::Event;
use crate::util::locked;

const HEALTHY_FOR: Duration = Duration::from_secs(30);
const LONGEST_LAG: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum GuardError {
    #[error("cannot listen on {address}: {source}")]
    CannotListen { address: SocketAddr, source: io::Error },
    #[error("the webhook's URL must be https://HOST[:PORT]")]
    BadUrl,
    #[error("the namespace {0} does not exist, or cannot be read; the guard keeps its state there")]
    NoNamespace(String),
    #[error("cannot write {object}: {rejection}")]
    CannotWrite { object: ObjectRef, rejection: Rejection },
    #[error("the webhook's certificate cannot be used: {0}")]
    Certificate(String),
    #[error("a request was allowed, because nothing shows that its sender {0} is the API server")]
    UnknownSender(IpAddr),
    #[error(
        "the deletion of {object} was not put off, because a dry run in its requester's name is rejected: {rejection}"
    )]
    DryRunRejected { object: ObjectRef, rejection: Rejection },
    #[error("a request about {0} was allowed, because the API server answers the guard too slowly")]
    TooSlow(ObjectRef),
    #[error("its backup is larger than the whole bin")]
    TooLargeForBin,
}

impl Cause for GuardError {
    fn code(&self) -> &'static str {
        match self {
            Self::CannotListen { .. } => "cannot-listen",
            Self::BadUrl => "bad-url",
            _ => "guard-failed",
        }
    }

    fn kind(&self) -> ErrorKind {
        if matches!(self, Self::BadUrl) { ErrorKind::Input } else { ErrorKind::Failed }
    }
}

/// The cluster as the watches show it.
#[derive(Default)]
pub struct Picture {
    pub needs: Needs,
    pub promises: Vec<StoredPromise>,
    pub bin: Vec<Binned>,
    /// The volumes whose holds have an end.
    pub held: Vec<LiveObject>,
    /// The `resourceVersion` of the Secret with the certificate.
    pub certificate: Option<Name>,
}

#[derive(Default)]
pub struct Health {
    /// The latest survey could read every guarded kind.
    pub is_current: bool,
    /// When the API server last called the webhook for a probe.
    pub reached_at: Option<Instant>,
    counts: BTreeMap<&'static str, u64>,
}

pub struct Shared {
    pub cluster: Cluster,
    pub settings: Guard,
    /// `None` until the cluster has been read.
    pub picture: watch::Sender<Option<Arc<Picture>>>,
    pub health: Mutex<Health>,
    /// The names of the objects that this replica has made a promise for, and when. The picture may not have those yet.
    pub just_promised: Mutex<BTreeMap<Name, Instant>>,
    /// A task cannot borrow the observer.
    pub events: mpsc::UnboundedSender<Event>,
}

impl Shared {
    pub fn namespace(&self) -> &str {
        self.cluster.namespace()
    }

    pub fn picture(&self) -> Option<Arc<Picture>> {
        self.picture.borrow().clone()
    }

    /// The names of the objects that have an open promise.
    pub fn promised(&self, picture: &Picture) -> BTreeSet<Name> {
        let mut recent = locked(&self.just_promised);
        recent.retain(|_, made| made.elapsed() < LONGEST_LAG);
        let open = picture.promises.iter().map(|stored| &stored.promise).filter(|promise| promise.lapsed.is_none());
        open.map(|promise| &promise.object.name).chain(recent.keys()).cloned().collect()
    }

    /// Answers a question from new reads. The watches keep the catalog current, so it needs no discovery.
    pub async fn ask<T: Send>(&self, question: impl Fn(&View) -> Planned<T> + Sync) -> Result<T> {
        let api = &self.cluster.api;
        api.answer(&mut Reads::new(Snapshot::new(api.known_catalog().await?)), question).await
    }

    pub fn count(&self, outcome: &'static str) {
        *locked(&self.health).counts.entry(outcome).or_default() += 1;
    }

    /// Unlike other warnings, this is reported each time that it happens.
    pub fn report_error(&self, error: RunError) {
        let wording = &self.cluster.wording;
        let warning = Warning::GuardPassFailed { cause: Error::worded(error, wording).to_string() };
        self.count("Error");
        let _has_ended = self.events.send(Event::warning(&warning, wording));
    }

    /// Says what the guard has done: in its output, its metrics and an Event.
    pub async fn announce(&self, object: &ObjectRef, uid: &Uid, severity: &str, reason: &'static str, message: &str) {
        self.count(reason);
        let _has_ended =
            self.events.send(Event::Guarded { object: object.clone(), uid: uid.to_string(), message: message.into() });
        if let Ok(Some(address)) = self.cluster.api.address(object).await {
            self.cluster.api.create_event(&address, uid, severity, reason, message).await;
        }
    }

    /// Why it is not healthy.
    pub fn trouble(&self) -> Option<&'static str> {
        let health = locked(&self.health);
        if !health.is_current {
            return Some("the cluster has not been read, or a guarded kind cannot be");
        }
        let is_reached = health.reached_at.is_some_and(|reached| reached.elapsed() < HEALTHY_FOR);
        (self.settings.listen.is_some() && !is_reached).then_some("the API server does not reach the webhook")
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> String {
        let picture = self.picture().unwrap_or_default();
        let gauges = [
            ("healthy", usize::from(self.trouble().is_none())),
            ("promises", picture.promises.iter().filter(|stored| stored.promise.lapsed.is_none()).count()),
            ("bin_bytes", picture.bin.iter().map(|binned| binned.bytes).sum()),
            ("held_volumes", picture.held.len()),
        ];
        let mut text = String::new();
        for (name, value) in gauges {
            let _ = writeln!(text, "# TYPE unwind_guard_{name} gauge\nunwind_guard_{name} {value}");
        }
        text += "# TYPE unwind_guard_outcomes_total counter\n";
        for (outcome, count) in &locked(&self.health).counts {
            let _ = writeln!(text, "unwind_guard_outcomes_total{{outcome=\"{outcome}\"}} {count}");
        }
        text
    }
}
