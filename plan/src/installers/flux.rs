//! Flux: Kustomizations, HelmReleases, flux-operator's kinds, and a whole installation of Flux itself.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::helm::{self, Helm};
use super::installer::{FLUX_HELM, FLUX_INSTANCE, HELM, HELM_RELEASE, KUSTOMIZATION, RESOURCE_SET, of_object};
use super::marks::is_marked;
use super::reader::{IdList, Lister, Reader, decode_body};
use crate::k8s::identity::{GroupKind, ObjectRef, Within};
use crate::k8s::kinds::{
    CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CRD, DEPLOYMENT, KnownKind, NAMESPACE, NETWORK_POLICY, ROLE, ROLE_BINDING,
    SERVICE, SERVICE_ACCOUNT,
};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::InstallationRef;
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::decode::empty_as_none;
use crate::util::digest::sha256_hex;

const KUBE_CONFIG_IS_SET: &str = "spec.kubeConfig is set";
const HELM_CHART: KnownKind = ("source.toolkit.fluxcd.io", "HelmChart");
const LONGEST_RELEASE_NAME: usize = 53;
const SELECTOR: &str = "app.kubernetes.io/part-of=flux";
/// Its value is the namespace that Flux is installed in.
const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
const COMPONENT_KINDS: [KnownKind; 11] = [
    DEPLOYMENT,
    SERVICE,
    SERVICE_ACCOUNT,
    NETWORK_POLICY,
    ("", "ResourceQuota"),
    ROLE,
    ROLE_BINDING,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CRD,
    NAMESPACE,
];

/// An object that applies manifests and lists them in its status: a Kustomization, a ResourceSet or a FluxInstance.
pub struct Applier;

