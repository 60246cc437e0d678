//! Flux's Kustomization.

use crate::installers::flux::spec::{Applier, suspend_by_spec};
use crate::installers::policy::Marker;
use crate::installers::{Installer, Suspend, decode_body, marks};
use crate::k8s::kinds::KnownKind;
use crate::k8s::labels::StringMap;
use crate::k8s::object::Object;
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::Inventory;
use crate::model::marks::{InstallationRef, InstallerId};
use crate::snapshot::view::View;

const KEEP: Marker = Marker { key: "kustomize.toolkit.fluxcd.io/prune", value: "disabled" };
/// These stop a Kustomization from pruning an object, and mean nothing to other installers.
const NOT_RECONCILED: [Marker; 2] = [
    Marker { key: "kustomize.toolkit.fluxcd.io/reconcile", value: "disabled" },
    Marker { key: "kustomize.toolkit.fluxcd.io/ssa", value: "Ignore" },
];

pub struct Kustomization;

impl Installer for Kustomization {
    fn id(&self) -> InstallerId {
        InstallerId::new("kustomization")
    }

    fn product(&self) -> &'static str {
        "flux"
    }

    fn object_kind(&self) -> Option<KnownKind> {
        Some(("kustomize.toolkit.fluxcd.io", "Kustomization"))
    }

    fn read_object(&self, _view: &View, object: &Object) -> Result<Inventory> {
        let kustomization: Applier = decode_body(object)?;
        // The CRD requires this field. Without it we cannot tell whether the members are meant to be kept.
        if kustomization.spec.prune.is_none() && kustomization.spec.kube_config.is_none() {
            return Err(Error::bad_record(&object.id, RecordProblem::Lacks("spec.prune")));
        }
        kustomization.inventory(self.id(), object)
    }

    fn suspend(&self) -> Suspend {
        suspend_by_spec()
    }

    fn keep_marker(&self, labels: &StringMap, annotations: &StringMap) -> Option<String> {
        KEEP.find_in(labels, annotations)
    }

    fn member_keep_marker(&self, member: &Object) -> Option<String> {
        NOT_RECONCILED.iter().find_map(|marker| marker.find_in(&member.labels, &member.annotations))
    }

    fn marks_in(&self, labels: &StringMap, _annotations: &StringMap) -> Vec<InstallationRef> {
        marks::from_pair(self.id(), labels, "kustomize.toolkit.fluxcd.io/namespace", "kustomize.toolkit.fluxcd.io/name")
    }

    fn writes_as(&self, manager: &str) -> bool {
        manager == "kustomize-controller"
    }
}
