//! The output of `pulumi stack export`, or a checkpoint of a self-managed backend.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::resources::{self, StateProblem, StatedResource};
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::model::state::{State, StateEntry, Stated};
use crate::util::decode::{JsonError, null_as_default};
use crate::util::json::Lookup;

/// Pulumi itself refuses a stack with a feature that it does not know.
const FEATURES: [&str; 5] = ["refreshBeforeUpdate", "views", "hooks", "taint", "replaceWith"];

#[derive(Deserialize)]
struct File<'a> {
    version: Option<u64>,
    #[serde(default, deserialize_with = "null_as_default")]
    features: Vec<String>,
    #[serde(borrow)]
    deployment: Option<Deployment<'a>>,
    #[serde(borrow)]
    checkpoint: Option<Checkpoint<'a>>,
}

#[derive(Deserialize)]
struct Checkpoint<'a> {
    #[serde(borrow, default)]
    latest: Deployment<'a>,
}

#[derive(Default, Deserialize)]
struct Deployment<'a> {
    #[serde(borrow)]
    resources: Option<Vec<Stored<'a>>>,
    #[serde(borrow)]
    pending_operations: Option<Vec<Pending<'a>>>,
}

#[derive(Deserialize)]
struct Pending<'a> {
    #[serde(borrow)]
    resource: Stored<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored<'a> {
    urn: String,
    r#type: String,
    id: String,
    custom: bool,
    external: bool,
    protect: bool,
    retain_on_delete: bool,
    pending_replacement: bool,
    view_of: String,
    provider: String,
    parent: String,
    deleted_with: String,
    #[serde(deserialize_with = "null_as_default")]
    dependencies: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    replace_with: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    property_dependencies: BTreeMap<String, Option<Vec<String>>>,
    #[serde(borrow)]
    outputs: Option<&'a RawValue>,
    #[serde(borrow)]
    inputs: Option<&'a RawValue>,
}

pub(super) fn parse(text: &str) -> Result<State, StateProblem> {
    let file: File = serde_json::from_str(text).map_err(JsonError::from)?;
    let deployment = file.deployment.or(file.checkpoint.map(|checkpoint| checkpoint.latest));
    let (Some(version), Some(deployment)) = (file.version, deployment) else {
        return Err(StateProblem::OtherFile("pulumi stack export"));
    };
    if !matches!(version, 3 | 4) {
        return Err(StateProblem::OtherVersion(version.to_string()));
    }
    if let Some(feature) = file.features.into_iter().find(|feature| !FEATURES.contains(&feature.as_str())) {
        return Err(StateProblem::UnknownFeature(feature));
    }

    let stored = deployment.resources.unwrap_or_default();
    let mut resources = Vec::new();
    for resource in &stored {
        let mut depends_on = [&resource.dependencies[..], &resource.replace_with].concat();
        depends_on.extend(resource.property_dependencies.values().flatten().flatten().cloned());
        depends_on.extend([resource.parent.clone(), resource.deleted_with.clone()]);
        // A provider is named by its URN and its ID.
        depends_on.extend(resource.provider.rsplit_once("::").map(|(urn, _)| urn.to_owned()));
        resources.push(StatedResource { address: resource.urn.clone(), depends_on, entry: entry_of(resource)? });
    }

    for Pending { resource } in deployment.pending_operations.iter().flatten() {
        resources.push(StatedResource {
            address: resource.urn.clone(),
            depends_on: Vec::new(),
            entry: pending_entry(resource)?,
        });
    }
    Ok(resources::link(&resources))
}

/// Nothing shows whether an interrupted update has created the object, so it is only named.
fn pending_entry(resource: &Stored) -> Result<Option<StateEntry>, StateProblem> {
    let inputs = resources::values_of(resource.inputs)?;
    let name =
        inputs.text("/metadata/name").filter(|_| resource.r#type.starts_with("kubernetes:") && resource.id.is_empty());
    Ok(name.map(|name| {
        let kind = GroupKind::from_api_version(inputs.str("/apiVersion"), inputs.str("/kind"));
        let id = ObjectRef::new(kind, inputs.str("/metadata/namespace"), name);
        let subject = Stated::Object { id, uid: None, field_manager: None };
        StateEntry { subject, provider: resource.provider.as_str().into(), keep: None, depends_on: BTreeSet::new() }
    }))
}

fn entry_of(resource: &Stored) -> Result<Option<StateEntry>, StateProblem> {
    let is_owned =
        resource.custom && !resource.external && !resource.pending_replacement && resource.view_of.is_empty();
    let token = resource.r#type.strip_prefix("kubernetes:").and_then(|token| token.rsplit_once(':'));
    let Some((api_version, kind)) = token.filter(|_| is_owned) else { return Ok(None) };

    // A patch owns only some fields, and a list is no object. The name of a custom kind may end like those.
    let outputs = resources::values_of(resource.outputs)?;
    let is_list = kind.ends_with("List") && outputs.text("/metadata/uid").is_none();
    if is_list || (kind.ends_with("Patch") && outputs["kind"] != kind) {
        return Ok(None);
    }

    // The name in the outputs may be a secret, and the ID never is.
    let (namespace, name) = resource.id.split_once('/').unwrap_or(("", &resource.id));
    if name.is_empty() {
        return Err(StateProblem::Unnamed(resource.urn.clone()));
    }
    let subject = if (api_version, kind) == ("helm.sh/v3", "Release") {
        let namespace = outputs.text("/status/namespace").unwrap_or(namespace);
        Stated::HelmRelease {
            namespace: namespace.into(),
            name: name.into(),
            revision: outputs.number("/status/revision"),
            deployed: None,
            chart: outputs.text("/status/chart").map(Into::into),
            chart_version: outputs.text("/status/version").map(Into::into),
        }
    } else {
        let kind = GroupKind::from_api_version(api_version.trim_start_matches("core/"), kind);
        let (uid, field_manager) =
            (outputs.text("/metadata/uid").map(Into::into), outputs.text("/__fieldManager").map(Into::into));
        Stated::Object { id: ObjectRef::new(kind, namespace, name), uid, field_manager }
    };

    let keep = if resource.protect {
        Some("Pulumi's option protect")
    } else {
        resource.retain_on_delete.then_some("Pulumi's option retainOnDelete")
    };
    Ok(Some(StateEntry {
        subject,
        provider: resource.provider.as_str().into(),
        keep: keep.map(Into::into),
        depends_on: BTreeSet::new(),
    }))
}
