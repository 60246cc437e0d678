//! The plan of a restore, as text and as JSON. The serialised form is public.

use std::collections::BTreeMap;

use serde::Serialize;

use super::page::{Page, Section, USUAL_WIDTH};
use super::{Detail, PlanHeader, objects, stake};
use crate::k8s::identity::ObjectRef;
use crate::model::backup::{BackupHeader, Loss};
use crate::model::external_kinds::Nature;
use crate::restore::volumes::Binding;
use crate::restore::{Phase, RestorePlan, SkipReason, Task};
use crate::util::text::{count, excerpt, printable};

const MOST_NAMES: usize = 3;
const MOST_KINDS: usize = 8;
const MOST_LINES: usize = 12;

/// What a restore will create, what it skips, and what cannot come back.
#[derive(Clone, Debug, Serialize)]
pub struct RestoreOutline {
    context: String,
    server: String,
    title: String,
    #[serde(skip)]
    cluster: String,
    /// In the order of their phases.
    creates: Vec<Created>,
    /// The objects that the teardown changed and did not delete.
    repairs: Vec<ObjectRef>,
    /// The PVCs that get their old disk.
    rebinds: Vec<ObjectRef>,
    skips: Vec<Skipped>,
    losses: Vec<Lost>,
}

#[derive(Clone, Debug, Serialize)]
struct Created {
    object: ObjectRef,
    #[serde(skip)]
    phase: Phase,
}

#[derive(Clone, Debug, Serialize)]
struct Skipped {
    object: ObjectRef,
    code: &'static str,
    reason: &'static str,
}

#[derive(Clone, Debug, Serialize)]
struct Lost {
    object: ObjectRef,
    code: &'static str,
    id: Option<String>,
    message: String,
}

impl RestoreOutline {
    #[doc(hidden)]
    pub fn new(plan: &RestorePlan, backup: &BackupHeader, header: &PlanHeader) -> Self {
        let mut outline = Self {
            context: printable(&header.context).into(),
            server: printable(&header.server).into(),
            title: format!("Restore the backup of {}, saved before: {}", excerpt(&backup.time), excerpt(&backup.title)),
            cluster: header.cluster_line(),
            creates: Vec::new(),
            repairs: Vec::new(),
            rebinds: Vec::new(),
            skips: plan.skipped.iter().map(|skipped| Skipped::new(&skipped.id, skipped.reason)).collect(),
            losses: plan.losses.iter().map(|(object, loss)| Lost::new(object, loss)).collect(),
        };

        for (phase, step) in
            plan.schedule.batches().flat_map(|batch| batch.steps.iter().map(|step| (batch.phase, step)))
        {
            let object = step.candidate.id().clone();
            if step.task == Task::Create && matches!(step.binding, Binding::Retained { .. }) {
                outline.rebinds.push(object.clone());
            }
            match step.task {
                Task::Create | Task::Finish => {
                    outline.creates.push(Created { object, phase });
                }
                Task::Repair => outline.repairs.push(object),
                Task::Exists => outline.skips.push(Skipped::new(&object, SkipReason::AlreadyExists)),
            }
        }
        outline.creates.sort_by_key(|created| created.phase);
        outline
    }

    pub fn creations(&self) -> impl Iterator<Item = &ObjectRef> {
        self.creates.iter().map(|created| &created.object)
    }

    /// The plan for people to read. With `full`, it names every object.
    pub fn to_text(&self, full: bool) -> String {
        self.to_text_within(full, USUAL_WIDTH)
    }

    /// The same for a terminal with so many columns.
    pub fn to_text_within(&self, full: bool, columns: usize) -> String {
        self.to_page(Detail::full_if(full)).to_text(columns)
    }

