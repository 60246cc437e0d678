//! Writes one release: its record, its stages in turn, and its prune.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::stream::{self, StreamExt, TryStreamExt};
use kube_unwind_plan::apply::{ApplyPlan, Ownership, Write};
use kube_unwind_plan::k8s::identity::{Name, ObjectRef, Uid};
use kube_unwind_plan::k8s::kinds::{CRD, NAMESPACE};
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::model::progress::Shown;
use kube_unwind_plan::model::request::{Prune, RecordEntry, Request};
use kube_unwind_plan::snapshot::Snapshot;
use kube_unwind_plan::store::record::{Head, Record, ReleaseState};

use super::put::{self, Written};
use super::request::Apply;
use super::wait;
use crate::client::IN_FLIGHT;
use crate::delete::{Deleter, tear_down};
use crate::error::Result;
use crate::event::{Change, Event, Report};
use crate::run::{Run, Subject};
use crate::state::backup::settings::Backup;
use crate::state::records;

/// The apply of one release, which may be a component.
pub struct ReleaseApply {
    pub plan: ApplyPlan,
    pub uses: BTreeSet<Name>,
    /// It is applied only as a component, so it is deleted with its last user.
    pub is_component: bool,
    pub digest: String,
    /// The objects that can be changed only by deleting them first.
    pub replaced: BTreeSet<ObjectRef>,
    /// What the user has seen of the prune.
    pub shown_prune: Shown,
}

/// The UID that each member has after its write.
type Uids = HashMap<ObjectRef, Uid>;

impl ReleaseApply {
    /// The write of the release's own namespace, if that is in the input.
    fn namespace_write(&self) -> Option<&Write> {
        let namespace = ObjectRef::cluster_scoped(NAMESPACE, &self.plan.release.namespace);
        self.plan.writes.iter().find(|write| *write.id() == namespace)
    }

    pub fn has_terminating_namespace(&self) -> bool {
        self.namespace_write().is_some_and(|write| matches!(write.ownership, Ownership::Terminating(_)))
    }

    /// Creates the release's own namespace ahead of the other members, because the lock and the record are kept in it.
    pub async fn create_namespace(&self, run: &Run<'_>, request: &Apply) -> Result<()> {
        if let Some(write) = self.namespace_write()
            && matches!(write.ownership, Ownership::Absent | Ownership::Terminating(_))
        {
            put::put(run, &self.plan.release, write, request).await?;
        }
        Ok(())
    }

    async fn write_record(
        &self,
        run: &Run<'_>,
        state: ReleaseState,
        uses: BTreeSet<Name>,
        entries: Vec<RecordEntry>,
    ) -> Result<()> {
        let head = Head { release: self.plan.release.clone(), state, uses, is_component: self.is_component };
        let record = Record { head, entries, digest: Some(self.digest.clone()) };
        records::write(run.api, &record.encode()).await
    }

    /// Everything that the release has, or is about to have, is recorded before any of it is written.
    pub async fn record_intent(&self, run: &Run<'_>) -> Result<()> {
        let mut entries: Vec<RecordEntry> = self.plan.writes.iter().filter_map(Write::entry).collect();
        entries.extend_from_slice(&self.plan.skipped_members);
        entries.extend_from_slice(&self.plan.prune.members);

        let uses = self.uses.union(&self.plan.prune.dropped).cloned().collect();
        self.write_record(run, ReleaseState::Applying, uses, entries).await
    }

    /// The prune runs after the writes, so it is planned on the cluster as they will leave it.
    pub fn assume_applied(&self, snapshot: &mut Snapshot) {
        for write in &self.plan.writes {
            if let Some(object) = write.as_applied(&self.plan.release) {
                snapshot.assume_applied(object);
            }
        }
    }

    /// The teardown of those of `writes` that have to be replaced. Returns `None` if there are none.
    pub fn replace_request(&self, request: &Apply, writes: &[Write]) -> Option<Request> {
        let replaced = writes.iter().filter(|write| self.replaced.contains(write.id()));
        let members: Vec<RecordEntry> = replaced.filter_map(Write::entry).collect();
        if members.is_empty() {
            return None;
        }

        let input = Arc::new(self.plan.prune.input.difference(&self.replaced).cloned().collect());
        let mut replace = prune_request(
            request,
            &Prune { release: self.plan.release.clone(), members, dropped: BTreeSet::new(), input },
        );
        replace.options.is_replacement = true;
        replace.options.include.clear();
        // What depends on a replaced object loses it only for a moment.
        replace.options.abandon = true;
        Some(replace)
    }

    pub fn replace_title(&self) -> String {
        format!("Replace in release {}", self.plan.release)
    }

    pub fn prune_title(&self) -> String {
        format!("Prune from release {}", self.plan.release)
    }

    pub fn announce(&self, run: &Run<'_>) {
        run.emit(Event::Applying { release: self.plan.release.to_string(), objects: self.plan.writes.len() });
    }

