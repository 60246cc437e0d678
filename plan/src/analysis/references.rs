//! The objects that another one names in its fields.

use serde_json::Value;

use crate::installers::Holder;
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::Object;
use crate::util::json::Lookup;

/// A name found in a field, with what the field says of its kind and namespace.
pub struct Reference<'o> {
    pub name: &'o str,
    namespace: &'o str,
    kind: Option<&'o str>,
    /// The field's name without its ending, in lower case: `secret` for `secretRef`.
    stem: String,
}

impl Reference<'_> {
    /// Picks what is meant among objects that have the name.
    pub fn choose<T>(&self, named: impl Iterator<Item = T>, id: impl Fn(&T) -> &ObjectRef) -> Vec<T> {
        let near =
            named.filter(|found| id(found).namespace.as_deref().is_none_or(|namespace| namespace == self.namespace));
        let (fitting, others): (Vec<T>, Vec<T>) = near.partition(|found| {
            let kind = &id(found).kind.kind;
            self.kind.map_or_else(|| ends_like(&self.stem, kind), |stated| *stated == **kind)
        });
        let says_kind =
            self.kind.is_some() || ["secret", "configmap", "account"].iter().any(|kind| self.stem.ends_with(kind));
        if says_kind || !fitting.is_empty() {
            return fitting;
        }
        let is_plausible =
            |found: &T| id(found).kind.is_custom() || matches!(&*id(found).kind.kind, "Secret" | "ConfigMap");
        others.into_iter().filter(is_plausible).collect()
    }
}

fn ends_like(text: &str, ending: &str) -> bool {
    text.len()
        .checked_sub(ending.len())
        .and_then(|start| text.get(start..))
        .is_some_and(|end| end.eq_ignore_ascii_case(ending))
}

pub fn of(object: &Object) -> Vec<Reference<'_>> {
    let (body, namespace, mut found) = (object.body(), object.id.ns(), Vec::new());
    for (key, value) in
        body.as_object().into_iter().flatten().filter(|(key, _)| !matches!(&key[..], "metadata" | "status"))
    {
        collect(key, value, namespace, &mut found);
    }
    let mut implied =
        |kind, namespace, name| found.push(Reference { name, namespace, kind: Some(kind), stem: String::new() });
    if object.is(Holder::ArgoApplication.kind()) {
        implied("AppProject", body.text("/status/controllerNamespace").unwrap_or(namespace), body.str("/spec/project"));
    }
    if object.is(("terraform.core.oam.dev", "Configuration")) {
        let or_default = |pointer| body.text(pointer).unwrap_or("default");
        implied("Provider", or_default("/spec/providerRef/namespace"), or_default("/spec/providerRef/name"));
    }
    drivers(object).for_each(|driver| implied("CSIDriver", "", driver));
    found
}

/// The storage driver of a volume, a claim or a class.
pub fn drivers(object: &Object) -> impl Iterator<Item = &str> {
    let stated = ["/spec/csi/driver", "/provisioner"].into_iter().filter_map(|field| object.body().text(field));
    stated.chain(object.annotations.get("volume.kubernetes.io/storage-provisioner"))
}

fn collect<'o>(key: &str, value: &'o Value, namespace: &'o str, found: &mut Vec<Reference<'o>>) {
    const POINTING: [&str; 5] = ["KeyRef", "Ref", "Refs", "Reference", "From"];
    const NAMING: [&str; 4] = ["secretname", "configmapname", "serviceaccountname", "classname"];
    let pointing = || POINTING.iter().find_map(|ending| key.strip_suffix(ending)).map(str::to_lowercase);
    match value {
        // A volume's claimRef points at what uses it, not at what it needs.
        _ if key == "claimRef" => {}
        Value::Array(items) => items.iter().for_each(|item| collect(key, item, namespace, found)),
        Value::Object(fields) => {
            if let (Some(stem), Some(name)) = (pointing(), value.text("/name")) {
                let namespace = value.text("/namespace").unwrap_or(namespace);
                found.push(Reference { name, namespace, kind: value.text("/kind"), stem });
            }
            fields.iter().for_each(|(key, value)| collect(key, value, namespace, found));
        }
        Value::String(name) if key.ends_with("Name") || key.ends_with("Ref") => {
            let lower = key.to_lowercase();
            let naming =
                NAMING.iter().any(|ending| lower.ends_with(ending)).then(|| lower[..lower.len() - 4].to_owned());
            found.extend(naming.or_else(pointing).map(|stem| Reference { name, namespace, kind: None, stem }));
        }
        _ => {}
    }
}
