//! An apply from request to report: check everything, confirm any deletion, record, write, and prune.

pub mod diff;
mod error;
mod precheck;
pub mod put;
mod release;

use std::collections::BTreeSet;
use std::time::Duration;

use kube_unwind_plan::apply::{self, ApplyPlan, Choices, Item, Use};
use kube_unwind_plan::external::Rules;
use kube_unwind_plan::k8s::identity::{Name, ReleaseId};
use kube_unwind_plan::model::error::Result as Planned;
use kube_unwind_plan::model::manifest::Manifest;
use kube_unwind_plan::model::options::{Include, Pattern};
use kube_unwind_plan::model::refusal::Refusal;
use kube_unwind_plan::snapshot::view::View;
use kube_unwind_plan::store::record;

pub(crate) use self::error::ApplyError;
use self::release::Job;
use crate::error::{Result, RunError};
use crate::public::cluster::Cluster;
use crate::public::error::Error;
use crate::public::event::{Observer, Report};
use crate::public::files::Manifests;
use crate::public::input_error::InputError;
use crate::run::{DEFAULT_TIMEOUT, Run};
use crate::state::lease::Locks;

/// A release that another one holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Component {
    /// Its release name, in its user's namespace.
    pub name: String,
    /// What to apply if it is absent.
    pub manifests: Option<Manifests>,
}

impl Component {
    /// With no manifests, the release must exist already.
    pub fn new(name: impl Into<String>, manifests: Option<Manifests>) -> Self {
        Self { name: name.into(), manifests }
    }
}

/// What to apply, and how. The fields mean what the flags of `unwind apply` do.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Apply {
    pub name: String,
    /// Step 0, unless an object's annotation says otherwise.
    pub manifests: Manifests,
    /// Steps 1, 2 and so on.
    pub steps: Vec<Manifests>,
    pub uses: Vec<Component>,
    pub adopt: bool,
    pub force_conflicts: bool,
    pub replace: bool,
    pub allow_empty: bool,
    pub no_wait: bool,
    pub dry_run: bool,
    /// Zero means no limit.
    pub timeout: Duration,
    pub rules: Rules,
    /// For the prune, as in [`Delete`](crate::Delete).
    pub include: Vec<Include>,
    /// For the prune.
    pub keep: Vec<Pattern>,
    /// For the prune.
    pub abandon: bool,
}

impl Apply {
    /// An apply of one release, with the command line's defaults.
    pub fn new(name: impl Into<String>, manifests: Manifests) -> Self {
        Self {
            name: name.into(),
            manifests,
            steps: Vec::new(),
            uses: Vec::new(),
            adopt: false,
            force_conflicts: false,
            replace: false,
            allow_empty: false,
            no_wait: false,
            dry_run: false,
            timeout: DEFAULT_TIMEOUT,
            rules: Rules::default(),
            include: Vec::new(),
            keep: Vec::new(),
            abandon: false,
        }
    }

    /// Checks what can be checked without a cluster.
    pub fn validate(&self) -> Result<(), Error> {
        Input::of(self, "default")?;
        Ok(())
    }
}

struct Input {
    release: ReleaseId,
    manifests: Vec<(i32, Manifest)>,
    uses: Vec<Use>,
    choices: Choices,
}

impl Input {
    fn of(request: &Apply, namespace: &str) -> Result<Self> {
        let named = |name: &str| {
            ReleaseId::checked(namespace, name).map_err(|problem| InputError::InvalidReleaseName { problem })
        };
        let numbered = |step: i32, manifests: &Manifests| {
            manifests.objects.iter().map(|manifest| (step, manifest.clone())).collect::<Vec<_>>()
        };
        let require = |manifests: &Manifests, part: String| {
            if manifests.objects.is_empty() && !request.allow_empty {
                return Err(InputError::EmptyApply { part });
            }
            Ok(())
        };
        let release = named(&request.name)?;
        // One empty part among full ones is how a failed render looks, too.
        if request.manifests.was_read || (request.steps.is_empty() && request.uses.is_empty()) {
            require(&request.manifests, "the input".into())?;
        }
        let mut manifests = numbered(0, &request.manifests);
        for (step, part) in (1..).zip(&request.steps) {
            require(part, format!("step {step}"))?;
            manifests.extend(numbered(step, part));
        }
        let mut uses = Vec::<Use>::new();
        for Component { name, manifests } in &request.uses {
            manifests
                .iter()
                .try_for_each(|manifests| require(manifests, format!("the component {}", named(name)?.name)))?;
            if uses.iter().any(|known| *known.release.name == **name) {
                return Err(InputError::DuplicateComponent { name: name.clone() }.into());
            }
            uses.push(Use {
                release: named(name)?,
                manifests: manifests.as_ref().map(|manifests| numbered(0, manifests)),
            });
        }
        Ok(Self { release, manifests, uses, choices: Choices { adopt: request.adopt, rules: request.rules.clone() } })
    }

