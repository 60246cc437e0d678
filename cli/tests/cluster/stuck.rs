//! `why`, the diagnosis at a timeout, and the removal of a finalizer.

use std::slice::from_ref;

use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, HOLD, api_service, bucket, config_map, crd, deployment, namespace, operator,
    secret, webhook,
};
use unwind_testkit::{Lab, is_terminating, until, wait_until};

use crate::{NS, assert_no_writes, lab, until_stuck};

#[test]
fn a_stuck_namespace_is_explained_and_the_remedies_work() {
    let lab = lab();
    let logs = bucket("shop", "logs").held(CLEAN_UP);
    let metrics = api_service("metrics.unwind.test", "gone", "adapter");
    let bystander = bucket(NS, "bystander").held(CLEAN_UP);
    lab.create(&[namespace("shop"), crd(CLOUD, "Bucket"), logs.clone(), bystander.clone(), metrics.clone()]);
    lab.unwind("why").ok().says("Nothing is stuck");

    lab.api.delete(&namespace("shop")).unwrap();
    lab.await_terminating(&logs);
    let why = lab
        .unwind("why")
        .exits(4)
        .says("Namespace shop waits for Bucket shop/logs")
        .says("APIService v1.metrics.unwind.test is unavailable");
    assert_no_writes(&lab);

    lab.delete("namespace/shop --timeout=2s").exits(4).says(CLEAN_UP);
    lab.delete("namespace/shop --timeout=5s --remove-finalizer=another.test/name").exits(4);
    lab.assert_intact(from_ref(&metrics));

    for remedy in why.stdout.lines().filter_map(|line| line.trim().strip_prefix("unwind delete ")) {
        lab.delete(remedy).ok();
    }
    lab.delete("namespace/shop").ok();
    lab.assert_gone(&[namespace("shop"), metrics]);
    lab.assert_intact(&[bystander]);
}

#[test]
fn a_controller_that_is_crashing_or_scaled_to_zero_is_named() {
    let lab = lab();
    lab.create(&[crd(CLOUD, "Bucket"), bucket(NS, "logs").held(CLEAN_UP)]);
    lab.create(&operator(NS, "failing", CLOUD_GROUP));
    until("its pod crashes", || lab.api.select("v1", "Pod", NS, "fieldSelector=status.phase%3DRunning").pop());

    until_stuck("is crashing", || lab.delete("bucket/logs --timeout=2s"));

    lab.api.patch(&deployment(NS, "failing"), json!({"spec": {"replicas": 0}})).unwrap();
    lab.unwind("why bucket/logs").exits(4).says("kubectl scale deployment/failing --replicas=1 -n default");

    lab.delete(&format!("bucket/logs --remove-finalizer={CLEAN_UP}")).ok().says("may have leaked");
    assert_eq!(lab.api.select("v1", "Event", NS, "fieldSelector=reason%3DFinalizerRemoved").len(), 1);
}

#[test]
fn a_dead_admission_webhook_is_named_and_can_be_a_target() {
    let lab = lab();
    let checked = config_map(NS, "checked").labelled("checked", "true");
    lab.apply("app", from_ref(&checked)).ok();
    lab.create(&[webhook("checks", "gone", "checker", "DELETE")]);
    wait_until("the webhook is called", || lab.api.delete_dry_run(&checked).status == 500);

    lab.delete("app --timeout=3s").exits(4).says("its Service gone/checker does not exist");
    lab.unwind("why app").exits(4).says("unwind delete validatingwebhookconfiguration/checks");

    lab.delete("app validatingwebhookconfiguration/checks").ok();
    lab.assert_gone(&[checked]);
}

/// Serves Buckets only in a new version, to which a webhook that does not exist has to convert them.
fn break_conversion(lab: &Lab, definition: &Value) {
    let version = &definition["spec"]["versions"][0];
    let old = version.clone().with(json!({"served": false, "storage": false}));
    let new = version.clone().with(json!({"name": "v2"}));
    let converter = json!({
        "conversionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "gone", "name": "converter"}},
    });

    let spec = json!({"versions": [old, new], "conversion": {"strategy": "Webhook", "webhook": converter}});
    lab.api.patch(definition, json!({"spec": spec})).unwrap();
    wait_until("lists fail", || lab.api.get_path("/apis/cloud.unwind.test/v2/buckets").status >= 429);
}

#[test]
fn a_failed_list_never_counts_as_no_instances() {
    let lab = lab();
    let definition = crd(CLOUD, "Bucket");
    lab.apply("app", from_ref(&definition)).ok();
    lab.create(&[bucket(NS, "old")]);
    break_conversion(&lab, &definition);

    lab.delete("app").exits(1).says("cannot list its instances");
    lab.unwind("list").ok().says("app");
    lab.assert_intact(from_ref(&definition));

    lab.api.delete(&definition).unwrap();
    lab.unwind("why").exits(4).says("its Service gone/converter does not exist");
}

#[test]
fn something_that_keeps_coming_back_is_named() {
    let lab = lab();
    let owner = config_map(NS, "owner");
    lab.apply("app", from_ref(&owner)).ok();
    let child = secret(NS, "echo").owned_by(&lab.live(&owner)).held(HOLD);
    lab.every(move |api| {
        if let Some(terminating) = api.get(&child).filter(is_terminating) {
            api.remove_finalizer(&terminating, HOLD);
        }
        api.create(&child);
    });
    lab.live(&secret(NS, "echo"));

    lab.delete("app --timeout=8s").exits(4).says("created again");
}
