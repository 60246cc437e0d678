//! Backups, and what comes back from them.

use std::fs;
use std::path::{Path, PathBuf};
use std::slice::from_ref;

use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLOUD, HOLD, bucket, claim, config_map, crd, deployment, job, namespace, object, secret, service,
    stateful_set, volume,
};
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, S3, flux, uid_of, until};

use crate::order::start_storage_driver;
use crate::{NS, assert_no_writes, bucket_operator, enforce, joined, lab, until_stuck};

const KEY: &str = ".config/unwind/backup-key.txt";

fn backups(lab: &Lab) -> Vec<PathBuf> {
    let folder = fs::read_dir(lab.folder().join(".local/state/unwind/backups")).unwrap();
    folder.map(|entry| entry.unwrap().path()).collect()
}

fn password() -> Value {
    secret(NS, "password").with(json!({"stringData": {"key": "correct-horse"}}))
}

/// All that a restore promises to bring back.
fn essence(live: &Value) -> Value {
    let mut essence = live.clone().with(json!({"status": null}));
    let metadata = &live["metadata"];
    let mut managers = Vec::new();
    for entry in metadata["managedFields"].as_array().unwrap().iter().filter(|entry| entry["subresource"].is_null()) {
        managers.push(json!([entry["manager"], entry["operation"], entry["fieldsV1"]]).to_string());
    }
    managers.sort();
    essence["metadata"] =
        json!({"labels": metadata["labels"], "annotations": metadata["annotations"], "managers": managers});
    essence
}

#[test]
fn a_helm_release_comes_back_as_it_was_and_can_be_upgraded() {
    let lab = lab();
    let mut members = bucket_operator(&lab, NS);
    members.extend([bucket(NS, "logs"), password(), service(NS, "web")]);
    let chart = lab.chart(&members);
    lab.tool(Tool::Helm4, &format!("install app {chart} --wait")).ok();
    lab.await_cloud(1);
    lab.api.patch(&password(), json!({"stringData": {"added": "by hand"}}));
    let before: Vec<Value> = members.iter().map(|member| essence(&lab.live(member))).collect();
    let child = lab.create(&[secret(NS, "generated").owned_by(&lab.live(&bucket(NS, "logs")))]);

    lab.delete("helm:app --include=crds").ok().says("A backup is saved first");
    lab.assert_gone(&joined(&members, from_ref(&child)));
    lab.unwind("restore").exits(3).says("add --yes");
    lab.unwind("restore --yes").ok().says("whatever the finalizer of Bucket default/logs cleaned up");

    for (member, before) in members.iter().zip(before) {
        assert_eq!(essence(&lab.live(member)), before);
    }
    assert_eq!(lab.live(&child)["metadata"]["ownerReferences"][0]["uid"], uid_of(&lab.live(&bucket(NS, "logs"))));
    lab.tool(Tool::Helm4, &format!("upgrade app {chart}")).ok();
    lab.unwind("restore --yes").ok().says("0 restored");
    lab.assert_intact(&members);
}

#[test]
fn age_and_tar_open_a_backup_and_no_file_has_a_secret_in_the_clear() {
    let lab = lab();
    lab.create(&[password()]);

    lab.delete("secret/password").ok();

    let [backup] = &backups(&lab)[..] else { panic!("there is not exactly one file") };
    assert!(!String::from_utf8_lossy(&fs::read(backup).unwrap()).contains("Y29ycmVjdC1ob3JzZQ"));
    lab.tool(Tool::Age, &format!("-d -i {KEY} -o backup.tar {}", backup.display())).ok();
    lab.spawn(&mut lab.command("tar", "-xf backup.tar")).finish().ok();
    lab.tool(Tool::Kubectl, "create -f objects/default/Secret/password.yaml --dry-run=client -o yaml")
        .ok()
        .says("key: Y29ycmVjdC1ob3JzZQ");
    lab.unwind("backups").ok().says("Delete Secret default/password");
}

