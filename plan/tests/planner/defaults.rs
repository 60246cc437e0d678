//! Nothing is lost that the user did not ask to lose, and nothing is refused that loses nothing.

use std::slice;

use kube_unwind_plan::k8s::propagation::Propagation;
use kube_unwind_plan::model::keep::KeepReason;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::snapshot::read::Verb;
use kube_unwind_plan::teardown::plan::{Action, Plan};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::flux;
use unwind_testkit::objects::{
    Build, CLOUD, HOLD, RBAC, bucket, claim, config_map, crd, deployment, job, namespace, object, pod, secret, service,
    stateful_set,
};

use crate::plans::{assert_deletes, deleted, full_text, set, why_kept};
use crate::records::{flux_member, helm_member, helm_record, helm_with_hooks, kapp_record, kustomization};
use crate::risks::{bound_pvc, content, disk, snapshot};
use crate::world::{NS, World, app, cluster, id_of, live, prune};

fn refusals(plan: &Plan) -> Vec<&'static str> {
    plan.refusals.iter().map(|refusal| refusal.cause.code()).collect()
}

fn pruning(world: &World, pruned: &[Value], input: &[Value], flags: &str) -> Plan {
    world.propose(&prune(pruned, input, flags), &Progress::default()).unwrap().into_plan()
}

#[rstest]
#[case::a_disk(bound_pvc(), "", true)]
#[case::a_snapshot(snapshot(), "", true)]
#[case::a_disk_with_consent(bound_pvc(), "--destroy-data", false)]
#[case::a_held_disk(bound_pvc(), "--hold-volumes", false)]
#[case::a_kept_disk(bound_pvc(), "--keep=persistentvolumeclaim/data", false)]
#[case::a_pvc_with_no_disk(claim(NS, "unbound"), "", false)]
#[case::a_load_balancer(service(NS, "web").with(json!({"spec": {"type": "LoadBalancer"}})), "", false)]
#[case::a_mere_finalizer(bucket(NS, "logs").held(HOLD), "", false)]
fn a_prune_needs_consent_to_destroy_data(#[case] member: Value, #[case] flags: &str, #[case] needs_consent: bool) {
    let members = [member];
    let plan = pruning(&app(&members).with(&[disk("Delete"), content("Delete")]), &members, &[], flags);

    assert_eq!((refusals(&plan), plan.data_loss.is_some()), (vec![], needs_consent));
}

#[test]
fn a_prune_never_deletes_what_is_in_the_input() {
    let members = [namespace("shop"), secret("shop", "keys")];

    let plan = pruning(&app(&members), &members[..1], &members[1..], "--include=all");

    assert_deletes(&plan, "");
}

#[rstest]
#[case::protect("app --protect-data", "PersistentVolumeClaim", Some("may-hide-data"))]
#[case::hold("app --hold-volumes", "PersistentVolumeClaim", Some("cannot-hold"))]
#[case::keep("app --keep=persistentvolumeclaim", "PersistentVolumeClaim", Some("may-hide-data"))]
#[case::keep_a_volume(
    "persistentvolumeclaim/data --keep=persistentvolume/pv",
    "PersistentVolume",
    Some("may-hide-data")
)]
#[case::backup_of_a_namespace("namespace/shop --backup", "Bucket", Some("may-hide-data"))]
#[case::no_promise("app", "PersistentVolumeClaim", None)]
#[case::protect_beside_an_unrelated_kind("app --protect-data", "Bucket", None)]
#[case::hold_without_pods("app --hold-volumes", "Pod", None)]
#[case::keep_another_kind("app --keep=configmap", "Bucket", None)]
#[case::backup_beside_an_unrelated_kind("app --backup", "Bucket", None)]
#[case::backup_without_pods("namespace/shop --backup", "Pod", None)]
fn a_promise_needs_the_reads_that_it_depends_on(
    #[case] words: &str,
    #[case] kind: &'static str,
    #[case] code: Option<&str>,
) {
    let others = [namespace("shop"), bucket("shop", "logs"), pod("shop", "p"), bound_pvc(), disk("Delete")];
    let world = app(&[stateful_set(NS, "db")]).with(&others).forbidding(kind);

    assert_eq!(refusals(&world.plan(words)), Vec::from_iter(code));
}

