//! Operators that show in other ways than owner references what belongs to what.

use kube_unwind_plan::external::OnDeletion;
use kube_unwind_plan::model::keep::KeepReason;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::teardown::plan::{Action, Plan};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, RBAC, binding, bucket, crd, deployment, lease, namespace, object, operator,
    secret, service,
};

use crate::order::assert_rule;
use crate::plans::{assert_deletes, deleted, only_refusal, why_kept};
use crate::world::{NS, World, app, cluster, id_of, live, written_by};

fn with_operator(namespace: &str, members: &[Value]) -> World {
    let [account, role, binding, workload] = operator(namespace, "op", CLOUD_GROUP);
    let rules = json!([{"apiGroups": [CLOUD_GROUP, ""], "resources": ["*"], "verbs": ["*"]}]);
    app(&[&[account, role.with(json!({"rules": rules})), binding, workload], members].concat())
}

fn password(manager: &str) -> Value {
    written_by(secret(NS, "password").labelled("cluster-name", "orders"), manager)
}

fn is_awaited(plan: &Plan, object: &Value) -> bool {
    plan.nodes.iter().any(|node| node.object.id == id_of(object) && matches!(node.action, Action::Await(None)))
}

#[rstest]
#[case::by_its_name(password("op"), true)]
#[case::by_a_generic_name(password("manager"), true)]
#[case::by_a_person(password("kubectl-create"), false)]
#[case::edited_by_a_person(password("op").with(json!({"metadata": {"managedFields": [{"manager": "op"}, {"manager": "kubectl-label"}]}})), true)]
#[case::by_another_program(password("vault"), false)]
#[case::for_another_resource(password("op").labelled("cluster-name", "billing"), false)]
fn what_an_operator_made_is_awaited_and_never_deleted(#[case] made: Value, #[case] is_made_for_it: bool) {
    let plan = with_operator(NS, &[bucket(NS, "orders")]).with(std::slice::from_ref(&made)).plan("app");

    assert_eq!((is_awaited(&plan, &made), plan.deletes(&id_of(&made))), (is_made_for_it, is_made_for_it));
}

#[test]
fn the_operator_outlives_it_until_it_is_named_as_left() {
    let world = with_operator(NS, &[bucket(NS, "orders")]).with(&[password("op")]);
    assert_rule("maker", &world.plan("app"), "Secret/password", "Deployment/op");

    let mut progress = Progress::default();
    progress
        .entry(&id_of(&password("op")), &live(&password("op"))["metadata"]["uid"].as_str().unwrap().into())
        .is_left = true;
    let reason = why_kept(&world.replan("app", &progress).unwrap(), "Secret/password");

    assert_eq!(reason, KeepReason::LeftByOperator(id_of(&bucket(NS, "orders"))));
}

#[test]
fn keeping_it_keeps_the_resource_whose_operator_would_delete_it() {
    let plan = with_operator(NS, &[bucket(NS, "orders")]).with(&[password("op")]).plan("app --keep=secret/password");

    assert_eq!(why_kept(&plan, "Bucket/orders"), KeepReason::NeededBy(id_of(&password("op"))));
}

