//! What a backup saves, and what a restore makes of it.

use std::sync::Arc;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::backup::{IndexEntry, SavedObject};
use kube_unwind_plan::model::keep::KeepReason;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::refusal::RefusalCause;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::render::restore::RestoreOutline;
use kube_unwind_plan::render::{Detail, PlanHeader};
use kube_unwind_plan::restore::{self, Candidate, RestorePlan, SkipReason, Stage, Step, Task, content};
use kube_unwind_plan::store::backup::decode_header;
use kube_unwind_plan::teardown::backup;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::flux;
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, bucket, config_map, crd, deployment, job, namespace, object, operator, pod,
    secret, service, webhook,
};

use crate::plans::{assert_deletes, label_of, only_refusal, reasons, why_kept};
use crate::risks::{bound_pvc, disk};
use crate::world::written_by;
use crate::world::{NS, World, app, cluster, id_of, live};

/// What a teardown of `words` would save.
fn saved(world: &World, words: &str) -> Vec<Arc<Candidate>> {
    saved_for(world, &world.plan(words))
}

pub fn saved_for(world: &World, plan: &kube_unwind_plan::teardown::plan::Plan) -> Vec<Arc<Candidate>> {
    let mut candidates = Vec::new();
    for wanted in backup::wanted(plan, &Progress::default(), &Rules::default()) {
        let (_, json) = world.objects.iter().find(|(id, _)| *id == wanted.entry.id).unwrap();
        let body: Value = serde_json::from_str(json).unwrap();
        candidates.push(Arc::new(Candidate::new(SavedObject::new(wanted.completed(&body), &body)).unwrap()));
    }
    candidates
}

/// A cluster that serves the same kinds, and has only the default namespace and `objects`.
pub fn emptied(world: &World, objects: &[Value]) -> World {
    let mut emptied = world.clone();
    for (id, _) in &mut emptied.objects {
        id.name = "another".into();
    }
    for (id, json) in &mut emptied.objects {
        *json = json!({"metadata": {"name": "another", "namespace": id.namespace, "uid": "another"}}).to_string();
    }
    emptied.with(&[namespace(NS)]).with(objects)
}

fn restoring(world: &World, words: &str, survivors: &[Value]) -> RestorePlan {
    let candidates = saved(world, words);
    emptied(world, survivors).ask(|view| restore::plan(view, &Rules::default(), &candidates, &[])).unwrap()
}

fn step<'p>(plan: &'p RestorePlan, label: &str) -> &'p Step {
    plan.schedule.steps().find(|step| label_of(step.candidate.id()) == label).expect(label)
}

fn batches(stage: &Stage) -> Vec<String> {
    let labels =
        |batch: &restore::Batch| batch.steps.iter().map(|step| label_of(step.candidate.id())).collect::<Vec<_>>();
    stage.iter().map(|batch| labels(batch).join(" ")).collect()
}

fn held_disk() -> Value {
    disk("Retain").noted("unwind.dev/held", "true")
}

#[test]
fn state_comes_before_its_controller_and_installers_come_last() {
    let logs = bucket(NS, "logs");
    let password = secret(NS, "password").owned_by(&live(&logs));
    let members = [
        flux::kustomization("apps", &[]).with(json!({"metadata": {"namespace": NS}})),
        webhook("check", NS, "op", "CREATE"),
        logs,
        deployment(NS, "op"),
        service(NS, "op"),
        crd(CLOUD, "Bucket"),
    ];

    let plan = restoring(&app(&members).with(&[password]), "app", &[]);

    let schedule = &plan.schedule;
    let crd = "CustomResourceDefinition/buckets.cloud.unwind.test";
    assert_eq!(batches(&schedule.first), [crd, "Secret/password Secret/unwind.release.app"]);
    let rest = ["Service/op", "Deployment/op", "Bucket/logs"];
    assert_eq!(batches(&schedule.lanes[0][0]), rest);
    assert_eq!(batches(&schedule.last), ["ValidatingWebhookConfiguration/check", "Kustomization/apps"]);
}

