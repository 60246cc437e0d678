//! Puts a small operator stack on a throwaway control plane, and takes it down with kubectl and with unwind.

use std::time::Duration;

use serde_json::json;
use unwind_testkit::Lab;
use unwind_testkit::objects::*;
use unwind_testkit::process::build_unwind;
use unwind_testkit::tools::Tool;

fn main() {
    let unwind = build_unwind(false);
    println!("Starting a control plane on loopback.");
    let lab = Lab::start(unwind);
    let keys = secret("storage", "cloud-keys");
    let media = bucket("storage", "media").with(json!({"spec": {"secretRef": {"name": "cloud-keys"}}}));
    let stack = [
        &[namespace("storage"), crd(CLOUD, "Bucket"), keys.clone()][..],
        &operator("storage", "buckets", CLOUD_GROUP),
        &[media],
    ]
    .concat();
    lab.write(
        "stack.yaml",
        stack.iter().map(|object| format!("---\n{object:#}\n")).collect::<String>().replacen(
            "---",
            "# An operator and one Bucket.\n---",
            1,
        ),
    );
    lab.operate(
        "storage",
        "buckets",
        lab.provisioner(CLOUD, "Bucket", Duration::from_secs(2), move |api, _| api.get(&keys).is_some()),
    );
    let before = lab.census();
    let run = |program: &str, words: &str, code: i32| {
        println!("\n$ {program} {words}");
        let mut command =
            if program == "kubectl" { lab.command(Tool::Kubectl.path(), words) } else { lab.unwind_command(words) };
        command.env("TERM", std::env::var_os("TERM").unwrap_or_default());
        assert_eq!(command.status().expect("it starts").code(), Some(code));
    };
    let say = |text: &str| println!("\n# {text}\n# In the cloud: {:?}", lab.cloud.lock().unwrap());

    run("unwind", "apply storage -f stack.yaml", 0);
    lab.await_cloud(1);
    say("The operator has made a bucket. unwind works out that the Bucket must go before its operator.");
    run("unwind", "delete storage --yes", 0);
    lab.assert_as_before(&before);
    say("The cluster is as it was. Now the same stack again, and kubectl's way.");

    run("unwind", "apply storage -f stack.yaml", 0);
    lab.await_cloud(1);
    run("kubectl", "delete -f stack.yaml --timeout=10s", 1);
    say("kubectl took the operator along with the Bucket, so the namespace hangs and the bucket keeps billing.");
    run("unwind", "why namespace/storage", 4);
}
