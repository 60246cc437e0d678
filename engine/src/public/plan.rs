//! A plan as the user sees it.

use kube_unwind_plan::render::Outline;
use serde::Serialize;

use crate::public::identity::ObjectRef;

/// What a teardown will do, in which order and why, and what it keeps.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Plan {
    outline: Outline,
    #[serde(skip)]
    deletions: Vec<ObjectRef>,
}

impl Plan {
    /// The objects that will be deleted.
    pub fn deletions(&self) -> impl Iterator<Item = &ObjectRef> {
        self.deletions.iter()
    }

    /// The plan for people to read. With `full`, it names every object and every ordering.
    pub fn to_text(&self, full: bool) -> String {
        self.outline.to_text(full)
    }

    /// The plan as a Mermaid flowchart.
    pub fn to_mermaid(&self) -> String {
        self.outline.to_mermaid()
    }
}

#[doc(hidden)]
impl From<Outline> for Plan {
    fn from(outline: Outline) -> Self {
        let deletions = outline.deletions().map(Into::into).collect();
        Self { outline, deletions }
    }
}