    /// The components that have to be applied, and then the release itself.
    fn plan(&self, view: &View) -> Planned<(Vec<Job>, Vec<Refusal>)> {
        let (components, mut refusals) = apply::resolve_components(view, &self.release, &self.uses)?;
        let earlier: Vec<Item> = components.iter().flat_map(|component| component.items.clone()).collect();
        let items = apply::prepare(view, &self.release, &self.manifests, &earlier)?;
        let uses: BTreeSet<Name> = self.uses.iter().map(|component| component.release.name.clone()).collect();
        let own = apply::Component { release: self.release.clone(), items, uses, goes_with_users: false };
        let mut jobs = Vec::new();
        for apply::Component { release, items, uses, goes_with_users } in components.into_iter().chain([own]) {
            let mut plan: ApplyPlan = apply::plan(view, &release, &items, &uses, &self.choices)?;
            refusals.append(&mut plan.refusals);
            jobs.push(Job { digest: apply::digest_of(&items), plan, uses, goes_with_users, replaced: BTreeSet::new() });
        }
        Ok((jobs, refusals))
    }
}

impl Cluster {
    /// Applies a release step by step, waits for it to be ready, and prunes what it no longer has.
    pub async fn apply(&self, request: &Apply, observer: &dyn Observer) -> Result<Report, Error> {
        Ok(self.run_apply(request, observer).await?)
    }

    async fn run_apply(&self, request: &Apply, observer: &dyn Observer) -> Result<Report> {
        let (input, run) = (Input::of(request, self.namespace())?, Run::new(self, observer, request.timeout));
        let parts = [&request.manifests]
            .into_iter()
            .chain(&request.steps)
            .chain(request.uses.iter().flat_map(|used| &used.manifests));
        parts.flat_map(|part| &part.warnings).for_each(|warning| run.warn(warning));
        let locks = Locks::new(run.api);
        let result = run.bounded(locks.guarding(Box::pin(carry_out(&run, &locks, request, &input)))).await;
        locks.release().await;
        result
    }
}

async fn carry_out(run: &Run<'_>, locks: &Locks, request: &Apply, input: &Input) -> Result<Report> {
    let mut releases: BTreeSet<_> =
        input.uses.iter().map(|used| used.release.clone()).chain([input.release.clone()]).collect();
    let jobs = loop {
        let (versions, (mut jobs, refusals)) = run
            .api
            .observe(|view| {
                let versions = record::versions(view, &releases);
                Ok((versions?, input.plan(view)?))
            })
            .await?;
        if !refusals.is_empty() {
            return Err(RunError::Refused(refusals));
        }
        jobs.iter().flat_map(|job| &job.plan.warnings).for_each(|warning| run.warn(warning));
        for job in &mut jobs {
            precheck::check(run, request, job).await?;
        }
        if request.dry_run {
            return Ok(Report { applied: jobs.iter().map(|job| job.plan.writes.len()).sum(), ..Report::default() });
        }
        let known = releases.len();
        releases
            .extend(jobs.iter().flat_map(|job| job.plan.prune.dropped.iter().map(|name| input.release.sibling(name))));
        let wanted = releases.iter().map(record::lock_of).collect();
        if locks.holds_all(&wanted) {
            break jobs;
        }
        locks.release().await;
        let mut has_changed = releases.len() > known;
        for job in &jobs {
            has_changed |= job.make_home(run, request).await?;
        }
        has_changed |= locks.take(run, &wanted).await?;
        if !has_changed && run.api.observe(|view| record::versions(view, &releases)).await? == versions {
            break jobs;
        }
    };
    // Users first: a component that nobody is recorded as using would never be found again.
    for job in jobs.iter().rev() {
        job.record_intent(run).await?;
    }
    let mut report = Report::default();
    for job in &jobs {
        job.carry_out(run, locks, request, &mut report).await.map_err(RunError::after_changes)?;
    }
    Ok(report)
}
