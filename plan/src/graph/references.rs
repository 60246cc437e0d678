//! Finds the objects that an object names in its fields. No schema is used: the name of a field shows what it means.

use serde_json::Value;

use super::edge::{Edge, IfGone, Vertex};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CONFIG_MAP, KnownKind, PVC, SECRET, SERVICE, SERVICE_ACCOUNT};
use crate::k8s::object::Object;
use crate::util::json::Lookup;

const ARGO_APPLICATION: KnownKind = ("argoproj.io", "Application");
const TERRAFORM_CONFIGURATION: KnownKind = ("terraform.core.oam.dev", "Configuration");
pub const GATEWAY_API: &str = "gateway.networking.k8s.io";

/// A field with one of these endings refers to an object. `KeyRef` must come before `Ref`, which it ends with.
const REFERENCE_ENDINGS: [&str; 5] = ["KeyRef", "Ref", "Refs", "Reference", "From"];
/// Most fields that end in `Name` do not name an object, but those whose stems end like this do.
const NAME_STEMS: [&str; 7] = ["secret", "configmap", "serviceaccount", "service", "class", "claim", "pvc"];
/// A stem with one of these endings leaves no doubt about the kind.
const KIND_ENDINGS: [(&str, KnownKind); 4] =
    [("secret", SECRET), ("configmap", CONFIG_MAP), ("serviceaccount", SERVICE_ACCOUNT), ("service", SERVICE)];
/// The stem of a field that says where to write begins like this, as in `writeConnectionSecretToRef`.
const OUTPUT_STARTS: [&str; 3] = ["write", "target", "output"];

pub fn of(object: &Object) -> Vec<Edge<'_>> {
    let Some(body @ Value::Object(fields)) = object.body() else { return Vec::new() };
    let namespace = object.id.ns();
    let mut scan = Scan { from: &object.id, edges: Vec::new() };
    for (key, value) in fields.iter().filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status")) {
        scan.field(key, value, body);
    }
    for (_, name) in object.annotations.iter().filter(|(key, _)| key.ends_with("-secret")) {
        scan.edges.push(Edge { may_be_no_name: true, ..qualified(Vertex::Object(SECRET), namespace, name) });
    }

    // The scan cannot find these, because of their field names or their defaults.
    let mut add = |kind, namespace, name| scan.edges.push(Edge::new(Vertex::OfKind(kind), namespace, name));
    if object.is(ARGO_APPLICATION) {
        add("AppProject", body.text("/status/controllerNamespace").unwrap_or(namespace), body.str("/spec/project"));
    }
    if object.is(TERRAFORM_CONFIGURATION) {
        let or_default = |field| body.text(field).unwrap_or("default");
        add("Provider", or_default("/spec/providerRef/namespace"), or_default("/spec/providerRef/name"));
    }
    scan.edges
}

struct Scan<'o> {
    from: &'o ObjectRef,
    edges: Vec<Edge<'o>>,
}

impl<'o> Scan<'o> {
    fn field(&mut self, key: &str, value: &'o Value, parent: &'o Value) {
        match value {
            // The first two name the claim that uses a volume. A chart's values describe its members, which have their own edges.
            _ if matches!(key, "claimRef" | "volumeSnapshotRef" | "values" | "valuesObject") => {}
            Value::Array(items) => {
                for item in items {
                    self.field(key, item, parent);
                }
            }
            Value::Object(fields) => {
                // ACK puts the name one level down.
                let target = fields.get("from").unwrap_or(value);
                if let Some(name) = target["name"].as_str().or(target["secretName"].as_str())
                    && let Some(stem) = object_stem(key)
                {
                    self.edges.extend(self.edge(stem, target.text("/kind"), target.text("/namespace"), name));
                }
                for (key, inner) in fields {
                    self.field(key, inner, value);
                }
            }
            Value::String(name) => {
                if let Some(stem) = string_stem(key) {
                    let namespace = key.ends_with("Name").then(|| parent[format!("{key}space")].as_str()).flatten();
                    self.edges.extend(self.edge(stem, None, namespace, name));
                } else if let Some(stem) = object_stem(key).or((key == "existingClaim").then(|| key.to_lowercase())) {
                    let edge = self.edge(stem, None, None, name);
                    self.edges.extend(edge.map(|edge| Edge { may_be_no_name: true, ..edge }));
                }
            }
            _ => {}
        }
    }

    fn edge(&self, stem: String, kind: Option<&'o str>, namespace: Option<&'o str>, name: &'o str) -> Option<Edge<'o>> {
        let is_output = OUTPUT_STARTS.iter().any(|start| stem.starts_with(start));
        let to = match (kind, self.kind_meant_by(&stem)) {
            (Some(kind), _) => Vertex::OfKind(kind),
            (None, Some(kind)) => Vertex::Object(kind),
            (None, None) => Vertex::OfStem(stem),
        };
        let edge = qualified(to, namespace.unwrap_or(self.from.ns()), name);
        let if_gone = if is_output { IfGone::Nothing } else { edge.if_gone };
        (!name.is_empty()).then_some(Edge { if_gone, ..edge })
    }

    fn kind_meant_by(&self, stem: &str) -> Option<KnownKind> {
        match (&*self.from.kind.group, stem) {
            (_, "claim" | "existingclaim" | "pvc") => Some(PVC),
            (GATEWAY_API, "backend") => Some(SERVICE),
            (GATEWAY_API, "certificate") => Some(SECRET),
            (GATEWAY_API, "parent") => Some((GATEWAY_API, "Gateway")),
            _ => KIND_ENDINGS.iter().find(|(ending, _)| stem.ends_with(ending)).map(|(_, kind)| *kind),
        }
    }
}

/// A name may be written as `NAMESPACE/NAME`.
fn qualified<'o>(to: Vertex<'o>, namespace: &'o str, name: &'o str) -> Edge<'o> {
    let (namespace, name) = name.split_once('/').unwrap_or((namespace, name));
    Edge::new(to, namespace, name)
}

/// The stem of a field that has a `name` in it: `secret` for `secretRef`, `imagePullSecrets` or `secret`.
fn object_stem(key: &str) -> Option<String> {
    if let Some(stem) = REFERENCE_ENDINGS.iter().find_map(|ending| key.strip_suffix(ending)) {
        return Some(stem.to_lowercase());
    }
    let stem = key.strip_suffix('s').unwrap_or(key).to_lowercase();
    let shows_its_kind = matches!(key, "to" | "parameters" | "resource")
        || KIND_ENDINGS.iter().any(|(ending, _)| stem.ends_with(ending));
    shows_its_kind.then_some(stem)
}

/// The stem of a field whose string value is an object's name, such as `secretName` or `issuerRef`.
fn string_stem(key: &str) -> Option<String> {
    if let Some(stem) = key.strip_suffix("KeyRef").or(key.strip_suffix("Ref")) {
        return Some(stem.to_lowercase());
    }
    let stem = key.strip_suffix("Name")?.to_lowercase();
    NAME_STEMS.iter().any(|ending| stem.ends_with(ending)).then_some(stem)
}
