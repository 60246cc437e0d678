//! The cluster changes between the plan and the end of the run.

use std::slice;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLOUD, HOLD, bucket, claim, config_map, crd, deployment, namespace, object, pod};
use unwind_testkit::tools::Tool;
use unwind_testkit::uid_of;

use crate::{NS, deletions, lab};

#[test]
fn a_pvc_that_an_upgrade_adds_stops_the_run() {
    let lab = lab();
    let slow = config_map(NS, "slow").held(HOLD);
    let added = [claim(NS, "added")];
    lab.tool(Tool::Helm3, &format!("install app {}", lab.chart(slice::from_ref(&slow)))).ok();

    let mut delete = lab.begin("delete helm:app --yes --timeout=90s");
    lab.await_terminating(&slow);
    // The run is stopped meanwhile, so that its next plan sees the whole upgrade.
    delete.signal("STOP");
    lab.tool(Tool::Helm3, &format!("upgrade app {}", lab.chart(&[slow.clone(), added[0].clone()]))).ok();
    lab.await_all(&added);
    lab.clear_finalizers(&slow);
    delete.signal("CONT");

    delete.finish().exits(1).says("not in the plan that was approved").says("default/added");
    lab.assert_intact(&added);

    lab.delete("helm:app").ok();
    lab.assert_gone(&added);
}

#[test]
fn a_namespace_that_is_replaced_at_the_prompt_is_asked_about_again() {
    let lab = lab();
    let shop = [namespace("shop"), config_map("shop", "settings")];
    lab.create(&shop);

    let mut delete = lab.begin_on_terminal("delete namespace/shop");
    delete.await_stderr("[y/N]");
    lab.api.delete(&shop[0]).expect("it exists");
    lab.await_gone(&shop[0]);
    lab.create(&shop);
    delete.type_line("y");

    delete.await_stderr("not in the plan that you confirmed");
    delete.type_line("n");
    delete.finish().exits(3).says("Namespace shop");
    lab.assert_intact(&shop);
    assert_eq!(deletions(&lab), [""; 0]);
}

#[test]
fn a_child_that_its_owner_releases_is_reported_as_kept() {
    let lab = lab();
    let owner = lab.create_one(&config_map(NS, "owner").held(HOLD));
    let child = lab.create_one(&config_map(NS, "child").owned_by(&owner));

    let delete = lab.begin("delete configmap/owner --yes --timeout=90s -o json");
    lab.await_terminating(&owner);
    lab.api.patch(&child, json!({"metadata": {"ownerReferences": null}})).expect("the child still exists");
    lab.clear_finalizers(&owner);
    let outcome = delete.finish().ok();

    let events: Vec<Value> = outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kept: Vec<&Value> = events.iter().filter(|event| event["event"] == "kept").collect();
    assert_eq!(kept.len(), 1, "{}", outcome.transcript());
    assert_eq!(kept[0]["uid"], uid_of(&child));
    assert_eq!(events.last().unwrap()["report"]["kept"][0]["name"], "child");
    lab.assert_intact(&[child]);
    lab.assert_gone(&[owner]);
}

#[test]
fn a_late_descendant_through_a_kind_that_was_empty_does_not_keep_a_pvc() {
    let lab = lab();
    lab.create(&[crd(CLOUD, "Bucket"), crd(CLOUD, "Run")]);
    let mounts = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let members = [bucket(NS, "logs").held(HOLD), claim(NS, "data"), deployment(NS, "db").pods(mounts.clone())];
    lab.apply("app --no-wait", &members).ok();

    let delete = lab.begin("delete app --yes --timeout 90s");
    lab.await_terminating(&members[0]);
    let outer = lab.create_one(&object(CLOUD, "Run", NS, "outer").held(HOLD).owned_by(&lab.live(&members[0])));
    let inner = lab.create_one(&object(CLOUD, "Run", NS, "inner").held(HOLD).owned_by(&outer));
    lab.create_one(&pod(NS, "last-backup").with(json!({"spec": mounts})).owned_by(&inner));
    // The run looks again after two seconds, or several on a busy machine, and nothing shows when it has.
    std::thread::sleep(std::time::Duration::from_secs(15));
    for held in [&inner, &outer, &members[0]] {
        lab.clear_finalizers(held);
    }

    delete.finish().ok();
    lab.assert_gone(&members);
}
