//! What a merge would prune, in words. The serialised form is public.

use serde::Serialize;

use super::outline::Outline;
use super::page::Page;
use super::stake::WordedStake;
use super::wording::Wording;
use super::{objects, skipped, source};
use crate::inspect::merge::{Cost, Dropped, Suffering};
use crate::k8s::identity::ObjectRef;
use crate::util::text::{count, join_truncated, printable};

const MOST_SHOWN: usize = 20;

/// What an installer would prune for new manifests. All text is safe to print.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Merge {
    pub target: String,
    pub destroyed: Vec<WordedStake>,
    /// These are not pruned, but their change destroys disks or an external resource.
    pub destructive_updates: Vec<ObjectRef>,
    pub stranded: Vec<String>,
    pub broken: Vec<String>,
    pub pruned: Vec<ObjectRef>,
    pub deleted_too: Vec<ObjectRef>,
    /// These leave the manifests, and the installer does not delete them.
    pub spared: Vec<String>,
    pub not_checked: Vec<String>,
    #[serde(skip)]
    cluster: String,
}

impl Merge {
    #[doc(hidden)]
    pub fn new(dropped: &Dropped, cost: &Cost, cluster: String, wording: &Wording) -> Self {
        let lines = |all: &[Suffering]| {
            all.iter().map(|each| format!("{} would lose {}", join_truncated(&each.objects, 5), each.lost)).collect()
        };
        Self {
            target: source::describe(&dropped.source),
            destroyed: cost.destroyed.iter().map(|stake| WordedStake::new(stake, wording)).collect(),
            destructive_updates: dropped.destructive.clone(),
            stranded: lines(&cost.stranded),
            broken: lines(&cost.broken),
            pruned: dropped.pruned.iter().map(|object| object.id.clone()).collect(),
            deleted_too: cost.deleted_too.clone(),
            spared: dropped
                .spared
                .iter()
                .map(|(id, marker)| format!("{id}, because of {}", printable(marker)))
                .collect(),
            not_checked: cost.skipped_checks.iter().map(skipped::describe).collect(),
            cluster,
        }
    }

    /// Unless `full` is set, long lists are cut.
    pub fn to_text_within(&self, full: bool, columns: usize) -> String {
        self.page(full).to_text(columns)
    }

    /// Unless `full` is set, long lists are cut.
    pub fn to_markdown(&self, full: bool) -> String {
        self.page(full).to_markdown()
    }

    fn page(&self, full: bool) -> Page {
        let most = if full { usize::MAX } else { MOST_SHOWN };
        let risks = |certain| {
            self.destroyed.iter().filter(|risk| risk.certain == certain).map(|risk| risk.message.clone()).collect()
        };
        let conclusion = if self.pruned.is_empty() {
            "Nothing would be pruned.".into()
        } else {
            format!("{} would be pruned.", count(self.pruned.len(), "object"))
        };

        let mut page = Page {
            title: format!("New manifests for {}", self.target),
            subtitle: self.cluster.clone(),
            conclusion,
            ..Page::default()
        };
        page.add_section(Outline::DESTROYED, risks(true));
        page.add_section(
            "Cannot be undone: the change of these destroys their disks or external resources",
            objects::as_lines(&self.destructive_updates, most),
        );
        page.add_section(Outline::MAY_BE_DESTROYED, risks(false));
        page.add_section("Stranded: these could not be deleted properly", self.stranded.clone());
        page.add_section("Broken: these may stop working", self.broken.clone());
        page.add_section("Pruned", objects::as_lines(&self.pruned, most));
        page.add_section("Deleted with those", objects::as_lines(&self.deleted_too, most));
        page.add_section("Not pruned, and no longer managed", self.spared.clone());
        page.add_section("Not checked", self.not_checked.clone());
        page
    }
}
