use rstest::rstest;
use serde_json::{Value, json};

use super::Readiness::{self, Failed, Ready, Waiting};
use super::{of, quote};
use crate::k8s::kinds::{
    API_SERVICE, CRD, DAEMON_SET, DEPLOYMENT, JOB, KnownKind, POD, PVC, REPLICA_SET, REPLICATION_CONTROLLER, SERVICE,
    STATEFUL_SET,
};

const WIDGET: KnownKind = ("example.com", "Widget");
const NOT_SEEN: &str = "its controller has not seen this change yet";
const OLD_PODS: &str = "old pods are still stopping";

/// The readiness of an object at generation 2 whose controller has seen that generation.
fn readiness(kind: KnownKind, spec: Value, mut status: Value) -> Readiness {
    status["observedGeneration"] = json!(2);
    of(&kind.into(), &json!({"metadata": {"generation": 2}, "spec": spec, "status": status}))
}

fn waiting(message: &str) -> Readiness {
    Waiting(message.into())
}

fn failed(message: &str) -> Readiness {
    Failed(message.into())
}

/// A status with these types and statuses of conditions.
fn conditions(entries: &[(&str, &str)]) -> Value {
    let conditions: Vec<_> = entries.iter().map(|(name, status)| json!({"type": name, "status": status})).collect();
    json!({"conditions": conditions})
}

/// A status with these counts of pods.
fn pods(existing: i64, updated: i64, ready: i64, available: i64) -> Value {
    json!({"replicas": existing, "updatedReplicas": updated, "readyReplicas": ready, "availableReplicas": available})
}

#[rstest]
#[case::earlier_generation(WIDGET, json!({"observedGeneration": 1}), waiting(NOT_SEEN))]
#[case::same_generation(WIDGET, json!({"observedGeneration": 2}), Ready)]
#[case::custom_kind_without_the_field(WIDGET, json!({}), Ready)]
#[case::new_deployment(DEPLOYMENT, json!({}), waiting(NOT_SEEN))]
#[case::new_stateful_set(STATEFUL_SET, json!({}), waiting(NOT_SEEN))]
#[case::new_daemon_set(DAEMON_SET, json!({}), waiting(NOT_SEEN))]
#[case::new_replica_set(REPLICA_SET, json!({}), waiting(NOT_SEEN))]
fn an_outdated_status_does_not_count(#[case] kind: KnownKind, #[case] status: Value, #[case] expected: Readiness) {
    assert_eq!(of(&kind.into(), &json!({"metadata": {"generation": 2}, "status": status})), expected);
}

#[rstest]
#[case::rolled_out(pods(2, 2, 2, 2), Ready)]
#[case::not_updated(pods(2, 1, 0, 0), waiting("1 of 2 pods are updated"))]
#[case::not_ready(pods(2, 2, 1, 0), waiting("1 of 2 pods are ready"))]
#[case::not_available(pods(2, 2, 2, 1), waiting("1 of 2 pods are available"))]
#[case::old_pods(pods(3, 2, 2, 2), waiting(OLD_PODS))]
#[case::cannot_create_pods(conditions(&[("ReplicaFailure", "True")]), waiting("ReplicaFailure=True"))]
#[case::past_its_deadline(
    json!({"conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]}),
    failed("Progressing=False ProgressDeadlineExceeded")
)]
fn deployment(#[case] status: Value, #[case] expected: Readiness) {
    assert_eq!(readiness(DEPLOYMENT, json!({"replicas": 2}), status), expected);
}

#[rstest]
#[case::rolled_out(json!({}), pods(3, 3, 3, 0), Ready)]
#[case::not_ready(json!({}), pods(3, 1, 2, 0), waiting("2 of 3 pods are ready"))]
#[case::not_updated(json!({}), pods(3, 1, 3, 0), waiting("1 of 3 pods are updated"))]
#[case::old_pods(json!({}), pods(4, 3, 3, 0), waiting(OLD_PODS))]
#[case::updated_down_to_the_partition(json!({"rollingUpdate": {"partition": 2}}), pods(3, 1, 3, 0), Ready)]
#[case::on_delete(json!({"type": "OnDelete"}), pods(0, 0, 0, 0), Ready)]
fn stateful_set(#[case] strategy: Value, #[case] status: Value, #[case] expected: Readiness) {
    assert_eq!(readiness(STATEFUL_SET, json!({"replicas": 3, "updateStrategy": strategy}), status), expected);
}

