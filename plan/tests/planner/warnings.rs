//! What a plan points out without refusing.

use std::slice;

use kube_unwind_plan::model::marks::{Holder, InstallationRef, InstallerId};
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::warning::Warning;
use rstest::rstest;
use serde_json::json;
use unwind_testkit::objects::{Build, claim, config_map, object, secret};

use crate::records::{helm_record, helm_release};
use crate::world::{NS, app, cluster, id_of};

#[test]
fn a_keep_that_protects_nothing_is_pointed_out() {
    let world = app(&[config_map(NS, "data"), config_map(NS, "a")]).with(&[claim("other", "x")]);

    let plan = world.plan("app --keep=persistentvolumeclaim/dta --keep=configmap");

    assert_eq!(plan.warnings, [Warning::UnusedKeep("persistentvolumeclaim/dta".parse().unwrap())]);
}

#[test]
fn deleting_the_record_of_another_installation_is_pointed_out() {
    let record = secret(NS, "sh.helm.release.v1.db.v1").labelled("owner", "helm").labelled("name", "db");

    let plan =
        app(&[secret(NS, "a")]).with(&[record]).plan("secret/unwind.release.app secret/sh.helm.release.v1.db.v1");

    let release = Holder::Release(ReleaseId::new(NS, "app"));
    let helm = Holder::Installation(InstallationRef::new(InstallerId::new("helm"), NS, "db"));
    assert_eq!(plan.warnings, [Warning::PartOfOthers(vec![release, helm])]);
}

#[test]
fn an_external_resource_with_an_unknown_identity_is_pointed_out() {
    let logs = object("s3.services.k8s.aws/v1", "Bucket", NS, "logs");

    let plan = app(slice::from_ref(&logs)).plan("app");

    let [Warning::UncertainSharing { objects, .. }] = &plan.warnings[..] else {
        panic!("{:?}", plan.warnings);
    };
    assert_eq!(*objects, [id_of(&logs)]);
}

#[rstest]
#[case::pre_delete("generateName", "pre-delete", true)]
#[case::post_delete("generateName", "post-delete", true)]
#[case::install_hook("generateName", "pre-install", false)]
#[case::named_hook("name", "pre-delete", false)]
fn a_delete_hook_without_a_name_is_pointed_out(#[case] field: &str, #[case] event: &str, #[case] is_warned: bool) {
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {field: "clean"}});
    let hook = json!({"path": "app/templates/clean.yaml", "manifest": manifest.to_string(), "events": [event]});
    let release = helm_release("deployed", "").with(json!({"hooks": [hook]}));

    let plan = cluster(&[helm_record(1, "deployed", release.to_string().as_bytes())]).plan("helm:app");

    assert_eq!(plan.warnings.iter().any(|warning| warning.code() == "helm-unnamed-hook"), is_warned);
}