impl Reader for Applier {
    fn read_object(&self, _view: &View, object: &Object) -> Result<Inventory> {
        let body: Applied = decode_body(object)?;
        if body.spec.kube_config.is_some() {
            return Ok(Inventory::in_other_cluster(object, KUBE_CONFIG_IS_SET));
        }
        // The CRD requires this field. Without it we cannot tell whether the members are meant to be kept.
        if body.spec.prune.is_none() && KUSTOMIZATION.object_kind().is_some_and(|kind| object.is(kind)) {
            return Err(Error::bad_record(&object.id, RecordProblem::Lacks("spec.prune")));
        }

        let members = body.status.inventory.members(&object.id, &body.member_policy(&object.id))?;
        let mark = of_object(object).map(|installer| installer.mark(object.id.ns(), &object.id.name));
        let mut inventory = Inventory::of_installer_object(object, mark, members);
        inventory.depends_on = body.spec.depends_on.iter().map(|dependency| dependency.source(&object.id)).collect();
        Ok(inventory)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Applied {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    kube_config: Option<IgnoredAny>,
    prune: Option<bool>,
    deletion_policy: DeletionPolicy,
    depends_on: Vec<Dependency>,
}

#[derive(Default, Deserialize)]
enum DeletionPolicy {
    #[default]
    #[serde(alias = "")]
    MirrorPrune,
    Delete,
    WaitForTermination,
    Orphan,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    inventory: IdList,
}

impl Applied {
    fn member_policy(&self, id: &ObjectRef) -> Policy {
        match self.spec.deletion_policy {
            DeletionPolicy::Orphan => Policy::kept_by(&format!("deletionPolicy: Orphan on {id}")),
            DeletionPolicy::MirrorPrune if self.spec.prune == Some(false) => {
                Policy::kept_by(&format!("prune: false on {id}"))
            }
            DeletionPolicy::MirrorPrune | DeletionPolicy::Delete | DeletionPolicy::WaitForTermination => {
                Policy::default()
            }
        }
    }
}

/// An entry of `spec.dependsOn`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dependency {
    #[serde(default)]
    api_version: String,
    #[serde(default, deserialize_with = "empty_as_none")]
    kind: Option<String>,
    #[serde(default, deserialize_with = "empty_as_none")]
    namespace: Option<String>,
    name: String,
}

impl Dependency {
    /// The kind and the namespace default to those of the object that has the dependency.
    fn source(&self, dependent: &ObjectRef) -> Source {
        let kind = match &self.kind {
            Some(kind) => GroupKind::from_api_version(&self.api_version, kind),
            None => dependent.kind.clone(),
        };
        let namespace = self.namespace.as_deref().unwrap_or(dependent.ns());
        Source::InstallerObject(ObjectRef::new(kind, namespace, &self.name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Release {
    spec: ReleaseSpec,
    status: ReleaseStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReleaseSpec {
    kube_config: Option<IgnoredAny>,
    #[serde(deserialize_with = "empty_as_none")]
    release_name: Option<String>,
    #[serde(deserialize_with = "empty_as_none")]
    target_namespace: Option<String>,
    #[serde(deserialize_with = "empty_as_none")]
    storage_namespace: Option<String>,
    depends_on: Vec<Dependency>,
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
struct ReleaseStatus {
    history: Vec<HistoryEntry>,
    #[serde(deserialize_with = "empty_as_none")]
    storage_namespace: Option<String>,
    /// `NAMESPACE/NAME`.
    helm_chart: String,
    inventory: IdList,
}

#[derive(Deserialize)]
struct HistoryEntry {
    name: String,
    #[serde(default, deserialize_with = "empty_as_none")]
    namespace: Option<String>,
    version: Option<i64>,
}

/// A HelmRelease has the Helm release that it made, and its HelmChart.
pub struct HelmRelease;

impl Reader for HelmRelease {
    fn read_object(&self, view: &View, object: &Object) -> Result<Inventory> {
        let body: Release = decode_body(object)?;
        if body.spec.kube_config.is_some() {
            return Ok(Inventory::in_other_cluster(object, KUBE_CONFIG_IS_SET));
        }

        let mut inventory = Inventory::of_installer_object(object, None, Vec::new());
        inventory.depends_on = body.spec.depends_on.iter().map(|dependency| dependency.source(&object.id)).collect();
        if let Some(release) = read_own_release(view, object, &body)? {
            helm::add_release(&mut inventory, release);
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
}

impl Release {
    /// The Helm release as its members' marks name it. The status comes first, since the spec may have changed.
    fn release(&self, id: &ObjectRef) -> InstallationRef {
        let namespace = self.spec.target_namespace.as_deref().unwrap_or(id.ns());
        if let Some(latest) = self.status.history.iter().max_by_key(|entry| entry.version) {
            return HELM.installation(latest.namespace.as_deref().unwrap_or(namespace), &latest.name);
        }

        let name = match (&self.spec.release_name, &self.spec.target_namespace) {
            (Some(name), _) => name.clone(),
            (None, Some(target_namespace)) => format!("{target_namespace}-{}", id.name),
            (None, None) => id.name.to_string(),
        };
        HELM.installation(namespace, &shortened(name))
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

fn read_own_release(view: &View, object: &Object, body: &Release) -> Result<Option<Inventory>> {
    let stored = HELM.installation(body.storage_namespace(&object.id), &body.release(&object.id).name);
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
    let mark = FLUX_HELM.mark(helm_release.id.ns(), &helm_release.id.name);
    view.best_effort(Check::Installers).get(id, Depth::Metadata).filter(|object| is_marked(&mark, object))
}

/// The HelmReleases that install this Helm release in this cluster, each with the namespace of the release's records.
pub fn helm_releases_of(view: &View, release: &InstallationRef) -> Vec<(LiveObject, String)> {
    let mut found = Vec::new();
    for object in view.best_effort(Check::Installers).list_if_served(HELM_RELEASE, Within::Cluster, Depth::Full) {
        // One that cannot be decoded is still found through its own labels on the members.
        let Ok(body) = view.decode_once(&object, || decode_body::<Release>(&object)) else { continue };
        if body.spec.kube_config.is_none() && body.release(&object.id) == *release {
            found.push((object.clone(), body.storage_namespace(&object.id).to_owned()));
        }
    }
    found
}

/// A whole installation of Flux: every object of Flux's kinds that it serves, and its own components.
pub struct Flux;

impl Reader for Flux {
    fn read_named(&self, view: &View, flux: &InstallationRef) -> Result<Option<Inventory>> {
        let namespace = &*flux.name;
        let components = components(view, namespace)?;
        let controllers = view.require_selected(DEPLOYMENT, Within::Cluster, SELECTOR, Depth::Full)?;
        view.settle()?;
        if components.is_empty() {
            return Ok(None);
        }

        let mut inventory = Inventory::new(Source::Named(flux.clone()), None, Vec::new());
        let (ours, others): (Vec<_>, Vec<_>) = controllers.iter().partition(|found| found.id.ns() == namespace);
        let served = if ours.iter().any(|controller| watches_one_namespace(controller)) {
            Within::Namespace(namespace)
        } else if let Some(other) = others.first() {
            let text =
                format!("another Flux runs {}, so {flux} deletes only the Flux objects in its own namespace", other.id);
            inventory.warnings.push(Warning::FromInstaller { code: "another-flux", text });
            Within::Namespace(namespace)
        } else {
            Within::Cluster
        };

        for resource in view.catalog().searchable().filter(|resource| is_flux_kind(&resource.kind)) {
            for object in view.require_selected(resource.kind.clone(), served, "", Depth::Full)? {
                inventory.members.push(Member::live(&object, MemberRole::Pinned));
            }
        }
        for component in components {
            inventory.members.push(Member::live(&component, MemberRole::InstallerComponent));
        }
        Ok(Some(inventory))
    }

    fn list(&self, lister: &mut Lister) {
        for controller in lister.select(DEPLOYMENT, SELECTOR, Depth::Metadata) {
            if is_component(&controller) {
                lister.add_named(&controller, controller.id.ns(), "installed");
            }
        }
    }
}

pub fn is_component(object: &Object) -> bool {
    object.labels.match_query(SELECTOR) && object.labels.has(INSTANCE_LABEL, object.id.ns())
}

fn components(view: &View, namespace: &str) -> Result<Vec<LiveObject>> {
    let selector = format!("{SELECTOR},{INSTANCE_LABEL}={namespace}");
    let mut components = Vec::new();
    for kind in COMPONENT_KINDS {
        let depth = Depth::for_planning(&kind.into());
        components.extend(view.require_selected(kind, Within::Namespace(namespace), &selector, depth)?);
    }
    Ok(components)
}

fn watches_one_namespace(controller: &Object) -> bool {
    let Some(workload) = controller.workload() else { return false };
    let mut arguments = workload.containers.iter().flat_map(|container| &container.arguments);
    arguments.any(|argument| &**argument == "--watch-all-namespaces=false")
}

fn is_flux_kind(kind: &GroupKind) -> bool {
    kind.group.ends_with(".toolkit.fluxcd.io")
        || kind.group.ends_with(".extensions.fluxcd.io")
        || [FLUX_INSTANCE.object_kind(), RESOURCE_SET.object_kind()].contains(&Some(kind.parts()))
}