#[test]
fn a_disk_that_others_mount_keeps_the_resource_too() {
    let data = written_by(object("v1", "PersistentVolumeClaim", NS, "data").labelled("cluster-name", "orders"), "op");
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let reader = deployment(NS, "reader").with(json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
    let plan = with_operator(NS, &[bucket(NS, "orders")]).with(&[data.clone(), reader]).plan("app");

    assert_eq!(why_kept(&plan, "Bucket/orders"), KeepReason::NeededBy(id_of(&data)));
}

#[rstest]
#[case::its_own(NS, 1)]
#[case::that_of_another_namespace("other", 0)]
fn a_load_balancer_beside_the_controller_is_a_risk(#[case] labelled: &str, #[case] risks: usize) {
    let class = object(CLOUD, "GatewayClass", "", "proxy");
    let proxy = service("system", "proxy").with(json!({"spec": {"type": "LoadBalancer"}})).owned_by(&live(&class));
    let proxy = written_by(proxy.labelled("gateway", "edge").labelled("gateway-namespace", labelled), "op");
    let world = with_operator("system", &[]).with(&[class, proxy, object(CLOUD, "Gateway", NS, "edge")]);

    assert_eq!(world.plan("gateway/edge").risks().count(), risks);
}

#[test]
fn the_lease_of_a_deleted_operator_is_named() {
    let rules = json!([{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": ["leader"], "verbs": ["update"]}]);
    let role = object(RBAC, "Role", "kube-system", "leader").with(json!({"rules": rules}));
    let granted =
        binding("kube-system", "leader", &role, json!({"kind": "ServiceAccount", "namespace": NS, "name": "op"}));
    let plan =
        with_operator(NS, &[role, granted]).with(&[written_by(lease("kube-system", "leader"), "op")]).plan("app");

    assert_eq!(why_kept(&plan, "Lease/leader"), KeepReason::LeftByOperator(id_of(&deployment(NS, "op"))));
}

#[rstest]
#[case::bound("orders", "Database/orders XDatabase/x Instance/db")]
#[case::bound_to_another("billing", "Database/orders")]
fn a_claim_takes_its_composite_with_it(#[case] bound_to: &str, #[case] expected: &str) {
    let claim = object(CLOUD, "Database", NS, "orders").held("finalizer.apiextensions.crossplane.io");
    let claim = claim.with(json!({"spec": {"resourceRef": {"apiVersion": CLOUD, "kind": "XDatabase", "name": "x"}}}));
    let composite = object(CLOUD, "XDatabase", "", "x")
        .with(json!({"spec": {"claimRef": {"kind": "Database", "namespace": NS, "name": bound_to}}}));
    let instance = object("rds.aws.upbound.io/v1", "Instance", "", "db").owned_by(&live(&composite));

    assert_deletes(&cluster(&[claim, composite, instance]).plan("database/orders"), expected);
}

fn subscription(name: &str) -> Value {
    object("operators.coreos.com/v1alpha1", "Subscription", NS, name)
        .with(json!({"spec": {"name": "cache"}, "status": {"installedCSV": "cache.v1"}}))
}

#[rstest]
#[case::alone(vec![], "app", true)]
#[case::beside_another(vec![subscription("renamed")], "app", false)]
#[case::with_the_other(vec![subscription("renamed")], "app subscription/renamed", true)]
fn a_subscription_has_the_operator_that_it_installed(
    #[case] others: Vec<Value>,
    #[case] targets: &str,
    #[case] is_deleted: bool,
) {
    let version = object("operators.coreos.com/v1alpha1", "ClusterServiceVersion", NS, "cache.v1");
    let world =
        app(&[subscription("cache")]).with(&[deployment(NS, "cache").owned_by(&live(&version)), version]).with(&others);

    assert_eq!(deleted(&world.plan(targets)).contains("Deployment/cache"), is_deleted);
}

#[test]
fn a_definition_is_needed_by_the_objects_of_its_kind() {
    let definition = object("kro.run/v1", "Definition", "", "buckets");
    let kind = crd(CLOUD, "Bucket").labelled("definition-id", live(&definition)["metadata"]["uid"].as_str().unwrap());
    let world = cluster(&[definition, kind, bucket(NS, "logs").held(CLEAN_UP)]);

    assert_eq!(only_refusal(&world.plan("definition/buckets")).cause.code(), "loses-definition");
    assert_rule("instances", &world.plan("definition/buckets bucket/logs"), "Bucket/logs", "Definition/buckets");
}

fn ack(name: &str) -> Value {
    object("s3.services.k8s.aws/v1", "Bucket", NS, name)
        .held(CLEAN_UP)
        .with(json!({"status": {"ackResourceMetadata": {"arn": "arn:logs"}}}))
}

fn azure() -> Value {
    object("resources.azure.com/v1", "ResourceGroup", NS, "group")
        .held(CLEAN_UP)
        .with(json!({"status": {"id": "/groups/a"}}))
}

const ACK_POLICY: &str = "services.k8s.aws/deletion-policy";
const AZURE_POLICY: &str = "serviceoperator.azure.com/reconcile-policy";

fn retaining() -> Value {
    namespace(NS).noted(&format!("s3.{ACK_POLICY}"), "retain")
}

fn balanced(name: &str) -> Value {
    let status = json!({"loadBalancer": {"ingress": [{"hostname": "one.elb"}]}});
    object("networking.k8s.io/v1", "Ingress", NS, name)
        .held("group.ingress.k8s.aws/one")
        .with(json!({"status": status}))
}

fn external_dns(policy: &str) -> Value {
    deployment("dns", "dns")
        .pods(json!({"containers": [{"image": "external-dns:1", "args": [format!("--policy={policy}")]}]}))
}

fn published() -> Value {
    service(NS, "web").noted("external-dns.kubernetes.io/hostname", "web.example.test")
}

#[rstest]
#[case::ack(ack("a"), vec![], Some(OnDeletion::Destroyed))]
#[case::ack_read_only(ack("a").noted("services.k8s.aws/read-only", "true"), vec![], Some(OnDeletion::Outlives))]
#[case::ack_beside_a_reader(ack("a"), vec![ack("b").noted("services.k8s.aws/read-only", "true")], Some(OnDeletion::Destroyed))]
#[case::ack_by_namespace(ack("a"), vec![retaining()], Some(OnDeletion::Outlives))]
#[case::ack_own_policy_wins(ack("a").noted(ACK_POLICY, "delete"), vec![retaining()], Some(OnDeletion::Destroyed))]
#[case::azure(azure(), vec![], Some(OnDeletion::Destroyed))]
#[case::azure_detached(azure().noted(AZURE_POLICY, "detach-on-delete"), vec![], Some(OnDeletion::Outlives))]
#[case::azure_by_namespace(azure(), vec![namespace(NS).noted(AZURE_POLICY, "skip")], Some(OnDeletion::Outlives))]
#[case::artifacts(object("argoproj.io/v1", "Workflow", NS, "w").held("workflows.argoproj.io/artifact-gc"), vec![], Some(OnDeletion::Destroyed))]
#[case::a_karpenter_node(object("v1", "Node", "", "n").held("karpenter.sh/termination"), vec![], Some(OnDeletion::Destroyed))]
#[case::a_setting(object("core.cnrm.cloud.google.com/v1", "ConfigConnectorContext", NS, "c").held(CLEAN_UP), vec![], None)]
#[case::the_last_of_a_group(balanced("a"), vec![], Some(OnDeletion::Destroyed))]
#[case::one_of_a_group(balanced("a"), vec![balanced("b")], None)]
#[case::a_synced_record(published(), vec![external_dns("sync")], Some(OnDeletion::MayBeDestroyed))]
#[case::an_upserted_record(published(), vec![external_dns("upsert-only")], Some(OnDeletion::Outlives))]
fn what_becomes_of_the_external_resource(
    #[case] member: Value,
    #[case] others: Vec<Value>,
    #[case] expected: Option<OnDeletion>,
) {
    let stakes = app(&[member]).with(&others).plan("app").stakes;

    assert_eq!(stakes.iter().map(|stake| stake.footprint.on_deletion).collect::<Vec<_>>(), Vec::from_iter(expected));
}

#[rstest]
#[case::annotated(bucket(NS, "a").held(CLEAN_UP).noted("crossplane.io/paused", "true"), true)]
#[case::without_a_finalizer(bucket(NS, "a").noted("crossplane.io/paused", "true"), false)]
#[case::no_policies(object("s3.aws.upbound.io/v1", "Bucket", "", "a").held(CLEAN_UP).with(json!({"spec": {"managementPolicies": []}})), true)]
#[case::a_cluster(object("cluster.x-k8s.io/v1", "Cluster", NS, "a").held(CLEAN_UP).with(json!({"spec": {"paused": true}})), true)]
fn what_is_paused_is_refused_before_it_hangs(#[case] member: Value, #[case] is_refused: bool) {
    let plan = app(&[member]).plan("app");

    assert_eq!(
        plan.refusals.iter().map(|refusal| refusal.cause.code()).collect::<Vec<_>>(),
        Vec::from_iter(is_refused.then_some("paused"))
    );
}

#[test]
fn settings_outlive_the_finalizers_that_need_them() {
    let plan = app(&[ack("a"), object("services.k8s.aws/v1", "IAMRoleSelector", "", "other-account")]).plan("app");

    assert_rule("settings", &plan, "Bucket/a", "IAMRoleSelector/other-account");
}

#[rstest]
fn only_a_continued_emptying_waits_for_a_poll_on_behalf_of_an_earlier_run(#[values(false, true)] is_continued: bool) {
    let mut progress = Progress::default();
    progress.stored_in.extend(is_continued.then(|| id_of(&secret(NS, "journal"))));
    let world = cluster(&[external_dns("sync").with(json!({"metadata": {"namespace": "kube-system"}}))]);

    let plan = world.replan("cluster:test", &progress).unwrap();

    assert_eq!(plan.earlier_poll.is_some(), is_continued);
}
