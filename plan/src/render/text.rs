//! The plan for a terminal: one line for each kind in each wave, with the reasons why the wave waits.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::Outline;
use super::groups::{Detail, Group};
use super::step::{Step, Verb};
use crate::k8s::identity::ObjectRef;
use crate::util::text::{count, join_truncated, printable};

const WIDTH: usize = 110;
/// A line is not broken before this column, since a word that does not fit there would not fit the next line either.
const EARLIEST_BREAK: usize = 40;
const CONTINUATION_INDENT: &str = "         ";

/// Sorts the strongest reason first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RankedReason<'o> {
    rank: u8,
    text: &'o str,
}

/// Kept objects for which this is equal share a line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct KeptFor<'o> {
    reason: &'o str,
    overridden_by: Option<&'o str>,
}

impl Outline {
    /// A summary that fits a screen or two; `full` names every object and every ordering instead.
    pub fn to_text(&self, full: bool) -> String {
        let detail = if full { Detail::Full } else { Detail::Summary };
        let mut text = PlanText { outline: self, detail, lines: Vec::new() };

        text.add_header();
        text.add_steps();
        if full {
            text.add_orderings();
        }
        text.add_kept();
        text.add_not_checked();
        text.add_warnings();
        text.add_totals();
        text.lines.join("\n")
    }
}

struct PlanText<'o> {
    outline: &'o Outline,
    detail: Detail,
    lines: Vec<String>,
}

impl<'o> PlanText<'o> {
    fn add_header(&mut self) {
        let outline = self.outline;
        self.lines.push(outline.title.clone());
        self.lines.push(format!("  in context {}, server {}", outline.context, outline.server));

        if !outline.suspends.is_empty() {
            self.add_blank_line();
            self.lines.push(format!("First stop: {}", self.list(&outline.suspends, 6)));
        }
    }

    fn add_steps(&mut self) {
        let outline = self.outline;
        let mut listed = Vec::new();
        let mut counted: BTreeMap<&str, usize> = BTreeMap::new();
        let mut with_namespace = Vec::new();
        for group in outline.groups(self.detail) {
            if group.example.action == Verb::WithNamespace {
                with_namespace.extend(outline.objects_at(&group.members));
            } else if group.members.iter().any(|index| self.is_listed(&outline.steps[*index])) {
                listed.push(group);
            } else {
                *counted.entry(&group.example.object.kind.kind).or_default() += group.members.len();
            }
        }

        self.add_waves(&listed);
        if !counted.is_empty() {
            let kinds = counted.iter().map(|(kind, number)| format!("{number} {kind}"));
            self.lines.push(format!("Right after their owners: {}", join_truncated(kinds, 9)));
        }
        if !with_namespace.is_empty() {
            self.lines.push(wrap(&format!("With their namespace: {}", self.list(&with_namespace, 3))));
        }
    }

    fn add_waves(&mut self, groups: &[Group]) {
        if !groups.is_empty() {
            self.add_blank_line();
        }

        let reasons_by_wave = self.reasons_by_wave();
        for (index, wave) in groups.chunk_by(|a, b| a.example.wave == b.example.wave).enumerate() {
            let heading = match reasons_by_wave.get(&wave[0].example.wave) {
                Some(reasons) => {
                    let texts: Vec<&str> = reasons.iter().map(|reason| reason.text).collect();
                    format!("because {}", texts.join("; "))
                }
                None => "at once".to_owned(),
            };
            self.lines.push(wrap(&format!("{}. {heading}", index + 1)));

            for group in wave {
                self.lines.push(wrap(&group_line(self.outline, group)));
            }
        }
    }

