//! Messages name the right things, and what they suggest works.

use kube_unwind_plan::installers;
use kube_unwind_plan::k8s::identity::Within;
use kube_unwind_plan::model::error::{Error, InputError};
use kube_unwind_plan::model::refusal::Resolution;
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::render::{keep, refusal};
use serde_json::json;
use unwind_testkit::objects::{CLOUD, bucket, config_map, crd, namespace, object, service};

use crate::plans::{assert_deletes, only_refusal, why_kept};
use crate::records::{helm_member, helm_record, helm_release, helm_revision, kustomization};
use crate::world::{NS, app, cluster};

#[test]
fn targets_that_are_refused_for_one_reason_are_one_refusal() {
    let world =
        cluster(&[crd(CLOUD, "Bucket"), crd(CLOUD, "Queue"), bucket(NS, "logs"), object(CLOUD, "Queue", NS, "jobs")]);
    let plan = world
        .plan("customresourcedefinition/buckets.cloud.unwind.test customresourcedefinition/queues.cloud.unwind.test");

    let worded = refusal::refusals(&plan.refusals, &Wording::default());

    assert_eq!(worded.len(), 1);
    assert!(worded[0].problem.contains("buckets.cloud.unwind.test, queues.cloud.unwind.test"), "{}", worded[0]);
    assert_eq!(worded[0].objects.len(), 2);
}

#[test]
fn keeping_is_not_suggested_for_a_target_in_the_control_plane() {
    let plan = cluster(&[service("default", "kubernetes")]).plan("service/kubernetes");

    assert_eq!(only_refusal(&plan).resolutions, [Resolution::RemoveTargets]);
}

#[test]
fn an_uninstalled_release_is_not_suggested_as_a_target() {
    let leftover = cluster(&[helm_member(config_map(NS, "a"))]);
    assert_eq!(leftover.plan("configmap/a").warnings, []);

    let installed = leftover.with(&[helm_revision(1, "deployed", "a")]);
    assert_eq!(installed.plan("configmap/a").warnings.len(), 1);
}

#[test]
fn a_kept_namespace_names_the_release_of_its_contents() {
    let theirs = [helm_member(config_map("shop", "a")), helm_revision(1, "deployed", "a")];

    let plan = app(&[namespace("shop")]).with(&theirs).plan("app");

    let reason = keep::reason(&why_kept(&plan, "Namespace/shop"));
    assert!(reason.ends_with("(installed by helm:default/app)"), "{reason}");
}

#[test]
fn the_listed_targets_can_be_deleted_together_from_any_namespace() {
    let mut release = helm_release("deployed", "");
    release["chart"]["metadata"] = json!({"name": "postgresql", "version": "1.2.3"});
    let world = app(&[]).with(&[helm_record(1, "deployed", release.to_string().as_bytes()), kustomization(&[])]);

    let listed = world.ask(|view| installers::list(view, Within::Cluster)).unwrap().installations;

    assert_eq!(listed.len(), 3);
    for found in &listed {
        let qualified = installers::parse_target(&found.qualified_target, "elsewhere").unwrap();
        assert_eq!(qualified.key(), installers::parse_target(&found.target, NS).unwrap().key());
    }
    let chart = listed.iter().find_map(|found| found.chart.as_ref()).unwrap();
    assert_eq!([&chart.name, &chart.version], ["postgresql", "1.2.3"]);
}

#[test]
fn an_object_target_may_name_its_namespace() {
    let plan = cluster(&[config_map("shop", "a"), config_map(NS, "b")]).plan("configmap/shop/a");

    assert_deletes(&plan, "ConfigMap/a");
}

#[test]
fn a_namespace_in_a_cluster_scoped_target_is_an_error() {
    let result = cluster(&[namespace("web")]).try_plan("namespace/prod/web");

    assert!(matches!(result, Err(Error::Input(InputError::TargetSyntax { .. }))));
}
