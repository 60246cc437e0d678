//! The plan as a Mermaid flowchart, with like objects in one box.

use std::collections::{BTreeMap, BTreeSet};

use super::{Outline, Verb};
use crate::util::text::{join_truncated, printable};

/// Up to this many objects each get a box of their own.
const DRAWN_APART: usize = 40;

/// Anything but plain text becomes an entity, so that no name can close a label or carry markup.
fn label(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " -./,:'".contains(c);
    text.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) }).collect()
}

impl Outline {
    /// A flowchart in which an arrow means "goes before".
    pub fn to_mermaid(&self) -> String {
        let mut lines = vec!["flowchart TD".to_owned()];
        let mut box_of = vec![0; self.steps.len()];
        for (number, group) in self.groups(self.steps.len() <= DRAWN_APART).iter().enumerate() {
            group.members.iter().for_each(|index| box_of[*index] = number);
            let names = join_truncated(group.members.iter().map(|index| self.steps[*index].object.path()), 3);
            let text = match group.like.action {
                Verb::WithNamespace => continue,
                Verb::RunHooks => format!("hooks: {}", group.like.notes.join(", ")),
                Verb::LetGo => format!("let go of {} {names}", printable(&group.like.object.kind.kind)),
                _ => format!("{} {names}", printable(&group.like.object.kind.kind)),
            };
            lines.push(format!("  n{number}[\"{}\"]", label(&text)));
        }
        let mut arrows: BTreeMap<(BTreeSet<usize>, &str), BTreeSet<usize>> = BTreeMap::new();
        for edge in &self.orderings {
            let boxes = |steps: &[usize]| steps.iter().map(|index| box_of[*index]).collect::<BTreeSet<_>>();
            arrows.entry((boxes(&edge.first), &edge.reason)).or_default().extend(boxes(&edge.then));
        }
        for (number, ((first, reason), then)) in arrows.iter().enumerate() {
            let side = |boxes: &BTreeSet<usize>| {
                boxes.iter().map(|number| format!("n{number}")).collect::<Vec<_>>().join(" & ")
            };
            lines.push(if first.len() > 1 && then.len() > 1 {
                format!("  {} --> r{number}([\"{}\"]) --> {}", side(first), label(reason), side(then))
            } else {
                format!("  {} -->|\"{}\"| {}", side(first), label(reason), side(then))
            });
        }
        lines.join("\n")
    }
}
