//! Objects, components and backends go with their last holder, whatever the timing.

use std::time::Duration;

use serde_json::{Value, json};
use unwind_testkit::objects::*;
use unwind_testkit::{Lab, is_terminating, until};

use crate::{NS, lab};

pub const TERRAFORM: &str = "terraform.core.oam.dev/v1beta2";
const FINALIZER: &str = "configuration.finalizers.terraform-controller";

pub fn configuration(name: &str) -> Value {
    let spec = json!({"backend": {"secretSuffix": "db"}, "variable": {"size": 1}, "writeConnectionSecretToRef": {"name": "connection"}});
    object(TERRAFORM, "Configuration", NS, name).shared().with(json!({"spec": spec}))
}

pub fn state() -> Value {
    secret(NS, "tfstate-default-db")
}

/// As the real one does, it deletes the connection Secret regardless, and before v0.8.0 the state too.
pub fn terraform_controller(lab: &Lab, version: &'static str) {
    let [account, role, bound, workload] = operator(NS, "terraform", "terraform.core.oam.dev");
    let image =
        json!({"containers": [{"name": "main", "image": format!("unwind.test/terraform-controller:{version}")}]});
    lab.create(&[crd(TERRAFORM, "Configuration"), account, role, bound, workload.pods(image)]);
    lab.every(move |api| {
        for object in api.list(TERRAFORM, "Configuration", "") {
            if is_terminating(&object) {
                if object["spec"]["deleteResource"] != false || version != "v0.8.0" {
                    api.delete(&state());
                }
                if object["spec"]["writeConnectionSecretToRef"].is_object() {
                    api.delete(&secret(NS, "connection"));
                }
                api.set_finalizer(&object, FINALIZER, false);
            } else if object["metadata"]["finalizers"].is_null() && api.set_finalizer(&object, FINALIZER, true) {
                [state(), secret(NS, "connection")].iter().for_each(|secret| _ = api.create(secret));
            }
        }
    });
    until("its pod exists", || lab.api.list("v1", "Pod", NS).pop());
}

pub fn await_provisioned(lab: &Lab, names: &[&str]) -> Value {
    for name in names {
        until("it is provisioned", || {
            lab.api.get(&configuration(name)).filter(|live| live["metadata"]["finalizers"].is_array())
        });
    }
    lab.live(&secret(NS, "connection"));
    lab.live(&state())["metadata"]["uid"].clone()
}

/// Runs commands side by side, kills some at seeded moments, and runs those again.
fn race(lab: &Lab, random: &mut fastrand::Rng, commands: &[String]) {
    let mut runs: Vec<_> = commands.iter().map(|words| lab.begin(words)).collect();
    for run in runs.iter_mut().filter(|_| random.bool()).collect::<Vec<_>>() {
        std::thread::sleep(Duration::from_millis(random.u64(..400)));
        run.signal("KILL");
    }
    for (run, words) in runs.into_iter().zip(commands) {
        let outcome = run.finish();
        if outcome.code.is_none() {
            lab.unwind(words).ok()
        } else {
            outcome.ok()
        };
    }
}

/// Holders join and leave in seeded waves. `witness` must keep its UID while any is left, and go with the last.
fn joins_and_leaves(lab: &Lab, join: impl Fn(&str) -> String, settle: impl Fn(&[&str]), witness: &Value) {
    let before = lab.census();
    let leave = |name: &str| format!("delete {name} --yes --ignore-not-found --timeout=90s");
    for seed in 0..std::env::var("UNWIND_RACE_SEEDS").map_or(2, |seeds| seeds.parse().unwrap()) {
        let mut random = fastrand::Rng::with_seed(seed);
        race(lab, &mut random, &["a", "b", "c"].map(&join));
        settle(&["a", "b", "c"]);
        let uid = lab.live(witness)["metadata"]["uid"].clone();
        race(lab, &mut random, &[leave("a"), join("d"), leave("b"), join("e")]);
        settle(&["d", "e"]);
        assert_eq!(
            lab.api.get(witness).map(|live| live["metadata"]["uid"].clone()),
            Some(uid),
            "seed {seed}: lost while held"
        );
        race(lab, &mut random, &["c", "d", "e"].map(leave));
        lab.assert_as_before(&before);
    }
}

