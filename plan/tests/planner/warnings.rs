//! What a plan points out without refusing.

use std::slice;

use kube_unwind_plan::model::marks::{Holder, InstallationRef, InstallerId};
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::warning::Warning;

use unwind_testkit::objects::{Build, claim, config_map, object, secret};

use crate::world::{NS, app, id_of};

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
