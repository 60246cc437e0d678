//! Releases that the real Helm 3 and 4 installed.

use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLOUD, bucket, claim, config_map, crd, deployment, job, object, service, stateful_set,
};
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, Outcome};

use crate::{NS, bucket_operator, joined, lab};

fn hook(object: Value, events: &str, weight: i32) -> Value {
    object.noted("helm.sh/hook", events).noted("helm.sh/hook-weight", &weight.to_string())
}

/// A version of Helm, and the kind of object in which it stores releases.
struct Helm {
    tool: Tool,
    driver: &'static str,
}

impl Helm {
    #[track_caller]
    fn run(&self, lab: &Lab, words: &str) -> Outcome {
        lab.spawn(lab.command(self.tool.path(), words).env("HELM_DRIVER", self.driver)).finish().ok()
    }

    /// Makes two revisions of the release `app`.
    fn install_and_upgrade(&self, lab: &Lab, chart: &str) {
        self.run(lab, &format!("install app {chart}"));
        self.run(lab, &format!("upgrade app {chart}"));
        lab.await_cloud(1);
        lab.unwind("list").ok().says("helm:app helm deployed");
    }
}

#[test]
fn a_release_is_deleted_whole_and_installs_again() {
    let lab = lab();
    let before = lab.census();
    let kept = config_map(NS, "kept").noted("helm.sh/resource-policy", "keep");
    let mut templates = bucket_operator(&lab, NS);
    templates.extend([bucket(NS, "logs"), stateful_set(NS, "db"), kept.clone()]);
    templates.push(hook(config_map(NS, "setup"), "pre-install", 0));
    let chart = lab.chart(&templates);
    let kept_unless_included = [crd(CLOUD, "Bucket"), claim(NS, "data-db-0")];

    let helm3 = Helm { tool: Tool::Helm3, driver: "secret" };
    helm3.install_and_upgrade(&lab, &chart);
    lab.await_all(&kept_unless_included);
    lab.delete("app").exits(1).says("unwind delete helm:app");
    lab.delete("helm:app").ok();
    assert_eq!(helm3.run(&lab, "list --short").stdout, "");
    lab.assert_intact(&kept_unless_included);
    lab.api.delete(&kept).expect("it was kept");

    let helm4 = Helm { tool: Tool::Helm4, driver: "configmap" };
    helm4.install_and_upgrade(&lab, &chart);
    lab.delete("helm:app --include=volumes,crds").ok();
    assert_eq!(helm4.run(&lab, "list --short").stdout, "");
    lab.api.delete(&kept).expect("it was kept");
    lab.assert_as_before(&before);
}

#[test]
fn what_a_failed_upgrade_or_an_uninstall_left_is_deleted_too() {
    let lab = lab();
    let before = lab.census();
    let chart = lab.chart(&[config_map(NS, "old")]);
    let invalid = service(NS, "bad").with(json!({"spec": {"ports": [{"port": 0}]}}));

    lab.tool(Tool::Helm3, &format!("install app {chart}")).ok();
    lab.tool(Tool::Helm3, &format!("upgrade app {}", lab.chart(&[config_map(NS, "new"), invalid]))).exits(1);
    lab.unwind("status helm:app").ok().says("Service default/bad missing");
    lab.delete("helm:default/app").ok();
    lab.assert_as_before(&before);

    lab.tool(Tool::Helm4, &format!("install past {chart}")).ok();
    lab.tool(Tool::Helm4, "uninstall past --keep-history").ok();
    lab.delete("helm:past").ok();
    lab.assert_as_before(&before);
}

/// The position of the first of unwind's writes with this verb and name.
fn position_of(writes: &[Value], verb: &str, name: &str) -> usize {
    let position = writes.iter().position(|write| write["verb"] == verb && write["objectRef"]["name"] == name);
    position.unwrap_or_else(|| panic!("there was no {verb} of {name}"))
}

