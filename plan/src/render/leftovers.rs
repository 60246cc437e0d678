//! Leftovers in words.

use jiff::Timestamp;
use serde::Serialize;

use super::page::{USUAL_WIDTH, inert, wrap};
use super::wording::Wording;
use super::{Identified, objects, skipped, source, stake};
use crate::external::OnDeletion;
use crate::inspect::leftovers::{Cause, Doubt, Leftover, Report, Severity, Suspect};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::PV;
use crate::model::marks::Holder;
use crate::model::target::{Source, Target};
use crate::util::duration::age;
use crate::util::text::{count, join_truncated, printable};

/// A command that names more objects than this is shown only with the full text.
const MOST_OBJECTS: usize = 12;
const LONG_COMMAND: &str = "To see the long command that deletes these, add --full. Or use --save-plan.";

/// Objects that one installation left, with the same evidence.
#[derive(Clone, Debug, Serialize)]
pub struct WordedLeftover {
    /// A stable name for the sort of evidence.
    pub code: &'static str,
    /// `breaks`, `costs` or `clutter`.
    pub severity: &'static str,
    /// The installation that left them, as in `helm:shop/web`. Otherwise `unwind` or `unknown`.
    pub source: String,
    pub evidence: String,
    /// When the oldest of them was created, in RFC 3339.
    pub created: String,
    pub objects: Vec<Identified>,
    /// The shell command that removes them. It is empty if not all that could use them was checked.
    pub command: String,
    #[serde(skip)]
    heading: String,
    #[serde(skip)]
    summary: String,
}

#[derive(Clone, Debug, Default)]
pub struct WordedReport {
    pub leftovers: Vec<WordedLeftover>,
    pub not_checked: Vec<String>,
}

impl WordedLeftover {
    fn new(leftover: &Leftover, now: Timestamp, wording: &Wording) -> Self {
        let (severity, summary) = match leftover.severity {
            Severity::Breaks => ("breaks", "Breaks things"),
            Severity::Costs => ("costs", "Costs money"),
            Severity::Clutter => ("clutter", "Left over"),
        };
        let age = age(leftover.created(), now).map_or(String::new(), |age| format!(", {age} old"));
        Self {
            code: leftover.cause.code(),
            severity,
            source: source_of(leftover),
            evidence: evidence(leftover),
            created: leftover.created().to_owned(),
            command: if leftover.has_unchecked_users { String::new() } else { command(leftover, wording) },
            objects: leftover.suspects.iter().map(|each| Identified::new(&each.object.id, &each.object.uid)).collect(),
            heading: heading(leftover),
            summary: format!("{summary}{age}"),
        }
    }

    fn headline(&self, is_full: bool) -> String {
        let ids = self.objects.iter().map(|object| &object.id);
        format!("{}: {}", self.summary, objects::by_kind(ids, if is_full { usize::MAX } else { 4 }))
    }

    fn shown_command(&self, is_full: bool) -> Option<&str> {
        (is_full || self.objects.len() <= MOST_OBJECTS).then_some(&self.command)
    }
}

fn is_ours(cause: &Cause) -> bool {
    matches!(
        cause,
        Cause::HeldVolume | Cause::Suspended { .. } | Cause::UnfinishedTeardown { .. } | Cause::StaleJournal
    )
}

fn source_of(leftover: &Leftover) -> String {
    match &leftover.installation {
        Some(Holder::Release(release)) => Target::Release(release.clone()).to_string(),
        Some(Holder::Installation(installation)) => installation.to_string(),
        None if is_ours(&leftover.cause) => "unwind".into(),
        None => "unknown".into(),
    }
}

fn heading(leftover: &Leftover) -> String {
    match &leftover.installation {
        Some(Holder::Installation(installation)) => {
            format!("Left by {}", source::describe(&Source::Named(installation.clone())))
        }
        Some(release) => format!("Left by {release}"),
        None if is_ours(&leftover.cause) => "Left by unwind".into(),
        None => "Left by an unknown installation".into(),
    }
}

