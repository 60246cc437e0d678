//! Where one object stands.

use std::time::Duration;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::keep::KeptObject;
use tokio::time::Instant;

use crate::delete::outcome::Objection;

pub enum State {
    /// It is in the plan, and nothing is under way for it.
    Waiting,
    /// Its turn has come. It may start under a plan that was observed at this time or later.
    Gated {
        opens_at: Instant,
    },
    /// Its requests have been sent. So many objections in a row came before.
    Requested {
        objections: u32,
    },
    Objected {
        objection: Objection,
        times: u32,
        at: Instant,
    },
    /// The server has accepted our deletion, and the object is still there.
    Terminating,
    /// It cannot be read, so it may still exist.
    Unknown,
    /// It has left the plan for a reason that may pass.
    Obstructed(KeptObject),
    /// It has left the plan, and that has been reported.
    Kept,
    /// It is being deleted, and the run has deleted its own permission to see that end.
    Unverified,
    Gone,
}

pub struct Tracked {
    pub id: ObjectRef,
    pub state: State,
    /// The longest that any plan has given it.
    pub quiet_period: Duration,
    /// Some plan has gated it. A later plan may no longer have the object that was the reason.
    pub is_gated: bool,
    /// How long it waits once its turn has come, for its own sake or for that of a workload that it owns.
    pub linger: Duration,
    /// When that wait began.
    pub lingering_since: Option<Instant>,
    /// When its turn first came.
    pub began: Option<Instant>,
}

impl Tracked {
    pub fn new(id: &ObjectRef) -> Self {
        Self {
            id: id.clone(),
            state: State::Waiting,
            quiet_period: Duration::ZERO,
            is_gated: false,
            linger: Duration::ZERO,
            lingering_since: None,
            began: None,
        }
    }
}
