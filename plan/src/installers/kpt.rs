//! kpt and cli-utils: a ResourceGroup, or a ConfigMap whose keys are inventory ids.

use serde::Deserialize;

use crate::installers::entries::{ObjectEntry, members_from_ids};
use crate::installers::policy::Marker;
use crate::installers::{Existence, Installer, Lister, decode_body, marks};
use crate::k8s::identity::Within;
use crate::k8s::kinds::{CONFIG_MAP, KnownKind};
use crate::k8s::labels::StringMap;
use crate::k8s::object::{Depth, Object};
use crate::k8s::secret::ConfigMap;
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::{Inventory, Member};
use crate::model::marks::{InstallationRef, InstallerId, Mark};
use crate::model::policy::Policy;
use crate::snapshot::view::View;
use crate::util::decode::null_as_default;

const RESOURCE_GROUP: KnownKind = ("kpt.dev", "ResourceGroup");
const INVENTORY_ID: &str = "cli-utils.sigs.k8s.io/inventory-id";
const KEEP_MARKERS: [Marker; 2] = [
    Marker { key: "cli-utils.sigs.k8s.io/on-remove", value: "keep" },
    Marker { key: "client.lifecycle.config.k8s.io/deletion", value: "detach" },
];

#[derive(Deserialize)]
struct ResourceGroup {
    #[serde(default, deserialize_with = "null_as_default")]
    spec: Spec,
}

#[derive(Default, Deserialize)]
struct Spec {
    #[serde(default, deserialize_with = "null_as_default")]
    resources: Vec<ObjectEntry>,
}

pub struct Kpt;

impl Installer for Kpt {
    fn id(&self) -> InstallerId {
        InstallerId::new("kpt")
    }

    fn product(&self) -> &'static str {
        "kpt"
    }

    fn object_kind(&self) -> Option<KnownKind> {
        Some(RESOURCE_GROUP)
    }

    fn is_installer_object(&self, object: &Object) -> bool {
        object.is(RESOURCE_GROUP) || (object.is(CONFIG_MAP) && object.labels.get(INVENTORY_ID).is_some())
    }

    fn read_object(&self, _view: &View, object: &Object) -> Result<Inventory> {
        let Some(inventory_id) = object.labels.get(INVENTORY_ID) else {
            return Err(Error::bad_record(&object.id, RecordProblem::Lacks("inventory id")));
        };
        let mark = Mark::Installation(InstallationRef::unqualified(self.id(), inventory_id));
        Ok(Inventory::of_installer_object(object, Some(mark), members(object)?))
    }

    fn list(&self, lister: &mut Lister) {
        for config_map in lister.select(CONFIG_MAP, INVENTORY_ID, Depth::Metadata) {
            lister.add_installer_object(&config_map);
        }
        lister.add_installer_objects(RESOURCE_GROUP);
    }

    fn keep_marker(&self, labels: &StringMap, annotations: &StringMap) -> Option<String> {
        KEEP_MARKERS.iter().find_map(|marker| marker.find_in(labels, annotations))
    }

    fn existence(&self, view: &View, mark: &InstallationRef) -> Result<Existence> {
        let mut records = view.require_selected(CONFIG_MAP, Within::Cluster, INVENTORY_ID, Depth::Metadata)?;
        records.extend(view.require_selected(RESOURCE_GROUP, Within::Cluster, INVENTORY_ID, Depth::Metadata)?);
        Ok(Existence::of(records.iter().any(|record| record.labels.has(INVENTORY_ID, &mark.name))))
    }

    fn marks_in(&self, _labels: &StringMap, annotations: &StringMap) -> Vec<InstallationRef> {
        marks::from_key(self.id(), annotations, "config.k8s.io/owning-inventory")
    }

    fn writes_as(&self, manager: &str) -> bool {
        matches!(manager, "kpt" | "kubectl" | "kubectl-client-side-apply" | "configsync.gke.io")
    }
}

fn members(object: &Object) -> Result<Vec<Member>> {
    if object.is(CONFIG_MAP) {
        let config_map: ConfigMap = decode_body(object)?;
        return members_from_ids(&object.id, config_map.data.keys().map(String::as_str), &Policy::default());
    }

    let group: ResourceGroup = decode_body(object)?;
    let mut members = Vec::new();
    for entry in &group.spec.resources {
        members.push(Member::listed(entry.id(&object.id)?, Policy::default()));
    }
    Ok(members)
}
