//! Puts a small operator stack on a throwaway control plane, and deletes it with unwind and then with kubectl.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use unwind_testkit::Lab;
use unwind_testkit::objects::{Build, CLOUD, CLOUD_GROUP, bucket, crd, namespace, operator, secret};
use unwind_testkit::process::build_unwind;
use unwind_testkit::tools::Tool;

fn main() {
    let program = build_unwind("dev");
    println!("Starting a control plane on loopback.");
    let lab = Lab::start(program);
    write_stack(&lab);
    start_operator(&lab);
    let before = lab.census();

    unwind(&lab, "apply storage -f stack.yaml", 0);
    lab.await_cloud(1);
    narrate(
        &lab,
        "The operator has made a bucket. unwind works out that it must delete the Bucket before the operator.",
    );
    unwind(&lab, "delete storage --yes", 0);
    lab.assert_as_before(&before);
    narrate(&lab, "The cluster is as it was. Now the same stack again, deleted with kubectl.");

    unwind(&lab, "apply storage -f stack.yaml", 0);
    lab.await_cloud(1);
    kubectl(&lab, "delete -f stack.yaml --timeout=10s", 1);
    narrate(&lab, "kubectl deleted the operator with the Bucket, so the namespace hangs and the bucket keeps billing.");
    unwind(&lab, "why namespace/storage", 4);
}

fn write_stack(lab: &Lab) {
    let mut stack = vec![namespace("storage"), crd(CLOUD, "Bucket"), secret("storage", "cloud-keys")];
    stack.extend(operator("storage", "buckets", CLOUD_GROUP));
    stack.push(bucket("storage", "media").with(json!({"spec": {"secretRef": {"name": "cloud-keys"}}})));

    let documents: String = stack.iter().map(|object| format!("---\n{object:#}\n")).collect();
    lab.write("stack.yaml", format!("# An operator and one Bucket.\n{documents}"));
}

/// The operator can remove a bucket only while it can read its Secret.
fn start_operator(lab: &Lab) {
    let keys = secret("storage", "cloud-keys");
    let provisioner = lab.provisioner(CLOUD, "Bucket", Duration::from_secs(2), move |api, _| api.get(&keys).is_some());
    lab.operate("storage", "buckets", provisioner);
}

fn narrate(lab: &Lab, text: &str) {
    println!("\n# {text}\n# In the cloud: {:?}", lab.cloud.lock().unwrap());
}

fn unwind(lab: &Lab, words: &str, expected_code: i32) {
    println!("\n$ unwind {words}");
    run_on_this_terminal(lab.unwind_command(words), expected_code);
}

fn kubectl(lab: &Lab, words: &str, expected_code: i32) {
    println!("\n$ kubectl {words}");
    run_on_this_terminal(lab.command(Tool::Kubectl.path(), words), expected_code);
}

fn run_on_this_terminal(mut command: Command, expected_code: i32) {
    command.env("TERM", std::env::var_os("TERM").unwrap_or_default());
    let status = command.status().expect("the program starts");
    assert_eq!(status.code(), Some(expected_code));
}
