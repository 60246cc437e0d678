use rstest::rstest;
use serde_json::{Value, json};

use crate::client::status::{Status, classify};

/// Replies of kube-apiserver 1.34. A body that was not JSON is kept as a string.
const RECORDED: &str = include_str!("replies-1.34.json");

#[rstest]
#[case::created("created", Status::Created)]
#[case::bad_request("bad-request", Status::BadRequest)]
#[case::unauthorized("unauthorized", Status::Unauthorized)]
#[case::forbidden("forbidden", Status::Forbidden)]
#[case::namespace_terminating("namespace-terminating", Status::NamespaceTerminating)]
#[case::service_account_missing("service-account-missing", Status::ServiceAccountMissing)]
#[case::object_absent("object-absent", Status::ObjectAbsent)]
#[case::custom_object_absent("custom-object-absent", Status::ObjectAbsent)]
#[case::namespace_absent("namespace-absent", Status::NamespaceAbsent)]
#[case::group_not_served("group-not-served", Status::KindNotServed)]
#[case::kind_not_served("kind-not-served", Status::KindNotServed)]
#[case::method_not_allowed("method-not-allowed", Status::MethodNotAllowed)]
#[case::stale_version("stale-version", Status::PreconditionConflict)]
#[case::other_uid("other-uid", Status::PreconditionConflict)]
#[case::field_conflict("field-conflict", Status::FieldConflict)]
#[case::already_exists("already-exists", Status::AlreadyExists)]
#[case::media_type("media-type", Status::Rejected)]
#[case::invalid("invalid", Status::Invalid)]
#[case::patched_uid("patched-uid", Status::Invalid)]
#[case::update_without_version("update-without-version", Status::InvalidVersion)]
#[case::patch_violates_schema("patch-violates-schema", Status::PatchViolatesSchema)]
#[case::version_at_creation("version-at-creation", Status::VersionNotAllowed)]
#[case::malformed_version("malformed-version", Status::InternalError)]
#[case::webhook_failed("webhook-failed", Status::WebhookFailed)]
#[case::conversion_failed("conversion-failed", Status::ConversionFailed)]
#[case::conversion_failed_in_cache("conversion-failed-in-cache", Status::ConversionFailed)]
#[case::aggregated_api_down("aggregated-api-down", Status::Unavailable)]
#[case::version_too_new("version-too-new", Status::Unavailable)]
fn a_recorded_reply_is_classified(#[case] name: &str, #[case] expected: Status) {
    let recorded: Value = serde_json::from_str(RECORDED).unwrap();
    let code = recorded[name]["code"].as_u64().unwrap().try_into().unwrap();
    let body = match &recorded[name]["body"] {
        Value::String(text) => text.clone(),
        object => object.to_string(),
    };

    assert_eq!(classify(code, body.as_bytes()), expected);
}

/// These replies are hard to provoke. The messages are those that are compiled into kube-apiserver 1.34.
#[rstest]
#[case::throttled(429, "Too many requests, please try again later.", Status::Throttled)]
#[case::storage_initializing(429, "storage is (re)initializing", Status::StorageInitializing)]
#[case::expired(410, "The provided continue parameter is too old", Status::Expired)]
#[case::live_object(500, "failed to create typed live object (a): .b", Status::LiveObjectViolatesSchema)]
#[case::denied_with_500(500, "admission webhook \"a\" denied the request", Status::WebhookDenied)]
#[case::denied_with_503(503, "admission webhook \"a\" denied the request", Status::WebhookFailed)]
#[case::named_webhook(500, "failed to create typed patch object (a/my-webhook): .b", Status::PatchViolatesSchema)]
#[case::crd_terminating(
    403,
    "create not allowed while custom resource definition is terminating",
    Status::MethodNotAllowed
)]
#[case::denied_with_403(403, "admission webhook \"a\" denied the request", Status::Forbidden)]
#[case::lost_key(
    500,
    "Internal error occurred: unable to transform key \"/registry/secrets/a/b\"",
    Status::StorageCorrupt
)]
#[case::wrong_key(500, "Internal error occurred: invalid padding on input", Status::StorageCorrupt)]
#[case::cache_never_fills(429, "storage is (re)initializing: StorageError: corrupt object", Status::StorageCorrupt)]
#[case::etcd(500, "etcdserver: leader changed", Status::InternalError)]
fn a_rare_reply_is_classified(#[case] code: u16, #[case] message: &str, #[case] expected: Status) {
    let body = json!({"kind": "Status", "status": "Failure", "message": message, "code": code});

    assert_eq!(classify(code, body.to_string().as_bytes()), expected);
}

#[rstest]
#[case::empty("")]
#[case::html("<html>configmaps \"a\" not found</html>")]
#[case::mistyped_name(r#"{"details": {"name": 1}}"#)]
fn a_404_from_a_proxy_proves_nothing(#[case] body: &str) {
    assert!(!classify(404, body.as_bytes()).proves_absence());
}
