//! The table of relationships that objects state in their own fields. `docs/relationships.md` is made from it.

use super::edge::{Edge, IfGone, Need, Vertex};
use super::{rbac, references};
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::{
    ADMISSION, API_SERVICE, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CRD, CSI_DRIVER, ENDPOINTS, KnownKind, NETWORK_POLICY,
    NODE, POD, PV, PVC, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE, ROLE, ROLE_BINDING, SECRET, SERVICE, SERVICE_ACCOUNT,
    STORAGE_CLASS, VOLUME_ATTACHMENT, VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT, WEBHOOKS, WORKLOADS,
};
use crate::k8s::object::Object;
use crate::k8s::{pod_spec, storage};
use crate::util::json::Lookup;

const INGRESS: KnownKind = ("networking.k8s.io", "Ingress");
const AUTOSCALER: KnownKind = ("autoscaling", "HorizontalPodAutoscaler");
const VERTICAL_AUTOSCALER: KnownKind = ("autoscaling.k8s.io", "VerticalPodAutoscaler");
const SCALED_OBJECT: KnownKind = ("keda.sh", "ScaledObject");
const ATTRIBUTES_CLASS: KnownKind = ("storage.k8s.io", "VolumeAttributesClass");

type Kinds = fn(&GroupKind) -> bool;

pub struct Relationship {
    pub code: &'static str,
    /// For the docs.
    pub text: &'static str,
    /// `None` means that it is a cascade: the object is deleted with the one that it points at.
    pub need: Option<Need>,
    /// The kinds at the two ends. They decide what is read in order to find an object's users.
    pub(super) from: Kinds,
    pub(super) to: Kinds,
    pub(super) edges: fn(&Object) -> Vec<Edge<'_>>,
    pub(super) crosses_namespaces: bool,
    /// The object has no purpose once all that it points at is gone.
    pub(super) is_purpose: bool,
}

impl Relationship {
    const fn new(code: &'static str, text: &'static str, edges: fn(&Object) -> Vec<Edge<'_>>) -> Self {
        let need = Some(Need::Reference);
        Self { code, text, need, from: |_| false, to: |_| true, edges, crosses_namespaces: false, is_purpose: false }
    }

    const fn need(self, need: Need) -> Self {
        Self { need: Some(need), ..self }
    }

    const fn cascade(self) -> Self {
        Self { need: None, ..self }
    }

    const fn from(self, from: Kinds) -> Self {
        Self { from, ..self }
    }

    const fn to(self, to: Kinds) -> Self {
        Self { to, ..self }
    }

    const fn across_namespaces(self) -> Self {
        Self { crosses_namespaces: true, ..self }
    }

    const fn for_its_purpose(self) -> Self {
        Self { is_purpose: true, ..self }
    }
}