#[rstest]
#[case::rolled_out("RollingUpdate", 2, 2, Ready)]
#[case::not_updated("RollingUpdate", 1, 0, waiting("1 of 2 pods are updated"))]
#[case::not_available("RollingUpdate", 2, 1, waiting("1 of 2 pods are available"))]
#[case::on_delete("OnDelete", 0, 0, Ready)]
fn daemon_set(#[case] strategy: &str, #[case] updated: i64, #[case] available: i64, #[case] expected: Readiness) {
    let status = json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": updated, "numberAvailable": available});
    assert_eq!(readiness(DAEMON_SET, json!({"updateStrategy": {"type": strategy}}), status), expected);
}

#[rstest]
#[case::ready(json!({"replicas": 2}), pods(2, 0, 2, 0), Ready)]
#[case::one_replica_by_default(json!({}), json!({}), waiting("0 of 1 pods are ready"))]
#[case::scaled_to_zero(json!({"replicas": 0}), json!({}), Ready)]
#[case::old_pods(json!({"replicas": 0}), pods(1, 0, 0, 0), waiting(OLD_PODS))]
fn replica_set(
    #[values(REPLICA_SET, REPLICATION_CONTROLLER)] kind: KnownKind,
    #[case] spec: Value,
    #[case] status: Value,
    #[case] expected: Readiness,
) {
    assert_eq!(readiness(kind, spec, status), expected);
}

#[rstest]
#[case::running(json!({}), json!({}), waiting("it has not completed"))]
#[case::complete(json!({}), conditions(&[("Failed", "False"), ("Complete", "True")]), Ready)]
#[case::suspended(json!({"suspend": true}), json!({}), Ready)]
#[case::failed_and_suspended(json!({"suspend": true}), conditions(&[("Failed", "True")]), failed("Failed=True"))]
fn job(#[case] spec: Value, #[case] status: Value, #[case] expected: Readiness) {
    assert_eq!(readiness(JOB, spec, status), expected);
}

#[rstest]
#[case::pod_succeeded(POD, json!({"phase": "Succeeded"}), Ready)]
#[case::pod_failed(POD, json!({"phase": "Failed"}), failed("the pod failed"))]
#[case::pod_pending(POD, json!({"phase": "Pending"}), waiting("the pod is not ready"))]
#[case::pod_ready(POD, conditions(&[("Ready", "True")]), Ready)]
#[case::pod_not_ready(POD, conditions(&[("Ready", "False")]), waiting("Ready=False"))]
#[case::pvc_bound(PVC, json!({"phase": "Bound"}), Ready)]
#[case::pvc_pending(PVC, json!({"phase": "Pending"}), waiting("it is not bound to a volume"))]
#[case::service_whatever_its_status(SERVICE, conditions(&[("Ready", "False")]), Ready)]
#[case::crd_new(CRD, json!({}), waiting("it is not established"))]
#[case::crd_established(CRD, conditions(&[("NamesAccepted", "True"), ("Established", "True")]), Ready)]
#[case::crd_name_clash(CRD, conditions(&[("NamesAccepted", "False")]), failed("NamesAccepted=False"))]
#[case::api_service_new(API_SERVICE, json!({}), waiting("it is not available"))]
#[case::api_service_available(API_SERVICE, conditions(&[("Available", "True")]), Ready)]
fn kinds_that_depend_only_on_status(#[case] kind: KnownKind, #[case] status: Value, #[case] expected: Readiness) {
    assert_eq!(readiness(kind, json!({}), status), expected);
}

#[rstest]
#[case::no_conditions(json!({}), Ready)]
#[case::ready(conditions(&[("Stalled", "False"), ("Reconciling", "False"), ("Ready", "True")]), Ready)]
#[case::unknown(conditions(&[("Ready", "Unknown")]), waiting("Ready=Unknown"))]
#[case::reconciling(conditions(&[("Ready", "False"), ("Reconciling", "True")]), waiting("Reconciling=True"))]
#[case::stalled(conditions(&[("Reconciling", "True"), ("Stalled", "True")]), failed("Stalled=True"))]
#[case::ready_for_an_earlier_spec(
    json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}),
    waiting("Ready=True")
)]
#[case::ready_for_this_spec(json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 2}]}), Ready)]
fn any_other_kind(#[case] status: Value, #[case] expected: Readiness) {
    assert_eq!(readiness(WIDGET, json!({}), status), expected);
}

#[test]
fn a_quoted_condition_is_one_line() {
    let condition = json!({"type": "Ready", "status": "False", "reason": "Denied", "message": "no\nquota"});
    assert_eq!(quote(&condition), "Ready=False Denied: no quota");
}
