//! What a run that was cut short leaves, and how the next one continues from there.

use serde_json::json;
use unwind_testkit::objects::{
    Build, CLOUD, CLOUD_GROUP, HOLD, api_service, bucket, config_map, crd, object, secret, service,
};
use unwind_testkit::{until, wait_until};

use crate::{NS, lab, until_stuck};

#[test]
fn a_delete_takes_over_an_unfinished_prune() {
    let lab = lab();
    let before = lab.census();
    let remaining = config_map(NS, "remaining");
    let owner = config_map(NS, "owner");
    lab.apply("app", &[remaining.clone(), owner.clone()]).ok();
    let middle = lab.create(&[secret(NS, "middle").owned_by(&lab.live(&owner))]);
    let last = lab.create(&[secret(NS, "last").owned_by(&middle).held(HOLD)]);

    until_stuck("Secret default/last", || lab.apply("app --timeout=2s", std::slice::from_ref(&remaining)));
    lab.assert_gone(&[owner, middle]);
    lab.unwind("list").ok().says("unfinished teardown of a prune");

    // Only the journal still leads to this object.
    lab.delete("app --timeout=2s").exits(4).says("Secret default/last");
    lab.clear_finalizers(&last);
    lab.delete("app").ok();
    lab.assert_as_before(&before);
}

#[test]
fn a_member_of_an_unavailable_group_holds_back_its_installation() {
    let lab = lab();
    let logs = bucket(NS, "logs");
    let aside = config_map(NS, "aside");
    lab.create(&[crd(CLOUD, "Bucket")]);
    lab.apply("app", &[logs.clone(), aside.clone()]).ok();

    // While the label is there, the API server would undo the change.
    let diverted = api_service(CLOUD_GROUP, NS, "gone")
        .with(json!({"metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": null}}}));
    until("the group is diverted", || lab.api.patch(&diverted, diverted.clone()));
    wait_until("the group stops answering", || lab.api.get(&logs).is_none());

    lab.delete("app --timeout=5s").exits(4).says("Bucket default/logs").says("v1.cloud.unwind.test");
    // Nobody can tell whether the Bucket has a finalizer that reads the ConfigMap.
    lab.assert_intact(std::slice::from_ref(&aside));

    lab.api.delete(&diverted).unwrap();
    lab.live(&logs);
    lab.delete("app").ok();
    lab.assert_gone(&[logs, aside]);
}

#[test]
fn an_old_journal_deletes_nothing_that_has_left_the_release_since() {
    let lab = lab();
    let slow = config_map(NS, "slow").step(1).held(HOLD);
    let outside = service(NS, "db").with(json!({"spec": {"selector": null}}));
    lab.apply("app", &[slow.clone(), outside.clone()]).ok();
    let endpoints = lab.create(&[object("v1", "Endpoints", NS, "db")]);
    lab.delete("app --timeout=1s").exits(4);
    lab.clear_finalizers(&slow);

    lab.apply("app --keep=service", &[config_map(NS, "other")]).ok();
    lab.delete("app").ok();

    lab.assert_intact(&[outside, endpoints]);
}
