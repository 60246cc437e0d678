//! `cluster:` deletes everything but the platform.

use kube_unwind_plan::model::keep::KeepReason;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::refusal::RefusalCause;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, HOLD, RBAC, binding, bucket, config_map, deployment, namespace, network_agent, object, secret, service,
    workload,
};
use unwind_testkit::objects::{CLOUD, CLOUD_GROUP, crd, operator, pod};

use crate::order::assert_rule;
use crate::plans::{assert_deletes, full_text, only_refusal, why_kept};
use crate::records::helm_member;
use crate::records::{helm_record, helm_release};
use crate::risks::{bound_pvc, disk};
use crate::world::{NS, World, app, cluster, live};
use crate::world::{id_of, written_by};

const SYSTEM: &str = "kube-system";
const APP: &str = "Namespace/shop Deployment/web";

fn with_an_app(objects: &[Value]) -> World {
    cluster(&[namespace(NS), namespace(SYSTEM), namespace("shop"), deployment("shop", "web")]).with(objects)
}

fn cluster_role(name: &str) -> Value {
    object(RBAC, "ClusterRole", "", name)
}

fn eks() -> Vec<Value> {
    vec![
        namespace("amazon-cloudwatch"),
        written_by(workload("DaemonSet", "amazon-cloudwatch", "fluent-bit"), "eks"),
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
        written_by(config_map("kube-public", "cluster-info"), "kubeadm"),
        cluster_role("kubeadm:get-nodes"),
        object("v1", "Node", "", "worker"),
    ]
}

/// The release `app` in `default`, with one member.
fn release_of(member: &Value) -> [Value; 2] {
    [
        helm_record(1, "deployed", helm_release("deployed", &member.to_string()).to_string().as_bytes()),
        helm_member(member.clone()),
    ]
}

fn helm_chart() -> Value {
    object("helm.cattle.io/v1", "HelmChart", SYSTEM, "app")
        .held("wrangler.cattle.io/on-helm-chart-remove")
        .with(json!({"spec": {"targetNamespace": NS}}))
}

fn k3s() -> Vec<Value> {
    let own = [
        written_by(helm_chart(), "deploy@server"),
        written_by(cluster_role("local-path-provisioner-role"), "deploy@server"),
        object("k3s.cattle.io/v1", "Addon", SYSTEM, "traefik"),
        crd("k3s.cattle.io/v1", "ETCDSnapshotFile"),
    ];
    [&own[..], &release_of(&deployment(NS, "traefik"))].concat()
}

fn rke2() -> Vec<Value> {
    [&[written_by(helm_chart(), "kubectl-create")][..], &release_of(&network_agent(NS, "canal"))].concat()
}

fn k0s() -> Vec<Value> {
    let chart = object("helm.k0sproject.io/v1beta1", "Chart", SYSTEM, "k0s-addon-chart-app").held(HOLD);
    let own = [
        chart
            .labelled("k0s.k0sproject.io/stack", "helm")
            .with(json!({"spec": {"releaseName": "app", "namespace": NS}})),
        namespace("k0s-autopilot"),
        object("etcd.k0sproject.io/v1beta1", "EtcdMember", "", "one"),
        crd("autopilot.k0sproject.io/v1", "Plan"),
    ];
    [&own[..], &release_of(&deployment(NS, "extension"))].concat()
}

fn talos() -> Vec<Value> {
    let noted = |object: Value| {
        written_by(object, "talos").noted("config.k8s.io/owning-inventory", "talos-bootstrap-manifests-inventory")
    };
    vec![noted(cluster_role("system-bootstrap")), noted(secret(SYSTEM, "bootstrap-token-abcdef"))]
}

fn rancher() -> Vec<Value> {
    vec![
        namespace("cattle-system"),
        deployment("cattle-system", "cattle-cluster-agent"),
        secret("cattle-system", "cattle-credentials"),
        namespace("cattle-impersonation-system"),
        cluster_role("cattle-admin").labelled("cattle.io/creator", "norman"),
    ]
}

fn gardener() -> Vec<Value> {
    vec![
        object("storage.k8s.io/v1", "StorageClass", "", "default")
            .labelled("resources.gardener.cloud/managed-by", "gardener"),
    ]
}

fn digital_ocean() -> Vec<Value> {
    vec![
        object("storage.k8s.io/v1", "StorageClass", "", "do-block-storage")
            .labelled("doks.digitalocean.com/managed", "true"),
    ]
}

fn access_proxy() -> Vec<Value> {
    let [account, role, binding, workload] = operator("tunnel", "proxy", "");
    let role =
        role.with(json!({"rules": [{"apiGroups": [""], "resources": ["users", "groups"], "verbs": ["impersonate"]}]}));
    vec![namespace("tunnel"), account, role, binding, workload]
}

