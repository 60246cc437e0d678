//! The plan for a terminal: one line for each kind in each wave, with the reasons that the wave waits.

use std::collections::{BTreeMap, BTreeSet};

use super::{Group, Outline, Verb};
use crate::k8s::identity::ObjectRef;
use crate::util::text::{count, join_truncated, printable};

const WIDTH: usize = 110;

impl Outline {
    /// A summary that fits a screen or two; `full` names every object and every ordering instead.
    pub fn to_text(&self, full: bool) -> String {
        let mut lines = vec![self.title.clone(), format!("  in context {}, server {}", self.context, self.server)];
        if !self.suspends.is_empty() {
            lines.push(format!("\nFirst stop: {}", join_truncated(&self.suspends, if full { usize::MAX } else { 6 })));
        }
        let (along, groups): (Vec<_>, Vec<_>) =
            self.groups(full).into_iter().partition(|group| group.like.action == Verb::WithNamespace);
        let (owned, groups): (Vec<_>, Vec<_>) = groups
            .into_iter()
            .partition(|group| !full && group.members.iter().all(|index| self.steps[*index].is_plumbing()));
        let reasons = self.reasons_by_wave(full);
        for (place, wave) in groups.chunk_by(|a, b| a.like.wave == b.like.wave).enumerate() {
            let because = reasons
                .get(&wave[0].like.wave)
                .map(|reasons| reasons.iter().map(|(_, reason)| *reason).collect::<Vec<_>>());
            let heading = because.map_or("at once".to_owned(), |reasons| format!("because {}", reasons.join("; ")));
            lines.push(wrap(&format!("{}{}. {heading}", if place == 0 { "\n" } else { "" }, place + 1)));
            lines.extend(wave.iter().map(|group| self.line(group)));
        }
        let mut kinds = BTreeMap::<_, usize>::new();
        owned.iter().for_each(|group| *kinds.entry(&group.like.object.kind.kind).or_default() += group.members.len());
        if !kinds.is_empty() {
            lines.push(format!(
                "Right after their owners: {}",
                join_truncated(kinds.iter().map(|(kind, number)| format!("{number} {kind}")), 9)
            ));
        }
        let along: Vec<_> =
            along.iter().flat_map(|group| &group.members).map(|index| &self.steps[*index].object).collect();
        if !along.is_empty() {
            lines.push(wrap(&format!(
                "With their namespace: {}",
                join_truncated(along, if full { usize::MAX } else { 3 })
            )));
        }
        if full && !self.orderings.is_empty() {
            lines.push("\nOrderings:".into());
            let side =
                |steps: &[usize]| join_truncated(steps.iter().map(|index| &self.steps[*index].object), usize::MAX);
            lines.extend(self.orderings.iter().map(|edge| {
                format!(
                    "  {}\n    before {}\n    rank {}: {}",
                    side(&edge.first),
                    side(&edge.then),
                    edge.rank,
                    edge.reason
                )
            }));
        }
        lines.extend(self.staying(full));
        lines.extend(
            self.warnings
                .iter()
                .enumerate()
                .map(|(n, warning)| wrap(&format!("{}warning: {warning}", if n == 0 { "\n" } else { "" }))),
        );
        lines.push(format!(
            "\n{} to delete, {} to leave.",
            count(self.deletions().count(), "object"),
            self.stays.len()
        ));
        lines.join("\n")
    }

    /// The reasons of the orderings that put a wave where it is: those that come from the wave just before it.
    fn reasons_by_wave(&self, full: bool) -> BTreeMap<usize, BTreeSet<(u8, &str)>> {
        let mut reasons: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for edge in &self.orderings {
            let next = 1 + edge.first.iter().map(|index| self.steps[*index].wave).max().unwrap_or(0);
            if edge
                .then
                .iter()
                .map(|index| &self.steps[*index])
                .any(|step| step.wave == next && (full || !step.is_plumbing()))
            {
                reasons.entry(next).or_default().insert((edge.rank, &*edge.reason));
            }
        }
        reasons
    }

    fn line(&self, group: &Group) -> String {
        let verb = match group.like.action {
            Verb::RunHooks => return wrap(&format!("     run hooks [{}]", group.like.notes.join("; "))),
            Verb::Await => "await ",
            Verb::LetGo => "let go of ",
            Verb::Blocked => "cannot read ",
            Verb::Delete | Verb::WithNamespace => "",
        };
        let mut objects: Vec<_> = group.members.iter().map(|index| &self.steps[*index].object).collect();
        objects.sort();
        let number = if objects.len() > 1 { format!("{} ", objects.len()) } else { String::new() };
        let notes =
            if group.like.notes.is_empty() { String::new() } else { format!(" [{}]", group.like.notes.join("; ")) };
        let head = format!("     {verb}{number}{} ", printable(&group.like.object.kind.kind));
        // What is marked is what the reader must check, so more of it is named.
        let room = if notes.is_empty() { WIDTH.saturating_sub(head.len()) } else { 4 * WIDTH };
        wrap(&format!("{head}{}{notes}", names(&objects, room)))
    }

    fn staying(&self, full: bool) -> Vec<String> {
        let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.stays
            .iter()
            .for_each(|stay| by_reason.entry((&stay.reason, stay.taken_by)).or_default().push(&stay.object));
        let line = |((reason, flag), objects): ((&String, Option<&str>), Vec<_>)| {
            let way = flag.map(|flag| format!(" ({flag} takes it)")).unwrap_or_default();
            wrap(&format!("     {}: {reason}{way}", join_truncated(objects, if full { usize::MAX } else { 8 })))
        };
        (!self.stays.is_empty())
            .then(|| "\nStays:".to_owned())
            .into_iter()
            .chain(by_reason.into_iter().map(line))
            .collect()
    }
}

/// As many names as fit, with a shared namespace written once.
fn names(objects: &[&ObjectRef], room: usize) -> String {
    let shared = objects.len() > 1
        && objects[0].namespace.is_some()
        && objects.iter().all(|o| o.namespace == objects[0].namespace);
    let prefix = if shared { format!("in {}: ", printable(objects[0].ns())) } else { String::new() };
    let all = || objects.iter().map(|object| if shared { printable(&object.name).into_owned() } else { object.path() });
    let lengths = all().scan(prefix.len() + " and 00 more".len(), |used, name| {
        *used += name.len() + 2;
        Some(*used)
    });
    format!("{prefix}{}", join_truncated(all(), lengths.take_while(|used| *used <= room).count().max(1)))
}

fn wrap(text: &str) -> String {
    let (mut wrapped, mut column) = (String::new(), 0);
    for word in text.split_inclusive(' ') {
        if column > 40 && column + word.trim_end().len() > WIDTH {
            wrapped.truncate(wrapped.trim_end().len());
            wrapped.push_str("\n         ");
            column = 9;
        }
        wrapped.push_str(word);
        column += word.len();
    }
    wrapped
}
