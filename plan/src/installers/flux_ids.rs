//! The inventory ids of Flux, Timoni and cli-utils: `NAMESPACE_NAME_GROUP_KIND`.

use serde_json::Value;

use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::model::error::{Error, Result};
use crate::model::inventory::Member;
use crate::model::policy::Policy;
use crate::util::json::Lookup;
use crate::util::text::excerpt;

/// A colon in an RBAC name is written `__`, which a name may also hold as it is. The live mark decides between the
/// two readings.
fn readings(id: &str) -> Option<Vec<ObjectRef>> {
    let (namespace, rest) = id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    if name.is_empty() || kind.is_empty() {
        return None;
    }
    let mut names = vec![name.replace("__", ":"), name.to_owned()];
    names.dedup();
    Some(names.iter().map(|name| ObjectRef::new(GroupKind::new(group, kind), namespace, name)).collect())
}

pub fn members<'a>(record: &ObjectRef, ids: impl Iterator<Item = &'a str>, policy: &Policy) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for id in ids {
        let bad = || Error::bad_record(record, format!("\"{}\" is not an inventory id", excerpt(id)));
        members.extend(readings(id).ok_or_else(bad)?.into_iter().map(|id| Member::listed(id, policy.clone())));
    }
    Ok(members)
}

/// Reads `{entries: [{id, v}]}`.
pub fn entries(record: &ObjectRef, inventory: &Value, policy: &Policy) -> Result<Vec<Member>> {
    let is_list = inventory.is_object() && (inventory["entries"].is_array() || inventory["entries"].is_null());
    if !inventory.is_null() && !is_list {
        return Err(Error::bad_record(record, "its inventory is not a list of entries"));
    }
    members(record, inventory.items("/entries").iter().map(|entry| entry.str("/id")), policy)
}
