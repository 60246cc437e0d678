//! The labels and annotations by which an object names the installations that have it.

use std::sync::LazyLock;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::installer::{
    ALL, ARGO, FLUX_HELM, HELM, HELM_RELEASE, Installer, MarkForm, SHARED_BY, TIMONI, TRACKING_ID, VELA,
    VELA_APPLICATION, VELA_NAME, VELA_NAMESPACE, installer_of,
};
use crate::k8s::identity::ObjectRef;
use crate::k8s::labels::StringMap;
use crate::k8s::object::Object;
use crate::model::marks::{ArgoTracking, Holder, InstallationRef, Mark};
use crate::model::release::{ADOPTED_FROM, marked_by};

const ARGO_INSTALLATION_ID: &str = "argocd.argoproj.io/installation-id";

impl MarkForm {
    /// A key that every object with such a mark has.
    fn key(&self) -> &'static str {
        match self {
            Self::Label(key) | Self::Annotation(key) | Self::TrackingId(key) | Self::Sharers(key) => key,
            Self::Labels(_, name) | Self::HelmAnnotations(_, name) => name,
        }
    }

    fn read(&self, installer: &Installer, labels: &StringMap, annotations: &StringMap) -> Option<Vec<InstallationRef>> {
        let (namespace, name) = match self {
            Self::Label(key) => ("", labels.get(key)?),
            Self::Annotation(key) => ("", annotations.get(key)?),
            Self::Labels(namespace, name) => (labels.get(namespace)?, labels.get(name)?),
            Self::HelmAnnotations(..) if !labels.has("app.kubernetes.io/managed-by", "Helm") => return None,
            Self::HelmAnnotations(namespace, name) => (annotations.get(namespace)?, annotations.get(name)?),
            Self::TrackingId(key) => ("", annotations.get(key)?.split(':').next()?),
            Self::Sharers(key) => return annotations.get(key).map(parse_shared_by),
        };
        Some(vec![installer.installation(namespace, name)])
    }
}

/// The installations that these labels and annotations name, sorted and without duplicates.
pub fn marks_in(labels: &StringMap, annotations: &StringMap) -> Vec<InstallationRef> {
    // This is asked about every object in a cluster, so one with no mark costs only a look at each of its keys.
    static BY_KEY: LazyLock<HashMap<&str, (&Installer, &MarkForm)>> = LazyLock::new(|| {
        let forms_of =
            |installer: &'static Installer| installer.marks.iter().map(move |form| (form.key(), (installer, form)));
        ALL.into_iter().flat_map(forms_of).collect()
    });
    let mut marks = Vec::new();
    for (key, _) in labels.iter().chain(annotations.iter()) {
        if let Some((installer, form)) = BY_KEY.get(key) {
            marks.extend(form.read(installer, labels, annotations).unwrap_or_default());
        }
    }
    marks.sort();
    marks.dedup();
    marks
}

pub fn marks_on(object: &Object) -> Vec<InstallationRef> {
    marks_in(&object.labels, &object.annotations)
}

/// The installations that have marked an object since a release of ours last applied it.
pub fn later_marks_on(object: &Object) -> Vec<InstallationRef> {
    let earlier: Vec<&str> = object.annotations.get(ADOPTED_FROM).unwrap_or("").split(',').collect();
    let mut marks = marks_on(object);
    marks.retain(|mark| !earlier.contains(&mark.key().as_str()));
    marks
}

/// The installations whose marks an object carries, unwind's own releases included. They may no longer exist.
pub fn marking(object: &Object) -> Vec<Holder> {
    let installations = marks_on(object).into_iter().map(Holder::Installation);
    marked_by(object).map(Holder::Release).chain(installations).collect()
}

/// Whether two objects carry the mark of one installation.
pub fn are_installed_together(one: &Object, other: &Object) -> bool {
    let installations = marking(one);
    marking(other).iter().any(|installation| installations.contains(installation))
}

/// Whether the object carries the mark of an inventory.
pub fn is_marked(mark: &Mark, object: &Object) -> bool {
    match mark {
        Mark::Release(release) => release.has_applied(object),
        Mark::Installation(installation) => marks_on(object).contains(installation),
        Mark::Label { key, value } | Mark::Argo(ArgoTracking { label: Some(key), instance: value, .. }) => {
            object.labels.has(key, value)
        }
        Mark::Argo(tracking) => {
            is_same_argo(tracking, object) && annotated_instance(object) == Some(&tracking.instance)
        }
    }
}

pub(super) fn is_same_argo(tracking: &ArgoTracking, object: &Object) -> bool {
    tracking.installation_id.as_ref().is_none_or(|id| object.annotations.has(ARGO_INSTALLATION_ID, id))
}

