//! Which objects hold the same external resource.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::resource::{ExternalResource, of, resolve};
use crate::k8s::identity::{GroupKind, Within};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::external::ExternalKey;
use crate::model::rules::{Rule, Rules};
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
        if object.terminating {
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
    others.retain(|other| other.id != object.id);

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
