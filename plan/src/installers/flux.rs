//! Flux: Kustomizations, flux-operator's kinds, and a whole installation.

use super::marks::{Installer, Mark};
use super::{Holder, flux_ids};
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, Object};
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::policy::{Policy, either};
use crate::model::target::Source;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

pub const SELECTOR: &str = "app.kubernetes.io/part-of=flux";
pub const INSTANCE: &str = "app.kubernetes.io/instance";
const MACHINERY: [KnownKind; 11] = [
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

pub fn read(object: &Object, holder: Holder) -> Result<Inventory> {
    let body = object.body();
    if !body.at("/spec/kubeConfig").is_null() {
        return Ok(Inventory::remote(object, "spec.kubeConfig is set"));
    }
    let policy = match body.str("/spec/deletionPolicy") {
        "Orphan" => Policy::kept_by(&format!("deletionPolicy: Orphan on {}", object.id)),
        "" | "MirrorPrune" if body.at("/spec/prune") == false => {
            Policy::kept_by(&format!("prune: false on {}", object.id))
        }
        _ => Policy::default(),
    };
    let by = match holder {
        Holder::ResourceSet => Installer::ResourceSet,
        Holder::FluxInstance => Installer::FluxInstance,
        _ => Installer::Kustomization,
    };
    let members = flux_ids::entries(&object.id, body.at("/status/inventory"), &policy)?;
    let mark = Mark::claim(by, object.id.ns(), &object.id.name);
    Ok(Inventory { depends_on: depends_on(object), ..Inventory::held_by(object, mark, members) })
}

pub fn depends_on(object: &Object) -> Vec<Source> {
    let dependency = |named: &serde_json::Value| {
        let kind = named.text("/kind").map(|kind| GroupKind::from_api_version(named.str("/apiVersion"), kind));
        let namespace = named.text("/namespace").unwrap_or(object.id.ns());
        Source::Holder(ObjectRef::new(kind.unwrap_or(object.id.kind.clone()), namespace, named.str("/name")))
    };
    object.body().items("/spec/dependsOn").iter().map(dependency).collect()
}

/// Markers that stop a Kustomization from pruning an object, and mean nothing to other installers.
pub fn hands_off(object: &Object) -> Option<String> {
    let markers =
        [("kustomize.toolkit.fluxcd.io/reconcile", "disabled"), ("kustomize.toolkit.fluxcd.io/ssa", "Ignore")];
    markers.into_iter().find_map(|marker| either(&object.labels, &object.annotations, marker))
}

/// Every object of Flux's kinds that this installation serves, and the installation's own objects.
pub fn read_all(view: &View, namespace: &str) -> Result<Option<Inventory>> {
    let source = Source::Flux(namespace.into());
    let select = |kind: KnownKind, namespace: &str, labels: &str| {
        view.select(kind, namespace, labels, Depth::for_planning(&kind.into())).map_err(Error::unreadable(&source))
    };
    let own = format!("{SELECTOR},{INSTANCE}={namespace}");
    let machinery: Vec<_> = MACHINERY.into_iter().map(|kind| select(kind, namespace, &own)).collect();
    let controllers = select(DEPLOYMENT, "", SELECTOR)?;
    let machinery: Vec<_> = machinery.into_iter().collect::<Result<Vec<_>>>()?.concat();
    view.settle()?;
    if machinery.is_empty() {
        return Ok(None);
    }
    let (ours, others): (Vec<_>, Vec<_>) = controllers.iter().partition(|controller| controller.id.ns() == namespace);
    let containers = ours.iter().filter_map(|controller| controller.workload()).flat_map(|pods| &pods.containers);
    let confined = containers.flat_map(|c| &c.arguments).any(|argument| &**argument == "--watch-all-namespaces=false");
    let searched = if confined || !others.is_empty() { namespace } else { "" };
    let is_flux = |kind: &GroupKind| kind.group.ends_with(".toolkit.fluxcd.io");
    let is_operator =
        |kind: &GroupKind| [Holder::FluxInstance.kind(), Holder::ResourceSet.kind()].contains(&kind.parts());
    let mut members = Vec::new();
    for resource in
        view.catalog().searchable().filter(|resource| is_flux(&resource.kind) || is_operator(&resource.kind))
    {
        let objects =
            view.list(resource.kind.clone(), searched, Depth::Full).map_err(Error::unreadable(&resource.kind))?;
        members.extend(objects.iter().map(|object| Member::live(object, MemberRole::Pinned)));
    }
    members.extend(machinery.iter().map(|object| Member::live(object, MemberRole::InstallerComponent)));
    let mut inventory = Inventory::new(source.clone(), None, members);
    if let Some(other) = others.first().filter(|_| !confined) {
        let warning =
            format!("another Flux runs {}, so {source} takes only the Flux objects in its own namespace", other.id);
        inventory.warnings.push(warning);
    }
    Ok(Some(inventory))
}
