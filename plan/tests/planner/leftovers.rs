//! `leftovers` reports on evidence that something is gone, and on nothing else.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube_unwind_plan::inspect::leftovers::{self, Report};
use kube_unwind_plan::k8s::identity::{ObjectRef, Within};
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::target::Target;
use kube_unwind_plan::render::leftovers::WordedReport;
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::store::{journal, record};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, RBAC, api_service, binding, bucket, claim, config_map, crd, deployment, job,
    lease, namespace, network_agent, object, operator, pod, secret, service, stateful_set, volume, webhook, workload,
};

use crate::plans::{label_of, set};
use crate::records::{self, argo_application, helm_record, helm_revision, kustomization, vela_application};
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
    with_manager(object, manager, json!({"f:spec": {"f:accessModes": {}}}))
}

fn with_manager(object: Value, manager: &str, fields: Value) -> Value {
    let mut entries = object["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
    entries.push(json!({"manager": manager, "fieldsV1": fields}));
    object.with(json!({"metadata": {"managedFields": entries}}))
}

fn helm_member(member: Value) -> Value {
    written_by(records::helm_member(member), "helm")
}

fn flux_member(member: &Value) -> Value {
    written_by(records::flux_member(member), "kustomize-controller")
}

fn scaled_to_zero(workload: Value) -> Value {
    workload.with(json!({"spec": {"replicas": 0}}))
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
    argo_marked(config_map(NS, "a"))
}

fn argo_marked(member: Value) -> Value {
    member.noted("argocd.argoproj.io/tracking-id", "old:/ConfigMap:default/a")
}

fn mounting(workload: Value, volume: Value) -> Value {
    workload.pods(json!({"volumes": [volume]}))
}

#[rstest]
#[case::helm(records::helm_member, "helm")]
#[case::flux(|member| records::flux_member(&member), "kustomize-controller")]
#[case::vela(records::vela_member, "kubevela")]
#[case::argo(argo_marked, "argocd-controller")]
#[case::kapp(|member: Value| member.labelled("kapp.k14s.io/app", "17"), "kapp")]
#[case::kpt(|member: Value| member.noted("config.k8s.io/owning-inventory", "17"), "kubectl")]
#[case::apply_set(|member: Value| member.labelled("applyset.kubernetes.io/part-of", "applyset-17-v1"), "kubectl")]
#[case::timoni(|member: Value| member.labelled("instance.timoni.sh/namespace", NS).labelled("instance.timoni.sh/name", "old"), "timoni")]
#[case::unwind(|member: Value| member.noted("unwind.dev/release", "default/old"), "unwind/default/old")]
fn a_missing_record_is_evidence_by_one_rule(#[case] mark: fn(Value) -> Value, #[case] manager: &str) {
    let found_among = |objects: &[Value]| {
        let installers = cluster(&[namespace(NS), argo_application(json!([]))]);
        found(&installers.serving(&kustomization(&[])).serving(&vela_application(json!({}))[0]).with(objects))
    };
    let member = |object| written_by(mark(object), manager);
    let left = || member(config_map(NS, "a"));
    let finalizer = json!({"f:metadata": {"f:finalizers": {format!("v:\"{CLEAN_UP}\""): {}}}});

    assert_eq!(found_among(&[left()]), set("ConfigMap/a"));
    assert_eq!(found_among(&[with_manager(left().held(CLEAN_UP), "operator", finalizer)]), set("ConfigMap/a"));
    assert_eq!(found_among(&[left(), terminating(member(deployment(NS, "web")))]), set("ConfigMap/a"));

    assert_eq!(found_among(&[left(), member(deployment("shop", "web"))]), set(""), "it still runs");
    assert_eq!(found_among(&[written_by(mark(config_map(NS, "a")), "talos")]), set(""), "another wrote it");
    assert_eq!(found_among(&[written_by(left(), "deployer")]), set(""), "another manages it");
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
#[case::a_hook(vec![hook()], "ConfigMap/a")]
#[case::a_hook_beside_a_recorded_release(vec![hook(), helm_revision(1, "deployed", "other"), helm_member(deployment(NS, "web"))], "ConfigMap/a")]
#[case::a_job_without_pods(vec![helm_member(job(NS, "done"))], "Job/done")]
#[case::a_bound_pvc(vec![written_by(helm_member(claim(NS, "a")), "kube-controller-manager")], "PersistentVolumeClaim/a")]
#[case::an_injected_webhook(vec![written_by(helm_member(webhook("check", NS, "absent", "CREATE")), "cainjector")], "ValidatingWebhookConfiguration/check")]
#[case::a_namesake_is_named(vec![helm_member(secret(NS, "a")), bucket("shop", "logs").with(json!({"spec": {"secretName": "a"}}))], "Secret/a")]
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
#[case::named_from_another_namespace(vec![helm_member(secret(NS, "a")), bucket("shop", "logs").with(json!({"spec": {"secretRef": {"namespace": NS, "name": "a"}}}))])]
#[case::named_with_a_slash(vec![helm_member(secret(NS, "a")), bucket("shop", "logs").with(json!({"spec": {"secret": "default/a"}}))])]
#[case::a_hook_of_a_rendered_chart(vec![written_by(secret(NS, "a"), "pulumi-kubernetes-0a1b2c3d").noted("helm.sh/hook", "pre-install")])]
#[case::a_hook_that_was_taken_over(vec![written_by(hook(), "Terraform")])]
#[case::a_hook_that_runs(vec![written_by(pod(NS, "a"), "helm").noted("helm.sh/hook", "post-install")])]
#[case::a_running_release_in_a_database(vec![hook(), chart_crd(), helm_member(deployment(NS, "web"))])]
#[case::asleep(vec![written_by(helm_member(scaled_to_zero(deployment(NS, "web"))), "keda"), helm_member(secret(NS, "a"))])]
#[case::an_operator_runs_it(vec![helm_member(bucket(NS, "db")), pod(NS, "db").owned_by(&live(&bucket(NS, "db"))), helm_member(secret(NS, "a"))])]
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
#[case::an_argo_cd_elsewhere(cluster(&[written_by(argo_member(), "argocd-controller")]))]
#[case::a_flux_elsewhere(cluster(&[flux_member(&config_map(NS, "a")), namespace(NS)]))]
#[case::a_second_flux_elsewhere(cluster(&[flux_member(&config_map("shop", "a"))]).serving(&kustomization(&[])))]
fn what_cannot_be_known_is_named_and_not_reported(#[case] world: World) {
    assert_eq!(found(&world), set(""));
    assert!(worded(&world).to_text(false, 100).contains("Not checked"));
}

#[test]
fn a_saved_plan_leaves_out_what_a_leftover_outside_it_needs() {
    let user = object("v1", "ServiceAccount", NS, "user").with(json!({"secrets": [{"name": "keys"}]})).kept();
    let members = [user, secret(NS, "keys"), secret(NS, "unused")];

    let world = cluster(&members.map(|member| written_by(records::helm_member(member), "helm")));

    assert_eq!(planned(&world), set("Secret/unused"));
}

fn planned(world: &World) -> BTreeSet<String> {
    let saved = leftovers::request_for(&report(world), request("app --include=all").options);
    let [Target::Manifests { objects, .. }] = &saved.targets[..] else { panic!("{:?}", saved.targets) };
    objects.iter().map(|member| label_of(&member.id)).collect()
}

#[rstest]
#[case::workloads(|world: World| world.with(&[deployment(NS, "web")]).forbidding("Deployment"), "")]
#[case::custom_resources(|world: World| world.forbidding("Bucket"), "")]
#[case::a_group(|world: World| world.with_group_down("gateway.test"), "Role/b")]
#[case::bindings(|world: World| world.serving(&object(RBAC, "RoleBinding", NS, "any")).forbidding("RoleBinding"), "Secret/a")]
#[case::no_user(|world: World| world.serving(&lease(NS, "any")).forbidding("Lease"), "Role/b Secret/a")]
fn what_may_have_an_unread_user_gets_no_command_and_no_plan(#[case] gap: fn(World) -> World, #[case] safe: &str) {
    let world = gap(cluster(&[helm_member(secret(NS, "a")), helm_member(object(RBAC, "Role", NS, "b"))]));

    assert_eq!(found(&world), set("Role/b Secret/a"));
    assert_eq!(planned(&world), set(safe));
    let text = worded(&world).to_text(true, 100);
    assert_eq!(text.contains("secret/default/a"), safe.contains("Secret/a"), "{text}");
    assert_eq!(text.contains("/default/b"), safe.contains("Role/b"), "{text}");
}

#[test]
fn a_search_of_one_namespace_sees_what_runs_in_the_others() {
    let count = |world: World| {
        world.ask(|view| leftovers::find(view, Within::Namespace(NS), &Rules::default(), now())).unwrap().suspects.len()
    };
    let left = cluster(&[helm_member(secret(NS, "a"))]);

    assert_eq!(count(left.clone()), 1);
    assert_eq!(count(left.with(&[helm_member(deployment("shop", "web"))])), 0);
}

/// The cluster once a teardown has saved its journal, and the lock of that journal.
fn with_journal(world: World, words: &str) -> (World, ObjectRef) {
    let keys = request(words).keys();
    let head = journal::head_in(NS, &keys);
    let stored = journal::encode(&world.plan(words).learned.journal, &head, &keys);
    let secrets: Vec<Value> = stored.into_iter().map(|secret| secret.body).collect();
    (world.with(&secrets), journal::lock_of(&head))
}

fn renewed(lock: &ObjectRef, time: &str) -> Value {
    lease(lock.ns(), &lock.name).with(json!({"spec": {"renewTime": time, "leaseDurationSeconds": 10}}))
}

fn codes(world: &World) -> Vec<&'static str> {
    report(world).suspects.iter().map(|suspect| suspect.cause.code()).collect()
}

#[test]
fn a_teardown_that_holds_its_lock_has_left_nothing() {
    let waiting = terminating(bucket("media", "logs").held(CLEAN_UP));
    let (world, lock) = with_journal(cluster(&[namespace("media"), waiting]), "namespace/media");
    let stopped = ["unfinished-teardown", "finalizer-without-controller"];

    assert_eq!(codes(&world), stopped);
    assert_eq!(codes(&world.clone().with(&[renewed(&lock, "2026-02-28T23:00:00Z")])), stopped);
    assert_eq!(codes(&world.with(&[renewed(&lock, "2026-02-28T23:59:58Z")])), [""; 0]);
}

#[test]
fn a_teardown_of_a_release_holds_the_lock_of_the_release() {
    let (world, _) = with_journal(app(&[config_map(NS, "a")]), "app");
    let lock = renewed(&record::lock_of(&ReleaseId::new(NS, "app")), "2026-02-28T23:59:58Z");

    assert_eq!(codes(&world).len(), 1);
    assert_eq!(codes(&world.clone().with(std::slice::from_ref(&lock))), [""; 0]);
    assert_eq!(codes(&world.with(&[lock]).forbidding("Lease")), [""; 0]);
}

#[rstest]
#[case::a_namespace(namespace("media"), "namespace/media")]
#[case::a_helm_release(helm_revision(1, "deployed", "a"), "helm:default/app")]
fn a_journal_does_not_speak_for_a_new_target_of_the_same_name(#[case] target: Value, #[case] words: &str) {
    let (world, _) = with_journal(cluster(std::slice::from_ref(&target)), words);
    let again = world.clone().with_live(&target.with(json!({"metadata": {"uid": "new"}})));

    assert!(worded(&world).to_text(true, 100).contains(words));
    assert_eq!(codes(&again), ["stale-journal"]);
    assert!(!worded(&again).to_text(true, 100).contains(words));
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
        helm_member(scaled_to_zero(stateful_set(NS, "cache"))),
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

#[rstest]
#[case::its_program_is_gone("2026-02-28T23:00:00Z", "other", true)]
#[case::it_is_renewed("2026-02-28T23:59:58Z", "other", false)]
#[case::its_workload_exists("2026-02-28T23:00:00Z", "issuer", false)]
fn the_lease_of_a_leader(#[case] time: &str, #[case] workload: &str, #[case] is_found: bool) {
    let spec = json!({"holderIdentity": "issuer-5d8-x7k", "renewTime": time, "leaseDurationSeconds": 60});
    let leader = written_by(lease("kube-system", "leader").with(json!({"spec": spec})), "controller");

    assert_eq!(codes(&cluster(&[leader, deployment(NS, workload)])), Vec::from_iter(is_found.then_some("leader-gone")));
}
