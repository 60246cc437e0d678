//! The server's failures, in the form that Kubernetes gives them.

use std::fmt;

use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};

use super::kinds::Kind;

#[derive(Clone, Debug)]
pub struct Rejection {
    pub code: u16,
    /// A `Status` object.
    pub body: Value,
}

impl Rejection {
    fn new(code: u16, reason: &str, message: &str) -> Self {
        let body = json!({
            "apiVersion": "v1",
            "kind": "Status",
            "status": "Failure",
            "code": code,
            "reason": reason,
            "message": message,
        });
        Self { code, body }
    }

    fn about(code: u16, reason: &str, kind: &Kind, name: &str, problem: &str) -> Self {
        let mut rejection = Self::new(code, reason, &format!("{} \"{name}\" {problem}", kind.plural));
        rejection.body["details"] = json!({"name": name, "group": kind.group, "kind": kind.plural});
        rejection
    }

    pub(super) fn bad_request(message: &str) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub(super) fn forbidden(kind: &Kind, name: &str, why: &str) -> Self {
        Self::about(403, "Forbidden", kind, name, &format!("is forbidden: {why}"))
    }

    pub(super) fn not_found(kind: &Kind, name: &str) -> Self {
        Self::about(404, "NotFound", kind, name, "not found")
    }

    /// This 404 names no object, so it does not prove that one is absent.
    pub(super) fn not_served() -> Self {
        Self::new(404, "NotFound", "this resource is not served")
    }

    pub(super) fn method_not_allowed(message: &str) -> Self {
        Self::new(405, "MethodNotAllowed", message)
    }

    pub(super) fn already_exists(kind: &Kind, name: &str) -> Self {
        Self::about(409, "AlreadyExists", kind, name, "already exists")
    }

    pub(super) fn conflict(kind: &Kind, name: &str, field: &str) -> Self {
        Self::about(409, "Conflict", kind, name, &format!("does not have the {field} that the request names"))
    }

    pub(super) fn expired() -> Self {
        Self::new(410, "Expired", "the continue token is too old")
    }

    pub(super) fn unsupported_media_type() -> Self {
        Self::new(415, "UnsupportedMediaType", "this type of patch is not supported")
    }

    pub(super) fn invalid(kind: &Kind, name: &str, why: &str) -> Self {
        Self::about(422, "Invalid", kind, name, &format!("is invalid: {why}"))
    }

    pub(super) fn version_at_creation() -> Self {
        Self::new(500, "", "resourceVersion should not be set on a new object")
    }

    pub(super) fn unavailable() -> Self {
        Self::new(503, "ServiceUnavailable", "service unavailable")
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.code, self.body.str("/message"))
    }
}

impl std::error::Error for Rejection {}
