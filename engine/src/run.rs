//! What the parts of one run share: the cluster, the observer, the watches and the deadline.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::render::{self, PlanHeader};
use kube_unwind_plan::teardown::plan::Plan;
use kube_unwind_plan::util::duration;
use tokio::time::{Instant, sleep_until};

use crate::client::ApiClient;
use crate::client::watch::Watches;
use crate::cluster::Cluster;
use crate::error::{Result, RunError};
use crate::event::{Event, Observer};
use crate::input::error::FileError;
use crate::util::{blocking, locked};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// What a timeout of zero means, as it does for kubectl.
const NO_LIMIT: Duration = Duration::from_secs(7 * 24 * 3600);
/// Past the deadline, the time that is left for reads and a diagnosis.
const OVERTIME: Duration = Duration::from_secs(15);
/// The most time that is left for the rest of a run, after an object whose own timeout is longer than the run's.
const TIME_FOR_THE_REST: Duration = Duration::from_secs(60);
/// However little time is left, reading a file or making a dry run gets this long.
const SHORTEST_READ: Duration = Duration::from_secs(2);

pub struct Run<'a> {
    pub cluster: &'a Cluster,
    pub api: &'a Arc<ApiClient>,
    pub watches: Watches,
    pub timeout: Duration,
    observer: &'a dyn Observer,
    deadline: Mutex<Instant>,
    overtime: Duration,
    shown_warnings: Mutex<HashSet<String>>,
    /// The objects that were planned and saved once more, because they were edited just before their deletion.
    pub saved_again: Mutex<HashSet<Uid>>,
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
            overtime: OVERTIME,
            shown_warnings: Mutex::default(),
            saved_again: Mutex::default(),
        }
    }

    /// A dry run has nothing to finish or to diagnose, so it ends at its deadline.
    pub fn dry_if(self, is_dry_run: bool) -> Self {
        let overtime = if is_dry_run { SHORTEST_READ.saturating_sub(self.timeout) } else { OVERTIME };
        Self { overtime, ..self }
    }

    pub fn emit(&self, event: Event) {
        self.observer.event(&event);
    }

    pub fn waiting(&self, object: &ObjectRef, reason: impl Into<String>) {
        self.emit(Event::Waiting { object: object.clone(), uid: None, reason: reason.into() });
    }

    /// Gives each warning once, however many plans repeat it.
    pub fn warn(&self, warning: Warning) {
        if self.mark_shown(&warning) {
            self.emit(Event::warning(&warning, &self.cluster.wording));
        }
    }

    /// Returns whether the user has not seen this warning before.
    pub fn mark_shown(&self, warning: &Warning) -> bool {
        locked(&self.shown_warnings).insert(render::warning::warning(warning, &self.cluster.wording))
    }

    pub fn plan_header(&self) -> PlanHeader {
        PlanHeader { context: self.api.context.clone(), server: self.api.server(), ..PlanHeader::default() }
    }

    /// The time that the user takes to answer does not count against the timeout.
    pub fn ask(&self, question: impl FnOnce(&dyn Observer) -> bool) -> bool {
        let asked_at = Instant::now();
        let answer = question(self.observer);
        *locked(&self.deadline) += asked_at.elapsed();
        answer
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
            summary: format!(
                "timed out after {}: {what}; run the same command again to continue",
                duration::show(self.timeout)
            ),
            findings: Vec::new(),
        }
    }

    /// Reads files within the run's time, and only until it is interrupted.
    pub fn read_files<T: Send + 'static>(
        &self,
        what: &'static str,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let is_interrupted = || *self.api.interrupted.borrow();
        let limit = self.deadline().saturating_duration_since(Instant::now()).max(SHORTEST_READ);
        match blocking::within(limit, is_interrupted, read) {
            Some(result) => Ok(result),
            None if is_interrupted() => Err(RunError::Interrupted),
            None => Err(FileError::TooSlow { what, limit: duration::show(self.timeout.max(SHORTEST_READ)) }.into()),
        }
    }

    /// Every wait has its own end. This is for a server that stops answering.
    pub async fn bounded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let overdue = async {
            // The deadline may move while we sleep.
            while Instant::now() < self.deadline() + self.overtime {
                sleep_until(self.deadline() + self.overtime).await;
            }
        };
        let mut throttlings = self.api.throttlings.subscribe();
        let before = *throttlings.borrow();
        let notice = async {
            if throttlings.changed().await.is_ok() {
                self.warn(Warning::Throttled);
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            result = notice => result,
            result = self.cluster.until_interrupted(work) => result,
            () = overdue => {
                let is_throttled = *self.api.throttlings.borrow() > before;
                let trouble = if is_throttled { "is throttling our requests (HTTP 429)" } else { "is not answering in time" };
                Err(self.stuck(format!("{} {trouble}", self.api.server())))
            }
        }
    }
}

/// A request, and what its plans are called.
pub struct Subject<'r> {
    pub request: &'r Request,
    /// With `None`, a plan's title names what it deletes.
    pub title: Option<String>,
}

impl Subject<'_> {
    pub fn title_of(&self, plan: &Plan) -> String {
        self.title.clone().unwrap_or_else(|| render::source::title(plan))
    }
}