#[test]
fn a_backup_that_cannot_be_written_stops_only_a_run_that_deletes() {
    let lab = lab();
    let members = [password(), config_map(NS, "a"), config_map(NS, "kept")];
    let with_no_folder = |words: &str| {
        lab.spawn(lab.unwind_command(words).env("XDG_STATE_HOME", lab.folder().join("values.yaml"))).finish()
    };
    lab.write("values.yaml", "replicas: 3\n");
    with_no_folder(&format!("apply app -f {}", lab.file(&members))).ok();
    with_no_folder(&format!("apply app --yes --keep configmap/kept -f {}", lab.file(&members[..2]))).ok();
    with_no_folder("delete configmap/absent --ignore-not-found --yes").ok();
    with_no_folder("delete app --dry-run --save-plan plan.json").ok();
    with_no_folder("delete --plan plan.json --dry-run").ok();
    let writes = lab.writes().len();

    let prune = format!("apply app --yes -f {}", lab.file(&members[..1]));
    for words in ["delete app --yes", "delete --plan plan.json", &prune] {
        with_no_folder(words).exits(1).says("cannot write the backup").says("--no-backup");
    }
    lab.delete("app --backup missing/a.age").exits(1).says("cannot write the backup");
    lab.delete("app --backup values.yaml").exits(2).says("is not a backup");
    lab.delete("app --backup-key values.yaml").exits(2).says("backup key");
    lab.delete("app --backup-recipient AGE-SECRET-KEY-1X").exits(2).never_says("KEY-1X");

    assert_eq!(lab.writes().len(), writes);
    assert_eq!(lab.read("values.yaml"), "replicas: 3\n");
    with_no_folder("delete app --yes --no-backup").ok();
    lab.assert_gone(&members[..2]);
}

#[test]
fn in_ci_or_a_pod_a_file_is_not_encrypted_for_a_key_that_ends_with_the_job() {
    let lab = lab();
    lab.create(&["a", "b", "c"].map(|name| config_map(NS, name)));
    let with = |variable: &str, words: &str| lab.spawn(lab.unwind_command(words).env(variable, "1")).finish();
    let to_file = "delete configmap/b --yes --backup b.age";

    for variable in ["CI", "KUBERNETES_SERVICE_HOST"] {
        with(variable, to_file).exits(2).says("--backup-recipient");
    }
    with("CI", "delete configmap/b --yes --backup kept/").exits(2).says("--backup-recipient");
    assert_no_writes(&lab);
    with("CI", "delete configmap/a --yes").ok().says(KEY).says("lost when it ends");
    with("CI", to_file).exits(2).says("--backup-recipient");

    fs::remove_file(lab.folder().join(KEY)).unwrap();
    lab.delete("configmap/c").ok().never_says("lost when it ends");
    with("CI", to_file).ok();
}

#[test]
fn a_full_disk_stops_the_deletion() {
    let lab = lab();
    let large = [config_map(NS, "large").with(json!({"data": {"a": "x".repeat(200_000)}}))];
    lab.create(&large);
    // A limit on the size of files makes a write fail in the middle, as a full disk does.
    let with_little_room = |flags: &str| {
        let unwind = env!("CARGO_BIN_EXE_unwind");
        lab.write("run.sh", format!("trap '' XFSZ; ulimit -f 64; {unwind} delete configmap/large --yes {flags}"));
        lab.spawn(&mut lab.command("sh", "run.sh")).finish()
    };

    with_little_room("--backup a.age").exits(1).says("cannot write the backup");
    with_little_room("").exits(1).says("cannot write the backup").says("--no-backup");
    lab.assert_intact(&large);
    with_little_room("--no-backup").ok();
    lab.assert_gone(&large);
}

