//! Flux and the Flux operator, as stand-ins.

use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, HOLD, bucket, config_map, crd, deployment, object};
use unwind_testkit::{Lab, flux, is_terminating, wait_until};

use crate::{NS, assert_no_writes, joined, lab};

const FLUX_OPERATOR: &str = "fluxcd.controlplane.io/v1";
const EVERYTHING: &str = "flux:flux-system --include=volumes,crds";

#[test]
fn what_flux_would_restore_is_explained_and_not_deleted() {
    let lab = lab();
    flux::bootstrap(&lab);

    lab.unwind("list -A")
        .ok()
        .says("flux:flux-system")
        .says("kustomization.kustomize.toolkit.fluxcd.io/flux-system/apps flux ready");
    lab.delete("kustomization/apps -n flux-system")
        .exits(3)
        .says("Kustomization flux-system/flux-system would create these objects again");
    lab.delete("helm:cloud -n cloud --abandon")
        .exits(3)
        .says("HelmRelease cloud/cloud would create these objects again");
    lab.unwind("why bucket/media -n shop").exits(4).says("Kustomization flux-system/apps creates it again");

    assert_no_writes(&lab);
}

#[test]
fn a_bootstrapped_flux_is_deleted_down_to_an_empty_cluster() {
    let lab = lab();
    let before = lab.census();
    flux::bootstrap(&lab);
    // Flux does not uninstall a suspended release, so unwind has to.
    lab.api.patch(&object(flux::HELM, "HelmRelease", "cloud", "cloud"), json!({"spec": {"suspend": true}})).unwrap();

    lab.delete(EVERYTHING).ok();

    lab.assert_as_before(&before);
}

#[test]
fn a_stuck_flux_teardown_keeps_the_controllers_and_resumes() {
    let lab = lab();
    let before = lab.census();
    flux::bootstrap(&lab);
    let media = bucket("shop", "media");
    lab.api.add_finalizer(&lab.live(&media), HOLD).unwrap();

    // On a busy machine, one run may time out before it has come as far as the finalizer.
    wait_until("the Bucket is terminating", || {
        lab.delete(&format!("{EVERYTHING} --timeout=12s")).exits(4).says("still suspended");
        is_terminating(&lab.live(&media))
    });
    lab.assert_intact(&[deployment("cloud", "buckets"), deployment("flux-system", "flux")]);

    wait_until("the operator has cleaned up", || lab.is_cloud_empty());
    lab.clear_finalizers(&media);
    lab.delete(EVERYTHING).ok();
    lab.assert_as_before(&before);
}

/// Restores the members unless the installer's object is suspended. It never deletes one.
fn start_flux_operator(lab: &Lab, installer: Value, members: Vec<Value>) {
    lab.every(move |api| {
        let Some(live) = api.get(&installer) else { return };

        if is_terminating(&live) {
            api.remove_finalizer(&live, HOLD);
        } else if live["metadata"]["annotations"]["fluxcd.controlplane.io/reconcile"] != "disabled" {
            for member in &members {
                api.create(member);
            }
        }
    });
}

#[rstest]
#[case::resource_set("ResourceSet", "resourceset.fluxcd.controlplane.io")]
#[case::flux_instance("FluxInstance", "fluxcd.controlplane.io")]
fn a_flux_operator_object_is_deleted_with_its_labelled_members(#[case] kind: &str, #[case] label_prefix: &str) {
    let lab = lab();
    let unlabelled = config_map(NS, "unlabelled");
    lab.create(&[crd(FLUX_OPERATOR, kind), unlabelled.clone()]);
    let before = lab.census();

    let labels = json!({format!("{label_prefix}/name"): "apps", format!("{label_prefix}/namespace"): NS});
    let mut members = Vec::new();
    for member in [config_map(NS, "settings"), deployment(NS, "web")] {
        members.push(member.with(json!({"metadata": {"labels": labels}})));
    }
    let inventory = flux::inventory(&joined(&members, &[unlabelled]));
    let installer =
        object(FLUX_OPERATOR, kind, NS, "apps").held(HOLD).with(json!({"status": {"inventory": inventory}}));
    start_flux_operator(&lab, lab.create(&[installer]), members.clone());
    lab.await_all(&members);

    lab.delete("configmap/settings").exits(3).says(&format!("{kind} default/apps"));
    lab.assert_intact(&members);

    lab.delete(&format!("{kind}/apps")).ok();
    lab.assert_as_before(&before);
}
