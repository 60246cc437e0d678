//! `why`, the diagnosis at a timeout, and the one force.

use serde_json::json;
use unwind_testkit::objects::*;
use unwind_testkit::until;

use crate::{NS, lab};

#[test]
fn a_stuck_namespace_is_explained_and_the_remedies_work() {
    let lab = lab();
    let (logs, metrics) =
        (bucket("shop", "logs").held(CLEAN_UP), api_service("metrics.unwind.test", "gone", "adapter"));
    let bystander = bucket(NS, "bystander").held(CLEAN_UP);
    lab.create(&[namespace("shop"), crd(CLOUD, "Bucket"), logs.clone(), bystander.clone(), metrics.clone()]);
    lab.unwind("why").ok().says("Nothing is stuck");
    lab.api.delete(&namespace("shop"));
    lab.await_terminating(&logs);
    let why = lab
        .unwind("why")
        .exits(4)
        .says("Namespace shop waits for Bucket shop/logs")
        .says("APIService v1.metrics.unwind.test is unavailable");
    assert!(lab.writes().is_empty());
    lab.delete("namespace/shop --timeout=2s").exits(4).says(CLEAN_UP);
    lab.delete("namespace/shop --timeout=5s --remove-finalizer=another.test/name").exits(4);
    lab.assert_intact(std::slice::from_ref(&metrics));
    for remedy in why.text.lines().filter_map(|line| line.trim().strip_prefix("unwind delete ")) {
        lab.delete(remedy).ok();
    }
    lab.delete("namespace/shop").ok();
    lab.assert_gone(&[namespace("shop"), metrics]);
    lab.assert_intact(&[bystander]);
}

#[test]
fn a_controller_that_is_crashing_or_scaled_to_zero_is_named() {
    let lab = lab();
    let logs = bucket(NS, "logs").held(CLEAN_UP);
    let operator =
        lab.create(&[&[crd(CLOUD, "Bucket"), logs.clone()][..], &operator(NS, "failing", CLOUD_GROUP)].concat());
    until("its pod crashes", || lab.api.select("v1", "Pod", NS, "fieldSelector=status.phase%3DRunning").pop());
    lab.delete("bucket/logs --timeout=2s").exits(4).says("is crashing");
    lab.api.patch(&operator, json!({"spec": {"replicas": 0}}));
    lab.unwind("why bucket/logs").exits(4).says("kubectl scale deployment/failing --replicas=1 -n default");
    lab.delete(&format!("bucket/logs --remove-finalizer={CLEAN_UP}")).ok().says("may have leaked");
    assert_eq!(lab.api.select("v1", "Event", NS, "fieldSelector=reason%3DFinalizerRemoved").len(), 1);
}

#[test]
fn a_dead_admission_webhook_is_named_and_can_be_a_target() {
    let lab = lab();
    let checked = config_map(NS, "checked").labelled("checked", "true");
    lab.apply("app", std::slice::from_ref(&checked)).ok();
    lab.create(&[webhook("checks", "gone", "checker", "DELETE")]);
    until("it is called", || {
        (lab.api.call("DELETE", "/api/v1/namespaces/default/configmaps/checked?dryRun=All", "application/json", None).0
            == 500)
            .then_some(())
    });
    lab.delete("app --timeout=3s").exits(4).says("its Service gone/checker does not exist");
    lab.unwind("why app").exits(4).says("unwind delete validatingwebhookconfiguration/checks");
    lab.delete("app validatingwebhookconfiguration/checks").ok();
    lab.assert_gone(&[checked]);
}

#[test]
fn a_failed_list_is_never_taken_for_no_instances() {
    let lab = lab();
    let definition = crd(CLOUD, "Bucket");
    lab.apply("app", std::slice::from_ref(&definition)).ok();
    lab.create(&[bucket(NS, "old")]);
    let version = |name: &str, served: bool, storage: bool| {
        definition["spec"]["versions"][0].clone().with(json!({"name": name, "served": served, "storage": storage}))
    };
    let conversion = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": "gone", "name": "converter"}}}});
    lab.api.patch(&definition, json!({"spec": {"versions": [version("v1", false, false), version("v2", true, true)], "conversion": conversion}})).unwrap();
    until("lists fail", || {
        (lab.api.call("GET", "/apis/cloud.unwind.test/v2/buckets", "application/json", None).0 >= 429).then_some(())
    });
    lab.delete("app").ok().says("cannot list its instances");
    lab.assert_intact(std::slice::from_ref(&definition));
    lab.api.delete(&definition);
    lab.unwind("why").exits(4).says("its Service gone/converter does not exist");
}

#[test]
fn something_that_keeps_coming_back_is_named() {
    let lab = lab();
    let (owner, echo) = (config_map(NS, "owner"), secret(NS, "echo"));
    lab.apply("app", std::slice::from_ref(&owner)).ok();
    let child = echo.clone().owned_by(&lab.live(&owner)).held(HOLD);
    lab.every(move |api| {
        api.get(&child).filter(unwind_testkit::is_terminating).map(|dying| api.set_finalizer(&dying, HOLD, false));
        api.create(&child);
    });
    lab.live(&echo);
    lab.delete("app --timeout=8s").exits(4).says("put back");
}