#[test]
fn an_installation_with_steps_does_not_hold_up_another() {
    let world = app(&[config_map(NS, "first"), config_map(NS, "second").step(1)]).with(&[config_map(NS, "other")]);

    let plan = restoring(&world, "app configmap/other", &[]);

    let lanes: Vec<Vec<_>> = plan.schedule.lanes.iter().map(|lane| lane.iter().flat_map(batches).collect()).collect();
    assert_eq!(lanes, [vec!["ConfigMap/other"], vec!["ConfigMap/first", "ConfigMap/second"]]);
}

#[rstest]
#[case::finished(job("shop", "x").with(json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}})), Some(SkipReason::Finished))]
#[case::started_by_an_operator(written_by(job("shop", "x"), "op"), Some(SkipReason::StartedByController))]
#[case::started_by_an_unknown_program(written_by(job("shop", "x"), "ci"), None)]
#[case::a_delete_hook(secret("shop", "x").noted("helm.sh/hook", "pre-delete"), Some(SkipReason::StartedByController))]
#[case::an_install_hook(secret("shop", "x").noted("helm.sh/hook", "pre-install,pre-delete"), None)]
#[case::a_finished_run(with_status(bucket("shop", "x"), json!({"completionTime": "2026"})), Some(SkipReason::Finished))]
#[case::a_failed_server(with_status(bucket("shop", "x"), json!({"phase": "Failed"})), None)]
#[case::an_order(with_status(object("acme.cert-manager.io/v1", "Order", "shop", "x"), json!({"state": "valid"})), Some(SkipReason::Finished))]
#[case::a_secret_of_a_pod(secret("shop", "x").owned_by(&live(&pod("shop", "gone"))), None)]
#[case::started_by_a_person(job("shop", "x").with(json!({"metadata": {"managedFields": [{"manager": "kubectl"}]}})), None)]
fn nothing_runs_again_that_had_finished_or_was_started_to_destroy(
    #[case] job: Value,
    #[case] expected: Option<SkipReason>,
) {
    let plan = restoring(&cluster(&[namespace("shop"), deployment("shop", "op"), job]), "namespace/shop", &[]);

    assert_eq!(plan.skipped.first().map(|skipped| skipped.reason), expected);
}

#[test]
fn a_pod_of_a_workload_is_not_saved() {
    let web = deployment(NS, "web");
    let world = cluster(&[pod(NS, "web-1").owned_by(&live(&web)), web]);

    let labels: Vec<_> = saved(&world, "deployment/web").iter().map(|saved| label_of(saved.id())).collect();

    assert_eq!(labels, ["Deployment/web"]);
}

#[test]
fn an_object_that_exists_is_not_created() {
    let world = app(&[config_map(NS, "a"), config_map(NS, "b")]);

    let plan = restoring(&world, "app", &[config_map(NS, "a")]);

    assert_eq!(step(&plan, "ConfigMap/a").task, Task::Exists);
    assert_eq!(step(&plan, "ConfigMap/b").task, Task::Create);
}

#[rstest]
#[case::destroyed(vec![], None, 1)]
#[case::being_destroyed(vec![disk("Delete")], None, 1)]
#[case::held(vec![held_disk()], Some("pv"), 0)]
#[case::given_to_another(vec![held_disk().with(json!({"spec": {"claimRef": {"name": "x"}}}))], None, 1)]
fn a_pvc_gets_its_disk_only_if_that_is_safe(
    #[case] survivors: Vec<Value>,
    #[case] volume: Option<&str>,
    #[case] losses: usize,
) {
    let plan = restoring(&app(&[bound_pvc()]).with(&[disk("Delete")]), "app", &survivors);

    let body = content::exact(step(&plan, "PersistentVolumeClaim/data"), &plan.owners).body;
    assert_eq!(body["spec"]["volumeName"].as_str(), volume);
    assert_eq!(plan.losses.len(), losses);
}

