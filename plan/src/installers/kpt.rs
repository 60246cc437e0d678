//! kpt and cli-utils: a ResourceGroup, or a ConfigMap whose keys are inventory ids.

use serde_json::Value;

use super::flux_ids;
use super::marks::{Installer, Mark};
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::CONFIG_MAP;
use crate::k8s::object::Object;
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, Member};
use crate::model::policy::Policy;
use crate::util::json::Lookup;

pub const INVENTORY_ID: &str = "cli-utils.sigs.k8s.io/inventory-id";

pub fn read(object: &Object) -> Result<Inventory> {
    let id = object.labels.get(INVENTORY_ID).ok_or_else(|| Error::bad_record(&object.id, "it has no inventory id"))?;
    let members = if object.is(CONFIG_MAP) {
        flux_ids::members(&object.id, object.body().pairs("/data").map(|(key, _)| key), &Policy::default())?
    } else {
        let member = |entry| Ok(Member::listed(listed_object(&object.id, entry)?, Policy::default()));
        object.body().items("/spec/resources").iter().map(member).collect::<Result<_>>()?
    };
    Ok(Inventory::held_by(object, Mark::claim(Installer::Kpt, "", id), members))
}

/// Reads `{group or apiVersion, kind, namespace, name}`, which Argo CD and KubeVela also write.
pub fn listed_object(record: &ObjectRef, entry: &Value) -> Result<ObjectRef> {
    let (Some(kind), Some(name)) = (entry.text("/kind"), entry.text("/name")) else {
        return Err(Error::bad_record(record, "it lists an object with no kind or no name"));
    };
    let versioned = entry.text("/apiVersion").map(|version| GroupKind::from_api_version(version, kind));
    Ok(ObjectRef::new(
        versioned.unwrap_or_else(|| GroupKind::new(entry.str("/group"), kind)),
        entry.str("/namespace"),
        name,
    ))
}
