//! A plan as text, as a diagram and as JSON.

use kube_unwind_plan::render;
use kube_unwind_plan::render::page::{Page, USUAL_WIDTH};
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::render::{Detail, Outline, PlanHeader};
use serde_json::json;
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, RBAC, bucket, claim, crd, deployment, namespace, object, operator, secret,
    service, stateful_set, volume,
};

use crate::plans::only_refusal;
use crate::world::{NS, World, app};

fn stack() -> World {
    let logs = bucket("shop", "logs").held(CLEAN_UP).with(json!({"spec": {"secretRef": {"name": "keys"}}}));
    let mut members =
        vec![namespace("shop"), crd(CLOUD, "Bucket"), secret("shop", "keys"), logs, stateful_set("shop", "db")];
    members.extend(operator("shop", "buckets", CLOUD_GROUP));
    app(&members).with(&[claim("shop", "data-db-0")])
}

fn outline(world: &World) -> Outline {
    let header = PlanHeader {
        title: None,
        context: "lab".into(),
        server: "https://127.0.0.1:6443".into(),
        has_backup: true,
        backup_warning: None,
    };
    Outline::new(&world.plan("app"), header, &Wording::default())
}

#[test]
fn as_text() {
    insta::assert_snapshot!(summary(&stack()).to_text(USUAL_WIDTH));
}

fn summary(world: &World) -> Page {
    outline(world).to_page(Detail::Summary)
}

fn database() -> World {
    let data = claim(NS, "data").with(json!({"spec": {"volumeName": "pv"}}));
    let disk = json!({"spec": {"capacity": {"storage": "500Gi"}, "csi": {"driver": "d", "volumeHandle": "vol-0a1b"}}});
    let address = json!({"loadBalancer": {"ingress": [{"hostname": "web-123.elb.example.com"}]}});
    let balancer = service(NS, "db").with(json!({"spec": {"type": "LoadBalancer"}, "status": address}));
    let volume = volume("pv", &data, "Delete").with(disk);
    app(&[deployment(NS, "db"), balancer, data, secret(NS, "password"), secret(NS, "old").kept()]).with(&[volume])
}

#[test]
fn with_risks_at_70_columns() {
    insta::assert_snapshot!(summary(&database()).to_text(70));
}

#[test]
fn as_markdown() {
    insta::assert_snapshot!(summary(&database()).to_markdown());
}

#[test]
fn two_thousand_objects_of_many_kinds_fit_a_screen() {
    let mut members = Vec::new();
    for number in 0..500 {
        let name = format!("part-{number}");
        let custom = object(CLOUD, &format!("Kind{}", number % 40), NS, &name).held(CLEAN_UP);
        members.extend([deployment(NS, &name), secret(NS, &name), service(NS, &name), custom]);
    }

    let outline = outline(&app(&members));

    let summary = outline.to_page(Detail::Summary).to_text(USUAL_WIDTH);
    assert!(summary.lines().count() <= 40, "{summary}");
    assert!(outline.to_page(Detail::Full).to_text(USUAL_WIDTH).contains("Secret default/part-499"));
}

#[test]
fn a_hostile_name_is_inert_in_markdown() {
    let name = "@all <img> [a](b) `x` www.example.com";
    let markdown = summary(&app(&[object(RBAC, "ClusterRole", "", name)])).to_markdown();

    assert!(markdown.contains("`@all` `<img>` `[a](b)` `` `x` `` `www.example.com`"), "{markdown}");
}

#[test]
fn as_mermaid() {
    insta::assert_snapshot!(outline(&stack()).to_mermaid());
}

#[test]
fn as_json() {
    let world = app(&[crd(CLOUD, "Bucket"), bucket(NS, "logs"), secret(NS, "keys").kept()]);

    insta::assert_snapshot!(serde_json::to_string_pretty(&outline(&world)).unwrap());
}

#[test]
fn refused() {
    let plan = stack().with(&[bucket("billing", "invoices").held(CLEAN_UP)]).plan("app");

    insta::assert_snapshot!(render::refusal::refusal(only_refusal(&plan), &Wording::default()));
}

fn hostile_outline() -> Outline {
    outline(&app(&[object(RBAC, "ClusterRole", "", "a\"]\nclick n0 <b>\u{1b}[2J")]))
}

#[test]
fn a_hostile_name_is_inert_in_text() {
    assert!(!hostile_outline().to_page(Detail::Full).to_text(USUAL_WIDTH).contains('\u{1b}'));
}

#[test]
fn a_hostile_name_is_inert_in_a_diagram() {
    let diagram = hostile_outline().to_mermaid();

    assert_eq!(diagram.lines().count(), 2, "{diagram}");
    assert_eq!(diagram.matches('"').count(), 2, "{diagram}");
    assert!(!diagram.contains('<'), "{diagram}");
}
