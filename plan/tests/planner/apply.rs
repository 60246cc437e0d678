//! How manifests are checked against the cluster.

use kube_unwind_plan::apply::{Item, StepManifest, prepare};
use kube_unwind_plan::model::error::{Error, InputError, ManifestProblem};
use kube_unwind_plan::model::manifest;
use kube_unwind_plan::model::manifest::Strictness;
use kube_unwind_plan::model::release::ReleaseId;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLOUD, bucket, crd, namespace};

use crate::world::{NS, cluster, terminating};

fn bucket_crd_with_condition(name: &str, status: &str) -> Value {
    crd(CLOUD, "Bucket").with(json!({"status": {"conditions": [{"type": name, "status": status}]}}))
}

/// Prepares a Bucket in a cluster that has this CRD, and whose discovery does not list Buckets.
fn prepare_bucket(definition: Value) -> Result<Vec<Item>, Error> {
    let mut parsed = manifest::parse("test.yaml", &bucket(NS, "logs").to_string(), Strictness::Input).unwrap();
    let manifests = [StepManifest { step: 0, manifest: parsed.manifests.remove(0) }];
    cluster(&[namespace(NS), definition]).ask(|view| prepare(view, &ReleaseId::new(NS, "app"), &manifests, &[]))
}

#[rstest]
#[case::just_created(crd(CLOUD, "Bucket"))]
#[case::established(bucket_crd_with_condition("Established", "True"))]
fn a_kind_is_known_by_its_crd_before_discovery_lists_it(#[case] definition: Value) {
    let items = prepare_bucket(definition).unwrap();

    assert_eq!(&*items[0].resource.plural, "buckets");
}

#[rstest]
#[case::its_names_are_taken(bucket_crd_with_condition("NamesAccepted", "False"))]
#[case::terminating(terminating(crd(CLOUD, "Bucket")))]
#[case::of_another_kind(crd(CLOUD, "Queue"))]
fn a_kind_is_unknown_if_the_crd_will_not_serve_it(#[case] definition: Value) {
    let error = prepare_bucket(definition).unwrap_err();

    let Error::Input(InputError::Manifest(error)) = error else { panic!("{error:?}") };
    assert!(matches!(error.problem, ManifestProblem::UnknownKind { .. }), "{error:?}");
}
