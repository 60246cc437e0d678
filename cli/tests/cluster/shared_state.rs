//! When several objects stand for one external resource, only the last of them may destroy it.

use std::slice::from_ref;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLOUD, CLOUD_GROUP, HOLD, bucket, config_map, crd, object, operator, secret};
use unwind_testkit::{Api, Lab, is_terminating, until, wait_until};

use crate::{NS, lab};

const TERRAFORM: &str = "terraform.core.oam.dev/v1beta2";
pub const FINALIZER: &str = "configuration.finalizers.terraform-controller";
const OWNED_BY: &str = "terraform.core.oam.dev/owned-by";
const OWNED_NAMESPACE: &str = "terraform.core.oam.dev/owned-namespace";

/// All of these have the same state and the same connection Secret.
pub fn configuration(name: &str) -> Value {
    let spec = json!({
        "backend": {"secretSuffix": "db"},
        "variable": {"size": 1},
        "writeConnectionSecretToRef": {"name": "connection"},
    });
    object(TERRAFORM, "Configuration", NS, name).shared().with(json!({"spec": spec}))
}

pub fn state() -> Value {
    secret(NS, "tfstate-default-db")
}

fn connection_secret() -> Value {
    secret(NS, "connection")
}

/// Like the real CRD, it declares the field in which the controller reports.
fn configuration_crd() -> Value {
    let open = |properties: Value| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let status = open(json!({"apply": open(json!({"state": {"type": "string"}}))}));

    let mut crd = crd(TERRAFORM, "Configuration");
    let version = &mut crd["spec"]["versions"][0];
    version["schema"]["openAPIV3Schema"] = open(json!({"status": status}));
    version["subresources"] = json!({"status": {}});
    crd
}

/// Installs and starts a stand-in for terraform-controller.
pub fn terraform_controller(lab: &Lab, version: &'static str) {
    let [service_account, role, role_binding, controller] = operator(NS, "terraform", "terraform.core.oam.dev");
    let container = json!({"name": "main", "image": format!("unwind.test/terraform-controller:{version}")});
    let controller = controller.pods(json!({"containers": [container]}));
    lab.create(&[configuration_crd(), service_account, role, role_binding, controller]);

    lab.every(move |api| {
        for live in api.list(TERRAFORM, "Configuration", "") {
            if is_terminating(&live) {
                destroy(api, &live, version);
            } else {
                provision(api, &live);
            }
        }
    });
    until("its pod exists", || lab.api.list("v1", "Pod", NS).pop());
}

fn provision(api: &Api, live: &Value) {
    let is_new = live["metadata"]["finalizers"].is_null();
    if is_new && api.add_finalizer(live, FINALIZER).is_some() {
        api.create(&state());
        let labels = json!({OWNED_BY: live["metadata"]["name"], OWNED_NAMESPACE: NS});
        api.create(&connection_secret().with(json!({"metadata": {"labels": labels}})));
    }

    let state = apply_state(api, live);
    if live["status"]["apply"]["state"] != state {
        api.set_status(live, json!({"apply": {"state": state}}));
    }
}

/// Like the real controller, it refuses a connection Secret whose label names another Configuration.
fn apply_state(api: &Api, live: &Value) -> &'static str {
    let Some(secret) = api.get(&connection_secret()) else {
        return "ProvisioningAndChecking";
    };
    let owner = &secret["metadata"]["labels"][OWNED_BY];
    if owner.is_null() || *owner == live["metadata"]["name"] { "Available" } else { "GeneratingTerraformOutputs" }
}

/// Like the real controller, it deletes the connection Secret whatever `deleteResource` says, and before v0.8.0 the
/// state too.
fn destroy(api: &Api, live: &Value, version: &str) {
    let keeps_state = live["spec"]["deleteResource"] == false && version == "v0.8.0";
    if !keeps_state {
        api.delete(&state());
    }
    if live["spec"]["writeConnectionSecretToRef"].is_object() {
        api.delete(&connection_secret());
    }
    api.remove_finalizer(live, FINALIZER);
}

pub fn await_provisioned(lab: &Lab, names: &[&str]) {
    for name in names {
        wait_until("it is provisioned", || lab.live(&configuration(name))["metadata"]["finalizers"].is_array());
    }
    lab.await_all(&[connection_secret(), state()]);
}

#[test]
fn the_state_and_the_connection_secret_survive_all_but_the_last_holder() {
    let lab = lab();
    terraform_controller(&lab, "v0.8.0");
    lab.create(&[configuration("a")]);
    lab.apply("b", &[configuration("b").noted("unwind.dev/shared", "false")])
        .exits(3)
        .says("the same external resource");
    lab.apply("b", &[configuration("b").with(json!({"spec": {"variable": {"size": 31415}}}))])
        .ok()
        .says("differ in spec.variable.size")
        .never_says("31415");
    await_provisioned(&lab, &["a", "b"]);

    lab.delete("configuration/a").ok().says("its external resource is kept for Configuration default/b");
    lab.assert_intact(&[state(), connection_secret()]);

    lab.apply("a", &[configuration("a")]).ok();
    lab.apply("b --allow-empty", &[]).ok();
    await_provisioned(&lab, &["a"]);
    lab.assert_intact(&[state(), connection_secret()]);

    lab.delete("a").ok().says("Cannot be undone");
    lab.assert_gone(&[state(), connection_secret()]);
}

