//! Apply, prune, adopt, replace and diff.

use serde_json::{Value, json};
use unwind_testkit::objects::*;
use unwind_testkit::tools::Tool;
use unwind_testkit::until;

use crate::{NS, deletions, lab};

#[test]
fn bad_input_names_its_place_and_changes_nothing() {
    let lab = lab();
    let (a, b) = (config_map(NS, "a"), config_map(NS, "b"));
    let needs = |object: &Value, name: &str| {
        object.clone().noted("config.kubernetes.io/depends-on", &format!("/namespaces/default/ConfigMap/{name}"))
    };
    for (objects, problem) in [
        (vec![a.clone(), config_map("", "a")], "a duplicate of the object at"),
        (vec![a.clone(), bucket(NS, "x")], "unknown kind"),
        (vec![a.clone(), config_map("nowhere", "x")], "namespace nowhere does not exist"),
        (vec![a.clone(), b.clone().noted("unwind.dev/propagation", "sideways")], "expected background"),
        (vec![a.clone(), deployment(NS, "x").with(json!({"apiVersion": "apps/v9"}))], "is not served"),
        (vec![crd(CLOUD, "Bucket").step(1), bucket(NS, "x")], "in a later step"),
        (vec![needs(&b, "a"), needs(&a, "b")], "cycle"),
    ] {
        lab.apply("app", &objects).exits(2).says(problem).says(".yaml:");
    }
    lab.unwind(&format!("apply app -f {}", lab.write("comments.yaml", "# nothing\n"))).exits(2).says("--allow-empty");
    lab.write("overlay/kustomization.yaml", "resources: []\n");
    lab.unwind("apply app -f overlay").exits(2).says("kubectl kustomize");
    lab.unwind("apply app -f missing.yaml").exits(2).says("cannot read missing.yaml");
    lab.unwind("delete deployment web").exits(2).says("deployment/web");
    lab.apply("app --dry-run", &[a]).ok().says("ConfigMap default/a created (dry run)");
    assert_eq!(lab.writes(), [] as [Value; 0]);
}

#[test]
fn manifests_are_read_as_kubectl_reads_them() {
    let lab = lab();
    lab.create(&[crd(CLOUD, "Bucket")]);
    let values = "[0744, 0o17, 0x1F, 0b11, -0755, 1_000, 08, 1e3, 1.50, .5, +1, 1., 0., 1:30, 2001-12-14, =, y, N, on, ~, Null, 'no', 1e, 0x, \
        9223372036854775807, !!str 1, !!binary aGk=, \"\\u0085\\u2028\\x7f\\e\", é😀]";
    let blocks = "  kept: |+\n    a\n\n  folded: >-\n    a\n    b\n\n     c\n  1: number\n  yes: boolean\n  base: &b {p: 1, q: 1}\n  merged: {q: 2, <<: *b}\n  over: {<<: [*b, {r: 3}], q: 2}\n  twice: 1\n  twice: 2\n";
    let text =
        format!("apiVersion: {CLOUD}\nkind: Bucket\nmetadata:\n  name: odd\nspec:\n  values: {values}\n{blocks}");
    let utf16: Vec<u8> =
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    lab.write("odd.yaml", &text);
    until("kubectl knows the kind", || {
        (lab.tool(Tool::Kubectl, "create --validate=false -f odd.yaml").code == Some(0)).then_some(())
    });
    let theirs = lab.live(&bucket(NS, "odd"))["spec"].clone();
    for bytes in [text.clone().into_bytes(), format!("\u{feff}{}", text.replace('\n', "\r\n")).into(), utf16] {
        lab.api.delete(&bucket(NS, "odd"));
        lab.unwind(&format!("apply odd -f {}", lab.write("odd.yaml", bytes))).ok().says("the last value counts");
        assert_eq!(lab.live(&bucket(NS, "odd"))["spec"], theirs);
    }
}

