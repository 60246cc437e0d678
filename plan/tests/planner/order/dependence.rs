//! Who acts on what, and who needs what.

use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLOUD, CLOUD_GROUP, HOLD, RBAC, api_service, bucket, config_map, crd, deployment, object, operator, pod,
    secret, service, webhook,
};

use super::assert_rule;
use crate::plans::label_of;
use crate::records::argo_application;
use crate::world::{NS, app, app_with_operator, id_of, live};

#[test]
fn a_custom_resource_before_its_operator() {
    let plan = app_with_operator(CLOUD_GROUP, &[bucket(NS, "logs")]).plan("app");

    assert_rule("controller", &plan, "Bucket/logs", "Deployment/op");
}

#[test]
fn a_built_in_object_with_a_finalizer_before_its_controller() {
    let plan = app_with_operator("", &[service(NS, "lb").held(HOLD)]).plan("app");

    assert_rule("controller", &plan, "Service/lb", "Deployment/op");
}

#[test]
fn a_custom_resource_before_the_owner_of_its_operator() {
    let stack = object("stacks.unwind.test/v1", "Stack", NS, "main");
    let [service_account, role, binding, workload] = operator(NS, "inner", CLOUD_GROUP);
    let workload = workload.owned_by(&live(&stack));

    let plan = app(&[bucket(NS, "logs"), service_account, role, binding, stack]).with(&[workload]).plan("app");

    assert_rule("controller", &plan, "Bucket/logs", "Stack/main");
}

#[test]
fn a_child_before_an_owner_that_is_its_controller() {
    let logs = bucket(NS, "logs").held(HOLD).owned_by(&live(&deployment(NS, "op")));

    let plan = app_with_operator(CLOUD_GROUP, &[]).with(&[logs]).plan("app");

    assert_rule("controller", &plan, "Bucket/logs", "Deployment/op");
}

#[test]
fn a_custom_resource_before_a_wildcard_controller() {
    let plan = app_with_operator("*", &[bucket(NS, "logs")]).plan("app");

    assert_rule("wildcard-controller", &plan, "Bucket/logs", "Deployment/op");
}

#[rstest]
#[case::service_account("ServiceAccount/op")]
#[case::role_binding("ClusterRoleBinding/op")]
#[case::role("ClusterRole/op")]
fn an_operator_before_its_permissions(#[case] then: &str) {
    let plan = app_with_operator(CLOUD_GROUP, &[bucket(NS, "logs")]).plan("app");

    assert_rule("pod-needs", &plan, "Deployment/op", then);
}

#[test]
fn a_pod_before_the_owner_of_its_node() {
    let machine = object("nodes.unwind.test/v1", "Machine", "", "m1");
    let node = object("v1", "Node", "", "n1").owned_by(&live(&machine));
    let scheduled = pod(NS, "web").with(json!({"spec": {"nodeName": "n1"}}));

    let plan = app(&[machine, scheduled]).with(&[node]).plan("app");

    assert_rule("pod-needs", &plan, "Pod/web", "Machine/m1");
}

#[test]
fn a_workload_before_its_network_policy() {
    let policy = object("networking.k8s.io/v1", "NetworkPolicy", NS, "open").with(json!({"spec": {"podSelector": {}}}));

    let plan = app(&[deployment(NS, "web"), policy]).plan("app");

    assert_rule("pod-needs", &plan, "Deployment/web", "NetworkPolicy/open");
}

fn converting_crd() -> Value {
    let client_config = json!({"service": {"namespace": NS, "name": "web"}});
    crd(CLOUD, "Bucket").with(json!({"spec": {"conversion": {"webhook": {"clientConfig": client_config}}}}))
}

#[rstest]
#[case::an_api_service(api_service("m.test", NS, "web"))]
#[case::a_webhook(webhook("checks", NS, "web", "DELETE"))]
#[case::a_crd_with_a_conversion_webhook(converting_crd())]
fn a_caller_before_its_service_and_the_workload_behind_it(#[case] caller: Value) {
    let first = label_of(&id_of(&caller));

    let plan = app(&[caller, service(NS, "web"), deployment(NS, "web")]).plan("app");

    assert_rule("webhook-service", &plan, &first, "Service/web");
    assert_rule("webhook-service", &plan, &first, "Deployment/web");
}

#[test]
fn a_workload_before_a_webhook_that_it_writes() {
    let world = app_with_operator("admissionregistration.k8s.io", &[service(NS, "op")])
        .with(&[webhook("made", NS, "op", "CREATE")]);

    let plan = world.plan("app --include=dependents");

    assert_rule("rewritten-webhook", &plan, "Deployment/op", "ValidatingWebhookConfiguration/made");
}

#[test]
fn an_object_before_what_it_refers_to() {
    let logs = bucket(NS, "logs").with(json!({"spec": {"auth": {"secretRef": {"name": "keys"}}}}));

    let plan = app(&[logs, secret(NS, "keys")]).plan("app");

    assert_rule("reference", &plan, "Bucket/logs", "Secret/keys");
}

#[test]
fn an_application_before_its_project() {
    let project = object("argoproj.io/v1alpha1", "AppProject", NS, "team");
    let application = argo_application(json!([])).with(json!({"spec": {"project": "team"}}));

    let plan = app(&[project, application]).plan("app");

    assert_rule("reference", &plan, "Application/app", "AppProject/team");
}

#[rstest]
#[case::variables("ConfigMap/vars")]
#[case::state("Secret/tfstate-default-db")]
fn a_terraform_object_before_what_it_reads(#[case] then: &str) {
    let terraform = object("infra.contrib.fluxcd.io/v1alpha2", "Terraform", NS, "db")
        .with(json!({"spec": {"varsFrom": [{"kind": "ConfigMap", "name": "vars"}]}}));

    let plan = app(&[terraform, config_map(NS, "vars"), secret(NS, "tfstate-default-db")]).plan("app");

    assert_rule("reference", &plan, "Terraform/db", then);
}

#[test]
fn an_aggregated_role_before_the_roles_that_feed_it() {
    let rule = json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"feeds": "whole"}}]}});
    let whole = object(RBAC, "ClusterRole", "", "whole").with(rule);
    let part = object(RBAC, "ClusterRole", "", "part").labelled("feeds", "whole");

    let plan = app(&[whole, part]).plan("app");

    assert_rule("aggregated-role", &plan, "ClusterRole/whole", "ClusterRole/part");
}
