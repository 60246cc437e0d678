//! The settings of the Argo CD that serves an Application, and the clusters that it knows.

use serde::Deserialize;

use crate::installers::argo::tracking::{CHART_INSTANCE_LABEL, INSTANCE_LABEL, annotated_instance};
use crate::installers::{decode_body, marks_on};
use crate::k8s::identity::{Name, ObjectRef, Within};
use crate::k8s::kinds::{CONFIG_MAP, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::secret::{ConfigMap, Secret};
use crate::model::error::Result;
use crate::model::inventory::Member;
use crate::model::marks::ArgoTracking;
use crate::snapshot::best_effort::{BestEffort, Check};
use crate::snapshot::view::View;
use crate::util::decode::{empty_as_none, null_as_default};

const CONFIG_MAP_NAME: &str = "argocd-cm";
const LABEL_KEY_SETTING: &str = "application.instanceLabelKey";
const CLUSTER_SELECTOR: &str = "argocd.argoproj.io/secret-type=cluster";
const THIS_CLUSTER: &str = "https://kubernetes.default.svc";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Destination {
    #[serde(deserialize_with = "empty_as_none")]
    name: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    server: String,
    #[serde(deserialize_with = "null_as_default")]
    pub namespace: String,
}

/// How far an Application's syncs have come.
#[derive(Clone, Copy)]
pub enum Syncs {
    Never,
    Attempted,
    Succeeded,
}

pub struct Settings {
    /// Where Argo CD is installed.
    namespace: Name,
    config_map: Option<ConfigMap>,
}

impl Settings {
    /// Looks in the namespace that the Application's status names. With none, it tries the Application's own
    /// namespace, and then that of the only Argo CD in the cluster.
    pub fn find(view: &View, application: &ObjectRef, controller_namespace: Option<&str>) -> Result<Self> {
        let nearby = Self::read(view, controller_namespace.unwrap_or(application.ns()))?;
        if nearby.config_map.is_some() || controller_namespace.is_some() {
            return Ok(nearby);
        }

        match config_maps(view.best_effort(Check::Installers)).as_slice() {
            [only] => Self::read(view, only.id.ns()),
            _ => Ok(nearby),
        }
    }

    fn read(view: &View, namespace: &str) -> Result<Self> {
        let id = ObjectRef::new(CONFIG_MAP, namespace, CONFIG_MAP_NAME);
        let found = match view.require(&id, Depth::Full) {
            // A tenant may not read Argo CD's namespace. The members then show how they are tracked.
            Err(unreadable) if unreadable.failure.is_forbidden() => {
                view.best_effort(Check::Installers).note(&id.kind, unreadable.failure);
                None
            }
            found => found?,
        };
        view.settle()?;
        let config_map = found.map(|object| decode_body(&object)).transpose()?;
        Ok(Self { namespace: namespace.into(), config_map })
    }

    fn value(&self, key: &str) -> Option<&str> {
        self.config_map.as_ref()?.value(key)
    }

    pub fn is_this_cluster(&self, view: &View, destination: &Destination) -> bool {
        let Some(name) = &destination.name else { return is_local_server(&destination.server) };

        let reads = view.best_effort(Check::Installers);
        for cluster in reads.select(SECRET, Within::Namespace(&self.namespace), CLUSTER_SELECTOR, Depth::Full) {
            if secret_text(&cluster, "name").as_ref() == Some(name) {
                return secret_text(&cluster, "server").is_some_and(|server| is_local_server(&server));
            }
        }
        name == "in-cluster"
    }

    pub fn tracking(&self, view: &View, application: &ObjectRef, members: &[Member], syncs: Syncs) -> ArgoTracking {
        let instance = if application.ns() == &*self.namespace {
            application.name.clone()
        } else {
            format!("{}_{}", application.ns(), application.name).into()
        };
        let tracks_by_label = match self.value("application.resourceTrackingMethod") {
            Some(method) => method == "label",
            None => seems_to_track_by_label(&live_members(view, members), syncs),
        };

        let label_key = self.label_key(view, members, &instance);
        ArgoTracking {
            instance,
            label: if tracks_by_label { Some(label_key.into()) } else { None },
            installation_id: self.value("installationID").map(Into::into),
        }
    }

    fn label_key(&self, view: &View, members: &[Member], instance: &str) -> &str {
        if self.config_map.is_some() {
            return self.value(LABEL_KEY_SETTING).unwrap_or(INSTANCE_LABEL);
        }
        if live_members(view, members).iter().any(|member| member.labels.has(CHART_INSTANCE_LABEL, instance)) {
            CHART_INSTANCE_LABEL
        } else {
            INSTANCE_LABEL
        }
    }
}

/// The `argocd-cm` of each Argo CD in the cluster.
fn config_maps(reads: BestEffort) -> Vec<LiveObject> {
    let mut found = reads.select(CONFIG_MAP, Within::Cluster, "app.kubernetes.io/part-of=argocd", Depth::Metadata);
    found.retain(|config_map| &*config_map.id.name == CONFIG_MAP_NAME);
    found
}

/// The instance label of each Argo CD that sets one. A tenant who may not read them still has the well-known labels.
pub fn configured_labels(view: &View) -> Vec<String> {
    let reads = view.best_effort(Check::Hint);
    let mut labels = Vec::new();
    for found in config_maps(reads) {
        let Some(object) = reads.get(&found.id, Depth::Full) else { continue };
        let Ok(config_map) = decode_body::<ConfigMap>(&object) else { continue };
        if let Some(label) = config_map.value(LABEL_KEY_SETTING) {
            labels.push(label.to_owned());
        }
    }
    labels
}

fn is_local_server(server: &str) -> bool {
    server.trim_end_matches('/') == THIS_CLUSTER
}

fn secret_text(secret: &Object, key: &str) -> Option<String> {
    let bytes = Secret::of(secret).ok()?.value(key).ok()??;
    String::from_utf8(bytes).ok()
}

fn live_members(view: &View, members: &[Member]) -> Vec<LiveObject> {
    let reads = view.best_effort(Check::Installers);
    members.iter().filter_map(|member| reads.get(&member.id, Depth::Metadata)).collect()
}

/// The default changed from the label to the annotation in version 3. The members show which is in use, but only once
/// Argo CD has written them: an Application lists objects before any sync, and charts set the label themselves.
fn seems_to_track_by_label(members: &[LiveObject], syncs: Syncs) -> bool {
    if members.iter().any(|member| annotated_instance(member).is_some()) {
        return false;
    }
    match syncs {
        Syncs::Never => false,
        Syncs::Attempted => members.iter().all(|member| marks_on(member).is_empty()),
        Syncs::Succeeded => true,
    }
}
