//! Nothing outside the plan is touched.

use serde_json::json;
use unwind_testkit::objects::*;
use unwind_testkit::{is_terminating, until};

use crate::{NS, bucket_operator, lab};

#[test]
fn others_instances_keep_their_crd_and_their_controller() {
    let lab = lab();
    let (system, theirs) = (bucket_operator(&lab, NS), bucket("billing", "invoices"));
    lab.apply("app", &system).ok();
    lab.create(&[namespace("billing"), theirs.clone()]);
    lab.await_cloud(1);
    let writes = lab.writes().len();
    lab.delete("app").exits(3).says("Bucket billing/invoices").says("--include dependents");
    assert_eq!(lab.writes().len(), writes);
    lab.delete("app --abandon").ok().says("holds Bucket billing/invoices");
    lab.assert_intact(&[system[0].clone(), theirs]);
    lab.assert_gone(&system[1..]);
}

#[test]
fn what_is_kept_survives_its_owner_and_keeps_its_namespace() {
    let lab = lab();
    let (owner, data) = (config_map("shop", "owner"), claim("shop", "data").noted("helm.sh/resource-policy", "keep"));
    lab.apply("app --no-wait", &[namespace("shop"), owner.clone(), data.clone()]).ok();
    let (kept, named, doomed) = (secret("shop", "kept").kept(), secret("shop", "named"), secret("shop", "doomed"));
    lab.create(&[&kept, &named, &doomed].map(|child| child.clone().owned_by(&lab.live(&owner))));
    lab.delete("app --keep=secrets/named").ok().says("kept by helm.sh/resource-policy: keep");
    lab.assert_gone(&[owner, doomed]);
    lab.assert_intact(&[namespace("shop"), data.clone()]);
    assert!(
        [&kept, &named]
            .iter()
            .all(|child| lab.live(child)["metadata"]["ownerReferences"].as_array().is_none_or(Vec::is_empty))
    );
    lab.delete("namespace/shop").exits(3).says("PersistentVolumeClaim shop/data");
    lab.delete("namespace/shop --include=kept").ok();
    lab.assert_gone(&[namespace("shop"), data]);
}

#[test]
fn what_is_kept_survives_owners_that_take_it_back() {
    let lab = lab();
    let retention = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    let (owner, data) = (config_map(NS, "owner"), claim(NS, "data-db-0"));
    lab.apply("app", &[stateful_set(NS, "db").with(retention), owner.clone()]).ok();
    let (kept, doomed) = (secret(NS, "kept").kept(), secret(NS, "doomed"));
    let [owned, sibling] = [&kept, &doomed].map(|child| child.clone().owned_by(&lab.live(&owner)));
    lab.create(&[owned.clone(), sibling]);
    // The StatefulSet's controller adds its reference to the others. This one overwrites them all.
    let parent = owner.clone();
    lab.every(move |api| {
        _ = api.get(&parent).filter(|live| !is_terminating(live)).map(|_| api.patch(&owned, owned.clone()))
    });
    let staying = [kept, data, pod(NS, "db-0")];
    lab.delete("app --keep=pvc --keep=pod").ok().says("the children of ConfigMap default/owner are orphaned");
    lab.assert_gone(&[owner, doomed, stateful_set(NS, "db")]);
    lab.assert_intact(&staying);
    for object in &staying {
        assert!(lab.live(object)["metadata"]["ownerReferences"].as_array().is_none_or(Vec::is_empty));
    }
}

#[test]
fn what_changes_hands_during_a_run_is_spared() {
    let lab = lab();
    let (first, marked, replaced) =
        (config_map(NS, "first").step(1).held(HOLD), config_map(NS, "marked"), config_map(NS, "replaced"));
    lab.apply("app", &[first.clone(), marked.clone(), replaced.clone(), namespace("shop")]).ok();
    let delete = lab.begin("delete app --yes");
    lab.await_terminating(&first);
    lab.api.patch(&marked, json!({"metadata": {"annotations": {"unwind.dev/keep": "true"}}}));
    lab.api.delete(&replaced);
    lab.create(&[replaced.clone().noted("unwind.dev/release", "default/app")]);
    lab.clear_finalizers(&first);
    delete.finish().ok();
    lab.assert_intact(&[marked, replaced]);
}

#[test]
fn a_namespace_is_searched_again_just_before_it_goes() {
    let lab = lab();
    let (slow, newcomer) = (config_map("shop", "slow").held(HOLD), secret("shop", "newcomer"));
    lab.apply("app", &[namespace("shop"), slow.clone()]).ok();
    let delete = lab.begin("delete app --yes");
    lab.await_terminating(&slow);
    lab.create(std::slice::from_ref(&newcomer));
    lab.clear_finalizers(&slow);
    delete.finish().ok().says("Namespace shop stays after all");
    lab.assert_intact(&[namespace("shop"), newcomer]);
}

#[test]
fn a_second_run_on_a_release_waits_for_the_first() {
    let lab = lab();
    let slow = config_map(NS, "slow").held(HOLD);
    lab.apply("app", std::slice::from_ref(&slow)).ok();
    let first = lab.begin("delete app --yes");
    lab.await_terminating(&slow);
    let second = lab.begin(&format!("apply app --yes -f {}", lab.file(&[config_map(NS, "next")])));
    until("the second waits", || second.printed().contains("another run holds").then_some(()));
    lab.clear_finalizers(&slow);
    first.finish().ok();
    second.finish().ok();
    lab.unwind("status app").ok().says("1 of 1 members present");
    let dead = json!({"spec": {"holderIdentity": "elsewhere/1/1", "leaseDurationSeconds": 10}});
    lab.create(&[object("coordination.k8s.io/v1", "Lease", NS, "unwind.release.app").with(dead)]);
    lab.delete("app").ok();
}