fn has_state(lab: &Lab, name: &str, state: &str) -> bool {
    lab.live(&configuration(name))["status"]["apply"]["state"] == state
}

#[test]
fn the_remaining_holder_may_write_the_connection_secret() {
    let lab = lab();
    terraform_controller(&lab, "v0.8.0");
    lab.apply("a", &[configuration("a")]).ok();
    lab.create(&[configuration("b")]);
    await_provisioned(&lab, &["a", "b"]);
    wait_until("it is refused the Secret", || has_state(&lab, "b", "GeneratingTerraformOutputs"));

    lab.delete("a").ok();

    wait_until("it is available", || has_state(&lab, "b", "Available"));
    lab.assert_intact(&[state(), connection_secret()]);
}

#[test]
fn apply_waits_for_a_state_only_if_the_crd_declares_it() {
    let lab = lab();
    lab.create(&[crd(TERRAFORM, "Configuration")]);
    lab.apply("a", &[configuration("a")]).ok();

    lab.api.apply(&configuration_crd()).unwrap();
    lab.apply("a --timeout=3s", &[configuration("a")]).exits(4).says("has not reported");
}

/// The garbage collector learns of a new kind only after a while. It has once it deletes an object with no live owner.
fn await_garbage_collector(lab: &Lab) {
    let absent_owner = config_map(NS, "absent").with(json!({"metadata": {"uid": "absent"}}));
    let stray = lab.create(&[configuration("stray").owned_by(&absent_owner)]);
    lab.await_gone(&stray);
}

#[test]
fn a_holder_is_not_left_to_the_garbage_collector() {
    let lab = lab();
    terraform_controller(&lab, "v0.8.0");
    await_garbage_collector(&lab);
    let top = config_map(NS, "top");
    lab.apply("app", from_ref(&top)).ok();
    let middle = lab.create(&[config_map(NS, "middle").owned_by(&lab.live(&top))]);
    let holder = configuration("a").owned_by(&middle);
    let sibling = config_map(NS, "sibling").owned_by(&middle);
    lab.create(&[holder.clone(), sibling.clone(), configuration("b")]);
    await_provisioned(&lab, &["a", "b"]);

    lab.delete("app").ok();

    lab.assert_gone(&[top, middle, holder, sibling]);
    lab.assert_intact(&[state()]);
}

#[test]
fn a_new_holder_waits_until_the_last_one_has_destroyed_the_state() {
    let lab = lab();
    terraform_controller(&lab, "v0.8.0");
    let old = lab.create(&[configuration("a").held(HOLD)]);
    lab.api.delete(&old).unwrap();

    lab.apply("b --timeout=2s", &[configuration("b")]).exits(4).says("Configuration default/a is still terminating");
    lab.assert_gone(&[configuration("b")]);

    lab.clear_finalizers(&old);
    lab.apply("b", &[configuration("b")]).ok();
    await_provisioned(&lab, &["b"]);
}

#[test]
fn an_old_terraform_controller_never_sees_the_deletion() {
    let lab = lab();
    terraform_controller(&lab, "v0.7.12");
    lab.create(&[configuration("a"), configuration("b"), config_map(NS, "tf-a")]);
    await_provisioned(&lab, &["a", "b"]);

    lab.delete("configuration/a").exits(3).says("v0.7.12");
    lab.delete(&format!("configuration/a --remove-finalizer={FINALIZER}")).ok();

    lab.assert_gone(&[configuration("a"), config_map(NS, "tf-a")]);
    lab.assert_intact(&[state()]);
}

#[test]
fn a_rules_file_adds_a_kind() {
    let lab = lab();
    let holders = ["a", "b"].map(|name| bucket(NS, name).held(HOLD).with(json!({"spec": {"id": "logs"}})));
    lab.create(&[crd(CLOUD, "Bucket")]);
    lab.create(&holders);

    lab.write("bad.yaml", "rules:\n- groups: [a.test]\n  oops: 1\n");
    lab.delete("bucket/a --rules=bad.yaml").exits(2).says("bad.yaml:3");

    let rules =
        format!("rules:\n- groups: [{CLOUD_GROUP}]\n  identity: [/spec/id]\n  leave: {{spec: {{retain: true}}}}\n");
    lab.write("rules.yaml", rules);
    lab.delete("bucket/a bucket/b --no-wait --rules=rules.yaml").ok();

    let patched = holders.iter().filter(|holder| lab.live(holder)["spec"]["retain"] == true);
    assert_eq!(patched.count(), 1);
}