#[rstest]
#[case::k3s(k3s())]
#[case::rke2(rke2())]
#[case::k0s(k0s())]
#[case::talos(talos())]
#[case::rancher(rancher())]
#[case::gardener(gardener())]
#[case::digital_ocean(digital_ocean())]
#[case::an_access_proxy(access_proxy())]
#[case::a_static_pod(vec![namespace("edge"), pod("edge", "agent").noted("kubernetes.io/config.mirror", "1")])]
#[case::eks_auto_mode(vec![written_by(object("karpenter.sh/v1", "NodePool", "", "system"), "eks-auto-mode")])]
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

#[test]
fn the_mapping_of_users_and_nodes_is_kept_whoever_installed_it() {
    let world = app(&[config_map(SYSTEM, "aws-auth"), config_map(NS, "a")]).with(&[namespace(NS), namespace(SYSTEM)]);

    assert_deletes(&world.plan("cluster:"), "ConfigMap/a");
}

#[test]
fn the_dns_of_a_virtual_cluster_is_not_the_hosts() {
    let server = service("shop", "virtual");
    let dns = pod("shop", "coredns-x").labelled("k8s-app", "kube-dns").owned_by(&live(&server));

    assert_deletes(&with_an_app(&[server, dns]).plan("cluster:"), &format!("{APP} Service/virtual Pod/coredns-x"));
}

#[rstest]
#[case::applied(&["kubectl-client-side-apply"], "Bucket/logs")]
#[case::the_platforms(&["provisioner"], "")]
#[case::only_edited(&["provisioner", "kubectl-edit"], "")]
fn a_persons_object_is_not_the_platforms_because_its_crd_is(#[case] managers: &[&str], #[case] deleted: &str) {
    let managers: Vec<Value> = managers.iter().map(|manager| json!({"manager": manager})).collect();
    let logs = bucket("", "logs").held(HOLD).with(json!({"metadata": {"managedFields": managers}}));
    let plan = with_an_app(&[crd(CLOUD, "Bucket").labelled("addonmanager.kubernetes.io/mode", "Reconcile"), logs])
        .plan("cluster:");

    assert_deletes(&plan, &format!("{APP} {deleted}"));
    assert_eq!(plan.outliving().count(), usize::from(deleted.is_empty()));
}

#[rstest]
#[case::a_controller_that_nobody_sees(false)]
#[case::a_controller_in_the_plan(true)]
fn on_an_unknown_platform_what_is_kept_is_named(#[case] has_operator: bool) {
    let operator = if has_operator { operator("shop", "op", CLOUD_GROUP).to_vec() } else { Vec::new() };
    let plan =
        with_an_app(&[written_by(bucket(SYSTEM, "add-on").held(HOLD), "server")]).with(&operator).plan("cluster:");

    assert_eq!(plan.deletes(&id_of(&bucket(SYSTEM, "add-on"))), has_operator);
    assert_eq!(plan.outliving().count(), usize::from(!has_operator));
}

fn router() -> Value {
    service(SYSTEM, "router").with(json!({"spec": {"type": "LoadBalancer"}}))
}

#[test]
fn a_load_balancer_that_the_platform_would_create_again_is_kept_and_named() {
    let marked = router().labelled("ingresscontroller.operator.openshift.io/owning-ingresscontroller", "default");
    let plan = with_an_app(&[marked]).plan("cluster:");

    assert_deletes(&plan, APP);
    assert_eq!(plan.outliving().count(), 1);
}

#[test]
fn so_is_one_that_keeps_coming_back() {
    let mut progress = Progress::default();
    for uid in ["first", "second", "third"] {
        let plan = with_an_app(&[]).with_live(&router().with(json!({"metadata": {"uid": uid}}))).plan("cluster:");
        progress.note_planned(plan.outstanding()[&id_of(&router())].clone());
        progress.note_gone(&uid.into());
    }
    let plan = with_an_app(&[router()]).replan("cluster:", &progress).unwrap();

    assert_deletes(&plan, APP);
    assert_eq!(plan.outliving().count(), 1);
}

#[rstest]
#[case::with_all_that_it_installed("helmchart/kube-system/app", "HelmChart/app Secret/v1 Deployment/traefik")]
#[case::not_while_its_record_is_kept("app --keep=secret/v1", "")]
fn a_helm_chart_object_is_an_installer(#[case] words: &str, #[case] deleted: &str) {
    let world = app(&[helm_chart()]).with(&release_of(&deployment(NS, "traefik")));

    assert_deletes(&world.plan(words), deleted);
}