#[test]
fn a_resumed_teardown_ends_with_one_backup_even_if_it_has_only_a_public_key() {
    let lab = lab();
    lab.create(&[config_map(NS, "makes-the-key")]);
    lab.delete("configmap/makes-the-key").ok();
    let recipient = lab.read(KEY).lines().next().unwrap().rsplit(' ').next().unwrap().to_owned();
    let words = format!("namespace/shop --backup shop.age --backup-recipient {recipient}");
    let (early, slow, late) = (config_map("shop", "early"), config_map("shop", "slow"), config_map("shop", "late"));
    lab.create(&[namespace("shop"), early.clone().step(1), slow.clone().held(HOLD)]);

    until_stuck(HOLD, || lab.delete(&format!("{words} --timeout=2s")));
    lab.assert_gone(from_ref(&early));
    lab.clear_finalizers(&slow);
    lab.create(from_ref(&late));
    lab.delete(&words).ok();
    lab.unwind("restore shop.age --yes").ok();

    assert!([early, slow, late].iter().all(|object| lab.api.get(object).is_some()));
}

#[test]
fn what_was_pruned_or_kept_belongs_to_its_release_again() {
    let lab = lab();
    let members = [config_map(NS, "a"), config_map(NS, "pruned"), config_map(NS, "kept")];
    lab.apply("app", &members).ok();
    lab.apply("app --keep configmap/kept", &members[..1]).ok();
    lab.assert_gone(&members[1..2]);

    lab.unwind("restore --yes").ok();

    lab.delete("app").ok();
    lab.assert_gone(&members);
}

#[test]
fn nothing_is_overwritten_and_a_taken_port_is_replaced() {
    let lab = lab();
    let edge = service("shop", "edge").with(json!({"spec": {"type": "NodePort"}}));
    let account = object("v1", "ServiceAccount", "shop", "default").with(json!({"imagePullSecrets": [{"name": "p"}]}));
    let settings = config_map("shop", "settings").with(json!({"data": {"owner": "us"}}));
    let port =
        lab.create(&[namespace("shop"), account.clone(), settings.clone(), edge.clone()])["spec"]["ports"].clone();
    lab.delete("namespace/shop").ok();
    let theirs = lab.create(&[namespace("shop"), settings.clone().with(json!({"data": {"owner": "them"}}))]);
    lab.create(&[service(NS, "other").with(json!({"spec": {"type": "NodePort", "ports": port}}))]);
    lab.live(&account);

    lab.unwind("restore --yes")
        .exits(1)
        .says("ConfigMap shop/settings: another object has its name, and differs in data.owner");

    assert_eq!(lab.live(&settings), theirs);
    assert_ne!(lab.live(&edge)["spec"]["ports"], port);
    assert_eq!(lab.live(&account)["imagePullSecrets"], account["imagePullSecrets"]);
}

#[test]
fn a_held_disk_is_bound_again_or_destroyed_on_request() {
    let lab = lab();
    start_storage_driver(&lab);
    let data = claim(NS, "data");
    let disk = lab.create(&[deployment(NS, "driver"), volume("disk", &data, "Delete")]);
    let admin = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "cluster-admin");
    let account = json!({"kind": "ServiceAccount", "name": "default", "namespace": NS});
    lab.create(&[unwind_testkit::objects::binding("", "driver", &admin, account)]);
    lab.apply("app", from_ref(&data)).ok();
    lab.await_cloud(1);

    lab.delete("app --hold-volumes").ok().says("destroy it with `unwind delete persistentvolume/disk`");
    lab.unwind("restore --yes").ok().says("Bound to the same disk");

    lab.assert_intact(from_ref(&disk));
    let spec = &lab.live(&disk)["spec"];
    assert_eq!(spec["claimRef"]["uid"], uid_of(&lab.live(&data)));
    assert_eq!(spec["persistentVolumeReclaimPolicy"], "Delete");

    lab.delete("app --hold-volumes").ok();
    assert!(!lab.is_cloud_empty());
    lab.delete("persistentvolume/disk").ok().says("Cannot be undone");
    assert!(lab.is_cloud_empty());
}

