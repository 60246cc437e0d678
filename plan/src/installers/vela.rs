//! KubeVela: an Application and its ResourceTrackers.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::installer::{VELA, VELA_NAME, VELA_NAMESPACE};
use super::reader::{ObjectEntry, Reader, decode_body};
use crate::k8s::identity::Within;
use crate::k8s::kinds::KnownKind;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::policy::Policy;
use crate::model::warning::Warning;
use crate::snapshot::view::View;
use crate::util::decode;
use crate::util::encoding::{gunzip, unbase64, unzstd};
use crate::util::json::{Lookup, without_nulls};

pub const TRACKER: KnownKind = ("core.oam.dev", "ResourceTracker");
const ORPHAN_FINALIZER: &str = "app.oam.dev/orphan-resource";
const APPLICATION_UID: &str = "app.oam.dev/uid";

pub struct Application;

impl Reader for Application {
    fn read_object(&self, view: &View, application: &Object) -> Result<Inventory> {
        let keep_rules = KeepRules::of(application)?;
        let is_its_own =
            |tracker: &LiveObject| tracker.labels.get(APPLICATION_UID).is_none_or(|uid| *uid == *application.uid.0);
        let (trackers, earlier): (Vec<_>, Vec<_>) = trackers(view, application)?.into_iter().partition(is_its_own);

        let mut members = Vec::new();
        for tracker in &trackers {
            for resource in managed_resources(tracker)? {
                if !resource.is_in_this_cluster() {
                    return Ok(Inventory::in_other_cluster(application, "it has objects in another cluster"));
                }
                let id = view.catalog().normalize(&resource.object.id(&tracker.id)?, application.id.ns());
                let live = if keep_rules.orphaned.is_empty() { None } else { view.require(&id, Depth::Metadata)? };
                members.push(Member::listed(id, keep_rules.policy_for(&resource, live.as_deref())));
            }
        }
        // Several trackers may list one object, and the first entry counts. So the entries that keep come first.
        members.sort_by_key(|member| member.policy.keep.is_none());
        members.extend(trackers.iter().map(|tracker| Member::live(tracker, MemberRole::ControllerOwnedRecord)));

        let mark = VELA.mark(application.id.ns(), &application.id.name);
        let mut inventory = Inventory::of_installer_object(application, Some(mark), members);
        for tracker in earlier {
            let text = format!(
                "{} and what it lists are kept, because it is from an earlier Application of this name. KubeVela does not finalize {} while it exists",
                tracker.id, application.id
            );
            inventory.warnings.push(Warning::FromInstaller { code: "earlier-tracker", text });
        }
        Ok(inventory)
    }
}

/// The merge patch for a tracker that is restored. KubeVela stops at one with another UID, and accepts one with none.
pub fn forget_old_application(object: &Object) -> Option<Value> {
    object.is(TRACKER).then(|| json!({"metadata": {"labels": {APPLICATION_UID: null}}}))
}

/// Whether this is the tracker of one generation. A restored Application is at its first, and stops at a newer tracker.
pub fn is_of_one_generation(object: &Object) -> bool {
    object.is(TRACKER) && object.body_or_null().str("/spec/type") == "versioned"
}