/// The instance in Argo CD's tracking id, which is `INSTANCE:GROUP/KIND:NAMESPACE/NAME`.
///
/// An id that names another object was copied along with the other annotations, so it gives `None`.
pub(super) fn annotated_instance(object: &Object) -> Option<&str> {
    let (instance, rest) = object.annotations.get(TRACKING_ID)?.split_once(':')?;
    let (kind, path) = rest.split_once(':')?;
    let (namespace, name) = path.split_once('/')?;

    let id = &object.id;
    let is_same_kind = kind.split_once('/') == Some(id.kind.parts());
    let is_same_namespace = id.namespace.as_deref().is_none_or(|own| own == namespace);
    if is_same_kind && is_same_namespace && *id.name == *name { Some(instance) } else { None }
}

/// Whether a mark that was found on an object can be named as a target as it is.
pub fn is_target(mark: &InstallationRef) -> bool {
    HELM.has(mark) || TIMONI.has(mark)
}

/// Whether an installation is one packaged product, such as a Helm release, and not a collection of anything.
pub fn is_chart(holder: &Holder) -> bool {
    matches!(holder, Holder::Installation(installation) if is_target(installation))
}

/// Whether the installer that a mark names is among the object's field managers.
pub fn has_written(mark: &InstallationRef, object: &Object) -> bool {
    installer_of(mark).is_some_and(|installer| installer.has_written(object))
}

/// Whether the installation that a mark names is an object, such as a Kustomization.
pub fn has_installer_objects(mark: &InstallationRef) -> bool {
    installer_of(mark).and_then(Installer::object_kind).is_some()
}

/// Whether `other`, which was found on an object, may stand for the inventory that has `mark`.
pub fn is_same_installer(mark: &Mark, other: &InstallationRef) -> bool {
    match mark {
        Mark::Release(_) => false,
        Mark::Installation(installation) => installation == other,
        Mark::Label { value, .. } => *value == other.name,
        Mark::Argo(_) => ARGO.has(other),
    }
}

/// The object of the installation `other`, if that installs by way of the installer that writes `mark`.
pub fn delegating_object(mark: &Mark, other: &InstallationRef) -> Option<ObjectRef> {
    let delegates = FLUX_HELM.has(other) && matches!(mark, Mark::Installation(release) if HELM.has(release));
    delegates.then(|| ObjectRef::new(HELM_RELEASE, other.ns(), &other.name))
}

/// An installation that shares an object with others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sharer {
    pub installation: InstallationRef,
    /// The object that stands for the installation.
    pub object: ObjectRef,
}

/// The installations of other installers that share an object with these annotations.
pub fn sharers(annotations: &StringMap) -> Vec<Sharer> {
    let mut sharers = Vec::new();
    for installation in parse_shared_by(annotations.get(SHARED_BY).unwrap_or("")) {
        let object = ObjectRef::new(VELA_APPLICATION, installation.ns(), &installation.name);
        sharers.push(Sharer { installation, object });
    }
    sharers
}

fn parse_shared_by(text: &str) -> Vec<InstallationRef> {
    let mut applications = Vec::new();
    for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let (namespace, name) = item.split_once('/').unwrap_or(("default", item));
        applications.push(VELA.installation(namespace, name));
    }
    applications
}

/// Whether the installer's controller would delete a member that we keep, unless its mark is removed.
pub fn deletes_marked_objects(mark: &Mark) -> bool {
    unmark_patch(mark, &Value::Null).is_some()
}

/// The merge patch that removes the mark, for the installers that would otherwise delete the object.
pub fn unmark_patch(mark: &Mark, live: &Value) -> Option<Value> {
    match mark {
        Mark::Argo(ArgoTracking { label: Some(label), .. }) => Some(json!({"metadata": {"labels": {&**label: null}}})),
        Mark::Argo(_) => Some(json!({"metadata": {"annotations": {TRACKING_ID: null}}})),
        Mark::Installation(application) if VELA.has(application) => Some(without_sharer(application, live)),
        Mark::Release(_) | Mark::Installation(_) | Mark::Label { .. } => None,
    }
}

/// Removes a KubeVela Application from the sharers, and gives the owner labels to the first sharer that is left.
fn without_sharer(application: &InstallationRef, live: &Value) -> Value {
    let mut others = parse_shared_by(live["metadata"]["annotations"][SHARED_BY].as_str().unwrap_or(""));
    others.retain(|sharer| sharer != application);

    let names: Vec<String> = others.iter().map(|sharer| format!("{}/{}", sharer.ns(), sharer.name)).collect();
    let owner = others.first();
    json!({"metadata": {
        "annotations": {SHARED_BY: owner.map(|_| names.join(","))},
        "labels": {VELA_NAME: owner.map(|owner| &owner.name), VELA_NAMESPACE: owner.map(InstallationRef::ns)},
    }})
}