#[test]
fn objects_race_safely() {
    let lab = lab();
    let common = [config_map(NS, "common").shared(), object(RBAC, "ClusterRole", "", "common").shared()];
    let join = |name: &str| format!("apply {name} -f {}", lab.file(&[&common[..], &[config_map(NS, name)]].concat()));
    joins_and_leaves(&lab, join, |_| {}, &common[0]);
}

#[test]
fn components_race_safely() {
    let lab = lab();
    let database = lab.file(&[secret(NS, "db")]);
    joins_and_leaves(
        &lab,
        |name| format!("apply {name} -f {} --uses db={database}", lab.file(&[config_map(NS, name)])),
        |_| {},
        &secret(NS, "db"),
    );
}

#[test]
fn backends_race_safely() {
    let lab = lab();
    terraform_controller(&lab, "v0.8.0");
    joins_and_leaves(
        &lab,
        |name| format!("apply {name} -f {}", lab.file(&[configuration(name)])),
        |names| _ = await_provisioned(&lab, names),
        &state(),
    );
}

#[test]
fn holders_of_an_object_must_agree() {
    let lab = lab();
    let (shop, common) = (namespace("shop").shared(), config_map("shop", "common").shared());
    let red = common.clone().with(json!({"data": {"colour": "red"}}));
    lab.apply("a", &[shop.clone(), common.clone()]).ok();
    lab.apply("b", &[config_map("shop", "common")]).exits(3);
    lab.apply("b", &[shop.clone(), red.clone()]).exits(3).says(".data.colour");
    lab.apply("b --force-conflicts", &[shop.clone(), red]).ok();
    lab.unwind("status a").ok().says("also held by release default/b");
    lab.delete("namespace/shop").exits(3).says("still held by");
    lab.apply("a --allow-empty", &[]).ok();
    assert!(!lab.live(&common)["metadata"].to_string().contains("default/a"));
    lab.delete("b").ok();
    lab.assert_gone(&[shop]);
}

#[test]
fn components_nest_and_are_counted_by_name() {
    let lab = lab();
    let (network, database) = (config_map(NS, "network"), secret(NS, "db"));
    let (uses_network, uses_database) =
        (lab.file(std::slice::from_ref(&network)), lab.file(std::slice::from_ref(&database)));
    lab.apply("a --uses db", &[config_map(NS, "a")]).exits(1).says("release default/db does not exist");
    lab.apply(&format!("db --uses network={uses_network}"), std::slice::from_ref(&database)).ok();
    lab.apply(&format!("a --uses db={uses_database}"), &[config_map(NS, "a")]).ok();
    lab.apply(&format!("b --uses db={uses_network}"), &[config_map(NS, "b")]).exits(3).says("differ");
    lab.apply("network --uses a", std::slice::from_ref(&network)).exits(3).says("network uses a uses db uses network");
    lab.unwind("status db").ok().says("uses: network").says("used by: a");
    lab.delete("db").exits(3).says("still used by release default/a");
    lab.delete("a").ok();
    lab.assert_intact(&[network.clone(), database.clone()]);
    lab.apply("db", &[database]).ok();
    lab.assert_gone(&[network]);
    lab.unwind("list").ok().never_says("network");
}