pub static RELATIONSHIPS: &[Relationship] = &[
    Relationship::new("reclaim", "A volume or a snapshot's content with the policy `Delete`, with its claim", reclaim)
        .from(|kind| matches!(kind.parts(), PV | VOLUME_SNAPSHOT_CONTENT))
        .cascade(),
    Relationship::new("endpoints", "Endpoints, with their Service", endpoints)
        .from(|kind| kind.parts() == ENDPOINTS)
        .cascade(),
    Relationship::new("composite", "A composite resource, with the Crossplane claim that it is bound to", composite)
        .from(GroupKind::is_custom)
        .to(GroupKind::is_custom)
        .cascade(),
    Relationship::new("token", "A token, with its ServiceAccount", token).from(|kind| kind.parts() == SECRET).cascade(),
    Relationship::new(
        "pod",
        "A workload needs its ServiceAccount, RBAC and NetworkPolicies, and the Secrets, ConfigMaps, classes, resource \
         claims, pod group and inline CSI drivers that its pods name. A StatefulSet needs its Service",
        pod,
    )
    .from(is_workload)
    .to(|kind| {
        let is_named = pod_spec::USED_KINDS.contains(&kind.parts()) && kind.parts() != PVC;
        is_named || matches!(kind.parts(), SERVICE_ACCOUNT | SERVICE | NETWORK_POLICY) || rbac::is_rbac(kind)
    })
    .need(Need::Pod),
    Relationship::new("mount", "A workload needs the PVCs that it mounts, or makes from its templates", mount)
        .from(is_workload)
        .to(|kind| kind.parts() == PVC)
        .need(Need::Mount),
    Relationship::new("node", "A pod needs its Node", node)
        .from(|kind| kind.parts() == POD)
        .to(|kind| kind.parts() == NODE)
        .need(Need::Node),
    Relationship::new("volume", "A PVC needs its volume, and a snapshot its content", volume)
        .from(|kind| matches!(kind.parts(), PVC | VOLUME_SNAPSHOT))
        .to(|kind| matches!(kind.parts(), PV | VOLUME_SNAPSHOT_CONTENT))
        .need(Need::Storage),
    Relationship::new(
        "driver",
        "A PVC, volume, attachment, snapshot content or class needs its StorageClass and CSI driver",
        driver,
    )
    .from(|kind| matches!(kind.parts(), PVC | VOLUME_ATTACHMENT) || is_storage(kind))
    .to(|kind| matches!(kind.parts(), STORAGE_CLASS | CSI_DRIVER))
    .need(Need::Storage),
    Relationship::new(
        "driver-secret",
        "A volume, snapshot content or class needs its driver's Secrets",
        driver_secrets,
    )
    .from(is_storage)
    .to(|kind| kind.parts() == SECRET),
    Relationship::new("attributes", "A PVC or volume needs its VolumeAttributesClass", attributes)
        .from(|kind| matches!(kind.parts(), PVC | PV))
        .to(|kind| kind.parts() == ATTRIBUTES_CLASS),
    Relationship::new(
        "call",
        "A webhook, APIService or converting CRD needs its Service and the workloads behind it",
        call,
    )
    .from(|kind| is_caller(kind) || kind.parts() == CRD)
    .to(|kind| kind.parts() == SERVICE || is_workload(kind))
    .need(Need::Call)
    .for_its_purpose(),
    Relationship::new("policy", "An admission policy's binding needs the policy", policy)
        .from(is_policy_binding)
        .to(|kind| &*kind.group == ADMISSION)
        .for_its_purpose(),
    Relationship::new("parameters", "An admission policy's binding needs its parameters", parameters)
        .from(is_policy_binding)
        .for_its_purpose(),
    Relationship::new("route", "An Ingress or a route needs its backends", references::of)
        .from(|kind| kind.parts() == INGRESS || (is_route_api(&kind.group) && kind.kind.ends_with("Route")))
        .to(|kind| kind.parts() == SERVICE || (kind.is_custom() && !is_route_api(&kind.group)))
        .across_namespaces()
        .for_its_purpose(),
    Relationship::new("ingress", "An Ingress needs its class and its Secrets", references::of)
        .from(|kind| kind.parts() == INGRESS)
        .to(|kind| kind.parts() == SECRET || is_class(kind)),
    Relationship::new("alias", "An ExternalName Service needs the Service that it names", alias)
        .from(|kind| kind.parts() == SERVICE)
        .to(|kind| kind.parts() == SERVICE)
        .across_namespaces(),
    Relationship::new("autoscaler", "An autoscaler needs its target", autoscaler)
        .from(|kind| matches!(kind.parts(), AUTOSCALER | VERTICAL_AUTOSCALER | SCALED_OBJECT))
        .to(|kind| is_workload(kind) || kind.is_custom())
        .for_its_purpose(),
    Relationship::new("account", "A ServiceAccount needs its Secrets", references::of)
        .from(|kind| kind.parts() == SERVICE_ACCOUNT)
        .to(|kind| kind.parts() == SECRET),
    Relationship::new("role", "A binding needs its role", references::of)
        .from(|kind| matches!(kind.parts(), ROLE_BINDING | CLUSTER_ROLE_BINDING))
        .to(|kind| matches!(kind.parts(), ROLE | CLUSTER_ROLE)),
    Relationship::new(
        "class",
        "A resource claim needs its DeviceClass, and an IngressClass its parameters",
        references::of,
    )
    .from(|kind| {
        matches!(kind.parts(), RESOURCE_CLAIM | RESOURCE_CLAIM_TEMPLATE | ("networking.k8s.io", "IngressClass"))
    })
    .to(|kind| is_class(kind) || kind.is_custom()),
    Relationship::new(
        "reference",
        "A custom resource needs what it names, in fields such as `…Ref`, `…From`, `secretName` or `…ClassName`. A \
         cluster-scoped one that gives no namespace means its controller's",
        references::of,
    )
    .from(GroupKind::is_custom)
    .across_namespaces(),
    Relationship::new(
        "definition",
        "A custom resource needs the object that has made its CRD, such as a kro or Crossplane definition",
        definition,
    )
    .from(GroupKind::is_custom)
    .to(GroupKind::is_custom)
    .need(Need::Definition),
];

