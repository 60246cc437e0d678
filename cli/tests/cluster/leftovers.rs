//! `leftovers`, after the real Helm.

use std::time::Duration;

use serde_json::{Value, json};
use unwind_testkit::Lab;
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, HOLD, RBAC, binding, bucket, claim, config_map, crd, lease, object, stateful_set, webhook,
};
use unwind_testkit::tools::Tool;

use crate::{NS, assert_no_writes, lab};

fn kept() -> Value {
    config_map(NS, "settings").noted("helm.sh/resource-policy", "keep")
}

fn install(lab: &Lab, objects: &[Value]) {
    lab.tool(Tool::Helm4, &format!("install shop {}", lab.chart(objects))).ok();
}

fn uninstall(lab: &Lab) {
    lab.tool(Tool::Helm4, "uninstall shop --wait --cascade=foreground").ok();
}

fn leftovers(lab: &Lab, flags: &str) -> Vec<Value> {
    let output = lab.unwind(&format!("leftovers -o json {flags}")).ok().stdout;
    let events = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["event"] == "leftover").collect()
}

#[test]
fn every_command_works_as_printed() {
    let lab = lab();
    lab.unwind("leftovers --exit-code").ok().says("No leftovers were found.");
    let before = lab.census();
    let hook = config_map(NS, "migration").noted("helm.sh/hook", "post-install");
    install(&lab, &[crd(CLOUD, "Bucket"), kept(), hook, stateful_set(NS, "db")]);
    lab.await_all(&[claim(NS, "data-db-0")]);
    lab.unwind("leftovers --exit-code").ok();

    uninstall(&lab);
    lab.create(&[bucket(NS, "logs").held(CLEAN_UP), webhook("check", NS, "absent", "CREATE")]);
    lab.unwind("leftovers --exit-code").exits(5);
    let found = leftovers(&lab, "");
    assert_no_writes(&lab);

    assert_eq!(found.len(), 6, "{found:#?}");
    for leftover in found {
        let words = leftover["command"].as_str().unwrap().strip_prefix("unwind delete ").unwrap().replace('\'', "");
        lab.delete(&words).ok();
    }
    lab.assert_as_before(&before);
}

#[test]
fn a_saved_plan_keeps_what_a_new_install_has_adopted() {
    let lab = lab();
    install(&lab, &[kept()]);
    uninstall(&lab);
    let dead = [webhook("check", NS, "absent", "CREATE")];
    lab.create(&dead);
    lab.unwind("leftovers --save-plan plan.json --include kept").ok();

    install(&lab, &[kept()]);
    lab.live(&kept());

    lab.unwind("delete --plan plan.json").ok().says("no longer");
    lab.assert_intact(&[kept()]);
    lab.assert_gone(&dead);
}

#[test]
fn the_read_permissions_of_one_namespace_are_enough() {
    let lab = lab();
    install(&lab, &[kept()]);
    uninstall(&lab);
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["services"], "verbs": ["get", "list"]}]});
    let role = object(RBAC, "Role", NS, "audit").with(rules);
    lab.create(&[binding(NS, "audit", &role, json!({"kind": "User", "name": "audit"})), role]);
    lab.unwind("leftovers -n default --as audit").ok();
    lab.unwind("leftovers --exit-code -n default --as audit").exits(1).says("not complete");
    let rules = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]});
    let role = object(RBAC, "Role", NS, "reader").with(rules);
    lab.create(&[binding(NS, "reader", &role, json!({"kind": "User", "name": "reader"})), role]);

    let found = leftovers(&lab, "-n default --as reader");

    assert_eq!(found.len(), 1);
    assert_eq!(found[0]["source"], "helm:default/shop");
    lab.unwind("leftovers --exit-code -n default --as reader").exits(5);
}

#[test]
fn a_teardown_that_stopped_is_reported() {
    let lab = lab();
    lab.apply("app", &[config_map(NS, "gate").held(HOLD)]).ok();
    let mut waiting = lab.begin("delete app --yes");
    lab.await_terminating(&config_map(NS, "gate"));
    lab.unwind("leftovers --exit-code").ok();

    waiting.signal("INT");
    waiting.finish();

    lab.unwind("leftovers").ok().says("unwind delete unwind:default/app");

    // A run on a machine whose clock is far behind renews a Lease that always looks expired.
    let lock = lease(NS, "unwind.release.app");
    lab.create(&[lock.clone().with(json!({"spec": {"leaseDurationSeconds": 10}}))]);
    let renew = |count: u32| {
        lab.api.patch(&lock, json!({"spec": {"renewTime": format!("2020-01-01T00:00:00.{count:06}Z")}}));
    };
    let mut renewals = 0;
    renew(renewals);
    let mut search = lab.begin("leftovers --exit-code");
    while !search.has_ended() {
        renewals += 1;
        renew(renewals);
        std::thread::sleep(Duration::from_millis(200));
    }
    search.finish().ok();
    lab.unwind("leftovers --exit-code").exits(5);
}

#[test]
fn a_saved_plan_keeps_what_is_installed_again_while_it_runs() {
    let lab = lab();
    let gate = config_map(NS, "gate").noted("helm.sh/resource-policy", "keep").held(HOLD).step(1);
    install(&lab, &[gate.clone(), kept()]);
    uninstall(&lab);
    lab.unwind("leftovers --save-plan plan.json --include kept").ok();
    let settings = [lab.live(&kept())];
    let run = lab.begin("delete --plan plan.json");
    lab.await_terminating(&gate);

    install(&lab, &[kept()]);
    std::thread::sleep(Duration::from_secs(3));
    lab.clear_finalizers(&gate);
    run.finish().says("shop");
    lab.assert_intact(&settings);
}
