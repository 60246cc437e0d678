//! `cluster:` deletes everything but the platform.

use kube_unwind_plan::model::keep::KeepReason;
use kube_unwind_plan::model::refusal::RefusalCause;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, HOLD, RBAC, binding, bucket, config_map, deployment, namespace, network_agent, object, secret, service,
    workload,
};

use crate::order::assert_rule;
use crate::plans::{assert_deletes, full_text, only_refusal, why_kept};
use crate::records::helm_member;
use crate::risks::{bound_pvc, disk};
use crate::world::{NS, World, app, cluster, live};

const SYSTEM: &str = "kube-system";
const APP: &str = "Namespace/shop Deployment/web";

fn with_an_app(objects: &[Value]) -> World {
    cluster(&[namespace(NS), namespace(SYSTEM), namespace("shop"), deployment("shop", "web")]).with(objects)
}

fn managed_by(object: Value, manager: &str) -> Value {
    object.with(json!({"metadata": {"managedFields": [{"manager": manager}]}}))
}

fn cluster_role(name: &str) -> Value {
    object(RBAC, "ClusterRole", "", name)
}

fn eks() -> Vec<Value> {
    vec![
        namespace("amazon-cloudwatch"),
        managed_by(workload("DaemonSet", "amazon-cloudwatch", "fluent-bit"), "eks"),
        deployment(SYSTEM, "coredns").labelled("eks.amazonaws.com/component", "coredns"),
        config_map(SYSTEM, "aws-auth"),
        cluster_role("eks:node-manager"),
        object("storage.k8s.io/v1", "StorageClass", "", "gp2"),
    ]
}

fn gke() -> Vec<Value> {
    vec![
        namespace("gmp-system"),
        deployment("gmp-system", "gmp-operator"),
        cluster_role("metrics-agent").labelled("addonmanager.kubernetes.io/mode", "Reconcile"),
        cluster_role("pdcsi").noted("components.gke.io/component-name", "pdcsi"),
    ]
}

fn aks() -> Vec<Value> {
    vec![
        namespace("gatekeeper-system"),
        deployment("gatekeeper-system", "audit").labelled("kubernetes.azure.com/managedby", "aks"),
        namespace("app-routing-system"),
        deployment("app-routing-system", "nginx"),
    ]
}

fn open_shift() -> Vec<Value> {
    vec![
        namespace("openshift-console"),
        deployment("openshift-console", "console"),
        object("config.openshift.io/v1", "ClusterVersion", "", "version"),
        cluster_role("console").noted("include.release.openshift.io/self-managed-high-availability", "true"),
        service(NS, "openshift"),
    ]
}

fn kubeadm() -> Vec<Value> {
    vec![
        namespace("kube-flannel"),
        network_agent("kube-flannel", "flannel"),
        config_map("kube-flannel", "settings"),
        namespace("kube-public"),
        managed_by(config_map("kube-public", "cluster-info"), "kubeadm"),
        cluster_role("kubeadm:get-nodes"),
        object("v1", "Node", "", "worker"),
    ]
}

#[rstest]
#[case::eks(eks())]
#[case::gke(gke())]
#[case::aks(aks())]
#[case::open_shift(open_shift())]
#[case::kubeadm(kubeadm())]
fn the_platform_is_kept(#[case] platform: Vec<Value>) {
    assert_deletes(&with_an_app(&platform).plan("cluster:"), APP);
}

#[test]
fn default_is_emptied_and_unmarked_objects_of_the_cluster_are_deleted() {
    let world = with_an_app(&[secret(NS, "notes"), cluster_role("reader")]);

    assert_deletes(&world.plan("cluster:"), &format!("{APP} Secret/notes ClusterRole/reader"));
}

#[test]
fn in_kube_system_only_installations_and_load_balancers_are_deleted() {
    let balancer = service(SYSTEM, "ingress").with(json!({"spec": {"type": "LoadBalancer"}}));
    let world = app(&[deployment(SYSTEM, "installed")]).with(&[
        namespace(NS),
        namespace(SYSTEM),
        deployment(SYSTEM, "unmarked"),
        balancer,
    ]);

    assert_deletes(&world.plan("cluster:"), "Deployment/installed Service/ingress");
}

