//! Which objects hold the same external resource.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value, json};

use super::resource::{ExternalResource, field_text, of, resolve};
use crate::installers;
use crate::k8s::identity::{GroupKind, ObjectRef, Within};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::external::ExternalKey;
use crate::model::rules::{OwnerLabels, Rule, Rules};
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::Failure;
use crate::snapshot::view::View;

/// The objects of one kind that are not terminating, by external resource.
type Holders = BTreeMap<ExternalKey, Vec<LiveObject>>;

pub(super) fn holders(view: &View, rule: &Rule, kind: &GroupKind) -> Rc<Result<Holders, Failure>> {
    view.once_per_kind(kind, || {
        let objects = view.list(kind.clone(), Within::Cluster, Depth::Full)?;
        Ok(group_by_resource(view, rule, objects))
    })
}

fn group_by_resource(view: &View, rule: &Rule, objects: Vec<LiveObject>) -> Holders {
    let mut holders = Holders::new();
    for object in objects {
        if object.terminating || rule.only_observes(object.body_or_null()) {
            continue;
        }
        if let Some(resource) = resolve(view, rule, &object) {
            holders.entry(resource.key).or_default().push(object);
        }
    }
    holders
}

pub struct Sharing<'r> {
    pub resource: ExternalResource<'r>,
    /// The other holders that are not terminating.
    pub others: Vec<LiveObject>,
}

impl Sharing<'_> {
    /// Those of the other holders that only have the same name. Each may just as well have a resource of its own.
    pub fn unconfirmed(&self, object: &Object) -> Vec<&LiveObject> {
        self.others.iter().filter(|other| is_same(self.resource.rule, object, other).is_none()).collect()
    }
}

/// Whether two objects with equal keys stand for one resource. `None` means that nothing tells.
pub(super) fn is_same(rule: &Rule, ours: &Object, theirs: &Object) -> Option<bool> {
    if rule.confirmed_by.is_empty() {
        return Some(true);
    }
    if let (Some(ours), Some(theirs)) = (cloud_id(rule, ours), cloud_id(rule, theirs)) {
        return Some(ours == theirs);
    }

    match [ours, theirs].map(|object| installers::policy_of(&object.labels, &object.annotations).shared) {
        [Some(true), Some(true)] => Some(true),
        [Some(false), _] | [_, Some(false)] => Some(false),
        _ => None,
    }
}

fn cloud_id(rule: &Rule, object: &Object) -> Option<String> {
    rule.confirmed_by.iter().find_map(|field| field_text(object.body_or_null(), field))
}

/// The objects that report the same ID from the cloud. Their keys differ if two configs lead to one account.
fn with_same_cloud_id(view: &View, rule: &Rule, object: &Object) -> Vec<LiveObject> {
    let Some(id) = cloud_id(rule, object) else { return Vec::new() };
    let by_id = view.once_per_kind(&object.id.kind, || {
        let mut by_id: BTreeMap<String, Vec<LiveObject>> = BTreeMap::new();
        for other in view.seen_of(&object.id.kind).filter(|other| !other.terminating) {
            if let Some(id) = cloud_id(rule, other) {
                by_id.entry(id).or_default().push(other.clone());
            }
        }
        by_id
    });
    by_id.get(&id).cloned().unwrap_or_default()
}

/// Returns `None` if the object has no external resource.
pub fn sharing<'r>(view: &View, rules: &'r Rules, object: &Object) -> Option<Sharing<'r>> {
    let mut resource = of(view, rules, object)?;
    let kind = &object.id.kind;

    let mut others = match &*holders(view, resource.rule, kind) {
        Ok(holders) => holders.get(&resource.key).cloned().unwrap_or_default(),
        Err(failure) => {
            resource.doubt = Some(format!("other namespaces cannot be searched: {failure}"));

            let reads = view.best_effort(Check::ExternalResources);
            reads.note(kind, failure.clone());
            let nearby = reads.list(kind.clone(), object.id.surroundings(), Depth::Full);
            group_by_resource(view, resource.rule, nearby).remove(&resource.key).unwrap_or_default()
        }
    };
    others.extend(with_same_cloud_id(view, resource.rule, object));
    others.sort_by(|a, b| a.id.cmp(&b.id));
    others.dedup_by(|a, b| a.id == b.id);
    let holds = !resource.rule.only_observes(object.body_or_null());
    others.retain(|other| holds && other.id != object.id && is_same(resource.rule, object, other) != Some(false));

    Some(Sharing { resource, others })
}

/// The terminating holders that are destroying an object's external resource.
pub fn destroyers(view: &View, rules: &Rules, object: &Object) -> Vec<LiveObject> {
    // This also has the kind listed, so that its terminating objects are among those seen.
    let Some(Sharing { resource, .. }) = sharing(view, rules, object) else {
        return Vec::new();
    };
    view.seen_of(&object.id.kind).filter(|other| is_destroying(view, other, &resource)).cloned().collect()
}

fn is_destroying(view: &View, object: &Object, resource: &ExternalResource) -> bool {
    if !object.terminating {
        return false;
    }
    let Some(theirs) = resolve(view, resource.rule, object) else {
        return false;
    };
    theirs.key == resource.key && (theirs.hazard.is_some() || !theirs.is_kept_on_deletion(object))
}

/// A connection Secret that several holders write.
///
/// The controller labels such a Secret with the holder that wrote it first, and then refuses it to every other holder,
/// even after the first is gone. Without the labels, it lets all of them write.
pub struct SharedSecret {
    pub id: ObjectRef,
    labels: OwnerLabels,
    writers: Vec<ObjectRef>,
}

impl SharedSecret {
    /// Whether the object names a Secret that its controller reserves. This needs no read.
    pub fn is_possible(rules: &Rules, object: &Object) -> bool {
        let Some(rule) = rules.find(object) else {
            return false;
        };
        rule.connection_secret_owner.is_some() && rule.connection_secret(object).is_some()
    }

    /// Returns `None` unless another holder of the object's external resource names the same Secret.
    pub fn of(view: &View, rules: &Rules, object: &Object) -> Option<Self> {
        let rule = rules.find(object)?;
        let labels = rule.connection_secret_owner.clone()?;
        let id = rule.connection_secret(object)?;

        let mut writers = Vec::new();
        for other in sharing(view, rules, object)?.others {
            if rule.connection_secret(&other).as_ref() == Some(&id) {
                writers.push(other.id.clone());
            }
        }
        if writers.is_empty() {
            return None;
        }

        writers.push(object.id.clone());
        Some(Self { id, labels, writers })
    }

    /// The merge patch that removes the labels. Returns `None` unless they name one of the holders that write it.
    pub fn opening_patch(&self, secret: &Value) -> Option<Value> {
        let OwnerLabels { name, namespace } = &self.labels;
        let labels = &secret["metadata"]["labels"];

        let is_owner = |writer: &ObjectRef| labels[name] == *writer.name && labels[namespace] == writer.ns();
        if !self.writers.iter().any(is_owner) {
            return None;
        }
        Some(json!({"metadata": {"labels": {name: null, namespace: null}}}))
    }
}
