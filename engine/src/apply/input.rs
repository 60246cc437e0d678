//! An apply request that has passed the checks that need no cluster.

use std::collections::BTreeSet;

use kube_unwind_plan::apply::{self, Choices, Component, Item, StepManifest, Use};
use kube_unwind_plan::model::error::{Error as PlanError, Result as Planned};
use kube_unwind_plan::model::progress::Shown;
use kube_unwind_plan::model::refusal::Refusal;
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::snapshot::view::View;

use super::release::ReleaseApply;
use crate::error::Result;
use crate::public::apply::Apply;
use crate::public::files::Manifests;
use crate::public::input_error::InputError;

pub struct Input {
    pub release: ReleaseId,
    /// What was odd in the files.
    pub warnings: Vec<Warning>,
    manifests: Vec<StepManifest>,
    uses: Vec<Use>,
    choices: Choices,
}

pub(super) struct PlannedApplies {
    /// The components that have to be applied, and then the release itself.
    pub applies: Vec<ReleaseApply>,
    pub refusals: Vec<Refusal>,
}

impl Input {
    pub fn of(request: &Apply, namespace: &str) -> Result<Self> {
        let release = release_id(namespace, &request.name)?;

        // A failed render can leave one part empty while the others are full, so each part is checked.
        let is_only_part = request.steps.is_empty() && request.uses.is_empty();
        if request.manifests.was_read || is_only_part {
            require_objects(request, &request.manifests, "the input")?;
        }
        let mut manifests = in_step(0, &request.manifests);
        let mut warnings = request.manifests.warnings.clone();

        for (step, part) in (1..).zip(&request.steps) {
            require_objects(request, part, &format!("step {step}"))?;
            manifests.extend(in_step(step, part));
            warnings.extend_from_slice(&part.warnings);
        }

        let mut uses: Vec<Use> = Vec::new();
        for component in &request.uses {
            let id = release_id(namespace, &component.name)?;
            if let Some(part) = &component.manifests {
                require_objects(request, part, &format!("the component {}", id.name))?;
                warnings.extend_from_slice(&part.warnings);
            }
            if uses.iter().any(|earlier| earlier.release == id) {
                return Err(InputError::DuplicateComponent { name: component.name.clone() }.into());
            }
            uses.push(Use { release: id, manifests: component.manifests.as_ref().map(|part| in_step(0, part)) });
        }

        let choices = Choices { adopt: request.adopt, rules: request.rules.for_planner().clone() };
        Ok(Self { release, warnings, manifests, uses, choices })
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
        releases.push(Component {
            release: self.release.clone(),
            items: apply::prepare(view, &self.release, &self.manifests, &earlier)?,
            uses: self.uses.iter().map(|used| used.release.name.clone()).collect(),
            is_component: false,
        });

        let mut planned = PlannedApplies { applies: Vec::new(), refusals: resolved.refusals };
        for Component { release, items, uses, is_component } in releases {
            let mut plan = apply::plan(view, &release, &items, &uses, &self.choices)?;
            planned.refusals.append(&mut plan.refusals);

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

fn require_objects(request: &Apply, manifests: &Manifests, part: &str) -> Result<(), InputError> {
    if manifests.objects.is_empty() && !request.allow_empty {
        return Err(InputError::EmptyApply { part: part.to_owned() });
    }
    Ok(())
}

fn in_step(step: i32, manifests: &Manifests) -> Vec<StepManifest> {
    manifests.objects.iter().map(|manifest| StepManifest { step, manifest: manifest.clone() }).collect()
}
