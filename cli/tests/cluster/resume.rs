//! What a run that was cut short leaves, and how the next one goes on from there.

use serde_json::json;
use unwind_testkit::objects::*;
use unwind_testkit::until;

use crate::{NS, lab};

#[test]
fn a_lock_alone_is_enough_to_finish_from() {
    let lab = lab();
    let lock = object("coordination.k8s.io/v1", "Lease", NS, "unwind.release.app");
    lab.create(std::slice::from_ref(&lock));
    lab.delete("app").ok();
    lab.assert_gone(&[lock]);
    lab.delete("app").exits(1);
}

#[test]
fn a_delete_takes_over_an_unfinished_prune() {
    let lab = lab();
    let before = lab.census();
    let (staying, owner) = (config_map(NS, "staying"), config_map(NS, "owner"));
    lab.apply("app", &[staying.clone(), owner.clone()]).ok();
    let middle = lab.create(&[secret(NS, "middle").owned_by(&lab.live(&owner))]);
    let last = lab.create(&[secret(NS, "last").owned_by(&middle).held(HOLD)]);
    lab.apply("app --timeout=2s", &[staying]).exits(4).says("Secret default/last");
    lab.assert_gone(&[owner, middle]);
    lab.unwind("list").ok().says("unfinished teardown of a prune");
    // Only the journal still leads to this object.
    lab.delete("app --timeout=2s").exits(4).says("Secret default/last");
    lab.clear_finalizers(&last);
    lab.delete("app").ok();
    lab.assert_as_before(&before);
}

#[test]
fn an_unavailable_group_blocks_only_its_own_members() {
    let lab = lab();
    let (logs, aside) = (bucket(NS, "logs"), config_map(NS, "aside"));
    lab.create(&[crd(CLOUD, "Bucket")]);
    lab.apply("app", &[logs.clone(), aside.clone()]).ok();
    let dead = api_service(CLOUD_GROUP, NS, "gone");
    let unmanaged = json!({"metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": null}}});
    until("the group is diverted", || lab.api.patch(&dead, dead.clone().with(unmanaged.clone())));
    until("it stops answering", || lab.api.get(&logs).is_none().then_some(()));
    lab.delete("app --timeout=5s").exits(4).says("Bucket default/logs").says("v1.cloud.unwind.test");
    lab.assert_gone(&[aside]);
    lab.api.delete(&dead);
    lab.live(&logs);
    lab.delete("app").ok();
    lab.assert_gone(&[logs]);
}

#[test]
fn an_old_journal_takes_nothing_that_has_left_the_release_since() {
    let lab = lab();
    let (slow, endpoints) = (config_map(NS, "slow").step(1).held(HOLD), object("v1", "Endpoints", NS, "db"));
    let outside = service(NS, "db").with(json!({"spec": {"selector": null}}));
    lab.apply("app", &[slow.clone(), outside.clone()]).ok();
    lab.create(std::slice::from_ref(&endpoints));
    lab.delete("app --timeout=1s").exits(4);
    lab.clear_finalizers(&slow);
    lab.apply("app --keep=service", &[config_map(NS, "other")]).ok();
    lab.delete("app").ok();
    lab.assert_intact(&[outside, endpoints]);
}
