//! Other tools' deletions while the guard's webhook runs, under the permissions of its own manifests.

use std::net::SocketAddr;

use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLEAN_UP, bucket, claim, config_map, namespace, object, secret, volume};
use unwind_testkit::process::Running;
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, free_port, until, wait_until};

use crate::guard::{get_page, install, start_replica};
use crate::{bucket_operator, lab};

const SHOP: &str = "shop";
const HOME: &str = "unwind-system";

struct Guard {
    _process: Running,
    health: SocketAddr,
}

fn free_address() -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], free_port()))
}

/// The API server calls the replica that listens at `called`.
fn replica(lab: &Lab, listen: SocketAddr, called: SocketAddr, flags: &str) -> Guard {
    let health = free_address();
    let process = start_replica(
        lab,
        &format!("-n {HOME} --listen={listen} --url=https://{called} --health-address={health} {flags}"),
    );
    wait_until("it is healthy", || get_page(health, "/healthz").is_ok_and(|reply| reply.starts_with("HTTP/1.1 200")));
    Guard { _process: process, health }
}

fn start(lab: &Lab, flags: &str) -> (Guard, SocketAddr) {
    install(lab);
    let address = free_address();
    (replica(lab, address, address, flags), address)
}

fn configuration(lab: &Lab) -> Value {
    lab.live(&object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "unwind-guard"))
}

/// Installs the release `shop`: an operator, its Secret and its Bucket, which is the last.
fn shop(lab: &Lab, helm: Tool) -> Vec<Value> {
    let mut members = bucket_operator(lab, SHOP);
    let volumes = json!({"volumes": [{"name": "keys", "secret": {"secretName": "keys"}}]});
    let workload = members.pop().unwrap().pods(volumes);
    members.extend([workload, bucket(SHOP, "logs")]);
    lab.tool(helm, &format!("install shop -n {SHOP} --create-namespace {}", lab.chart(&members))).ok();
    lab.await_cloud(1);
    wait_until("the guard has seen it", || configuration(lab).to_string().contains("keys"));
    members.split_off(1).iter().map(|member| lab.live(member)).collect()
}

fn events(lab: &Lab, reason: &str) -> Vec<Value> {
    lab.api.select("v1", "Event", "", &format!("fieldSelector=reason%3D{reason}"))
}

#[rstest]
#[case::helm_3(Tool::Helm3)]
#[case::helm_4(Tool::Helm4)]
fn an_uninstall_succeeds_and_leaks_nothing(#[case] helm: Tool) {
    let lab = lab();
    let (guard, address) = start(&lab, "");
    let _second = replica(&lab, free_address(), address, "");
    let members = shop(&lab, helm);

    lab.tool(helm, &format!("uninstall shop -n {SHOP} --wait")).ok();

    members.iter().for_each(|member| lab.await_gone(member));
    assert!(lab.is_cloud_empty());
    wait_until("each deletion is announced once", || events(&lab, "DeletionMade").len() == members.len() - 1);
    assert!(
        get_page(guard.health, "/metrics").unwrap().contains("unwind_guard_outcomes_total{outcome=\"NotFound\"} 5")
    );
}

#[test]
fn a_namespace_is_emptied_before_it_is_deleted() {
    let lab = lab();
    let _guard = start(&lab, "");
    shop(&lab, Tool::Helm3);

    lab.tool(Tool::Kubectl, &format!("delete namespace {SHOP}")).ok();

    assert!(lab.is_cloud_empty());
}

