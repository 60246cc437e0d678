//! The request to delete something.

use std::sync::Arc;
use std::time::Duration;

use kube_unwind_plan::k8s::propagation::Propagation;
use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::model::options::{Include, Options, Pattern};
use kube_unwind_plan::model::refusal::RefusalCause;
use kube_unwind_plan::model::request::{Among, Request, Selection};
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::target::Target;
use kube_unwind_plan::{approval, installers};

use super::{Deleter, selection};
use crate::cluster::{Cluster, Operation};
use crate::error::{Error, Result, RunError};
use crate::event::{Observer, Report};
use crate::input::error::InputError;
use crate::input::files::{Manifests, read_states};
use crate::input::parse_target;
use crate::input::saved_plan::SavedPlan;
use crate::run::{DEFAULT_TIMEOUT, Run};
use crate::state::backup::settings::Backup;

/// What to delete, and how. The fields mean what the flags of `unwind delete` do.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Delete {
    /// As on the command line: `NAME`, `helm:NAME`, `flux:NAMESPACE`, `KIND/NAME` and so on.
    ///
    /// `cluster:CONTEXT` checks that this context is in use. Write `cluster:` only if you check the cluster yourself.
    pub targets: Vec<String>,
    /// A further target: the objects that these name.
    pub manifests: Option<Manifests>,
    /// With this, the one target is a kind or a prefix such as `helm:`, and this chooses among its objects.
    pub selector: Option<Selector>,
    pub include: Vec<Include>,
    pub keep: Vec<Pattern>,
    pub abandon: bool,
    pub cascade: Option<Propagation>,
    pub no_wait: bool,
    pub no_hooks: bool,
    pub remove_finalizers: Vec<String>,
    pub ignore_not_found: bool,
    pub protect_data: bool,
    pub hold_volumes: bool,
    /// It starts as [`Backup::default`]. With `None`, no backup is saved.
    pub backup: Option<Backup>,
    /// Takes the place of the targets, the options that choose objects, and the rules. The observer is not asked to confirm it.
    pub plan: Option<SavedPlan>,
    pub dry_run: bool,
    /// Zero means no limit.
    pub timeout: Duration,
    pub rules: Rules,
}

/// Chooses targets by label and age. The fields mean what the flags of `unwind delete` do.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Selector {
    pub labels: String,
    pub older_than: Option<Duration>,
    pub all_namespaces: bool,
    pub max: usize,
}

impl Selector {
    /// How many targets a selector may match, unless `max` is changed.
    pub const DEFAULT_MAX: usize = 50;

    /// `labels` is a label selector in Kubernetes' syntax.
    pub fn new(labels: impl Into<String>) -> Self {
        Self { labels: labels.into(), older_than: None, all_namespaces: false, max: Self::DEFAULT_MAX }
    }
}

impl Delete {
    /// A teardown of some targets, with the command line's defaults.
    pub fn new(targets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            targets: targets.into_iter().map(Into::into).collect(),
            manifests: None,
            selector: None,
            include: Vec::new(),
            keep: Vec::new(),
            abandon: false,
            cascade: None,
            no_wait: false,
            no_hooks: false,
            remove_finalizers: Vec::new(),
            ignore_not_found: false,
            protect_data: false,
            hold_volumes: false,
            backup: Some(Backup::default()),
            plan: None,
            dry_run: false,
            timeout: DEFAULT_TIMEOUT,
            rules: Rules::default(),
        }
    }

    /// The teardown that a saved plan approves.
    pub fn from_plan(plan: SavedPlan) -> Self {
        Self { plan: Some(plan), ..Self::new([""; 0]) }
    }

    /// Checks what can be checked without a cluster.
    pub fn validate(&self) -> Result<(), Error> {
        self.unread_request("default").map_err(Error::with_default_wording)?;
        Ok(())
    }

    pub(crate) fn request(&self, namespace: &str) -> Result<Request> {
        let mut request = self.unread_request(namespace)?;
        if self.plan.is_none() {
            read_states(&mut request.targets)?;
        }
        Ok(request)
    }

    fn unread_request(&self, namespace: &str) -> Result<Request> {
        if let Some(plan) = &self.plan {
            return self.request_of_saved(plan);
        }

        if self.selection(namespace)?.is_some() {
            return Ok(Request::new(Vec::new(), self.options()));
        }

        let mut targets = Vec::new();
        for text in &self.targets {
            targets.push(parse_target(text, namespace)?);
        }

        if let Some(manifests) = &self.manifests {
            if manifests.objects.is_empty() {
                return Err(InputError::EmptyDelete.into());
            }
            targets.push(installers::manifests_target(&manifests.objects, namespace));
        }
        if targets.is_empty() {
            return Err(InputError::NoTarget.into());
        }

        let request = Request::new(targets, self.options());
        if request.empties_cluster() && request.targets.len() > 1 {
            return Err(InputError::TargetsBesideCluster.into());
        }
        Ok(request)
    }

    fn selection(&self, namespace: &str) -> Result<Option<Selection>> {
        let Some(selector) = &self.selector else { return Ok(None) };
        let ([kind], None) = (&self.targets[..], &self.manifests) else {
            return Err(InputError::SelectorNeedsOneKind.into());
        };
        Ok(Some(Selection {
            made_at: None,
            among: Among::parse(kind).map_err(PlanError::from)?,
            selector: selector.labels.parse().map_err(InputError::from)?,
            older_than: selector.older_than,
            namespace: if selector.all_namespaces { None } else { Some(namespace.into()) },
        }))
    }

    /// Only protecting data and holding volumes may be added, since those can only make the run do less.
    fn request_of_saved(&self, plan: &SavedPlan) -> Result<Request> {
        let has_targets = !self.targets.is_empty() || self.manifests.is_some() || self.selector.is_some();
        let has_lists = !self.include.is_empty() || !self.keep.is_empty() || !self.remove_finalizers.is_empty();
        let has_switches = self.abandon || self.cascade.is_some() || self.no_wait || self.no_hooks;
        if has_targets || has_lists || has_switches || !self.rules.files().is_empty() {
            return Err(InputError::RequestBesideSavedPlan.into());
        }

        let mut request = plan.0.request.clone();
        request.options.protect_data |= self.protect_data;
        request.options.hold_volumes |= self.hold_volumes;
        request.options.needs_whole_backup = self.options().needs_whole_backup;
        Ok(request)
    }

    fn options(&self) -> Options {
        Options {
            include: self.include.clone(),
            keep: self.keep.clone(),
            abandon: self.abandon,
            cascade: self.cascade,
            no_wait: self.no_wait,
            no_hooks: self.no_hooks,
            remove_finalizers: self.remove_finalizers.clone(),
            ignore_not_found: self.ignore_not_found,
            protect_data: self.protect_data,
            hold_volumes: self.hold_volumes,
            needs_whole_backup: self.backup.as_ref().is_some_and(Backup::is_asked_for),
            destroy_data: false,
            is_replacement: false,
            rules: self.rules.clone(),
        }
    }

    /// The command-line flags that make this request delete less.
    fn limiting_flags(&self) -> Vec<String> {
        let mut flags: Vec<String> = self.keep.iter().map(|pattern| format!("--keep={pattern}")).collect();
        let switches = [
            (self.hold_volumes, "--hold-volumes"),
            (self.protect_data, "--protect-data"),
            (self.no_hooks, "--no-hooks"),
            (self.cascade == Some(Propagation::Orphan), "--cascade=orphan"),
            (self.dry_run, "--dry-run"),
        ];
        flags.extend(switches.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_owned()));
        flags
    }
}