fn evidence(leftover: &Leftover) -> String {
    let mut sentences = vec![match &leftover.cause {
        Cause::ServiceGone { service } => format!("The API server calls {service}, which does not exist."),
        Cause::TargetGone { target } => format!("It refers to {target}, which does not exist."),
        Cause::NoController { finalizer } => format!(
            "No workload can remove the finalizer {}. If you remove it, what it was to clean up remains.",
            printable(finalizer)
        ),
        Cause::UnfinishedTeardown { targets, .. } if targets.is_empty() => {
            "A teardown has stopped before its end. Run its command again, or forget it with this one.".into()
        }
        Cause::UnfinishedTeardown { .. } => {
            "A teardown has stopped before its end. To finish it, add the options that it had, such as --keep.".into()
        }
        Cause::StaleJournal => {
            "It is the journal of a teardown that has stopped. A target has since been created again, and is not affected.".into()
        }
        Cause::Suspended { .. } => "A teardown has suspended it, and is no longer running.".into(),
        Cause::HeldVolume => "A teardown has held the disk, and no restore has used it.".into(),
        Cause::StatefulSetGone { .. } => "The StatefulSet that created it is gone, and no workload mounts it.".into(),
        Cause::PvcGone { pvc } => format!("{pvc}, to which it was bound, is gone."),
        Cause::InstallationGone => "The installation that marked it has no record in this cluster.".into(),
        Cause::HookOfNoRelease => "It is a Helm hook, and no installed release has it.".into(),
        Cause::CrdWithoutController { group } => {
            format!("No installation has it, and no workload has permissions for it in {}.", printable(group))
        }
        Cause::SubjectsGone => "Every ServiceAccount that it names is gone.".into(),
        Cause::LeaderGone => "It has expired, and the program that held it no longer runs in this cluster.".into(),
    }];

    if leftover.has_unchecked_users {
        sentences.push("Not all that could use it was checked, so it may be in use.".into());
        return sentences.join(" ");
    }

    let suspects = &leftover.suspects;
    let instances: usize = suspects.iter().map(|suspect| suspect.instances).sum();
    if instances > 0 {
        sentences.push(format!("The command also deletes {} of these kinds.", count(instances, "custom resource")));
    }
    if suspects.iter().any(|suspect| suspect.owns_data) {
        sentences.push("It owns data, which is deleted with it.".into());
    }
    let footprints = suspects.iter().filter_map(|suspect| suspect.footprint.as_ref());
    let resources: Vec<String> =
        footprints.map(|found| stake::resource(found.nature, found.id.as_deref(), found.size.as_deref())).collect();
    if !resources.is_empty() {
        sentences.push(format!("It stands for the {}.", join_truncated(resources, 5)));
    }
    if leftover.cause != Cause::HeldVolume && suspects.iter().any(is_retained_volume) {
        sentences.push("The command does not destroy a retained disk. Delete that in your cloud.".into());
    }
    sentences.join(" ")
}

fn is_retained_volume(suspect: &Suspect) -> bool {
    suspect.object.is(PV) && suspect.footprint.as_ref().is_some_and(|found| found.on_deletion == OnDeletion::Outlives)
}

fn command(leftover: &Leftover, wording: &Wording) -> String {
    let commands = &wording.commands;
    let suspects = &leftover.suspects;
    let mut words = vec!["delete".to_owned()];
    match &leftover.cause {
        Cause::Suspended { patch } => {
            let each: Vec<String> =
                suspects.iter().map(|found| commands.merge_patch(&found.object.id, patch)).collect();
            return each.join(" && ");
        }
        // A journal is found in the namespace of the request.
        Cause::UnfinishedTeardown { namespace, targets } if !targets.is_empty() => {
            words.extend(targets.iter().cloned());
            words.extend(["-n".into(), namespace.to_string()]);
        }
        _ => words.extend(suspects.iter().map(|suspect| qualified(&suspect.object.id))),
    }

    if suspects.iter().any(Suspect::is_kept) {
        words.push("--include=kept".into());
    }
    if suspects.iter().any(|suspect| suspect.instances > 0) {
        words.push("--include=dependents".into());
    }
    if let Cause::NoController { finalizer } = &leftover.cause {
        words.push(format!("--remove-finalizer={finalizer}"));
    }
    commands.line("unwind", &words.iter().map(String::as_str).collect::<Vec<_>>(), "")
}

