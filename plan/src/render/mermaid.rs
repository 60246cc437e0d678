//! The plan as a Mermaid flowchart, with similar objects in one box.

use std::collections::{BTreeMap, BTreeSet};

use super::Outline;
use super::groups::{Detail, Group};
use super::step::Verb;
use crate::k8s::identity::ObjectRef;
use crate::util::text::{join_truncated, printable};

/// Up to this many objects each get a box of their own.
const MOST_SEPARATE_BOXES: usize = 40;

/// Orderings that start at the same boxes, for the same reason, are drawn as one arrow.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ArrowStart<'o> {
    boxes: BTreeSet<usize>,
    reason: &'o str,
}

impl Outline {
    /// A flowchart in which an arrow means "is deleted before".
    pub fn to_mermaid(&self) -> String {
        let detail = if self.steps.len() <= MOST_SEPARATE_BOXES { Detail::Full } else { Detail::Summary };
        let mut lines = vec!["flowchart TD".to_owned()];

        let mut box_of_step = vec![0; self.steps.len()];
        for (number, group) in self.groups(detail).iter().enumerate() {
            for index in &group.members {
                box_of_step[*index] = number;
            }
            if let Some(text) = self.box_text(group) {
                lines.push(format!("  n{number}[\"{}\"]", escape(&text)));
            }
        }

        let mut arrows: BTreeMap<ArrowStart, BTreeSet<usize>> = BTreeMap::new();
        for edge in &self.orderings {
            let boxes = edge.first.iter().map(|index| box_of_step[*index]).collect();
            let ends = arrows.entry(ArrowStart { boxes, reason: &edge.reason }).or_default();
            ends.extend(edge.then.iter().map(|index| box_of_step[*index]));
        }
        for (number, (start, ends)) in arrows.iter().enumerate() {
            lines.push(arrow(number, start, ends));
        }

        lines.join("\n")
    }

    /// Returns `None` for what is deleted with its namespace, which is not drawn.
    fn box_text(&self, group: &Group) -> Option<String> {
        let kind = printable(&group.example.object.id.kind.kind);
        let names = join_truncated(self.objects_at(&group.members).into_iter().map(ObjectRef::path), 3);
        match group.example.action {
            Verb::WithNamespace => None,
            Verb::RunHooks => Some(format!("hooks: {}", group.example.notes.join(", "))),
            Verb::Edit => Some(format!("keep and detach {kind} {names}")),
            Verb::Delete | Verb::Await | Verb::Blocked => Some(format!("{kind} {names}")),
        }
    }
}

fn arrow(number: usize, start: &ArrowStart, ends: &BTreeSet<usize>) -> String {
    let from = box_list(&start.boxes);
    let to = box_list(ends);
    let reason = escape(start.reason);

    // With several boxes on both sides, a box in the middle saves drawing a line for each pair.
    if start.boxes.len() > 1 && ends.len() > 1 {
        format!("  {from} --> r{number}([\"{reason}\"]) --> {to}")
    } else {
        format!("  {from} -->|\"{reason}\"| {to}")
    }
}

fn box_list(boxes: &BTreeSet<usize>) -> String {
    let names: Vec<String> = boxes.iter().map(|number| format!("n{number}")).collect();
    names.join(" & ")
}

/// Anything but plain text becomes an entity, so that no name can close a label or carry markup.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if c.is_ascii_alphanumeric() || " -./,:'".contains(c) {
            escaped.push(c);
        } else {
            escaped.push_str(&format!("#{};", u32::from(c)));
        }
    }
    escaped
}