#[rstest]
#[case::pods_are_hidden("Pod", "app", Propagation::Foreground)]
#[case::replica_sets_are_hidden("ReplicaSet", "app", Propagation::Foreground)]
#[case::the_user_has_chosen("Pod", "app --cascade=background", Propagation::Background)]
#[case::something_else_is_hidden("Service", "app", Propagation::Background)]
fn pods_that_cannot_be_listed_are_awaited_in_the_foreground(
    #[case] kind: &'static str,
    #[case] words: &str,
    #[case] expected: Propagation,
) {
    let world = app(&[deployment(NS, "web")]).serving(&pod(NS, "p")).serving(&object("apps/v1", "ReplicaSet", NS, "r"));

    let plan = world.forbidding(kind).plan(words);

    assert_eq!(plan.nodes[0].propagation, expected);
    assert_eq!(full_text(&plan).contains("cannot be listed"), kind != "Service");
}

fn reader() -> Value {
    object(RBAC, "ClusterRole", "", "reader")
}

#[rstest]
#[case::by_flag(namespace("vault"), "cluster: --keep=namespace/vault")]
#[case::by_our_marker(namespace("vault").kept(), "cluster:")]
#[case::by_helms_marker(namespace("vault").noted("helm.sh/resource-policy", "keep"), "cluster:")]
fn a_kept_namespace_keeps_its_contents_and_installations_in_a_cluster(#[case] vault: Value, #[case] words: &str) {
    let world = cluster(&[vault, secret("vault", "keys"), config_map(NS, "a")])
        .release(ReleaseId::new("vault", "vault"), &[config_map("vault", "settings"), reader()]);

    let plan = world.plan(words);

    assert_deletes(&plan, "ConfigMap/a");
    assert_eq!(plan.releases.deleted, []);
}

#[rstest]
#[case::by_flag(namespace("vault"), "app --keep=namespace/vault", "ConfigMap/a")]
#[case::by_our_marker(namespace("vault").kept(), "app", "ConfigMap/a")]
#[case::only_the_namespace(namespace("vault"), "app --keep=namespace/vault --include=kept", "ConfigMap/a Secret/keys")]
#[case::as_helm_would(namespace("vault").noted("helm.sh/resource-policy", "keep"), "app", "ConfigMap/a Secret/keys")]
fn a_kept_namespace_keeps_the_members_in_it(#[case] vault: Value, #[case] words: &str, #[case] labels: &str) {
    assert_deletes(&app(&[vault, secret("vault", "keys"), config_map(NS, "a")]).plan(words), labels);
}

#[test]
fn a_selected_namespace_that_is_kept_keeps_its_releases() {
    let world = cluster(&[namespace("pr-1"), namespace("pr-2")]).release(ReleaseId::new("pr-2", "shop"), &[reader()]);

    assert_deletes(
        &world.plan("namespace/pr-1 namespace/pr-2 -l --include=releases --keep=namespace/pr-2"),
        "Namespace/pr-1",
    );
}

#[test]
fn a_keep_that_protects_only_contents_is_not_called_unused() {
    let plan = app(&[secret("vault", "keys")]).with(&[namespace("vault")]).plan("app --keep=namespace/vault");

    assert_eq!((deleted(&plan), plan.warnings), (set(""), Vec::new()));
}

#[test]
fn a_release_in_a_kept_namespace_is_not_reported_as_deleted() {
    assert_eq!(refusals(&app(&[config_map(NS, "a")]).plan("app --keep=namespace/default")), ["in-kept-namespace"]);
}

