//! Checks manifests against the cluster and against each other.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::order::{self, ApplyPhase, Stage};
use crate::installers;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::k8s::kinds::{NAMESPACE, SECRET};
use crate::k8s::object::{Depth, LiveObject};
use crate::k8s::readiness::name_clash;
use crate::model::error::{Error, InputError, ManifestError, ManifestProblem, Result};
use crate::model::manifest::Manifest;
use crate::model::policy::Policy;
use crate::model::release::ReleaseId;
use crate::snapshot::read::{Failure, Unreadable};
use crate::snapshot::view::View;
use crate::store::secrets::KIND_LABEL;
use crate::util::digest::sha256_hex;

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

    pub(super) fn error(&self, problem: ManifestProblem) -> Error {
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
        if let Some(first) = index_of.insert(item.id.clone(), items.len()) {
            return Err(item.error(ManifestProblem::Duplicate(items[first].manifest.place.clone())));
        }
        items.push(item);
    }

    check_namespaces(view, release, &items, &index_of, earlier)?;
    order::assign_stages(view, &mut items, &index_of)?;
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
