//! One node of a plan, as an outline shows it.

use serde::{Serialize, Serializer};

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::CONTROL_PLANE_CHILDREN;
use crate::k8s::propagation::Propagation;
use crate::model::origin::Origin;
use crate::teardown::plan::{Action, Node, Note};
use crate::util::text::join_truncated;

#[derive(Clone, Debug, Serialize)]
pub(super) struct Step {
    pub object: ObjectRef,
    pub action: Verb,
    #[serde(serialize_with = "serialize_origin")]
    origin: Origin,
    /// Counts from 1. No step waits for one in the same or a later wave.
    pub wave: usize,
    propagation: &'static str,
    pub notes: Vec<String>,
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
            object: node.object.id.clone(),
            action,
            origin: node.origin,
            wave,
            propagation: node.propagation.word(),
            notes: notes(node),
        }
    }

    /// Whether it is an ordinary child that the control plane made, such as a pod. A summary only counts these.
    pub fn is_routine(&self) -> bool {
        matches!(self.origin, Origin::Descendant | Origin::Companion)
            && CONTROL_PLANE_CHILDREN.contains(&self.object.kind.parts())
            && self.notes.is_empty()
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
        Origin::Kept => "staying",
    })
}

fn notes(node: &Node) -> Vec<String> {
    let mut notes: Vec<String> = node.notes.iter().map(note).collect();

    if node.may_become_deletion() {
        notes.push("deleted instead if its other holders leave first".into());
    }
    if let Action::Hooks(run) = &node.action {
        let hooks = join_truncated(run.hooks.iter().map(|hook| &hook.id), 8);
        notes.push(format!("{} of {}: {hooks}; effects unknown", run.id.phase.word(), node.source()));
    }
    if let Action::Blocked(failure) = &node.action {
        notes.push(failure.to_string());
    }

    if node.origin == Origin::Dependent {
        notes.push("somebody else's".into());
    }
    if node.object.terminating {
        notes.push("already terminating".into());
    }
    if !node.wait {
        notes.push("not awaited".into());
    }
    match node.propagation {
        Propagation::Background => {}
        Propagation::Foreground => notes.push("foreground".into()),
        Propagation::Orphan => notes.push("its children are orphaned".into()),
    }
    notes
}

fn note(note: &Note) -> String {
    match note {
        Note::HoldsData => "holds data".into(),
        Note::MayBeExternal => "may stand for something outside the cluster".into(),
        Note::KeepsExternalResource(other) => format!("leaves its backend standing for {other}"),
        Note::LastHolderDestroys => "shares its backend within this plan, and only the last holder destroys it".into(),
        Note::IsResumed => "is suspended, and will be resumed so that it can be finalized".into(),
        Note::DestroysExternalResource => "destroys what it stands for outside the cluster".into(),
    }
}
