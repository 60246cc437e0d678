//! What users read.

use kube_unwind_plan::inspect::why;
use kube_unwind_plan::render::Outline;
use serde_json::{Value, json};
use unwind_testkit::objects::*;

use crate::world::{World, live};

fn stack() -> World {
    let logs = bucket("shop", "logs").held(CLEAN_UP).with(json!({"spec": {"secretRef": {"name": "keys"}}}));
    let members = [namespace("shop"), crd(CLOUD, "Bucket"), secret("shop", "keys"), logs, stateful_set("shop", "db")];
    World::default()
        .release("app", &[&members[..], &operator("shop", "buckets", CLOUD_GROUP)].concat())
        .with(&[claim("shop", "data-db-0")])
}

fn outline(world: &World) -> Outline {
    Outline::new(&world.plan("app"), None, "lab", "https://127.0.0.1:6443")
}

#[test]
fn a_plan() {
    let outline = outline(&stack());
    insta::assert_snapshot!("plan_text", outline.to_text(false));
    insta::assert_snapshot!("plan_mermaid", outline.to_mermaid());
}

#[test]
fn a_plan_as_json() {
    let world = World::default()
        .release("app", &[crd(CLOUD, "Bucket"), bucket("default", "logs"), secret("default", "keys").kept()]);
    insta::assert_snapshot!(serde_json::to_string_pretty(&outline(&world)).unwrap());
}

#[test]
fn a_refusal() {
    insta::assert_snapshot!(stack().with(&[bucket("billing", "invoices").held(CLEAN_UP)]).plan("app").refusals[0]);
}

#[test]
fn a_hostile_name_stays_text() {
    let outline =
        outline(&World::default().release("app", &[object(RBAC, "ClusterRole", "", "a\"]\nclick n0 <b>\u{1b}[2J")]));
    assert!(!outline.to_text(true).contains('\u{1b}'));
    let diagram = outline.to_mermaid();
    assert!(diagram.lines().count() == 2 && diagram.matches('"').count() == 2 && !diagram.contains('<'), "{diagram}");
}

#[test]
fn every_cause_of_a_stuck_deletion() {
    let dying = |object: Value| object.with(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    let logs = dying(bucket("shop", "logs").held(CLEAN_UP));
    let [account, role, bound, workload] = operator("ops", "buckets", CLOUD_GROUP);
    let running = workload.with(
        json!({"status": {"observedGeneration": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}}),
    );
    let run_as =
        |workloads: &[Value]| [&[logs.clone(), account.clone(), role.clone(), bound.clone()], workloads].concat();
    let crash = json!({"spec": {"serviceAccountName": "buckets"}, "status": {"containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}});
    let crashing = pod("ops", "buckets-1").labelled("app", "buckets").owned_by(&live(&running)).with(crash);
    let unavailable = json!({"status": {"conditions": [{"type": "Available", "status": "False", "reason": "ServiceNotFound", "message": "no such service"}]}});
    let parent = dying(config_map("shop", "parent").held("foregroundDeletion"));
    let mounting = pod("shop", "db")
        .with(json!({"spec": {"nodeName": "n1", "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}}));
    let used = dying(claim("shop", "data").held("kubernetes.io/pvc-protection"));
    let lost = object("v1", "Node", "", "n1")
        .with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    let checked = logs.clone().labelled("checked", "true");
    let cases = [
        ("gone", vec![dying(namespace("shop")), logs.clone()]),
        ("scaled to zero", run_as(&[running.clone().with(json!({"spec": {"replicas": 0}}))])),
        ("crashing", run_as(&[running.clone(), crashing])),
        ("without rights", vec![logs.clone(), account.clone(), role.clone(), running.clone()]),
        ("slow", run_as(std::slice::from_ref(&running))),
        (
            "an APIService",
            vec![dying(namespace("shop")), api_service("metrics.test", "gone", "adapter").with(unavailable)],
        ),
        ("a webhook", vec![checked, webhook("checks", "gone", "checker", "UPDATE")]),
        ("a descendant", vec![logs.clone().owned_by(&live(&parent)), parent.clone()]),
        ("a returning child", vec![secret("shop", "child").owned_by(&live(&parent)), parent]),
        ("a claim in use", vec![used.clone(), mounting.clone()]),
        ("a lost node", vec![used, dying(mounting), lost]),
    ];
    let explain = |(name, objects): (&str, Vec<Value>)| {
        let findings = World::default().with(&objects).ask(|view| why::everything(view, "")).unwrap();
        format!("# {name}\n{}\n", findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    };
    insta::assert_snapshot!(cases.map(explain).join("\n"));
}
