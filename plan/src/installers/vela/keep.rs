//! Which of an Application's objects KubeVela would keep when the Application is deleted.

use serde::Deserialize;
use serde_json::Value;

use crate::installers::decode_body;
use crate::installers::vela::tracker::ManagedResource;
use crate::k8s::object::Object;
use crate::model::error::{Error, Result};
use crate::model::policy::Policy;
use crate::util::decode::{self, null_as_default};

const ORPHAN_FINALIZER: &str = "app.oam.dev/orphan-resource";

#[derive(Deserialize)]
struct Body {
    #[serde(default, deserialize_with = "null_as_default")]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(deserialize_with = "null_as_default")]
    components: Vec<Component>,
    #[serde(deserialize_with = "null_as_default")]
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

#[derive(Deserialize)]
struct GarbageCollect {
    #[serde(default, deserialize_with = "null_as_default")]
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    propagation: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    selector: Selector,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Selector {
    component_names: Option<Vec<String>>,
    component_types: Option<Vec<String>>,
    oam_types: Option<Vec<String>>,
    trait_types: Option<Vec<String>>,
    resource_types: Option<Vec<String>>,
    resource_names: Option<Vec<String>>,
}

pub struct KeepRules<'a> {
    application: &'a Object,
    components: Vec<Component>,
    /// The selectors of the garbage-collect rules that orphan objects.
    orphaned: Vec<Selector>,
}

impl<'a> KeepRules<'a> {
    pub fn of(application: &'a Object) -> Result<Self> {
        let Body { spec } = decode_body(application)?;

        let mut orphaned = Vec::new();
        for policy in spec.policies.iter().filter(|policy| policy.r#type == "garbage-collect") {
            let Some(properties) = &policy.properties else { continue };
            let GarbageCollect { rules } =
                decode::from_value(properties).map_err(|problem| Error::bad_record(&application.id, problem))?;
            for rule in rules {
                if rule.propagation.as_deref() == Some("orphan") {
                    orphaned.push(rule.selector);
                }
            }
        }
        Ok(Self { application, components: spec.components, orphaned })
    }

    pub fn policy_for(&self, resource: &ManagedResource) -> Policy {
        let id = &self.application.id;
        if self.application.has_finalizer(ORPHAN_FINALIZER) {
            return Policy::kept_by(&format!("the finalizer {ORPHAN_FINALIZER} on {id}"));
        }
        if resource.skip_gc || self.orphaned.iter().any(|selector| self.selects(selector, resource)) {
            return Policy::kept_by(&format!("a garbage-collect policy on {id}"));
        }
        Policy::default()
    }

    /// Every list that a selector has must match, and it must have at least one.
    fn selects(&self, selector: &Selector, resource: &ManagedResource) -> bool {
        let component = self.components.iter().find(|component| component.name == resource.component);
        let component_type = component.map_or("", |component| &component.r#type);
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
