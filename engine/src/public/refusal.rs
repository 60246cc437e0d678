//! A reason not to begin.

use std::fmt;

use kube_unwind_plan::model::refusal::Refusal as PlannerRefusal;
use kube_unwind_plan::render;
use kube_unwind_plan::render::wording::Wording;
use serde::Serialize;

use crate::public::identity::ObjectRef;

const SHOWN_OBJECTS: usize = 20;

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
        let worded = render::refusal::refusal(refusal, wording);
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
        f.write_str(&self.problem)?;
        for object in self.objects.iter().take(SHOWN_OBJECTS) {
            write!(f, "\n    {object}")?;
        }
        if self.objects.len() > SHOWN_OBJECTS {
            write!(f, "\n    and {} more", self.objects.len() - SHOWN_OBJECTS)?;
        }

        if !self.ways.is_empty() {
            f.write_str("\n  options, least destructive first:")?;
        }
        for option in &self.ways {
            write!(f, "\n    - {option}")?;
        }
        Ok(())
    }
}