    pub async fn carry_out(&self, deleter: &Deleter<'_>, request: &Apply, report: &mut Report) -> Result<()> {
        let run = deleter.run;
        self.announce(run);

        let mut uids = Uids::new();
        // The chunks are collected, because the compiler cannot prove that a future which holds the closure is `Send`.
        let stages: Vec<&[Write]> = self.plan.writes.chunk_by(|a, b| a.item.stage == b.item.stage).collect();
        for stage in stages {
            self.write_stage(deleter, request, stage, &mut uids).await?;
        }
        report.applied += uids.len();

        let mut entries = self.applied_entries(&uids);
        let mut uses = self.uses.clone();
        let prune = self.remaining_prune(&uids);
        if !prune.is_empty() || !self.shown_prune.outstanding.is_empty() {
            run.api.expire_catalog();
            let subject = Subject { request: &prune_request(request, &prune), title: Some(self.prune_title()) };
            let pruned = tear_down(deleter, &subject, Some(self.shown_prune.clone())).await?;

            // What is not proven gone stays in the record for the next run.
            if !pruned.pending.is_empty() {
                entries.extend(prune.members);
                uses.extend(prune.dropped);
            }
            report.deleted += pruned.deleted;
            report.pending.extend(pruned.pending);
            report.unverified.extend(pruned.unverified);
            report.kept.extend(pruned.kept);
            report.outlives.extend(pruned.outlives);
        }

        self.write_record(run, ReleaseState::Applied, uses, entries).await
    }

    fn applied_entries(&self, uids: &Uids) -> Vec<RecordEntry> {
        let mut entries = self.plan.skipped_members.clone();
        for entry in self.plan.writes.iter().filter_map(Write::entry) {
            if let Some(uid) = uids.get(&entry.id) {
                entries.push(RecordEntry { uid: Some(uid.clone()), ..entry });
            }
        }
        entries
    }

    /// One object can be served under two groups. If it was just applied, it must not be pruned under its other name.
    fn remaining_prune(&self, uids: &Uids) -> Prune {
        let applied: HashSet<&Uid> = uids.values().collect();
        let mut prune = self.plan.prune.clone();
        prune.members.retain(|member| member.uid.as_ref().is_none_or(|uid| !applied.contains(uid)));
        prune
    }

    /// Writes the phases of a stage in turn, and then waits for the whole stage to be ready.
    async fn write_stage(
        &self,
        deleter: &Deleter<'_>,
        request: &Apply,
        stage: &[Write],
        uids: &mut Uids,
    ) -> Result<()> {
        let (run, rules) = (deleter.run, &request.rules);
        let mut awaited = Vec::new();
        let phases: Vec<&[Write]> = stage.chunk_by(|a, b| a.item.phase == b.item.phase).collect();
        for phase in phases {
            if let Some(replace) = self.replace_request(request, phase) {
                let subject = Subject { request: &replace, title: Some(self.replace_title()) };
                tear_down(deleter, &subject, None).await?;
            }

            let mut crds = Vec::new();
            for written in self.write_phase(run, request, phase).await? {
                if written.change == Change::Used {
                    continue;
                }

                let write = written.write;
                uids.insert(write.id().clone(), written.uid.clone());
                if write.id().is(CRD) {
                    crds.push(written.into_stored(&self.plan.release));
                } else if !request.no_wait && write.item.policy.wait_ready != Some(false) {
                    awaited.push(written.into_stored(&self.plan.release));
                }
            }

            // The next phase may have objects of these kinds.
            wait::until_ready(run, rules, crds).await?;
        }
        wait::until_ready(run, rules, awaited).await
    }

    async fn write_phase<'w>(&self, run: &Run<'_>, request: &Apply, phase: &'w [Write]) -> Result<Vec<Written<'w>>> {
        let mut writes = Vec::new();
        for write in phase {
            if matches!(write.ownership, Ownership::Borrowed) {
                run.emit(Event::Applied { object: write.id().clone(), uid: None, change: Change::Used });
            } else {
                writes.push(self.write_one(run, request, write));
            }
        }
        stream::iter(writes).buffer_unordered(IN_FLIGHT).try_collect().await
    }

    async fn write_one<'w>(&self, run: &Run<'_>, request: &Apply, write: &'w Write) -> Result<Written<'w>> {
        // The box keeps the futures that wait for their turn small.
        let written = Box::pin(put::put(run, &self.plan.release, write, request)).await?;

        let change = if self.replaced.contains(write.id()) { Change::Replaced } else { written.change };
        run.emit(Event::Applied { object: write.id().clone(), uid: Some(written.uid.to_string()), change });
        Ok(written)
    }
}

pub fn prune_request(request: &Apply, prune: &Prune) -> Request {
    let options = Options {
        include: request.include.clone(),
        keep: request.keep.clone(),
        abandon: request.abandon,
        hold_volumes: request.hold_volumes,
        destroy_data: request.destroy_data,
        needs_whole_backup: request.backup.as_ref().is_some_and(Backup::is_asked_for),
        protect_data: request.protect_data,
        rules: request.rules.clone(),
        ..Options::default()
    };
    Request { prune: Some(prune.clone()), options, ..Request::default() }
}
