//! A Terraform or OpenTofu state, as it is stored or as `show -json` prints it.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::resources::{self, StateProblem, StatedResource};
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::model::state::{State, StateEntry, Stated};
use crate::util::decode::{JsonError, null_as_default};
use crate::util::json::Lookup;
use crate::util::text::excerpt;

/// These only change an object that somebody else has made.
const OWN_NOTHING: [&str; 8] = [
    "labels",
    "annotations",
    "env",
    "node_taint",
    "config_map_v1_data",
    "secret_v1_data",
    "token_request",
    "default_service_account",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct File<'a> {
    version: Option<u64>,
    lineage: String,
    encrypted_data: Option<IgnoredAny>,
    /// Only a plan has these.
    planned_values: Option<IgnoredAny>,
    #[serde(borrow)]
    resources: Option<Vec<Stored<'a>>>,
    format_version: Option<String>,
    #[serde(borrow)]
    values: Option<Shown<'a>>,
}

#[derive(Deserialize)]
struct Shown<'a> {
    #[serde(borrow)]
    root_module: Module<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Module<'a> {
    address: String,
    #[serde(borrow)]
    resources: Vec<Stored<'a>>,
    #[serde(borrow)]
    child_modules: Vec<Module<'a>>,
}

/// A stored resource has instances. A shown one is an instance itself.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored<'a> {
    module: String,
    mode: String,
    r#type: String,
    name: String,
    #[serde(alias = "provider_name")]
    provider: String,
    #[serde(borrow)]
    instances: Option<Vec<Stored<'a>>>,
    #[serde(borrow, alias = "values")]
    attributes: Option<&'a RawValue>,
    #[serde(alias = "depends_on", deserialize_with = "null_as_default")]
    dependencies: Vec<String>,
    skip_destroy: bool,
}

pub(super) fn parse(text: &str) -> Result<State, StateProblem> {
    let file: File = serde_json::from_str(text).map_err(JsonError::from)?;
    let mut resources = Vec::new();
    match (file.version, &file.format_version, &file.values) {
        _ if file.encrypted_data.is_some() => return Err(StateProblem::Encrypted),
        (Some(version), _, _) if file.resources.is_some() || !file.lineage.is_empty() => {
            if version != 4 {
                return Err(StateProblem::OtherVersion(version.to_string()));
            }
            for resource in file.resources.iter().flatten() {
                add(&mut resources, &resource.module, resource)?;
            }
        }
        (_, Some(version), Some(shown)) => {
            if !version.starts_with("1.") {
                return Err(StateProblem::OtherVersion(excerpt(version)));
            }
            let mut modules = vec![&shown.root_module];
            while let Some(module) = modules.pop() {
                modules.extend(&module.child_modules);
                for resource in &module.resources {
                    add(&mut resources, &module.address, resource)?;
                }
            }
        }
        // This is all that is shown of an empty state.
        (None, Some(_), None) if file.planned_values.is_none() => {}
        _ => return Err(StateProblem::OtherFile("terraform state pull")),
    }

    Ok(resources::link(&resources))
}

fn add(resources: &mut Vec<StatedResource>, module: &str, resource: &Stored) -> Result<(), StateProblem> {
    // Dependencies name modules and resources without their keys.
    let module: String = module.split('[').map(|part| part.split_once(']').map_or(part, |(_, rest)| rest)).collect();
    let parts = [module.as_str(), if resource.mode == "data" { "data" } else { "" }, &resource.r#type, &resource.name];
    let address = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".");

    for instance in resource.instances.as_deref().unwrap_or(std::slice::from_ref(resource)) {
        let is_in_kubernetes =
            ["kubernetes_", "kubectl_manifest", "helm_release"].iter().any(|start| resource.r#type.starts_with(start));
        let mut entry = None;
        if resource.mode == "managed" && is_in_kubernetes {
            let values = resources::values_of(instance.attributes)?;
            let keep = if instance.skip_destroy {
                Some("Terraform's destroy = false")
            } else {
                values.is_true("/apply_only").then_some("Terraform's apply_only")
            };
            let provider = resource.provider.as_str().into();
            entry = subject_of(&resource.r#type, &values).map(|subject| StateEntry {
                subject,
                provider,
                keep: keep.map(Into::into),
                depends_on: BTreeSet::new(),
            });
        }
        if let Some(StateEntry { subject: Stated::Object { id, .. }, .. }) = &entry
            && (id.name.is_empty() || id.kind.kind.is_empty())
        {
            return Err(StateProblem::Unnamed(address));
        }
        resources.push(StatedResource { address: address.clone(), depends_on: instance.dependencies.clone(), entry });
    }
    Ok(())
}

fn subject_of(r#type: &str, values: &Value) -> Option<Stated> {
    let object = |kind, place: &Value, uid: Option<&str>, field_manager: Option<&str>| {
        let id = ObjectRef::new(kind, place.str("/namespace"), place.str("/name"));
        Some(Stated::Object { id, uid: uid.map(Into::into), field_manager: field_manager.map(Into::into) })
    };
    // It is a block in most resources, and an attribute in the newest.
    let metadata = values.pointer("/metadata/0").unwrap_or(&values["metadata"]);

    match r#type {
        "helm_release" => Some(Stated::HelmRelease {
            namespace: values.text("/namespace").unwrap_or("default").into(),
            name: values.text("/name")?.into(),
            revision: metadata.number("/revision"),
            deployed: metadata.number("/last_deployed"),
            chart: metadata.text("/chart").map(Into::into),
            chart_version: metadata.text("/version").map(Into::into),
        }),
        // Its field manager is kubectl's, which proves nothing.
        "kubectl_manifest" => object(
            GroupKind::from_api_version(values.str("/api_version"), values.str("/kind")),
            values,
            values.text("/uid"),
            None,
        ),
        "kubernetes_manifest" => {
            let fields = ["/object/value", "/object", "/manifest/value", "/manifest"];
            let manifest = fields
                .map(|field| values.at(field))
                .into_iter()
                .find(|found| found.text("/kind").is_some())
                .unwrap_or(&Value::Null);
            let kind = GroupKind::from_api_version(manifest.str("/apiVersion"), manifest.str("/kind"));
            object(kind, &manifest["metadata"], None, values.text("/field_manager/0/name").or(Some("Terraform")))
        }
        _ => {
            let name = r#type.strip_prefix("kubernetes_")?;
            let is_version = |word: &str| {
                word.strip_prefix('v').is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
            };
            let name = name.rsplit_once('_').filter(|(_, last)| is_version(last)).map_or(name, |(name, _)| name);
            if OWN_NOTHING.contains(&name) {
                return None;
            }
            object(GroupKind::new("", &name.replace('_', "")), metadata, metadata.text("/uid"), Some("HashiCorp"))
        }
    }
}