#[rstest]
#[case::by_the_teardown("unwind", Value::Null)]
#[case::by_a_person("flux", json!(true))]
fn an_installer_is_suspended_only_if_it_was_before(#[case] manager: &str, #[case] expected: Value) {
    let metadata = json!({"namespace": NS, "managedFields": [{"manager": manager, "operation": "Update"}]});
    let apps = flux::kustomization("apps", &[]).with(json!({"metadata": metadata, "spec": {"suspend": true}}));

    let plan = restoring(&cluster(&[apps]), "kustomization/apps", &[]);

    assert_eq!(content::exact(step(&plan, "Kustomization/apps"), &plan.owners).body["spec"]["suspend"], expected);
}

#[test]
fn a_reference_to_an_owner_that_is_gone_is_dropped() {
    let child = config_map(NS, "child").owned_by(&live(&config_map(NS, "parent")));

    let plan = restoring(&cluster(&[child]), "configmap/child", &[]);

    let body = content::exact(step(&plan, "ConfigMap/child"), &plan.owners).body;
    assert_eq!(body["metadata"]["ownerReferences"], Value::Null);
}

#[rstest]
#[case::edited(|later: &mut IndexEntry| later.version = "2".into(), true)]
#[case::terminating(|later: &mut IndexEntry| { later.version = "2".into(); later.is_touched = true; }, false)]
#[case::applied_again(|later: &mut IndexEntry| later.uid = "new".into(), true)]
#[case::generated_again(|later: &mut IndexEntry| { later.uid = "new".into(); later.is_member = false; }, false)]
fn the_copy_that_the_user_would_miss_is_the_one_that_is_kept(#[case] change: fn(&mut IndexEntry), #[case] wins: bool) {
    let earlier = saved(&app(&[secret(NS, "a")]), "app")[0].saved.entry.clone();
    let mut later = earlier.clone();
    change(&mut later);

    assert_eq!(later.supersedes(&earlier), wins);
}

#[test]
fn the_plan_says_what_cannot_come_back() {
    let edge = service(NS, "edge").with(json!({"spec": {"type": "LoadBalancer"}}));
    let world = app(&[bound_pvc(), edge, config_map(NS, "a")]).with(&[disk("Delete")]);
    let header = json!({
        "kind": "unwind.dev/Backup", "format": 1, "cluster": {"server": "", "context": ""},
        "title": "Delete release default/app", "time": "2026-01-01T12:00:00.000Z", "teardown": "",
    });

    let plan = restoring(&world, "app", &[config_map(NS, "a")]);

    let outline = RestoreOutline::new(&plan, &decode_header(&header).unwrap(), &PlanHeader::default());
    insta::assert_snapshot!(outline.to_page(Detail::Summary).to_text(70));
}

#[test]
fn a_volume_is_held_before_anything_is_deleted() {
    let plan =
        app(&[bound_pvc(), config_map(NS, "a")]).with(&[disk("Delete")]).plan("app --hold-volumes --protect-data");

    assert_deletes(&plan, "PersistentVolumeClaim/data ConfigMap/a");
    assert_eq!(why_kept(&plan, "PersistentVolume/pv"), KeepReason::HeldVolume);
    assert_eq!(reasons(&plan, "PersistentVolume/pv", "ConfigMap/a"), ["hold-first"]);
    assert_eq!(plan.outliving().count(), 1);
}

#[test]
fn a_volume_that_cannot_be_read_cannot_be_held() {
    let world = app(&[bound_pvc()]).with(&[disk("Delete")]).forbidding("PersistentVolume");

    assert_eq!(only_refusal(&world.plan("app --hold-volumes")).cause, RefusalCause::CannotHold);
    assert_eq!(world.plan("app").refusals, []);
}

