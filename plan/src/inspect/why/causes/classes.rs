//! Classes whose controller keeps its finalizer while something still names them.

use crate::analysis::references::{self, Reference};
use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, Remedy};
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// By convention, a kind with one of these endings holds settings that other objects share.
const CLASS_ENDINGS: [&str; 2] = ["Class", "ProviderConfig"];
const BUILT_IN_USERS: [&str; 2] = ["Ingress", "PersistentVolumeClaim"];

pub fn is_class(object: &Object) -> bool {
    CLASS_ENDINGS.iter().any(|ending| object.id.kind.kind.ends_with(ending))
}

pub fn users(view: &View, class: &Object) -> Vec<LiveObject> {
    let mut users = Vec::new();
    for resource in view.catalog().searchable().filter(|resource| may_use_classes(&resource.kind)) {
        for object in view.best_effort(Check::Hint).list(resource.kind.clone(), class.id.surroundings(), Depth::Full) {
            let is_user = references::of(&object).iter().any(|reference| means(view, reference, &class.id));
            if is_user && object.uid != class.uid {
                users.push(object);
            }
        }
    }
    users
}

fn may_use_classes(kind: &GroupKind) -> bool {
    kind.is_custom() || BUILT_IN_USERS.contains(&&*kind.kind)
}

/// Names such as `default` are common, so the reference must fit the class's kind and no other.
fn means(view: &View, reference: &Reference, class: &ObjectRef) -> bool {
    if *reference.name != *class.name {
        return false;
    }
    let namesakes = view.catalog().all().map(|resource| resource.identify(class.ns(), &class.name));
    let meant = reference.choose(namesakes, |id| id);
    meant.contains(class) && meant.iter().all(|id| id.kind.kind == class.kind.kind)
}

/// Returns `None` if every user is terminating.
pub fn in_use(class: &LiveObject, users: &[LiveObject]) -> Option<Blocker> {
    let users: Vec<_> = users.iter().filter(|user| !user.terminating).map(|user| user.id.clone()).collect();
    let first = users.first()?;
    let remedies = vec![Remedy::Describe { object: first.clone() }, Remedy::DeleteClassUser { user: first.clone() }];
    Some(Blocker::new(class, Cause::ClassInUse { users }, remedies))
}
