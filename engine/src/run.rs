//! What the parts of one run share: the cluster, the observer, the watches and the deadline.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::render::{self, Outline, PlanHeader};
use kube_unwind_plan::store::record;
use kube_unwind_plan::teardown::plan::Plan;
use kube_unwind_plan::util::duration;
use tokio::time::{Instant, sleep_until};

use crate::client::ApiClient;
use crate::client::watch::Watches;
use crate::error::{Result, RunError};
use crate::public;
use crate::public::cluster::Cluster;
use crate::public::event::{Event, Observer};
use crate::sync::locked;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// What a timeout of zero means, as it does for kubectl.
const NO_LIMIT: Duration = Duration::from_secs(7 * 24 * 3600);
/// Past the deadline, the time that is left for reads and a diagnosis.
const OVERTIME: Duration = Duration::from_secs(15);
/// The most time that is left for the rest of a run, after an object whose own timeout is longer than the run's.
const TIME_FOR_THE_REST: Duration = Duration::from_secs(60);

pub struct Run<'a> {
    pub cluster: &'a Cluster,
    pub api: &'a Arc<ApiClient>,
    pub watches: Watches,
    pub timeout: Duration,
    observer: &'a dyn Observer,
    deadline: Mutex<Instant>,
    shown_warnings: Mutex<HashSet<String>>,
    confirmed: Mutex<HashSet<ObjectRef>>,
}

impl<'a> Run<'a> {
    pub fn new(cluster: &'a Cluster, observer: &'a dyn Observer, timeout: Duration) -> Self {
        let timeout = if timeout.is_zero() { NO_LIMIT } else { timeout.min(NO_LIMIT) };
        Self {
            cluster,
            api: &cluster.api,
            watches: Watches::new(&cluster.api),
            timeout,
            observer,
            deadline: Mutex::new(Instant::now() + timeout),
            shown_warnings: Mutex::default(),
            confirmed: Mutex::default(),
        }
    }

    pub fn emit(&self, event: Event) {
        self.observer.event(&event);
    }

    pub fn waiting(&self, object: &ObjectRef, reason: impl Into<String>) {
        self.emit(Event::Waiting { object: object.into(), reason: reason.into() });
    }

    /// Gives each warning once, however many plans repeat it.
    pub fn warn(&self, warning: Warning) {
        if self.mark_shown(&warning) {
            self.emit(Event::warning(&warning, &self.cluster.wording));
        }
    }

    /// Returns whether the user has not seen this warning before.
    fn mark_shown(&self, warning: &Warning) -> bool {
        locked(&self.shown_warnings).insert(render::warning::warning(warning, &self.cluster.wording))
    }

    pub fn show(&self, plan: &Plan, title: Option<String>) -> public::plan::Plan {
        for warning in &plan.warnings {
            self.mark_shown(warning);
        }
        let header = PlanHeader { title, context: self.api.context.clone(), server: self.api.server() };
        let shown = public::plan::Plan::from(Outline::new(plan, header, &self.cluster.wording));
        self.emit(Event::Plan { plan: shown.clone() });
        shown
    }

    /// Shows a plan and asks, unless all that it deletes in its own right has been confirmed already.
    pub fn confirm(&self, plan: &Plan, title: Option<String>) -> Result<()> {
        let is_first = locked(&self.confirmed).is_empty();
        let mut asked: Vec<ObjectRef> = plan.roots().cloned().collect();
        asked.extend(plan.releases.deleted.iter().map(record::head_of));
        // A resumed run may have only descendants left, and must still ask once.
        if asked.is_empty() && is_first {
            asked.extend(plan.nodes.iter().map(|node| node.object.id.clone()));
        }

        if asked.is_empty() {
            // There is nothing to ask, but the user should see why everything is kept.
            if is_first && !plan.kept.is_empty() {
                self.show(plan, title);
            }
            return Ok(());
        }
        if asked.iter().all(|id| locked(&self.confirmed).contains(id)) {
            return Ok(());
        }

        let shown = self.show(plan, title);
        let asked_at = Instant::now();
        if !self.observer.confirm(&shown) {
            return Err(RunError::NotConfirmed);
        }
        locked(&self.confirmed).extend(asked);
        *locked(&self.deadline) += asked_at.elapsed();
        Ok(())
    }

    pub fn deadline(&self) -> Instant {
        *locked(&self.deadline)
    }

    /// When the wait for an object ends. If its own timeout outlasts the run's, this moves the run's deadline.
    pub fn limit(&self, began: Instant, own_timeout: Option<Duration>) -> Instant {
        let mut deadline = locked(&self.deadline);
        let Some(own_timeout) = own_timeout else { return *deadline };
        let limit = began + own_timeout.min(NO_LIMIT);
        if limit > *deadline {
            *deadline = limit + self.timeout.min(TIME_FOR_THE_REST);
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
            // The deadline may move while we sleep.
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