#[test]
fn a_kept_owner_keeps_its_children() {
    let owner = config_map(NS, "cluster").kept();
    let child = bucket(NS, "logs").owned_by(&live(&owner));

    let plan = app(&[owner, crd(CLOUD, "Bucket")]).with(&[child]).plan("app --include=all");

    assert_deletes(&plan, "");
}

#[test]
fn a_kept_installer_keeps_its_members() {
    let member = flux_member(&secret(NS, "keys"));
    let world = cluster(&[kustomization(slice::from_ref(&member)), member, config_map(NS, "a")]);

    assert_deletes(&world.plan("cluster: --keep=kustomization/app"), "ConfigMap/a");
}

#[test]
fn a_keep_can_name_a_namespace() {
    let plan = app(&[secret("one", "keys"), secret("two", "keys")]).plan("app --keep=secret/one/keys");

    assert!(!plan.deletes(&id_of(&secret("one", "keys"))) && plan.deletes(&id_of(&secret("two", "keys"))));
}

#[rstest]
#[case::a_member_elsewhere(reader(), "", true)]
#[case::included(reader(), "--include=releases", false)]
#[case::abandoned(reader(), "--abandon", false)]
#[case::a_kept_member_elsewhere(reader().kept(), "", false)]
#[case::all_inside(config_map("shop", "a"), "", false)]
fn a_namespace_does_not_strand_an_installation(#[case] member: Value, #[case] flag: &str, #[case] is_refused: bool) {
    let world = cluster(&[namespace("shop")]).release(ReleaseId::new("shop", "shop"), &[member]);

    let plan = world.plan(&format!("namespace/shop {flag}"));

    assert_eq!(refusals(&plan), Vec::from_iter(is_refused.then_some("strands-installation")));
}

#[rstest]
#[case::named("app --include=all", "CustomResourceDefinition/buckets.cloud.unwind.test Bucket/invoices")]
#[case::selected("app --include=all -l", "")]
fn a_selector_reaches_nothing_of_what_it_did_not_select(#[case] words: &str, #[case] labels: &str) {
    assert_deletes(&app(&[crd(CLOUD, "Bucket")]).with(&[bucket("prod", "invoices")]).plan(words), labels);
}

fn hook(object: Value) -> Value {
    object.noted("helm.sh/hook", "pre-delete")
}

#[rstest]
#[case::a_job_that_is_replaced(job(NS, "clean"), "", None)]
#[case::a_kept_job(job(NS, "clean"), "--keep=job/clean", Some("hook-cannot-run"))]
#[case::a_kept_job_and_no_hooks(job(NS, "clean"), "--keep=job/clean --no-hooks", None)]
#[case::a_kept_secret_is_used_as_it_is(secret(NS, "keys"), "--keep=secret/keys", None)]
fn a_hook_is_run_or_the_plan_is_refused(#[case] object: Value, #[case] flags: &str, #[case] code: Option<&str>) {
    let hooks = [hook(object)];
    let world = cluster(&hooks).with(&[namespace(NS), helm_with_hooks(&[], "pre-delete", &hooks)]);

    assert_eq!(refusals(&world.plan(&format!("helm:app {flags}"))), Vec::from_iter(code));
}

#[test]
fn a_hook_with_a_generated_name_is_run_under_the_same_name_each_time() {
    let unnamed = hook(job(NS, "")).with(json!({"metadata": {"generateName": "deregister-"}}));
    let world = cluster(&[helm_with_hooks(&[], "pre-delete", slice::from_ref(&unnamed))]).serving(&unnamed);

    let plan = world.plan("helm:app");
    let hooks = plan.nodes.iter().find(|node| matches!(node.action, Action::Hooks(_))).expect("it is run");
    let name = &hooks.object.id.name;

    assert!(name.starts_with("deregister-") && name.len() == 16, "{name}");
    assert!(world.with(&[hook(job(NS, name))]).plan("helm:app").outstanding().contains_key(&hooks.object.id));
}

