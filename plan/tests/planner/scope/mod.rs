//! What is deleted, and what is kept.

mod containers;
mod descendants;
mod keeping;
mod members;
mod replanning;
mod storage;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, claim};

use crate::world::NS;

fn mounting_secret(workload: Value, name: &str) -> Value {
    workload.pods(json!({"volumes": [{"secret": {"secretName": name}}]}))
}

/// The PVC `data`, which is bound to the PersistentVolume `disk`.
fn bound_pvc() -> Value {
    claim(NS, "data").with(json!({"spec": {"volumeName": "disk"}}))
}
