//! Classes: cluster-wide settings that other objects pick by name, such as an IngressClass.

use crate::analysis::references::{self, Reference};
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::CSI_DRIVER;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

/// By convention, a kind with one of these endings holds settings that other objects share.
const CLASS_ENDINGS: [&str; 2] = ["Class", "ProviderConfig"];
const BUILT_IN_USERS: [&str; 2] = ["Ingress", "PersistentVolumeClaim"];
/// Where an IngressClass, a GatewayClass, a StorageClass and a VolumeSnapshotClass name their controller.
const CONTROLLER_FIELDS: [&str; 4] = ["/spec/controller", "/spec/controllerName", "/provisioner", "/driver"];

pub fn is_class(kind: &GroupKind) -> bool {
    CLASS_ENDINGS.iter().any(|ending| kind.kind.ends_with(ending))
}

/// The name under which a class's controller knows itself. A CSIDriver has that name itself.
pub fn controller_of(class: &Object) -> Option<&str> {
    if class.is(CSI_DRIVER) {
        return Some(&class.id.name);
    }
    let body = class.body()?;
    CONTROLLER_FIELDS.iter().find_map(|field| body.text(field))
}

/// The classes and drivers that an object names. They may not exist.
pub fn named_by(view: &View, object: &Object) -> Vec<ObjectRef> {
    let mut named = Vec::new();
    for reference in references::of(object) {
        let namesakes =
            view.catalog().all().filter(|resource| is_class(&resource.kind) || resource.kind.parts() == CSI_DRIVER);
        for id in namesakes.map(|resource| resource.identify(object.id.ns(), reference.name)) {
            if means(view, &reference, &id) {
                named.push(id);
            }
        }
    }
    named
}

/// The objects that name a class. This lists every custom kind whole, so it is costly.
pub fn users(view: &View, class: &Object) -> Vec<LiveObject> {
    users_among(view, class, Check::Hint, |kind| kind.is_custom() || BUILT_IN_USERS.contains(&&*kind.kind))
}

/// The users of a class among the kinds that such a class is made for: Ingresses, PVCs, and those of its API group.
pub fn usual_users(view: &View, class: &Object) -> Vec<LiveObject> {
    let class_kind = &class.id.kind;
    users_among(view, class, Check::Users, |kind| match &*class_kind.kind {
        "IngressClass" => &*kind.kind == "Ingress",
        "StorageClass" => &*kind.kind == "PersistentVolumeClaim",
        _ => kind.is_custom() && kind.group == class_kind.group,
    })
}

fn users_among(view: &View, class: &Object, check: Check, may_use: impl Fn(&GroupKind) -> bool) -> Vec<LiveObject> {
    let mut users = Vec::new();
    for resource in view.catalog().searchable().filter(|resource| may_use(&resource.kind)) {
        for object in view.best_effort(check).list(resource.kind.clone(), class.id.surroundings(), Depth::Full) {
            let is_user = references::of(&object).iter().any(|reference| means(view, reference, &class.id));
            if is_user && object.uid != class.uid {
                users.push(object);
            }
        }
    }
    users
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