/// All edges that start at an object.
pub(super) fn edges_of(object: &Object) -> impl Iterator<Item = Edge<'_>> {
    let rows = RELATIONSHIPS.iter().filter(|row| (row.from)(&object.id.kind));
    rows.flat_map(|row| (row.edges)(object))
}

pub fn is_workload(kind: &GroupKind) -> bool {
    WORKLOADS.contains(&kind.parts())
}

/// Whether objects of the kind exist only to make the API server call something.
pub fn is_caller(kind: &GroupKind) -> bool {
    WEBHOOKS.contains(&kind.parts()) || kind.parts() == API_SERVICE
}

/// By convention, such a kind holds settings that other objects pick by name.
pub fn is_class(kind: &GroupKind) -> bool {
    kind.kind.ends_with("Class") || kind.kind.ends_with("ProviderConfig")
}

fn is_storage(kind: &GroupKind) -> bool {
    matches!(kind.parts(), PV | STORAGE_CLASS)
        || storage::is_snapshot_content(kind)
        || kind.kind.ends_with("SnapshotClass")
}

fn is_policy_binding(kind: &GroupKind) -> bool {
    &*kind.group == ADMISSION && kind.kind.ends_with("PolicyBinding")
}

fn is_route_api(group: &str) -> bool {
    matches!(group, references::GATEWAY_API | "route.openshift.io")
}

fn reclaim(object: &Object) -> Vec<Edge<'_>> {
    let (kind, field) =
        if object.is(PV) { (PVC, "/spec/claimRef") } else { (VOLUME_SNAPSHOT, "/spec/volumeSnapshotRef") };
    let claim = object.body_or_null().at(field);
    let name = claim.text("/name").filter(|_| storage::is_deleted_with_its_claim(object));
    Vec::from_iter(name.map(|name| Edge::to(kind, claim.str("/namespace"), name)))
}

/// The endpoints controller deletes them whoever has made them.
fn endpoints(object: &Object) -> Vec<Edge<'_>> {
    vec![Edge::to(SERVICE, object.id.ns(), &object.id.name)]
}

/// Any Secret can have the annotation. Only its type, which is not among its metadata, makes it a token.
fn token(object: &Object) -> Vec<Edge<'_>> {
    let may_be_token = object.body().is_none_or(|body| body.str("/type") == "kubernetes.io/service-account-token");
    let name = object.annotations.get("kubernetes.io/service-account.name").filter(|_| may_be_token);
    Vec::from_iter(name.map(|name| Edge::to(SERVICE_ACCOUNT, object.id.ns(), name)))
}

fn composite(object: &Object) -> Vec<Edge<'_>> {
    let claim = object.body_or_null().at("/spec/claimRef");
    let kind = Vertex::OfKind(claim.str("/kind"));
    Vec::from_iter(claim.text("/name").map(|name| Edge::new(kind, claim.str("/namespace"), name)))
}

fn definition(_: &Object) -> Vec<Edge<'_>> {
    vec![Edge::new(Vertex::Definition, "", "")]
}

fn pod(object: &Object) -> Vec<Edge<'_>> {
    let Some(pods) = object.workload() else { return Vec::new() };
    let namespace = object.id.ns();
    let named = pods.uses.iter().filter(|used| used.kind != PVC);
    let mut edges: Vec<Edge> = named.map(|used| Edge::to(used.kind, namespace, &used.name)).collect();
    edges.push(Edge::to(SERVICE_ACCOUNT, namespace, &pods.service_account));
    edges.push(Edge::new(Vertex::Permissions, namespace, &*pods.service_account));
    edges.push(Edge::new(Vertex::NetworkPolicies, namespace, ""));
    edges
}

fn mount(object: &Object) -> Vec<Edge<'_>> {
    let Some(pods) = object.workload() else { return Vec::new() };
    let namespace = object.id.ns();
    let mut edges: Vec<Edge> = pods.mounted_pvcs().map(|name| Edge::to(PVC, namespace, name)).collect();
    for template in &pods.claim_templates {
        edges.push(Edge::new(Vertex::Series, namespace, format!("{template}-{}", object.id.name)));
    }
    edges
}

fn node(pod: &Object) -> Vec<Edge<'_>> {
    Vec::from_iter(pod.workload().and_then(|pod| pod.node.as_deref()).map(|name| Edge::to(NODE, "", name)))
}

