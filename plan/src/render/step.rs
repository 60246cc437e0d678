//! One node of a plan, as an outline shows it.

use serde::{Serialize, Serializer};

use super::objects::Identified;
use super::source;
use crate::k8s::kinds::{CONTROL_PLANE_CHILDREN, ENDPOINTS, NAMESPACE, WORKLOADS};
use crate::k8s::propagation::Propagation;
use crate::model::origin::Origin;
use crate::teardown::plan::{Action, Node, Note};
use crate::util::text::join_truncated;

#[derive(Clone, Debug, Serialize)]
pub(super) struct Step {
    pub object: Identified,
    pub action: Verb,
    #[serde(serialize_with = "serialize_origin")]
    origin: Origin,
    /// Counts from 1. No step waits for one in the same or a later wave.
    pub wave: usize,
    propagation: &'static str,
    pub notes: Vec<String>,
    /// The notes that the risks do not repeat.
    #[serde(skip)]
    pub remarks: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Verb {
    Delete,
    Await,
    RunHooks,
    #[serde(rename = "let-go")]
    Edit,
    WithNamespace,
    Blocked,
}

impl Step {
    pub fn new(node: &Node, wave: usize) -> Self {
        let action = match node.action {
            Action::Delete => Verb::Delete,
            Action::Await(_) => Verb::Await,
            Action::WithNamespace => Verb::WithNamespace,
            Action::Edit(_) => Verb::Edit,
            Action::Hooks(_) => Verb::RunHooks,
            Action::Blocked(_) => Verb::Blocked,
        };
        Self {
            object: Identified::of_node(node),
            action,
            origin: node.origin,
            wave,
            propagation: node.propagation.word(),
            notes: notes(node, |_| true),
            remarks: notes(node, |note| !is_about_a_risk(note)),
        }
    }

    /// Whether it is an ordinary child that the control plane made, such as a pod. A summary only counts these.
    pub fn is_routine(&self) -> bool {
        matches!(self.origin, Origin::Descendant | Origin::Companion | Origin::MadeFor)
            && CONTROL_PLANE_CHILDREN.contains(&self.object.id.kind.parts())
            && self.notes.is_empty()
    }

    /// Whether the reader has to see it by name, however large the plan is.
    pub fn needs_attention(&self) -> bool {
        !self.remarks.is_empty() || self.action == Verb::Edit || self.object.id.is(NAMESPACE)
    }

    /// Sorts first the kinds by which people recognise an installation.
    pub fn prominence(&self) -> u8 {
        let kind = &self.object.id.kind;
        if WORKLOADS.contains(&kind.parts()) {
            0
        } else if kind.is_custom() || !self.notes.is_empty() {
            1
        } else {
            2
        }
    }
}

fn serialize_origin<S: Serializer>(origin: &Origin, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(match origin {
        Origin::Member => "member",
        Origin::Descendant => "descendant",
        Origin::Contents => "contents",
        Origin::Housekeeping => "housekeeping",
        Origin::TemplatePvc => "volume",
        Origin::Reclaimed => "reclaimed",
        Origin::Dependent => "dependent",
        Origin::AlreadyTerminating => "doomed",
        Origin::Companion => "companion",
        Origin::MadeFor => "made-for",
        Origin::Kept => "staying",
    })
}

fn is_about_a_risk(note: &Note) -> bool {
    matches!(note, Note::HoldsData | Note::MayBeExternal | Note::DestroysExternalResource)
}

fn notes(node: &Node, is_wanted: fn(&Note) -> bool) -> Vec<String> {
    let mut notes: Vec<String> = node.notes.iter().filter(|each| is_wanted(each)).map(note).collect();

    if node.may_become_deletion() {
        notes.push("it is deleted instead if its other holders are deleted first".into());
    }
    if node.holds_volume() {
        notes.push("it is held: its reclaim policy is set to Retain".into());
    }
    if let Action::Hooks(run) = &node.action {
        let hooks = join_truncated(run.hooks.iter().map(|hook| &hook.id), 8);
        notes.push(format!(
            "{} hooks of {}, whose effects are not known: {hooks}",
            run.id.phase.word(),
            source::describe(node.source())
        ));
    }
    if let Action::Blocked(failure) = &node.action {
        notes.push(failure.to_string());
    }

    if !node.unseen.is_empty() {
        notes.push(format!("it may take objects with it that cannot be listed: {}", join_truncated(&node.unseen, 3)));
    }
    if node.origin == Origin::MadeFor && node.object.owners.is_empty() && !node.object.is(ENDPOINTS) {
        notes.push(format!("it was made for {}, and is kept unless its operator deletes it", node.root.id));
    }
    if node.origin == Origin::Dependent {
        notes.push("it belongs to somebody else".into());
    }
    if node.object.terminating {
        notes.push("it is already terminating".into());
    }
    if !node.wait {
        notes.push("the run does not wait for it".into());
    }
    match node.propagation {
        Propagation::Background => {}
        Propagation::Foreground => notes.push("it is deleted in the foreground".into()),
        Propagation::Orphan => notes.push("its children are orphaned".into()),
    }
    notes
}

fn note(note: &Note) -> String {
    match note {
        Note::HoldsData => "holds data".into(),
        Note::MayBeExternal => "may stand for something outside the cluster".into(),
        Note::KeepsExternalResource(other) => format!("its external resource is kept for {other}"),
        Note::LastHolderDestroys => "it shares its external resource, which only the last holder destroys".into(),
        Note::IsResumed => "it is suspended, and will be resumed so that it can be finalized".into(),
        Note::EndsHold => "it is held, and is set back to Delete so that its driver destroys the disk".into(),
        Note::DestroysExternalResource => "its external resource is destroyed".into(),
    }
}
