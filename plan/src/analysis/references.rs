//! Finds the objects that an object names in its fields. No schema is used: the name of a field shows what it means.

use serde_json::Value;

use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::KnownKind;
use crate::k8s::object::Object;
use crate::util::json::Lookup;

const ARGO_APPLICATION: KnownKind = ("argoproj.io", "Application");
const TERRAFORM_CONFIGURATION: KnownKind = ("terraform.core.oam.dev", "Configuration");

/// A field with one of these endings refers to an object. `KeyRef` must come before `Ref`, which it ends with.
const REFERENCE_ENDINGS: [&str; 5] = ["KeyRef", "Ref", "Refs", "Reference", "From"];
/// Most fields that end in `Name` do not name an object, but these do. They are in lower case.
const NAME_ENDINGS: [&str; 4] = ["secretname", "configmapname", "serviceaccountname", "classname"];
/// A stem with one of these endings leaves no doubt about the kind.
const KIND_ENDINGS: [&str; 3] = ["secret", "configmap", "account"];

/// A name found in a field, with what the field says about the object's kind and namespace.
pub struct Reference<'o> {
    pub name: &'o str,
    namespace: &'o str,
    kind: Option<&'o str>,
    /// The field's name without its ending, in lower case: `secret` for `secretRef`.
    stem: String,
}

impl<'o> Reference<'o> {
    fn to_kind(kind: &'o str, namespace: &'o str, name: &'o str) -> Self {
        Self { name, namespace, kind: Some(kind), stem: String::new() }
    }

    /// Picks the objects that the reference can mean, out of those that have its name.
    pub fn choose<T>(&self, named: impl Iterator<Item = T>, id: impl Fn(&T) -> &ObjectRef) -> Vec<T> {
        let reachable = named.filter(|candidate| self.can_reach(id(candidate)));
        let (matching, others): (Vec<T>, Vec<T>) =
            reachable.partition(|candidate| self.matches_kind(&id(candidate).kind));

        if self.is_kind_certain() || !matching.is_empty() {
            return matching;
        }
        others.into_iter().filter(|candidate| is_likely_target(&id(candidate).kind)).collect()
    }

    /// Whether the field says where to write, as `writeConnectionSecretToRef` does.
    pub fn is_output(&self) -> bool {
        ["write", "target", "output"].iter().any(|start| self.stem.starts_with(start))
    }

    /// Whether the object is cluster-scoped or in the reference's namespace.
    fn can_reach(&self, id: &ObjectRef) -> bool {
        id.namespace.as_deref().is_none_or(|namespace| namespace == self.namespace)
    }

    fn matches_kind(&self, kind: &GroupKind) -> bool {
        match self.kind {
            Some(stated) => stated == &*kind.kind,
            None => ends_with_ignoring_case(&self.stem, &kind.kind),
        }
    }

    fn is_kind_certain(&self) -> bool {
        self.kind.is_some() || KIND_ENDINGS.iter().any(|ending| self.stem.ends_with(ending))
    }
}

/// Whether a field that does not show its kind, such as `credentialsRef`, could mean an object of this kind.
fn is_likely_target(kind: &GroupKind) -> bool {
    kind.is_custom() || matches!(&*kind.kind, "Secret" | "ConfigMap")
}

fn ends_with_ignoring_case(text: &str, ending: &str) -> bool {
    let Some(start) = text.len().checked_sub(ending.len()) else {
        return false;
    };
    text.get(start..).is_some_and(|end| end.eq_ignore_ascii_case(ending))
}

/// Every reference that the object makes.
pub fn of(object: &Object) -> Vec<Reference<'_>> {
    let body = object.body().unwrap_or(&Value::Null);
    let namespace = object.id.ns();
    let mut found = Vec::new();

    if let Value::Object(fields) = body {
        for (key, value) in fields {
            if key != "metadata" && key != "status" {
                scan_field(key, value, namespace, &mut found);
            }
        }
    }

    // The scan cannot find the references below, because of their field names or their defaults.
    if object.is(ARGO_APPLICATION) {
        let project_namespace = body.text("/status/controllerNamespace").unwrap_or(namespace);
        found.push(Reference::to_kind("AppProject", project_namespace, body.str("/spec/project")));
    }
    if object.is(TERRAFORM_CONFIGURATION) {
        let provider_namespace = body.text("/spec/providerRef/namespace").unwrap_or("default");
        let provider_name = body.text("/spec/providerRef/name").unwrap_or("default");
        found.push(Reference::to_kind("Provider", provider_namespace, provider_name));
    }
    for driver in drivers(object) {
        found.push(Reference::to_kind("CSIDriver", "", driver));
    }

    found
}

/// The storage driver of a PV, a StorageClass or a PVC.
pub fn drivers(object: &Object) -> impl Iterator<Item = &str> {
    let of_pv = object.as_pv().and_then(|pv| Some(pv.spec.csi.as_ref()?.driver.as_str()));
    let of_storage_class = object.body().and_then(|body| body.text("/provisioner"));
    let of_pvc = object.annotations.get("volume.kubernetes.io/storage-provisioner");

    [of_pv, of_storage_class, of_pvc].into_iter().flatten()
}

/// Adds the references in a field, and in everything below it, to `found`.
fn scan_field<'o>(key: &str, value: &'o Value, namespace: &'o str, found: &mut Vec<Reference<'o>>) {
    // A PV's `claimRef` names the PVC that uses the PV, not something that the PV needs.
    if key == "claimRef" {
        return;
    }

    match value {
        Value::Array(items) => {
            for item in items {
                scan_field(key, item, namespace, found);
            }
        }
        Value::Object(fields) => {
            if let Some(stem) = reference_stem(key)
                // ACK puts the name one level down.
                && let target = fields.get("from").unwrap_or(value)
                && let Some(name) = target.text("/name")
            {
                let namespace = target.text("/namespace").unwrap_or(namespace);
                found.push(Reference { name, namespace, kind: target.text("/kind"), stem });
            }
            for (inner_key, inner_value) in fields {
                scan_field(inner_key, inner_value, namespace, found);
            }
        }
        Value::String(name) => {
            if let Some(stem) = string_field_stem(key) {
                found.push(Reference { name, namespace, kind: None, stem });
            }
        }
        _ => {}
    }
}

/// The stem of a field such as `secretRef`. Returns `None` if the field has no such ending.
fn reference_stem(key: &str) -> Option<String> {
    let stem = REFERENCE_ENDINGS.iter().find_map(|ending| key.strip_suffix(ending))?;
    Some(stem.to_lowercase())
}

/// The stem of a field whose string value is an object's name, such as `secretName` or `issuerRef`.
fn string_field_stem(key: &str) -> Option<String> {
    if key.ends_with("Ref") {
        return reference_stem(key);
    }
    if !key.ends_with("Name") {
        return None;
    }

    let lower_case = key.to_lowercase();
    if !NAME_ENDINGS.iter().any(|ending| lower_case.ends_with(ending)) {
        return None;
    }
    lower_case.strip_suffix("name").map(str::to_owned)
}
