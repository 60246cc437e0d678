//! Checks manifests against the cluster and against each other, and puts them in order.

use std::collections::{BTreeMap, HashMap};
use std::slice;
use std::sync::Arc;

use serde_json::Value;

use crate::installers;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::k8s::kinds::{API_SERVICE, CRD, MUTATING_WEBHOOK, NAMESPACE, SECRET, VALIDATING_WEBHOOK, WORKLOADS};
use crate::k8s::object::{Depth, LiveObject};
use crate::k8s::readiness::name_clash;
use crate::model::error::{Error, InputError, ManifestError, ManifestProblem, Result};
use crate::model::manifest::Manifest;
use crate::model::policy::{Policy, Position};
use crate::model::release::ReleaseId;
use crate::snapshot::read::{Failure, Unreadable};
use crate::snapshot::view::View;
use crate::store::secrets::KIND_LABEL;
use crate::util::digest::sha256_hex;
use crate::util::graph::{self, Precedence};

/// A manifest, with the step that the user gave it in. Its own annotation overrides that step.
#[derive(Clone, Debug)]
pub struct StepManifest {
    pub step: i32,
    pub manifest: Manifest,
}

/// A manifest that has been checked, with its full identity and its place in the order.
#[derive(Clone, Debug)]
pub struct Item {
    pub manifest: Manifest,
    pub id: ObjectRef,
    pub resource: Arc<Resource>,
    pub policy: Policy,
    pub stage: Stage,
    pub phase: ApplyPhase,
}

impl Item {
    fn new(release: &ReleaseId, input: &StepManifest, resource: Arc<Resource>) -> Self {
        let manifest = &input.manifest;
        let mut policy = installers::policy_of(&manifest.labels, &manifest.annotations);
        if policy.step.is_none() && input.step != 0 {
            policy.step = Some(input.step);
        }

        let namespace = manifest.id.namespace.as_deref().unwrap_or(&release.namespace);
        Self {
            manifest: manifest.clone(),
            id: resource.identify(namespace, &manifest.id.name),
            resource,
            stage: Stage { position: policy.position(), depth: 0 },
            phase: ApplyPhase::of(&manifest.id.kind),
            policy,
        }
    }

    /// The manifest, with a namespace exactly if its kind is namespaced.
    pub fn body(&self) -> Value {
        let mut body = self.manifest.body();
        if let Some(Value::Object(metadata)) = body.get_mut("metadata") {
            match self.id.namespace.as_deref() {
                Some(namespace) => metadata.insert("namespace".into(), namespace.into()),
                None => metadata.remove("namespace"),
            };
        }
        body
    }

    pub(super) fn live(&self, view: &View) -> Result<Option<LiveObject>> {
        match view.get(&self.id, Depth::Metadata) {
            Ok(found) => Ok(found),
            // A kind that the input defines has no objects yet.
            Err(Failure::Unavailable(_)) if !view.catalog().serves(&self.id.kind) => Ok(None),
            Err(failure) => Err(Unreadable::object(&self.id, failure).into()),
        }
    }

    fn error(&self, problem: ManifestProblem) -> Error {
        ManifestError { place: self.manifest.place.clone(), id: self.id.clone(), problem }.into()
    }

    fn check(&self) -> Result<()> {
        let served = &self.resource.versions;
        if !served.iter().any(|version| **version == *self.manifest.version()) {
            let api_version = self.manifest.api_version.clone();
            return Err(self.error(ManifestProblem::VersionNotServed { api_version, served: served.clone() }));
        }

        let is_named_like_a_record = self.id.is(SECRET) && self.id.name.starts_with("unwind.");
        if is_named_like_a_record && self.manifest.labels.get(KIND_LABEL).is_some() {
            return Err(self.error(ManifestProblem::OwnRecord));
        }
        Ok(())
    }
}

/// Checks the manifests, and puts them in the order in which they are applied.
///
/// `earlier` is what this run applies first, for components. Its CRDs and namespaces count as present.
pub fn prepare(view: &View, release: &ReleaseId, manifests: &[StepManifest], earlier: &[Item]) -> Result<Vec<Item>> {
    let mut resources = Resources::default();
    for item in earlier {
        resources.add_definition(&item.manifest);
    }
    for input in manifests {
        resources.add_definition(&input.manifest);
    }

    let mut items: Vec<Item> = Vec::new();
    let mut index_of = HashMap::new();
    for input in manifests {
        let item = Item::new(release, input, resources.find(view, &input.manifest)?);
        item.check()?;
        match index_of.get(&item.id).map(|first: &usize| &items[*first]) {
            // Two bases of an overlay often have the same namespace or CRD.
            Some(first) if first.policy == item.policy && first.body() == item.body() => {}
            Some(first) => return Err(item.error(ManifestProblem::Duplicate(first.manifest.place.clone()))),
            None => {
                index_of.insert(item.id.clone(), items.len());
                items.push(item);
            }
        }
    }

    check_namespaces(view, release, &items, &index_of, earlier)?;
    assign_stages(view, &mut items, &index_of)?;
    items.sort_by_key(|item| (item.stage, item.phase));
    Ok(items)
}

