//! Apply, prune, adopt, replace and diff.

use std::slice::from_ref;

use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLOUD, HOLD, RBAC, api_service, bucket, claim, config_map, crd, deployment, job, namespace, object, secret,
    service, stateful_set,
};
use unwind_testkit::{Lab, Outcome, uid_of, wait_until};

use crate::{NS, deletions, joined, lab};

#[test]
fn a_step_waits_for_the_one_before_to_be_ready() {
    let lab = lab();
    let broken = deployment(NS, "failing");
    let later = [config_map(NS, "later")];

    let steps = format!("--step {} --step {}", lab.file(from_ref(&broken)), lab.file(&later));
    lab.unwind(&format!("apply app --timeout=3s {steps}"))
        .exits(4)
        .says("not ready. Run the same command again to continue. Deployment default/failing:");
    lab.assert_gone(&later);
    lab.unwind("status app").ok().says("applying").says("ConfigMap default/later missing");

    let not_awaited = broken.noted("unwind.dev/wait-ready", "false");
    lab.unwind(&format!("apply app --step {} --step {}", lab.file(&[not_awaited]), lab.file(&later))).ok();
    lab.apply("once", &[job(NS, "failing")]).exits(1).says("Job default/failing has failed");

    lab.delete("app").ok();
    assert_eq!(deletions(&lab)[..2], ["later", "failing"]);
}

#[test]
fn a_prune_is_a_delete_with_the_same_rules() {
    let lab = lab();
    let remaining = [config_map(NS, "a"), object(RBAC, "ClusterRole", "", "stray")];
    let pruned = [config_map(NS, "b"), service(NS, "web")];
    let kept = config_map(NS, "kept").kept();
    // A namespace on a cluster-scoped object means nothing, so this is the same ClusterRole.
    let first = [config_map(NS, "a"), object(RBAC, "ClusterRole", NS, "stray"), kept.clone()];
    lab.apply("app", &joined(&first, &pruned)).ok();
    lab.create(&[api_service("m.test", NS, "web")]);

    let writes = lab.writes().len();
    lab.apply("app", &remaining).exits(3).says("v1.m.test");
    lab.unwind(&format!("apply app --abandon -f {}", lab.file(&remaining))).exits(3).says("add --yes");
    assert_eq!(lab.writes().len(), writes);

    let invalid = service(NS, "bad").with(json!({"spec": {"ports": [{"port": 0}]}}));
    lab.apply("app --abandon", &[config_map(NS, "a"), invalid]).exits(1);
    lab.assert_intact(&pruned);

    lab.apply("app --include=dependents", &remaining).ok().says("Prune from release default/app");
    lab.assert_gone(&pruned);
    lab.assert_intact(&remaining);

    lab.apply("app --allow-empty", &[]).ok();
    lab.assert_gone(&remaining);
    lab.assert_intact(from_ref(&kept));
    assert!(lab.live(&kept)["metadata"]["annotations"]["unwind.dev/release"].is_null());
}

#[test]
fn what_exists_is_refused_until_adopted() {
    let lab = lab();
    let shop = namespace("shop");
    let moved = config_map("shop", "moved");
    let members = [config_map("shop", "theirs"), moved.clone()];
    lab.create(&[shop.clone(), config_map("shop", "theirs")]);
    lab.apply("old", &[shop.clone(), moved.clone()]).ok().says("used as it is");

    lab.apply("new", &members).exits(3).says("belong to release default/old").says("--adopt");
    lab.apply("new --adopt", &members).ok();
    lab.delete("old").ok().says("now belongs to release default/new");
    lab.assert_intact(&members);

    lab.api.patch(&moved, json!({"data": {"colour": "red"}})).unwrap();
    lab.apply("new", &members).exits(3).says(".data.colour");
    lab.apply("new --force-conflicts", &members).ok();

    lab.delete("new").ok();
    lab.assert_gone(&members);
    lab.assert_intact(&[shop]);
}

#[test]
fn what_somebody_makes_during_the_run_is_not_adopted() {
    let lab = lab();
    let slow = config_map(NS, "slow").held(HOLD);
    let late = config_map(NS, "late");
    let service_account = object("v1", "ServiceAccount", "shop", "default").step(1);
    // The apply has to wait for this terminating object.
    lab.api.delete(&lab.create(from_ref(&slow))).unwrap();

    let manifests = lab.file(&[namespace("shop"), slow.clone(), service_account.clone(), late.clone().step(2)]);
    let apply = lab.begin(&format!("apply app -f {manifests}"));
    lab.live(&service_account);
    lab.create(from_ref(&late));
    lab.clear_finalizers(&slow);
    apply.finish().exits(1).says("someone else created ConfigMap default/late").says("ServiceAccount shop/default");

    lab.delete("app --remove-finalizer=unwind.test/hold").ok();
    lab.assert_intact(&[late]);
}