#[rstest]
#[case::held(held_disk(), 1)]
#[case::retained_by_its_owner(disk("Retain"), 0)]
fn deleting_a_held_volume_destroys_its_disk(#[case] volume: Value, #[case] risks: usize) {
    let world = cluster(&[volume]);

    assert_eq!(world.plan("persistentvolume/pv").risks().count(), risks);
    assert_eq!(restoring(&world, "persistentvolume/pv", &[]).skipped.len(), risks);
}

fn with_status(object: Value, status: Value) -> Value {
    object.with(json!({"status": status}))
}

fn order(plan: &RestorePlan) -> String {
    plan.schedule
        .steps()
        .map(|step| label_of(step.candidate.id()))
        .filter(|label| !label.contains("unwind."))
        .collect::<Vec<_>>()
        .join(" ")
}

fn assert_in_order(plan: &RestorePlan, labels: &str) {
    let order = order(plan);
    let found: Vec<&str> = order.split(' ').filter(|label| labels.split(' ').any(|wanted| wanted == *label)).collect();
    assert_eq!(found.join(" "), labels, "{order}");
}

#[test]
fn what_is_named_comes_before_what_names_it() {
    let user = bucket(NS, "a").with(json!({"spec": {"serverRef": {"name": "z"}}}));

    let plan = restoring(&app(&[user, object(CLOUD, "Server", NS, "z")]), "app", &[]);

    assert_eq!(order(&plan), "Server/z Bucket/a");
}

#[rstest]
#[case::an_identity(json!({"id": "x", "observedGeneration": 1, "conditions": [{"type": "Ready"}]}), json!({"id": "x", "conditions": []}), "Bucket/logs Deployment/op")]
#[case::only_conditions(json!({"conditions": [{"type": "Ready"}]}), Value::Null, "Deployment/op Bucket/logs")]
fn a_status_is_back_before_its_operator(#[case] status: Value, #[case] restored: Value, #[case] expected: &str) {
    let members = [&operator(NS, "op", CLOUD_GROUP)[..], &[with_status(bucket(NS, "logs"), status)]].concat();

    let plan = restoring(&app(&members), "app", &[]);

    assert_eq!(content::exact(step(&plan, "Bucket/logs"), &plan.owners).body["status"], restored);
    assert_in_order(&plan, expected);
}

#[rstest]
#[case::held(vec![held_disk()], true)]
#[case::destroyed(vec![], false)]
fn an_operator_gets_its_pvc_and_its_status_only_with_the_disk(#[case] survivors: Vec<Value>, #[case] is_back: bool) {
    let server = with_status(object("postgresql.cnpg.io/v1", "Cluster", NS, "db"), json!({"currentPrimary": "db-1"}));
    let mut pvc = bound_pvc().owned_by(&live(&server));
    pvc["metadata"]["ownerReferences"][0]["controller"] = true.into();

    let plan = restoring(&app(&[server]).with(&[pvc, disk("Delete")]), "app --hold-volumes", &survivors);

    let body = content::exact(step(&plan, "Cluster/db"), &plan.owners).body;
    assert_eq!(body["metadata"]["annotations"]["cnpg.io/reconciliationLoop"] == "disabled", is_back);
    assert_eq!(order(&plan).contains("PersistentVolumeClaim/data"), is_back);
    assert_eq!(plan.losses.iter().any(|(id, _)| &*id.name == "data"), !is_back);
}

#[rstest]
#[case::of_pods("pods", "Deployment/mesh MutatingWebhookConfiguration/mesh Deployment/web")]
#[case::of_deployments("deployments", "Deployment/mesh Deployment/web MutatingWebhookConfiguration/mesh")]
fn only_an_injector_comes_before_other_workloads(#[case] resource: &str, #[case] expected: &str) {
    let mut injector = webhook("mesh", "mesh", "mesh", "CREATE").with(json!({"kind": "MutatingWebhookConfiguration"}));
    injector["webhooks"][0]["rules"] = json!([{"resources": [resource], "operations": ["CREATE"]}]);
    let mesh = with_status(deployment("mesh", "mesh").with(json!({"spec": {"replicas": 0}})), json!({"replicas": 0}));

    let plan = restoring(&app(&[injector, mesh, deployment("shop", "web")]), "app", &[]);

    assert_in_order(&plan, expected);
}

