//! Classifies the API server's replies. No other file looks at a status code or searches a server's message.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::nesting;
use kube_unwind_plan::util::text::excerpt;
use serde_json::Value;

/// How much of a body that is not a `Status` object is quoted.
const QUOTED_BYTES: usize = 200;

/// Without the reason `StorageReadError`, a list names the key, and a read of one object has only the cipher's words.
const CORRUPTION: [&str; 8] = [
    "corrupt object",
    "unable to transform key",
    "no matching prefix found",
    "no matching key was found",
    "invalid padding on input",
    "message authentication failed",
    "tried to read encrypted data",
    "not large enough for encryption",
];

/// What a reply means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Any 2xx but 201.
    Success,
    /// 201.
    Created,
    /// 400.
    BadRequest,
    /// 401.
    Unauthorized,
    /// 403, from authorization or from admission.
    Forbidden,
    /// 403: nothing can be created in a namespace that is being deleted.
    NamespaceTerminating,
    /// 403: a pod names a ServiceAccount that does not exist yet.
    ServiceAccountMissing,
    /// A 404 that names the object.
    ObjectAbsent,
    /// A 404 that names a namespace: either the object itself, or the namespace that it would be in.
    NamespaceAbsent,
    /// Any other 404. It may mean only that this version of the kind is not served, so it proves nothing.
    KindNotServed,
    /// 405, as for a create while the kind's CRD is being deleted.
    MethodNotAllowed,
    /// 409: the UID or the resourceVersion is no longer the one that the request names.
    PreconditionConflict,
    /// 409: an apply would change fields that other managers own.
    FieldConflict,
    /// 409: a create found the name in use.
    AlreadyExists,
    /// 410: the continue token or the resourceVersion is too old.
    Expired,
    /// 422. The server does not tell an immutable field from an invalid value.
    Invalid,
    /// A 422 about the resourceVersion.
    InvalidVersion,
    /// Any other code below 429.
    Rejected,
    /// 429.
    Throttled,
    /// 429: the kind's watch cache is not ready. A kind whose conversion webhook is down can answer this for ever.
    StorageInitializing,
    /// An admission webhook could not be called.
    WebhookFailed,
    /// An admission webhook denied the request with a code of 429 or more, or gave a reply that cannot be used.
    WebhookDenied,
    /// A conversion webhook could not be called, or failed.
    ConversionFailed,
    /// 500: an applied object does not fit the kind's schema.
    PatchViolatesSchema,
    /// 500: the stored object does not fit the kind's schema.
    LiveObjectViolatesSchema,
    /// 500: this kind takes no resourceVersion when it is created.
    VersionNotAllowed,
    /// A stored object cannot be decrypted or decoded. It fails every list that includes it, until somebody repairs it.
    StorageCorrupt,
    /// Any other 500.
    InternalError,
    /// Any other code above 429, usually from a proxy or an aggregated API server.
    Unavailable,
}

/// Kubernetes gives many failures no reason of their own, so some are known only by their message.
pub fn classify(code: u16, body: &[u8]) -> Status {
    match code {
        201 => return Status::Created,
        200..300 => return Status::Success,
        _ => {}
    }

    let status: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = message_of(code, body);
    match code {
        400 => Status::BadRequest,
        401 => Status::Unauthorized,
        403 if message.contains("being terminated") => Status::NamespaceTerminating,
        403 if message.contains("error looking up service account") => Status::ServiceAccountMissing,
        403 if message.contains("custom resource definition is terminating") => Status::MethodNotAllowed,
        403 => Status::Forbidden,
        404 if status.text("/details/name").is_none() => Status::KindNotServed,
        404 if status.str("/details/kind") == "namespaces" => Status::NamespaceAbsent,
        404 => Status::ObjectAbsent,
        405 => Status::MethodNotAllowed,
        409 if status.str("/reason") == "AlreadyExists" => Status::AlreadyExists,
        409 if status.items("/details/causes").is_empty() => Status::PreconditionConflict,
        409 => Status::FieldConflict,
        410 => Status::Expired,
        422 if message.contains("resourceVersion") => Status::InvalidVersion,
        422 => Status::Invalid,
        ..429 => Status::Rejected,
        _ if message.contains("conversion webhook") => Status::ConversionFailed,
        _ if message.contains("failed calling webhook") => Status::WebhookFailed,
        // A webhook chooses the code of its denial. With these, it says that it is not ready.
        429 | 502.. if message.contains("admission webhook") => Status::WebhookFailed,
        _ if message.contains("admission webhook") => Status::WebhookDenied,
        _ if message.contains("typed patch object") => Status::PatchViolatesSchema,
        _ if message.contains("typed live object") => Status::LiveObjectViolatesSchema,
        _ if message.contains("should not be set") => Status::VersionNotAllowed,
        _ if status.str("/reason") == "StorageReadError" || CORRUPTION.iter().any(|words| message.contains(words)) => {
            Status::StorageCorrupt
        }
        429 if message.contains("initializing") => Status::StorageInitializing,
        429 => Status::Throttled,
        500 => Status::InternalError,
        _ => Status::Unavailable,
    }
}

