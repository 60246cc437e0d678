//! Argo CD's ApplicationSet, whose members are the Applications that it owns.

use serde::Deserialize;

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
                members.push(Member { policy: policy.clone(), ..Member::live(&application, MemberRole::Pinned) });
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
