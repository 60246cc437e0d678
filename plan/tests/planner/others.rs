//! What other teams would lose. Each refusal has a neighbour that must not be refused.

use kube_unwind_plan::model::refusal::{Harm, RefusalCause, Resolution};
use kube_unwind_plan::model::warning::Warning;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLOUD, CLOUD_GROUP, HOLD, RBAC, binding, bucket, claim, config_map, crd, deployment, object, operator, pod,
    secret, service, volume,
};

use crate::plans::{assert_deletes, waiting_for};
use crate::world::{NS, World, app, app_with_operator, cluster, id_of, terminating};

const NETWORKING: &str = "networking.k8s.io";

fn harms(world: &World, words: &str) -> Vec<Harm> {
    let mut harms = Vec::new();
    for refusal in world.plan(words).refusals {
        let RefusalCause::BreaksOthers { harm, .. } = refusal.cause else { panic!("{refusal:?}") };
        harms.push(harm);
    }
    harms
}

fn ingress(finalizer: &str) -> Value {
    object("networking.k8s.io/v1", "Ingress", "other", "web").held(finalizer)
}

/// An operator that may write Ingresses, and the custom resources of a group.
fn ingress_writer(name: &str, group: &str) -> [Value; 4] {
    let mut objects = operator(NS, name, NETWORKING);
    objects[1]["rules"][0]["apiGroups"] = json!([NETWORKING, group]);
    objects
}

#[rstest]
#[case::only_writer("edge.balancer.test/resources", vec![Harm::FinalizerLosesController])]
#[case::a_clouds_finalizer("service.kubernetes.io/cleanup", vec![])]
fn the_only_writer_of_an_ingress_is_its_controller(#[case] finalizer: &str, #[case] expected: Vec<Harm>) {
    let world = app_with_operator(NETWORKING, &[]).with(&[ingress(finalizer)]);

    assert_eq!(harms(&world, "app"), expected);
}

#[rstest]
#[case::ours("edge.balancer.test/resources", vec![Harm::FinalizerLosesController])]
#[case::theirs("certificates.test/resources", vec![])]
fn a_finalizers_domain_picks_among_writers(#[case] finalizer: &str, #[case] expected: Vec<Harm>) {
    let world = app(&ingress_writer("op", "targets.balancer.test")).with(&ingress_writer("other", "certificates.test"));

    assert_eq!(harms(&world.with(&[ingress(finalizer)]), "app"), expected);
}

#[rstest]
#[case::ours("op", vec![Harm::FinalizerLosesController])]
#[case::theirs("other", vec![])]
fn a_field_manager_picks_among_writers(#[case] manager: &str, #[case] expected: Vec<Harm>) {
    let fields = json!({"f:metadata": {"f:finalizers": {format!("v:\"{HOLD}\""): {}}}});
    let managed = json!({"metadata": {"managedFields": [{"manager": manager, "fieldsV1": fields}]}});
    let theirs = bucket("other", "logs").held(HOLD).with(managed);

    let world = app_with_operator(CLOUD_GROUP, &[]).with(&operator(NS, "other", CLOUD_GROUP)).with(&[theirs]);

    assert_eq!(harms(&world, "app"), expected);
}

#[test]
fn weak_evidence_is_a_warning_that_names_the_finalizer() {
    let world = app(&ingress_writer("op", "certificates.test")).with(&[ingress("cloud.example/ingress")]);

    let plan = world.plan("app");

    assert_eq!(plan.refusals, []);
    let expected = Warning::MayLoseController {
        lost: id_of(&deployment(NS, "op")),
        finalizer: "cloud.example/ingress".into(),
        objects: vec![id_of(&ingress(HOLD))],
    };
    assert_eq!(plan.warnings, [expected]);
}

#[test]
fn a_workload_with_the_edit_role_is_no_second_controller() {
    let [account, role, _, runner] = operator("other", "runner", CLOUD_GROUP);
    let edit = role.with(json!({"metadata": {"name": "edit"}}));
    let bound = binding("other", "runner", &edit, json!({"kind": "ServiceAccount", "name": "runner"}));

    let world =
        app_with_operator(CLOUD_GROUP, &[]).with(&[account, edit, bound, runner, bucket("other", "logs").held(HOLD)]);

    assert_eq!(harms(&world, "app"), [Harm::FinalizerLosesController]);
}

fn bucket_naming(field: &str) -> Value {
    bucket(NS, "logs").with(json!({"spec": {field: {"name": "keys"}}}))
}

#[rstest]
#[case::credentials(bucket_naming("secretRef").held(HOLD), vec![Harm::FinalizerLosesConfiguration])]
#[case::no_finalizer(bucket_naming("secretRef"), vec![])]
#[case::output(bucket_naming("writeConnectionSecretToRef").held(HOLD), vec![])]
fn a_finalizer_needs_the_secret_that_it_reads(#[case] theirs: Value, #[case] expected: Vec<Harm>) {
    let world = app(&[secret(NS, "keys")]).with(&[theirs]);

    assert_eq!(harms(&world, "app"), expected);
    assert_eq!(harms(&world, "app --abandon"), []);
}

