//! The built program on a real control plane. Each test has one to itself.

mod apply;
mod apply_failures;
mod apply_input;
mod argo_hooks;
mod connection;
mod credentials;
mod daily;
mod defaults;
mod docs;
mod emptying;
mod execution;
mod faults;
mod flux;
mod guarantees;
mod guard;
mod guard_webhook;
mod helm;
mod installers;
mod leftovers;
mod locks;
mod logging;
mod nodes;
mod offline;
mod order;
mod restore;
mod resume;
mod review;
mod safety;
mod shared_state;
mod sharing;
mod stored;
mod streams;
mod stuck;
mod undelete;

use std::time::Duration;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLOUD, CLOUD_GROUP, crd, object, operator, secret};
use unwind_testkit::{Lab, Outcome, until};

const NS: &str = "default";
const DENIED: &str = "the policy forbids it";
/// It is long enough that a run which did not wait would be caught.
const CLEAN_UP_TAKES: Duration = Duration::from_millis(1500);

fn lab() -> Lab {
    Lab::start(env!("CARGO_BIN_EXE_unwind"))
}

/// Repeats a command with a short timeout until it is stuck at this blocker, which a busy machine may not reach at once.
fn until_stuck(blocker: &str, command: impl Fn() -> Outcome) -> Outcome {
    until("it is stuck", || Some(command().exits(4)).filter(|outcome| outcome.stderr.contains(blocker)))
}

/// Starts a stand-in operator for Buckets, which cleans up only while it can read its Secret.
///
/// Returns the manifests that it needs in order to run. The CRD is the first, and the Deployment the last.
fn bucket_operator(lab: &Lab, namespace: &str) -> Vec<Value> {
    let keys = secret(namespace, "keys");
    let mut manifests = vec![crd(CLOUD, "Bucket"), keys.clone()];
    manifests.extend(operator(namespace, "buckets", CLOUD_GROUP));

    let provisioner = lab.provisioner(CLOUD, "Bucket", CLEAN_UP_TAKES, move |api, _| api.get(&keys).is_some());
    lab.operate(namespace, "buckets", provisioner);
    manifests
}

/// Creates an admission policy for a core resource, and returns its binding. It takes a moment to be in force.
fn enforce(lab: &Lab, operation: &str, resource: &str, expression: &str) -> Value {
    let policy = |kind, spec| object("admissionregistration.k8s.io/v1", kind, "", "policy").with(json!({"spec": spec}));
    let rule = json!({"apiGroups": [""], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
    let validation = json!({"expression": expression, "message": DENIED});
    lab.create(&[
        policy(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
        ),
        policy("ValidatingAdmissionPolicyBinding", json!({"policyName": "policy", "validationActions": ["Deny"]})),
    ])
}

/// The audit log's entries for the deletions that unwind has sent, in order.
fn delete_requests(lab: &Lab) -> Vec<Value> {
    lab.writes().into_iter().filter(|write| write["verb"] == "delete").collect()
}

/// The names that unwind has asked to delete, in order, without its own records and locks.
fn deletions(lab: &Lab) -> Vec<String> {
    let mut names = Vec::new();
    for request in delete_requests(lab) {
        let name = request["objectRef"]["name"].as_str().expect("a deletion names one object");
        if !name.starts_with("unwind.") {
            names.push(name.to_owned());
        }
    }
    names
}

/// Asserts that unwind has not even tried to change anything.
#[track_caller]
fn assert_no_writes(lab: &Lab) {
    let writes = lab.writes();
    assert!(writes.is_empty(), "{writes:#?}");
}

fn joined(first: &[Value], second: &[Value]) -> Vec<Value> {
    [first, second].concat()
}
