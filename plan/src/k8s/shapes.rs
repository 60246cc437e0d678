//! The fields of built-in kinds that planning reads, as typed structs.
//!
//! They are parsed once, when an object is read. They hold only what is used, so they fit every Kubernetes version.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::identity::{GroupKind, ObjectRef, Uid};
use super::kinds::{
    API_SERVICE, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CRD, MUTATING_WEBHOOK, NETWORK_POLICY, PV, PVC, ROLE,
    ROLE_BINDING, SERVICE, VALIDATING_WEBHOOK,
};
use crate::util::decode::{self, JsonError, empty_as_none, null_as_default};

#[derive(Debug)]
pub enum Shape {
    ApiService(ApiService),
    Crd(Crd),
    NetworkPolicy(NetworkPolicy),
    Pv(Pv),
    Pvc(Pvc),
    Role(Role),
    RoleBinding(RoleBinding),
    Service(Service),
    WebhookConfiguration(WebhookConfiguration),
}

impl Shape {
    /// `None` for a kind that has no struct here.
    pub fn parse(kind: &GroupKind, body: &Value) -> Result<Option<Self>, JsonError> {
        Ok(Some(match kind.parts() {
            API_SERVICE => Self::ApiService(decode::from_value(body)?),
            CRD => Self::Crd(decode::from_value(body)?),
            NETWORK_POLICY => Self::NetworkPolicy(decode::from_value(body)?),
            PV => Self::Pv(decode::from_value(body)?),
            PVC => Self::Pvc(decode::from_value(body)?),
            ROLE | CLUSTER_ROLE => Self::Role(decode::from_value(body)?),
            ROLE_BINDING | CLUSTER_ROLE_BINDING => Self::RoleBinding(decode::from_value(body)?),
            SERVICE => Self::Service(decode::from_value(body)?),
            MUTATING_WEBHOOK | VALIDATING_WEBHOOK => Self::WebhookConfiguration(decode::from_value(body)?),
            _ => return Ok(None),
        }))
    }

    /// The Services that an APIService, a webhook configuration or a CRD makes the API server call.
    pub fn calls(&self) -> Vec<ServiceCall<'_>> {
        let required = |service| ServiceCall { service, fails_closed: true };
        match self {
            Self::ApiService(api) => Vec::from_iter(api.spec.service.as_ref().map(required)),
            Self::Crd(crd) => Vec::from_iter(crd.conversion_service().map(required)),
            Self::WebhookConfiguration(configuration) => {
                configuration.webhooks.iter().filter_map(Webhook::call).collect()
            }
            _ => Vec::new(),
        }
    }
}

