//! The order in which a release's objects are applied.

use std::collections::HashMap;
use std::slice;

use super::Item;
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::{API_SERVICE, CRD, MUTATING_WEBHOOK, NAMESPACE, VALIDATING_WEBHOOK, WORKLOADS};
use crate::model::error::{ManifestProblem, Result};
use crate::model::policy::Position;
use crate::snapshot::view::View;
use crate::util::graph::{self, Precedence};

/// Everything in one stage is ready before the next stage begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stage {
    pub position: Position,
    /// The length of the longest `depends-on` chain before the object, within its position.
    pub depth: usize,
}

/// The order within a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApplyPhase {
    Foundations,
    Configuration,
    Workloads,
    Interceptors,
    CustomResources,
}

impl ApplyPhase {
    pub(crate) fn of(kind: &GroupKind) -> Self {
        match kind.parts() {
            NAMESPACE | CRD => Self::Foundations,
            API_SERVICE | MUTATING_WEBHOOK | VALIDATING_WEBHOOK => Self::Interceptors,
            known if WORKLOADS.contains(&known) => Self::Workloads,
            _ if kind.is_custom() => Self::CustomResources,
            _ => Self::Configuration,
        }
    }
}

/// Two items in the same position, by their indexes. The dependent must be in a later stage than the one it needs.
struct Dependency {
    needed: usize,
    dependent: usize,
}

impl Dependency {
    fn precedence(&self) -> Precedence<'_> {
        Precedence { first: slice::from_ref(&self.needed), then: slice::from_ref(&self.dependent) }
    }
}

/// Sets the depth of each item's stage, and moves namespaces to the first stage.
pub(super) fn assign_stages(view: &View, items: &mut [Item], index_of: &HashMap<ObjectRef, usize>) -> Result<()> {
    let mut dependencies = Vec::new();
    for (dependent, item) in items.iter().enumerate() {
        for needed in needed_in_same_position(view, item, items, index_of)? {
            dependencies.push(Dependency { needed, dependent });
        }
    }

    let precedences: Vec<Precedence> = dependencies.iter().map(Dependency::precedence).collect();
    let depths = graph::depths(items.len(), &precedences);
    for &Dependency { needed, dependent } in &dependencies {
        if depths[dependent] <= depths[needed] {
            return Err(items[dependent].error(ManifestProblem::DependencyCycle(items[needed].id.clone())));
        }
    }

    let first_stage = items.iter().map(|item| item.stage).min().unwrap_or_default();
    for (item, depth) in items.iter_mut().zip(depths) {
        if item.id.is(NAMESPACE) {
            item.stage = first_stage;
        } else {
            item.stage.depth = depth;
        }
    }
    Ok(())
}

/// The indexes of the items in the same position that must be ready first. One in a later position is an error.
fn needed_in_same_position(
    view: &View,
    item: &Item,
    items: &[Item],
    index_of: &HashMap<ObjectRef, usize>,
) -> Result<Vec<usize>> {
    let declared = declared_dependencies(view, item, index_of)?;
    let position = item.stage.position;
    let mut needed = Vec::new();

    if let Some(index) = crd_in_input(item, index_of) {
        let crd = &items[index];
        if crd.stage.position > position {
            return Err(item.error(ManifestProblem::CrdInLaterStep(crd.id.clone())));
        }
        // The phases already put a CRD first, unless its own dependencies move it to a later stage.
        if crd.stage.position == position && !crd.policy.depends_on.is_empty() {
            needed.push(index);
        }
    }

    for index in declared {
        let dependency = &items[index];
        if dependency.stage.position > position {
            return Err(item.error(ManifestProblem::DependencyInLaterStep(dependency.id.clone())));
        }
        if dependency.stage.position == position {
            needed.push(index);
        }
    }
    Ok(needed)
}

fn crd_in_input(item: &Item, index_of: &HashMap<ObjectRef, usize>) -> Option<usize> {
    if !item.id.kind.is_custom() {
        return None;
    }
    index_of.get(&ObjectRef::cluster_scoped(CRD, &item.resource.crd_name())).copied()
}

/// The indexes of the items that `depends-on` names. Anything else that it names must be in the cluster.
fn declared_dependencies(view: &View, item: &Item, index_of: &HashMap<ObjectRef, usize>) -> Result<Vec<usize>> {
    let mut indexes = Vec::new();
    for id in &item.policy.depends_on {
        match index_of.get(id) {
            // Namespaces are applied first in any case.
            Some(_) if id.is(NAMESPACE) => {}
            Some(index) => indexes.push(*index),
            None if view.is_absent(id) => return Err(item.error(ManifestProblem::MissingDependency(id.clone()))),
            None => {}
        }
    }
    Ok(indexes)
}
