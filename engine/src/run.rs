//! What the parts of one run share: the cluster, the observer, the watches and the deadline.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::render::Outline;
use kube_unwind_plan::teardown::plan::Plan;
use kube_unwind_plan::util::duration;
use tokio::time::{Instant, sleep_until};

use crate::client::ApiClient;
use crate::client::watch::Watches;
use crate::error::{Result, RunError};
use crate::public::cluster::Cluster;
use crate::public::event::{Event, Observer};
use crate::sync::locked;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// What a timeout of zero means, as it does for kubectl.
const NO_LIMIT: Duration = Duration::from_secs(7 * 24 * 3600);
/// Past the deadline, the time that is left for reads and a diagnosis.
const OVERTIME: Duration = Duration::from_secs(15);

pub struct Run<'a> {
    pub cluster: &'a Cluster,
    pub api: &'a Arc<ApiClient>,
    pub watches: Watches,
    pub timeout: Duration,
    observer: &'a dyn Observer,
    deadline: Mutex<Instant>,
    warned: Mutex<HashSet<String>>,
    confirmed: Mutex<HashSet<ObjectRef>>,
}

impl<'a> Run<'a> {
    pub fn new(cluster: &'a Cluster, observer: &'a dyn Observer, timeout: Duration) -> Self {
        let timeout = if timeout.is_zero() { NO_LIMIT } else { timeout.min(NO_LIMIT) };
        let (api, deadline) = (&cluster.api, Mutex::new(Instant::now() + timeout));
        Self {
            cluster,
            api,
            watches: Watches::new(api),
            timeout,
            observer,
            deadline,
            warned: Mutex::default(),
            confirmed: Mutex::default(),
        }
    }

    pub fn emit(&self, event: Event) {
        self.observer.event(&event);
    }

    pub fn waiting(&self, object: &ObjectRef, reason: impl Into<String>) {
        self.emit(Event::Waiting { object: object.clone(), reason: reason.into() });
    }

    /// Says each thing once.
    pub fn warn(&self, message: impl Into<String>) {
        let message = message.into();
        if locked(&self.warned).insert(message.clone()) {
            self.emit(Event::Warning { message });
        }
    }

    pub fn show(&self, plan: &Plan, title: Option<String>) -> Outline {
        let outline = Outline::new(plan, title, &self.api.context, &self.api.server());
        locked(&self.warned).extend(plan.warnings.iter().cloned());
        self.emit(Event::Plan { plan: outline.clone() });
        outline
    }

    /// Shows a plan and asks, unless all that it deletes in its own right has been confirmed already.
    pub fn confirm(&self, plan: &Plan, title: Option<String>) -> Result<()> {
        let records = plan.releases.iter().map(kube_unwind_plan::store::record::head_of);
        let mut asked: Vec<_> = plan.roots().cloned().chain(records).collect();
        // A resumed run may have only descendants left, and must still ask once.
        if asked.is_empty() && locked(&self.confirmed).is_empty() {
            asked.extend(plan.nodes.iter().map(|node| node.object.id.clone()));
        }
        let is_covered = {
            let confirmed = locked(&self.confirmed);
            asked.iter().all(|id| confirmed.contains(id))
                && (!asked.is_empty() || !confirmed.is_empty() || plan.stays.is_empty())
        };
        if is_covered {
            return Ok(());
        }
        let (outline, began) = (self.show(plan, title), Instant::now());
        if !asked.is_empty() && !self.observer.confirm(&outline) {
            return Err(RunError::NotConfirmed);
        }
        locked(&self.confirmed).extend(asked);
        *locked(&self.deadline) += began.elapsed();
        Ok(())
    }

    pub fn deadline(&self) -> Instant {
        *locked(&self.deadline)
    }

    /// When the wait for an object ends. Its own timeout may outlast the run's, and then leaves time for the rest.
    pub fn limit(&self, began: Instant, own: Option<Duration>) -> Instant {
        let mut deadline = locked(&self.deadline);
        let Some(limit) = own.map(|own| began + own.min(NO_LIMIT)) else { return *deadline };
        if limit > *deadline {
            *deadline = limit + self.timeout.min(Duration::from_secs(60));
        }
        limit
    }

    pub fn stuck(&self, what: impl std::fmt::Display) -> RunError {
        RunError::Stuck {
            summary: format!("timed out after {}: {what}; the same command resumes", duration::show(self.timeout)),
            findings: Vec::new(),
        }
    }

    /// Every wait has its own end. This is for a server that stops answering.
    pub async fn bounded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let overdue = async {
            while Instant::now() < self.deadline() + OVERTIME {
                sleep_until(self.deadline() + OVERTIME).await;
            }
        };
        tokio::select! {
            biased;
            result = self.cluster.until_interrupted(work) => result,
            () = overdue => Err(self.stuck(format!("{} is not answering in time", self.api.server()))),
        }
    }
}