#[test]
fn credentials_outlive_a_terminating_object_that_names_them() {
    let world = app(&[secret(NS, "keys")]).with(&[terminating(bucket_naming("secretRef").held(HOLD))]);

    let plan = world.plan("app");

    assert_eq!(plan.refusals, []);
    assert!(waiting_for(&plan, "Bucket/logs").contains("Secret/keys"));
}

fn snapshot(driver: &str) -> Value {
    object("snapshot.storage.k8s.io/v1", "VolumeSnapshotContent", "", "a").with(json!({"spec": {"driver": driver}}))
}

fn released(reclaim_policy: &str) -> Value {
    let state = json!({"spec": {"csi": {"driver": "disks.unwind.test"}}, "status": {"phase": "Released"}});
    volume("disk", &claim("other", "data"), reclaim_policy).with(state)
}

#[rstest]
#[case::its_snapshot(snapshot("disks.unwind.test"), vec![Harm::VolumeLosesDriver])]
#[case::another_drivers_snapshot(snapshot("other.unwind.test"), vec![])]
#[case::not_yet_reclaimed(released("Delete"), vec![Harm::VolumeLosesDriver])]
#[case::retained(released("Retain"), vec![])]
fn a_storage_driver_outlives_what_only_it_can_delete(#[case] theirs: Value, #[case] expected: Vec<Harm>) {
    let world = app(&[object("storage.k8s.io/v1", "CSIDriver", "", "disks.unwind.test")]).with(&[theirs]);

    assert_eq!(harms(&world, "app"), expected);
}

#[test]
fn a_workload_that_loses_its_secret_is_named() {
    let user = deployment(NS, "billing").pods(json!({"volumes": [{"name": "a", "secret": {"secretName": "tls"}}]}));
    let world = app(&[secret(NS, "tls"), config_map(NS, "unused")]).with(&[user.clone(), deployment(NS, "idle")]);

    let plan = world.plan("app");

    assert_eq!(plan.warnings, [Warning::UsedByOthers { used: id_of(&secret(NS, "tls")), users: vec![id_of(&user)] }]);
}

#[test]
fn a_member_pvc_that_another_workload_mounts_is_kept() {
    let mount = json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "used"}}]});
    let world = app(&[claim(NS, "used"), claim(NS, "unused")]).with(&[deployment(NS, "worker").pods(mount)]);

    assert_deletes(&world.plan("app"), "PersistentVolumeClaim/unused");
}

fn default_role(manager: &str) -> Value {
    let role = object(RBAC, "ClusterRole", "", "a").labelled("kubernetes.io/bootstrapping", "rbac-defaults");
    role.with(json!({"metadata": {"managedFields": [{"manager": manager}]}}))
}

#[rstest]
#[case::default_role(default_role("kube-apiserver"), "clusterrole/a", vec![RefusalCause::ControlPlane])]
#[case::copied_label(default_role("helm"), "clusterrole/a", vec![])]
#[case::its_service(service(NS, "kubernetes"), "service/kubernetes", vec![RefusalCause::ControlPlane])]
fn the_control_planes_own_set_up_is_refused(
    #[case] target: Value,
    #[case] words: &str,
    #[case] expected: Vec<RefusalCause>,
) {
    let causes: Vec<RefusalCause> =
        cluster(&[target]).plan(words).refusals.into_iter().map(|refusal| refusal.cause).collect();

    assert_eq!(causes, expected);
}

#[test]
fn a_reference_may_have_its_name_under_from() {
    let user = bucket(NS, "logs").with(json!({"spec": {"bucketRef": {"from": {"name": "base"}}}}));

    let plan = app(&[user, bucket(NS, "base")]).plan("app");

    assert!(waiting_for(&plan, "Bucket/logs").contains("Bucket/base"));
}

#[rstest]
#[case::with_an_instance(vec![bucket("other", "logs")], vec![Harm::RequestsFail])]
#[case::with_none(vec![], vec![])]
fn a_kept_crd_needs_its_conversion_webhook(#[case] instances: Vec<Value>, #[case] expected: Vec<Harm>) {
    let webhook = json!({"clientConfig": {"service": {"namespace": NS, "name": "convert"}}});
    let definition = crd(CLOUD, "Bucket").with(json!({"spec": {"conversion": {"webhook": webhook}}}));
    let world = cluster(&[definition, service(NS, "convert")]).with(&instances);

    let words = "service/convert customresourcedefinition/buckets.cloud.unwind.test --keep=customresourcedefinition";
    assert_eq!(harms(&world, words), expected);
}

