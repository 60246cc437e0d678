//! `leftovers` reports on evidence that something is gone, and on nothing else.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube_unwind_plan::inspect::leftovers::{self, Report};
use kube_unwind_plan::k8s::identity::Within;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::target::Target;
use kube_unwind_plan::render::leftovers::WordedReport;
use kube_unwind_plan::render::wording::Wording;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, RBAC, api_service, binding, bucket, claim, config_map, crd, deployment,
    namespace, network_agent, object, operator, secret, service, stateful_set, volume, webhook, workload,
};

use crate::plans::{label_of, set};
use crate::records::{
    argo_application, flux_member, helm_member, helm_record, helm_revision, kustomization, vela_member,
};
use crate::world::{NS, World, app, cluster, live, request, terminating};

const BUCKETS: &str = "CustomResourceDefinition/buckets.cloud.unwind.test";

fn now() -> Timestamp {
    "2026-03-01T00:00:00Z".parse().unwrap()
}

fn report(world: &World) -> Report {
    let world = world.clone().serving(&bucket(NS, "any"));
    world.ask(|view| leftovers::find(view, Within::Cluster, &Rules::default(), now())).unwrap()
}

fn found(world: &World) -> BTreeSet<String> {
    report(world).suspects.iter().map(|suspect| label_of(&suspect.object.id)).collect()
}

fn worded(world: &World) -> WordedReport {
    let report = report(world);
    WordedReport::new(&report, &report.leftovers(), now(), &Wording::default())
}

fn written_by(object: Value, manager: &str) -> Value {
    let fields = json!({"f:spec": {"f:accessModes": {}}});
    object.with(json!({"metadata": {"managedFields": [{"manager": manager, "fieldsV1": fields}]}}))
}

fn template_pvc() -> Value {
    written_by(claim(NS, "data-db-0"), "kube-controller-manager")
}

fn chart_crd() -> Value {
    written_by(crd(CLOUD, "Bucket"), "helm")
}

fn hook() -> Value {
    written_by(config_map(NS, "a"), "helm").noted("helm.sh/hook", "pre-install")
}

fn released_volume() -> Value {
    volume("pv", &claim(NS, "data"), "Retain").with(json!({"spec": {"claimRef": {"uid": "old"}}}))
}

fn grant(subject: Value) -> Value {
    binding("", "reader", &object(RBAC, "ClusterRole", "", "view"), subject)
}

fn service_account_subject() -> Value {
    json!({"kind": "ServiceAccount", "namespace": NS, "name": "old"})
}

fn argo_member() -> Value {
    config_map(NS, "a").noted("argocd.argoproj.io/tracking-id", "old:/ConfigMap:default/a")
}

fn mounting(workload: Value, volume: Value) -> Value {
    workload.pods(json!({"volumes": [volume]}))
}

#[rstest]
#[case::helm(helm_member(config_map(NS, "a")))]
#[case::flux(flux_member(&config_map(NS, "a")))]
#[case::vela(vela_member(config_map(NS, "a")))]
#[case::argo(argo_member())]
#[case::kapp(config_map(NS, "a").labelled("kapp.k14s.io/app", "17"))]
#[case::kpt(config_map(NS, "a").noted("config.k8s.io/owning-inventory", "17"))]
#[case::apply_set(config_map(NS, "a").labelled("applyset.kubernetes.io/part-of", "applyset-17-v1"))]
#[case::timoni(config_map(NS, "a").labelled("instance.timoni.sh/namespace", NS).labelled("instance.timoni.sh/name", "old"))]
#[case::unwind(config_map(NS, "a").noted("unwind.dev/release", "default/old"))]
#[case::a_hook(hook())]
fn a_mark_without_its_installation(#[case] member: Value) {
    assert_eq!(found(&cluster(&[member, argo_application(json!([]))])), set("ConfigMap/a"));
}

#[rstest]
#[case::a_crd(vec![chart_crd()], BUCKETS)]
#[case::a_webhook(vec![webhook("check", NS, "absent", "CREATE")], "ValidatingWebhookConfiguration/check")]
#[case::an_api_service(vec![api_service("m.test", NS, "absent")], "APIService/v1.m.test")]
#[case::a_pvc(vec![template_pvc()], "PersistentVolumeClaim/data-db-0")]
#[case::a_volume(vec![released_volume()], "PersistentVolume/pv")]
#[case::a_held_volume(vec![released_volume().noted("unwind.dev/held", "true")], "PersistentVolume/pv")]
#[case::a_binding(vec![grant(service_account_subject())], "ClusterRoleBinding/reader")]
#[case::a_finalizer(vec![terminating(bucket(NS, "logs").held(CLEAN_UP))], "Bucket/logs")]
#[case::kept_history(vec![helm_revision(1, "uninstalled", "other"), helm_member(secret(NS, "a"))], "Secret/a")]
fn something_is_gone(#[case] objects: Vec<Value>, #[case] expected: &str) {
    assert_eq!(found(&cluster(&objects)), set(expected));
}

