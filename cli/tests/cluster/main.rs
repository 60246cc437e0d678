//! The built program on a real control plane. Each test starts its own.

mod apply;
mod connection;
mod execution;
mod faults;
mod guard;
mod helm;
mod installers;
mod order;
mod resume;
mod safety;
mod sharing;
mod stored;
mod stuck;

use std::time::Duration;

use serde_json::Value;
use unwind_testkit::Lab;
use unwind_testkit::objects::*;

const NS: &str = "default";
/// Long enough that a run which did not wait would be caught.
const CLEAN_UP_TAKES: Duration = Duration::from_millis(1500);

fn lab() -> Lab {
    Lab::start(env!("CARGO_BIN_EXE_unwind"))
}

/// The manifests of an operator for Buckets, which cleans up only while it can read its Secret.
fn bucket_operator(lab: &Lab, namespace: &str) -> Vec<Value> {
    let keys = secret(namespace, "keys");
    let manifests = [&[crd(CLOUD, "Bucket"), keys.clone()][..], &operator(namespace, "buckets", CLOUD_GROUP)].concat();
    lab.operate(
        namespace,
        "buckets",
        lab.provisioner(CLOUD, "Bucket", CLEAN_UP_TAKES, move |api, _| api.get(&keys).is_some()),
    );
    manifests
}

/// The names that unwind has asked to delete, in order, without its own records and locks.
fn deletions(lab: &Lab) -> Vec<String> {
    let deletes = lab.writes().into_iter().filter(|write| write["verb"] == "delete");
    deletes
        .filter_map(|write| Some(write["objectRef"]["name"].as_str()?.to_owned()))
        .filter(|name| !name.starts_with("unwind."))
        .collect()
}