#[test]
fn a_step_waits_for_the_one_before_to_be_ready() {
    let lab = lab();
    let (broken, later) = (deployment(NS, "failing"), config_map(NS, "later"));
    let steps = |first: Value| {
        format!(
            "apply app --timeout=3s --step {} --step {}",
            lab.file(&[first]),
            lab.file(std::slice::from_ref(&later))
        )
    };
    lab.unwind(&steps(broken.clone())).exits(4).says("not ready; the same command resumes Deployment default/failing:");
    lab.assert_gone(std::slice::from_ref(&later));
    lab.unwind("status app").ok().says("applying").says("ConfigMap default/later missing");
    lab.unwind(&format!("{} --timeout=90s", steps(broken.noted("unwind.dev/wait-ready", "false")))).ok();
    lab.apply("once", &[job(NS, "failing")]).exits(1).says("will not become ready");
    lab.delete("app").ok();
    assert_eq!(deletions(&lab)[..2], ["later", "failing"]);
}

#[test]
fn a_prune_is_a_delete_with_the_same_rules() {
    let lab = lab();
    let (a, b, kept) = (config_map(NS, "a"), config_map(NS, "b"), config_map(NS, "kept").kept());
    let role = object(RBAC, "ClusterRole", "", "stray");
    let stray = role.clone().with(json!({"metadata": {"namespace": NS}}));
    lab.apply("app", &[a.clone(), b.clone(), kept.clone(), stray, service(NS, "web")]).ok();
    lab.create(&[api_service("m.test", NS, "web")]);
    let (writes, smaller) = (lab.writes().len(), [a.clone(), role.clone()]);
    lab.apply("app", &smaller).exits(3).says("v1.m.test");
    lab.unwind(&format!("apply app --abandon -f {}", lab.file(&smaller))).exits(3).says("add --yes");
    assert_eq!(lab.writes().len(), writes);
    let invalid = service(NS, "bad").with(json!({"spec": {"ports": [{"port": 0}]}}));
    lab.apply("app --abandon", &[a.clone(), invalid]).exits(1);
    lab.assert_intact(std::slice::from_ref(&b));
    lab.apply("app --include=dependents", &smaller).ok().says("Prune from release default/app");
    lab.assert_gone(&[b, service(NS, "web")]);
    lab.assert_intact(&[a.clone(), role.clone()]);
    lab.apply("app --allow-empty", &[]).ok();
    lab.assert_gone(&[a, role]);
    assert!(lab.live(&kept)["metadata"]["annotations"]["unwind.dev/release"].is_null());
}

#[test]
fn what_exists_is_refused_until_adopted() {
    let lab = lab();
    let (shop, theirs, moved) = (namespace("shop"), config_map("shop", "theirs"), config_map("shop", "moved"));
    lab.create(&[shop.clone(), theirs.clone()]);
    lab.apply("old", &[shop.clone(), moved.clone()]).ok().says("used as found");
    lab.apply("new", &[theirs.clone(), moved.clone()]).exits(3).says("belong to release default/old").says("--adopt");
    lab.apply("new --adopt", &[theirs.clone(), moved.clone()]).ok();
    lab.delete("old").ok().says("now belongs to release default/new");
    lab.assert_intact(&[shop.clone(), moved.clone()]);
    lab.api.patch(&moved, json!({"data": {"colour": "red"}}));
    lab.apply("new", &[theirs.clone(), moved.clone()]).exits(3).says(".data.colour");
    lab.apply("new --force-conflicts", &[theirs.clone(), moved.clone()]).ok();
    lab.delete("new").ok();
    lab.assert_gone(&[theirs, moved]);
    lab.assert_intact(&[shop]);
}

#[test]
fn what_somebody_makes_during_the_run_is_not_taken_over() {
    let lab = lab();
    let (slow, late) = (config_map(NS, "slow").held(HOLD), config_map(NS, "late"));
    let account = object("v1", "ServiceAccount", "shop", "default").step(1);
    lab.api.delete(&lab.create(std::slice::from_ref(&slow)));
    let manifests = lab.file(&[namespace("shop"), slow.clone(), account.clone(), late.clone().step(2)]);
    let apply = lab.begin(&format!("apply app -f {manifests}"));
    lab.live(&account);
    lab.create(std::slice::from_ref(&late));
    lab.clear_finalizers(&slow);
    apply.finish().exits(1).says("somebody else has made ConfigMap default/late").says("ServiceAccount shop/default");
    lab.delete("app --remove-finalizer=unwind.test/hold").ok();
    lab.assert_intact(&[late]);
}