    /// The reasons of the orderings that put a wave where it is: those that come from the wave just before it.
    fn reasons_by_wave(&self) -> BTreeMap<usize, BTreeSet<RankedReason<'o>>> {
        let steps = &self.outline.steps;
        let mut reasons: BTreeMap<usize, BTreeSet<RankedReason>> = BTreeMap::new();
        for edge in &self.outline.orderings {
            let next_wave = 1 + edge.first.iter().map(|index| steps[*index].wave).max().unwrap_or(0);
            let mut waiting = edge.then.iter().map(|index| &steps[*index]);
            if waiting.any(|step| step.wave == next_wave && self.is_listed(step)) {
                reasons.entry(next_wave).or_default().insert(RankedReason { rank: edge.rank, text: &edge.reason });
            }
        }
        reasons
    }

    fn add_orderings(&mut self) {
        let outline = self.outline;
        if outline.orderings.is_empty() {
            return;
        }

        self.add_blank_line();
        self.lines.push("Orderings:".into());
        for edge in &outline.orderings {
            self.lines.push(format!("  {}", join_truncated(outline.objects_at(&edge.first), usize::MAX)));
            self.lines.push(format!("    before {}", join_truncated(outline.objects_at(&edge.then), usize::MAX)));
            self.lines.push(format!("    rank {}: {}", edge.rank, edge.reason));
        }
    }

    fn add_kept(&mut self) {
        let mut by_reason: BTreeMap<KeptFor, Vec<&ObjectRef>> = BTreeMap::new();
        for kept in &self.outline.kept {
            let key = KeptFor { reason: &kept.reason, overridden_by: kept.overridden_by.as_deref() };
            by_reason.entry(key).or_default().push(&kept.object);
        }
        if by_reason.is_empty() {
            return;
        }

        self.add_blank_line();
        self.lines.push("Stays:".into());
        for (kept_for, objects) in by_reason {
            let mut line = format!("     {}: {}", self.list(&objects, 8), kept_for.reason);
            if let Some(setting) = kept_for.overridden_by {
                line += &format!(" ({setting} takes it)");
            }
            self.lines.push(wrap(&line));
        }
    }

    fn add_not_checked(&mut self) {
        if self.outline.not_checked.is_empty() {
            return;
        }

        self.add_blank_line();
        self.lines.push("Not checked:".into());
        for skipped in &self.outline.not_checked {
            self.lines.push(wrap(&format!("     {} ({})", skipped.check, skipped.reason)));
        }
    }

    fn add_warnings(&mut self) {
        if !self.outline.warnings.is_empty() {
            self.add_blank_line();
        }
        for warning in &self.outline.warnings {
            self.lines.push(wrap(&format!("warning: {warning}")));
        }
    }

    fn add_totals(&mut self) {
        let deleted = count(self.outline.deletions().count(), "object");
        self.add_blank_line();
        self.lines.push(format!("{deleted} to delete, {} to leave.", self.outline.kept.len()));
    }

    fn add_blank_line(&mut self) {
        self.lines.push(String::new());
    }

    /// Whether the step is named in its wave. The others are only counted.
    fn is_listed(&self, step: &Step) -> bool {
        self.detail == Detail::Full || !step.is_routine()
    }

    fn list<T: Display>(&self, items: &[T], most_in_summary: usize) -> String {
        match self.detail {
            Detail::Summary => join_truncated(items, most_in_summary),
            Detail::Full => join_truncated(items, usize::MAX),
        }
    }
}

fn group_line(outline: &Outline, group: &Group) -> String {
    let notes = group.example.notes.join("; ");
    let verb = match group.example.action {
        Verb::RunHooks => return format!("     run hooks [{notes}]"),
        Verb::Await => "await ",
        Verb::Edit => "let go of ",
        Verb::Blocked => "cannot read ",
        Verb::Delete | Verb::WithNamespace => "",
    };

    let mut objects = outline.objects_at(&group.members);
    objects.sort();
    let number = if objects.len() > 1 { format!("{} ", objects.len()) } else { String::new() };
    let start = format!("     {verb}{number}{} ", printable(&group.example.object.kind.kind));

    if notes.is_empty() {
        return format!("{start}{}", names(&objects, WIDTH.saturating_sub(start.len())));
    }
    // The reader must check the objects that have notes, so more of them are named.
    format!("{start}{} [{notes}]", names(&objects, 4 * WIDTH))
}

/// As many names as fit, and at least one. A namespace that they all share is written once.
fn names(objects: &[&ObjectRef], room: usize) -> String {
    let mut prefix = String::new();
    let names: Vec<String> = match shared_namespace(objects) {
        Some(namespace) => {
            prefix = format!("in {}: ", printable(namespace));
            objects.iter().map(|object| printable(&object.name).into_owned()).collect()
        }
        None => objects.iter().map(|object| object.path()).collect(),
    };

    let mut used = prefix.len() + " and 00 more".len();
    let mut fitting = 0;
    for name in &names {
        used += name.len() + ", ".len();
        if used > room {
            break;
        }
        fitting += 1;
    }
    format!("{prefix}{}", join_truncated(names, fitting.max(1)))
}

/// Returns `None` unless there are several objects, all in one namespace.
fn shared_namespace<'o>(objects: &[&'o ObjectRef]) -> Option<&'o str> {
    let (first, others) = objects.split_first()?;
    if others.is_empty() || others.iter().any(|other| other.namespace != first.namespace) {
        return None;
    }
    first.namespace.as_deref()
}

fn wrap(text: &str) -> String {
    let mut wrapped = String::new();
    let mut column = 0;
    for word in text.split_inclusive(' ') {
        if column > EARLIEST_BREAK && column + word.trim_end().len() > WIDTH {
            wrapped.truncate(wrapped.trim_end().len());
            wrapped.push('\n');
            wrapped.push_str(CONTINUATION_INDENT);
            column = CONTINUATION_INDENT.len();
        }
        wrapped.push_str(word);
        column += word.len();
    }
    wrapped
}
