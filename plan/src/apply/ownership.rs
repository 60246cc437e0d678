//! Whether a release may write each object of its input.

use std::collections::{BTreeMap, HashSet};

use super::{Choices, Item, Write};
use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{NAMESPACE, SERVICE_ACCOUNT};
use crate::k8s::object::{LiveObject, Object};
use crate::model::marks::Holder;
use crate::model::refusal::{Refusal, RefusalCause, Resolution};
use crate::model::release::{ReleaseId, marked_by};
use crate::snapshot::view::View;
use crate::store::record;

/// How an object in the input relates to what is in the cluster.
#[derive(Clone, Debug)]
pub enum Ownership {
    Absent,
    /// It is created again once it is gone, whoever had it.
    Terminating(LiveObject),
    Ours(LiveObject),
    /// Both the manifest and the live object are marked as shared.
    Joining(LiveObject),
    /// With the releases that lose it.
    Adopting(LiveObject, Vec<ReleaseId>),
    /// An existing namespace is used as it is, and does not become a member.
    Borrowed,
}

pub(super) struct Decided {
    /// One for each item, in the same order.
    pub writes: Vec<Write>,
    pub refusals: Vec<Refusal>,
}

/// `live` has an entry for each item. `recorded` has the UIDs in the release's record.
pub(super) fn decide(
    view: &View,
    release: &ReleaseId,
    items: &[Item],
    live: &[Option<LiveObject>],
    recorded: &HashSet<&Uid>,
    choices: &Choices,
) -> Decided {
    let mut decider =
        Decider { view, release, recorded, choices, not_ours: BTreeMap::new(), must_remain_shared: Vec::new() };

    let mut writes = Vec::new();
    for (item, live) in items.iter().zip(live) {
        let ownership = match live {
            None => Ownership::Absent,
            Some(live) if live.terminating => Ownership::Terminating(live.clone()),
            Some(live) => decider.decide_existing(item, live),
        };
        writes.push(Write { item: item.clone(), ownership, joins: None });
    }
    Decided { writes, refusals: decider.into_refusals() }
}

struct Decider<'a> {
    view: &'a View<'a>,
    release: &'a ReleaseId,
    recorded: &'a HashSet<&'a Uid>,
    choices: &'a Choices,
    /// The existing objects that the release may not write, by their holders.
    not_ours: BTreeMap<Vec<Holder>, Vec<ObjectRef>>,
    /// Members that other releases hold too, and that the input no longer marks as shared.
    must_remain_shared: Vec<ObjectRef>,
}

impl Decider<'_> {
    fn decide_existing(&mut self, item: &Item, live: &LiveObject) -> Ownership {
        let releases = self.other_releases(live);
        let installations = installers::later_marks_on(live);

        let is_only_in_our_record = self.recorded.contains(&live.uid) && releases.is_empty();
        if installations.is_empty() && (self.release.has_applied(live) || is_only_in_our_record) {
            if !releases.is_empty() && !item.policy.is_shared() {
                self.must_remain_shared.push(item.id.clone());
            }
            return Ownership::Ours(live.clone());
        }

        if item.policy.is_shared() && is_shared(live) && (installations.is_empty() || self.choices.adopt) {
            return Ownership::Joining(live.clone());
        }
        if self.choices.adopt {
            let losers = marked_by(live).filter(|marked| marked != self.release).collect();
            return Ownership::Adopting(live.clone(), losers);
        }

        if !item.id.is(NAMESPACE) {
            let mut holders: Vec<Holder> = releases.into_iter().map(Holder::Release).collect();
            holders.extend(installations.into_iter().map(Holder::Installation));
            self.not_ours.entry(holders).or_default().push(item.id.clone());
        }
        Ownership::Borrowed
    }

    fn other_releases(&self, live: &Object) -> Vec<ReleaseId> {
        // Looking up holders costs reads, which an object with only our own mark does not need.
        if marked_by(live).all(|marked| marked == *self.release) {
            return Vec::new();
        }

        let mut holders = record::holders(self.view, live);
        holders.retain(|holder| holder != self.release);
        holders
    }

    fn into_refusals(self) -> Vec<Refusal> {
        let mut refusals = Vec::new();
        for (holders, objects) in self.not_ours {
            refusals.push(Refusal {
                cause: RefusalCause::AlreadyExists { release: self.release.clone(), holders },
                objects,
                resolutions: vec![Resolution::LeaveOutOfManifests, Resolution::MarkShared, Resolution::Adopt],
            });
        }

        if !self.must_remain_shared.is_empty() {
            refusals.push(Refusal {
                cause: RefusalCause::MustRemainShared,
                objects: self.must_remain_shared,
                resolutions: vec![Resolution::MarkShared, Resolution::WaitForOtherHolders],
            });
        }
        refusals
    }
}

pub(super) fn is_shared(object: &Object) -> bool {
    installers::policy_of(&object.labels, &object.annotations).is_shared()
}

/// What becomes of an object that appeared between the plan and its own write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Latecomer {
    Applied,
    Adopted,
    Borrowed,
    Refused,
}

impl Write {
    pub fn latecomer(&self, release: &ReleaseId, live: &Object, adopt: bool) -> Latecomer {
        if release.has_applied(live) || (self.item.policy.is_shared() && is_shared(live)) {
            Latecomer::Applied
        } else if adopt {
            Latecomer::Adopted
        } else if live.is(NAMESPACE) {
            Latecomer::Borrowed
        } else if is_made_by_control_plane(live) && live.owners.is_empty() {
            Latecomer::Applied
        } else {
            Latecomer::Refused
        }
    }
}

/// The control plane creates objects for each new namespace and Service, and manifests may declare those objects too.
fn is_made_by_control_plane(object: &Object) -> bool {
    if object.managers.is_empty() {
        return object.is(SERVICE_ACCOUNT) && &*object.id.name == "default";
    }
    object.managers.iter().all(|manager| matches!(&**manager, "kube-controller-manager" | "kube-apiserver"))
}
