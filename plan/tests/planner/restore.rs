//! What a backup saves, and what a restore makes of it.

use std::sync::Arc;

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
    Build, CLOUD, bucket, config_map, crd, deployment, job, namespace, pod, secret, service, webhook,
};

use crate::plans::{assert_deletes, label_of, only_refusal, reasons, why_kept};
use crate::risks::{bound_pvc, disk};
use crate::world::{NS, World, app, cluster, live};

/// What a teardown of `words` would save.
fn saved(world: &World, words: &str) -> Vec<Arc<Candidate>> {
    let plan = world.plan(words);
    let mut candidates = Vec::new();
    for wanted in backup::wanted(&plan, &Progress::default()) {
        let (_, json) = world.objects.iter().find(|(id, _)| *id == wanted.entry.id).unwrap();
        let body: Value = serde_json::from_str(json).unwrap();
        candidates.push(Arc::new(Candidate::new(SavedObject::new(wanted.completed(&body), &body)).unwrap()));
    }
    candidates
}

/// A cluster that serves the same kinds, and has only the default namespace and `objects`.
fn emptied(world: &World, objects: &[Value]) -> World {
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
    emptied(world, survivors).ask(|view| restore::plan(view, &Rules::default(), &candidates)).unwrap()
}

fn step<'p>(plan: &'p RestorePlan, label: &str) -> &'p Step {
    plan.schedule.steps().find(|step| label_of(step.candidate.id()) == label).expect(label)
}

fn batches(stage: &Stage) -> Vec<String> {
    let labels = |batch: &Vec<Step>| batch.iter().map(|step| label_of(step.candidate.id())).collect::<Vec<_>>();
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
    let rest = ["Service/op", "Deployment/op", "Bucket/logs", "ValidatingWebhookConfiguration/check"];
    assert_eq!(batches(&schedule.lanes[0][0]), rest);
    assert_eq!(batches(&schedule.last), ["Kustomization/apps"]);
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
#[case::started_by_a_controller(job("shop", "x"), Some(SkipReason::StartedByController))]
#[case::started_by_a_person(job("shop", "x").with(json!({"metadata": {"managedFields": [{"manager": "kubectl"}]}})), None)]
fn a_job_runs_again_only_if_a_person_started_it(#[case] job: Value, #[case] expected: Option<SkipReason>) {
    let plan = restoring(&cluster(&[namespace("shop"), job]), "namespace/shop", &[]);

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
