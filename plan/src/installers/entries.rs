//! The forms of inventory entry that several installers share.

use serde::Deserialize;

use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::Member;
use crate::model::policy::Policy;
use crate::util::decode::null_as_default;

/// A list of the inventory ids that cli-utils defines.
#[derive(Default, Deserialize)]
pub struct IdList {
    entries: Option<Vec<IdEntry>>,
}

#[derive(Deserialize)]
struct IdEntry {
    id: String,
}

impl IdList {
    pub fn members(&self, record: &ObjectRef, policy: &Policy) -> Result<Vec<Member>> {
        let entries = self.entries.as_deref().unwrap_or_default();
        members_from_ids(record, entries.iter().map(|entry| entry.id.as_str()), policy)
    }
}

pub fn members_from_ids<'a>(
    record: &ObjectRef,
    ids: impl Iterator<Item = &'a str>,
    policy: &Policy,
) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for id in ids {
        let Some(objects) = parse_id(id) else {
            return Err(Error::bad_record(record, RecordProblem::BadInventoryId(id.into())));
        };
        members.extend(objects.into_iter().map(|object| Member::listed(object, policy.clone())));
    }
    Ok(members)
}

/// The objects that `NAMESPACE_NAME_GROUP_KIND` could mean.
///
/// A colon in an RBAC name is written `__`, but a name may also contain `__` itself. So both readings are returned,
/// and the mark on the live object decides between them.
fn parse_id(id: &str) -> Option<Vec<ObjectRef>> {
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

/// An entry with a field for each part of an identity. It has either an `apiVersion` or a `group`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectEntry {
    #[serde(default, deserialize_with = "null_as_default")]
    api_version: String,
    #[serde(default, deserialize_with = "null_as_default")]
    group: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub kind: String,
    #[serde(default, deserialize_with = "null_as_default")]
    namespace: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub name: String,
}

impl ObjectEntry {
    pub fn id(&self, record: &ObjectRef) -> Result<ObjectRef> {
        if self.kind.is_empty() || self.name.is_empty() {
            return Err(Error::bad_record(record, RecordProblem::UnnamedMember));
        }
        let kind = if self.api_version.is_empty() {
            GroupKind::new(&self.group, &self.kind)
        } else {
            GroupKind::from_api_version(&self.api_version, &self.kind)
        };
        Ok(ObjectRef::new(kind, &self.namespace, &self.name))
    }
}
