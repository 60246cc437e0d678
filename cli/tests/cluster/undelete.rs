//! Undoing what another tool has deleted, from the API server's history.

use std::slice::from_ref;

use serde_json::json;
use unwind_testkit::objects::{
    Build, CLOUD, HOLD, bucket, claim, config_map, crd, namespace, pod, secret, service, volume,
};
use unwind_testkit::tools::Tool;
use unwind_testkit::{uid_of, wait_until};

use crate::{NS, assert_no_writes, lab};

#[test]
fn a_namespace_that_is_still_terminating_comes_back_with_its_disk() {
    let lab = lab();
    let (keys, dropped, data) =
        (secret("shop", "keys"), config_map("shop", "dropped"), claim("shop", "data").held(HOLD));
    let disk =
        lab.create(&[namespace("shop"), keys.clone(), dropped.clone(), data.clone(), volume("disk", &data, "Delete")]);
    wait_until("it is bound", || lab.live(&data)["status"]["phase"] == "Bound");
    lab.api.patch(&keys, json!({"data": {"key": "bmV3"}}));
    lab.api.delete(&dropped);
    lab.api.delete(&namespace("shop"));
    lab.await_gone(&keys);

    lab.unwind("undelete namespace/shop --dry-run").ok().says("PersistentVolume disk are still there");
    assert_no_writes(&lab);
    let mut undelete = lab.begin("undelete namespace/shop --yes");
    undelete.await_stderr("still terminating");
    lab.clear_finalizers(&data);
    undelete.finish().ok();

    assert_eq!(lab.live(&keys)["data"]["key"], "bmV3");
    lab.assert_gone(from_ref(&dropped));
    assert_eq!(lab.live(&disk)["spec"]["claimRef"]["uid"], uid_of(&lab.live(&data)));
    assert_eq!(lab.live(&disk)["spec"]["persistentVolumeReclaimPolicy"], "Delete");
}

#[test]
fn a_helm_release_comes_back_with_the_objects_of_its_crd() {
    let lab = lab();
    let members = [crd(CLOUD, "Bucket"), secret(NS, "keys")];
    let chart = lab.chart(&members[1..]);
    // Helm deletes a CRD only if it is among the templates.
    lab.write(&format!("{chart}/templates/crd.yaml"), members[0].to_string());
    lab.tool(Tool::Helm4, &format!("install undone {chart}")).ok();
    let logs = lab.create(&[namespace("team"), bucket("team", "logs").with(json!({"spec": {"tier": "cold"}}))]);
    lab.tool(Tool::Helm4, "uninstall undone").ok();
    lab.await_gone(&members[0]);

    lab.unwind("undelete helm:undone --yes").ok();

    lab.await_all(&members);
    assert_eq!(lab.live(&logs)["spec"], logs["spec"]);
    lab.tool(Tool::Helm4, "status undone").ok().says("deployed");
}

#[test]
fn members_that_were_deleted_before_their_record_come_back_each_in_its_last_version() {
    let lab = lab();
    let (early, late) = (secret("early", "keys"), config_map("early", "settings"));
    lab.create(&[namespace("early")]);
    lab.apply("app -n early", &[early.clone(), late.clone()]).ok();
    lab.api.delete(&early);
    lab.api.patch(&late, json!({"data": {"edited": "yes"}}));
    lab.create(&[pod("early", "bare")]);
    lab.api.delete(&namespace("early"));
    lab.await_gone(&namespace("early"));

    lab.unwind("undelete namespace/early --dry-run").ok().says("Pod early/bare").never_says("keys");
    lab.unwind("undelete app -n early --yes").ok();

    lab.await_all(&[early]);
    assert_eq!(lab.live(&late)["data"]["edited"], "yes");
}

/// No other test compacts a control plane, so this one begins with all of its history.
#[test]
fn each_reason_for_finding_nothing_is_named() {
    let lab = lab();
    let late = lab.create(&[config_map(NS, "alive"), config_map(NS, "too-late")]);
    lab.api.delete(&late);

    lab.unwind("undelete configmap/never-made --yes").exits(1).says("has never existed");
    lab.unwind("undelete configmap/too-late --yes --as nobody").exits(1).says("you may not list");
    lab.compact();
    lab.unwind("undelete configmap/too-late --yes").exits(1).says("it is too late");
    lab.unwind("undelete configmap/alive --yes").exits(1).says("exists");
    assert_no_writes(&lab);
}

#[test]
fn a_member_that_a_tenant_cannot_read_is_named() {
    let lab = lab();
    let kubectl = |words: &str| lab.tool(Tool::Kubectl, words).ok();
    kubectl("create role tenant --verb=* --resource=secrets,configmaps,leases");
    kubectl("create rolebinding tenant --role=tenant --user=tenant");
    let members = [config_map(NS, "a"), service(NS, "web")];
    lab.tool(Tool::Helm4, &format!("install shop {}", lab.chart(&members))).ok();
    lab.tool(Tool::Helm4, "uninstall shop").ok();

    lab.unwind("undelete helm:shop --as=tenant --yes").exits(1).says("Service default/web");
    lab.await_all(&members[..1]);
}