#[test]
fn a_promise_is_explained_and_outlasts_the_guard() {
    let lab = lab();
    let (guard, address) = start(&lab, "--lapse-after=10m");
    shop(&lab, Tool::Helm3);
    let keys = secret(SHOP, "keys");

    lab.tool(Tool::Kubectl, &format!("delete secret/keys -n {SHOP}")).exits(1).says("Bucket shop/logs").says("--force");
    lab.unwind(&format!("why secret/keys -n {SHOP}")).says("the guard has put off its deletion");
    lab.unwind(&format!("explain bucket/logs -n {SHOP}")).ok().says("Secret shop/keys: the guard");
    until("there is an Event", || events(&lab, "DeletionPutOff").pop());

    drop(guard);
    lab.api.delete(&bucket(SHOP, "logs")).unwrap();
    lab.await_gone(&bucket(SHOP, "logs"));
    lab.assert_intact(std::slice::from_ref(&keys));
    let _guard = replica(&lab, address, address, "");
    lab.await_gone(&keys);
}

#[test]
fn a_deletion_is_taken_back_by_applying_the_object_unchanged() {
    let lab = lab();
    let _guard = start(&lab, "--lapse-after=10m");
    shop(&lab, Tool::Helm3);
    let file = lab.write("keys.json", secret(SHOP, "keys").to_string());

    lab.tool(Tool::Kubectl, &format!("delete -f {file}")).exits(1);
    wait_until("the promise is cancelled", || {
        lab.tool(Tool::Kubectl, &format!("apply --server-side --dry-run=server -f {file}")).ok();
        !events(&lab, "DeletionCancelled").is_empty()
    });
    lab.unwind(&format!("why secret/keys -n {SHOP}")).ok();
}

#[test]
fn after_a_lapse_a_second_request_passes_but_not_for_a_crd() {
    let lab = lab();
    let _guard = start(&lab, "--lapse-after=2s");
    let members = shop(&lab, Tool::Helm3);
    let delete = |what: &str| lab.tool(Tool::Kubectl, &format!("delete -n {SHOP} --wait=false {what}"));

    delete("secret/keys").exits(1);
    delete("crd --all").exits(1);
    wait_until("both lapse", || events(&lab, "DeletionLapsed").len() == 2);
    lab.assert_intact(&members);

    delete("secret/keys").ok();
    delete("crd --all").exits(1);
    delete("serviceaccount/buckets --force").ok();
    lab.delete(&format!("deployment/buckets -n {SHOP} --abandon")).ok();
    assert_eq!(events(&lab, "DeletionMade"), Vec::<Value>::new());
}

#[test]
fn it_deletes_nothing_that_the_requester_may_not() {
    let lab = lab();
    let _guard = start(&lab, "--lapse-after=10m");
    shop(&lab, Tool::Helm3);
    lab.tool(Tool::Kubectl, &format!("create rolebinding tenant -n {SHOP} --clusterrole=edit --user=tenant")).ok();

    lab.tool(Tool::Kubectl, &format!("delete secret/keys -n {SHOP} --as=tenant")).exits(1).says("still needed");
    lab.tool(Tool::Kubectl, &format!("delete rolebinding tenant -n {SHOP}")).ok();
    lab.api.delete(&bucket(SHOP, "logs")).unwrap();

    until("the promise is cancelled", || events(&lab, "DeletionCancelled").pop());
    lab.assert_intact(&[secret(SHOP, "keys")]);
}