#[test]
fn an_apply_onto_a_terminating_object_ends_with_a_new_one() {
    let lab = lab();
    let settings = config_map(NS, "settings");
    lab.apply("app", &[settings.clone().held(HOLD)]).ok();
    let old = lab.api.delete(&settings).unwrap();
    lab.apply("app --no-wait --timeout=1s", std::slice::from_ref(&settings)).exits(4).says(HOLD);
    let apply = lab.begin(&format!("apply app -f {}", lab.file(std::slice::from_ref(&settings))));
    until("it waits", || apply.printed().contains("waits: the terminating").then_some(()));
    lab.clear_finalizers(&settings);
    apply.finish().ok();
    assert_ne!(lab.live(&settings)["metadata"]["uid"], old["metadata"]["uid"]);
}

#[test]
fn replace_recreates_only_what_is_immutable_and_valid() {
    let lab = lab();
    let frozen = |colour: &str| config_map(NS, "frozen").with(json!({"immutable": true, "data": {"colour": colour}}));
    let data = |mode: &str| claim(NS, "data").with(json!({"spec": {"accessModes": [mode]}}));
    lab.apply("app --no-wait", &[frozen("green"), data("ReadWriteOnce")]).ok();
    lab.apply("app --no-wait", &[frozen("red"), data("ReadWriteOnce")]).exits(1).says("--replace");
    lab.apply(
        "app --no-wait --replace",
        &[frozen("red").with(json!({"data": {"bad key": ""}})), data("ReadWriteOnce")],
    )
    .exits(1);
    lab.apply("app --no-wait --replace", &[frozen("red"), data("ReadWriteMany")]).exits(3).says("would be lost");
    assert_eq!(deletions(&lab), [""; 0]);
    lab.apply("app --no-wait --replace", &[frozen("red"), data("ReadWriteOnce")]).ok().says("1 replaced");
    assert_eq!(lab.live(&frozen(""))["data"]["colour"], "red");
}

#[test]
fn replace_spares_the_claims_that_the_old_object_owns() {
    let lab = lab();
    let database = |policy: &str| {
        let retention = json!({"whenDeleted": "Delete"});
        [stateful_set(NS, "db")
            .with(json!({"spec": {"podManagementPolicy": policy, "persistentVolumeClaimRetentionPolicy": retention}}))]
    };
    let data = || lab.live(&claim(NS, "data-db-0"))["metadata"].clone();
    lab.apply("app", &database("OrderedReady")).ok();
    let before = until("the claim is owned", || Some(data()).filter(|data| data["ownerReferences"].is_array()));
    lab.apply("app --replace", &database("Parallel")).ok().says("1 replaced");
    assert_eq!((&data()["uid"], &data()["deletionTimestamp"]), (&before["uid"], &Value::Null));
}

#[test]
fn secret_values_appear_nowhere() {
    let lab = lab();
    lab.apply("app", &[secret(NS, "keys"), config_map(NS, "a"), config_map(NS, "old")]).ok();
    let changed = [
        secret(NS, "keys").with(json!({"stringData": {"password": "swordfish"}})),
        config_map(NS, "a").with(json!({"data": {"colour": "yes"}})),
        secret(NS, "new"),
    ];
    let diff = lab.unwind(&format!("diff app -f {}", lab.file(&changed))).ok();
    insta::assert_snapshot!(diff.text);
    let rejected = |values: Value| lab.apply("app", &[secret(NS, "keys").with(values)]).exits(1);
    rejected(json!({"stringData": {"password": 31415926}})).never_says("31415926").never_says("3.1415926");
    rejected(json!({"data": {"password": "not base64: swordfish"}})).never_says("swordfish");
    rejected(json!({"stringData": "swordfish"})).never_says("swordfish");
}

#[test]
fn a_release_may_own_its_namespace_and_be_large() {
    let lab = lab();
    let (before, name) = (lab.census(), "a".repeat(200));
    let huge = crd(CLOUD, "Bucket").with(json!({"spec": {"versions": [{"name": "v1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "description": "x".repeat(600_000)}}}]}}));
    lab.apply(
        &format!("{name} -n shop"),
        &[namespace("shop"), namespace("more"), huge, bucket("", "logs"), object("v1", "ConfigMap", "", "bare")],
    )
    .ok();
    lab.unwind("list -A").ok().says(&format!("shop {name} unwind applied"));
    lab.delete(&name).exits(1).says("-n shop");
    lab.delete(&format!("{name} -n shop")).ok();
    lab.assert_as_before(&before);
}