#[rstest]
#[case::beside_a_damaged_record(false, "shared")]
#[case::by_a_tenant(true, "unsearchable")]
fn a_hooks_object_is_kept_if_another_record_that_may_list_it_cannot_be_read(
    #[case] is_tenant: bool,
    #[case] code: &str,
) {
    let hooks = [hook(reader())];
    let damaged = helm_record(2, "deployed", b"?").labelled("name", "other");
    let world = cluster(&hooks).with(&[helm_with_hooks(&[], "pre-install", &hooks), damaged]);
    let world = if is_tenant { world.for_tenant() } else { world };

    assert_eq!(why_kept(&world.plan("helm:app"), "ClusterRole/reader").code(), code);
}

#[test]
fn a_member_that_an_applyset_has_taken_over_is_kept() {
    let member = helm_member(claim(NS, "uploads")).labelled("applyset.kubernetes.io/part-of", "set");
    let stale = cluster(&[helm_with_hooks(slice::from_ref(&member), "", &[]), member]);
    let taken = stale.clone().with(&[secret(NS, "parent").labelled("applyset.kubernetes.io/id", "set")]);

    assert_deletes(&taken.plan("helm:app"), "Secret/v1");
    assert_deletes(&stale.plan("helm:app"), "Secret/v1 PersistentVolumeClaim/uploads");
}

#[test]
fn a_snapshots_content_is_deleted_with_it_or_keeps_it() {
    assert_deletes(
        &app(&[snapshot()]).with(&[content("Delete")]).plan("app"),
        "VolumeSnapshot/nightly VolumeSnapshotContent/content",
    );
    assert_deletes(&app(&[snapshot()]).with(&[content("Retain")]).plan("app"), "VolumeSnapshot/nightly");
    assert_deletes(&app(&[snapshot()]).with(&[content("Delete").kept()]).plan("app"), "");
}

#[rstest]
#[case::a_token("kubernetes.io/service-account-token", "ServiceAccount/ci Secret/token")]
#[case::another_secret("Opaque", "ServiceAccount/ci")]
fn a_token_is_in_the_plan_with_its_service_account(#[case] secret_type: &str, #[case] labels: &str) {
    let token =
        secret(NS, "token").noted("kubernetes.io/service-account.name", "ci").with(json!({"type": secret_type}));

    assert_deletes(&app(&[object("v1", "ServiceAccount", NS, "ci")]).with(&[token]).plan("app"), labels);
}

#[rstest]
#[case::failed(json!({"status": {"phase": "Failed"}}))]
#[case::never_claimed(json!({"spec": {"claimRef": null}}))]
fn a_disk_that_no_driver_will_destroy_is_neither_hidden_nor_called_destroyed(#[case] state: Value) {
    let world = app(&[disk("Delete").with(state)]);

    assert_eq!(why_kept(&world.plan("app"), "PersistentVolume/pv"), KeepReason::UnreclaimedVolume);
    let forced = world.plan("app --include=kept");
    assert_eq!(
        (deleted(&forced), forced.risks().count(), forced.outliving().count()),
        (set("PersistentVolume/pv"), 0, 1)
    );
}

#[test]
fn a_kapp_app_is_not_taken_to_be_whole_after_a_failed_list() {
    let spec = json!({"labelKey": "kapp.k14s.io/app", "labelValue": "1", "usedGKs": [{"Kind": "Service"}]});
    let world = cluster(&[kapp_record(&spec)]);

    let checks = world.clone().for_tenant().plan("kapp:app").skipped_checks;

    assert!(checks.iter().any(|skipped| skipped.check.code() == "members"), "{checks:?}");
    assert!(world.unavailable("Service").try_plan("kapp:app").is_err());
}