#[test]
fn an_apply_onto_a_terminating_object_ends_with_a_new_one() {
    let lab = lab();
    let settings = config_map(NS, "settings");
    lab.apply("app", &[settings.clone().held(HOLD)]).ok();
    let old = lab.api.delete(&settings).unwrap();

    lab.apply("app --no-wait --timeout=1s", from_ref(&settings)).exits(4).says(HOLD);

    let mut apply = lab.begin(&format!("apply app -f {}", lab.file(from_ref(&settings))));
    apply.await_stderr("is still terminating");
    lab.clear_finalizers(&settings);
    apply.finish().ok();
    assert_ne!(uid_of(&lab.live(&settings)), uid_of(&old));
}

fn immutable(colour: &str) -> Value {
    config_map(NS, "frozen").with(json!({"immutable": true, "data": {"colour": colour}}))
}

#[test]
fn replace_recreates_only_what_is_immutable_and_valid() {
    let lab = lab();
    let data = claim(NS, "data");
    lab.apply("app --no-wait", &[immutable("green"), data.clone()]).ok();

    let invalid = immutable("red").with(json!({"data": {"bad key": ""}}));
    let changed_data = data.clone().with(json!({"spec": {"accessModes": ["ReadWriteMany"]}}));
    lab.apply("app --no-wait", &[immutable("red"), data.clone()]).exits(1).says("--replace");
    lab.apply("app --no-wait --replace", &[invalid, data.clone()]).exits(1);
    lab.apply("app --no-wait --replace", &[immutable("red"), changed_data]).exits(3).says("would be lost");
    lab.assert_intact(&[immutable("green"), data.clone()]);

    lab.apply("app --no-wait --replace", &[immutable("red"), data]).ok().says("1 replaced");
    assert_eq!(lab.live(&immutable("red"))["data"]["colour"], "red");
    assert_eq!(deletions(&lab), ["frozen"]);
}

#[test]
fn replace_keeps_the_pvcs_that_the_old_object_owns() {
    let lab = lab();
    let retention = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    let database = stateful_set(NS, "db").with(retention);
    let data = claim(NS, "data-db-0");
    lab.apply("app", &[database.clone().with(json!({"spec": {"podManagementPolicy": "OrderedReady"}}))]).ok();
    wait_until("the PVC is owned", || lab.live(&data)["metadata"]["ownerReferences"].is_array());

    let changed = database.with(json!({"spec": {"podManagementPolicy": "Parallel"}}));
    lab.apply("app --replace", &[changed]).ok().says("1 replaced");

    lab.assert_intact(&[data]);
}

#[track_caller]
fn apply_invalid_secret(lab: &Lab, fields: Value) -> Outcome {
    lab.apply("app", &[secret(NS, "keys").with(fields)]).exits(1)
}

#[test]
fn secret_values_appear_nowhere() {
    let lab = lab();
    lab.apply("app", &[secret(NS, "keys"), config_map(NS, "a"), config_map(NS, "old")]).ok();
    let changed = [
        secret(NS, "keys").with(json!({"stringData": {"password": "swordfish"}})),
        config_map(NS, "a").with(json!({"data": {"colour": "yes"}})),
        secret(NS, "new"),
    ];

    let diff = lab.unwind(&format!("diff app -f {}", lab.file(&changed))).ok();
    insta::assert_snapshot!(diff.stdout);
    assert_eq!(diff.stderr, "");

    apply_invalid_secret(&lab, json!({"stringData": {"password": 31415926}}))
        .never_says("31415926")
        .never_says("3.1415926");
    apply_invalid_secret(&lab, json!({"data": {"password": "not base64: swordfish"}})).never_says("swordfish");
    apply_invalid_secret(&lab, json!({"stringData": "swordfish"})).never_says("swordfish");
}

#[test]
fn a_release_may_own_its_namespace_and_be_large() {
    let lab = lab();
    let before = lab.census();
    let name = "a".repeat(200);
    let mut huge = crd(CLOUD, "Bucket");
    huge["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "x".repeat(600_000).into();
    let members =
        [namespace("shop"), namespace("more"), huge, bucket("", "logs"), object("v1", "ConfigMap", "", "bare")];

    lab.apply(&format!("{name} -n shop"), &members).ok();
    lab.unwind("list -A").ok().says(&format!("shop unwind:shop/{name} unwind applied"));

    lab.delete(&name).exits(1).says("-n shop");
    lab.delete(&format!("{name} -n shop")).ok();
    lab.assert_as_before(&before);
}
