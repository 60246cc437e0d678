//! Argo CD's ApplicationSet, whose members are the Applications that it owns.

use serde::Deserialize;
use serde_json::Value;

use crate::installers::argo::application::APPLICATION;
use crate::installers::argo::deletion::is_cascade_finalizer;
use crate::installers::{Installer, Suspend, decode_body};
use crate::k8s::kinds::KnownKind;
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::{InstallationRef, InstallerId};
use crate::model::policy::Policy;
use crate::snapshot::read::Unreadable;
use crate::snapshot::view::View;
use crate::util::decode::null_as_default;

const APPLICATION_SET: KnownKind = ("argoproj.io", "ApplicationSet");

#[derive(Deserialize)]
struct Body {
    #[serde(default, deserialize_with = "null_as_default")]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    #[serde(default, deserialize_with = "null_as_default")]
    sync_policy: SyncPolicy,
    #[serde(default, deserialize_with = "null_as_default")]
    strategy: Strategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: Option<String>,
    deletion_order: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    rolling_sync: RollingSync,
}

#[derive(Default, Deserialize)]
struct RollingSync {
    /// Each is a label selector, beside fields that do not matter here.
    #[serde(default, deserialize_with = "null_as_default")]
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
#[serde(rename_all = "camelCase")]
struct SyncPolicy {
    #[serde(default, deserialize_with = "null_as_default")]
    preserve_resources_on_deletion: bool,
    applications_sync: Option<String>,
}

impl SyncPolicy {
    /// The setting that keeps the Applications when the ApplicationSet is deleted.
    fn keep_setting(&self, set: &Object) -> Option<String> {
        if self.preserve_resources_on_deletion {
            return Some("preserveResourcesOnDeletion".into());
        }
        // Without the finalizer, the garbage collector deletes the Applications whatever the policy says.
        let has_finalizer = set.finalizers.iter().any(|finalizer| is_cascade_finalizer(finalizer));
        match self.applications_sync.as_deref() {
            Some(mode @ ("create-only" | "create-update")) if has_finalizer => {
                Some(format!("applicationsSync: {mode}"))
            }
            _ => None,
        }
    }
}

pub struct ApplicationSet;

impl Installer for ApplicationSet {
    fn id(&self) -> InstallerId {
        InstallerId::new("applicationset")
    }

    fn product(&self) -> &'static str {
        "argocd"
    }

    fn object_kind(&self) -> Option<KnownKind> {
        Some(APPLICATION_SET)
    }

    fn read_object(&self, view: &View, set: &Object) -> Result<Inventory> {
        let body: Body = decode_body(set)?;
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

    fn suspend(&self) -> Suspend {
        Suspend::DeleteAndOrphan
    }

    fn hints_on(&self, object: &Object) -> Vec<InstallationRef> {
        let sets = object.owners.iter().filter(|owner| owner.kind().parts() == APPLICATION_SET);
        sets.map(|set| InstallationRef::new(self.id(), object.id.ns(), &set.name)).collect()
    }
}
