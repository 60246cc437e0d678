//! What is deleted, and what is kept.

mod containers;
mod descendants;
mod evidence;
mod keeping;
mod members;
mod platforms;
mod replanning;
mod storage;
mod subcharts;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, claim};

use crate::world::NS;

fn mounting_secret(workload: Value, name: &str) -> Value {
    workload.pods(json!({"volumes": [{"secret": {"secretName": name}}]}))
}

fn written_by(object: Value, manager: &str) -> Value {
    let fields = json!({"f:spec": {"f:accessModes": {}}});
    object.with(json!({"metadata": {"managedFields": [{"manager": manager, "fieldsV1": fields}]}}))
}

/// The PVC `data`, which is bound to the PersistentVolume `disk`.
fn bound_pvc() -> Value {
    claim(NS, "data").with(json!({"spec": {"volumeName": "disk"}}))
}
