//! How deletions are sent, awaited and reported.

use std::slice::from_ref;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, HOLD, bucket, config_map, deployment, job, object, secret, service};
use unwind_testkit::{Lab, name_of, wait_until};

use crate::{DENIED, NS, bucket_operator, delete_requests, deletions, enforce, joined, lab, until_stuck};

/// The propagation policy with which unwind first deleted an object of this name.
#[track_caller]
fn policy_sent_for(lab: &Lab, name: &str) -> Value {
    let requests = delete_requests(lab);
    let request = requests.iter().find(|request| request["objectRef"]["name"] == name).expect("it was deleted");
    request["requestObject"]["propagationPolicy"].clone()
}

#[test]
fn a_stuck_step_holds_back_only_the_lower_steps_and_the_run_resumes() {
    let lab = lab();
    let low = config_map(NS, "low").step(2);
    let high = config_map(NS, "high").step(10).held(HOLD);
    let aside = config_map(NS, "aside");
    lab.apply("app", &[low.clone(), high.clone()]).ok();
    lab.apply("other", from_ref(&aside)).ok();

    until_stuck(HOLD, || lab.delete("app other --timeout=2s")).says("run the same command again");
    lab.assert_intact(from_ref(&low));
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
    let front = deployment(NS, "front").noted("unwind.dev/propagation", "foreground");
    let loose = deployment(NS, "loose").noted("unwind.dev/propagation", "background");
    lab.apply("app", &[front, loose.clone(), job(NS, "once"), service(NS, "front")]).ok();
    // The annotation on the live object wins over the recorded one.
    lab.api.patch(&loose, json!({"metadata": {"annotations": {"unwind.dev/propagation": "orphan"}}})).unwrap();

    lab.delete("app").ok();

    for request in delete_requests(&lab) {
        assert!(request["requestObject"]["preconditions"]["uid"].is_string(), "{request}");
        assert!(request["requestObject"]["propagationPolicy"].is_string(), "{request}");
    }
    assert_eq!(policy_sent_for(&lab, "front"), "Foreground");
    assert_eq!(policy_sent_for(&lab, "loose"), "Orphan");
    assert_eq!(policy_sent_for(&lab, "once"), "Background");

    let orphans = lab.api.list("apps/v1", "ReplicaSet", NS);
    assert_eq!(orphans.len(), 1);
    assert_eq!(lab.api.list("v1", "Pod", NS).len(), 1);

    // The ReplicaSet has a copy of the Deployment's annotations, and would orphan its pod.
    lab.api.patch(&orphans[0], json!({"metadata": {"annotations": null}})).unwrap();
    lab.delete(&format!("-f {}", lab.file(&[object("apps/v1", "ReplicaSet", "", name_of(&orphans[0]))]))).ok();
    lab.assert_as_before(&before);
}

#[test]
fn cascade_foreground_keeps_the_owner_until_its_children_are_gone() {
    let lab = lab();
    let before = lab.census();
    lab.apply("app", &[config_map(NS, "owner")]).ok();
    let owner = lab.live(&config_map(NS, "owner"));
    let child = lab.create(&[secret(NS, "child").owned_by(&owner).held(HOLD)]);

    let delete = lab.begin("delete app --yes --cascade=foreground");
    lab.await_terminating(&child);
    assert_eq!(lab.api.get(&owner).unwrap()["metadata"]["finalizers"], json!(["foregroundDeletion"]));

    lab.clear_finalizers(&child);
    delete.finish().ok();
    lab.assert_as_before(&before);
}

#[test]
fn cascade_orphan_keeps_the_children() {
    let lab = lab();
    let members = [deployment(NS, "web")];
    lab.apply("app", &members).ok();
    let children = joined(&lab.api.list("apps/v1", "ReplicaSet", NS), &lab.api.list("v1", "Pod", NS));
    assert_eq!(children.len(), 2);
    lab.await_all(&children);

    lab.delete("app --cascade=orphan").ok();

    assert_eq!(policy_sent_for(&lab, "web"), "Orphan");
    lab.assert_gone(&members);
    lab.assert_intact(&children);
}