/// The kinds that the input uses. A CRD in the input wins over what the server has now.
#[derive(Default)]
struct Resources {
    by_kind: HashMap<GroupKind, Arc<Resource>>,
}

impl Resources {
    fn add_definition(&mut self, manifest: &Manifest) {
        if let Some(defined) = manifest.defines.as_deref() {
            self.by_kind.insert(defined.kind.clone(), Arc::new(defined.clone()));
        }
    }

    fn find(&mut self, view: &View, manifest: &Manifest) -> Result<Arc<Resource>> {
        let kind = &manifest.id.kind;
        if let Some(known) = self.by_kind.get(kind) {
            return Ok(known.clone());
        }

        let served = view.catalog().get(kind).cloned().or_else(|| about_to_be_served(view, kind));
        let resource = Arc::new(served.ok_or_else(|| unknown_kind(view, manifest))?);
        self.by_kind.insert(kind.clone(), resource.clone());
        Ok(resource)
    }
}

/// Discovery lags behind a CRD that somebody has just created.
fn about_to_be_served(view: &View, kind: &GroupKind) -> Option<Resource> {
    if view.catalog().unavailable.contains(&kind.group) {
        return None;
    }

    for crd in view.undiscovered_crds(kind).ok()? {
        let Some(body) = crd.body() else {
            continue;
        };
        if crd.terminating || name_clash(body).is_some() {
            continue;
        }
        if let Some(resource) = Resource::defined_by(body) {
            return if resource.versions.is_empty() { None } else { Some(resource) };
        }
    }
    None
}

fn unknown_kind(view: &View, manifest: &Manifest) -> Error {
    let kind = &manifest.id.kind;
    if view.catalog().unavailable.contains(&kind.group) {
        let failure = Failure::Unavailable(
            format!("the manifest at {} uses this kind, but its API group is unavailable", manifest.place).into(),
        );
        return Unreadable::kind(kind.clone(), failure).into();
    }

    let similar = view.catalog().all().find(|resource| resource.kind.kind.eq_ignore_ascii_case(&kind.kind));
    let problem = ManifestProblem::UnknownKind {
        api_version: manifest.api_version.clone(),
        similar: similar.and_then(kind_in_api_version),
    };
    ManifestError { place: manifest.place.clone(), id: manifest.id.clone(), problem }.into()
}

fn kind_in_api_version(resource: &Resource) -> Option<String> {
    let GroupKind { group, kind } = &resource.kind;
    let version = resource.versions.first()?;
    if group.is_empty() { Some(format!("{kind} in {version}")) } else { Some(format!("{kind} in {group}/{version}")) }
}

fn check_namespaces(
    view: &View,
    release: &ReleaseId,
    items: &[Item],
    index_of: &HashMap<ObjectRef, usize>,
    earlier: &[Item],
) -> Result<()> {
    // The release's record needs its namespace, even if no item is in it.
    let mut first_item_in: BTreeMap<&Name, Option<&Item>> = BTreeMap::from([(&release.namespace, None)]);
    for item in items {
        if let Some(namespace) = &item.id.namespace {
            first_item_in.entry(namespace).or_default().get_or_insert(item);
        }
    }

    // Every namespace is asked for before one is reported, so that they all take one round trip.
    first_item_in.retain(|name, _| {
        let id = ObjectRef::cluster_scoped(NAMESPACE, name);
        let is_in_input = index_of.contains_key(&id) || earlier.iter().any(|item| item.id == id);
        !is_in_input && view.is_absent(&id)
    });

    match first_item_in.pop_first() {
        None => Ok(()),
        Some((name, Some(item))) => Err(item.error(ManifestProblem::MissingNamespace(name.clone()))),
        Some((name, None)) => Err(InputError::MissingNamespace(name.clone()).into()),
    }
}

/// Equal for equal objects, however the files are laid out. It is stored in records, so its input never changes.
pub fn digest_of(items: &[Item]) -> String {
    let mut digests: Vec<String> = items.iter().map(digest_of_item).collect();
    digests.sort();
    sha256_hex(digests.concat().as_bytes())
}

fn digest_of_item(item: &Item) -> String {
    // This looks like `Debug` output, but it is spelled out on purpose, because that output may change.
    let step = match item.policy.step {
        Some(step) => format!("Some({step})"),
        None => "None".to_owned(),
    };
    let json = serde_json::to_string(&item.body()).expect("a JSON value can be written as JSON");
    sha256_hex(format!("{step} {json}").as_bytes())
}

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
fn assign_stages(view: &View, items: &mut [Item], index_of: &HashMap<ObjectRef, usize>) -> Result<()> {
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