fn managed_bucket(name: &str) -> Value {
    object("s3.aws.upbound.io/v1", "Bucket", "", name)
        .noted("crossplane.io/external-name", "logs")
        .with(json!({"spec": {"forProvider": {"region": "north"}, "deletionPolicy": "Delete"}}))
}

fn with_arn(name: &str, arn: &str, config: &str) -> Value {
    managed_bucket(name)
        .with(json!({"spec": {"providerConfigRef": {"name": config}}, "status": {"atProvider": {"arn": arn}}}))
}

#[rstest]
#[case::only_the_name([managed_bucket("a"), managed_bucket("b")], None)]
#[case::declared_shared([managed_bucket("a").shared(), managed_bucket("b").shared()], Some(false))]
#[case::declared_separate([managed_bucket("a").noted("unwind.dev/shared", "false"), managed_bucket("b")], Some(true))]
#[case::two_in_the_cloud([with_arn("a", "1", "main"), with_arn("b", "2", "main")], Some(true))]
#[case::one_through_two_configs([with_arn("a", "1", "main"), with_arn("b", "1", "other")], Some(false))]
fn whether_two_objects_share_a_resource_is_never_guessed(#[case] pair: [Value; 2], #[case] destroys: Option<bool>) {
    let plan = cluster(&pair).plan("bucket/a");

    match destroys {
        None => assert_eq!(refusals(&plan), ["uncertain-sharing"]),
        Some(destroys) => assert_eq!((refusals(&plan), plan.risks().count()), (vec![], usize::from(destroys))),
    }
}

#[test]
fn an_owner_that_a_list_lacks_is_looked_up_before_its_child_counts_as_garbage() {
    let owner = config_map("shop", "new");
    let child = secret("shop", "child").owned_by(&live(&owner));
    let world = app(&[namespace("shop")]).with(&[child]);

    assert_deletes(&world.plan("app"), "Namespace/shop Secret/child");
    assert_deletes(&world.creating_after_lists(&owner).plan("app"), "");
}

#[rstest]
#[case::its_own_namespace("shop", true)]
#[case::another_that_it_lists("prod", false)]
fn a_selector_empties_only_the_namespace_of_what_it_selected(#[case] name: &str, #[case] is_emptied: bool) {
    let world = cluster(&[secret(name, "keys")]).release(ReleaseId::new("shop", "shop"), &[namespace(name)]);

    assert_eq!(world.plan("unwind:shop/shop --include=all -l").deletes(&id_of(&secret(name, "keys"))), is_emptied);
}

#[rstest]
#[case::written_by_a_flux_elsewhere("kustomize-controller", "Secret/v1")]
#[case::only_copied_labels("helm", "Secret/v1 PersistentVolumeClaim/uploads")]
fn a_takeover_counts_without_a_record_if_the_installer_wrote_the_object(#[case] manager: &str, #[case] labels: &str) {
    let member = flux_member(&helm_member(claim(NS, "uploads")))
        .with(json!({"metadata": {"managedFields": [{"manager": manager}]}}));

    assert_deletes(&cluster(&[helm_with_hooks(slice::from_ref(&member), "", &[]), member]).plan("helm:app"), labels);
}

#[rstest]
#[case::by_default("", true, false)]
#[case::included("--include=releases", false, true)]
#[case::abandoned("--abandon", false, false)]
fn a_namespace_does_not_reach_elsewhere_through_an_installers_object(
    #[case] flag: &str,
    #[case] is_refused: bool,
    #[case] is_deleted: bool,
) {
    let member = flux::member_of("app", &secret("prod", "keys"));
    let world =
        cluster(&[namespace("flux-system"), flux::kustomization("app", slice::from_ref(&member)), member.clone()]);

    let plan = world.plan(&format!("namespace/flux-system {flag}"));

    assert_eq!(refusals(&plan), Vec::from_iter(is_refused.then_some("strands-installation")));
    assert_eq!(plan.deletes(&id_of(&member)), is_deleted);
}