#[test]
fn the_network_agent_is_kept_whoever_installed_it() {
    let world = app(&[network_agent(SYSTEM, "cni"), config_map(NS, "a")]).with(&[namespace(NS), namespace(SYSTEM)]);

    let plan = world.plan("cluster:");

    assert_deletes(&plan, "ConfigMap/a");
    assert_eq!(why_kept(&plan, "DaemonSet/cni"), KeepReason::Platform);
}

#[test]
fn an_external_resource_of_a_chart_that_is_kept_is_named() {
    let members = [network_agent(SYSTEM, "cni"), bucket(SYSTEM, "logs").held(HOLD)];

    let text = full_text(&with_an_app(&members.map(helm_member)).plan("cluster:"));

    assert!(text.split_once("outlive the cluster").is_some_and(|(_, rest)| rest.contains("logs")), "{text}");
}

#[test]
fn the_callers_permissions_are_kept() {
    let role = cluster_role("operators");
    let granted = binding("", "operators", &role, json!({"kind": "User", "name": "tester"}));

    assert_deletes(&with_an_app(&[role, granted]).plan("cluster:"), APP);
}

#[test]
fn a_kept_external_resource_needs_a_decision() {
    let world = with_an_app(&[bucket(NS, "logs").held(HOLD).kept()]);

    assert_eq!(only_refusal(&world.plan("cluster:")).cause, RefusalCause::KeepsExternalResources);
    assert_deletes(&world.plan("cluster: --include=kept"), &format!("{APP} Bucket/logs"));
    let plan = world.plan("cluster: --keep=bucket/logs");
    assert_deletes(&plan, APP);
    assert!(full_text(&plan).contains("outlive the cluster"), "{}", full_text(&plan));
}

#[test]
fn a_retained_disk_is_named_with_its_cloud_id() {
    let text = full_text(&with_an_app(&[bound_pvc(), disk("Retain")]).plan("cluster:"));

    let (_, outliving) = text.split_once("outlive the cluster").expect(&text);
    assert!(outliving.contains("vol-1"), "{text}");
}

#[test]
fn a_failed_read_stops_it() {
    let plan = with_an_app(&[bucket(NS, "logs")]).forbidding("Bucket").plan("cluster:");

    assert!(plan.refusals.iter().any(|refusal| matches!(refusal.cause, RefusalCause::ClusterUnreadable(_))));
    assert!(with_an_app(&[]).forbidding("Service").try_plan("cluster:").is_err());
}

#[test]
fn autoscaled_nodes_are_deleted_after_what_controllers_finalize() {
    let node = object("karpenter.sh/v1", "NodeClaim", "", "spot").held("karpenter.sh/termination");

    let plan = with_an_app(&[node, bucket(NS, "logs").held(HOLD)]).plan("cluster:");

    assert_rule("autoscaled-nodes", &plan, "Bucket/logs", "NodeClaim/spot");
}

#[test]
fn a_kept_object_keeps_every_generation_of_its_descendants() {
    let cluster = object("cluster.x-k8s.io/v1", "Cluster", NS, "prod");
    let set = object("cluster.x-k8s.io/v1", "MachineSet", NS, "workers").owned_by(&live(&cluster));
    let machine = object("cluster.x-k8s.io/v1", "Machine", NS, "worker").owned_by(&live(&set));

    let plan = with_an_app(&[cluster, set, machine]).plan("cluster: --keep=cluster/prod");

    assert_deletes(&plan, APP);
}

#[test]
fn the_load_balancer_of_a_kept_owner_needs_a_decision() {
    let gateway = object("gateway.networking.k8s.io/v1", "Gateway", NS, "edge").kept();
    let balancer = service(NS, "edge").with(json!({"spec": {"type": "LoadBalancer"}})).owned_by(&live(&gateway));
    let world = with_an_app(&[gateway, balancer]);

    assert_eq!(only_refusal(&world.plan("cluster:")).cause, RefusalCause::KeepsExternalResources);
    let plan = world.plan("cluster: --keep=gateway/edge");
    assert_deletes(&plan, APP);
    assert!(full_text(&plan).contains("outlive the cluster"), "{}", full_text(&plan));
}
