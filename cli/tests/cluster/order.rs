//! The inferred order and the search for leftovers, against controllers that punish a mistake.

use std::slice::from_ref;
use std::time::Instant;

use serde_json::json;
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, HOLD, api_service, bucket, claim, config_map, crd, namespace, object,
    operator, pod, service, stateful_set, volume, workload,
};
use unwind_testkit::{Lab, is_terminating, label};

use crate::{CLEAN_UP_TAKES, NS, bucket_operator, deletions, joined, lab, until_stuck};

#[test]
fn an_operator_outlives_children_that_are_made_at_run_time_and_late() {
    let lab = lab();
    let before = lab.census();
    let site = object(CLOUD, "Site", "shop", "web");
    let mut manifests = bucket_operator(&lab, "ops");
    manifests.extend([namespace("ops"), namespace("shop"), crd(CLOUD, "Site"), site.clone()]);

    let mut last_seen = None;
    lab.operate("ops", "buckets", move |api| {
        if let Some(live) = api.get(&site) {
            api.create(&bucket("shop", "assets").held(CLEAN_UP).owned_by(&live));
            last_seen = Some(live);
        } else if let Some(deleted) = last_seen.take() {
            // A reconcile that was in flight makes one more child after its parent is gone.
            api.create(&bucket("shop", "late").held(CLEAN_UP).owned_by(&deleted));
        }
    });
    lab.apply("app", &manifests).ok();
    lab.await_cloud(1);

    lab.delete("app").ok().says("Bucket shop/late deleted");

    lab.assert_as_before(&before);
}

#[test]
fn an_operator_that_another_resource_owns_outlives_its_own_resources() {
    let lab = lab();
    let before = lab.census();
    let stack = object("stacks.unwind.test/v1", "Stack", NS, "main");
    let mut manifests = bucket_operator(&lab, NS);
    let controller = manifests.pop().unwrap();
    manifests.extend([crd("stacks.unwind.test/v1", "Stack"), stack.clone(), bucket(NS, "logs")]);
    lab.apply("app", &manifests).ok();
    lab.create(&[controller.owned_by(&lab.live(&stack))]);
    lab.await_cloud(1);

    lab.delete("app").ok();

    lab.assert_as_before(&before);
}

#[test]
fn permissions_outlive_the_pods_and_not_only_the_workload() {
    let lab = lab();
    let [service_account, role, role_binding, _] = operator(NS, "agent", "agents.unwind.test");
    let permissions = [service_account, role, role_binding];
    let agents = workload("DaemonSet", NS, "agent").pods(json!({"serviceAccountName": "agent"}));
    lab.apply("app", &joined(&permissions, from_ref(&agents))).ok();

    let mut slow_pod = pod(NS, "agent-1")
        .held(HOLD)
        .with(json!({"spec": {"serviceAccountName": "agent"}}))
        .owned_by(&lab.live(&agents));
    // Otherwise the DaemonSet's controller would release a pod that its selector does not match.
    slow_pod["metadata"]["ownerReferences"][0]["controller"] = false.into();
    lab.create(from_ref(&slow_pod));

    until_stuck("Pod default/agent-1", || lab.delete("app --timeout=3s"));
    lab.assert_gone(&[agents]);
    // The second run no longer finds the DaemonSet, and must still wait for its pod.
    lab.delete("app --timeout=2s").exits(4);
    lab.assert_intact(&permissions);

    lab.clear_finalizers(&slow_pod);
    lab.delete("app").ok();
    lab.assert_gone(&joined(&permissions, &[slow_pod]));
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
        lab.apply("web", from_ref(&ingress)).ok();
        lab.await_cloud(1);
        lab.delete(targets).ok();
        assert!(lab.is_cloud_empty());
    }
    lab.assert_as_before(&before);
}

/// A storage driver. It deletes a disk and its volume a while after the volume is released.
pub fn start_storage_driver(lab: &Lab) {
    let cloud = lab.cloud.clone();
    let mut released_at = None;

    lab.operate(NS, "driver", move |api| {
        for disk in api.list("v1", "PersistentVolume", "") {
            if disk["spec"]["persistentVolumeReclaimPolicy"] != "Delete" {
                continue;
            }
            if disk["status"]["phase"] == "Bound" {
                cloud.lock().unwrap().insert(label(&disk));
            } else if disk["status"]["phase"] == "Released" && !is_terminating(&disk) {
                let since = released_at.get_or_insert_with(Instant::now);
                if since.elapsed() > CLEAN_UP_TAKES {
                    cloud.lock().unwrap().remove(&label(&disk));
                    api.delete(&disk);
                }
            }
        }
    });
}

#[test]
fn a_volume_is_reclaimed_before_its_driver_is_deleted() {
    let lab = lab();
    start_storage_driver(&lab);
    let data = claim(NS, "data-db-0");
    let disk = volume("disk", &data, "Delete");
    let retained = claim(NS, "retained");
    let archive = lab.create(&[volume("archive", &retained, "Retain")]);
    lab.apply("app", &joined(&operator(NS, "driver", ""), &[disk.clone(), stateful_set(NS, "db"), retained])).ok();
    lab.await_cloud(1);

    lab.delete("app --include=volumes").ok().says("PersistentVolume archive (its reclaim policy is Retain");

    assert!(lab.is_cloud_empty());
    lab.assert_gone(&[disk, data]);
    lab.assert_intact(&[archive]);
}

#[test]
fn background_deletion_suits_operators_that_foreground_would_deadlock() {
    let lab = lab();
    lab.create(&[crd(CLOUD, "Bucket")]);
    lab.create(&operator(NS, "buckets", CLOUD_GROUP));

    // The operator needs a child in order to finalize, and makes that child again for as long as the parent exists.
    let child = || config_map(NS, "in-use");
    let provisioner = lab.provisioner(CLOUD, "Bucket", CLEAN_UP_TAKES, move |api, _| api.get(&child()).is_some());
    lab.operate(NS, "buckets", provisioner);
    lab.operate(NS, "buckets", move |api| {
        for parent in api.list(CLOUD, "Bucket", NS) {
            api.create(&child().owned_by(&parent));
        }
    });
    lab.apply("app", &[bucket(NS, "logs")]).ok();
    lab.await_cloud(1);
    lab.live(&child());

    lab.delete("app").ok();

    lab.assert_gone(&[bucket(NS, "logs"), child()]);
    assert_eq!(deletions(&lab)[0], "logs");
}

#[test]
fn a_namespace_is_emptied_while_it_is_active() {
    let lab = lab();
    let [service_account, role, role_binding, controller] = operator("shop", "buckets", CLOUD_GROUP);
    lab.create(&[crd(CLOUD, "Bucket"), role, role_binding]);
    let before = lab.census();

    // The operator's clean-up makes an object, which a Terminating namespace would reject.
    let receipt = config_map("shop", "receipt");
    let provisioner = lab.provisioner(CLOUD, "Bucket", CLEAN_UP_TAKES, move |api, _| api.create(&receipt).is_some());
    lab.operate("shop", "buckets", provisioner);
    lab.create(&[namespace("shop"), service_account, controller, service("shop", "buckets"), bucket("shop", "logs")]);
    lab.await_cloud(1);
    lab.create(&[api_service("metrics.unwind.test", "shop", "buckets")]);

    lab.delete("ns/shop").exits(3).says("v1.metrics.unwind.test");
    lab.delete("ns/shop --include=dependents").ok();

    lab.assert_as_before(&before);
}
