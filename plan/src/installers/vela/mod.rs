//! KubeVela: an Application and its ResourceTrackers.

mod keep;
mod tracker;

use serde_json::{Value, json};

use self::keep::KeepRules;
use crate::installers::{Installer, Sharer, Suspend, SuspendPatch, marks};
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::KnownKind;
use crate::k8s::labels::StringMap;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::{InstallationRef, InstallerId, Mark};
use crate::snapshot::view::View;

const APPLICATION: KnownKind = ("core.oam.dev", "Application");
const TRACKER: KnownKind = ("core.oam.dev", "ResourceTracker");
const NAME_LABEL: &str = "app.oam.dev/name";
const NAMESPACE_LABEL: &str = "app.oam.dev/namespace";
const SHARED_BY: &str = "app.oam.dev/shared-by";

pub struct Application;

impl Installer for Application {
    fn id(&self) -> InstallerId {
        InstallerId::new("kubevela")
    }

    fn product(&self) -> &'static str {
        "kubevela"
    }

    fn object_kind(&self) -> Option<KnownKind> {
        Some(APPLICATION)
    }

    fn read_object(&self, view: &View, application: &Object) -> Result<Inventory> {
        let keep_rules = KeepRules::of(application)?;
        let trackers = trackers(view, application)?;

        let mut members = Vec::new();
        for tracker in &trackers {
            for resource in tracker::managed_resources(tracker)? {
                if !resource.is_in_this_cluster() {
                    return Ok(Inventory::in_other_cluster(application, "it has objects in another cluster"));
                }
                let id = view.catalog().normalize(&resource.object.id(&tracker.id)?, application.id.ns());
                members.push(Member::listed(id, keep_rules.policy_for(&resource)));
            }
        }
        // Several trackers may list one object, and the first entry counts. So the entries that keep come first.
        members.sort_by_key(|member| member.policy.keep.is_none());
        members.extend(trackers.iter().map(|tracker| Member::live(tracker, MemberRole::ControllerOwnedRecord)));

        let mark = marks::of_installer_object(self.id(), application);
        Ok(Inventory::of_installer_object(application, Some(mark), members))
    }

    fn suspend(&self) -> Suspend {
        let patch = json!({"metadata": {"labels": {"controller.core.oam.dev/pause": "true"}}});
        Suspend::Patch(SuspendPatch { patch, blocks_finalizer: true })
    }

    fn marks_in(&self, labels: &StringMap, annotations: &StringMap) -> Vec<InstallationRef> {
        let mut found = marks::from_pair(self.id(), labels, NAMESPACE_LABEL, NAME_LABEL);
        if let Some(shared_by) = annotations.get(SHARED_BY) {
            found.extend(parse_shared_by(shared_by));
        }
        found
    }

    fn writes_as(&self, manager: &str) -> bool {
        manager.starts_with("kubevela") || manager == "vela"
    }

    fn sharers(&self, annotations: &StringMap) -> Vec<Sharer> {
        let mut sharers = Vec::new();
        for installation in parse_shared_by(annotations.get(SHARED_BY).unwrap_or("")) {
            let object = ObjectRef::new(APPLICATION, installation.ns(), &installation.name);
            sharers.push(Sharer { installation, object });
        }
        sharers
    }

    fn deletes_marked_objects(&self) -> bool {
        true
    }

    /// Removes the Application from the sharers, and gives the owner labels to the first sharer that is left.
    fn unmark_patch(&self, mark: &Mark, live: &Value) -> Option<Value> {
        let Mark::Installation(application) = mark else { return None };
        let mut others = parse_shared_by(live["metadata"]["annotations"][SHARED_BY].as_str().unwrap_or(""));
        others.retain(|sharer| sharer != application);

        let Some(new_owner) = others.first() else {
            return Some(json!({"metadata": {
                "annotations": {SHARED_BY: null},
                "labels": {NAME_LABEL: null, NAMESPACE_LABEL: null},
            }}));
        };
        let names: Vec<String> = others.iter().map(|sharer| format!("{}/{}", sharer.ns(), sharer.name)).collect();
        Some(json!({"metadata": {
            "annotations": {SHARED_BY: names.join(",")},
            "labels": {NAME_LABEL: new_owner.name, NAMESPACE_LABEL: new_owner.ns()},
        }}))
    }
}

/// Reads a comma-separated list of `[NAMESPACE/]NAME`.
fn parse_shared_by(text: &str) -> Vec<InstallationRef> {
    let mut applications = Vec::new();
    for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let (namespace, name) = item.split_once('/').unwrap_or(("default", item));
        applications.push(InstallationRef::new(Application.id(), namespace, name));
    }
    applications
}

fn trackers(view: &View, application: &Object) -> Result<Vec<LiveObject>> {
    let selector = format!("{NAME_LABEL}={},{NAMESPACE_LABEL}={}", application.id.name, application.id.ns());
    let mut trackers = view.require_selected(TRACKER, Within::Cluster, &selector, Depth::Full)?;
    // An earlier Application with the same name may have left trackers behind.
    trackers.retain(|tracker| tracker.labels.get("app.oam.dev/uid").is_none_or(|uid| *uid == *application.uid.0));
    Ok(trackers)
}