#[rstest]
#[case::nothing_refers_to_them(vec![secret(NS, "tls"), config_map(NS, "dashboard"), config_map("kube-system", "aws-auth"), claim(NS, "data-0"), service(NS, "idle")])]
#[case::a_live_release(vec![helm_revision(1, "deployed", "other"), helm_member(config_map(NS, "a"))])]
#[case::an_install_under_way(vec![helm_revision(1, "pending-install", "other"), helm_member(webhook("check", NS, "absent", "CREATE"))])]
#[case::a_live_kustomization(vec![kustomization(&[]), flux_member(&config_map(NS, "a"))])]
#[case::adopted_by_flux(vec![kustomization(&[]), flux_member(&helm_member(config_map(NS, "a")))])]
#[case::mounted_by_an_idle_workload(vec![helm_member(config_map(NS, "a")), mounting(deployment(NS, "web").with(json!({"spec": {"replicas": 0}})), json!({"projected": {"sources": [{"configMap": {"name": "a"}}]}}))])]
#[case::a_pull_secret(vec![helm_member(secret(NS, "a")), deployment(NS, "web").pods(json!({"imagePullSecrets": [{"name": "a"}]}))])]
#[case::a_stateful_set_at_zero(vec![template_pvc(), stateful_set(NS, "db").with(json!({"spec": {"replicas": 0}}))])]
#[case::a_marked_pvc_of_a_live_stateful_set(vec![helm_member(template_pvc()), stateful_set(NS, "db")])]
#[case::named_by_a_custom_resource(vec![helm_member(secret(NS, "a")), bucket(NS, "logs").with(json!({"spec": {"credentialName": "a"}}))])]
#[case::a_default_class(vec![helm_member(object("storage.k8s.io/v1", "StorageClass", "", "fast")).noted("storageclass.kubernetes.io/is-default-class", "true")])]
#[case::a_reused_pvc(vec![template_pvc(), mounting(workload("DaemonSet", NS, "new"), json!({"persistentVolumeClaim": {"claimName": "data-db-0"}}))])]
#[case::a_reserved_volume(vec![volume("pv", &claim(NS, "future"), "Retain")])]
#[case::a_served_crd([&[chart_crd(), bucket(NS, "logs").held(CLEAN_UP)][..], &operator(NS, "op", CLOUD_GROUP)].concat())]
#[case::a_crd_that_only_holds_data(vec![crd(CLOUD, "Bucket"), bucket(NS, "logs")])]
#[case::a_webhook_without_pods(vec![webhook("check", NS, "hook", "CREATE"), service(NS, "hook")])]
#[case::a_binding_for_a_person(vec![grant(json!({"kind": "User", "name": "ana"}))])]
#[case::a_namespace_in_use(vec![helm_member(namespace("shop")), secret("shop", "a")])]
#[case::the_network_agent(vec![helm_member(network_agent(NS, "cni")), helm_member(secret(NS, "a"))])]
#[case::an_add_on(vec![helm_member(config_map(NS, "a")).labelled("kubernetes.azure.com/managedby", "aks")])]
fn these_are_not_leftovers(#[case] objects: Vec<Value>) {
    let world = cluster(&objects);

    assert_eq!(found(&world), set(""));
    assert_eq!(worded(&world).to_text(false, 100), "No leftovers were found.");
}

#[test]
fn a_release_of_ours_is_not_reported() {
    assert_eq!(found(&app(&[chart_crd(), webhook("check", NS, "absent", "CREATE")])), set(""));
}

#[rstest]
#[case::forbidden_records(cluster(&[helm_member(config_map(NS, "a"))]).forbidding("Secret"))]
#[case::a_damaged_record(cluster(&[helm_record(1, "deployed", b"damaged"), chart_crd(), hook()]))]
#[case::forbidden_bindings(cluster(&[chart_crd(), grant(json!({"kind": "User", "name": "ana"}))]).forbidding("ClusterRoleBinding"))]
#[case::forbidden_services(cluster(&[webhook("check", NS, "absent", "CREATE")]).forbidding("Service"))]
#[case::an_argo_cd_elsewhere(cluster(&[argo_member()]))]
fn what_cannot_be_known_is_named_and_not_reported(#[case] world: World) {
    assert_eq!(found(&world), set(""));
    assert!(worded(&world).to_text(false, 100).contains("Not checked"));
}

fn remains() -> World {
    let old = json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}});
    let objects = [
        helm_member(config_map(NS, "plain")),
        helm_member(config_map(NS, "kept").noted("helm.sh/resource-policy", "keep")),
        helm_member(webhook("check", NS, "absent", "CREATE")),
        chart_crd(),
        template_pvc(),
        released_volume(),
        helm_member(stateful_set(NS, "cache")),
        claim(NS, "data-cache-0").owned_by(&live(&stateful_set(NS, "cache"))),
    ];
    cluster(&objects.map(|object| object.with(old.clone())))
}

#[rstest]
#[case("app", "")]
#[case("app --include=kept", "ConfigMap/kept")]
#[case("app --include=volumes", "PersistentVolume/pv PersistentVolumeClaim/data-db-0 StatefulSet/cache")]
#[case("app --include=crds", BUCKETS)]
fn a_saved_plan_has_data_crds_and_kept_objects_only_if_asked(#[case] words: &str, #[case] more: &str) {
    let saved = leftovers::request_for(&report(&remains()), request(words).options);

    let [Target::Manifests { objects, .. }] = &saved.targets[..] else { panic!("{:?}", saved.targets) };
    let named: BTreeSet<String> = objects.iter().map(|member| label_of(&member.id)).collect();
    assert_eq!(named, set(&format!("ConfigMap/plain ValidatingWebhookConfiguration/check {more}")));
}

#[test]
fn as_text_and_as_markdown() {
    let worded = worded(&remains());

    insta::assert_snapshot!(format!("{}\n\n{}", worded.to_text(false, 100), worded.to_markdown(false)));
}
