//! The inferred order and the search for leftovers, against controllers that punish a mistake.

use std::time::Instant;

use serde_json::json;
use unwind_testkit::objects::*;
use unwind_testkit::{is_terminating, label, until};

use crate::{CLEAN_UP_TAKES, NS, bucket_operator, deletions, lab};

#[test]
fn an_operator_outlives_children_that_are_made_at_run_time_and_late() {
    let lab = lab();
    let before = lab.census();
    let mut seen = None;
    lab.operate("ops", "buckets", move |api| {
        let live = api.get(&object(CLOUD, "Site", "shop", "web"));
        // A reconcile that was in flight makes one more child after its parent is gone.
        match (&live, seen.take()) {
            (Some(site), _) => _ = api.create(&bucket("shop", "assets").held(CLEAN_UP).owned_by(site)),
            (None, Some(site)) => _ = api.create(&bucket("shop", "late").held(CLEAN_UP).owned_by(&site)),
            _ => {}
        }
        seen = live;
    });
    let more = [namespace("ops"), namespace("shop"), crd(CLOUD, "Site"), object(CLOUD, "Site", "shop", "web")];
    lab.apply("app", &[&bucket_operator(&lab, "ops")[..], &more].concat()).ok();
    lab.await_cloud(1);
    lab.delete("app").ok().says("Bucket shop/late gone");
    lab.assert_as_before(&before);
}

#[test]
fn an_operator_that_another_resource_owns_outlives_its_own_resources() {
    let lab = lab();
    let before = lab.census();
    let mut inner = bucket_operator(&lab, NS);
    let (workload, stack) = (inner.pop().unwrap(), object("stacks.unwind.test/v1", "Stack", NS, "main"));
    lab.apply(
        "app",
        &[&inner[..], &[crd("stacks.unwind.test/v1", "Stack"), stack.clone(), bucket(NS, "logs")]].concat(),
    )
    .ok();
    lab.create(&[workload.owned_by(&lab.live(&stack))]);
    lab.await_cloud(1);
    lab.delete("app").ok();
    lab.assert_as_before(&before);
}

#[test]
fn rights_outlive_the_pods_and_not_only_the_workload() {
    let lab = lab();
    let [account, role, bound, _] = operator(NS, "agent", "agents.unwind.test");
    let agents = workload("DaemonSet", NS, "agent").pods(json!({"serviceAccountName": "agent"}));
    lab.apply("app", &[account.clone(), role, bound.clone(), agents.clone()]).ok();
    let stopping = pod(NS, "agent-1").held(HOLD).with(json!({"spec": {"serviceAccountName": "agent"}}));
    let mut owned = stopping.clone().owned_by(&lab.live(&agents));
    owned["metadata"]["ownerReferences"][0]["controller"] = false.into();
    lab.create(&[owned]);
    lab.delete("app --timeout=3s").exits(4).says("Pod default/agent-1");
    lab.assert_gone(&[agents]);
    lab.delete("app --timeout=2s").exits(4);
    lab.assert_intact(&[account.clone(), bound]);
    lab.clear_finalizers(&stopping);
    lab.delete("app").ok();
    lab.assert_gone(&[account, stopping]);
}

#[test]
fn a_load_balancer_is_finalized_before_its_controller_in_another_release() {
    let lab = lab();
    let before = lab.census();
    lab.operate(NS, "balancer", lab.provisioner("networking.k8s.io/v1", "Ingress", CLEAN_UP_TAKES, |_, _| true));
    let ingress = object("networking.k8s.io/v1", "Ingress", NS, "web")
        .with(json!({"spec": {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}}));
    lab.apply("controller", &operator(NS, "balancer", "networking.k8s.io")).ok();
    for targets in ["web", "controller web"] {
        lab.apply("web", std::slice::from_ref(&ingress)).ok();
        lab.await_cloud(1);
        lab.delete(targets).ok();
        assert!(lab.cloud.lock().unwrap().is_empty());
    }
    lab.assert_as_before(&before);
}

