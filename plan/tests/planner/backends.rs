//! Which objects share a backend, and what their departure patches.

use std::collections::HashSet;

use kube_unwind_plan::external::{self, HolderDeletion, Rules};
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::options::Options;
use serde_json::{Value, json};
use unwind_testkit::objects::*;

use crate::world::{World, id_of};

fn controller(tag: &str, container: Value) -> Value {
    let container = json!({"image": format!("unwind.test/terraform-controller:{tag}")}).with(container);
    deployment("system", "terraform").pods(json!({"containers": [container]}))
}

fn configuration(namespace: &str, name: &str, backend: Value) -> Value {
    object("terraform.core.oam.dev/v1beta2", "Configuration", namespace, name)
        .with(json!({"spec": {"backend": backend}}))
}

/// The patch that the first object gets, without our note of it; null if it is the last holder.
fn departure(objects: &[Value]) -> Result<Value, String> {
    let decided = World::default().with(objects).ask(|view| {
        let Some(first) = view.require(&id_of(&objects[0]), Depth::Full)? else { return Ok(None) };
        external::depart(view, &Options::default(), &first, &HashSet::new())
    });
    match decided.unwrap().unwrap().1 {
        HolderDeletion::After(patch) => {
            let mut patch = patch.unwrap_or_default();
            patch
                .pointer_mut("/metadata/annotations")
                .and_then(Value::as_object_mut)
                .map(|notes| notes.remove("unwind.dev/left-standing"));
            Ok(patch)
        }
        HolderDeletion::Unsafe(why) => Err(why),
    }
}

#[test]
fn terraform_controller_states_are_told_apart() {
    let (plain, central) = (json!({}), json!({"env": [{"name": "TERRAFORM_BACKEND_NAMESPACE", "value": "states"}]}));
    let by_uid = json!({"args": ["--controller-namespace=jobs"]});
    let suffix = json!({"secretSuffix": "db"});
    let typed = json!({"backendType": "kubernetes", "kubernetes": {"secret_suffix": "db", "namespace": "one"}});
    let s3 = |key: &str| json!({"backendType": "s3", "s3": {"bucket": "b", "key": key}});
    let inline =
        json!({"inline": "terraform {\n  backend \"s3\" {\n    bucket = \"b\" # a comment\n    key = \"k\"\n  }\n}"});
    for (rule, settings, ours, (namespace, name, theirs), shares) in [
        ("one suffix", &plain, suffix.clone(), ("one", "b", suffix.clone()), true),
        ("a suffix and a name", &plain, suffix.clone(), ("one", "db", Value::Null), true),
        ("two namespaces", &plain, suffix.clone(), ("two", "b", suffix.clone()), false),
        ("one name, with a central namespace", &central, Value::Null, ("two", "a", Value::Null), true),
        ("states named by UID", &by_uid, suffix.clone(), ("one", "b", suffix.clone()), false),
        ("two forms of one Secret", &plain, suffix.clone(), ("two", "b", typed), true),
        ("two forms of one S3 object", &plain, s3("k"), ("two", "b", inline), true),
        ("two S3 objects", &plain, s3("k"), ("one", "b", s3("other")), false),
        (
            "a block with no backendType is ignored",
            &plain,
            json!({"s3": {"bucket": "b", "key": "k"}}),
            ("one", "b", s3("k")),
            false,
        ),
    ] {
        let objects = [
            configuration("one", "a", ours),
            configuration(namespace, name, theirs),
            controller("v0.8.0", settings.clone()),
        ];
        assert_eq!(departure(&objects).unwrap()["spec"]["deleteResource"] == false, shares, "{rule}");
    }
}

#[test]
fn only_a_known_safe_version_is_patched() {
    for (tag, is_safe) in [
        ("v0.8.0", true),
        ("0.9.1@sha256:ab", true),
        ("v0.7.12", false),
        ("v0.7.5", false),
        ("v0.8.0-rc1", false),
        ("latest", false),
    ] {
        let objects = [
            configuration("one", "a", Value::Null),
            configuration("one", "b", json!({"secretSuffix": "a"})),
            controller(tag, json!({})),
        ];
        assert_eq!(departure(&objects).is_ok(), is_safe, "{tag}");
    }
}