#[test]
fn delete_hooks_run_in_their_turn() {
    let lab = lab();
    let before = lab.census();
    let service_account = hook(object("v1", "ServiceAccount", NS, "cleaner"), "pre-delete", -1)
        .noted("helm.sh/hook-delete-policy", "hook-succeeded");
    let first = hook(job(NS, "before").pods(json!({"serviceAccountName": "cleaner"})), "pre-delete", 0);
    let last = hook(job(NS, "after"), "post-delete", 0);
    let chart = lab.chart(&[deployment(NS, "operator"), first, service_account, last]);
    lab.tool(Tool::Helm4, &format!("install app {chart}")).ok();

    lab.delete("helm:app").ok().says("whose effects are not known");

    let writes = lab.writes();
    let positions = [
        position_of(&writes, "patch", "cleaner"),
        position_of(&writes, "patch", "before"),
        position_of(&writes, "delete", "cleaner"),
        position_of(&writes, "delete", "operator"),
        position_of(&writes, "patch", "after"),
        position_of(&writes, "delete", "sh.helm.release.v1.app.v1"),
    ];
    assert!(positions.is_sorted(), "{positions:?}");
    lab.assert_as_before(&before);
}

#[test]
fn a_failed_pre_delete_hook_stops_the_teardown() {
    let lab = lab();
    let before = lab.census();
    let members = [deployment(NS, "operator")];
    let chart = lab.chart(&joined(&members, &[hook(job(NS, "failing"), "pre-delete", 0)]));
    lab.tool(Tool::Helm3, &format!("install app {chart}")).ok();
    lab.await_all(&members);

    lab.delete("helm:app").exits(1).says("hook Job default/failing of helm:default/app failed");
    lab.assert_intact(&members);

    lab.delete("helm:app --no-hooks").ok().says("skips the pre-delete hooks");
    lab.assert_as_before(&before);
}

#[test]
fn a_hook_that_only_a_plain_create_accepts_is_run() {
    let lab = lab();
    let before = lab.census();
    let env = json!([{"name": "MODE", "value": "a"}, {"name": "MODE", "value": "b"}]);
    let containers = json!({"containers": [{"name": "main", "image": "unwind.test/clean:1", "env": env}]});
    let chart = lab.chart(&[config_map(NS, "a"), hook(job(NS, "clean").pods(containers), "pre-delete", 0)]);
    lab.tool(Tool::Helm3, &format!("install app {chart}")).ok();

    lab.delete("helm:app").ok();

    assert!(position_of(&lab.writes(), "create", "clean") < position_of(&lab.writes(), "delete", "a"));
    lab.assert_as_before(&before);
}

#[test]
fn a_failed_hook_is_not_deleted_before_its_failure_is_seen() {
    let lab = lab();
    let members = [config_map(NS, "a")];
    let failing = job(NS, "failing").with(json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let chart = lab.chart(&joined(&members, &[hook(failing.clone(), "pre-delete", 0)]));
    lab.tool(Tool::Helm3, &format!("install app {chart}")).ok();
    lab.await_all(&members);

    lab.delete("helm:app").exits(1).says("hook Job default/failing of helm:default/app failed");

    lab.assert_intact(&members);
    assert_eq!(lab.live(&failing)["spec"]["ttlSecondsAfterFinished"], 300);
}

#[test]
fn a_restored_crd_keeps_the_time_that_ties_it_to_its_release() {
    let lab = lab();
    let definition = crd(CLOUD, "Bucket");
    let written = || {
        let live = lab.api.get(&definition).expect("it exists");
        let mut entries = live["metadata"]["managedFields"].as_array().unwrap().iter();
        entries.find(|entry| entry["manager"] == "helm").map(|entry| entry["time"].clone()).unwrap()
    };
    lab.tool(Tool::Kubectl, &format!("create --field-manager helm -f {}", lab.file(std::slice::from_ref(&definition))))
        .ok();
    let first = written();
    // Times have whole seconds.
    std::thread::sleep(std::time::Duration::from_secs(1));

    lab.delete("crd/buckets.cloud.unwind.test").ok();
    lab.unwind("restore --yes").ok();

    assert_eq!(written(), first);
}

#[test]
fn what_only_a_failed_upgrade_had_is_named_and_kept() {
    let lab = lab();
    let (member, stray) = (config_map(NS, "member"), config_map(NS, "stray"));
    let upgrade = |members: &[Value]| lab.tool(Tool::Helm3, &format!("upgrade --install app {}", lab.chart(members)));
    upgrade(std::slice::from_ref(&member)).ok();
    upgrade(&[member.clone(), stray.clone(), config_map(NS, "zz").labelled("bad label", "x")]).exits(1);
    upgrade(std::slice::from_ref(&member)).ok();
    let stray = lab.live(&stray);

    lab.delete("helm:app").ok().says("does not list ConfigMap default/stray,");

    lab.assert_gone(&[member]);
    lab.assert_intact(&[stray]);
}
