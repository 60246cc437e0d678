//! A plan as text, as a diagram and as JSON. All three are made from one outline.

mod mermaid;
mod text;

use serde::Serialize;

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::CONTROL_PLANE_CHILDREN;
use crate::model::policy::Propagation;
use crate::teardown::edit::Edit;
use crate::teardown::order;
use crate::teardown::plan::{Action, Node, Origin, Plan};
use crate::util::text::{join_truncated, printable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Verb {
    Delete,
    Await,
    RunHooks,
    LetGo,
    WithNamespace,
    Blocked,
}

#[derive(Clone, Debug, Serialize)]
struct Step {
    object: ObjectRef,
    action: Verb,
    origin: Origin,
    /// Nothing in one wave waits for anything in the same or a later one.
    wave: usize,
    propagation: Propagation,
    notes: Vec<String>,
}

impl Step {
    /// A summary only counts these.
    fn is_plumbing(&self) -> bool {
        matches!(self.origin, Origin::Descendant | Origin::Companion)
            && CONTROL_PLANE_CHILDREN.contains(&self.object.kind.parts())
            && self.notes.is_empty()
    }
}

#[derive(Clone, Debug, Serialize)]
struct Edge {
    /// Positions in `steps`.
    first: Vec<usize>,
    then: Vec<usize>,
    rank: u8,
    reason: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Kept {
    object: ObjectRef,
    code: &'static str,
    reason: String,
    taken_by: Option<&'static str>,
}

/// What a teardown will do, in which order and why, and what it leaves.
#[derive(Clone, Debug, Serialize)]
pub struct Outline {
    context: String,
    server: String,
    title: String,
    suspends: Vec<ObjectRef>,
    steps: Vec<Step>,
    orderings: Vec<Edge>,
    stays: Vec<Kept>,
    warnings: Vec<String>,
}

impl Outline {
    #[doc(hidden)]
    pub fn new(plan: &Plan, title: Option<String>, context: &str, server: &str) -> Self {
        let waves = order::waves(plan.nodes.len(), &plan.orderings);
        let edge = |o: &crate::teardown::plan::Ordering| Edge {
            first: o.first.clone(),
            then: o.then.clone(),
            rank: o.reason.rank(),
            reason: o.reason.to_string(),
        };
        let staying = |(object, stay): &(ObjectRef, crate::model::keep::KeepReason)| Kept {
            object: object.clone(),
            code: stay.code(),
            reason: stay.to_string(),
            taken_by: stay.taken_by(),
        };
        let components = plan.releases.iter().map(|release| crate::model::target::Source::Release(release.clone()));
        let sources =
            plan.sources.iter().cloned().chain(components.filter(|component| !plan.sources.contains(component)));
        Self {
            context: printable(context).into(),
            server: printable(server).into(),
            title: title.unwrap_or_else(|| format!("Delete {}", join_truncated(sources, 5))),
            suspends: plan
                .suspensions
                .iter()
                .filter(|pause| !pause.done)
                .map(|pause| pause.object.id.clone())
                .collect(),
            steps: plan.nodes.iter().zip(waves).map(|(node, wave)| step(node, wave + 1)).collect(),
            orderings: plan.orderings.iter().map(edge).collect(),
            stays: plan.stays.iter().map(staying).collect(),
            warnings: plan.warnings.clone(),
        }
    }

    /// The objects that will go.
    pub fn deletions(&self) -> impl Iterator<Item = &ObjectRef> {
        self.steps.iter().filter(|step| !matches!(step.action, Verb::RunHooks | Verb::LetGo)).map(|step| &step.object)
    }
}

fn step(node: &Node, wave: usize) -> Step {
    let mut notes: Vec<_> = node.notes.iter().map(ToString::to_string).collect();
    let action = match &node.action {
        Action::Delete => Verb::Delete,
        Action::Await(_) => Verb::Await,
        Action::WithNamespace => Verb::WithNamespace,
        Action::Edit(edits) => {
            notes.extend(
                edits
                    .iter()
                    .any(Edit::may_become_deletion)
                    .then(|| "deleted instead if its other holders leave first".to_owned()),
            );
            Verb::LetGo
        }
        Action::Hooks(run) => {
            notes.push(format!(
                "{} of {}: {}; effects unknown",
                run.phase.word(),
                node.source,
                join_truncated(run.hooks.iter().map(|hook| &hook.id), 8)
            ));
            Verb::RunHooks
        }
        Action::Blocked(failure) => {
            notes.push(failure.to_string());
            Verb::Blocked
        }
    };
    notes.extend((node.origin == Origin::Dependent).then(|| "somebody else's".to_owned()));
    notes.extend(node.object.terminating.then(|| "already terminating".to_owned()));
    notes.extend((!node.wait).then(|| "not awaited".to_owned()));
    notes.extend(match node.propagation {
        Propagation::Background => None,
        Propagation::Foreground => Some("foreground".to_owned()),
        Propagation::Orphan => Some("its children are orphaned".to_owned()),
    });
    Step { object: node.object.id.clone(), action, origin: node.origin, wave, propagation: node.propagation, notes }
}

/// Steps that are shown together: one wave, action and kind, with the same notes.
struct Group<'o> {
    like: &'o Step,
    members: Vec<usize>,
}

impl Outline {
    fn groups(&self, apart: bool) -> Vec<Group<'_>> {
        let mut groups = std::collections::BTreeMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            let wave = if step.action == Verb::WithNamespace { usize::MAX } else { step.wave };
            let key = (
                wave,
                step.action,
                &step.object.kind.kind,
                &step.object.kind.group,
                &step.notes,
                apart.then_some(&step.object),
            );
            groups.entry(key).or_insert(Group { like: step, members: Vec::new() }).members.push(index);
        }
        groups.into_values().collect()
    }
}
