//! Nothing outside the plan is touched.

use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLOUD, HOLD, bucket, claim, config_map, crd, namespace, pod, secret, stateful_set,
};
use unwind_testkit::{Lab, is_terminating};

use crate::{NS, bucket_operator, lab};

#[track_caller]
fn assert_unowned(lab: &Lab, objects: &[Value]) {
    for object in objects {
        let live = lab.live(object);
        assert!(live["metadata"]["ownerReferences"].as_array().is_none_or(Vec::is_empty), "{live}");
    }
}

#[test]
fn others_instances_keep_their_crd_and_their_controller() {
    let lab = lab();
    let system = bucket_operator(&lab, NS);
    let theirs = bucket("billing", "invoices");
    lab.apply("app", &system).ok();
    lab.create(&[namespace("billing"), theirs.clone()]);
    lab.await_cloud(1);

    let writes = lab.writes().len();
    lab.delete("app").exits(3).says("Bucket billing/invoices").says("--include dependents");
    assert_eq!(lab.writes().len(), writes);

    lab.delete("app --abandon").ok().says("contains Bucket billing/invoices");
    lab.assert_intact(&[crd(CLOUD, "Bucket"), theirs]);
    lab.assert_gone(&system[1..]);
}

#[test]
fn what_is_kept_survives_its_owner_and_keeps_its_namespace() {
    let lab = lab();
    let data = claim("shop", "data").noted("helm.sh/resource-policy", "keep");
    lab.apply("app --no-wait", &[namespace("shop"), config_map("shop", "owner"), data.clone()]).ok();
    let owner = lab.live(&config_map("shop", "owner"));
    let kept = [secret("shop", "marked").kept().owned_by(&owner), secret("shop", "named").owned_by(&owner)];
    lab.create(&kept);
    let sibling = lab.create(&[secret("shop", "sibling").owned_by(&owner)]);

    lab.delete("app --keep=secrets/named").ok().says("keep marker helm.sh/resource-policy: keep");
    lab.assert_gone(&[owner, sibling]);
    lab.assert_intact(&[namespace("shop"), data.clone()]);
    lab.assert_intact(&kept);
    assert_unowned(&lab, &kept);

    lab.delete("namespace/shop").exits(3).says("PersistentVolumeClaim shop/data");
    lab.delete("namespace/shop --include=kept").ok();
    lab.assert_gone(&[namespace("shop"), data]);
}

#[test]
fn what_is_kept_survives_owners_that_adopt_it_again() {
    let lab = lab();
    let retention = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    lab.apply("app", &[stateful_set(NS, "db").with(retention), config_map(NS, "owner")]).ok();
    let owner = lab.live(&config_map(NS, "owner"));
    let marked = secret(NS, "marked").kept().owned_by(&owner);
    let sibling = lab.create(&[marked.clone(), secret(NS, "sibling").owned_by(&owner)]);
    let kept = [marked.clone(), claim(NS, "data-db-0"), pod(NS, "db-0")];
    lab.await_all(&kept);

    // The StatefulSet's controller adds its owner reference to the others. This controller overwrites the others. It
    // leaves an object with no owners alone, since Kubernetes may miss a child that is adopted as its owner is deleted.
    lab.every(move |api| {
        let Some(live) = api.get(&marked) else { return };
        let has_owners = live["metadata"]["ownerReferences"].as_array().is_some_and(|owners| !owners.is_empty());
        if has_owners && api.get(&config_map(NS, "owner")).is_some_and(|owner| !is_terminating(&owner)) {
            let version = &live["metadata"]["resourceVersion"];
            api.patch(&marked, marked.clone().with(json!({"metadata": {"resourceVersion": version}})));
        }
    });
    lab.delete("app --keep=pvc --keep=pod").ok().says("the children of ConfigMap default/owner are orphaned");

    lab.assert_gone(&[owner, sibling, stateful_set(NS, "db")]);
    lab.assert_intact(&kept);
    assert_unowned(&lab, &kept);
}

#[test]
fn what_is_marked_or_replaced_during_a_run_is_kept() {
    let lab = lab();
    let first = config_map(NS, "first").step(1).held(HOLD);
    let marked = config_map(NS, "marked");
    let replaced = config_map(NS, "replaced");
    lab.apply("app", &[first.clone(), marked.clone(), replaced.clone(), namespace("shop")]).ok();

    let delete = lab.begin("delete app --yes");
    lab.await_terminating(&first);
    lab.api.patch(&marked, json!({"metadata": {"annotations": {"unwind.dev/keep": "true"}}})).unwrap();
    lab.api.delete(&replaced).unwrap();
    lab.create(&[replaced.clone().noted("unwind.dev/release", "default/app")]);
    lab.clear_finalizers(&first);

    delete.finish().ok();
    lab.assert_intact(&[marked, replaced]);
}

#[test]
fn a_namespace_is_searched_again_just_before_it_is_deleted() {
    let lab = lab();
    let slow = config_map("shop", "slow").held(HOLD);
    lab.apply("app", &[namespace("shop"), slow.clone()]).ok();

    let delete = lab.begin("delete app --yes");
    lab.await_terminating(&slow);
    let newcomer = lab.create(&[secret("shop", "newcomer")]);
    lab.clear_finalizers(&slow);

    delete.finish().exits(1).says("Namespace shop was not deleted");
    lab.assert_intact(&[namespace("shop"), newcomer]);
}

#[test]
fn a_suggested_command_keeps_the_flags_that_delete_less() {
    let lab = lab();
    lab.apply("shop", &[config_map(NS, "a")]).ok();

    let outcome = lab.delete("shop -n other --cascade=orphan --protect-data --no-hooks").exits(1);

    outcome.says("--protect-data --no-hooks --cascade=orphan");
}
