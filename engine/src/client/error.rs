//! Why the API server cannot be used.

use kube_unwind_plan::k8s::identity::{GroupKind, ObjectRef};
use kube_unwind_plan::util::decode::JsonError;
use kube_unwind_plan::util::text::excerpt;

use super::status::Rejection;
use super::transport::TransportError;
use crate::error::{Cause, ErrorKind};

/// The errors of kube are kept as text and not as sources, because they can quote a credential.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(
        "no cluster is configured: there is no kubeconfig, and this is not a pod. Add --kubeconfig or set KUBECONFIG"
    )]
    NoCluster,
    #[error("no cluster is configured: KUBECONFIG is \"{0}\", and there is no such file")]
    NoKubeconfig(String),
    #[error("this needs a cluster, and cannot be done with a snapshot")]
    OnlyASnapshot,
    #[error("the server no longer has the cluster as it was at that time")]
    HistoryExpired,
    #[error("cannot use the kubeconfig: {problem}")]
    Kubeconfig { problem: String },
    #[error("cannot set up the connection: {problem}")]
    Setup { problem: String },
    #[error("cannot get credentials: {source}")]
    CredentialsUnavailable { source: TransportError },
    #[error("{server} does not accept the credentials of context {}", excerpt(.context))]
    CredentialsRejected { server: String, context: String },
    /// No HTTP reply came. The source tells whether anything is there at all.
    #[error("cannot reach {server} (context {}): {source}", excerpt(.context))]
    NoReply { server: String, context: String, source: TransportError },
    #[error("the reply is larger than was asked for")]
    ReplyTooLarge,
    #[error("{server} does not look like a Kubernetes API server")]
    NotKubernetes { server: String },
    #[error("{server} refuses to list its APIs: {rejection}")]
    DiscoveryRefused { server: String, rejection: Rejection },
    #[error("cannot read the server's {kind} objects: {source}")]
    MalformedObjects { kind: GroupKind, source: JsonError },
    #[error("a deletion was held back until its plan was too old")]
    HeldBack,
    /// A write was not sent, because the lock that it needs may have expired.
    #[error("cannot renew {lease}, so another run may hold the lock now; run the same command again to continue")]
    LeaseNotRenewed { lease: ObjectRef },
}

impl Cause for ClientError {
    fn code(&self) -> &'static str {
        match self {
            Self::NoCluster | Self::NoKubeconfig(_) => "no-cluster",
            Self::OnlyASnapshot => "only-a-snapshot",
            Self::Kubeconfig { .. } => "unusable-kubeconfig",
            Self::Setup { .. } => "connection-setup-failed",
            Self::CredentialsUnavailable { .. } => "credentials-unavailable",
            Self::CredentialsRejected { .. } => "credentials-rejected",
            Self::NoReply { source, .. } if source.kind.is_unreachable() => "unreachable",
            Self::NoReply { .. } => "connection-failed",
            Self::HistoryExpired => "too-late",
            Self::ReplyTooLarge => "reply-too-large",
            Self::NotKubernetes { .. } => "not-kubernetes",
            Self::DiscoveryRefused { .. } => "discovery-refused",
            Self::MalformedObjects { .. } => "malformed-objects",
            Self::HeldBack => "held-back",
            Self::LeaseNotRenewed { .. } => "lease-not-renewed",
        }
    }

    fn kind(&self) -> ErrorKind {
        match self {
            Self::NoReply { source, .. } if source.kind.is_unreachable() => ErrorKind::Unreachable,
            Self::OnlyASnapshot => ErrorKind::Input,
            _ => ErrorKind::Failed,
        }
    }

    fn is_loss_of_access(&self) -> bool {
        match self {
            Self::CredentialsRejected { .. } => true,
            Self::DiscoveryRefused { rejection, .. } => rejection.status.is_forbidden(),
            _ => false,
        }
    }
}
