//! Helm's delete hooks, with containers that really run.

use serde_json::{Value, json};
use unwind_testkit::Lab;
use unwind_testkit::objects::{Build, config_map, job};
use unwind_testkit::tools::Tool;

use crate::{NODE, contents, host_path, lab, mounting, running, shell};

/// Installs the release `app`, with a pre-delete hook whose pod has this spec. Returns its members.
fn install_with_hook(lab: &Lab, namespace: &str, pod_spec: Value) -> [Value; 1] {
    let member = config_map(namespace, "settings");
    let hook = job(namespace, "farewell").pods(pod_spec).noted("helm.sh/hook", "pre-delete");
    let chart = lab.chart(&[member.clone(), hook]);
    lab.tool(Tool::Helm4, &format!("install app {chart} -n {namespace}")).ok();
    lab.live(&member);
    [member]
}

#[test]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn a_pre_delete_hook_runs_while_the_members_exist() {
    let lab = lab("hook");
    let disk = NODE.disk("hook");
    let colour = json!({"name": "COLOUR", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "colour"}}});
    let container = shell("echo $COLOUR >>/disk/proof").with(json!({"env": [colour]}));
    let members = install_with_hook(&lab, "hook", mounting(container, host_path(&disk)));

    lab.delete("helm:app -n hook").ok();

    assert_eq!(contents(&disk.join("proof")), "green\n");
    lab.assert_gone(&members);
}

#[test]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn a_failed_hook_is_reported_with_its_exit_code_and_the_way_to_its_log() {
    let lab = lab("failed-hook");
    let members = install_with_hook(&lab, "failed-hook", running(shell("echo cannot drain; exit 173")));

    let outcome = lab.delete("helm:app -n failed-hook").exits(1);

    lab.assert_intact(&members);
    lab.tool(Tool::Kubectl, "logs job/farewell -n failed-hook").ok().says("cannot drain");
    outcome.says("code 173").says("kubectl logs");
}

#[test]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn a_hook_whose_image_cannot_be_pulled_says_so() {
    let lab = lab("no-image");
    let container = shell("true").with(json!({"image": "unwind.test/missing:1"}));
    let members = install_with_hook(&lab, "no-image", running(container));

    let outcome = lab.unwind("delete helm:app -n no-image --yes --timeout=45s");

    assert_ne!(outcome.code, Some(0), "{}", outcome.transcript());
    lab.assert_intact(&members);
    outcome.says("ImagePull");
}
