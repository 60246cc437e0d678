//! Flux, Argo CD and KubeVela as stand-ins, and the real kubectl's ApplySet.

use serde_json::{Value, json};
use unwind_testkit::objects::*;
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, flux, is_terminating, until};

use crate::{NS, deletions, lab};

const ARGO: &str = "argoproj.io/v1alpha1";
const VELA: &str = "core.oam.dev/v1beta1";

#[test]
fn a_bootstrapped_flux_comes_down_to_an_empty_cluster() {
    let lab = lab();
    let before = lab.census();
    flux::bootstrap(&lab);
    lab.unwind("list -A")
        .ok()
        .says("flux:flux-system")
        .says("kustomization.kustomize.toolkit.fluxcd.io/apps flux ready");
    lab.delete("kustomization/apps -n flux-system")
        .exits(3)
        .says("Kustomization flux-system/flux-system would put back");
    lab.delete("helm:cloud -n cloud --abandon").exits(3).says("HelmRelease cloud/cloud would put back");
    lab.unwind("why bucket/media -n shop").exits(4).says("Kustomization flux-system/apps puts it back");
    lab.api.patch(&object(flux::HELM, "HelmRelease", "cloud", "cloud"), json!({"spec": {"suspend": true}}));
    lab.api.set_finalizer(&lab.live(&bucket("shop", "media")), HOLD, true);
    let teardown = "flux:flux-system --include=volumes,crds";
    lab.delete(&format!("{teardown} --timeout=5s")).exits(4).says("left suspended");
    lab.assert_intact(&[deployment("cloud", "buckets"), deployment("flux-system", "flux")]);
    until("only our finalizer is left", || lab.cloud.lock().unwrap().is_empty().then_some(()));
    lab.clear_finalizers(&bucket("shop", "media"));
    lab.delete(teardown).ok();
    lab.assert_as_before(&before);
}

/// Restores members, hangs while paused, and on deletion removes whatever `is_marked` still picks.
fn reconciler(
    lab: &Lab,
    version: &'static str,
    members: Vec<(&'static str, Value)>,
    is_marked: fn(&Value, &str) -> bool,
) {
    lab.every(move |api| {
        for application in api.list(version, "Application", NS) {
            let (meta, name) = (&application["metadata"], application["metadata"]["name"].as_str().unwrap());
            let is_paused = meta["annotations"]["argocd.argoproj.io/skip-reconcile"] == "true"
                || meta["labels"]["controller.core.oam.dev/pause"] == "true";
            if is_paused
                || !api.list(ARGO, "AppProject", NS).iter().any(|project| !is_terminating(project)) && version == ARGO
            {
                continue;
            }
            for (_, member) in members.iter().filter(|(owner, _)| *owner == name) {
                match api.get(member) {
                    Some(live) if is_terminating(&application) && is_marked(&live, name) => _ = api.delete(member),
                    None if !is_terminating(&application) => _ = api.create(member),
                    _ => {}
                }
            }
            if is_terminating(&application) {
                api.set_finalizer(&application, HOLD, false);
            }
        }
    });
}

fn listed(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "namespace": NS, "name": object["metadata"]["name"]})
}

#[test]
fn argo_applications_go_by_waves_and_kept_members_are_unmarked() {
    let lab = lab();
    let tracked = |owner: &'static str, object: Value| {
        let group = object["apiVersion"].as_str().unwrap().split_once('/').map_or("", |(group, _)| group);
        let id = format!(
            "{owner}:{group}/{}:default/{}",
            object["kind"].as_str().unwrap(),
            object["metadata"]["name"].as_str().unwrap()
        );
        (owner, object.noted("argocd.argoproj.io/tracking-id", &id))
    };
    let application = |name: &str, members: &[&Value]| {
        let spec = json!({"project": "team", "destination": {"name": "in-cluster"}, "syncPolicy": {"automated": {}}});
        object(ARGO, "Application", NS, name).held(HOLD).with(
            json!({"spec": spec, "status": {"resources": members.iter().copied().map(listed).collect::<Vec<_>>()}}),
        )
    };
    let wave = |name: &str, wave: &str| config_map(NS, name).noted("argocd.argoproj.io/sync-wave", wave);
    let (early, late, kept) = (
        wave("early", "-1"),
        wave("late", "1"),
        wave("kept", "0").noted("argocd.argoproj.io/sync-options", "Delete=false"),
    );
    let child = application("child", &[&early, &late, &kept]);
    lab.create(&["Application", "ApplicationSet", "AppProject"].map(|kind| crd(ARGO, kind)));
    let set = lab.create(&[object(ARGO, "AppProject", NS, "team"), object(ARGO, "ApplicationSet", NS, "set")]);
    let parent = lab.create(&[application("parent", &[&child]).owned_by(&set)]);
    let members = vec![
        tracked("parent", child.clone()),
        tracked("child", early.clone()),
        tracked("child", late.clone()),
        tracked("child", kept.clone()),
    ];
    reconciler(&lab, ARGO, members, |live, _| {
        live["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"].is_string()
    });
    lab.live(&kept);
    lab.delete("application/child").exits(3).says("Application default/parent would put back");
    lab.delete("application/parent").exits(3).says("ApplicationSet default/set would put back");
    lab.delete("applicationset/set appproject/team").ok();
    assert_eq!(deletions(&lab), ["set", "late", "early", "child", "parent", "team"]);
    lab.assert_gone(&[parent, child, early, late]);
    lab.assert_intact(&[kept]);
}

#[test]
fn a_kubevela_resource_goes_with_its_last_sharer() {
    let lab = lab();
    let owned =
        |object: Value, name: &str| object.labelled("app.oam.dev/name", name).labelled("app.oam.dev/namespace", NS);
    let common = owned(config_map(NS, "common"), "a").noted("app.oam.dev/shared-by", "default/a,b");
    lab.create(&[crd(VELA, "Application"), crd(VELA, "ResourceTracker").with(json!({"spec": {"scope": "Cluster"}}))]);
    let before = lab.census();
    for name in ["a", "b"] {
        let own = owned(config_map(NS, name), name);
        let tracker = owned(object(VELA, "ResourceTracker", "", name), name)
            .with(json!({"spec": {"managedResources": [listed(&own), listed(&common)]}}));
        lab.create(&[own, common.clone(), tracker, object(VELA, "Application", NS, name).held(HOLD)]);
    }
    reconciler(&lab, VELA, vec![("a", common.clone()), ("b", common.clone())], |live, name| {
        live["metadata"]["labels"]["app.oam.dev/name"] == name
    });
    let uid = lab.live(&common)["metadata"]["uid"].clone();
    lab.delete("application/a").ok().says("still held by kubevela:default/b");
    let left = lab.live(&common)["metadata"].clone();
    assert_eq!((&left["uid"], &left["labels"]["app.oam.dev/name"]), (&uid, &json!("b")));
    lab.delete("application/b").ok();
    lab.assert_as_before(&before);
}

#[test]
fn an_applyset_of_the_real_kubectl_goes_with_its_parent() {
    let lab = lab();
    lab.create(&[config_map(NS, "bystander")]);
    let before = lab.census();
    let file = lab.file(&[deployment(NS, "web"), service(NS, "web"), object(RBAC, "ClusterRole", "", "reader")]);
    lab.spawn(
        lab.command(Tool::Kubectl.path(), &format!("apply -n default --prune --applyset=app -f {file}"))
            .env("KUBECTL_APPLYSET", "true"),
    )
    .finish()
    .ok();
    lab.unwind("list").ok().says("applyset:app");
    lab.delete("applyset:app").ok();
    lab.assert_as_before(&before);
}
