//! The request to apply a release, and the checks of it that need no cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube_unwind_plan::apply::{self, Choices, Item, StepManifest, Use};
use kube_unwind_plan::model::error::{Error as PlanError, Result as Planned};
use kube_unwind_plan::model::manifest::Manifest;
use kube_unwind_plan::model::options::{Include, Pattern};
use kube_unwind_plan::model::progress::Shown;
use kube_unwind_plan::model::refusal::Refusal;
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::snapshot::view::View;

use super::release::ReleaseApply;
use crate::error::{Error, Result};
use crate::input::error::InputError;
use crate::input::files::Manifests;
use crate::run::DEFAULT_TIMEOUT;
use crate::state::backup::settings::Backup;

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
    /// For the prune, and for what is replaced or updated.
    pub protect_data: bool,
    /// For the prune.
    pub hold_volumes: bool,
    /// Lets the prune and the replacements destroy data without
    /// [`Observer::confirm_data_loss`](crate::Observer::confirm_data_loss).
    pub destroy_data: bool,
    /// Of what is pruned or replaced. It starts as [`Backup::default`]. With `None`, no backup is saved.
    pub backup: Option<Backup>,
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
            protect_data: false,
            hold_volumes: false,
            destroy_data: false,
            backup: Some(Backup::default()),
        }
    }

    /// Checks what can be checked without a cluster.
    pub fn validate(&self) -> Result<(), Error> {
        Input::of(self, "default").map_err(Error::with_default_wording)?;
        Ok(())
    }
}

pub struct Input {
    pub release: ReleaseId,
    /// What was odd in the files.
    pub warnings: Vec<Warning>,
    manifests: Vec<StepManifest>,
    uses: Vec<Use>,
    skipped_hooks: BTreeMap<ReleaseId, Vec<Manifest>>,
    choices: Choices,
}

pub(super) struct PlannedApplies {
    /// The components that have to be applied, and then the release itself.
    pub applies: Vec<ReleaseApply>,
    pub refusals: Vec<Refusal>,
}

impl Input {
    pub fn of(request: &Apply, namespace: &str) -> Result<Self> {
        let mut input = Self {
            release: release_id(namespace, &request.name)?,
            warnings: Vec::new(),
            manifests: Vec::new(),
            uses: Vec::new(),
            skipped_hooks: BTreeMap::new(),
            choices: Choices {
                adopt: request.adopt,
                protect_data: request.protect_data,
                hold_volumes: request.hold_volumes,
                keep: request.keep.clone(),
                rules: request.rules.clone(),
            },
        };
        let release = input.release.clone();

        // A failed render can leave one part empty while the others are full, so each part is checked.
        input.manifests = input.read_part(&release, 0, &request.manifests)?;
        let is_only_part = request.steps.is_empty() && request.uses.is_empty();
        if request.manifests.was_read || is_only_part {
            require_objects(request, &request.manifests, &input.manifests, "the input")?;
        }

        for (step, part) in (1..).zip(&request.steps) {
            let manifests = input.read_part(&release, step, part)?;
            require_objects(request, part, &manifests, &format!("step {step}"))?;
            input.manifests.extend(manifests);
        }

        for component in &request.uses {
            let id = release_id(namespace, &component.name)?;
            let mut manifests = None;
            if let Some(part) = &component.manifests {
                let applied = input.read_part(&id, 0, part)?;
                require_objects(request, part, &applied, &format!("the component {}", id.name))?;
                manifests = Some(applied);
            }
            if input.uses.iter().any(|earlier| earlier.release == id) {
                return Err(InputError::DuplicateComponent { name: component.name.clone() }.into());
            }
            input.uses.push(Use { release: id, manifests });
        }
        Ok(input)
    }

    /// Returns the manifests of `part` that are applied, and notes its warnings and its skipped hooks.
    fn read_part(&mut self, release: &ReleaseId, step: i32, part: &Manifests) -> Planned<Vec<StepManifest>> {
        self.warnings.extend_from_slice(&part.warnings);

        let mut applied = Vec::new();
        for manifest in &part.objects {
            if let Some(warning) = apply::skipped_hook(manifest) {
                self.warnings.push(warning);
                self.skipped_hooks.entry(release.clone()).or_default().push(manifest.clone());
            } else {
                applied.push(StepManifest { step, manifest: apply::merge_repeats(manifest, &mut self.warnings)? });
            }
        }
        Ok(applied)
    }

    /// The release and the components that it uses.
    pub fn releases(&self) -> BTreeSet<ReleaseId> {
        let mut releases: BTreeSet<ReleaseId> = self.uses.iter().map(|used| used.release.clone()).collect();
        releases.insert(self.release.clone());
        releases
    }

    pub(super) fn plan(&self, view: &View) -> Planned<PlannedApplies> {
        let resolved = apply::resolve_components(view, &self.release, &self.uses)?;
        let mut releases = resolved.components;

        let earlier: Vec<Item> = releases.iter().flat_map(|component| component.items.clone()).collect();
        releases.push(apply::Component {
            release: self.release.clone(),
            items: apply::prepare(view, &self.release, &self.manifests, &earlier)?,
            uses: self.uses.iter().map(|used| used.release.name.clone()).collect(),
            is_component: false,
        });

        let mut planned = PlannedApplies { applies: Vec::new(), refusals: resolved.refusals };
        for apply::Component { release, items, uses, is_component } in releases {
            let mut plan = apply::plan(view, &release, &items, &uses, &self.choices)?;
            planned.refusals.append(&mut plan.refusals);
            if let Some(hooks) = self.skipped_hooks.get(&release) {
                plan.keep_skipped_hooks(view, hooks);
            }

            let digest = apply::digest_of(&items);
            planned.applies.push(ReleaseApply {
                plan,
                uses,
                is_component,
                digest,
                replaced: BTreeSet::new(),
                shown_prune: Shown::default(),
            });
        }
        Ok(planned)
    }
}

fn release_id(namespace: &str, name: &str) -> Planned<ReleaseId> {
    ReleaseId::checked(namespace, name).map_err(|error| PlanError::Input(error.into()))
}

/// A part that has only skipped hooks counts as empty, because applying it would prune just as much.
fn require_objects(request: &Apply, part: &Manifests, applied: &[StepManifest], name: &str) -> Result<(), InputError> {
    if !applied.is_empty() || request.allow_empty {
        return Ok(());
    }

    let part = if part.objects.is_empty() { name.to_owned() } else { format!("{name}, apart from skipped hooks,") };
    Err(InputError::EmptyApply { part })
}
