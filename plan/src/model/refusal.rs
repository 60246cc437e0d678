//! A reason not to begin.

use std::fmt;

use serde::Serialize;

use crate::k8s::identity::ObjectRef;

/// Going on would do harm, so nothing is changed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Refusal {
    /// What would go wrong, and who holds what is at stake.
    pub problem: String,
    /// The objects at stake.
    pub objects: Vec<ObjectRef>,
    /// The ways on, least destructive first.
    pub ways: Vec<String>,
}

impl Refusal {
    #[doc(hidden)]
    pub fn new(
        problem: impl Into<String>,
        objects: Vec<ObjectRef>,
        ways: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { problem: problem.into(), objects, ways: ways.into_iter().map(Into::into).collect() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        f.write_str(&self.problem)?;
        for object in self.objects.iter().take(SHOWN) {
            write!(f, "\n    {object}")?;
        }
        if self.objects.len() > SHOWN {
            write!(f, "\n    and {} more", self.objects.len() - SHOWN)?;
        }
        if !self.ways.is_empty() {
            f.write_str("\n  ways on, least destructive first:")?;
        }
        self.ways.iter().try_for_each(|way| write!(f, "\n    - {way}"))
    }
}