    #[doc(hidden)]
    pub fn to_page(&self, detail: Detail) -> Page {
        let mut page = Page {
            title: self.title.clone(),
            subtitle: self.cluster.clone(),
            conclusion: format!("{} to create, {} to skip.", count(self.creates.len(), "object"), self.skips.len()),
            ..Page::default()
        };
        for phase in self.creates.chunk_by(|a, b| a.phase == b.phase) {
            let lines = lines_by_kind(phase.iter().map(|created| &created.object), detail);
            page.steps.push(Section { heading: heading(phase[0].phase).into(), lines });
        }
        page.add_section("Bound to the same disk as before", lines_by_kind(&self.rebinds, detail));
        page.add_section("Not deleted; what the teardown changed is undone", lines_by_kind(&self.repairs, detail));

        let mut by_reason: BTreeMap<&str, Vec<&ObjectRef>> = BTreeMap::new();
        for skipped in &self.skips {
            by_reason.entry(skipped.reason).or_default().push(&skipped.object);
        }
        let mut skipped = Vec::new();
        for (reason, objects) in by_reason {
            skipped.push(format!("{} ({reason})", objects::by_kind(objects, detail.most(MOST_KINDS))));
        }
        page.add_section("Skipped", skipped);

        let losses = self.losses.iter().map(|lost| lost.message.clone()).collect();
        page.add_section("Cannot come back", detail.shorten(losses, MOST_LINES));
        page
    }
}

fn lines_by_kind<'o>(all: impl IntoIterator<Item = &'o ObjectRef>, detail: Detail) -> Vec<String> {
    let mut sorted: Vec<&ObjectRef> = all.into_iter().collect();
    sorted.sort();
    let kinds = sorted.chunk_by(|a, b| a.kind == b.kind);
    detail.shorten(kinds.map(|kind| objects::of_one_kind(kind, detail.most(MOST_NAMES))).collect(), MOST_KINDS)
}

fn heading(phase: Phase) -> &'static str {
    match phase {
        Phase::Foundations => "Namespaces and CRDs",
        Phase::State => "Secrets, settings and storage, before a controller makes new ones",
        Phase::Configuration => "Permissions, Services and other configuration",
        Phase::AheadOfOperator => "Custom resources with their status, before their operator runs",
        Phase::AheadOfInjectors => "The workloads that injectors need",
        Phase::Injectors => "The webhooks that inject pods, before those pods start",
        Phase::Workloads => "Workloads",
        Phase::ApiServices => "APIServices",
        Phase::CustomResources => "Custom resources",
        Phase::Webhooks => "Admission webhooks and policies",
        Phase::Installers => "The installers, once all that they installed is back",
    }
}

pub fn skip_reason(reason: SkipReason) -> &'static str {
    match reason {
        SkipReason::KindNotServed => "the cluster does not serve its kind; install its CRD first",
        SkipReason::InOtherBackup => "an earlier run deleted it; restore that run's backup too",
        SkipReason::AlreadyExists => "it already exists, and is not overwritten",
        SkipReason::DiskDestroyed => "its disk was destroyed",
        SkipReason::Snapshot => "creating it again would take a new snapshot",
        SkipReason::Finished => "it had finished, and is not run again",
        SkipReason::StartedByController => "a controller or a hook started it, so it is not run again",
        SkipReason::MadeAgain => "its controller makes a new one",
        SkipReason::DeletedByLastHolder => {
            "it was shared, and has been deleted since. Restore its last holder, and then this again"
        }
    }
}

impl Skipped {
    fn new(object: &ObjectRef, reason: SkipReason) -> Self {
        Self { object: object.clone(), code: reason.code(), reason: skip_reason(reason) }
    }
}

impl Lost {
    fn new(object: &ObjectRef, loss: &Loss) -> Self {
        let resource = stake::resource(loss.nature, loss.id.as_deref(), loss.size.as_deref());
        let message = match loss.nature {
            Nature::Disk => format!("the data on {resource} of {object}; a new disk starts empty"),
            Nature::LoadBalancer => format!("the {resource} of {object}; a new one has another address"),
            Nature::Resource if loss.id.is_none() => format!("whatever the finalizer of {object} cleaned up"),
            _ => format!("{resource} of {object}, with any data in it"),
        };
        Self { object: object.clone(), code: loss.nature.code(), id: loss.id.clone(), message }
    }
}
