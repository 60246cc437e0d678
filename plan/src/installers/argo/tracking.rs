//! How Argo CD marks the members of an Application.

use serde_json::{Value, json};

use crate::k8s::object::Object;
use crate::model::marks::ArgoTracking;

pub const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
/// The label key that Argo CD's own Helm chart configures.
pub const CHART_INSTANCE_LABEL: &str = "argocd.argoproj.io/instance";
const INSTALLATION_ID: &str = "argocd.argoproj.io/installation-id";

pub fn is_on(tracking: &ArgoTracking, object: &Object) -> bool {
    if let Some(label) = &tracking.label {
        return object.labels.has(label, &tracking.instance);
    }
    is_same_argo(tracking, object) && annotated_instance(object) == Some(&tracking.instance)
}

/// Like [`is_on`], except that a tracking id which was copied from another object counts too.
pub fn is_on_or_copied(tracking: &ArgoTracking, object: &Object) -> bool {
    if tracking.label.is_some() {
        return is_on(tracking, object);
    }
    let instance = object.annotations.get(TRACKING_ID).and_then(|id| id.split(':').next());
    is_same_argo(tracking, object) && instance == Some(&tracking.instance)
}

fn is_same_argo(tracking: &ArgoTracking, object: &Object) -> bool {
    tracking.installation_id.as_ref().is_none_or(|id| object.annotations.has(INSTALLATION_ID, id))
}

pub fn removal(tracking: &ArgoTracking) -> Value {
    match tracking.label.as_deref() {
        Some(label) => json!({"metadata": {"labels": {label: null}}}),
        None => json!({"metadata": {"annotations": {TRACKING_ID: null}}}),
    }
}

/// The instance in the object's tracking id, which is `INSTANCE:GROUP/KIND:NAMESPACE/NAME`.
///
/// An id that names another object was copied along with the other annotations, so it gives `None`.
pub fn annotated_instance(object: &Object) -> Option<&str> {
    let (instance, rest) = object.annotations.get(TRACKING_ID)?.split_once(':')?;
    let (kind, path) = rest.split_once(':')?;
    let (namespace, name) = path.split_once('/')?;

    let id = &object.id;
    let is_same_kind = kind.split_once('/') == Some(id.kind.parts());
    let is_same_namespace = id.namespace.as_deref().is_none_or(|own| own == namespace);
    if is_same_kind && is_same_namespace && *id.name == *name { Some(instance) } else { None }
}
