//! Timoni: a Secret for each instance, and a label for a bundle.

use serde_json::Value;

use super::flux_ids;
use super::marks::{Installer, Mark};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::SECRET;
use crate::k8s::object::{Depth, Object};
use crate::model::error::{Error, Result, json_problem};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::policy::Policy;
use crate::model::target::{Prefix, Source};
use crate::snapshot::view::View;
use crate::util::encoding::unbase64;
use crate::util::json::Lookup;

pub const SELECTOR: &str = "app.kubernetes.io/created-by=timoni,app.kubernetes.io/component=instance";
pub const BUNDLE: &str = "bundle.timoni.sh/name";

pub fn instance_in(secret: &Object) -> Option<&str> {
    secret.id.name.strip_prefix("timoni.")
}

pub fn read(view: &View, namespace: &str, name: &str) -> Result<Option<Inventory>> {
    let id = ObjectRef::new(SECRET, namespace, &format!("timoni.{name}"));
    let Some(secret) = view.require(&id, Depth::Full)?.filter(|secret| secret.depth() == Depth::Full) else {
        return Ok(None);
    };
    let bad = |problem: String| Error::bad_record(&id, problem);
    let stored: Vec<_> = ["/data/instance", "/data/pending"].iter().filter_map(|key| secret.body().text(key)).collect();
    if secret.body().str("/type") != "timoni.sh/instance" || stored.is_empty() {
        return Err(bad("it is not a Secret of type timoni.sh/instance with an instance in it".into()));
    }
    let mut members = Vec::new();
    for text in stored {
        let instance: Value =
            serde_json::from_slice(&unbase64(text).map_err(bad)?).map_err(|e| bad(json_problem(&e)))?;
        if !instance.is_object() || instance.text("/apiVersion").is_some_and(|version| version != "timoni.sh/v1alpha1")
        {
            return Err(bad("it is not of version timoni.sh/v1alpha1, the only one known".into()));
        }
        members.extend(flux_ids::entries(&id, &instance["inventory"], &Policy::default())?);
    }
    members.push(Member::live(&secret, MemberRole::Record));
    let source = Source::installed(Prefix::Timoni, namespace, name);
    Ok(Some(Inventory::new(source, Mark::claim(Installer::Timoni, namespace, name), members)))
}

pub fn read_bundle(view: &View, namespace: &str, name: &str) -> Result<Option<Inventory>> {
    let source = Source::installed(Prefix::TimoniBundle, namespace, name);
    let secrets = view.select(SECRET, namespace, &format!("{SELECTOR},{BUNDLE}={name}"), Depth::Metadata);
    let mut secrets = secrets.map_err(Error::unreadable(&source))?;
    // Timestamps have whole seconds only; the resource version tells instances of one second apart.
    secrets.sort_by_key(|secret| (secret.created.clone(), secret.version.len(), secret.version.clone()));
    let instance = |secret: &Object| Some(Source::installed(Prefix::Timoni, secret.id.ns(), instance_in(secret)?));
    let includes: Vec<_> = secrets.iter().rev().filter_map(|secret| instance(secret)).collect();
    Ok((!includes.is_empty()).then(|| Inventory { includes, ..Inventory::new(source, None, Vec::new()) }))
}
