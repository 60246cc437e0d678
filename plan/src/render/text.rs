//! The plan for people. What cannot be undone comes last, right above the prompt.

use std::collections::BTreeMap;

use super::Outline;
use super::groups::Detail;
use super::objects;
use super::page::{Page, USUAL_WIDTH};
use super::stake::{self, WordedStake};
use super::waves::Waves;
use crate::k8s::identity::ObjectRef;
use crate::model::external_kinds::Nature;
use crate::util::text::{count, join_truncated};

/// In a summary, how many lines a section has at most, and how many names a line.
const MOST_LINES: usize = 6;
const MOST_NAMES: usize = 3;

/// Kept objects for which this is equal share a line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct KeptFor<'o> {
    reason: &'o str,
    overridden_by: Option<&'o str>,
}

impl Outline {
    /// The plan for people to read. With `full`, it names every object and every ordering.
    pub fn to_text(&self, full: bool) -> String {
        self.to_text_within(full, USUAL_WIDTH)
    }

    /// The same for a terminal with so many columns.
    pub fn to_text_within(&self, full: bool, columns: usize) -> String {
        self.to_page(Detail::full_if(full)).to_text(columns)
    }

    /// The same for a pull request.
    pub fn to_markdown(&self, full: bool) -> String {
        self.to_page(Detail::full_if(full)).to_markdown()
    }

    /// A summary that fits a screen. `Detail::Full` names every object and every ordering instead.
    #[doc(hidden)]
    pub fn to_page(&self, detail: Detail) -> Page {
        let mut page = Page {
            title: self.title.clone(),
            subtitle: self.cluster.clone(),
            steps: Waves::new(self, detail).sections(),
            conclusion: self.totals(),
            ..Page::default()
        };
        if detail == Detail::Full {
            page.add_section("Orderings", self.ordering_lines());
        }

        page.add_section("Kept", detail.shorten(self.kept_lines(detail), MOST_LINES));
        page.add_section("Not checked", self.not_checked_lines(detail));
        page.add_section("Warnings", detail.shorten(self.warnings.clone(), 2 * MOST_LINES));

        let outliving: Vec<&WordedStake> = self.outlives.iter().collect();
        let heading = if self.empties_cluster {
            "These will outlive the cluster, and may still cost money"
        } else {
            "Not destroyed: these may still cost money"
        };
        page.add_section(heading, stake_lines(&outliving, detail));

        let (certain, possible): (Vec<&WordedStake>, Vec<&WordedStake>) =
            self.risks.iter().partition(|risk| risk.certain);
        page.add_section(Outline::MAY_BE_DESTROYED, possible_risk_lines(&possible, detail));
        let mut lines = stake_lines(&certain, detail);
        if !lines.is_empty() {
            lines.extend(self.how_to_avoid_risks.clone());
        }
        page.add_section(Outline::DESTROYED, lines);
        page
    }

    /// A tenant lacks the same permissions in every plan. Of those, only the kinds that may hide objects are named.
    fn not_checked_lines(&self, detail: Detail) -> Vec<String> {
        let (mut usual, mut particular): (Vec<_>, Vec<_>) =
            self.not_checked.iter().partition(|skipped| skipped.is_usual);
        if detail == Detail::Full || usual.len() < 3 {
            (usual, particular) = (Vec::new(), self.not_checked.iter().collect());
        }
        let mut lines =
            Vec::from_iter(particular.iter().map(|skipped| format!("{} ({})", skipped.check, skipped.reason)));
        if !usual.is_empty() {
            let subjects = Vec::from_iter(usual.iter().map(|skipped| skipped.check));
            lines.push(format!("for lack of permission: {}", subjects.join("; ")));
        }
        lines
    }

    fn ordering_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for edge in &self.orderings {
            let first = join_truncated(self.objects_at(&edge.first), usize::MAX);
            let then = join_truncated(self.objects_at(&edge.then), usize::MAX);
            lines.push(format!("{first} before {then} (rank {}: {})", edge.rank, edge.reason));
        }
        lines
    }

    fn kept_lines(&self, detail: Detail) -> Vec<String> {
        let mut by_reason: BTreeMap<KeptFor, Vec<&ObjectRef>> = BTreeMap::new();
        let containers = self.kept.iter().filter(|kept| kept.is_container_of_others).count();
        for kept in &self.kept {
            // Each of these reasons names other objects, and a refusal or the full plan lists them.
            let is_general = detail == Detail::Summary && containers > 1 && kept.is_container_of_others;
            let reason =
                if is_general { "each contains objects which this plan does not delete" } else { &kept.reason };
            let key = KeptFor { reason, overridden_by: kept.overridden_by.as_deref() };
            by_reason.entry(key).or_default().push(&kept.object.id);
        }

        let mut lines = Vec::new();
        for (kept_for, kept) in by_reason {
            let pronoun = if kept.len() == 1 { "it" } else { "them" };
            let advice = match kept_for.overridden_by {
                Some(setting) => format!("; add {setting} to delete {pronoun}"),
                None => String::new(),
            };
            lines.push(format!("{} ({}{advice})", objects::by_kind(kept, detail.most(MOST_NAMES)), kept_for.reason));
        }
        lines
    }

    fn totals(&self) -> String {
        let deletions = self.deletions().count();
        let backup = if self.has_backup && deletions > 0 { " A backup is saved first." } else { "" };
        format!("{} to delete, {} to keep.{backup}", count(deletions, "object"), self.kept.len())
    }
}

/// Each sort of resource gets lines of its own, so that many load balancers cannot hide one disk.
fn stake_lines(stakes: &[&WordedStake], detail: Detail) -> Vec<String> {
    let mut lines = Vec::new();
    for similar in stakes.chunk_by(|a, b| a.nature == b.nature) {
        let nature = similar[0].nature;
        let most = detail.most(if nature <= Nature::Disk { MOST_LINES } else { MOST_NAMES });
        lines.extend(similar.iter().take(most).map(|stake| stake.message.clone()));
        if similar.len() > most {
            let rest = count(similar.len() - most, &format!("more {}", stake::noun(nature)));
            lines.push(format!("and {rest}, which the full plan names"));
        }
    }
    lines
}

fn possible_risk_lines(risks: &[&WordedStake], detail: Detail) -> Vec<String> {
    let (unknown, known): (Vec<&WordedStake>, Vec<&WordedStake>) =
        risks.iter().partition(|risk| risk.nature == Nature::Resource);

    let mut lines = stake_lines(&known, detail);
    if !unknown.is_empty() {
        let names = objects::by_kind(unknown.iter().map(|risk| &risk.object.id), detail.most(MOST_NAMES));
        lines.push(format!("whatever the finalizers of these objects clean up: {names}"));
    }
    lines
}
