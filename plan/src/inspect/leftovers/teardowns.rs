//! What unwind itself has left. A journal is judged by its locks, and by the UIDs of its targets.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{Cause, Suspect};
use super::search::Search;
use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid, Within};
use crate::k8s::kinds::{LEASE, NAMESPACE, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::PvPhase;
use crate::model::hold;
use crate::model::inventory::MemberRole;
use crate::model::progress::Journal;
use crate::model::release::{MANAGER, ReleaseId, marked_by};
use crate::model::target::{Source, Target};
use crate::snapshot::best_effort::Check;
use crate::store::journal;
use crate::store::record::{self, Head, ReleaseState};
use crate::store::secrets::RecordKind;

pub(super) struct Teardowns<'s> {
    search: &'s Search<'s>,
    running: Vec<Journal>,
    stopped: BTreeMap<ObjectRef, Journal>,
}

impl<'s> Teardowns<'s> {
    pub fn read(search: &'s Search<'s>) -> Self {
        let selector = RecordKind::Teardown.selector();
        let mut heads = search.view.best_effort(Check::Journals).select(SECRET, search.within, &selector, Depth::Full);
        // The journal of a namespace's teardown is not in that namespace.
        if search.within.namespace().is_some_and(|namespace| namespace != "default") {
            let default = Within::Namespace("default");
            heads.extend(search.view.best_effort(Check::Hint).select(SECRET, default, &selector, Depth::Full));
        }

        let mut found = Self { search, running: Vec::new(), stopped: BTreeMap::new() };
        for head in heads.iter().filter(|head| head.depth() == Depth::Full) {
            let Some(journal) = search.known(journal::decode(search.view, head)) else { continue };
            if locks_of(search, &head.id, &journal).iter().any(|lock| found.may_be_held(lock)) {
                found.running.push(journal);
            } else {
                found.stopped.insert(head.id.clone(), journal);
            }
        }
        found
    }

    pub fn suspect(&self, object: &LiveObject) -> Option<Suspect> {
        if hold::is_held(object) && object.as_pv().is_none_or(|volume| volume.status.phase != PvPhase::Bound) {
            return Some(Suspect {
                footprint: self.search.graph.stands_for(object),
                ..Suspect::new(object, Cause::HeldVolume, None)
            });
        }
        let cause = if object.is(SECRET) { self.unfinished(object) } else { self.suspended(object) };
        Some(Suspect::new(object, cause?, None))
    }

    fn suspended(&self, object: &LiveObject) -> Option<Cause> {
        if !object.is_managed_by(MANAGER) || installers::of_object(object).is_none() || !self.running.is_empty() {
            return None;
        }
        let whole = self.search.view.best_effort(Check::Installers).get(&object.id, Depth::Full)?;
        Some(Cause::Suspended { patch: installers::undo_our_suspension(&whole)?.to_string() })
    }

    /// Halfway through a teardown, much looks left over.
    pub fn is_being_deleted(&self, object: &Object) -> bool {
        if self.running.is_empty() {
            return false;
        }
        let namespace = ObjectRef::cluster_scoped(NAMESPACE, object.id.ns());
        let namespace = self.search.view.best_effort(Check::Hint).get(&namespace, Depth::Metadata);
        let has = |uid: &Uid| {
            self.running.iter().any(|journal| journal.lineage.contains_key(uid) || journal.pins.contains_key(uid))
        };
        has(&object.uid) || namespace.is_some_and(|namespace| has(&namespace.uid))
    }

    /// The evidence against a journal, or against the record of a release that was being deleted.
    fn unfinished(&self, secret: &Object) -> Option<Cause> {
        let sources: Vec<Source> = if let Some(head) = Head::of(secret) {
            if head.state != ReleaseState::Deleting || self.may_be_held(&record::lock_of(&head.release)) {
                return None;
            }
            vec![Source::Release(head.release)]
        } else {
            let journal = self.stopped.get(&secret.id)?;
            if self.running.iter().any(|running| continues(running, journal)) {
                return None;
            }
            for source in journal.targets.values() {
                if is_replaced(self.search, journal, source)? {
                    return Some(Cause::StaleJournal);
                }
            }
            journal.targets.values().cloned().collect()
        };

        let targets: Option<Vec<Target>> = sources.iter().map(Source::to_target).collect();
        let targets = targets.unwrap_or_default().iter().map(ToString::to_string).collect();
        Some(Cause::UnfinishedTeardown { namespace: secret.id.ns().into(), targets })
    }

    fn may_be_held(&self, lock: &ObjectRef) -> bool {
        let lease = match self.search.view.get(lock, Depth::Full) {
            Ok(lease) => lease,
            Err(failure) => {
                self.search.view.best_effort(Check::Journals).note(&LEASE.into(), failure);
                return true;
            }
        };
        lease.is_some_and(|lease| !self.search.has_expired(&lease))
    }
}

/// A run that locks releases does not lock its journal. Those are its targets, and the holders of its objects.
fn locks_of(search: &Search, head: &ObjectRef, journal: &Journal) -> Vec<ObjectRef> {
    let mut releases: BTreeSet<ReleaseId> = BTreeSet::new();
    let inventories = journal.inventories.iter().map(|inventory| &inventory.source);
    releases.extend(journal.targets.values().chain(inventories).filter_map(Source::release).cloned());

    let uids = uids_in(journal);
    for object in search.view.seen().filter(|object| uids.contains(&object.uid)) {
        releases.extend(marked_by(object));
    }
    releases.iter().map(record::lock_of).chain([journal::lock_of(head)]).collect()
}

/// A run with more targets takes over the journals of earlier runs, and removes them at its end.
fn continues(running: &Journal, earlier: &Journal) -> bool {
    !earlier.targets.is_empty() && earlier.targets.keys().all(|key| running.targets.contains_key(key))
}

fn uids_in(journal: &Journal) -> BTreeSet<&Uid> {
    let mut uids: BTreeSet<&Uid> = journal.lineage.keys().chain(journal.pins.keys()).collect();
    for inventory in &journal.inventories {
        uids.extend(&inventory.installer_object);
        uids.extend(inventory.members.iter().filter_map(|member| member.uid.as_ref()));
    }
    uids
}

/// Whether the target's name now means something that the teardown never saw. `None` means that it cannot be read.
fn is_replaced(search: &Search, journal: &Journal, source: &Source) -> Option<bool> {
    if let Source::Release(release) = source {
        let head = search.known(search.view.require(&record::head_of(release), Depth::Metadata).map_err(Into::into))?;
        return Some(head.and_then(|head| Head::of(&head)).is_some_and(|head| head.state != ReleaseState::Deleting));
    }
    let Some(live) = search.known(installers::read(search.view, source))? else { return Some(false) };

    // Members come and go while an installation stays the same. Its records do not.
    let stands_for_it = |role| {
        matches!(source, Source::Object(_)) || matches!(role, MemberRole::Record | MemberRole::InstallerComponent)
    };
    let records = live.members.iter().filter(|member| stands_for_it(member.role));
    let known = uids_in(journal);
    Some(records.filter_map(|record| record.uid.as_ref()).chain(&live.installer_object).any(|uid| !known.contains(uid)))
}
