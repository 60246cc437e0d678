//! A teardown from request to report: plan, confirm, lock, and then observe and act until nothing is left.

mod absence;
mod act;
mod converge;
mod error;
mod external;
mod hooks;
mod round;
mod run_state;
mod suspended;

use std::collections::BTreeSet;
use std::time::Duration;

use kube_unwind_plan::external::Rules;
use kube_unwind_plan::k8s::identity::ReleaseId;
use kube_unwind_plan::model::options::{Include, Options, Pattern};
use kube_unwind_plan::model::policy::Propagation;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::target::Target;
use kube_unwind_plan::store::record;
use kube_unwind_plan::teardown::plan::Plan;
use kube_unwind_plan::teardown::{self, Request};
use tokio::time::Instant;

pub(crate) use self::act::amend;
pub(crate) use self::error::DeleteError;
use crate::error::{Result, RunError};
use crate::public::cluster::Cluster;
use crate::public::error::Error;
use crate::public::event::{Observer, Report};
use crate::public::files::Manifests;
use crate::public::input_error::InputError;
use crate::run::{DEFAULT_TIMEOUT, Run};
use crate::state::journal::Journal;
use crate::state::lease::Locks;

/// What to delete, and how. The fields mean what the flags of `unwind delete` do.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Delete {
    /// As on the command line: `NAME`, `helm:NAME`, `flux:NAMESPACE`, `KIND/NAME` and so on.
    pub targets: Vec<String>,
    /// A further target: the objects that these name.
    pub manifests: Option<Manifests>,
    pub include: Vec<Include>,
    pub keep: Vec<Pattern>,
    pub abandon: bool,
    pub cascade: Option<Propagation>,
    pub no_wait: bool,
    pub no_hooks: bool,
    pub remove_finalizers: Vec<String>,
    pub ignore_not_found: bool,
    pub dry_run: bool,
    /// Zero means no limit.
    pub timeout: Duration,
    pub rules: Rules,
}

impl Delete {
    /// A teardown of some targets, with the command line's defaults.
    pub fn new(targets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            targets: targets.into_iter().map(Into::into).collect(),
            manifests: None,
            include: Vec::new(),
            keep: Vec::new(),
            abandon: false,
            cascade: None,
            no_wait: false,
            no_hooks: false,
            remove_finalizers: Vec::new(),
            ignore_not_found: false,
            dry_run: false,
            timeout: DEFAULT_TIMEOUT,
            rules: Rules::default(),
        }
    }

    /// Checks what can be checked without a cluster.
    pub fn validate(&self) -> Result<(), Error> {
        self.request("default")?;
        Ok(())
    }

    pub(crate) fn request(&self, namespace: &str) -> Result<Request> {
        let targets = self.targets.iter().map(|target| Target::parse(target, namespace));
        let mut targets =
            targets.collect::<Result<Vec<_>, _>>().map_err(|problem| InputError::InvalidTarget { problem })?;
        match &self.manifests {
            Some(manifests) if manifests.objects.is_empty() => {
                return Err(InputError::EmptyDelete.into());
            }
            Some(manifests) => {
                targets.push(Target::Manifests { manifests: manifests.objects.clone(), namespace: namespace.into() })
            }
            None if targets.is_empty() => return Err(InputError::NoTarget.into()),
            None => {}
        }
        let options = Options {
            include: self.include.clone(),
            keep: self.keep.clone(),
            abandon: self.abandon,
            cascade: self.cascade,
            no_wait: self.no_wait,
            no_hooks: self.no_hooks,
            remove_finalizers: self.remove_finalizers.clone(),
            ignore_not_found: self.ignore_not_found,
            is_replacement: false,
            rules: self.rules.clone(),
        };
        Ok(Request { targets, prune: None, options })
    }
}

impl Cluster {
    /// Plans a teardown, has it confirmed, carries it out, and proves that everything in it is gone.
    pub async fn delete(&self, delete: &Delete, observer: &dyn Observer) -> Result<Report, Error> {
        Ok(self.run_delete(delete, observer).await?)
    }

    async fn run_delete(&self, delete: &Delete, observer: &dyn Observer) -> Result<Report> {
        let (request, run) = (delete.request(self.namespace())?, Run::new(self, observer, delete.timeout));
        delete.manifests.iter().flat_map(|manifests| &manifests.warnings).for_each(|warning| run.warn(warning));
        if delete.dry_run {
            let InitialPlan { plan, .. } = run.bounded(InitialPlan::observe(&run, &request)).await?;
            run.show(&plan, None);
            return if plan.refusals.is_empty() {
                Ok(Report::default())
            } else {
                Err(RunError::Refused(plan.refusals))
            };
        }
        let locks = Locks::new(run.api);
        let result = run.bounded(locks.guarding(Box::pin(tear_down(&run, &locks, request, None)))).await;
        locks.release().await;
        result
    }
}

/// A first plan, with what it was made from.
struct InitialPlan {
    plan: Plan,
    progress: Progress,
    versions: Vec<(ReleaseId, kube_unwind_plan::k8s::identity::Name)>,
    at: Instant,
}

impl InitialPlan {
    async fn observe(run: &Run<'_>, request: &Request) -> Result<Self> {
        let (namespace, at) = (run.cluster.namespace(), Instant::now());
        let initial = run.api.observe(|view| {
            let progress = Progress::resume(view, namespace, request)?;
            let plan = teardown::plan(view, request, &progress)?;
            let versions = record::versions(view, &plan.locks.iter().cloned().collect())?;
            Ok(Self { plan, progress, versions, at })
        });
        initial.await
    }
}

/// Planning comes before locking, so that a refusal or a "no" leaves no trace in the cluster.
pub(crate) async fn tear_down(
    run: &Run<'_>,
    locks: &Locks,
    mut request: Request,
    title: Option<String>,
) -> Result<Report> {
    loop {
        let initial = InitialPlan::observe(run, &request).await?;
        let InitialPlan { plan, progress, versions, .. } = &initial;
        if !plan.refusals.is_empty() {
            return Err(RunError::Refused(initial.plan.refusals));
        }
        let asked = Instant::now();
        run.confirm(plan, title.clone())?;
        let is_stale = asked.elapsed() > teardown::QUIET_PERIOD;
        let journal = Journal::new(run, &request, plan, progress);
        let mut wanted: BTreeSet<_> = plan.locks.iter().map(record::lock_of).collect();
        if wanted.is_empty() && request.prune.is_none() {
            wanted.extend(journal.lock().filter(|_| plan.needs_journal || progress.is_locked));
        }
        let mut holds = locks.holds_all(&wanted);
        if !holds {
            if request.prune.is_none() {
                locks.release().await;
            }
            let releases = plan.locks.iter().cloned().collect();
            holds = !locks.take(run, &wanted).await?
                && run.api.observe(|view| record::versions(view, &releases)).await? == *versions;
        }
        if holds && !is_stale {
            return Box::pin(converge::carry_out(run, &request, initial, journal))
                .await
                .map_err(RunError::after_changes);
        }
        // The run that we waited for may have done the whole job.
        request.options.ignore_not_found = true;
    }
}
