//! Argo CD: Applications and ApplicationSets.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Holder;
use super::kpt::listed_object;
use super::marks::Mark;
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::kinds::{CONFIG_MAP, CRD, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::policy::Policy;
use crate::snapshot::view::View;
use crate::util::encoding::unbase64;
use crate::util::json::Lookup;

pub(crate) const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
pub(crate) const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
const IN_CLUSTER: &str = "https://kubernetes.default.svc";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracking {
    instance: Name,
    /// The label that decides, where the annotation does not.
    label: Option<Name>,
    installation: Option<Name>,
}

impl Tracking {
    pub(crate) fn is_on(&self, object: &Object) -> bool {
        match &self.label {
            Some(label) => object.labels.has(label, &self.instance),
            None => {
                let installation = object.annotations.get("argocd.argoproj.io/installation-id");
                tracked_to(object) == Some(&self.instance)
                    && self.installation.as_deref().is_none_or(|id| Some(id) == installation)
            }
        }
    }

    pub(crate) fn removal(&self) -> Value {
        match &self.label {
            Some(label) => json!({"metadata": {"labels": {&**label: null}}}),
            None => json!({"metadata": {"annotations": {TRACKING_ID: null}}}),
        }
    }
}

/// A tracking id that names another object was copied along with the other annotations.
fn tracked_to(object: &Object) -> Option<&str> {
    let mut parts = object.annotations.get(TRACKING_ID)?.splitn(3, ':');
    let (instance, kind, (namespace, name)) = (parts.next()?, parts.next()?, parts.next()?.split_once('/')?);
    let id = &object.id;
    let here = id.namespace.as_deref().is_none_or(|own| own == namespace);
    (kind.split_once('/') == Some(id.kind.parts()) && *id.name == *name && here).then_some(instance)
}

fn settings(view: &View, application: &Object) -> Result<(Name, Option<LiveObject>)> {
    let read = |namespace: &str| view.require(&ObjectRef::new(CONFIG_MAP, namespace, "argocd-cm"), Depth::Full);
    let stated = application.body().text("/status/controllerNamespace");
    let home = stated.unwrap_or(application.id.ns());
    let near = read(home)?;
    view.settle()?;
    if near.is_some() || stated.is_some() {
        return Ok((home.into(), near));
    }
    let labelled = view.select(CONFIG_MAP, "", "app.kubernetes.io/part-of=argocd", Depth::Metadata).unwrap_or_default();
    match labelled.iter().filter(|map| &*map.id.name == "argocd-cm").collect::<Vec<_>>()[..] {
        [only] => Ok((only.id.ns().into(), read(only.id.ns())?)),
        _ => Ok((home.into(), None)),
    }
}

fn is_local(view: &View, destination: &Value, home: &str) -> bool {
    let is_here = |server: &str| server.trim_end_matches('/') == IN_CLUSTER;
    let Some(name) = destination.text("/name") else { return is_here(destination.str("/server")) };
    let field = |secret: &Object, key| String::from_utf8(unbase64(secret.body().str(key)).ok()?).ok();
    let clusters = view.select(SECRET, home, "argocd.argoproj.io/secret-type=cluster", Depth::Full).unwrap_or_default();
    match clusters.iter().find(|cluster| field(cluster, "/data/name").as_deref() == Some(name)) {
        Some(cluster) => field(cluster, "/data/server").is_some_and(|server| is_here(&server)),
        None => name == "in-cluster",
    }
}

pub(crate) fn read(view: &View, application: &Object) -> Result<Inventory> {
    let body = application.body();
    let (home, settings) = settings(view, application)?;
    let is_local = is_local(view, body.at("/spec/destination"), &home);
    view.settle()?;
    if !is_local {
        return Ok(Inventory::remote(application, "its destination is not known to be this cluster"));
    }
    let spared =
        body.texts("/spec/syncPolicy/syncOptions").find(|option| matches!(*option, "Delete=false" | "Delete=confirm"));
    let policy =
        spared.map_or_else(Policy::default, |option| Policy::kept_by(&format!("{option} on {}", application.id)));
    let mut members = Vec::new();
    for entry in body.items("/status/resources") {
        let id =
            view.catalog().normalize(&listed_object(&application.id, entry)?, body.str("/spec/destination/namespace"));
        let wave = entry.number("/syncWave").and_then(|wave| wave.try_into().ok());
        let role = if id.is(CRD) { MemberRole::LeftCrd } else { MemberRole::Member };
        members.push(Member { role, ..Member::listed(id, Policy { wave, ..policy.clone() }) });
    }
    let setting =
        |key: &str| settings.as_ref().and_then(|map| map.body()["data"][key].as_str()).filter(|v| !v.is_empty());
    let ObjectRef { name, .. } = &application.id;
    let instance =
        if application.id.ns() == &*home { name.to_string() } else { format!("{}_{name}", application.id.ns()) };
    let by_label = match setting("application.resourceTrackingMethod") {
        Some(method) => method == "label",
        // The default changed from the label to the annotation in version 3; the members show which is in use.
        None => {
            let live = members.iter().filter_map(|member| view.peek(&member.id, Depth::Metadata));
            live.filter(|object| tracked_to(object).is_some()).count() == 0
        }
    };
    let tracking = Tracking {
        instance: instance.into(),
        label: by_label.then(|| setting("application.instanceLabelKey").unwrap_or(INSTANCE_LABEL).into()),
        installation: setting("installationID").map(Into::into),
    };
    let mut inventory = Inventory::held_by(application, Some(Mark::Argo(tracking)), members);
    if application.finalizers.iter().any(|finalizer| finalizer.starts_with("pre-delete-finalizer.argocd")) {
        let id = &application.id;
        inventory
            .warnings
            .push(format!("{id} has PreDelete hooks, which only Argo CD can run; they run after its members are gone"));
    }
    Ok(inventory)
}

pub(crate) fn read_set(view: &View, set: &Object) -> Result<Inventory> {
    let applications = view.list_if_served(Holder::ArgoApplication.kind(), set.id.ns(), Depth::Metadata);
    let applications = applications.map_err(Error::unreadable("the Applications"))?;
    let policy = if set.body().is_true("/spec/syncPolicy/preserveResourcesOnDeletion") {
        Policy::kept_by(&format!("preserveResourcesOnDeletion on {}", set.id))
    } else {
        Policy::default()
    };
    let generated = applications.iter().filter(|app| app.owners.iter().any(|owner| owner.uid == set.uid));
    let members = generated.map(|app| Member { policy: policy.clone(), ..Member::live(app, MemberRole::Pinned) });
    Ok(Inventory::held_by(set, None, members.collect()))
}
