//! Checks manifests against the cluster and each other, and puts them in the order in which they are applied.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, ObjectRef, ReleaseId, sha256_hex};
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, LiveObject};
use crate::k8s::readiness::name_clash;
use crate::model::error::{Error, Result};
use crate::model::manifest::Manifest;
use crate::model::policy::Policy;
use crate::snapshot::Failure;
use crate::snapshot::view::View;
use crate::store::secrets::ROLE_LABEL;
use crate::teardown::order::waves;
use crate::teardown::plan::{Ordering, Reason, Until};
use crate::util::text::{join_truncated, printable};

/// The order within a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApplyPhase {
    Foundations,
    Configuration,
    Workloads,
    Interceptors,
    CustomResources,
}

impl ApplyPhase {
    fn of(kind: &GroupKind) -> Self {
        match kind.parts() {
            NAMESPACE | CRD => Self::Foundations,
            API_SERVICE | MUTATING_WEBHOOK | VALIDATING_WEBHOOK => Self::Interceptors,
            known if WORKLOADS.contains(&known) => Self::Workloads,
            _ if kind.is_custom() => Self::CustomResources,
            _ => Self::Configuration,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Item {
    pub manifest: Manifest,
    pub id: ObjectRef,
    pub resource: Arc<Resource>,
    pub policy: Policy,
    /// Everything in one stage is ready before the next begins: step, wave, and depth of `depends-on`.
    pub stage: (i32, i32, usize),
    pub phase: ApplyPhase,
}

impl Item {
    pub fn body(&self) -> Value {
        let mut body = self.manifest.body();
        match (&self.id.namespace, body.get_mut("metadata").and_then(Value::as_object_mut)) {
            (Some(namespace), Some(metadata)) => _ = metadata.insert("namespace".into(), (**namespace).into()),
            (None, Some(metadata)) => _ = metadata.remove("namespace"),
            (_, None) => {}
        }
        body
    }

    pub(super) fn live(&self, view: &View) -> Result<Option<LiveObject>> {
        match view.get(&self.id, Depth::Metadata) {
            // A kind that the input defines has no objects yet.
            Err(Failure::Unavailable(_)) if view.catalog().get(&self.id.kind).is_none() => Ok(None),
            found => found.map_err(Error::unreadable(&self.id)),
        }
    }

    fn fault(&self, message: impl std::fmt::Display) -> Error {
        Error::Input(format!("{}: {}: {message}", self.manifest.place, self.id))
    }
}

/// `earlier` is what this run applies first, for components: its CRDs and namespaces count as present.
pub fn prepare(view: &View, release: &ReleaseId, manifests: &[(i32, Manifest)], earlier: &[Item]) -> Result<Vec<Item>> {
    let definitions = earlier.iter().map(|item| &item.manifest).chain(manifests.iter().map(|(_, manifest)| manifest));
    let definitions = definitions.filter_map(|manifest| manifest.defines.as_deref());
    let mut resources: HashMap<_, _> =
        definitions.map(|defined| (defined.kind.clone(), Arc::new(defined.clone()))).collect();
    let (mut items, mut index_of) = (Vec::<Item>::new(), HashMap::new());
    for (step, manifest) in manifests {
        let kind = &manifest.id.kind;
        if !resources.contains_key(kind) {
            let served = view.catalog().get(kind).cloned().or_else(|| about_to_be_served(view, kind));
            resources.extend(served.map(|served| (kind.clone(), Arc::new(served))));
        }
        let resource = resources.get(kind).ok_or_else(|| unknown_kind(view, manifest))?.clone();
        let policy = Policy { step: manifest.policy.step.or((*step != 0).then_some(*step)), ..manifest.policy.clone() };
        let id = resource.identify(manifest.id.namespace.as_deref().unwrap_or(&release.namespace), &manifest.id.name);
        let ((step, wave), phase) = (policy.position(), ApplyPhase::of(kind));
        let item = Item { manifest: manifest.clone(), id, resource, policy, stage: (step, wave, 0), phase };
        if !item.resource.versions.iter().any(|version| **version == *manifest.version()) {
            let served = join_truncated(item.resource.versions.iter().map(|version| printable(version)), 5);
            return Err(
                item.fault(format!("the version {} is not served; use {served}", printable(&manifest.api_version)))
            );
        }
        if item.id.is(SECRET)
            && item.id.name.starts_with("unwind.")
            && !item.body()["metadata"]["labels"][ROLE_LABEL].is_null()
        {
            return Err(item.fault("this is one of unwind's own records, which cannot be a member"));
        }
        if let Some(first) = index_of.insert(item.id.clone(), items.len()) {
            return Err(item.fault(format!("a duplicate of the object at {}", items[first].manifest.place)));
        }
        items.push(item);
    }
    check_namespaces(view, release, &items, &index_of, earlier)?;
    stage(&mut items, &index_of, view)?;
    items.sort_by_key(|item| (item.stage, item.phase));
    Ok(items)
}

/// Discovery lags behind a CRD that somebody has just made.
fn about_to_be_served(view: &View, kind: &GroupKind) -> Option<Resource> {
    if view.catalog().unavailable.contains(&kind.group) {
        return None;
    }
    let is_viable = |crd: &&LiveObject| !crd.terminating && name_clash(crd.body()).is_none();
    let crds = view.undiscovered_crds(kind).ok()?;
    crds.iter()
        .filter(is_viable)
        .find_map(|crd| Resource::defined_by(crd.body()))
        .filter(|new| !new.versions.is_empty())
}

fn unknown_kind(view: &View, manifest: &Manifest) -> Error {
    let (place, kind) = (&manifest.place, &manifest.id.kind);
    if view.catalog().unavailable.contains(&kind.group) {
        return Error::unreadable(format!("{kind} for {place}"))(Failure::Unavailable(
            "its API group is unavailable".into(),
        ));
    }
    let alike = view.catalog().all().find(|resource| resource.kind.kind.eq_ignore_ascii_case(&kind.kind));
    let alike = alike.map(|known| {
        format!(
            "; it has {} in {}",
            printable(&known.kind.kind),
            printable(format!("{}/{}", known.kind.group, known.versions[0]).trim_start_matches('/'))
        )
    });
    let (name, version) = (printable(&kind.kind), printable(&manifest.api_version));
    Error::Input(format!(
        "{place}: unknown kind: the server has no {name} in {version}, and no CRD in the input defines it{}",
        alike.unwrap_or_default()
    ))
}

fn check_namespaces(
    view: &View,
    release: &ReleaseId,
    items: &[Item],
    index_of: &HashMap<ObjectRef, usize>,
    earlier: &[Item],
) -> Result<()> {
    let mut users = BTreeMap::from([(&*release.namespace, None)]);
    users.extend(items.iter().rev().filter_map(|item| Some((item.id.namespace.as_deref()?, Some(item)))));
    let is_missing = |name: &str| {
        let id = ObjectRef::new(NAMESPACE, "", name);
        !index_of.contains_key(&id)
            && earlier.iter().all(|item| item.id != id)
            && matches!(view.get(&id, Depth::Metadata), Ok(None))
    };
    let missing: Vec<_> = users.into_iter().filter(|(name, _)| is_missing(name)).collect();
    let Some((name, user)) = missing.first() else { return Ok(()) };
    let message =
        format!("the namespace {} does not exist; create it, or add a Namespace to the manifests", printable(name));
    Err(user.map_or_else(|| Error::Input(message.clone()), |item| item.fault(&message)))
}

fn stage(items: &mut [Item], index_of: &HashMap<ObjectRef, usize>, view: &View) -> Result<()> {
    let mut needs = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let crd =
            index_of.get(&ObjectRef::new(CRD, "", &item.resource.crd_name())).filter(|_| item.id.kind.is_custom());
        for (needed, what) in crd.map(|crd| (*crd, "its CRD")).into_iter().chain(dependencies(item, index_of, view)?) {
            if items[needed].stage > item.stage {
                return Err(item.fault(format!("{what}, {}, is in a later step", items[needed].id)));
            }
            if items[needed].stage == item.stage && (what != "its CRD" || !items[needed].policy.depends_on.is_empty()) {
                needs.push(Ordering {
                    first: vec![needed],
                    then: vec![index],
                    reason: Reason::DependsOn,
                    until: Until::Gone,
                });
            }
        }
    }
    let depths = waves(items.len(), &needs);
    if let Some(cyclic) = needs.iter().find(|need| depths[need.then[0]] <= depths[need.first[0]]) {
        return Err(
            items[cyclic.then[0]].fault(format!("depends-on forms a cycle through {}", items[cyclic.first[0]].id))
        );
    }
    let earliest = items.iter().map(|item| item.stage).min().unwrap_or_default();
    for (item, depth) in items.iter_mut().zip(depths) {
        item.stage = if item.id.is(NAMESPACE) { earliest } else { (item.stage.0, item.stage.1, depth) };
    }
    Ok(())
}

fn dependencies(item: &Item, index_of: &HashMap<ObjectRef, usize>, view: &View) -> Result<Vec<(usize, &'static str)>> {
    let mut found = Vec::new();
    for id in &item.policy.depends_on {
        match index_of.get(id) {
            Some(index) => found.extend((!id.is(NAMESPACE)).then_some((*index, "what it depends on"))),
            None if matches!(view.get(id, Depth::Metadata), Ok(None)) => {
                return Err(item.fault(format!("it depends on {id}, which is neither in the input nor in the cluster")));
            }
            None => {}
        }
    }
    Ok(found)
}

/// Equal for equal objects, however the files are laid out.
pub fn digest_of(items: &[Item]) -> String {
    let mut digests: Vec<_> =
        items.iter().map(|item| sha256_hex(format!("{:?} {}", item.policy.step, item.body()).as_bytes())).collect();
    digests.sort();
    sha256_hex(digests.concat().as_bytes())
}