#[rstest]
#[case::a_release_elsewhere("app", false)]
#[case::a_release_inside("unwind:vault/inner", false)]
#[case::a_selector("secret/vault/keys -l", false)]
#[case::named_inside("secret/vault/keys", true)]
fn our_marker_on_a_namespace_outside_the_plan_stops_what_reaches_in(#[case] words: &str, #[case] is_deleted: bool) {
    let release = if words.contains("inner") { ReleaseId::new("vault", "inner") } else { ReleaseId::new(NS, "app") };
    let world = cluster(&[namespace("vault").kept()]).release(release, &[secret("vault", "keys")]);

    assert_eq!(world.plan(words).deletes(&id_of(&secret("vault", "keys"))), is_deleted);
}

#[rstest]
#[case::every_secret("secret", "Secret/v1")]
#[case::the_record("secret/v1", "Secret/keys")]
fn a_record_is_kept_only_by_its_name(#[case] pattern: &str, #[case] labels: &str) {
    let members = [helm_member(secret(NS, "keys"))];
    let world = cluster(&members).with(&[helm_with_hooks(&members, "", &[])]);

    assert_deletes(&world.plan(&format!("helm:app --keep={pattern}")), labels);
}

#[test]
fn an_object_that_no_longer_matches_the_selector_is_kept() {
    let plan = cluster(&[namespace("pr-1").labelled("env", "prod")]).plan("namespace/pr-1 -l");

    assert_eq!(deleted(&plan), set(""));
}

#[test]
fn the_disk_of_an_ephemeral_volume_is_pruned_without_consent() {
    let members = [pod(NS, "worker")];
    let world = app(&members).with(&[bound_pvc().owned_by(&live(&members[0])), disk("Delete")]);

    let plan = pruning(&world, &members, &[], "");

    assert_eq!((plan.risks().count(), plan.data_loss), (1, None));
}

#[test]
fn a_volume_does_not_orphan_its_children_when_its_driver_deletes_it() {
    let child = config_map(NS, "notes").owned_by(&live(&disk("Delete")));

    let plan = app(&[bound_pvc()]).with(&[disk("Delete"), child.clone()]).plan("app --cascade=orphan");

    assert!(plan.deletes(&id_of(&child)));
}

#[rstest]
#[case::no_permission(NS, true, true)]
#[case::no_namespace("gone", false, true)]
#[case::it_can(NS, false, false)]
fn a_hook_that_cannot_be_created_is_refused_before_anything_is_deleted(
    #[case] name: &str,
    #[case] is_denied: bool,
    #[case] is_refused: bool,
) {
    let hooks = [hook(job(name, "clean"))];
    let world = cluster(&[namespace(NS), helm_with_hooks(&[], "post-delete", &hooks)]).serving(&hooks[0]);
    let world = if is_denied { world.denying(Verb::Create, "Job") } else { world };

    assert_eq!(refusals(&world.plan("helm:app")), Vec::from_iter(is_refused.then_some("hook-cannot-run")));
}

#[test]
fn what_an_installer_would_keep_is_kept_from_its_namespace_too() {
    let member = flux::member_of("app", &claim("flux-system", "data"));
    let installer = flux::kustomization("app", slice::from_ref(&member)).with(json!({"spec": {"prune": false}}));
    let world = cluster(&[namespace("flux-system"), installer, member]);

    assert_eq!(refusals(&world.plan("namespace/flux-system")), ["namespace-contains-kept"]);
    assert_eq!(refusals(&world.plan("namespace/flux-system --include=kept")), [""; 0]);
}

#[test]
fn a_release_whose_record_is_marked_to_keep_is_not_reported_as_deleted() {
    let record = helm_with_hooks(&[], "", &[]).labelled("unwind.dev/keep", "true");

    assert_eq!(refusals(&cluster(&[record]).plan("helm:app")), ["target-is-kept"]);
}