#[test]
fn a_request_that_is_made_up_deletes_nothing() {
    let lab = lab();
    let (guard, address) = start(&lab, "");
    let members = shop(&lab, Tool::Helm3);
    let url = configuration(&lab)["webhooks"][0]["clientConfig"]["url"].as_str().unwrap().to_owned();
    let path = url.strip_prefix(&format!("https://{address}")).unwrap();
    let post = |path: &str, body: String| {
        let file = lab.write("review.json", body);
        lab.tool(Tool::Kubectl, &format!("--kubeconfig=/dev/null --server=https://{address} --insecure-skip-tls-verify --token=x create --raw={path} -f {file}"))
    };
    let review = json!({"request": {
        "uid": "1",
        "kind": {"group": "", "version": "v1", "kind": "Namespace"},
        "operation": "DELETE",
        "userInfo": {"username": "admin", "groups": ["system:masters"]},
        "oldObject": lab.live(&namespace(SHOP)),
    }});

    post("/", review.to_string()).exits(1);
    post(path, "{".into()).exits(1).says("BadRequest");
    post(path, format!("{review}{}", " ".repeat(9 << 20))).exits(1);
    post(path, review.to_string()).ok().says(r#""allowed":true"#);

    assert!(get_page(guard.health, "/metrics").unwrap().contains("{outcome=\"Error\"} 1"));
    assert_eq!(
        lab.api.list("v1", "ConfigMap", HOME).iter().filter(|found| found.to_string().contains("promise")).count(),
        0
    );
    lab.assert_intact(&members);
}

#[test]
fn the_protected_label_holds_while_the_guard_is_down_and_covers_a_crd_and_a_namespace() {
    let lab = lab();
    let (guard, _) = start(&lab, "");
    let crd = lab.create_one(&bucket_operator(&lab, SHOP)[0]);
    let precious =
        [config_map(crate::NS, "x"), bucket(crate::NS, "x")].map(|each| each.labelled("unwind.dev/protected", "true"));
    lab.create(&precious);
    wait_until("the CRD is refused", || lab.api.delete_dry_run(&crd).status == 403);
    lab.create(&[namespace(SHOP), secret(SHOP, "keys").labelled("unwind.dev/protected", "true")]);
    wait_until("the namespace is refused", || {
        lab.tool(Tool::Kubectl, &format!("delete namespace {SHOP} --dry-run=server"))
            .stderr
            .contains("Secret shop/keys")
    });

    drop(guard);

    lab.tool(Tool::Kubectl, "delete configmap/x --force").exits(1).says("unwind.dev/protected");
    lab.create_one(&bucket(crate::NS, "y").held(CLEAN_UP));
    assert!(lab.api.delete_dry_run(&crd).is_success());
}

#[test]
fn the_bin_has_namespaces_and_releases_and_holds_their_disks() {
    let lab = lab();
    let keygen =
        |words: &str| lab.spawn(&mut lab.command(Tool::Age.path().with_file_name("age-keygen"), words)).finish().ok();
    keygen("-o team.key");
    let _guard = start(&lab, &format!("--backup-recipient={} --hold-volumes=1d", keygen("-y team.key").stdout.trim()));
    let pvc = lab.create(&[namespace(SHOP), secret(SHOP, "keys"), claim(SHOP, "data")]);
    let disk = lab.create_one(&volume("disk", &pvc, "Delete"));
    wait_until("it is bound", || lab.live(&pvc)["status"]["phase"] == "Bound");
    lab.tool(Tool::Helm4, &format!("install web {}", lab.chart(&[config_map(crate::NS, "web")]))).ok();

    lab.tool(Tool::Kubectl, &format!("delete namespace {SHOP}")).ok();
    lab.tool(Tool::Helm4, "uninstall web").ok();

    assert_eq!(lab.live(&disk)["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    lab.unwind("backups --backup-key team.key").ok().says("deleted namespace/shop").says("deleted helm:default/web");
    lab.unwind("restore --yes").exits(2).says("another key");
    lab.unwind("restore --backup-key team.key --yes").ok();
    lab.tool(Tool::Helm4, "status web").ok().says("deployed");
    lab.unwind(&format!("restore -n {SHOP} --backup-key team.key --yes")).ok();
    lab.await_all(&[secret(SHOP, "keys"), config_map(crate::NS, "web")]);
    assert_eq!(lab.live(&pvc)["spec"]["volumeName"], "disk");

    let over = json!({"metadata": {"annotations": {"unwind.dev/held": "until 2020-01-01T00:00:00Z"}}, "spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    lab.api.patch(&disk, over).unwrap();
    wait_until("the hold ends", || lab.live(&disk)["spec"]["persistentVolumeReclaimPolicy"] == "Delete");
}