#[test]
fn the_suggested_keep_leads_to_no_further_refusal() {
    let world = app_with_operator(CLOUD_GROUP, &operator(NS, "second", CLOUD_GROUP));
    let world = world.with(&[bucket("other", "logs").held(HOLD)]);
    assert_eq!(harms(&world, "app --keep=deployment/op"), [Harm::FinalizerLosesController]);

    let plan = world.plan("app");

    let both = vec![id_of(&deployment(NS, "op")), id_of(&deployment(NS, "second"))];
    assert_eq!(plan.refusals[0].resolutions[0], Resolution::Keep(both));
    assert_eq!(harms(&world, "app --keep=deployment/op --keep=deployment/second"), []);
}

fn ingress_class(controller: &str) -> Value {
    object("networking.k8s.io/v1", "IngressClass", "", "edge").with(json!({"spec": {"controller": controller}}))
}

fn edge_ingress(finalizer: &str) -> Value {
    ingress(finalizer).with(json!({"spec": {"ingressClassName": "edge"}}))
}

#[rstest]
#[case::ours("balancer.test/edge", vec![Harm::FinalizerLosesController])]
#[case::another_domain("proxy.test/edge", vec![])]
fn a_classes_controller_picks_among_writers(#[case] controller: &str, #[case] expected: Vec<Harm>) {
    let outside = [&operator(NS, "other", NETWORKING)[..], &[edge_ingress("balancer.test/resources")]].concat();
    let world = app_with_operator(NETWORKING, &[ingress_class(controller)]).with(&outside);

    assert_eq!(harms(&world, "app --keep=ingressclass"), expected);
}

#[rstest]
#[case::with_the_operator(&[crd(CLOUD, "Bucket")], &[], vec![Harm::FinalizerLosesController])]
#[case::by_somebody_else(&[], &[crd(CLOUD, "Bucket")], vec![])]
fn an_operator_that_may_write_everything_is_known_by_its_crd(
    #[case] members: &[Value],
    #[case] outside: &[Value],
    #[case] expected: Vec<Harm>,
) {
    let world = app_with_operator("*", members).with(outside).with(&[bucket("other", "logs").held(HOLD)]);

    assert_eq!(harms(&world, "app"), expected);
}

#[rstest]
#[case::an_operator("op", vec![Harm::FinalizerLosesController])]
#[case::an_installer("kustomize-controller", vec![])]
fn an_installer_is_not_the_controller_of_a_finalizer_that_it_applied(#[case] name: &str, #[case] expected: Vec<Harm>) {
    let fields = json!({"f:metadata": {"f:finalizers": {format!("v:\"{HOLD}\""): {}}}});
    let managed = json!({"metadata": {"managedFields": [{"manager": name, "fieldsV1": fields}]}});

    let world = app(&operator(NS, name, "*")).with(&[bucket("other", "logs").held(HOLD).with(managed)]);

    assert_eq!(harms(&world, "app"), expected);
}

#[test]
fn the_finalizers_of_a_platform_are_found_on_any_kind() {
    let fields = json!({"f:metadata": {"f:finalizers": {format!("v:\"{HOLD}\""): {}}}});
    let managed = json!({"metadata": {"managedFields": [{"manager": "op", "fieldsV1": fields}]}});
    let theirs = object("v1", "ConfigMap", "other", "settings").held(HOLD).with(managed);

    assert_eq!(harms(&app(&operator(NS, "op", "*")).with(&[theirs]), "app"), [Harm::FinalizerLosesController]);
}

#[test]
fn a_snapshot_of_any_group_needs_its_driver() {
    let content = object("groupsnapshot.storage.k8s.io/v1", "VolumeGroupSnapshotContent", "", "nightly");
    let driver = object("storage.k8s.io/v1", "CSIDriver", "", "disk");
    let world = app(&[driver]).with(&[content.with(json!({"spec": {"driver": "disk"}}))]);

    assert_eq!(harms(&world, "app"), [Harm::VolumeLosesDriver]);
}

#[test]
fn an_object_that_loses_its_class_is_named() {
    let plain = object("networking.k8s.io/v1", "Ingress", "other", "plain");
    let user =
        object("networking.k8s.io/v1", "Ingress", "other", "web").with(json!({"spec": {"ingressClassName": "edge"}}));
    let class = ingress_class("balancer.test/edge");

    let plan = app(std::slice::from_ref(&class)).with(&[plain, user.clone()]).plan("app");

    assert_eq!(plan.warnings, [Warning::UsedByOthers { used: id_of(&class), users: vec![id_of(&user)] }]);
}

#[test]
fn a_pod_that_loses_its_node_is_named() {
    let node = object("v1", "Node", "", "a");
    let on = |name, node| pod("other", name).with(json!({"spec": {"nodeName": node}}));

    let plan = cluster(&[node.clone(), on("here", "a"), on("there", "b")]).plan("node/a");

    assert_eq!(plan.warnings, [Warning::UsedByOthers { used: id_of(&node), users: vec![id_of(&on("here", "a"))] }]);
}
