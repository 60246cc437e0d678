//! What finalizers, hooks and pods need without naming it.

use std::time::Duration;

use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::teardown::plan::{Plan, Until};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLOUD_GROUP, HOLD, bucket, config_map, deployment, job, namespace, operator, pod, secret, service, webhook,
    workload,
};

use super::assert_rule;
use crate::plans::{label_of, reasons, waiting_for};
use crate::records::{helm_member, helm_record, helm_release};
use crate::world::{NS, app, app_with_operator, cluster, request, terminating, verified_plan};

fn team_with(objects: &[Value]) -> Plan {
    cluster(&[namespace("team")]).with(&operator(NS, "op", "*")).with(objects).plan("namespace/team")
}

#[rstest]
#[case::a_job(job("team", "destroy"), "Job/destroy")]
#[case::a_pod(pod("team", "destroy"), "Pod/destroy")]
fn a_running_finalizer_before_what_cleans_up_for_it(#[case] helper: Value, #[case] then: &str) {
    let plan = team_with(&[terminating(bucket("team", "logs").held(HOLD)), helper]);

    assert_rule("cleanup-job", &plan, "Bucket/logs", then);
}

#[test]
fn a_job_that_was_there_before_the_finalizer_is_not_taken_for_its_cleanup() {
    let plan = team_with(&[bucket("team", "logs").held(HOLD), job("team", "report")]);

    assert!(!reasons(&plan, "Bucket/logs", "Job/report").contains(&"cleanup-job"));
}

#[test]
fn a_finalizer_before_the_workloads_of_its_installation() {
    let plan = app(&[bucket(NS, "logs").held(HOLD), bucket(NS, "plain"), deployment(NS, "db")]).plan("app");

    assert_rule("finalizer-workloads", &plan, "Bucket/logs", "Deployment/db");
    assert!(!waiting_for(&plan, "Bucket/plain").contains("Deployment/db"));
}

#[test]
fn a_finalizer_before_the_workloads_that_came_with_its_controller() {
    let others = [bucket(NS, "logs").held(HOLD), deployment(NS, "other")];
    let world = app_with_operator(CLOUD_GROUP, &[deployment(NS, "cache")]).with(&others);

    let plan = world.plan("app bucket/logs deployment/other");

    assert_rule("finalizer-workloads", &plan, "Bucket/logs", "Deployment/cache");
    assert!(!waiting_for(&plan, "Bucket/logs").contains("Deployment/other"));
}

#[test]
fn a_custom_resource_before_a_protected_secret() {
    let members = [bucket(NS, "logs").held(HOLD), secret(NS, "token").held(HOLD), service(NS, "lb").held(HOLD)];

    let plan = app(&members).plan("app");

    assert_rule("protected", &plan, "Bucket/logs", "Secret/token");
    assert!(!waiting_for(&plan, "Bucket/logs").contains("Service/lb"));
}

#[rstest]
#[case::pre_delete("pre-delete")]
#[case::post_delete("post-delete")]
fn a_hook_before_what_else_is_in_its_namespace(#[case] event: &str) {
    let hook = json!({"manifest": job("team", "hook").to_string(), "events": [event]});
    let release = helm_release("deployed", &config_map(NS, "a").to_string()).with(json!({"hooks": [hook]}));
    let record = helm_record(1, "deployed", release.to_string().as_bytes());
    let others = [namespace("team"), secret("team", "keys"), namespace("far"), secret("far", "other")];
    let world = cluster(&[record, helm_member(config_map(NS, "a"))]).with(&others);

    let plan = world.plan("helm:app namespace/team namespace/far");

    assert_rule("hook-namespace", &plan, "Job/hook", "Secret/keys");
    assert!(!waiting_for(&plan, "Job/hook").contains("Secret/other"));
}

fn agent(name: &str, host_path: &str) -> Value {
    workload("DaemonSet", NS, name).pods(json!({"volumes": [{"name": "host", "hostPath": {"path": host_path}}]}))
}

#[test]
fn pods_before_the_storage_plugin_and_that_before_the_network_agent() {
    let plugin = agent("csi", "/var/lib/kubelet/plugins_registry/");
    let members = [deployment(NS, "web"), agent("logs", "/var/log"), plugin, agent("net", "/etc/cni/net.d")];

    let plan = app(&members).plan("app");

    assert_rule("node-agent", &plan, "Deployment/web", "DaemonSet/csi");
    assert_rule("node-agent", &plan, "DaemonSet/csi", "DaemonSet/net");
    assert!(!waiting_for(&plan, "Deployment/web").contains("DaemonSet/logs"));
}

#[test]
fn what_a_polling_controller_reads_before_it() {
    let [service_account, role, binding, poller] = operator(NS, "op", CLOUD_GROUP);
    let poller = poller.noted("unwind.dev/linger", "90s");

    let plan = app(&[service_account, role, binding, poller, config_map(NS, "a"), service(NS, "web")]).plan("app");

    assert_rule("polling", &plan, "ConfigMap/a", "Deployment/op");
    assert!(!waiting_for(&plan, "Service/web").contains("Deployment/op"));
}

#[rstest]
#[case::by_default("example.test/external-dns:v1", &[], 75)]
#[case::with_an_interval("example.test/external-dns@sha256:0", &["--policy=sync", "--interval", "8s"], 10)]
#[case::that_removes_no_records("example.test/external-dns:v1", &["--policy=upsert-only"], 0)]
#[case::but_no_other_program("example.test/external-dns/webhook:v1", &["--interval=8s"], 0)]
fn external_dns_lingers(#[case] image: &str, #[case] args: &[&str], #[case] seconds: u64) {
    let dns = deployment(NS, "dns").pods(json!({"containers": [{"name": "dns", "image": image, "args": args}]}));

    let plan = app(&[dns]).plan("app");

    assert_eq!(plan.nodes[0].linger, Duration::from_secs(seconds));
}

#[test]
fn a_webhook_does_not_wait_for_the_end_of_the_pod_that_serves_it() {
    let [service_account, role, binding, _] = operator(NS, "op", "admissionregistration.k8s.io");
    let server =
        pod(NS, "op").with(json!({"metadata": {"labels": {"app": "op"}}, "spec": {"serviceAccountName": "op"}}));
    let world = app(&[service_account, role, binding, server, service(NS, "op")]);

    let plan = world.with(&[webhook("policy", NS, "op", "DELETE")]).plan("app --include=dependents");

    let ordering = plan.orderings.iter().find(|ordering| ordering.reason.code == "rewritten-webhook").unwrap();
    assert_eq!(label_of(&plan.nodes[ordering.first[0]].object.id), "Pod/op");
    assert_eq!(ordering.until, Until::Accepted);
}

#[test]
fn a_rules_file_may_describe_another_program_that_polls() {
    let poller = deployment(NS, "sync").pods(json!({"containers": [{"name": "a", "image": "example.test/sweeper:1"}]}));
    let mut request = request("app");
    request.options.rules = Rules::default().extended("pollers:\n- {image: sweeper, interval: 40s}\n").unwrap();

    let plan = app(&[poller]).ask(|view| verified_plan(view, &request, &Progress::default())).unwrap();

    assert_eq!(plan.nodes[0].linger, Duration::from_secs(50));
}

#[test]
fn pods_before_the_clusters_dns() {
    let labels = json!({"spec": {"template": {"metadata": {"labels": {"k8s-app": "kube-dns"}}}}});

    let plan = app(&[deployment(NS, "web"), deployment(NS, "dns").with(labels)]).plan("app");

    assert_rule("node-agent", &plan, "Deployment/web", "Deployment/dns");
}
