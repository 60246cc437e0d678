//! How deletions are sent, awaited and reported.

use serde_json::{Value, json};
use unwind_testkit::objects::*;
use unwind_testkit::until;

use crate::{NS, bucket_operator, deletions, lab};

#[test]
fn a_stuck_step_holds_back_only_what_is_below_it_and_the_run_resumes() {
    let lab = lab();
    let (low, high, aside) =
        (config_map(NS, "low").step(2), config_map(NS, "high").step(10).held(HOLD), config_map(NS, "aside"));
    lab.apply("app", &[low.clone(), high.clone()]).ok();
    lab.apply("other", std::slice::from_ref(&aside)).ok();
    lab.unwind("delete app").exits(3).says("in context lab").says("add --yes");
    lab.delete("app other --timeout=2s").exits(4).says(HOLD).says("the same command resumes");
    lab.assert_intact(std::slice::from_ref(&low));
    lab.assert_gone(&[aside]);
    lab.unwind("status app").ok().says("deleting").says("ConfigMap default/high terminating");
    lab.clear_finalizers(&high);
    lab.delete("app other").ok();
    lab.assert_gone(&[low, high]);
    lab.delete("app").exits(1).says("does not exist");
    lab.delete("app --ignore-not-found").ok();
}

#[test]
fn each_deletion_has_its_policy_and_a_uid_precondition() {
    let lab = lab();
    let before = lab.census();
    let with = |name: &str, policy: &str| deployment(NS, name).noted("unwind.dev/propagation", policy);
    lab.apply(
        "app",
        &[with("front", "foreground"), with("loose", "background"), job(NS, "once"), service(NS, "front")],
    )
    .ok();
    lab.api.patch(&deployment(NS, "loose"), json!({"metadata": {"annotations": {"unwind.dev/propagation": "orphan"}}}));
    lab.delete("app").ok();
    let sent: Vec<_> = lab.writes().into_iter().filter(|write| write["verb"] == "delete").collect();
    for write in &sent {
        let options = &write["requestObject"];
        assert!(options["preconditions"]["uid"].is_string() && options["propagationPolicy"].is_string(), "{write}");
    }
    let policy = |name: &str| {
        sent.iter().find(|write| write["objectRef"]["name"] == name).unwrap()["requestObject"]["propagationPolicy"]
            .clone()
    };
    assert_eq!(["front", "loose", "once"].map(policy), ["Foreground", "Orphan", "Background"]);
    let orphans = lab.api.list("apps/v1", "ReplicaSet", NS);
    assert_eq!((orphans.len(), lab.api.list("v1", "Pod", NS).len()), (1, 1));
    lab.api.patch(&orphans[0], json!({"metadata": {"annotations": null}}));
    lab.delete(&format!(
        "-f {}",
        lab.file(&[object("apps/v1", "ReplicaSet", "", orphans[0]["metadata"]["name"].as_str().unwrap())])
    ))
    .ok();
    lab.assert_as_before(&before);
}

#[test]
fn a_skipped_wait_is_reported_but_still_binds_the_controller() {
    let lab = lab();
    let before = lab.census();
    let slow = config_map(NS, "slow").step(1).held(HOLD).noted("unwind.dev/wait-deleted", "false");
    lab.apply("app", &[slow.clone(), config_map(NS, "other")]).ok();
    lab.delete("app").ok().says("Still pending").says("ConfigMap default/slow");
    lab.assert_gone(&[config_map(NS, "other")]);
    lab.clear_finalizers(&slow);
    lab.delete("app").ok();
    lab.apply("stack", &[&bucket_operator(&lab, NS)[..], &[bucket(NS, "logs")]].concat()).ok();
    lab.await_cloud(1);
    lab.delete("stack --no-wait").ok();
    until("what was pending is gone", || lab.api.list("v1", "Pod", NS).is_empty().then_some(()));
    lab.delete("stack --ignore-not-found").ok();
    lab.assert_as_before(&before);
}

#[test]
fn an_object_has_its_own_timeout() {
    let lab = lab();
    lab.apply("app", &[config_map(NS, "brief").held(HOLD).noted("unwind.dev/timeout", "1s")]).ok();
    lab.delete("app --timeout=1h").exits(4);
}

#[test]
fn the_record_outlives_a_denied_deletion() {
    let lab = lab();
    let (locked, free) = (config_map(NS, "locked").labelled("locked", "true"), config_map(NS, "free"));
    lab.apply("app", &[locked.clone(), free.clone()]).ok();
    let rules = json!({"objectSelector": {"matchLabels": {"locked": "true"}}, "resourceRules": [{"apiGroups": [""], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["configmaps"]}]});
    let admission = |kind: &str, spec: Value| {
        object("admissionregistration.k8s.io/v1", kind, "", "lock").with(json!({"spec": spec}))
    };
    let policy = admission(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": rules, "validations": [{"expression": "false", "message": "it is locked"}]}),
    );
    let bound = lab.create(&[
        policy,
        admission("ValidatingAdmissionPolicyBinding", json!({"policyName": "lock", "validationActions": ["Deny"]})),
    ]);
    let is_denied = || {
        lab.api.call("DELETE", "/api/v1/namespaces/default/configmaps/locked?dryRun=All", "application/json", None).0
            >= 400
    };
    until("the policy holds", || is_denied().then_some(()));
    lab.delete("app").exits(1).says("it is locked");
    lab.assert_gone(&[free]);
    lab.api.delete(&bound);
    until("the policy is lifted", || (!is_denied()).then_some(()));
    lab.delete("app").ok();
    lab.assert_gone(&[locked]);
}

#[test]
fn json_is_one_versioned_event_a_line() {
    let lab = lab();
    let apply = lab.apply("app -o json", &[config_map(NS, "a").step(1), config_map(NS, "b")]).ok();
    let rest = ["list", "status app", "why", "delete app --yes", "delete app"]
        .map(|words| lab.unwind(&format!("{words} -o json")).text);
    let events = [apply.text, rest.concat()].concat().replace(&lab.api.server, "SERVER");
    assert!(events.lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["version"] == 1));
    insta::assert_snapshot!(events);
    assert_eq!(deletions(&lab), ["a", "b"]);
}