#[test]
fn a_new_pvc_in_the_place_of_a_held_one_is_refused() {
    let candidates = saved(&app(&[bound_pvc()]).with(&[disk("Delete")]), "app --hold-volumes");
    let new = bound_pvc().with(json!({"metadata": {"uid": "new"}, "spec": {"volumeName": "other"}}));

    let plan =
        cluster(&[held_disk()]).with_live(&new).ask(|view| restore::plan(view, &Rules::default(), &candidates, &[]));

    assert_eq!(plan.unwrap().refusals[0].cause, RefusalCause::PvcReplaced);
}

#[rstest]
#[case::installed_anew(json!({}), true)]
#[case::restored_earlier(json!({content::RESTORED: "uid of Secret default/sh.helm.release.v1.app.v1"}), false)]
fn an_old_release_is_not_mixed_into_a_new_one(#[case] annotations: Value, #[case] is_refused: bool) {
    let labels = json!({"metadata": {"labels": {"owner": "helm", "name": "app"}}});
    let [first, second] =
        [1, 2].map(|number| secret(NS, &format!("sh.helm.release.v1.app.v{number}")).with(labels.clone()));
    let candidates =
        saved(&cluster(&[first.clone(), second]), "secret/sh.helm.release.v1.app.v1 secret/sh.helm.release.v1.app.v2");
    let world = cluster(&[]).with_live(&first.with(json!({"metadata": {"uid": "new", "annotations": annotations}})));

    let plan = world.ask(|view| restore::plan(view, &Rules::default(), &candidates, &[])).unwrap();

    assert_eq!(plan.refusals.iter().any(|refusal| refusal.cause.code() == "installed-anew"), is_refused);
}

#[rstest]
#[case("secret", Some("Secret/keys"))]
#[case("configmap/shop/a", Some("Namespace/shop ConfigMap/a"))]
#[case("secret/typo", None)]
fn a_part_comes_back_with_its_namespace(#[case] pattern: &str, #[case] expected: Option<&str>) {
    let world = app(&[namespace("shop"), config_map("shop", "a"), secret(NS, "keys"), deployment(NS, "web")]);
    let (candidates, only) = (saved(&world, "app"), [pattern.parse().unwrap()]);

    let plan = emptied(&world, &[]).ask(|view| restore::plan(view, &Rules::default(), &candidates, &only));

    let labels =
        plan.map(|plan| plan.schedule.steps().map(|step| label_of(step.candidate.id())).collect::<Vec<_>>().join(" "));
    assert_eq!(labels.ok().as_deref(), expected);
}

#[rstest]
#[case::a_new_default(json!({"immutable": false}), "")]
#[case::more_data(json!({"data": {"b": "2"}}), ".data.b")]
#[case::another_value(json!({"data": {"a": "2"}}), ".data.a")]
#[case::nothing(json!({"data": null}), ".data.a")]
fn a_live_object_differs_where_it_lacks_what_was_saved(#[case] fields: Value, #[case] expected: &str) {
    let settings = object("v1", "ConfigMap", NS, "a").with(json!({"data": {"a": "1"}}));
    let plan = restoring(&cluster(std::slice::from_ref(&settings)), "configmap/a", &[]);

    assert_eq!(content::differences(step(&plan, "ConfigMap/a"), &settings.with(fields)).join(" "), expected);
}

