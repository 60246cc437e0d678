//! Argo CD: Applications and ApplicationSets.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::finalization::{CASCADE_FINALIZER, Finalization, without_variant};
use super::installer::{APPLICATION, APPLICATION_SET, ARGO, ARGO_SET};
use super::marks::{annotated_instance, marks_on};
use super::policy::prevents_deletion;
use super::reader::{ObjectEntry, Reader, decode_body};
use crate::k8s::identity::{Name, ObjectRef, Within};
use crate::k8s::kinds::{CONFIG_MAP, CRD, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::secret::{ConfigMap, Secret};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::{ArgoTracking, InstallationRef, Mark};
use crate::model::policy::Policy;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::Unreadable;
use crate::snapshot::view::{BestEffort, View};
use crate::util::decode::empty_as_none;

const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
/// The label key that Argo CD's own Helm chart configures.
const CHART_INSTANCE_LABEL: &str = "argocd.argoproj.io/instance";
const CONFIG_MAP_NAME: &str = "argocd-cm";
const LABEL_KEY_SETTING: &str = "application.instanceLabelKey";
const CLUSTER_SELECTOR: &str = "argocd.argoproj.io/secret-type=cluster";
const THIS_CLUSTER: &str = "https://kubernetes.default.svc";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    destination: Destination,
    sync_policy: SyncPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SyncPolicy {
    sync_options: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    #[serde(deserialize_with = "empty_as_none")]
    controller_namespace: Option<String>,
    resources: Vec<Resource>,
    operation_state: Option<IgnoredAny>,
    /// One entry for each sync that succeeded.
    history: Vec<IgnoredAny>,
}

impl Status {
    fn syncs(&self) -> Syncs {
        if !self.history.is_empty() {
            Syncs::Succeeded
        } else if self.operation_state.is_some() {
            Syncs::Attempted
        } else {
            Syncs::Never
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resource {
    #[serde(flatten)]
    object: ObjectEntry,
    sync_wave: Option<i64>,
    #[serde(default)]
    hook: bool,
}

pub struct Application;

impl Reader for Application {
    fn read_object(&self, view: &View, application: &Object) -> Result<Inventory> {
        let id = &application.id;
        let body: Body = decode_body(application)?;
        let settings = Settings::find(view, id, body.status.controller_namespace.as_deref())?;
        let is_this_cluster = settings.is_this_cluster(view, &body.spec.destination);
        view.settle()?;
        if !is_this_cluster {
            return Ok(Inventory::in_other_cluster(application, "its destination is not known to be this cluster"));
        }

        let members = members(view, application, &body)?;
        let mark = Mark::Argo(settings.tracking(view, id, &members, body.status.syncs()));
        Ok(Inventory::of_installer_object(application, Some(mark), members))
    }

    fn exists(&self, view: &View, mark: &InstallationRef) -> Result<bool> {
        let all = view.require_selected(APPLICATION, Within::Cluster, "", Depth::Metadata)?;
        Ok(all.iter().any(|found| *found.id.name == *name_in(mark)))
    }
}

fn members(view: &View, application: &Object, body: &Body) -> Result<Vec<Member>> {
    let policy = match body.spec.sync_policy.sync_options.iter().find(|option| prevents_deletion(option)) {
        Some(option) => Policy::kept_by(&format!("{option} on {}", application.id)),
        None => Policy::default(),
    };

    let is_running_hooks = application.terminating && !Finalization::of(application).hooks.is_empty();

    let mut members = Vec::new();
    for resource in &body.status.resources {
        // Argo CD lists a delete hook while it runs, and would start it again if it were deleted.
        if resource.hook && is_running_hooks {
            continue;
        }
        let id = view.catalog().normalize(&resource.object.id(&application.id)?, &body.spec.destination.namespace);
        let mut member = Member::listed(id, policy.clone());
        member.policy.wave = resource.sync_wave.and_then(|wave| wave.try_into().ok());
        if member.id.is(CRD) {
            member.role = MemberRole::LeftCrd;
        }
        members.push(member);
    }
    Ok(members)
}

/// An instance is `NAME` or `NAMESPACE_NAME`.
fn name_in(mark: &InstallationRef) -> &str {
    mark.name.rsplit('_').next().unwrap_or_default()
}

/// The Applications that a mark or a hint could mean. It does not say which namespace they are in.
pub fn applications_named(view: &View, mark: &InstallationRef) -> Vec<ObjectRef> {
    let all = view.best_effort(Check::Installers).list_if_served(APPLICATION, Within::Cluster, Depth::Metadata);
    all.iter().filter(|found| *found.id.name == *name_in(mark)).map(|found| found.id.clone()).collect()
}

/// The installations that may manage an object, by signs that are too weak to count as marks: many charts set an
/// instance label too.
pub fn hints_on(object: &Object, instance_labels: &[String]) -> Vec<InstallationRef> {
    let instances = instance_labels.iter().filter_map(|key| object.labels.get(key));
    let sets = object
        .owners
        .iter()
        .filter(|owner| *owner.kind == *APPLICATION_SET.1 && owner.kind().parts() == APPLICATION_SET);
    let sets = sets.map(|set| ARGO_SET.installation(object.id.ns(), &set.name));
    instances.map(|name| ARGO.installation("", name)).chain(sets).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Destination {
    #[serde(deserialize_with = "empty_as_none")]
    name: Option<String>,
    server: String,
    namespace: String,
}

/// How far an Application's syncs have come.
#[derive(Clone, Copy)]
enum Syncs {
    Never,
    Attempted,
    Succeeded,
}

/// The settings of the Argo CD that serves an Application.
struct Settings {
    /// Where Argo CD is installed.
    namespace: Name,
    config_map: Option<ConfigMap>,
}

impl Settings {
    /// Looks in the namespace that the Application's status names. With none, it tries the Application's own
    /// namespace, and then that of the only Argo CD in the cluster.
    fn find(view: &View, application: &ObjectRef, controller_namespace: Option<&str>) -> Result<Self> {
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

    fn is_this_cluster(&self, view: &View, destination: &Destination) -> bool {
        let Some(name) = &destination.name else { return is_local_server(&destination.server) };

        let reads = view.best_effort(Check::Installers);
        for cluster in reads.select(SECRET, Within::Namespace(&self.namespace), CLUSTER_SELECTOR, Depth::Full) {
            if secret_text(&cluster, "name").as_ref() == Some(name) {
                return secret_text(&cluster, "server").is_some_and(|server| is_local_server(&server));
            }
        }
        name == "in-cluster"
    }

    fn tracking(&self, view: &View, application: &ObjectRef, members: &[Member], syncs: Syncs) -> ArgoTracking {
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

/// The well-known instance labels, and that of each Argo CD whose settings the caller may read.
pub fn instance_labels(view: &View) -> Vec<String> {
    let mut labels = vec![INSTANCE_LABEL.to_owned(), CHART_INSTANCE_LABEL.to_owned()];
    if !view.catalog().serves(&APPLICATION.into()) {
        return labels;
    }
    let reads = view.best_effort(Check::Hint);
    for found in config_maps(reads) {
        let config_map = reads.get(&found.id, Depth::Full).and_then(|object| ConfigMap::of(&object).ok());
        labels.extend(config_map.and_then(|config_map| config_map.value(LABEL_KEY_SETTING).map(str::to_owned)));
    }
    labels
}

pub fn is_local_server(server: &str) -> bool {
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct SetBody {
    spec: SetSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetSpec {
    sync_policy: SetSyncPolicy,
    strategy: Strategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: Option<String>,
    deletion_order: Option<String>,
    rolling_sync: RollingSync,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingSync {
    /// Each is a label selector, beside fields that do not matter here.
    steps: Vec<Value>,
}

impl Strategy {
    /// The step of an Application, counted from 1, if the steps are to be deleted in reverse.
    fn step_of(&self, application: &Object) -> Option<i32> {
        let is_reversed = self.deletion_order.as_deref().is_some_and(|order| order.eq_ignore_ascii_case("Reverse"));
        if !is_reversed || self.r#type.as_deref() != Some("RollingSync") {
            return None;
        }
        let index = self.rolling_sync.steps.iter().position(|step| application.labels.match_selector(step))?;
        (index + 1).try_into().ok()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetSyncPolicy {
    preserve_resources_on_deletion: bool,
    applications_sync: Option<String>,
}

impl SetSyncPolicy {
    /// The setting that keeps the Applications when the ApplicationSet is deleted.
    fn keep_setting(&self, set: &Object) -> Option<String> {
        if self.preserve_resources_on_deletion {
            return Some("preserveResourcesOnDeletion".into());
        }
        // Without the finalizer, the garbage collector deletes the Applications whatever the policy says.
        let has_finalizer = set.finalizers.iter().any(|finalizer| without_variant(finalizer) == CASCADE_FINALIZER);
        match self.applications_sync.as_deref() {
            Some(mode @ ("create-only" | "create-update")) if has_finalizer => {
                Some(format!("applicationsSync: {mode}"))
            }
            _ => None,
        }
    }
}

/// Its members are the Applications that it owns.
pub struct ApplicationSet;

impl Reader for ApplicationSet {
    fn read_object(&self, view: &View, set: &Object) -> Result<Inventory> {
        let body: SetBody = decode_body(set)?;
        let policy = match body.spec.sync_policy.keep_setting(set) {
            Some(setting) => Policy::kept_by(&format!("{setting} on {}", set.id)),
            None => Policy::default(),
        };

        let applications = view.list_if_served(APPLICATION, set.id.surroundings(), Depth::Metadata);
        let mut members = Vec::new();
        for application in applications.map_err(|failure| Unreadable::kind(APPLICATION, failure))? {
            if application.is_owned_by(&set.uid) {
                let policy = Policy { step: body.spec.strategy.step_of(&application), ..policy.clone() };
                members.push(Member { policy, ..Member::live(&application, MemberRole::Pinned) });
            }
        }
        Ok(Inventory::of_installer_object(set, None, members))
    }
}