fn qualified(id: &ObjectRef) -> String {
    match &id.namespace {
        Some(namespace) => format!("{}/{namespace}/{}", id.kind.word(), id.name),
        None => id.argument(),
    }
}

impl WordedReport {
    pub fn new(report: &Report, leftovers: &[Leftover], now: Timestamp, wording: &Wording) -> Self {
        let mut not_checked: Vec<String> = report.skipped_checks.iter().map(skipped::describe).collect();
        for doubt in &report.doubts {
            not_checked.push(match doubt {
                Doubt::Unreadable(error) => format!("whether an installation still exists ({error})"),
                Doubt::TooNew => "objects that appeared during the search".into(),
                Doubt::MayBeElsewhere(installer) => {
                    format!("objects with marks of {}, which may manage them from another cluster", installer.word())
                }
            });
        }
        let leftovers = leftovers.iter().map(|leftover| WordedLeftover::new(leftover, now, wording)).collect();
        Self { leftovers, not_checked }
    }

    /// A command is never wrapped, so that it can be copied.
    pub fn to_text(&self, is_full: bool, width: usize) -> String {
        let width = width.min(USUAL_WIDTH);
        let mut blocks = Vec::new();
        for group in self.leftovers.chunk_by(|one, next| one.heading == next.heading) {
            let mut lines = vec![wrap(&group[0].heading, 0, width)];
            for leftover in group {
                lines.push(wrap(&leftover.headline(is_full), 2, width));
                lines.push(wrap(&leftover.evidence, 4, width));
                if !leftover.command.is_empty() {
                    lines.push(format!("    {}", leftover.shown_command(is_full).unwrap_or(LONG_COMMAND)));
                }
            }
            blocks.push(lines.join("\n"));
        }

        if !self.not_checked.is_empty() {
            let lines: Vec<String> = self.not_checked.iter().map(|line| wrap(line, 2, width)).collect();
            blocks.push(format!("Not checked\n{}", lines.join("\n")));
        }
        blocks.push(wrap(&self.conclusion(), 0, width));
        blocks.join("\n\n")
    }

    pub fn to_markdown(&self, is_full: bool) -> String {
        let mut blocks = Vec::new();
        for group in self.leftovers.chunk_by(|one, next| one.heading == next.heading) {
            blocks.push(format!("#### {}", inert(&group[0].heading)));
            for leftover in group {
                blocks.push(format!("{}. {}", inert(&leftover.headline(is_full)), inert(&leftover.evidence)));
                if leftover.command.is_empty() {
                    continue;
                }
                // An indented line is a code block, which nothing in it can end.
                blocks.push(leftover.shown_command(is_full).map_or(LONG_COMMAND.into(), |line| format!("    {line}")));
            }
        }

        if !self.not_checked.is_empty() {
            blocks.push("#### Not checked".into());
            blocks
                .push(self.not_checked.iter().map(|line| format!("- {}", inert(line))).collect::<Vec<_>>().join("\n"));
        }
        blocks.push(format!("**{}**", self.conclusion()));
        blocks.join("\n\n")
    }

    fn conclusion(&self) -> String {
        match self.leftovers.iter().map(|leftover| leftover.objects.len()).sum() {
            0 if self.not_checked.is_empty() => "No leftovers were found.".into(),
            0 => "No leftovers were found in what could be checked.".into(),
            objects => format!("Found {}. Nothing was changed.", count(objects, "leftover object")),
        }
    }
}
