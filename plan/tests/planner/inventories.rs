//! Each installer's members are what its record lists and what carries its mark.

use fastrand::Rng;
use kube_unwind_plan::k8s::kinds::SECRET;
use kube_unwind_plan::model::keep::{KeepReason, NotOurs};

use kube_unwind_plan::util::encoding::{base64, gzip};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::flux;
use unwind_testkit::objects::{Build, RBAC, config_map, deployment, object};

use crate::plans::{assert_deletes, deleted, why_kept};
use crate::records::{
    argo_application, flux_helm_release, flux_member, helm_member, helm_record, helm_release, helm_revision,
    kapp_record, kustomization, listed, timoni_record, vela_application, vela_member,
};
use crate::world::{NS, app, cluster};

fn both_config_maps() -> [Value; 2] {
    [config_map(NS, "a"), config_map(NS, "b")]
}

#[test]
fn a_failed_helm_upgrade_has_the_members_of_both_revisions() {
    let history =
        [helm_revision(8, "superseded", "c"), helm_revision(9, "deployed", "a"), helm_revision(10, "failed", "b")];
    let marked = ["a", "b", "c"].map(|name| helm_member(config_map(NS, name)));

    let plan = cluster(&history).with(&marked).plan("helm:app");

    assert_deletes(&plan, "ConfigMap/a ConfigMap/b Secret/v8 Secret/v9 Secret/v10");
}

#[test]
fn an_object_without_helms_mark_is_kept() {
    let plan = cluster(&[helm_revision(1, "pending-install", "a"), config_map(NS, "a")]).plan("helm:app");

    assert_deletes(&plan, "Secret/v1");
    assert_eq!(why_kept(&plan, "ConfigMap/a"), KeepReason::NotOurs(NotOurs::Unmarked));
}

#[test]
fn a_helm_record_may_be_plain_json_and_have_mistakes_in_its_manifest() {
    let manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  labels: {x: a, x: b}\n  annotations: {unwind.dev/step: soon}\n";
    let record = helm_record(1, "uninstalling", helm_release("uninstalling", manifest).to_string().as_bytes());

    let plan = cluster(&[record, helm_member(config_map(NS, "a"))]).plan("helm:app");

    assert_deletes(&plan, "ConfigMap/a Secret/v1");
}

#[test]
fn a_kustomization_lists_rbac_names_with_colons_and_underscores() {
    let roles = [object(RBAC, "ClusterRole", "", "x:y"), object(RBAC, "ClusterRole", "", "p_q")];

    let plan =
        cluster(&[kustomization(&roles), flux_member(&roles[0]), flux_member(&roles[1])]).plan("kustomization/app");

    assert_deletes(&plan, "Kustomization/app ClusterRole/x:y ClusterRole/p_q");
}

#[rstest]
#[case::pruning(json!({"prune": true}), "Kustomization/app ConfigMap/a")]
#[case::not_pruning(json!({"prune": false}), "Kustomization/app")]
#[case::a_deletion_policy_beats_prune(json!({"prune": false, "deletionPolicy": "Delete"}), "Kustomization/app ConfigMap/a")]
fn a_kustomization_says_whether_its_members_are_deleted(#[case] spec: Value, #[case] expected: &str) {
    let installer = kustomization(&both_config_maps()).with(json!({"spec": spec}));

    let plan = cluster(&[installer, flux_member(&config_map(NS, "a")), config_map(NS, "b")]).plan("kustomization/app");

    assert_deletes(&plan, expected);
}

#[test]
fn a_member_that_flux_ignores_is_kept() {
    let ignored = flux_member(&config_map(NS, "a")).noted("kustomize.toolkit.fluxcd.io/ssa", "ignore");

    let plan = cluster(&[kustomization(&both_config_maps()), ignored]).plan("kustomization/app");

    assert_deletes(&plan, "Kustomization/app");
}

#[test]
fn a_timoni_instance_has_what_it_labelled() {
    let record = timoni_record(flux::inventory(&both_config_maps()));
    let marked =
        config_map(NS, "a").labelled("instance.timoni.sh/name", "app").labelled("instance.timoni.sh/namespace", NS);

    let plan = cluster(&[record, marked, config_map(NS, "b")]).plan("timoni:app");

    assert_deletes(&plan, "Secret/timoni.app ConfigMap/a");
}

#[test]
fn a_copied_kapp_identity_authorises_nothing() {
    let record = kapp_record(&json!({"labelKey": "k", "labelValue": "1"}));
    let marked = both_config_maps()
        .map(|member| member.labelled("k", "1").noted("kapp.k14s.io/identity", "v1;default//ConfigMap/a;v1"));

    let plan = cluster(&[record]).with(&marked).plan("kapp:app");

    assert_deletes(&plan, "ConfigMap/app ConfigMap/a");
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
}