#[test]
fn a_skipped_wait_is_reported() {
    let lab = lab();
    let before = lab.census();
    let slow = config_map(NS, "slow").step(1).held(HOLD).noted("unwind.dev/wait-deleted", "false");
    lab.apply("app", &[slow.clone(), config_map(NS, "other")]).ok();

    lab.delete("app").ok().says("Still pending").says("ConfigMap default/slow");
    lab.assert_gone(&[config_map(NS, "other")]);

    lab.clear_finalizers(&slow);
    lab.delete("app").ok();
    lab.assert_as_before(&before);
}

#[test]
fn no_wait_still_keeps_a_controller_until_its_resources_are_gone() {
    let lab = lab();
    let before = lab.census();
    lab.apply("stack", &joined(&bucket_operator(&lab, NS), &[bucket(NS, "logs")])).ok();
    lab.await_cloud(1);

    lab.delete("stack --no-wait").ok();

    wait_until("what was pending is gone", || lab.api.list("v1", "Pod", NS).is_empty());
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
    let locked = config_map(NS, "locked").labelled("locked", "true");
    let free = config_map(NS, "free");
    lab.apply("app", &[locked.clone(), free.clone()]).ok();
    let policy_binding = enforce(
        &lab,
        "DELETE",
        "configmaps",
        "!has(oldObject.metadata.labels) || !('locked' in oldObject.metadata.labels)",
    );
    wait_until("the policy is in force", || lab.api.delete_dry_run(&locked).status >= 400);

    lab.delete("app").exits(1).says(DENIED);
    lab.assert_gone(&[free]);

    lab.api.delete(&policy_binding).unwrap();
    wait_until("the policy is lifted", || lab.api.delete_dry_run(&locked).is_success());
    lab.delete("app").ok();
    lab.assert_gone(&[locked]);
}

#[test]
fn json_is_one_versioned_event_a_line() {
    let lab = lab();
    let mut outcomes = vec![lab.apply("app -o json", &[config_map(NS, "a").step(1), config_map(NS, "b")]).ok()];
    for words in ["list", "status app", "why", "delete app --yes", "delete app"] {
        outcomes.push(lab.unwind(&format!("{words} -o json")));
    }

    let mut events = String::new();
    for outcome in outcomes {
        assert!(outcome.stderr.is_empty(), "{}", outcome.transcript());
        events.push_str(&outcome.stdout.replace(&lab.api.server, "SERVER"));
    }
    for line in events.lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        assert_eq!(event["version"], 1);
    }
    insta::with_settings!({filters => [("[0-9a-f]{8}-[0-9a-f-]{27}", "UID"), (r"\d{4}-[0-9-]{5}T[0-9:.]+Z", "TIME"), (r#"/[^"]*\.age"#, "BACKUP")]}, {
        insta::assert_snapshot!(events);
    });
    assert_eq!(deletions(&lab), ["a", "b"]);
}

/// The pages after the first come in another encoding.
#[test]
fn what_is_far_down_a_long_list_is_planned_like_the_rest() {
    let lab = lab();
    let owner = lab.create_one(&secret(NS, "owner"));
    let children = |name: &str| {
        let child = |part: &str| config_map(NS, &format!("{name}-{part}")).owned_by(&owner);
        [
            child("plain"),
            child("marked").kept(),
            child("labelled").labelled("unwind.dev/keep", "true"),
            child("held").held(HOLD),
        ]
    };
    let crowd = Vec::from_iter((0..2000).map(|number| config_map(NS, &format!("m-{number}"))));
    for object in crowd.iter().chain(&children("a")).chain(&children("z")) {
        lab.api.apply(object).unwrap();
    }

    let output = lab.unwind("delete secret/owner --dry-run -o json").ok().stdout;
    let plan = serde_json::from_str::<Value>(output.lines().next().unwrap()).unwrap()["plan"].take();
    let fates = |name: &str| {
        let all = plan["steps"].as_array().unwrap().iter().chain(plan["stays"].as_array().unwrap());
        let theirs = all.filter(|each| each["object"]["name"].as_str().unwrap().starts_with(name));
        Vec::from_iter(theirs.map(|each| {
            json!([each["object"]["name"].as_str().unwrap()[1..], each["action"], each["notes"], each["code"]])
        }))
    };
    assert!(fates("a-").len() >= 4);
    assert_eq!(fates("a-"), fates("z-"));
}
