//! Puts similar steps together, so that a large plan takes few lines or boxes.

use std::collections::BTreeMap;

use super::outline::Outline;
use super::step::{Step, Verb};
use crate::k8s::identity::ObjectRef;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Steps with the same wave, action, kind and notes are shown together.
    Summary,
    /// Each object is shown alone.
    Full,
}

impl Detail {
    pub(super) fn full_if(is_full: bool) -> Self {
        if is_full { Self::Full } else { Self::Summary }
    }

    /// How many items to show, if a summary shows at most so many.
    pub(super) fn most(self, in_summary: usize) -> usize {
        if self == Self::Full { usize::MAX } else { in_summary }
    }

    pub(super) fn shorten(self, mut lines: Vec<String>, in_summary: usize) -> Vec<String> {
        let hidden = lines.len().saturating_sub(self.most(in_summary));
        if hidden > 1 {
            lines.truncate(in_summary);
            lines.push(format!("and {hidden} more lines, which the full plan shows"));
        }
        lines
    }
}

pub(super) struct Group<'o> {
    /// The first of the steps, which stands for all of them.
    pub example: &'o Step,
    /// Indexes into the outline's steps.
    pub members: Vec<usize>,
}

/// What the steps of a group have in common. Groups are sorted by these fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey<'o> {
    wave: usize,
    action: Verb,
    kind: &'o str,
    api_group: &'o str,
    notes: &'o [String],
    object: Option<&'o ObjectRef>,
}

impl<'o> GroupKey<'o> {
    fn new(step: &'o Step, detail: Detail) -> Self {
        Self {
            // What is deleted with its namespace is shown last.
            wave: if step.action == Verb::WithNamespace { usize::MAX } else { step.wave },
            action: step.action,
            kind: &step.object.id.kind.kind,
            api_group: &step.object.id.kind.group,
            notes: &step.remarks,
            object: if detail == Detail::Full { Some(&step.object.id) } else { None },
        }
    }
}

impl Outline {
    pub(super) fn groups(&self, detail: Detail) -> Vec<Group<'_>> {
        let mut groups = BTreeMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            let group =
                groups.entry(GroupKey::new(step, detail)).or_insert(Group { example: step, members: Vec::new() });
            group.members.push(index);
        }
        groups.into_values().collect()
    }

    /// The objects of the steps with these indexes.
    pub(super) fn objects_at(&self, indexes: &[usize]) -> Vec<&ObjectRef> {
        indexes.iter().map(|index| &self.steps[*index].object.id).collect()
    }
}