fn volume(claim: &Object) -> Vec<Edge<'_>> {
    let (kind, field) = if claim.is(PVC) {
        (PV, "/spec/volumeName")
    } else {
        (VOLUME_SNAPSHOT_CONTENT, "/status/boundVolumeSnapshotContentName")
    };
    Vec::from_iter(claim.body_or_null().text(field).map(|name| Edge::to(kind, "", name)))
}

fn driver(object: &Object) -> Vec<Edge<'_>> {
    let body = object.body_or_null();
    let stated = ["/spec/csi/driver", "/provisioner", "/spec/driver", "/driver", "/spec/attacher"]
        .iter()
        .find_map(|field| body.text(field));
    let noted = ["volume.kubernetes.io/storage-provisioner", "pv.kubernetes.io/provisioned-by"];
    let name = stated.or_else(|| noted.iter().find_map(|key| object.annotations.get(key)));
    let mut edges = Vec::from_iter(name.map(|name| Edge::to(CSI_DRIVER, "", name)));
    edges.extend(body.text("/spec/storageClassName").map(|name| Edge::to(STORAGE_CLASS, "", name)));
    edges
}

/// A class has its Secrets in parameters, and a provisioner copies those that a deletion needs into annotations.
fn driver_secrets(object: &Object) -> Vec<Edge<'_>> {
    let mut edges = references::of(object);
    let settings: Vec<(&str, &str)> =
        object.body_or_null().pairs("/parameters").chain(object.annotations.iter()).collect();
    for &(key, name) in settings.iter().filter(|(key, _)| key.ends_with("secret-name")) {
        let namespace = settings.iter().find(|(other, _)| other.strip_suffix("space") == Some(key));
        edges.extend(namespace.map(|(_, namespace)| Edge::to(SECRET, namespace, name)));
    }
    edges
}

fn attributes(object: &Object) -> Vec<Edge<'_>> {
    let name = object.body_or_null().text("/spec/volumeAttributesClassName");
    Vec::from_iter(name.map(|name| Edge::to(ATTRIBUTES_CLASS, "", name)))
}

fn call(object: &Object) -> Vec<Edge<'_>> {
    let mut edges = Vec::new();
    for call in object.calls() {
        let if_gone = if call.fails_closed { IfGone::RequestsFail } else { IfGone::StopsWorking };
        for to in [Vertex::Object(SERVICE), Vertex::Backends] {
            edges.push(Edge { if_gone, ..Edge::new(to, &call.service.namespace, &call.service.name) });
        }
    }
    edges
}

fn policy(binding: &Object) -> Vec<Edge<'_>> {
    let kind = binding.id.kind.kind.trim_end_matches("Binding");
    let name = binding.body_or_null().text("/spec/policyName");
    Vec::from_iter(name.map(|name| Edge::new(Vertex::OfKind(kind), "", name)))
}

fn parameters(binding: &Object) -> Vec<Edge<'_>> {
    let Some(reference) = binding.body_or_null().pointer("/spec/paramRef").filter(|found| found.is_object()) else {
        return Vec::new();
    };
    let kind = GroupKind::new(ADMISSION, binding.id.kind.kind.trim_end_matches("Binding"));
    let policy = ObjectRef::cluster_scoped(kind, binding.body_or_null().str("/spec/policyName"));
    let to = Vertex::Parameters { policy, selector: &reference["selector"] };
    let if_gone =
        if reference["parameterNotFoundAction"] == "Allow" { IfGone::StopsWorking } else { IfGone::RequestsFail };
    vec![Edge { if_gone, ..Edge::new(to, reference.str("/namespace"), reference.str("/name")) }]
}

fn alias(service: &Object) -> Vec<Edge<'_>> {
    let host = service.body_or_null().str("/spec/externalName");
    let labels: Vec<&str> = host.trim_end_matches('.').split('.').collect();
    match labels[..] {
        [name, namespace, "svc", ..] => vec![Edge::to(SERVICE, namespace, name)],
        _ => Vec::new(),
    }
}

fn autoscaler(object: &Object) -> Vec<Edge<'_>> {
    let spec = object.body_or_null().at("/spec");
    let target = spec.get("scaleTargetRef").unwrap_or(&spec["targetRef"]);
    let kind = Vertex::OfKind(target.text("/kind").unwrap_or("Deployment"));
    Vec::from_iter(target.text("/name").map(|name| Edge::new(kind, object.id.ns(), name)))
}
