//! How a promise is kept: as a ConfigMap in the guard's namespace. An annotation on the object could be forged by
//! anybody who may patch that.

use serde_json::{Value, json};

use crate::k8s::identity::{ObjectRef, Uid, Within};
use crate::k8s::kinds::{CONFIG_MAP, VALIDATING_WEBHOOK};
use crate::k8s::object::{Depth, LiveObject};
use crate::model::error::Result;
use crate::model::promise::Promise;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::digest::digest;
use crate::util::json::Lookup;

/// The name of the guard's own objects.
pub const GUARD: &str = "unwind-guard";
const PREFIX: &str = "unwind.promise.";
const FORMAT: &str = "1";

#[derive(Clone)]
pub struct StoredPromise {
    pub promise: Promise,
    pub config_map: LiveObject,
}

/// Only an administrator can write the webhook configuration, so nobody else can pass a namespace off as the guard's.
pub fn guard_namespace(view: &View) -> Option<String> {
    let id = ObjectRef::cluster_scoped(VALIDATING_WEBHOOK, GUARD);
    let configuration = view.best_effort(Check::Hint).get(&id, Depth::Metadata)?;
    configuration.owners.first().map(|namespace| namespace.name.to_string())
}

pub fn place(namespace: &str, uid: &Uid) -> ObjectRef {
    ObjectRef::new(CONFIG_MAP, namespace, &format!("{PREFIX}{}", digest(uid.0.as_bytes())))
}

pub fn encode(namespace: &str, promise: &Promise) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": place(namespace, &promise.uid).name, "namespace": namespace},
        "data": {"format": FORMAT, "promise": json!(promise).to_string()},
    })
}

/// One of another format is left alone, for the guard that wrote it.
pub fn decode(config_map: &LiveObject) -> Option<StoredPromise> {
    let body = config_map.body().filter(|body| body.str("/data/format") == FORMAT)?;
    let promise: Promise = serde_json::from_str(body.str("/data/promise")).ok()?;
    (config_map.id == place(config_map.id.ns(), &promise.uid))
        .then(|| StoredPromise { promise, config_map: config_map.clone() })
}

pub fn of(view: &View, namespace: &str, uid: &Uid) -> Result<Option<StoredPromise>> {
    Ok(view.require(&place(namespace, uid), Depth::Full)?.as_ref().and_then(decode))
}

pub fn all(view: &View, namespace: &str) -> Vec<StoredPromise> {
    view.best_effort(Check::Hint)
        .list(CONFIG_MAP, Within::Namespace(namespace), Depth::Full)
        .iter()
        .filter_map(decode)
        .collect()
}

/// Those that have not lapsed, if there is a guard and the caller may read them.
pub fn open(view: &View) -> Vec<Promise> {
    let stored = guard_namespace(view).map(|namespace| all(view, &namespace)).unwrap_or_default();
    stored.into_iter().map(|stored| stored.promise).filter(|promise| promise.lapsed.is_none()).collect()
}
