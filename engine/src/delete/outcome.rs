//! What the requests for one node of a plan came to.

use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::model::inventory::HookRunId;
use kube_unwind_plan::snapshot::presence::Proof;

use crate::client::watch::Since;
use crate::client::{Reply, Status};
use crate::run::Run;

#[must_use]
pub enum Outcome {
    Gone(Proof),
    /// The server has accepted the deletion, and the object is still there.
    Accepted(Since),
    Edited,
    HooksRan {
        run: HookRunId,
        created: Vec<HookObject>,
    },
    /// What the plan assumed no longer holds.
    Replan,
    Objected(Objection),
}

pub struct HookObject {
    pub id: ObjectRef,
    pub uid: Uid,
}

#[derive(Clone)]
pub struct Objection {
    pub kind: ObjectionKind,
    /// One printable line.
    pub message: String,
    /// Admission control has denied the DELETE itself, and not an edit that comes before it.
    pub is_deletion_denied: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ObjectionKind {
    /// The server could not handle the request for now.
    Temporary,
    /// The server could not call an admission webhook, which may come back.
    WebhookFailed,
    Denied,
    /// Trying again in this run could do harm.
    Final,
}

impl Outcome {
    /// What follows from a reply that is neither a success nor a conflict.
    pub fn of_rejection(run: &Run, reply: &Reply) -> Self {
        if reply.status.is_not_found() {
            run.api.expire_catalog();
            return Self::Replan;
        }
        let kind = match reply.status {
            Status::WebhookFailed => ObjectionKind::WebhookFailed,
            status if status.is_server_error() => ObjectionKind::Temporary,
            _ => ObjectionKind::Denied,
        };
        Self::Objected(Objection { kind, message: reply.message(), is_deletion_denied: false })
    }

    /// Why an edit that no later plan will try again was not made.
    pub fn into_obstacle(self) -> Option<String> {
        match self {
            Self::Objected(objection) => Some(objection.message),
            Self::Replan => Some("it keeps changing, or its kind is not served".into()),
            Self::Gone(_) | Self::Accepted(_) | Self::Edited | Self::HooksRan { .. } => None,
        }
    }

    pub fn failed_for_good(message: String) -> Self {
        Self::Objected(Objection { kind: ObjectionKind::Final, message, is_deletion_denied: false })
    }
}
