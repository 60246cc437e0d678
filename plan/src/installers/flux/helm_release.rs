//! Flux's HelmRelease: the Helm release that it made, and its HelmChart.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::installers::entries::IdList;
use crate::installers::flux::spec::{Dependency, KUBE_CONFIG_IS_SET, suspend_by_spec};
use crate::installers::helm::Helm;
use crate::installers::{Installer, Suspend, decode_body, marks};
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{CRD, KnownKind};
use crate::k8s::labels::StringMap;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::{InstallationRef, InstallerId, Mark};
use crate::model::policy::Policy;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::decode::{empty_as_none, null_as_default};
use crate::util::digest::sha256_hex;

const HELM_RELEASE: KnownKind = ("helm.toolkit.fluxcd.io", "HelmRelease");
const HELM_CHART: KnownKind = ("source.toolkit.fluxcd.io", "HelmChart");
const LONGEST_RELEASE_NAME: usize = 53;

#[derive(Deserialize)]
struct Body {
    #[serde(default, deserialize_with = "null_as_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "null_as_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    kube_config: Option<IgnoredAny>,
    #[serde(deserialize_with = "empty_as_none")]
    release_name: Option<String>,
    #[serde(deserialize_with = "empty_as_none")]
    target_namespace: Option<String>,
    #[serde(deserialize_with = "empty_as_none")]
    storage_namespace: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    depends_on: Vec<Dependency>,
    #[serde(deserialize_with = "null_as_default")]
    uninstall: Uninstall,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Uninstall {
    disable_hooks: Option<bool>,
    #[serde(deserialize_with = "empty_as_none")]
    deletion_propagation: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    #[serde(deserialize_with = "null_as_default")]
    history: Vec<HistoryEntry>,
    #[serde(deserialize_with = "empty_as_none")]
    storage_namespace: Option<String>,
    /// `NAMESPACE/NAME`.
    #[serde(deserialize_with = "null_as_default")]
    helm_chart: String,
    #[serde(deserialize_with = "null_as_default")]
    inventory: IdList,
}

#[derive(Deserialize)]
struct HistoryEntry {
    name: String,
    #[serde(default, deserialize_with = "empty_as_none")]
    namespace: Option<String>,
    version: Option<i64>,
}

pub struct HelmRelease;

impl Installer for HelmRelease {
    fn id(&self) -> InstallerId {
        InstallerId::new("helmrelease")
    }

    fn product(&self) -> &'static str {
        "flux"
    }

    fn object_kind(&self) -> Option<KnownKind> {
        Some(HELM_RELEASE)
    }

    fn read_object(&self, view: &View, object: &Object) -> Result<Inventory> {
        let body: Body = decode_body(object)?;
        if body.spec.kube_config.is_some() {
            return Ok(Inventory::in_other_cluster(object, KUBE_CONFIG_IS_SET));
        }

        let mut inventory = Inventory::of_installer_object(object, None, Vec::new());
        inventory.depends_on = body.spec.depends_on.iter().map(|dependency| dependency.source(&object.id)).collect();
        if let Some(release) = read_own_release(view, object, &body)? {
            inventory.mark = release.mark;
            inventory.members = release.members;
            inventory.members.retain(|member| !member.is_inferred_crd());
            inventory.hooks = release.hooks;
        }
        body.spec.uninstall.apply_to(&mut inventory).map_err(|problem| Error::bad_record(&object.id, problem))?;

        // Only this list has the CRDs in the crds/ folders of subcharts.
        for listed in body.status.inventory.members(&object.id, &Policy::default())? {
            if listed.id.is(CRD) && inventory.members.iter().all(|known| known.id != listed.id) {
                inventory.members.push(Member { role: MemberRole::LeftCrd, ..listed });
            }
        }
        if let Some((namespace, name)) = body.status.helm_chart.split_once('/')
            && let Some(chart) = get_if_marked(view, object, &ObjectRef::new(HELM_CHART, namespace, name))
        {
            inventory.members.push(Member::live(&chart, MemberRole::Pinned));
        }
        Ok(inventory)
    }

    fn suspend(&self) -> Suspend {
        suspend_by_spec()
    }

    fn marks_in(&self, labels: &StringMap, _annotations: &StringMap) -> Vec<InstallationRef> {
        marks::from_pair(self.id(), labels, "helm.toolkit.fluxcd.io/namespace", "helm.toolkit.fluxcd.io/name")
    }

    fn writes_as(&self, manager: &str) -> bool {
        manager == "helm-controller"
    }

