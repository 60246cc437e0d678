//! A record that cannot be understood is an error, and never a guess.

use kube_unwind_plan::model::error::{Error, RecordProblem};
use kube_unwind_plan::util::decode::JsonError;
use kube_unwind_plan::util::encoding::{EncodingError, base64, gzip};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, config_map, object};

use crate::records::{
    argo_application, helm_record, helm_revision, kapp_record, kustomization, listed, timoni_record, vela_application,
};
use crate::world::{NS, app, cluster};

#[track_caller]
fn problem_of(objects: &[Value], target: &str) -> RecordProblem {
    let error = cluster(objects).try_plan(target).unwrap_err();
    assert!(!error.to_string().contains("opensesame"), "the message quotes the record: {error}");
    match error {
        Error::BadRecord { problem, .. } => *problem,
        other => panic!("{other:?}"),
    }
}

fn unexpected_shape(path: &str) -> RecordProblem {
    RecordProblem::Json(JsonError::UnexpectedShape { path: path.into() })
}

#[test]
fn a_release_in_a_newer_format() {
    let record: Value = serde_json::from_str(&app(&[]).objects[0].1).unwrap();
    let newer = record.with(json!({"data": {"format": base64(b"2")}}));

    assert_eq!(problem_of(&[newer], "app"), RecordProblem::NewerFormat { found: "2".into(), known: "1" });
}

#[test]
fn a_helm_record_that_is_cut_off() {
    let record = helm_record(1, "deployed", &gzip(b"{}")[..12]);

    assert_eq!(problem_of(&[record], "helm:app"), RecordProblem::Encoding(EncodingError::Compression));
}

#[test]
fn a_helm_record_that_unpacks_to_too_much() {
    let record = helm_record(1, "deployed", &gzip(&vec![b' '; 65 << 20]));

    assert_eq!(problem_of(&[record], "helm:app"), RecordProblem::Encoding(EncodingError::TooLarge(64)));
}

#[test]
fn a_helm_record_of_an_unknown_version() {
    let record = helm_revision(1, "deployed", "a").with(json!({"type": "helm.sh/release.v2"}));

    assert_eq!(problem_of(&[record], "helm:app"), RecordProblem::WrongSecretType("helm.sh/release.v1"));
}

#[test]
fn a_helm_record_with_a_mistyped_field() {
    let record = helm_record(1, "deployed", br#"{"name": "app", "manifest": ["opensesame"]}"#);

    let problem = problem_of(&[record], "helm:app");

    assert!(matches!(problem, RecordProblem::Json(JsonError::UnexpectedShape { .. })), "{problem:?}");
}

#[test]
fn a_timoni_entry_that_is_not_an_id() {
    let record = timoni_record(json!({"entries": [{"id": "nonsense"}]}));

    assert_eq!(problem_of(&[record], "timoni:app"), RecordProblem::BadInventoryId("nonsense".into()));
}

#[test]
fn a_kapp_record_with_an_empty_label() {
    let record = kapp_record(&json!({"labelKey": "k", "labelValue": ""}));

    assert_eq!(problem_of(&[record], "kapp:app"), RecordProblem::NoMemberLabel);
}

#[test]
fn a_kubevela_tracker_with_an_unknown_compression() {
    let application = vela_application(json!({"compression": {"type": "brotli"}}));

    assert_eq!(problem_of(&application, "application/app"), RecordProblem::UnknownCompression);
}

#[test]
fn a_copied_applyset_parent() {
    let copy = object("v1", "Secret", NS, "app").labelled("applyset.kubernetes.io/id", "applyset-other-v1");

    assert_eq!(problem_of(&[copy], "applyset:app"), RecordProblem::LabelsDisagree);
}

#[test]
fn a_kustomization_without_prune() {
    let mut installer = kustomization(&[config_map(NS, "a")]);
    installer["spec"] = json!({"interval": "1m"});

    assert_eq!(problem_of(&[installer], "kustomization/app"), RecordProblem::Lacks("spec.prune"));
}

#[rstest]
#[case::null(json!(null), RecordProblem::Lacks("spec.prune"))]
#[case::text(json!("false"), unexpected_shape("spec.prune"))]
#[case::number(json!(0), unexpected_shape("spec.prune"))]
fn a_kustomization_with_a_mistyped_prune(#[case] prune: Value, #[case] expected: RecordProblem) {
    let installer = kustomization(&[config_map(NS, "a")]).with(json!({"spec": {"prune": prune}}));

    assert_eq!(problem_of(&[installer], "kustomization/app"), expected);
}

#[rstest]
#[case::resources(json!({"status": {"resources": "opensesame"}}), "status.resources")]
#[case::destination(json!({"spec": {"destination": "elsewhere"}}), "spec.destination")]
#[case::sync_options(json!({"spec": {"syncPolicy": {"syncOptions": "Delete=false"}}}), "spec.syncPolicy.syncOptions")]
fn an_application_with_a_mistyped_field(#[case] fields: Value, #[case] path: &str) {
    let application = argo_application(listed(&["a"])).with(fields);

    assert_eq!(problem_of(&[application], "application/app"), unexpected_shape(path));
}
