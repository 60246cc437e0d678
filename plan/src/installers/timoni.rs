//! Timoni: a Secret for each instance, and a label for a bundle of instances.

use serde::Deserialize;

use super::installer::TIMONI;
use super::reader::{IdList, Lister, Reader};
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::SECRET;
use crate::k8s::object::{Depth, Object};
use crate::k8s::secret::Secret;
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::{InstallationRef, Mark};
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::snapshot::view::View;
use crate::util::decode::{self, empty_as_none};

const SELECTOR: &str = "app.kubernetes.io/created-by=timoni,app.kubernetes.io/component=instance";
const BUNDLE_LABEL: &str = "bundle.timoni.sh/name";
const SECRET_PREFIX: &str = "timoni.";
const SECRET_TYPE: &str = "timoni.sh/instance";
const API_VERSION: &str = "timoni.sh/v1alpha1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredInstance {
    #[serde(default, deserialize_with = "empty_as_none")]
    api_version: Option<String>,
    inventory: Option<IdList>,
}

pub struct Instance;

impl Reader for Instance {
    fn read_named(&self, view: &View, instance: &InstallationRef) -> Result<Option<Inventory>> {
        let id = ObjectRef::new(SECRET, instance.ns(), &format!("{SECRET_PREFIX}{}", instance.name));
        let Some(secret) = view.require(&id, Depth::Full)? else { return Ok(None) };
        if secret.depth() != Depth::Full {
            return Ok(None);
        }

        let mut members = Vec::new();
        for inventory in stored_inventories(&secret).map_err(|problem| Error::bad_record(&id, problem))? {
            members.extend(inventory.members(&id, &Policy::default())?);
        }
        members.push(Member::live(&secret, MemberRole::Record));

        let mark = Mark::Installation(instance.clone());
        Ok(Some(Inventory::new(Source::Named(instance.clone()), Some(mark), members)))
    }

    fn list(&self, lister: &mut Lister) {
        for secret in lister.select(SECRET, SELECTOR, Depth::Metadata) {
            if let Some(name) = instance_name(&secret) {
                let is_deleting = secret.annotations.get("status.timoni.sh/deleting").is_some();
                lister.add_named(&secret, name, if is_deleting { "deleting" } else { "applied" });
            }
        }
    }
}

fn instance_name(secret: &Object) -> Option<&str> {
    secret.id.name.strip_prefix(SECRET_PREFIX)
}

/// The inventory of the applied instance, and that of an apply that has not finished.
fn stored_inventories(secret: &Object) -> Result<Vec<IdList>, RecordProblem> {
    let secret = Secret::of(secret)?;
    if secret.r#type != SECRET_TYPE {
        return Err(RecordProblem::WrongSecretType(SECRET_TYPE));
    }

    let mut inventories = Vec::new();
    for key in ["instance", "pending"] {
        let json = secret.value(key)?.unwrap_or_default();
        if json.is_empty() {
            continue;
        }
        let instance: StoredInstance = decode::from_slice(&json)?;
        if instance.api_version.is_some_and(|version| version != API_VERSION) {
            return Err(RecordProblem::UnknownVersion(API_VERSION));
        }
        inventories.push(instance.inventory.unwrap_or_default());
    }

    if inventories.is_empty() {
        return Err(RecordProblem::Lacks("instance"));
    }
    Ok(inventories)
}

pub struct Bundle;

impl Reader for Bundle {
    fn read_named(&self, view: &View, bundle: &InstallationRef) -> Result<Option<Inventory>> {
        let selector = format!("{SELECTOR},{BUNDLE_LABEL}={}", bundle.name);
        let within = Within::from(bundle.namespace.as_deref());
        let mut secrets = view.require_selected(SECRET, within, &selector, Depth::Metadata)?;
        // Timestamps have whole seconds only, so the resource version orders the instances of one second.
        secrets.sort_by_key(|secret| (secret.created.clone(), secret.version.len(), secret.version.clone()));

        let mut inventory = Inventory::new(Source::Named(bundle.clone()), None, Vec::new());
        for secret in secrets.iter().rev() {
            if let Some(name) = instance_name(secret) {
                inventory.includes.push(Source::Named(TIMONI.installation(secret.id.ns(), name)));
            }
        }
        if inventory.includes.is_empty() {
            return Ok(None);
        }
        Ok(Some(inventory))
    }

    fn list(&self, lister: &mut Lister) {
        for secret in lister.select(SECRET, SELECTOR, Depth::Metadata) {
            if let Some(name) = secret.labels.get(BUNDLE_LABEL) {
                lister.add_named(&secret, name, "applied");
            }
        }
    }
}
