//! A plan as the user sees it.

use std::sync::Arc;

use kube_unwind_plan::render::page::{Page, USUAL_WIDTH};
use kube_unwind_plan::render::{Detail, Outline};
use serde::Serialize;

use crate::public::identity::ObjectRef;

/// What a teardown will do, in which order and why, and what it keeps.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Plan {
    outline: Arc<Outline>,
    #[serde(skip)]
    deletions: Vec<ObjectRef>,
}

impl Plan {
    /// The objects that will be deleted.
    pub fn deletions(&self) -> impl Iterator<Item = &ObjectRef> {
        self.deletions.iter()
    }

    /// The kubeconfig context, if the plan empties its cluster. Ask the user with more care then.
    pub fn emptied_context(&self) -> Option<&str> {
        self.outline.emptied_context()
    }

    /// One line for each disk or external resource that the plan destroys, or may.
    pub fn risks(&self) -> impl Iterator<Item = &str> {
        self.outline.risks()
    }

    /// One line for each external resource that remains.
    pub fn outlives(&self) -> impl Iterator<Item = &str> {
        self.outline.outlives()
    }

    /// The plan for people to read. With `full`, it names every object and every ordering.
    pub fn to_text(&self, full: bool) -> String {
        self.to_text_within(full, USUAL_WIDTH)
    }

    /// Like [`Plan::to_text`], for a terminal with so many columns.
    pub fn to_text_within(&self, full: bool, columns: usize) -> String {
        self.page(full).to_text(columns)
    }

    /// Like [`Plan::to_text`], for a pull request.
    pub fn to_markdown(&self, full: bool) -> String {
        self.page(full).to_markdown()
    }

    fn page(&self, full: bool) -> Page {
        self.outline.to_page(if full { Detail::Full } else { Detail::Summary })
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
        Self { outline: Arc::new(outline), deletions }
    }
}
