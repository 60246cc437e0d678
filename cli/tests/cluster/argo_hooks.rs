//! Argo CD's delete hooks and syncs, with a stand-in for its application controller.

use std::slice::from_ref;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, config_map, crd, object};
use unwind_testkit::{Api, Lab, is_terminating, name_of};

use crate::{NS, lab};

const ARGO: &str = "argoproj.io/v1alpha1";
const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const CASCADE: &str = "resources-finalizer.argocd.argoproj.io";
const PRE: &str = "pre-delete-finalizer.argocd.argoproj.io";
const POST: &str = "post-delete-finalizer.argocd.argoproj.io";

fn tracked(name: &str) -> Value {
    config_map(NS, name).noted(TRACKING_ID, &format!("shop:/ConfigMap:{NS}/{name}"))
}

fn install(lab: &Lab, members: &[Value], fields: Value) -> Value {
    let resources: Vec<Value> =
        members.iter().map(|member| json!({"kind": "ConfigMap", "namespace": NS, "name": name_of(member)})).collect();
    let application = object(ARGO, "Application", NS, "shop")
        .with(json!({"spec": {"destination": {"name": "in-cluster"}}, "status": {"resources": resources}}))
        .with(fields);

    lab.create(members);
    lab.create(&[crd(ARGO, "Application"), application])
}

fn marked_objects(api: &Api) -> Vec<Value> {
    let mut objects = api.list("v1", "ConfigMap", NS);
    objects.retain(|object| object["metadata"]["annotations"][TRACKING_ID].is_string());
    objects
}

/// Works through the finalizers in Argo CD's order. The cascade goes by the mark, and not by the list of members.
///
/// Each hook leaves a ConfigMap whose name says how many marked objects there were when it ran.
fn finalize(api: &Api, application: &Value) {
    let Some(live) = api.get(application) else { return };
    if !is_terminating(&live) || live["metadata"]["annotations"]["argocd.argoproj.io/skip-reconcile"] == "true" {
        return;
    }
    let finalizers = live["metadata"]["finalizers"].as_array().unwrap();
    let Some(next) = [PRE, CASCADE, POST].into_iter().find(|name| finalizers.contains(&json!(name))) else { return };

    let marked = marked_objects(api);
    if next == CASCADE {
        for object in &marked {
            api.delete(object);
        }
    } else {
        let phase = if next == PRE { "pre" } else { "post" };
        api.create(&config_map(NS, &format!("{phase}-saw-{}", marked.len())));
    }
    api.remove_finalizer(&live, next);
}

#[test]
fn hooks_run_before_and_after_the_members_and_a_kept_one_survives() {
    let lab = lab();
    let application = install(
        &lab,
        &[tracked("a"), tracked("kept").kept()],
        json!({"metadata": {"finalizers": [CASCADE, PRE, POST]}}),
    );
    lab.every(move |api| finalize(api, &application));

    lab.delete("application/shop").ok();

    lab.assert_gone(&[tracked("a")]);
    lab.assert_intact(&[tracked("kept")]);
    lab.await_all(&[config_map(NS, "pre-saw-1"), config_map(NS, "post-saw-0")]);
}

#[test]
fn a_sync_that_no_controller_ends_is_dropped() {
    let lab = lab();
    let hook = tracked("hook").held("argocd.argoproj.io/hook-finalizer");
    let syncing = json!({
        "metadata": {"finalizers": [CASCADE]},
        "operation": {"sync": {}},
        "status": {"operationState": {"phase": "Running"}},
    });
    let application = install(&lab, from_ref(&hook), syncing);

    lab.delete("application/shop --timeout=30s").ok().says("the sync was dropped");

    lab.assert_gone(&[application, hook]);
}
