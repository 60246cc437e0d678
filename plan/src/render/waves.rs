//! The numbered part of a plan: what is deleted together, and what it waits for.

use std::collections::{BTreeMap, BTreeSet};

use super::Outline;
use super::groups::{Detail, Group};
use super::objects::{self, count_of};
use super::page::Section;
use super::step::{Step, Verb};
use crate::k8s::identity::GroupKind;

/// A summary gives about this many lines to the kinds of all waves together. The other kinds are only counted.
const LINES_FOR_KINDS: usize = 24;
const MOST_NAMES: usize = 3;
/// The reader has to check the objects that have notes, so more of them are named.
const MOST_NAMES_WITH_NOTES: usize = 12;
const MOST_COUNTED_KINDS: usize = 8;

/// Sorts the strongest reason first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RankedReason<'o> {
    rank: u8,
    text: &'o str,
}

pub(super) struct Waves<'o> {
    outline: &'o Outline,
    detail: Detail,
}

impl<'o> Waves<'o> {
    pub fn new(outline: &'o Outline, detail: Detail) -> Self {
        Self { outline, detail }
    }

    pub fn sections(&self) -> Vec<Section> {
        let outline = self.outline;
        let mut listed = Vec::new();
        let mut routine = Vec::new();
        let mut with_namespace = Vec::new();
        for group in outline.groups(self.detail) {
            if group.example.action == Verb::WithNamespace {
                with_namespace.extend(outline.objects_at(&group.members));
            } else if group.members.iter().any(|index| self.is_listed(&outline.steps[*index])) {
                listed.push(group);
            } else {
                routine.push(group);
            }
        }

        let mut sections = Vec::new();
        if !outline.suspends.is_empty() {
            let installers = objects::by_kind(&outline.suspends, self.detail.most(MOST_NAMES));
            sections.push(Section {
                heading: "Suspend, so that nothing is installed again".into(),
                lines: vec![installers],
            });
        }
        sections.extend(self.numbered(&listed));

        if let Some(last) = sections.last_mut() {
            if !routine.is_empty() {
                last.lines.push(format!("(along the way, right after their owners: {})", counted(&routine)));
            }
            if !with_namespace.is_empty() {
                let names = objects::by_kind(with_namespace, self.detail.most(MOST_NAMES));
                last.lines.push(format!("(deleted with their namespace: {names})"));
            }
        }
        sections
    }

    fn numbered(&self, groups: &[Group]) -> Vec<Section> {
        let waves: Vec<&[Group]> = groups.chunk_by(|a, b| a.example.wave == b.example.wave).collect();
        let fits = groups.len() <= self.detail.most(LINES_FOR_KINDS);
        let most_lines = if fits { usize::MAX } else { (LINES_FOR_KINDS / 2 / waves.len()).max(1) };

        let reasons_by_wave = self.reasons_by_wave();
        let mut sections: Vec<Section> = Vec::new();
        for wave in waves {
            let reasons = reasons_by_wave.get(&wave[0].example.wave).into_iter().flatten();
            let texts: Vec<&str> = reasons.take(self.detail.most(1)).map(|reason| reason.text).collect();
            let heading = if texts.is_empty() { "At once".into() } else { capitalised(&texts.join("; ")) };
            let lines = self.lines(wave, most_lines);
            match sections.last_mut() {
                Some(last) if last.heading == heading && self.detail == Detail::Summary => last.lines.extend(lines),
                _ => sections.push(Section { heading, lines }),
            }
        }
        sections
    }

    /// A group with notes always has a line. Of the rest, the most telling get the lines that there are.
    fn lines(&self, wave: &[Group], most_lines: usize) -> Vec<String> {
        let mut groups: Vec<&Group> = wave.iter().collect();
        groups.sort_by_key(|group| group.example.prominence());

        let mut lines = Vec::new();
        let mut others = Vec::new();
        for group in groups {
            if lines.len() < most_lines || group.example.needs_attention() {
                lines.push(self.line(group));
            } else {
                others.push(group);
            }
        }
        if !others.is_empty() {
            lines.push(counted(others));
        }
        lines
    }

    fn line(&self, group: &Group) -> String {
        let notes = group.example.remarks.join("; ");
        let most = if notes.is_empty() { MOST_NAMES } else { MOST_NAMES_WITH_NOTES };
        let names = objects::of_one_kind(&self.outline.objects_at(&group.members), most);
        let line = match group.example.action {
            Verb::RunHooks => return format!("run the {notes}"),
            Verb::Await => format!("wait for {names}"),
            Verb::Edit => format!("keep and detach {names}"),
            Verb::Blocked => format!("cannot read {names}"),
            Verb::Delete | Verb::WithNamespace => names,
        };
        if notes.is_empty() { line } else { format!("{line} ({notes})") }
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

    /// Whether the step is named in its wave. The others are only counted.
    fn is_listed(&self, step: &Step) -> bool {
        self.detail == Detail::Full || !step.is_routine()
    }
}

/// As in "1 Secret, 2 ServiceAccounts".
fn counted<'g>(groups: impl IntoIterator<Item = &'g Group<'g>>) -> String {
    let mut numbers: BTreeMap<&GroupKind, usize> = BTreeMap::new();
    for group in groups {
        *numbers.entry(&group.example.object.id.kind).or_default() += group.members.len();
    }

    let mut parts: Vec<String> =
        numbers.iter().take(MOST_COUNTED_KINDS).map(|(kind, number)| count_of(*number, kind)).collect();
    let more: usize = numbers.values().skip(MOST_COUNTED_KINDS).sum();
    if more > 0 {
        parts.push(format!("and {more} of other kinds"));
    }
    parts.join(", ")
}

fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    match characters.next() {
        Some(first) => first.to_uppercase().chain(characters).collect(),
        None => String::new(),
    }
}