#[test]
fn a_volume_is_reclaimed_before_its_driver_goes() {
    let lab = lab();
    let (data, retained) = (claim(NS, "data-db-0"), claim(NS, "retained"));
    let (cloud, mut released) = (lab.cloud.clone(), None);
    lab.operate(NS, "driver", move |api| {
        for disk in api
            .list("v1", "PersistentVolume", "")
            .iter()
            .filter(|disk| disk["spec"]["persistentVolumeReclaimPolicy"] == "Delete")
        {
            if disk["status"]["phase"] == "Bound" {
                cloud.lock().unwrap().insert(label(disk));
            } else if disk["status"]["phase"] == "Released"
                && !is_terminating(disk)
                && released.get_or_insert_with(Instant::now).elapsed() > CLEAN_UP_TAKES
            {
                cloud.lock().unwrap().remove(&label(disk));
                api.delete(disk);
            }
        }
    });
    let (disk, archive) = (volume("disk", &data, "Delete"), volume("archive", &retained, "Retain"));
    lab.create(std::slice::from_ref(&archive));
    lab.apply("app", &[&operator(NS, "driver", "")[..], &[disk.clone(), stateful_set(NS, "db"), retained]].concat())
        .ok();
    lab.await_cloud(1);
    lab.delete("app --include=volumes").ok().says("PersistentVolume archive: its reclaim policy is Retain");
    assert!(lab.cloud.lock().unwrap().is_empty());
    lab.assert_gone(&[disk, data]);
    lab.assert_intact(&[archive]);
}

#[test]
fn background_deletion_suits_operators_that_foreground_would_deadlock() {
    let lab = lab();
    lab.create(&[&[crd(CLOUD, "Bucket")][..], &operator(NS, "buckets", CLOUD_GROUP)].concat());
    // It needs a child in order to finalize, and remakes that child for as long as the parent exists.
    let marker = config_map(NS, "in-use");
    let (needed, remade) = (marker.clone(), marker.clone());
    lab.operate(
        NS,
        "buckets",
        lab.provisioner(CLOUD, "Bucket", CLEAN_UP_TAKES, move |api, _| api.get(&needed).is_some()),
    );
    lab.operate(NS, "buckets", move |api| {
        api.list(CLOUD, "Bucket", NS).iter().for_each(|parent| _ = api.create(&remade.clone().owned_by(parent)))
    });
    lab.apply("app", &[bucket(NS, "logs")]).ok();
    lab.await_cloud(1);
    lab.live(&marker);
    lab.delete("app").ok();
    lab.assert_gone(&[bucket(NS, "logs"), marker]);
    assert_eq!(deletions(&lab)[0], "logs");
}

#[test]
fn a_namespace_is_emptied_while_it_is_active() {
    let lab = lab();
    let before = lab.census();
    // Its clean-up makes an object, which a Terminating namespace would reject.
    lab.operate(
        "shop",
        "buckets",
        lab.provisioner(CLOUD, "Bucket", CLEAN_UP_TAKES, |api, _| api.create(&config_map("shop", "receipt")).is_some()),
    );
    let [account, role, bound, workload] = operator("shop", "buckets", CLOUD_GROUP);
    let outside = [crd(CLOUD, "Bucket"), role, bound];
    lab.create(
        &[&outside[..], &[namespace("shop"), account, workload, service("shop", "buckets"), bucket("shop", "logs")]]
            .concat(),
    );
    lab.await_cloud(1);
    lab.create(&[api_service("metrics.unwind.test", "shop", "buckets")]);
    lab.delete("ns/shop").exits(3).says("v1.metrics.unwind.test");
    lab.delete("ns/shop --include=dependents").ok();
    lab.assert_intact(&outside);
    outside.iter().for_each(|object| _ = lab.api.delete(object));
    until("the CRD is gone", || lab.api.is_absent(&outside[0]).then_some(()));
    lab.assert_as_before(&before);
}
