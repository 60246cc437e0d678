//! flux-operator's ResourceSet and FluxInstance.

use serde_json::json;

use crate::installers::flux::spec::Applier;
use crate::installers::policy::Marker;
use crate::installers::{Installer, Suspend, SuspendPatch, decode_body, marks};
use crate::k8s::kinds::KnownKind;
use crate::k8s::labels::StringMap;
use crate::k8s::object::Object;
use crate::model::error::Result;
use crate::model::inventory::Inventory;
use crate::model::marks::{InstallationRef, InstallerId};
use crate::snapshot::view::View;

pub const RESOURCE_SET: KnownKind = ("fluxcd.controlplane.io", "ResourceSet");
pub const FLUX_INSTANCE: KnownKind = ("fluxcd.controlplane.io", "FluxInstance");
const KEEP: Marker = Marker { key: "fluxcd.controlplane.io/prune", value: "disabled" };

fn suspend_by_annotation() -> Suspend {
    let patch = json!({"metadata": {"annotations": {"fluxcd.controlplane.io/reconcile": "disabled"}}});
    Suspend::Patch(SuspendPatch { patch, blocks_finalizer: false })
}

pub struct ResourceSet;

impl Installer for ResourceSet {
    fn id(&self) -> InstallerId {
        InstallerId::new("resourceset")
    }

    fn product(&self) -> &'static str {
        "flux-operator"
    }

    fn object_kind(&self) -> Option<KnownKind> {
        Some(RESOURCE_SET)
    }

    fn read_object(&self, _view: &View, object: &Object) -> Result<Inventory> {
        decode_body::<Applier>(object)?.inventory(self.id(), object)
    }

    fn suspend(&self) -> Suspend {
        suspend_by_annotation()
    }

    fn keep_marker(&self, labels: &StringMap, annotations: &StringMap) -> Option<String> {
        KEEP.find_in(labels, annotations)
    }

    fn marks_in(&self, labels: &StringMap, _annotations: &StringMap) -> Vec<InstallationRef> {
        marks::from_pair(
            self.id(),
            labels,
            "resourceset.fluxcd.controlplane.io/namespace",
            "resourceset.fluxcd.controlplane.io/name",
        )
    }

    fn writes_as(&self, manager: &str) -> bool {
        manager == "flux-operator"
    }
}

pub struct FluxInstance;

impl Installer for FluxInstance {
    fn id(&self) -> InstallerId {
        InstallerId::new("fluxinstance")
    }

    fn product(&self) -> &'static str {
        "flux-operator"
    }

    fn object_kind(&self) -> Option<KnownKind> {
        Some(FLUX_INSTANCE)
    }

    fn read_object(&self, _view: &View, object: &Object) -> Result<Inventory> {
        decode_body::<Applier>(object)?.inventory(self.id(), object)
    }

    fn suspend(&self) -> Suspend {
        suspend_by_annotation()
    }

    fn marks_in(&self, labels: &StringMap, _annotations: &StringMap) -> Vec<InstallationRef> {
        marks::from_pair(self.id(), labels, "fluxcd.controlplane.io/namespace", "fluxcd.controlplane.io/name")
    }

    fn writes_as(&self, manager: &str) -> bool {
        manager == "flux-operator"
    }
}
