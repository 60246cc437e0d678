//! Writes one release: its record, its stages in turn, and its prune.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::stream::{self, StreamExt, TryStreamExt};
use kube_unwind_plan::apply::{ApplyPlan, Ownership, Write};
use kube_unwind_plan::k8s::identity::{Name, ObjectRef, Uid};
use kube_unwind_plan::k8s::kinds::{CRD, NAMESPACE};
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::snapshot::Snapshot;
use kube_unwind_plan::store::record::{Head, Record, RecordEntry, ReleaseState};
use kube_unwind_plan::teardown::{Prune, Request};

use super::Apply;
use super::put::{self, Written};
use crate::client::IN_FLIGHT;
use crate::delete::tear_down;
use crate::error::{Result, RunError};
use crate::public::event::{Change, Event, Report};
use crate::run::Run;
use crate::state::lease::Locks;
use crate::state::records;

pub struct Job {
    pub plan: ApplyPlan,
    pub uses: BTreeSet<Name>,
    pub goes_with_users: bool,
    pub digest: String,
    /// What can be changed only by deleting it first.
    pub replaced: BTreeSet<ObjectRef>,
}

impl Job {
    /// Creates the release's own namespace, which its lock and record need. Tells whether an old one was waited out.
    pub async fn make_home(&self, run: &Run<'_>, request: &Apply) -> Result<bool> {
        let home = ObjectRef::new(NAMESPACE, "", &self.plan.release.namespace);
        let is_due = |write: &&Write| {
            *write.id() == home && matches!(write.ownership, Ownership::Absent | Ownership::Terminating(_))
        };
        let Some(write) = self.plan.writes.iter().find(is_due) else { return Ok(false) };
        put::put(run, &self.plan.release, write, request).await?;
        Ok(matches!(write.ownership, Ownership::Terminating(_)))
    }

    async fn record(
        &self,
        run: &Run<'_>,
        state: ReleaseState,
        uses: BTreeSet<Name>,
        entries: Vec<RecordEntry>,
    ) -> Result<()> {
        let head = Head { release: self.plan.release.clone(), state, uses, component: self.goes_with_users };
        records::write(run.api, &Record { head, entries, digest: Some(self.digest.clone()) }.encode()).await
    }

    /// Everything that the release has or is about to have is on record before any of it is written.
    pub async fn record_intent(&self, run: &Run<'_>) -> Result<()> {
        let entries = self.plan.writes.iter().filter_map(Write::entry).chain(self.plan.prune.members.iter().cloned());
        self.record(run, ReleaseState::Applying, &self.uses | &self.plan.prune.dropped, entries.collect()).await
    }

    /// The prune runs after the apply, so it is planned on the cluster as that will leave it.
    pub fn assume_applied(&self, snapshot: &mut Snapshot) {
        self.plan
            .writes
            .iter()
            .filter_map(|write| write.as_applied(&self.plan.release))
            .for_each(|object| snapshot.assume_applied(object));
    }

    pub fn prune_request(&self, request: &Apply, prune: Prune) -> Request {
        let (include, keep, rules) = (request.include.clone(), request.keep.clone(), request.rules.clone());
        Request {
            targets: Vec::new(),
            prune: Some(prune),
            options: Options { include, keep, abandon: request.abandon, rules, ..Options::default() },
        }
    }

    /// What depends on a replaced object loses it only for a moment.
    pub fn replace_request(&self, request: &Apply, writes: &[Write]) -> Option<Request> {
        let members: Vec<_> =
            writes.iter().filter(|write| self.replaced.contains(write.id())).filter_map(Write::entry).collect();
        let prune = Prune { release: self.plan.release.clone(), members, dropped: BTreeSet::new() };
        let options =
            Options { abandon: true, is_replacement: true, rules: request.rules.clone(), ..Options::default() };
        (!prune.members.is_empty()).then(|| Request { targets: Vec::new(), prune: Some(prune), options })
    }

    pub fn title(&self, verb: &str) -> Option<String> {
        Some(format!("{verb} release {}", self.plan.release))
    }

    pub async fn carry_out(&self, run: &Run<'_>, locks: &Locks, request: &Apply, report: &mut Report) -> Result<()> {
        run.emit(Event::Applying { release: self.plan.release.to_string(), objects: self.plan.writes.len() });
        let mut uids: HashMap<&ObjectRef, Uid> = HashMap::new();
        for stage in self.plan.writes.chunk_by(|a, b| a.item.stage == b.item.stage).collect::<Vec<_>>() {
            let mut unready = Vec::new();
            for phase in stage.chunk_by(|a, b| a.item.phase == b.item.phase).collect::<Vec<_>>() {
                if let Some(replace) = self.replace_request(request, phase) {
                    tear_down(run, locks, replace, self.title("Replace in")).await?;
                }
                let mut definitions = Vec::new();
                for written in self
                    .write_all(run, request, phase)
                    .await?
                    .into_iter()
                    .filter(|written| written.change != Change::Used)
                {
                    uids.insert(written.write.id(), written.uid.clone());
                    let is_awaited = !request.no_wait && written.write.item.policy.wait_ready != Some(false);
                    match written.write.id().is(CRD) {
                        true => definitions.push(written),
                        false => unready.extend((is_awaited && written.is_unready()).then_some(written)),
                    }
                }
                put::await_readiness(run, definitions).await?;
            }
            put::await_readiness(run, unready).await?;
        }
        report.applied += uids.len();
        let applied: HashSet<_> = uids.values().collect();
        let mut prune = self.plan.prune.clone();
        prune.members.retain(|member| member.uid.as_ref().is_none_or(|uid| !applied.contains(uid)));
        let mut entries: Vec<_> = self
            .plan
            .writes
            .iter()
            .filter_map(Write::entry)
            .filter_map(|entry| Some(RecordEntry { uid: Some(uids.get(&entry.id)?.clone()), ..entry }))
            .collect();
        let mut uses = self.uses.clone();
        if !prune.members.is_empty() || !prune.dropped.is_empty() {
            run.api.expire_catalog();
            let pruned =
                tear_down(run, locks, self.prune_request(request, prune.clone()), self.title("Prune from")).await?;
            // What is not proven gone stays on record for the next run.
            if !pruned.pending.is_empty() {
                entries.extend(prune.members);
                uses.extend(prune.dropped);
            }
            report.deleted += pruned.deleted;
            report.pending.extend(pruned.pending);
        }
        self.record(run, ReleaseState::Applied, uses, entries).await
    }

    async fn write_all<'w>(
        &'w self,
        run: &'w Run<'_>,
        request: &Apply,
        phase: &'w [Write],
    ) -> Result<Vec<Written<'w>>> {
        let mut puts = Vec::new();
        for write in phase {
            if matches!(write.ownership, Ownership::Borrowed) {
                run.emit(Event::Applied { object: write.id().clone(), change: Change::Used });
                continue;
            }
            puts.push(async move {
                let written = Box::pin(put::put(run, &self.plan.release, write, request)).await?;
                let change = if self.replaced.contains(write.id()) { Change::Replaced } else { written.change };
                run.emit(Event::Applied { object: write.id().clone(), change });
                Ok::<_, RunError>(written)
            });
        }
        stream::iter(puts).buffer_unordered(IN_FLIGHT).try_collect().await
    }
}