fn trackers(view: &View, application: &Object) -> Result<Vec<LiveObject>> {
    let selector = format!("{VELA_NAME}={},{VELA_NAMESPACE}={}", application.id.name, application.id.ns());
    Ok(view.require_selected(TRACKER, Within::Cluster, &selector, Depth::Full)?)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tracker {
    spec: TrackerSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TrackerSpec {
    managed_resources: Vec<ManagedResource>,
    compression: Compression,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Compression {
    r#type: String,
    data: String,
}

#[derive(Deserialize)]
struct ManagedResource {
    #[serde(flatten)]
    object: ObjectEntry,
    #[serde(default)]
    cluster: String,
    #[serde(default)]
    component: String,
    /// The type of the trait that made it. It is empty for a component's workload.
    #[serde(default)]
    r#trait: String,
    #[serde(default, rename = "skipGC")]
    skip_gc: bool,
}

impl ManagedResource {
    fn is_in_this_cluster(&self) -> bool {
        matches!(self.cluster.as_str(), "" | "local")
    }
}

fn managed_resources(tracker: &Object) -> Result<Vec<ManagedResource>> {
    let Tracker { spec } = decode_body(tracker)?;
    if spec.compression.r#type.is_empty() {
        return Ok(spec.managed_resources);
    }
    unpack(&spec.compression.r#type, &spec.compression.data).map_err(|problem| Error::bad_record(&tracker.id, problem))
}

/// The list in a tracker's `spec.compression`.
pub fn unpack<T: DeserializeOwned>(method: &str, data: &str) -> Result<Vec<T>, RecordProblem> {
    let json = match method {
        "gzip" => gunzip(&unbase64(data)?)?,
        "zstd" => unzstd(&unbase64(data)?)?,
        _ => return Err(RecordProblem::UnknownCompression),
    };
    let resources: Option<Vec<T>> = decode::from_slice(&json)?;
    Ok(resources.unwrap_or_default())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    components: Vec<Component>,
    policies: Vec<ApplicationPolicy>,
}

#[derive(Deserialize)]
struct Component {
    name: String,
    #[serde(default)]
    r#type: String,
}

#[derive(Deserialize)]
struct ApplicationPolicy {
    r#type: String,
    /// Its shape depends on the type.
    properties: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GarbageCollect {
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rule {
    propagation: Option<String>,
    selector: Selector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    component_names: Option<Vec<String>>,
    component_types: Option<Vec<String>>,
    oam_types: Option<Vec<String>>,
    trait_types: Option<Vec<String>>,
    resource_types: Option<Vec<String>>,
    resource_names: Option<Vec<String>>,
}

/// Which of an Application's objects KubeVela would keep when the Application is deleted.
struct KeepRules<'a> {
    application: &'a Object,
    components: Vec<Component>,
    /// The selectors of the garbage-collect rules that orphan objects.
    orphaned: Vec<Selector>,
}

impl<'a> KeepRules<'a> {
    fn of(application: &'a Object) -> Result<Self> {
        let Body { spec } = decode_body(application)?;

        let mut orphaned = Vec::new();
        for policy in spec.policies.iter().filter(|policy| policy.r#type == "garbage-collect") {
            let Some(properties) = &policy.properties else { continue };
            let GarbageCollect { rules } = decode::from_value(&without_nulls(properties))
                .map_err(|problem| Error::bad_record(&application.id, problem))?;
            for rule in rules {
                if rule.propagation.as_deref() == Some("orphan") {
                    orphaned.push(rule.selector);
                }
            }
        }
        Ok(Self { application, components: spec.components, orphaned })
    }

    fn policy_for(&self, resource: &ManagedResource, live: Option<&Object>) -> Policy {
        let id = &self.application.id;
        if self.application.has_finalizer(ORPHAN_FINALIZER) {
            return Policy::kept_by(&format!("the finalizer {ORPHAN_FINALIZER} on {id}"));
        }
        if resource.skip_gc || self.orphaned.iter().any(|selector| self.selects(selector, resource, live)) {
            return Policy::kept_by(&format!("a garbage-collect policy on {id}"));
        }
        Policy::default()
    }

    /// Every list that a selector has must match, and it must have at least one.
    fn selects(&self, selector: &Selector, resource: &ManagedResource, live: Option<&Object>) -> bool {
        let component = self.components.iter().find(|component| component.name == resource.component);
        // KubeVela goes by the label, which is still there when the component has left the spec.
        let labelled = live.and_then(|live| live.labels.get("workload.oam.dev/type"));
        let component_type = labelled.or(component.map(|component| component.r#type.as_str())).unwrap_or("");
        let oam_type = if resource.r#trait.is_empty() { "WORKLOAD" } else { "TRAIT" };
        let conditions = [
            (&selector.component_names, resource.component.as_str()),
            (&selector.component_types, component_type),
            (&selector.oam_types, oam_type),
            (&selector.trait_types, resource.r#trait.as_str()),
            (&selector.resource_types, resource.object.kind.as_str()),
            (&selector.resource_names, resource.object.name.as_str()),
        ];

        let mut has_list = false;
        for (allowed, actual) in conditions {
            let allowed = allowed.as_deref().unwrap_or_default();
            if allowed.is_empty() {
                continue;
            }
            if !allowed.iter().any(|value| value == actual) {
                return false;
            }
            has_list = true;
        }
        has_list
    }
}
