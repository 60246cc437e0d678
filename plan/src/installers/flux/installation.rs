//! A whole installation of Flux: every object of Flux's kinds that it serves, and its own components.

use crate::installers::flux::operator::{FLUX_INSTANCE, RESOURCE_SET};
use crate::installers::{Installer, Lister, TargetForm};
use crate::k8s::identity::{GroupKind, Within};
use crate::k8s::kinds::{
    CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CRD, DEPLOYMENT, KnownKind, NAMESPACE, NETWORK_POLICY, ROLE, ROLE_BINDING,
    SERVICE, SERVICE_ACCOUNT,
};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::{InstallationRef, InstallerId};
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::snapshot::view::View;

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

pub struct Flux;

impl Installer for Flux {
    fn id(&self) -> InstallerId {
        InstallerId::new("flux")
    }

    fn product(&self) -> &'static str {
        "flux"
    }

    fn target_form(&self) -> Option<TargetForm> {
        Some(TargetForm::Namespace)
    }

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
            if controller.labels.has(INSTANCE_LABEL, controller.id.ns()) {
                lister.add_named(self, &controller, controller.id.ns(), "installed");
            }
        }
    }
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
        || matches!(kind.parts(), FLUX_INSTANCE | RESOURCE_SET)
}
