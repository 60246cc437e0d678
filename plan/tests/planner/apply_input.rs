//! Hooks and repeated keys in the input of an apply, and the pods that keep it waiting.

use kube_unwind_plan::apply::{find_failing, merge_repeats, skipped_hook};
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::STATEFUL_SET;
use kube_unwind_plan::model::error::Error;
use kube_unwind_plan::model::manifest::{self, Manifest, Strictness};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, deployment, job, namespace, pod, workload};

use crate::world::{NS, cluster, live};

fn manifest_of(object: &Value) -> Manifest {
    manifest::parse("test.yaml", &object.to_string(), Strictness::Input).unwrap().manifests.remove(0)
}

#[rstest]
#[case::delete("helm.sh/hook", "pre-delete", true)]
#[case::test_and_rollback("helm.sh/hook", "test, Post-Rollback", true)]
#[case::also_install("helm.sh/hook", "pre-delete,pre-install", false)]
#[case::empty("helm.sh/hook", "", false)]
#[case::sync_fail("argocd.argoproj.io/hook", "SyncFail", true)]
#[case::also_sync("argocd.argoproj.io/hook", "PostDelete,PreSync", false)]
fn only_hooks_of_other_events_are_skipped(#[case] key: &str, #[case] events: &str, #[case] is_skipped: bool) {
    let hook = manifest_of(&job(NS, "hook").noted(key, events));

    assert_eq!(skipped_hook(&hook).is_some(), is_skipped);
}

/// The container's list after the merge, which must give one warning.
fn merged(field: &str, entries: Value) -> Result<Value, Error> {
    let web = deployment(NS, "web").pods(json!({"containers": [{"name": "main", field: entries}]}));
    let mut warnings = Vec::new();
    let body = merge_repeats(&manifest_of(&web), &mut warnings)?.body();

    assert_eq!(warnings.len(), 1);
    Ok(body["spec"]["template"]["spec"]["containers"][0][field].clone())
}

fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

#[rstest]
#[case::the_last_variable_counts(
    "env",
    json!([variable("A", "1"), variable("B", "2"), variable("A", "3"), variable("A", "$(B)")]),
    json!([variable("B", "2"), variable("A", "$(B)")])
)]
#[case::a_port_keeps_its_name(
    "ports",
    json!([{"containerPort": 80}, {"containerPort": 80, "name": "web"}, {"containerPort": 80, "protocol": "UDP"}]),
    json!([{"containerPort": 80, "name": "web"}, {"containerPort": 80, "protocol": "UDP"}])
)]
fn repeats_with_one_meaning_are_merged(#[case] field: &str, #[case] entries: Value, #[case] expected: Value) {
    assert_eq!(merged(field, entries).unwrap(), expected);
}

#[rstest]
#[case::the_earlier_value_is_used("env", json!([variable("PATH", "/a"), variable("PATH", "$(PATH):/b")]), "PATH")]
#[case::two_names("ports", json!([{"containerPort": 80, "name": "a"}, {"containerPort": 80, "name": "b"}]), "80/TCP")]
fn repeats_that_would_lose_something_are_refused(#[case] field: &str, #[case] entries: Value, #[case] key: &str) {
    let error = merged(field, entries).unwrap_err();

    assert!(matches!(error, Error::Input(_)) && error.to_string().contains(key), "{error}");
}

#[rstest]
#[case::image("new", "ImagePullBackOff", true)]
#[case::configuration("new", "CreateContainerConfigError", true)]
#[case::still_starting("new", "ContainerCreating", false)]
#[case::old_revision("old", "CrashLoopBackOff", false)]
fn only_failing_pods_of_the_current_revision_count(#[case] revision: &str, #[case] reason: &str, #[case] counts: bool) {
    let status = json!({"observedGeneration": 2, "updateRevision": "new"});
    let owner = workload("StatefulSet", NS, "db").with(json!({"metadata": {"generation": 2}, "status": status}));
    let waiting = json!({"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": reason}}}]});
    let child = pod(NS, "db-0")
        .with(json!({"metadata": owner["spec"]["template"]["metadata"], "status": waiting}))
        .labelled("controller-revision-hash", revision)
        .owned_by(&live(&owner));

    let id = ObjectRef::new(STATEFUL_SET, NS, "db");
    let failing = cluster(&[namespace(NS), owner, child]).ask(|view| Ok(find_failing(view, &id, false))).unwrap();

    assert_eq!(failing.is_some_and(|failing| failing.failure.reason == reason), counts);
}
