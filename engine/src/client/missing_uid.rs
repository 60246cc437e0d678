//! Objects without a UID, which an aggregated API server is free to return.
//!
//! The planner and the tracker tell objects apart by UID, so such objects would all count as one. Each gets a
//! substitute when it is read, and the substitute is never sent to the server.

use kube_unwind_plan::k8s::identity::{GroupKind, ObjectRef, Uid};
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;

use super::Reply;

pub(super) fn substitute(id: &ObjectRef) -> Uid {
    format!("no-uid:{}/{}/{}/{}", id.kind.group, id.kind.kind, id.ns(), id.name).as_str().into()
}

/// Returns `None` if the value has a UID of its own, or is no object with a name.
pub(super) fn substitute_for(kind: &GroupKind, object: &Value) -> Option<Uid> {
    if object.text("/metadata/uid").is_some() {
        return None;
    }
    let name = object.text("/metadata/name")?;
    Some(substitute(&ObjectRef::new(kind.clone(), object.str("/metadata/namespace"), name)))
}

pub(super) fn fill_in(kind: &GroupKind, reply: &mut Reply) {
    let mut object = reply.json();
    if let Some(uid) = substitute_for(kind, &object) {
        object["metadata"]["uid"] = (*uid.0).into();
        reply.body = object.to_string().into();
    }
}

/// Removes a substitute from a patch's metadata, or from a deletion's preconditions.
pub(super) fn remove_from(fields: Option<&mut Value>, id: &ObjectRef) {
    if let Some(Value::Object(fields)) = fields
        && fields.get("uid").and_then(Value::as_str) == Some(&*substitute(id).0)
    {
        fields.remove("uid");
    }
}
