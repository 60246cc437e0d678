//! Argo CD's Application.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::installers::argo::deletion::{self, SYNC_OPTIONS};
use crate::installers::argo::settings::{self, Destination, Settings, Syncs};
use crate::installers::argo::tracking::{self, CHART_INSTANCE_LABEL, INSTANCE_LABEL, TRACKING_ID};
use crate::installers::entries::ObjectEntry;
use crate::installers::{Existence, Installer, Suspend, SuspendPatch, decode_body, marks};
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{CRD, KnownKind};
use crate::k8s::labels::StringMap;
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::inventory::{HookPhase, Inventory, Member, MemberRole};
use crate::model::marks::{InstallationRef, InstallerId, Mark};
use crate::model::policy::Policy;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::decode::{empty_as_none, null_as_default};

pub const APPLICATION: KnownKind = ("argoproj.io", "Application");

#[derive(Deserialize)]
struct Body {
    #[serde(default, deserialize_with = "null_as_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "null_as_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(deserialize_with = "null_as_default")]
    destination: Destination,
    #[serde(deserialize_with = "null_as_default")]
    sync_policy: SyncPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SyncPolicy {
    automated: Option<Automated>,
    #[serde(deserialize_with = "null_as_default")]
    sync_options: Vec<String>,
}

#[derive(Deserialize)]
struct Automated {
    enabled: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    #[serde(deserialize_with = "empty_as_none")]
    controller_namespace: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    resources: Vec<Resource>,
    operation_state: Option<IgnoredAny>,
    /// One entry for each sync that succeeded.
    #[serde(deserialize_with = "null_as_default")]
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
    #[serde(default, deserialize_with = "null_as_default")]
    hook: bool,
}

pub struct Application;

impl Installer for Application {
    fn id(&self) -> InstallerId {
        InstallerId::new("argocd")
    }

    fn product(&self) -> &'static str {
        "argocd"
    }

    fn object_kind(&self) -> Option<KnownKind> {
        Some(APPLICATION)
    }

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

    fn suspend(&self) -> Suspend {
        let patch = json!({"metadata": {"annotations": {"argocd.argoproj.io/skip-reconcile": "true"}}});
        Suspend::Patch(SuspendPatch { patch, blocks_finalizer: true })
    }

    fn end_operation(&self, live: &Value) -> Option<Value> {
        deletion::end_operation(live)
    }

    fn abandon_operation(&self, live: &Value) -> Option<Value> {
        deletion::abandon_operation(live)
    }

    fn operation_finalizer(&self) -> Option<&'static str> {
        Some(deletion::HOOK_FINALIZER)
    }

    fn is_needed_by_controller(&self, object: &Object) -> bool {
        deletion::is_needed_by_controller(object)
    }

    fn cascade_deletes(&self, mark: &Mark, object: &Object) -> bool {
        let Mark::Argo(tracking) = mark else { return false };
        tracking::is_on_or_copied(tracking, object) && !deletion::is_spared_by_cascade(object)
    }

    fn is_disposable(&self, object: &Object) -> bool {
        deletion::is_hook(object)
    }

    fn enable_cascade(&self, application: &Object) -> Option<Value> {
        Some(deletion::enable_cascade(application))
    }

    fn is_cascade_finalizer(&self, finalizer: &str) -> bool {
        deletion::is_cascade_finalizer(finalizer)
    }

    fn hook_phase_of(&self, finalizer: &str) -> Option<HookPhase> {
        deletion::hook_phase_of(finalizer)
    }

    fn is_post_delete_hook(&self, object: &Object) -> bool {
        deletion::is_post_delete_hook(object)
    }

    fn reconciles(&self, application: &Object) -> bool {
        match decode_body::<Body>(application) {
            Ok(body) => body.spec.sync_policy.automated.is_some_and(|automated| automated.enabled != Some(false)),
            // If we cannot tell, the careful answer is that it would put its members back.
            Err(_) => true,
        }
    }

    fn keep_marker(&self, _labels: &StringMap, annotations: &StringMap) -> Option<String> {
        let mut options = annotations.get(SYNC_OPTIONS)?.split(',').map(str::trim);
        let option = options.find(|option| prevents_deletion(option) || *option == "Prune=false")?;
        Some(format!("{SYNC_OPTIONS}: {option}"))
    }

    fn add_order(&self, annotations: &StringMap, policy: &mut Policy) {
        if let Some(wave) = annotations.get("argocd.argoproj.io/sync-wave") {
            policy.wave = wave.trim().parse().ok();
        }
    }

    fn existence(&self, view: &View, mark: &InstallationRef) -> Result<Existence> {
        let all = view.require_selected(APPLICATION, Within::Cluster, "", Depth::Metadata)?;
        Ok(Existence::of(all.iter().any(|found| *found.id.name == *name_in(mark))))
    }

    fn marks_in(&self, _labels: &StringMap, annotations: &StringMap) -> Vec<InstallationRef> {
        let Some(tracking_id) = annotations.get(TRACKING_ID) else { return Vec::new() };
        let instance = tracking_id.split(':').next().unwrap_or_default();
        vec![InstallationRef::unqualified(self.id(), instance)]
    }

    fn writes_as(&self, manager: &str) -> bool {
        manager.starts_with("argocd")
    }

    fn is_marked(&self, mark: &Mark, object: &Object) -> bool {
        matches!(mark, Mark::Argo(tracking) if tracking::is_on(tracking, object))
    }

    fn is_same_installer(&self, _mark: &Mark, other: &InstallationRef) -> bool {
        other.installer == self.id()
    }

    fn deletes_marked_objects(&self) -> bool {
        true
    }

    fn unmark_patch(&self, mark: &Mark, _live: &Value) -> Option<Value> {
        let Mark::Argo(tracking) = mark else { return None };
        Some(tracking::removal(tracking))
    }

    /// Many charts set the instance label too, so it is not a mark.
    fn hints_on(&self, object: &Object) -> Vec<InstallationRef> {
        let mut hints = marks::from_key(self.id(), &object.labels, INSTANCE_LABEL);
        hints.extend(marks::from_key(self.id(), &object.labels, CHART_INSTANCE_LABEL));
        hints
    }

    fn configured_labels(&self, view: &View) -> Vec<String> {
        if view.catalog().serves(&APPLICATION.into()) { settings::configured_labels(view) } else { Vec::new() }
    }

    fn objects_meant_by(&self, view: &View, mark: &InstallationRef) -> Vec<ObjectRef> {
        if mark.installer != self.id() {
            return Vec::new();
        }
        let name = name_in(mark);
        let all = view.best_effort(Check::Installers).list_if_served(APPLICATION, Within::Cluster, Depth::Metadata);
        all.iter().filter(|found| *found.id.name == *name).map(|found| found.id.clone()).collect()
    }
}

fn prevents_deletion(sync_option: &str) -> bool {
    matches!(sync_option, "Delete=false" | "Delete=confirm")
}

fn members(view: &View, application: &Object, body: &Body) -> Result<Vec<Member>> {
    let policy = match body.spec.sync_policy.sync_options.iter().find(|option| prevents_deletion(option)) {
        Some(option) => Policy::kept_by(&format!("{option} on {}", application.id)),
        None => Policy::default(),
    };

    let has_hooks = application.finalizers.iter().any(|finalizer| deletion::hook_phase_of(finalizer).is_some());
    let is_running_hooks = application.terminating && has_hooks;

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
