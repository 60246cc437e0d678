//! A reason not to begin.

use std::fmt;

use kube_unwind_plan::model::refusal::Refusal as PlannerRefusal;
use kube_unwind_plan::render;
use kube_unwind_plan::render::refusal::{RefusalText, WordedRefusal};
use kube_unwind_plan::render::wording::Wording;
use serde::Serialize;

use crate::public::identity::ObjectRef;

/// Continuing would do harm, so nothing is changed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Refusal {
    /// A stable name for the kind of refusal, such as `already-exists`.
    pub code: &'static str,
    /// What would go wrong, and who holds what is at stake.
    pub problem: String,
    /// The objects at stake.
    pub objects: Vec<ObjectRef>,
    /// What the user can do, least destructive first.
    pub ways: Vec<String>,
}

impl Refusal {
    /// A refusal of the caller's own, with the code `other`.
    #[doc(hidden)]
    pub fn new(
        problem: impl Into<String>,
        objects: Vec<ObjectRef>,
        ways: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { code: "other", problem: problem.into(), objects, ways: ways.into_iter().map(Into::into).collect() }
    }

    pub(crate) fn worded(refusal: &PlannerRefusal, wording: &Wording) -> Self {
        Self::of(render::refusal::refusal(refusal, wording))
    }

    /// Refusals with the same reason are put together.
    pub(crate) fn all_worded(refusals: &[PlannerRefusal], wording: &Wording) -> Vec<Self> {
        render::refusal::refusals(refusals, wording).into_iter().map(Self::of).collect()
    }

    fn of(worded: WordedRefusal) -> Self {
        Self {
            code: worded.code,
            problem: worded.problem,
            objects: worded.objects.iter().map(Into::into).collect(),
            ways: worded.options,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        RefusalText { problem: &self.problem, objects: &self.objects, options: &self.ways }.fmt(f)
    }
}