pub struct ServiceCall<'o> {
    pub service: &'o ServiceReference,
    /// Requests fail while nothing answers.
    pub fails_closed: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pvc {
    pub spec: PvcSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PvcSpec {
    #[serde(deserialize_with = "empty_as_none")]
    pub volume_name: Option<String>,
    #[serde(deserialize_with = "empty_as_none")]
    pub storage_class_name: Option<String>,
}

impl Pvc {
    pub fn volume(&self) -> Option<ObjectRef> {
        Some(ObjectRef::cluster_scoped(PV, self.spec.volume_name.as_deref()?))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pv {
    pub spec: PvSpec,
    pub status: PvStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PvSpec {
    pub claim_ref: Option<ClaimRef>,
    pub persistent_volume_reclaim_policy: ReclaimPolicy,
    #[serde(deserialize_with = "empty_as_none")]
    pub storage_class_name: Option<String>,
    pub csi: Option<CsiSource>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimRef {
    pub namespace: String,
    pub name: String,
    pub uid: Option<Uid>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum ReclaimPolicy {
    Delete,
    /// Also any other policy, since only `Delete` destroys the disk.
    #[default]
    #[serde(other)]
    Retain,
}

#[derive(Debug, Deserialize)]
pub struct CsiSource {
    pub driver: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PvStatus {
    pub phase: PvPhase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PvPhase {
    Available,
    Bound,
    Released,
    Failed,
    #[default]
    #[serde(other)]
    Pending,
}

impl Pv {
    /// The PVC that it is bound to, or was.
    pub fn claim(&self) -> Option<ObjectRef> {
        let claim = self.spec.claim_ref.as_ref()?;
        if claim.namespace.is_empty() || claim.name.is_empty() {
            return None;
        }
        Some(ObjectRef::new(PVC, &claim.namespace, &claim.name))
    }

    /// Whether its `claimRef` means the PVC with this UID. A reference with no UID means any PVC of that name.
    pub fn is_reserved_for(&self, pvc: &Uid) -> bool {
        let stated = self.spec.claim_ref.as_ref().and_then(|claim| claim.uid.as_ref());
        stated.is_none_or(|uid| uid == pvc)
    }

    pub fn is_deleted_with_its_claim(&self) -> bool {
        self.spec.persistent_volume_reclaim_policy == ReclaimPolicy::Delete
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    pub spec: ServiceSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServiceSpec {
    pub r#type: String,
    #[serde(deserialize_with = "null_as_default")]
    pub selector: BTreeMap<String, String>,
}

impl Service {
    pub fn is_load_balancer(&self) -> bool {
        self.spec.r#type == "LoadBalancer"
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NetworkPolicy {
    pub spec: NetworkPolicySpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkPolicySpec {
    pub pod_selector: Value,
}

/// A Role or a ClusterRole.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Role {
    #[serde(deserialize_with = "null_as_default")]
    pub rules: Vec<PolicyRule>,
    #[serde(deserialize_with = "null_as_default")]
    pub aggregation_rule: AggregationRule,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyRule {
    #[serde(deserialize_with = "null_as_default")]
    pub api_groups: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub resources: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub verbs: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub resource_names: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AggregationRule {
    #[serde(deserialize_with = "null_as_default")]
    pub cluster_role_selectors: Vec<Value>,
}

/// A RoleBinding or a ClusterRoleBinding.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RoleBinding {
    pub role_ref: RoleRef,
    #[serde(default, deserialize_with = "null_as_default")]
    pub subjects: Vec<Subject>,
}

#[derive(Debug, Deserialize)]
pub struct RoleRef {
    pub kind: String,
    pub name: String,
}

#[derive(Debug, Deserialize)]
pub struct Subject {
    pub kind: String,
    pub name: String,
    #[serde(default, deserialize_with = "empty_as_none")]
    pub namespace: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServiceReference {
    pub namespace: String,
    pub name: String,
}

impl ServiceReference {
    pub fn id(&self) -> ObjectRef {
        ObjectRef::new(SERVICE, &self.namespace, &self.name)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClientConfig {
    /// `None` for a webhook that is called by URL.
    pub service: Option<ServiceReference>,
}

/// A MutatingWebhookConfiguration or a ValidatingWebhookConfiguration.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct WebhookConfiguration {
    #[serde(deserialize_with = "null_as_default")]
    pub webhooks: Vec<Webhook>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    pub client_config: ClientConfig,
    pub failure_policy: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub rules: Vec<WebhookRule>,
    pub object_selector: Value,
    pub namespace_selector: Value,
}

impl Webhook {
    /// `None` for a webhook that is called by URL.
    pub fn call(&self) -> Option<ServiceCall<'_>> {
        let fails_closed = self.failure_policy.as_deref() != Some("Ignore");
        Some(ServiceCall { service: self.client_config.service.as_ref()?, fails_closed })
    }

    pub fn has_rule_for(&self, operation: &str, group: &str, plural: &str) -> bool {
        let lists =
            |list: &[String], wanted: &str| list.iter().any(|item| [wanted, "*", "*/*"].contains(&item.as_str()));
        self.rules.iter().any(|rule| {
            lists(&rule.operations, operation) && lists(&rule.api_groups, group) && lists(&rule.resources, plural)
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WebhookRule {
    #[serde(deserialize_with = "null_as_default")]
    pub operations: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub api_groups: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub resources: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ApiService {
    pub spec: ApiServiceSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ApiServiceSpec {
    pub group: String,
    /// `None` for a group that the API server serves itself.
    pub service: Option<ServiceReference>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Crd {
    pub spec: CrdSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CrdSpec {
    pub names: CrdNames,
    conversion: Option<Conversion>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CrdNames {
    pub kind: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Conversion {
    webhook: Option<ConversionWebhook>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConversionWebhook {
    client_config: ClientConfig,
}

impl Crd {
    pub fn conversion_service(&self) -> Option<&ServiceReference> {
        self.spec.conversion.as_ref()?.webhook.as_ref()?.client_config.service.as_ref()
    }
}
