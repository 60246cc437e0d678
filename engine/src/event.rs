//! What a run tells its front end.

use std::sync::Arc;

use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::model::keep::KeptObject;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::render::restore::RestoreOutline as RestorePlan;
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::render::{self, Outline as Plan};
use kube_unwind_plan::teardown::plan::Stake;
use serde::Serialize;

/// Follows a run, and decides whether it may delete.
pub trait Observer: Sync {
    /// Called for each event, possibly from several tasks.
    fn event(&self, event: &Event);

    /// Called before any deletion, after [`Event::Plan`]. It may block.
    fn confirm(&self, plan: &Plan) -> bool;

    /// Called when the plan has grown beyond what was confirmed. `newcomers` are the objects that it would delete too.
    /// It may block.
    ///
    /// Return `true` only if somebody has seen this plan and agreed to it. Otherwise the run stops and names them.
    fn confirm_growth(&self, _plan: &Plan, _newcomers: &[ObjectRef]) -> bool {
        false
    }

    /// Called in place of [`Observer::confirm`] if a prune or a replacement would destroy data, and
    /// [`Apply::destroy_data`](crate::Apply::destroy_data) is not set. It may block.
    ///
    /// Return `true` only if somebody has seen this plan and agreed to it. Otherwise the apply is refused.
    fn confirm_data_loss(&self, _plan: &Plan) -> bool {
        false
    }

    /// Called before a restore creates anything, after [`Event::RestorePlan`]. It may block.
    fn confirm_restore(&self, _plan: &RestorePlan) -> bool {
        false
    }
}

/// What an apply did to an object, or would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Change {
    Created,
    Updated,
    Unchanged,
    Adopted,
    Joined,
    Replaced,
    /// An existing namespace, which does not become a member.
    Used,
}

/// Something that was observed. Its serialised form is the JSON of the command line.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Event {
    #[non_exhaustive]
    Plan { plan: Arc<Plan> },
    /// `code` is a stable name for the kind of warning, such as `unused-keep`.
    #[non_exhaustive]
    Warning { code: &'static str, message: String },
    /// The writing of a release begins.
    #[non_exhaustive]
    Applying { release: String, objects: usize },
    #[non_exhaustive]
    Applied {
        object: ObjectRef,
        #[serde(skip_serializing_if = "Option::is_none")]
        uid: Option<String>,
        change: Change,
    },
    #[non_exhaustive]
    Ready { object: ObjectRef, uid: String },
    /// Holds until the next event about the same object.
    #[non_exhaustive]
    Waiting {
        object: ObjectRef,
        #[serde(skip_serializing_if = "Option::is_none")]
        uid: Option<String>,
        reason: String,
    },
    /// A wait that is not followed by another event has ended.
    #[non_exhaustive]
    Proceeding { object: ObjectRef },
    #[non_exhaustive]
    Suspended { object: ObjectRef, uid: String },
    /// The server has accepted a deletion, and the object is still there.
    #[non_exhaustive]
    Terminating { object: ObjectRef, uid: String },
    /// The server has shown that the object with this UID no longer exists.
    #[non_exhaustive]
    Gone { object: ObjectRef, uid: String },
    /// It was to be deleted, or has the name of something that was, and is kept. `code` is a stable name for the reason.
    #[non_exhaustive]
    Kept { object: ObjectRef, uid: String, code: &'static str, reason: String },
    /// It is kept, and no longer belongs to what is being deleted.
    #[non_exhaustive]
    LetGo { object: ObjectRef, uid: String },
    #[non_exhaustive]
    HookRan { object: ObjectRef },
    #[non_exhaustive]
    FinalizerRemoved { object: ObjectRef, uid: String, finalizer: String },
    /// The backup is on disk, with so many objects. Any that join the plan later are added to the same file.
    #[non_exhaustive]
    BackedUp { path: String, objects: usize },
    #[non_exhaustive]
    RestorePlan { plan: Arc<RestorePlan> },
    /// A restore has found an object of this name, and leaves it as it is.
    #[non_exhaustive]
    Skipped { object: ObjectRef, uid: String, code: &'static str, reason: String },
    /// The guard has changed an object.
    #[non_exhaustive]
    Guarded { object: ObjectRef, uid: String, message: String },
}

impl Event {
    pub(crate) fn gone(id: &ObjectRef, uid: &Uid) -> Self {
        Self::Gone { object: id.clone(), uid: uid.0.to_string() }
    }

    pub(crate) fn kept(kept: &KeptObject) -> Self {
        Self::Kept {
            object: kept.id.clone(),
            uid: kept.uid.0.to_string(),
            code: kept.reason.code(),
            reason: render::keep::reason(&kept.reason),
        }
    }

    pub(crate) fn warning(warning: &Warning, wording: &Wording) -> Self {
        Self::Warning { code: warning.code(), message: render::warning::warning(warning, wording) }
    }
}

/// How a run that succeeded left things.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How many objects were applied or restored.
    pub applied: usize,
    /// How many objects were proven gone.
    pub deleted: usize,
    /// Objects that are still being deleted, because the wait for them was skipped.
    pub pending: Vec<ObjectRef>,
    /// Deletions that were accepted, but that the caller can no longer look at.
    pub unverified: Vec<ObjectRef>,
    /// The objects of the [`Event::Kept`] events that were not deleted after all.
    pub kept: Vec<ObjectRef>,
    /// The external resources that were not destroyed with their objects, held disks included.
    pub outlives: Vec<ExternalResource>,
    /// The file of the backup, if one was saved.
    pub backup: Option<String>,
    /// The objects of a backup that a restore did not create.
    pub skipped: Vec<ObjectRef>,
}

/// Something outside the cluster that an object stands for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExternalResource {
    /// A stable name for its sort, such as `disk`.
    pub code: &'static str,
    /// The object that stands for it, or did.
    pub object: ObjectRef,
    /// Its ID or address in the cloud.
    pub id: Option<String>,
    /// One line for people, which is safe to print.
    pub message: String,
}

impl ExternalResource {
    pub(crate) fn new(stake: &Stake, wording: &Wording) -> Self {
        Self {
            code: stake.footprint.nature.code(),
            object: stake.object.clone(),
            id: stake.footprint.id.clone(),
            message: render::stake::describe(stake, wording),
        }
    }
}