#[test]
fn a_backend_and_its_connection_secret_survive_all_but_the_last() {
    let lab = lab();
    terraform_controller(&lab, "v0.8.0");
    lab.create(&[configuration("a")]);
    lab.apply("b", &[configuration("b").noted("unwind.dev/shared", "false")]).exits(3).says("the same backend");
    lab.apply("b", &[configuration("b").with(json!({"spec": {"variable": {"size": 31415}}}))])
        .ok()
        .says("differ in spec.variable.size")
        .never_says("31415");
    let uid = await_provisioned(&lab, &["a", "b"]);
    lab.delete("configuration/a").ok().says("leaves its backend standing for Configuration default/b");
    lab.assert_intact(&[secret(NS, "connection")]);
    lab.apply("a", &[configuration("a")]).ok();
    lab.apply("b --allow-empty", &[]).ok();
    assert_eq!(await_provisioned(&lab, &["a"]), uid);
    lab.delete("a").ok().says("destroys what it stands for");
    lab.assert_gone(&[state(), secret(NS, "connection")]);
}

#[test]
fn a_holder_is_not_left_to_the_garbage_collector() {
    let lab = lab();
    terraform_controller(&lab, "v0.8.0");
    let top = config_map(NS, "top");
    lab.apply("app", std::slice::from_ref(&top)).ok();
    let middle = lab.create(&[config_map(NS, "middle").owned_by(&lab.live(&top))]);
    let (holder, sibling) = (configuration("a").owned_by(&middle), config_map(NS, "sibling").owned_by(&middle));
    let stray = configuration("stray");
    lab.create(&[stray.clone().owned_by(&config_map(NS, "absent").with(json!({"metadata": {"uid": "absent"}})))]);
    until("the garbage collector knows the kind", || lab.api.is_absent(&stray).then_some(()));
    lab.create(&[holder.clone(), sibling.clone(), configuration("b")]);
    let uid = await_provisioned(&lab, &["a", "b"]);
    lab.delete("app").ok();
    lab.assert_gone(&[top, middle, holder, sibling]);
    assert_eq!(lab.api.get(&state()).map(|state| state["metadata"]["uid"].clone()), Some(uid));
}

#[test]
fn a_new_holder_waits_until_the_last_one_has_destroyed_the_backend() {
    let lab = lab();
    terraform_controller(&lab, "v0.8.0");
    lab.api.delete(&lab.create(&[configuration("a").held(HOLD)]));
    lab.apply("b --timeout=2s", &[configuration("b")]).exits(4).says("the old Configuration default/a");
    lab.assert_gone(&[configuration("b")]);
    lab.clear_finalizers(&configuration("a"));
    lab.apply("b", &[configuration("b")]).ok();
    await_provisioned(&lab, &["b"]);
}

#[test]
fn an_old_terraform_controller_never_sees_the_deletion() {
    let lab = lab();
    terraform_controller(&lab, "v0.7.12");
    lab.create(&[configuration("a"), configuration("b"), config_map(NS, "tf-a")]);
    let uid = await_provisioned(&lab, &["a", "b"]);
    lab.delete("configuration/a").exits(3).says("v0.7.12");
    lab.delete(&format!("configuration/a --remove-finalizer={FINALIZER}")).ok();
    lab.assert_gone(&[configuration("a"), config_map(NS, "tf-a")]);
    assert_eq!(lab.live(&state())["metadata"]["uid"], uid);
}

#[test]
fn a_rules_file_adds_a_kind() {
    let lab = lab();
    let rules = lab.write(
        "rules.yaml",
        format!("rules:\n- groups: [{CLOUD_GROUP}]\n  identity: [/spec/id]\n  leave: {{spec: {{retain: true}}}}\n"),
    );
    let holder = |name: &str| bucket(NS, name).held(HOLD).with(json!({"spec": {"id": "logs"}}));
    lab.create(&[crd(CLOUD, "Bucket"), holder("a"), holder("b")]);
    lab.delete(&format!("bucket/a --rules={}", lab.write("bad.yaml", "rules:\n- groups: [a.test]\n  oops: 1\n")))
        .exits(2)
        .says("bad.yaml:3");
    lab.delete(&format!("bucket/a bucket/b --no-wait --rules={rules}")).ok();
    assert_eq!(["a", "b"].iter().filter(|name| lab.live(&holder(name))["spec"]["retain"] == true).count(), 1);
}
