//! Create, update, merge patch and server-side apply.

use std::sync::Arc;

use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;

use super::deletion::is_held;
use super::kinds::Kind;
use super::object::{drop_empty_metadata, is_terminating, merge_patch, uid};
use super::store::Store;
use super::{Actor, ChangeKind, Key, Rejection, admission, fields};

/// Only the server sets these.
const SERVER_METADATA: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"];

pub type Written = Result<Arc<Value>, Rejection>;

/// Who makes a write, and how.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub actor: Actor,
    pub manager: &'a str,
    pub is_dry_run: bool,
}

impl Writer<'_> {
    pub const fn of(actor: Actor) -> Self {
        let manager = match actor {
            Actor::Unwind => "unwind",
            Actor::GarbageCollector | Actor::NamespaceController | Actor::ControlPlane => "kube-controller-manager",
            Actor::CrdFinalizer => "kube-apiserver",
            Actor::Installer => "installer",
            Actor::Operator => "operator",
            Actor::Person => "person",
        };
        Self { actor, manager, is_dry_run: false }
    }
}

impl Store {
    pub fn create(&mut self, writer: Writer, mut object: Value) -> Written {
        if object.text("/metadata/resourceVersion").is_some() {
            return Err(Rejection::version_at_creation());
        }
        if object.text("/metadata/name").is_none()
            && let Some(prefix) = object.text("/metadata/generateName")
        {
            object["metadata"]["name"] = format!("{prefix}{:05}", self.version()).into();
        }

        fields::record_update(&Value::Null, &mut object, writer.manager);
        self.insert(writer, object)
    }

    pub fn merge(&mut self, writer: Writer, key: &Key, patch: &Value) -> Written {
        self.edit(writer, key, |object| merge_patch(object, patch))
    }

    /// Reads, changes and writes an object in one step.
    pub fn edit(&mut self, writer: Writer, key: &Key, change: impl FnOnce(&mut Value)) -> Written {
        let kind = self.reach(key.group_kind())?;
        let old = self.require(&kind, key)?;

        let mut new = Value::clone(&old);
        change(&mut new);
        if new == *old {
            return Ok(old);
        }
        fields::record_update(&old, &mut new, writer.manager);
        self.replace(writer, &kind, old, new)
    }

    pub fn apply(&mut self, writer: Writer, key: &Key, manifest: &Value) -> Written {
        let kind = self.reach(key.group_kind())?;
        if let Some(old) = self.get(key) {
            let new = fields::apply(&old, manifest, writer.manager);
            return self.replace(writer, &kind, old, new);
        }

        if !uid(manifest).is_empty() {
            return Err(Rejection::conflict(&kind, &key.name, "UID"));
        }
        self.insert(writer, fields::apply(&Value::Null, manifest, writer.manager))
    }

    fn insert(&mut self, writer: Writer, mut object: Value) -> Written {
        let key = Key::of(&object);
        let kind = self.reach(key.group_kind())?;
        admission::check_creation(self, &kind, &key)?;

        let metadata = &mut object["metadata"];
        for field in SERVER_METADATA {
            metadata[field] = Value::Null;
        }
        metadata["uid"] = format!("00000000-0000-4000-8000-{:012}", self.version() + 1).into();
        metadata["creationTimestamp"] = self.now();
        if kind.has_generation() {
            metadata["generation"] = 1.into();
        }

        admission::initialize(&kind, &mut object);
        admission::set_defaults(&kind, &mut object);
        Ok(self.commit(writer, ChangeKind::Created, &key, object))
    }

    fn replace(&mut self, writer: Writer, kind: &Kind, old: Arc<Value>, mut new: Value) -> Written {
        let key = Key::of(&old);
        admission::check_update(kind, &key, &old, &new)?;

        for field in SERVER_METADATA {
            new["metadata"][field] = old["metadata"][field].clone();
        }
        admission::set_defaults(kind, &mut new);
        drop_empty_metadata(&mut new);
        if new == *old {
            return Ok(old);
        }

        if has_new_spec(&old, &new) {
            advance_generation(&mut new);
        }
        Ok(self.update_or_remove(writer, &key, new))
    }

    /// A terminating object is removed by the write that leaves nothing to hold it.
    pub fn update_or_remove(&mut self, writer: Writer, key: &Key, object: Value) -> Arc<Value> {
        let is_released = is_terminating(&object) && !is_held(key, &object);
        let change = if is_released { ChangeKind::Removed } else { ChangeKind::Updated };
        self.commit(writer, change, key, object)
    }
}

pub fn advance_generation(object: &mut Value) {
    if let Some(generation) = object.number("/metadata/generation") {
        object["metadata"]["generation"] = (generation + 1).into();
    }
}

fn has_new_spec(old: &Value, new: &Value) -> bool {
    let (Value::Object(old_parts), Value::Object(new_parts)) = (old, new) else { return false };
    let mut parts = old_parts.keys().chain(new_parts.keys());
    parts.any(|part| part != "metadata" && part != "status" && old[part] != new[part])
}
