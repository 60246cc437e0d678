//! kpt and cli-utils: a ResourceGroup, or a ConfigMap whose keys are inventory ids.

use serde::Deserialize;

use super::installer::{INVENTORY_ID, KPT, RESOURCE_GROUP};
use super::reader::{Lister, ObjectEntry, Reader, decode_body, members_from_ids};
use crate::k8s::identity::Within;
use crate::k8s::kinds::CONFIG_MAP;
use crate::k8s::object::{Depth, Object};
use crate::k8s::secret::ConfigMap;
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::{Inventory, Member};
use crate::model::marks::InstallationRef;
use crate::model::policy::Policy;
use crate::snapshot::view::View;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceGroup {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    resources: Vec<ObjectEntry>,
}

pub struct Kpt;

impl Reader for Kpt {
    fn read_object(&self, _view: &View, object: &Object) -> Result<Inventory> {
        let Some(inventory_id) = object.labels.get(INVENTORY_ID) else {
            return Err(Error::bad_record(&object.id, RecordProblem::Lacks("inventory id")));
        };
        let mark = KPT.mark("", inventory_id);
        Ok(Inventory::of_installer_object(object, Some(mark), members(object)?))
    }

    fn list(&self, lister: &mut Lister) {
        lister.add_installer_objects(CONFIG_MAP, INVENTORY_ID, Depth::Metadata);
        lister.add_installer_objects(RESOURCE_GROUP, "", Depth::Full);
    }

    fn exists(&self, view: &View, mark: &InstallationRef) -> Result<bool> {
        let mut records = view.require_selected(CONFIG_MAP, Within::Cluster, INVENTORY_ID, Depth::Metadata)?;
        records.extend(view.require_selected(RESOURCE_GROUP, Within::Cluster, INVENTORY_ID, Depth::Metadata)?);
        Ok(records.iter().any(|record| record.labels.has(INVENTORY_ID, &mark.name)))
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