#[rstest]
#[case::a_database("sql", "--hold-volumes", true)]
#[case::abandoned("sql", "--hold-volumes --abandon", false)]
#[case::nothing_is_held("sql", "", false)]
#[case::of_another_server("cloud", "--hold-volumes", false)]
fn a_finalizer_must_not_empty_a_held_disk(#[case] server_name: &str, #[case] flags: &str, #[case] is_refused: bool) {
    let server = object(CLOUD, "Server", NS, "sql").held(CLEAN_UP);
    let tables = object(CLOUD, "Database", NS, "shop")
        .held(CLEAN_UP)
        .with(json!({"spec": {"serverRef": {"name": server_name}}}));
    let world = app(&[server.clone(), tables]).with(&[bound_pvc().owned_by(&live(&server)), disk("Delete")]);

    let refused: Vec<String> = world
        .plan(&format!("app {flags}"))
        .refusals
        .iter()
        .flat_map(|refusal| &refusal.objects)
        .map(label_of)
        .collect();

    assert_eq!(refused.join(" "), if is_refused { "Database/shop" } else { "" });
}

#[test]
fn a_disk_whose_pvc_is_still_being_deleted_is_held() {
    let bound = disk("Delete").with(
        json!({"spec": {"claimRef": {"uid": live(&bound_pvc())["metadata"]["uid"]}}, "status": {"phase": "Bound"}}),
    );
    let world = app(&[bound_pvc()]).with(std::slice::from_ref(&bound));

    let plan = restoring(&world, "app", &[crate::world::terminating(bound_pvc()), bound]);

    assert_eq!(plan.warnings.iter().map(|warning| warning.code()).collect::<Vec<_>>(), ["disks-still-there"]);
    assert_eq!((plan.losses, plan.skipped), (Vec::new(), Vec::new()));
}

#[test]
fn a_note_of_format_1_opens() {
    let document = serde_json::from_str(include_str!("../fixtures/backup-note-format-1.json")).unwrap();

    let note = kube_unwind_plan::store::backup::decode_note(&document).unwrap();

    assert_eq!((&*note.place, &*note.backup.title), ("/backups/shop.age", "Delete Namespace shop"));
}

#[rstest]
#[case::a_secret_by_a_person(written_by(secret(NS, "data"), "kubectl-create"), true)]
#[case::a_secret_by_an_operator(written_by(secret(NS, "data"), "manager"), false)]
#[case::a_pvc(written_by(bound_pvc(), "kubectl-create"), false)]
fn what_is_made_again_during_a_teardown_is_saved_only_from_its_author(
    #[case] object: Value,
    #[case] wins: bool,
    #[values(true, false)] is_named: bool,
) {
    let id = ObjectRef { namespace: Some("shop".into()), ..id_of(&object) };
    let world = cluster(&[namespace("shop"), object.with(json!({"metadata": {"namespace": "shop"}}))]);
    let target = if is_named { format!("{}/shop/data", id.kind.kind) } else { "namespace/shop".into() };
    let mut progress = Progress::default();
    progress.has_begun = true;

    let plan = world.plan(&target);

    let wanted = backup::wanted(&plan, &progress, &Rules::default());
    let later = &wanted.iter().find(|wanted| wanted.entry.id == id).unwrap().entry;
    assert_eq!(later.supersedes(&IndexEntry { uid: "first".into(), ..later.clone() }), wins);
}

#[rstest]
#[case::unreadable(cluster(&[disk("Retain")]).forbidding("PersistentVolume"), "disk-not-checked")]
#[case::held_by_another_teardown(cluster(&[held_disk().with(json!({"metadata": {"name": "older"}}))]), "still-held")]
fn a_disk_that_may_have_the_data_is_named(#[case] world: World, #[case] code: &str) {
    let candidates = saved(&app(&[bound_pvc()]).with(&[disk("Delete")]), "app");

    let plan =
        world.serving(&bound_pvc()).ask(|view| restore::plan(view, &Rules::default(), &candidates, &[])).unwrap();

    assert_eq!(plan.warnings.iter().map(|warning| warning.code()).collect::<Vec<_>>(), [code]);
}