#[rstest]
#[case::with_gzip("gzip", gzip)]
#[case::with_zstd("zstd", zstd)]
fn a_kubevela_tracker_may_be_compressed(#[case] name: &str, #[case] compress: fn(&[u8]) -> Vec<u8>) {
    let data = base64(&compress(listed(&["a", "b"]).to_string().as_bytes()));
    let application = vela_application(json!({"compression": {"type": name, "data": data}}));

    let plan =
        cluster(&application).with(&[vela_member(config_map(NS, "a")), config_map(NS, "b")]).plan("application/app");

    assert_deletes(&plan, "Application/app ResourceTracker/app-default ConfigMap/a");
}

#[test]
fn a_copied_argo_tracking_id_authorises_nothing() {
    let tracked = both_config_maps().map(|member| {
        member
            .noted("argocd.argoproj.io/tracking-id", "app:/ConfigMap:default/a")
            .labelled("app.kubernetes.io/instance", "app")
    });

    let plan = cluster(&[argo_application(listed(&["a", "b"]))]).with(&tracked).plan("application/app");

    assert_deletes(&plan, "Application/app ConfigMap/a");
}

#[test]
fn argo_may_track_by_label() {
    let tracked = config_map(NS, "a").labelled("app.kubernetes.io/instance", "app");

    let application = argo_application(listed(&["a", "b"])).with(json!({"status": {"history": [{"id": 0}]}}));

    let plan = cluster(&[application, tracked, config_map(NS, "b")]).plan("application/app");

    assert_deletes(&plan, "Application/app ConfigMap/a");
}

#[test]
fn a_kpt_inventory_has_what_carries_its_id() {
    let group = object("kpt.dev/v1alpha1", "ResourceGroup", NS, "app")
        .labelled("cli-utils.sigs.k8s.io/inventory-id", "7")
        .with(json!({"spec": {"resources": listed(&["a", "b"])}}));
    let ours = config_map(NS, "a").noted("config.k8s.io/owning-inventory", "7");
    let theirs = config_map(NS, "b").noted("config.k8s.io/owning-inventory", "8");

    let plan = cluster(&[group, ours, theirs]).plan("resourcegroup/app");

    assert_deletes(&plan, "ResourceGroup/app ConfigMap/a");
}

#[test]
fn a_record_larger_than_one_secret_is_sharded_and_read_whole() {
    // Random names do not compress.
    let mut random = Rng::with_seed(1);
    let mut members = Vec::new();
    for _ in 0..6000 {
        let name: String = (0..250).map(|_| random.lowercase()).collect();
        members.push(config_map(NS, &name));
    }

    let world = app(&members);

    let secrets: Vec<_> = world.objects.iter().filter(|(id, _)| id.is(SECRET)).collect();
    assert!(secrets.len() > 1);
    assert!(secrets.iter().all(|(_, json)| json.len() < 1 << 20));
    assert_eq!(deleted(&world.plan("app")).len(), members.len());
}

#[rstest]
#[case::pruning(true, "flux:default", true)]
#[case::not_pruning(false, "flux:default", false)]
#[case::overridden(false, "flux:default --include=kept", true)]
fn all_of_flux_keeps_a_helm_release_that_its_kustomization_keeps(
    #[case] prune: bool,
    #[case] words: &str,
    #[case] is_deleted: bool,
) {
    let controller = deployment(NS, "helm-controller")
        .labelled("app.kubernetes.io/part-of", "flux")
        .labelled("app.kubernetes.io/instance", NS);
    let parent = kustomization(&[flux_helm_release()]).with(json!({"spec": {"prune": prune}}));
    let world = cluster(&[controller, parent, flux_member(&flux_helm_release())])
        .with(&[helm_revision(1, "deployed", "a"), helm_member(config_map(NS, "a"))]);

    let deleted = deleted(&world.plan(words));

    assert!(deleted.contains("Kustomization/app"));
    assert_eq!(deleted.contains("HelmRelease/app"), is_deleted);
    assert_eq!(deleted.contains("ConfigMap/a"), is_deleted);
}

#[test]
fn a_helm_member_is_found_after_its_kind_has_moved_to_another_group() {
    let manifest = object("extensions/v1beta1", "Ingress", NS, "web").to_string();
    let record = helm_record(1, "deployed", helm_release("deployed", &manifest).to_string().as_bytes());

    let plan = cluster(&[record, helm_member(object("networking.k8s.io/v1", "Ingress", NS, "web"))]).plan("helm:app");

    assert_deletes(&plan, "Ingress/web Secret/v1");
}

#[test]
fn a_helm_member_that_timoni_has_too_is_deleted_only_with_both() {
    let member = helm_member(config_map(NS, "a"))
        .labelled("instance.timoni.sh/name", "app")
        .labelled("instance.timoni.sh/namespace", NS);
    let record = timoni_record(flux::inventory(&both_config_maps()));

    let without_timoni = cluster(&[helm_revision(1, "deployed", "a"), member]);
    let world = without_timoni.clone().with(&[record]);

    assert_deletes(&world.plan("helm:app"), "Secret/v1");
    assert_deletes(&world.plan("helm:app timoni:app"), "ConfigMap/a Secret/v1 Secret/timoni.app");
    assert_deletes(&without_timoni.plan("helm:app"), "ConfigMap/a Secret/v1");
}