fn message_of(code: u16, body: &[u8]) -> String {
    let status: Value = serde_json::from_slice(body).unwrap_or_default();
    match status.text("/message") {
        Some(message) => message.to_owned(),
        None => format!("HTTP {code} {}", String::from_utf8_lossy(&body[..body.len().min(QUOTED_BYTES)])),
    }
}

impl Status {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Success | Self::Created)
    }

    pub fn proves_absence(self) -> bool {
        matches!(self, Self::ObjectAbsent | Self::NamespaceAbsent)
    }

    /// Any 404. Use [`Status::proves_absence`] to learn whether an object is gone.
    pub fn is_not_found(self) -> bool {
        self.proves_absence() || self == Self::KindNotServed
    }

    /// Any 403.
    pub fn is_forbidden(self) -> bool {
        matches!(self, Self::Forbidden | Self::NamespaceTerminating | Self::ServiceAccountMissing)
    }

    /// Any 409.
    pub fn is_conflict(self) -> bool {
        matches!(self, Self::PreconditionConflict | Self::FieldConflict | Self::AlreadyExists)
    }

    /// Any 422.
    pub fn is_invalid(self) -> bool {
        matches!(self, Self::Invalid | Self::InvalidVersion)
    }

    /// The server, or a webhook that it needs, could not handle the request for now.
    pub fn is_unavailable(self) -> bool {
        matches!(
            self,
            Self::Throttled
                | Self::StorageInitializing
                | Self::WebhookFailed
                | Self::ConversionFailed
                | Self::Unavailable
        )
    }

    /// Any code from 429 up. The same request may succeed later.
    pub fn is_server_error(self) -> bool {
        self.is_unavailable()
            || matches!(
                self,
                Self::WebhookDenied
                    | Self::PatchViolatesSchema
                    | Self::LiveObjectViolatesSchema
                    | Self::VersionNotAllowed
                    | Self::StorageCorrupt
                    | Self::InternalError
            )
    }
}

/// A whole reply of the API server.
#[derive(Clone)]
pub struct Reply {
    pub status: Status,
    pub body: Bytes,
    /// How long the server asks us to wait.
    pub(super) retry_after: Option<Duration>,
    code: u16,
}

impl Reply {
    pub fn new(code: u16, body: Bytes) -> Self {
        Self { status: classify(code, &body), body, retry_after: None, code }
    }

    /// Stands for the reply that an aggregated API server or a conversion webhook never gave.
    pub fn gateway_timeout(detail: String) -> Self {
        Self { status: Status::Unavailable, body: detail.into(), retry_after: None, code: 504 }
    }

    pub fn is_success(&self) -> bool {
        self.status.is_success()
    }

    /// A denial can have any code, so only its message tells it from the caller's own lack of permissions.
    pub fn is_admission_denial(&self) -> bool {
        let message = self.raw_message();
        !self.is_success() && (message.contains("denied the request") || message.contains("denied request"))
    }

    pub fn proves_absence(&self) -> bool {
        self.status.proves_absence()
    }

    /// `Value::Null` if the body is not JSON.
    pub fn json(&self) -> Value {
        nesting::parse(&self.body).unwrap_or_default()
    }

    /// The server's whole message, which is not safe to print.
    pub(super) fn raw_message(&self) -> String {
        message_of(self.code, &self.body)
    }

    /// The server's message, shortened and safe to print. For a write of a user's object, use
    /// [`redacted`](super::redacted).
    pub fn message(&self) -> String {
        excerpt(&self.raw_message())
    }

    pub fn rejection(&self) -> Rejection {
        Rejection { status: self.status, message: self.message() }
    }
}

/// What an error keeps of a reply that was not a success.
#[derive(Clone, Debug)]
pub struct Rejection {
    pub status: Status,
    /// Safe to print.
    pub message: String,
}

impl fmt::Display for Rejection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}