    fn delegating_object(&self, mark: &Mark, own: &InstallationRef) -> Option<ObjectRef> {
        match mark {
            Mark::Installation(release) if release.installer == Helm.id() => {
                Some(ObjectRef::new(HELM_RELEASE, own.ns(), &own.name))
            }
            _ => None,
        }
    }

    fn objects_meant_by(&self, view: &View, mark: &InstallationRef) -> Vec<ObjectRef> {
        if mark.installer == self.id() {
            return vec![ObjectRef::new(HELM_RELEASE, mark.ns(), &mark.name)];
        }
        find_by_release(view, mark).into_iter().map(|found| found.object.id.clone()).collect()
    }

    fn objects_managing(&self, view: &View, release: &InstallationRef) -> Vec<LiveObject> {
        let mut found = find_by_release(view, release);
        found.retain(|found| found.body.storage_namespace(&found.object.id) == release.ns());
        found.into_iter().map(|found| found.object).collect()
    }
}

impl Body {
    /// The Helm release as its members' marks name it. The status comes first, since the spec may have changed.
    fn release(&self, id: &ObjectRef) -> InstallationRef {
        let namespace = self.spec.target_namespace.as_deref().unwrap_or(id.ns());
        if let Some(latest) = self.status.history.iter().max_by_key(|entry| entry.version) {
            return InstallationRef::new(Helm.id(), latest.namespace.as_deref().unwrap_or(namespace), &latest.name);
        }

        let name = match (&self.spec.release_name, &self.spec.target_namespace) {
            (Some(name), _) => name.clone(),
            (None, Some(target_namespace)) => format!("{target_namespace}-{}", id.name),
            (None, None) => id.name.to_string(),
        };
        InstallationRef::new(Helm.id(), namespace, &shortened(name))
    }

    fn storage_namespace<'a>(&'a self, id: &'a ObjectRef) -> &'a str {
        self.status.storage_namespace.as_deref().or(self.spec.storage_namespace.as_deref()).unwrap_or(id.ns())
    }
}

impl Uninstall {
    fn apply_to(&self, inventory: &mut Inventory) -> Result<(), RecordProblem> {
        if self.disable_hooks == Some(true) {
            inventory.hooks.clear();
        }

        let Some(word) = &self.deletion_propagation else { return Ok(()) };
        let propagation = word.parse().or(Err(RecordProblem::Lacks("spec.uninstall.deletionPropagation")))?;
        for member in &mut inventory.members {
            if member.role == MemberRole::Member && member.policy.propagation.is_none() {
                member.policy.propagation = Some(propagation);
            }
        }
        Ok(())
    }
}

/// Shortens a name that is too long for Helm in the same way as Flux does.
fn shortened(name: String) -> String {
    if name.len() <= LONGEST_RELEASE_NAME {
        return name;
    }
    let start = &name[..name.floor_char_boundary(40)];
    format!("{start}-{}", &sha256_hex(name.as_bytes())[..12])
}

fn read_own_release(view: &View, object: &Object, body: &Body) -> Result<Option<Inventory>> {
    let stored = InstallationRef::new(Helm.id(), body.storage_namespace(&object.id), &body.release(&object.id).name);
    let Some(release) = Helm.read_named(view, &stored)? else { return Ok(None) };
    if !body.status.history.is_empty() {
        return Ok(Some(release));
    }

    // With no history, a release of the same name may be one that somebody installed by hand.
    // Every member is asked for, so that they are all read in one round trip.
    let marked: Vec<_> = release.members.iter().filter_map(|member| get_if_marked(view, object, &member.id)).collect();
    if marked.is_empty() { Ok(None) } else { Ok(Some(release)) }
}

fn get_if_marked(view: &View, helm_release: &Object, id: &ObjectRef) -> Option<LiveObject> {
    let mark = marks::of_installer_object(HelmRelease.id(), helm_release);
    let found = view.best_effort(Check::Installers).get(id, Depth::Metadata);
    found.filter(|object| HelmRelease.is_marked(&mark, object))
}

struct Decoded {
    object: LiveObject,
    body: Body,
}

/// The HelmReleases that install this Helm release in this cluster.
fn find_by_release(view: &View, release: &InstallationRef) -> Vec<Decoded> {
    if release.installer != Helm.id() {
        return Vec::new();
    }

    let mut found = Vec::new();
    for object in view.best_effort(Check::Installers).list_if_served(HELM_RELEASE, Within::Cluster, Depth::Full) {
        // One that cannot be decoded is still found through its own labels on the members.
        let Ok(body) = decode_body::<Body>(&object) else { continue };
        if body.spec.kube_config.is_none() && body.release(&object.id) == *release {
            found.push(Decoded { object, body });
        }
    }
    found
}