#[test]
fn flux_comes_back_and_is_not_suspended() {
    let lab = lab();
    flux::bootstrap(&lab);
    lab.await_cloud(1);
    lab.delete("flux:flux-system --include=all").ok();

    lab.unwind("restore --yes --no-wait").ok();

    let kustomizations = lab.api.list("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "");
    assert!(!kustomizations.is_empty() && kustomizations.iter().all(|each| each["spec"]["suspend"] != true));
    lab.await_cloud(1);
}

#[test]
fn a_backup_of_format_1_is_restored_into_another_cluster_only_on_request() {
    let lab = lab();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    for name in ["backup-format-1.age", "backup-format-1.key"] {
        lab.write(name, fs::read(fixtures.join(name)).unwrap());
    }
    let words = "restore backup-format-1.age --backup-key backup-format-1.key --yes";

    lab.unwind(words).exits(3).says("--other-cluster");
    assert_no_writes(&lab);
    lab.unwind(&format!("{words} --other-cluster")).ok();

    let child = until("it is back", || lab.api.get(&secret("shop", "generated")));
    assert_eq!(child["metadata"]["ownerReferences"][0]["uid"], uid_of(&lab.live(&config_map("shop", "settings"))));
    assert!(lab.api.is_absent(&job("shop", "migrate")));
    lab.unwind("status shop").ok().says("applied");
}

#[test]
fn a_child_whose_owner_is_still_terminating_comes_back_after_it() {
    let lab = lab();
    let owner = config_map(NS, "owner").held(HOLD);
    let child = secret(NS, "child").owned_by(&lab.create(from_ref(&owner)));
    let old_child = lab.create(from_ref(&child));
    lab.delete("configmap/owner --timeout=2s").exits(4);

    let mut restore = lab.begin("restore --yes");
    restore.await_stderr("still terminating");
    lab.clear_finalizers(&owner);
    restore.finish().ok().says("2 restored");

    assert_ne!(uid_of(&lab.live(&child)), uid_of(&old_child));
    lab.unwind("list").ok().never_says("unfinished");
}

#[test]
fn deep_objects_in_a_namespace_come_back_as_they_were() {
    let lab = lab();
    lab.create(&[crd(CLOUD, "Bucket"), namespace("shop")]);
    // The test kit's own JSON cannot be this deep.
    let mut specs = Vec::new();
    for levels in [100, 200, 3000] {
        let spec = format!("{}1{}", r#"{"inner":"#.repeat(levels), "}".repeat(levels));
        let shallow = bucket("shop", &format!("deep-{levels}")).with(json!({"spec": "SPEC"}));
        let file = lab.write("deep.json", shallow.to_string().replace(r#""SPEC""#, &spec));
        lab.tool(Tool::Kubectl, &format!("create --raw /apis/{CLOUD}/namespaces/shop/buckets -f {file}")).ok();
        specs.push(format!(r#""spec":{spec}"#));
    }
    lab.delete("namespace/shop").ok();
    lab.assert_gone(&[namespace("shop")]);

    lab.unwind("restore --yes").ok();

    let restored = lab.tool(Tool::Kubectl, &format!("get --raw /apis/{CLOUD}/namespaces/shop/buckets")).ok().stdout;
    assert!(specs.iter().all(|spec| restored.contains(spec)));
}

#[test]
fn the_endpoints_of_a_service_without_a_selector_come_back() {
    let lab = lab();
    let subsets = json!([{"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": 80, "protocol": "TCP"}]}]);
    let endpoints = object("v1", "Endpoints", NS, "db").with(json!({"subsets": subsets}));
    lab.create(&[
        object("v1", "Service", NS, "db").with(json!({"spec": {"ports": [{"port": 80}]}})),
        endpoints.clone(),
    ]);

    lab.delete("service/db").ok();
    lab.assert_gone(from_ref(&endpoints));
    lab.unwind("restore --yes").ok();

    assert_eq!(lab.live(&endpoints)["subsets"], subsets);
}

#[test]
fn the_last_teardown_is_restored_whole_wherever_its_backup_is() {
    let lab = lab();
    let (early, slow) = (config_map("shop", "early").step(1), config_map("shop", "slow").held(HOLD));
    let other = config_map(NS, "other");
    lab.create(&[namespace("shop"), early.clone(), slow.clone(), other.clone()]);

    until_stuck(HOLD, || lab.delete("namespace/shop --timeout=2s --backup first.age"));
    lab.delete(&format!("configmap/shop/slow --remove-finalizer {HOLD}")).ok();
    lab.delete("configmap/other --backup other.age").ok();

    lab.unwind("restore --yes -n billing").exits(1).says("no backup of the namespace billing");
    lab.unwind("restore --yes -n shop").ok();
    lab.await_all(&[early, slow]);
    lab.assert_gone(from_ref(&other));

    fs::rename(lab.folder().join("other.age"), lab.folder().join("moved.age")).unwrap();
    lab.unwind("restore --yes").exits(2).says("other.age");
    lab.delete("configmap/shop/early --backup -").exits(2).says("standard output");
}

#[test]
fn a_status_comes_back_and_a_denial_is_tried_again() {
    let lab = lab();
    let mut definition = crd(CLOUD, "Bucket");
    definition["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    let logs = bucket(NS, "logs");
    lab.create(&[definition, logs.clone()]);
    lab.api.set_status(&logs, json!({"id": "b-17", "observedGeneration": 1})).unwrap();
    let child = lab.create(&[secret(NS, "child").owned_by(&lab.live(&logs))]);
    lab.delete("bucket/logs").ok();

    enforce(&lab, "CREATE", "secrets", "object.metadata.name != 'child' || has(object.metadata.ownerReferences)");
    until("the policy is in force", || {
        (lab.tool(Tool::Kubectl, "create secret generic child --dry-run=server").stdout.is_empty()).then_some(())
    });

    lab.unwind("restore --yes").ok();

    assert_eq!(lab.live(&logs)["status"], json!({"id": "b-17"}));
    assert_eq!(lab.live(&child)["metadata"]["ownerReferences"][0]["uid"], uid_of(&lab.live(&logs)));
}

#[test]
fn a_team_shares_a_store_and_a_failed_upload_deletes_nothing() {
    let lab = lab();
    let s3 = S3::start(lab.folder());
    let unwind =
        |words: &str| lab.spawn(lab.unwind_command(words).envs(s3.variables())).finish().never_says("s3-password");
    let folder = s3.bucket.join("backups");
    fs::create_dir(&folder).unwrap();
    let [expired, renamed] =
        ["unwind-20200101T000000.000Z-01234567.age", "keep-this.age"].map(|name| folder.join(name));
    for path in [&expired, &renamed] {
        fs::write(path, "old").unwrap();
        fs::File::options()
            .write(true)
            .open(path)
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30))
            .unwrap();
    }
    lab.create(&[password()]);

    // The server lists this prefix as empty, and cannot store anything under a file.
    fs::write(s3.bucket.join("file"), "").unwrap();
    unwind("delete secret/password --yes --backup s3://team/file/below --timeout=25s").says("--no-backup");
    unwind("delete secret/password --yes --backup s3://absent/backups").exits(1).says("cannot write the backup");
    unwind("delete secret/password --yes --backup s3://tester:s3-password@team/x").exits(2);
    lab.assert_intact(&[password()]);

    unwind("delete secret/password --yes --backup s3://team/backups").ok().says("s3://team/backups/unwind-");
    assert!(!expired.exists() && renamed.exists());

    fs::remove_dir_all(lab.folder().join(".local/state")).unwrap();
    unwind("backups --backup s3://team/backups").ok().says("Delete Secret default/password");
    unwind("restore s3://team/backups --yes").ok();
    assert_eq!(lab.live(&password())["data"]["key"], "Y29ycmVjdC1ob3JzZQ==");
}

#[test]
fn a_namespace_continues_the_backup_of_a_release_in_it() {
    let lab = lab();
    let (early, slow) = (config_map("shop", "early").step(2), config_map("shop", "slow").held(HOLD).step(1));
    let chart = lab.chart(&[early.clone(), slow.clone(), config_map("shop", "late")]);
    lab.tool(Tool::Helm4, &format!("install shop -n shop --create-namespace {chart}")).ok();
    until_stuck(HOLD, || lab.delete("helm:shop -n shop --timeout=2s"));
    lab.clear_finalizers(&slow);
    lab.await_gone(&slow);

    lab.delete("namespace/shop --include releases").ok();
    lab.unwind("restore --yes").ok();
    lab.await_all(&[early, slow]);
}

#[test]
fn an_edit_just_before_the_deletion_is_saved() {
    let lab = lab();
    let (gate, settings) = (config_map(NS, "gate").held(HOLD).step(1), config_map(NS, "settings"));
    lab.apply("app", &[gate.clone(), settings.clone()]).ok();
    let run = lab.begin("delete app --yes");
    lab.await_terminating(&gate);

    lab.api.patch(&settings, json!({"data": {"edited": "yes"}})).unwrap();
    lab.clear_finalizers(&gate);
    run.finish().ok();
    lab.unwind("restore --yes").ok();
    assert_eq!(lab.api.get(&settings).unwrap()["data"]["edited"], "yes");
}

#[test]
fn a_restored_release_holds_its_shared_object_again() {
    let lab = lab();
    let common = config_map(NS, "common").shared();
    for name in ["a", "b"] {
        lab.apply(name, &[common.clone(), config_map(NS, name)]).ok();
    }
    lab.delete("a --backup a.age").ok();
    lab.delete("b --backup b.age").ok();

    lab.unwind("restore a.age --yes").ok().says("Restore its last holder");
    lab.unwind("restore b.age --yes").ok();
    lab.unwind("restore a.age --yes").ok();
    lab.delete("b").ok();
    assert!(!lab.api.is_absent(&common));
    lab.delete("a").ok();
    assert!(lab.api.is_absent(&common));
}

#[test]
fn a_restore_names_a_component_that_has_been_deleted_since() {
    let lab = lab();
    let uses = format!("--uses db={}", lab.file(&[config_map(NS, "db")]));
    for name in ["a", "b"] {
        lab.apply(&format!("{name} {uses}"), &[config_map(NS, name)]).ok();
    }
    lab.delete("a --backup a.age").ok();
    lab.delete("b --backup b.age").ok();

    lab.unwind("restore a.age --yes").ok().says("which no longer exists");
    lab.unwind("restore b.age --yes").ok().never_says("which no longer exists");
}

#[rstest]
#[case::a_namespace("namespace/shop")]
#[case::a_release("helm:shop/shop")]
#[case::beside_an_unfinished_target("helm:shop/shop configmap/first configmap/gate")]
fn what_was_installed_anew_gets_a_backup_of_its_own(#[case] targets: &str) {
    let lab = lab();
    let (first, gate) = (config_map(NS, "first"), config_map(NS, "gate").held(HOLD));
    let slow = config_map("shop", "slow").held(HOLD);
    let keys = |value: &str| config_map("shop", "keys").with(json!({"data": {"key": value}}));
    let install = |members: &[Value]| {
        lab.tool(Tool::Helm4, &format!("install shop -n shop --create-namespace {}", lab.chart(members))).ok();
    };
    lab.create(&[first.clone(), gate.clone()]);
    install(&[slow.clone(), keys("old")]);
    until_stuck(HOLD, || lab.delete(&format!("{targets} --timeout=2s")));
    let [earlier] = &backups(&lab)[..] else { panic!("one backup") };
    let as_it_was = fs::read(earlier).unwrap();
    lab.clear_finalizers(&slow);
    lab.tool(Tool::Kubectl, "delete namespace shop").ok();
    install(&[keys("new")]);

    lab.delete(&format!("{targets} --remove-finalizer={HOLD}")).ok();
    lab.unwind("restore --yes").ok();

    assert!(fs::read(earlier).unwrap() == as_it_was);
    assert_eq!(lab.live(&keys(""))["data"]["key"], "new");
    lab.assert_gone(&[slow]);
    lab.await_all(&[first, gate]);
}

#[rstest]
#[case::with_a_record("app")]
#[case::with_a_journal("configmap/early configmap/slow")]
fn a_backup_names_what_a_run_on_another_machine_has_deleted(#[case] targets: &str) {
    let lab = lab();
    let (early, slow) = (config_map(NS, "early").step(1), config_map(NS, "slow").held(HOLD));
    lab.apply("app", &[early.clone(), slow.clone()]).ok();
    until_stuck(HOLD, || lab.delete(&format!("{targets} --timeout=2s --backup first.age")));
    fs::rename(lab.folder().join("first.age"), lab.folder().join("elsewhere.age")).unwrap();

    lab.delete(&format!("{targets} --remove-finalizer={HOLD} --backup second.age")).ok().says("needs both backups");

    lab.unwind("restore second.age --yes").exits(1).says("cannot restore ConfigMap default/early");
    lab.unwind("restore elsewhere.age --yes").ok();
    lab.unwind("restore second.age --yes").ok();
    lab.await_all(&[early, slow]);
}

#[rstest]
#[case::fewer_targets("helm:app configmap/other", "helm:app --include=volumes")]
#[case::a_selector("helm: -l name=app", "helm:app --include=volumes")]
#[case::its_namespace("namespace/shop", "helm:app")]
#[case::its_namespace_too("helm:app", "helm:app --include=namespace,volumes")]
fn a_teardown_is_continued_however_it_is_named(#[case] first: &str, #[case] second: &str) {
    let lab = lab();
    let (early, slow) = (stateful_set("shop", "db").step(2), config_map("shop", "slow").held(HOLD).step(1));
    let chart = lab.chart(&[early.clone(), slow.clone(), config_map("shop", "late")]);
    lab.tool(Tool::Helm4, &format!("install app -n shop --create-namespace {chart}")).ok();
    let pvc = lab.live(&claim("shop", "data-db-0"));
    if first.contains("other") {
        lab.create(&[config_map("shop", "other")]);
    }
    until_stuck(HOLD, || lab.delete(&format!("{first} -n shop --timeout=3s")));
    lab.clear_finalizers(&slow);
    lab.await_gone(&slow);

    lab.delete(&format!("{second} -n shop")).ok().never_says("Kept");

    if second.contains("volumes") {
        lab.assert_gone(&[pvc]);
    }
    lab.unwind("restore --yes --no-wait").ok();
    lab.await_all(&[early, slow]);
}

#[test]
fn an_object_that_is_created_again_does_not_replace_the_only_copy_of_the_first() {
    let lab = lab();
    let slow = config_map("shop", "slow").held(HOLD);
    let keys = |value: &str| config_map("shop", "keys").step(1).with(json!({"data": {"key": value}}));
    lab.create(&[namespace("shop"), keys("first"), slow.clone()]);
    until_stuck(HOLD, || lab.delete("namespace/shop --timeout=2s"));
    let earlier = backups(&lab).remove(0);
    lab.tool(Tool::Kubectl, &format!("create -f {}", lab.file(&[keys("second")]))).ok();
    lab.clear_finalizers(&slow);
    lab.delete("namespace/shop").ok();

    for (backup, value) in [(String::new(), "second"), (earlier.display().to_string(), "first")] {
        lab.unwind(&format!("restore --yes {backup}")).ok();
        assert_eq!(lab.api.get(&keys("")).unwrap()["data"]["key"], value);
        lab.api.delete(&keys("")).unwrap();
    }
}