impl Cluster {
    /// Plans a teardown, has it confirmed, carries it out, and proves that everything in it is gone.
    pub fn delete<'a>(&'a self, delete: &'a Delete, observer: &'a dyn Observer) -> Operation<'a, Report> {
        let mut cluster = self.clone();
        cluster.wording.invocation.flags = delete.limiting_flags();
        cluster.operation("delete", async move {
            let run = Run::new(self, observer, delete.timeout).dry_if(delete.dry_run);
            let (deleter, request) = begin(&run, delete).await?;
            if delete.selector.is_some() {
                selection::without_refused(&deleter, request, delete.dry_run).await
            } else {
                super::carry_out(&deleter, &request, delete.dry_run).await
            }
        })
    }

    /// Shows a plan as a dry run does, and returns its approval for a later run. A plan that is refused is an error.
    pub fn save_plan<'a>(&'a self, delete: &'a Delete, observer: &'a dyn Observer) -> Operation<'a, SavedPlan> {
        self.operation("save-plan", async move {
            let run = Run::new(self, observer, delete.timeout).dry_if(true);
            let (deleter, request) = begin(&run, delete).await?;
            let plan = super::preview(&deleter, &request, None).await?;
            let cluster = self.identity_with(plan.cluster.clone());
            Ok(SavedPlan(Arc::new(approval::save(&plan, &request, cluster))))
        })
    }
}

async fn begin<'r>(run: &'r Run<'r>, delete: &Delete) -> Result<(Deleter<'r>, Request)> {
    let namespace = run.cluster.namespace();
    let mut request = delete.request(namespace)?;
    if let [Target::Cluster { context: Some(named) }] = &request.targets[..]
        && *named != run.api.context
    {
        let cause = RefusalCause::WrongContext { named: named.clone(), in_use: run.api.context.clone() };
        return Err(RunError::refused(cause, Vec::new()));
    }
    for warning in delete.manifests.iter().flat_map(|manifests| &manifests.warnings) {
        run.warn(warning.clone());
    }

    let mut deleter = Deleter::new(run, delete.backup.as_ref());
    if let Some(SavedPlan(saved)) = &delete.plan {
        // On another cluster the targets may not even resolve, so this comes before planning.
        if !run.bounded(run.cluster.read_identity()).await?.is_same_as(&saved.cluster) {
            return Err(RunError::refused(RefusalCause::SavedForOtherCluster(saved.cluster.clone()), Vec::new()));
        }
        deleter.saved_plan = Some(saved.clone());
        selection::require_still_selected(run, &mut request).await?;
        if let Some(search) = &saved.leftovers {
            request = selection::still_left_over(run, search, &request).await?;
        }
    }
    if let (Some(selection), Some(selector)) = (delete.selection(namespace)?, &delete.selector) {
        selection::select(run, &selection, selector.max, &mut request).await?;
    }
    Ok((deleter, request))
}