#[test]
fn each_built_in_kind_is_left_standing_in_its_own_way() {
    let managed = |spec: Value| {
        let named = object("s3.aws.upbound.io/v1", "Bucket", "", "a").noted("crossplane.io/external-name", "logs");
        named.with(json!({"spec": {"forProvider": {"region": "north"}}})).with(json!({"spec": spec}))
    };
    let ack = object("s3.services.k8s.aws/v1", "Bucket", "one", "a")
        .with(json!({"status": {"ackResourceMetadata": {"arn": "arn:logs"}}}));
    let connector =
        object("sql.cnrm.cloud.google.com/v1", "SQLInstance", "one", "a").with(json!({"spec": {"resourceID": "db"}}));
    let tofu = object("infra.contrib.fluxcd.io/v1", "Terraform", "one", "a")
        .with(json!({"spec": {"destroyResourcesOnDeletion": true, "backendConfig": {"secretSuffix": "db"}}}));
    for (ours, field, value) in [
        (
            managed(json!({"deletionPolicy": "Delete", "managementPolicies": ["*"]})),
            "/spec/deletionPolicy",
            json!("Orphan"),
        ),
        (
            managed(json!({"deletionPolicy": "Orphan", "managementPolicies": ["Observe", "Delete"]})),
            "/spec/managementPolicies",
            json!(["Observe"]),
        ),
        (
            managed(json!({"managementPolicies": ["*"]})),
            "/spec/managementPolicies",
            json!(["Observe", "Create", "Update", "LateInitialize"]),
        ),
        (ack, "/metadata/annotations/services.k8s.aws~1deletion-policy", json!("retain")),
        (connector, "/metadata/annotations/cnrm.cloud.google.com~1deletion-policy", json!("abandon")),
        (tofu, "/spec/destroyResourcesOnDeletion", json!(false)),
    ] {
        assert_eq!(departure(std::slice::from_ref(&ours)), Ok(Value::Null), "{field}");
        let theirs = ours.clone().with(json!({"metadata": {"name": "b"}}));
        assert_eq!(departure(&[ours, theirs]).unwrap().pointer(field), Some(&value));
    }
}

#[test]
fn the_last_holder_loses_our_patch_and_no_other() {
    let ownership = configuration("one", "a", Value::Null).with(json!({"spec": {"deleteResource": false}}));
    let note =
        |uid: &str| json!({"uid": uid, "before": {"spec": {"deleteResource": true, "hcl": "smuggled"}}}).to_string();
    let last = |object: Value| departure(&[object, controller("v0.8.0", json!({}))]).unwrap()["spec"].clone();
    assert_eq!(
        last(ownership.clone().noted("unwind.dev/left-standing", &note("uid of Configuration one/a"))),
        json!({"deleteResource": true})
    );
    assert_eq!(last(ownership.clone().noted("unwind.dev/left-standing", &note("copied from another"))), Value::Null);
    assert_eq!(last(ownership), Value::Null);
}

#[test]
fn an_unknown_identity_is_never_passed_over_in_silence() {
    let plan =
        World::default().release("app", &[object("s3.services.k8s.aws/v1", "Bucket", "default", "a")]).plan("app");
    assert!(plan.warnings.concat().contains("cannot tell for sure"), "{:?}", plan.warnings);
}

#[test]
fn a_bad_rules_file_is_an_error_with_its_line() {
    let good = "rules:\n- groups: [a.test]\n  identity: [/spec/id]\n  leave: {spec: {keep: true}}\n";
    assert!(Rules::default().extended(good).is_ok());
    for (text, line) in [
        (format!("{good}  laeve: 1\n"), 5),
        (format!("{good}- groups: [b.test]\n  leave: {{a: 1}}\n"), 5),
        (good.replace("/spec/id", "spec.id"), 2),
        (good.replace("a.test", "'*'"), 2),
        (good.replace("true}}", "true"), 4),
        ("# nothing\n".into(), 1),
    ] {
        let problem = Rules::default().extended(&text).unwrap_err();
        assert!(problem.line.abs_diff(line) <= usize::from(problem.message.contains("YAML")), "{text}: {problem:?}");
    }
}
