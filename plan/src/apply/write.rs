//! One object to apply: whether its release may write it, and the marks that make it a member.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};

use super::input::Item;
use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{IRREPLACEABLE, NAMESPACE, SERVICE_ACCOUNT};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::external::ExternalKey;
use crate::model::marks::{Holder, InstallationRef};
use crate::model::options::Pattern;
use crate::model::refusal::{Irreplaceable, Refusal, RefusalCause, Resolution};
use crate::model::release::{ADOPTED_FROM, HOLDER_PREFIX, RELEASE_MARK, ReleaseId, marked_by};
use crate::model::request::RecordEntry;
use crate::model::rules::Rules;
use crate::snapshot::view::View;
use crate::store::record;
use crate::util::json::combine;

#[derive(Clone, Debug)]
pub struct Write {
    pub item: Item,
    pub ownership: Ownership,
    /// An external resource that others hold, or held a moment ago, and that the object holds after this write.
    pub joins: Option<ExternalKey>,
}

impl Write {
    /// The existing object that this write changes.
    pub fn live(&self) -> Option<&LiveObject> {
        match &self.ownership {
            Ownership::Ours(live) | Ownership::Joining(live) | Ownership::Adopting(live, _) => Some(live),
            Ownership::Absent | Ownership::Terminating(_) | Ownership::Borrowed => None,
        }
    }

    pub fn id(&self) -> &ObjectRef {
        &self.item.id
    }

    /// Until it is applied, an object that is being adopted or joined is not ours to delete, so its UID is left out.
    pub fn entry(&self) -> Option<RecordEntry> {
        let uid = match &self.ownership {
            Ownership::Borrowed => return None,
            Ownership::Ours(live) => Some(live.uid.clone()),
            Ownership::Absent | Ownership::Terminating(_) | Ownership::Joining(_) | Ownership::Adopting(..) => None,
        };
        Some(RecordEntry { id: self.item.id.clone(), uid, policy: self.item.policy.clone() })
    }

    /// The manifest with the release's marks, and with no mark that was exported along with it.
    pub fn body(&self, release: &ReleaseId) -> Value {
        let mut body = self.item.body();
        if let Some(Value::Object(annotations)) = body.pointer_mut("/metadata/annotations") {
            annotations.retain(|key, _| key != RELEASE_MARK && key != ADOPTED_FROM && !key.starts_with(HOLDER_PREFIX));
        }

        let key = if self.item.policy.is_shared() { release.holder_key() } else { RELEASE_MARK.to_owned() };
        combine(&mut body, &json!({"metadata": {"annotations": {key: release.mark()}}}));

        let adopted_from = self.adopted_from();
        if !adopted_from.is_empty() {
            body["metadata"]["annotations"][ADOPTED_FROM] = adopted_from.join(",").into();
        }
        body
    }

    /// The sorted keys of the other installers' marks that are in the manifest or on the live object.
    fn adopted_from(&self) -> Vec<String> {
        let manifest = &self.item.manifest;
        let mut marks = installers::marks_in(&manifest.labels, &manifest.annotations);
        if let Some(live) = self.live() {
            marks.extend(installers::marks_on(live));
        }

        let keys: BTreeSet<String> = marks.iter().map(InstallationRef::key).collect();
        keys.into_iter().collect()
    }

    /// Whether another field manager could object to the apply.
    pub fn may_conflict(&self, release: &ReleaseId) -> bool {
        let (Ownership::Ours(live) | Ownership::Joining(live)) = &self.ownership else {
            return false;
        };
        let our_manager = release.manager();
        !live.terminating && live.managers.iter().any(|manager| **manager != *our_manager)
    }

    /// Why the object may not be deleted in order to create it again. Returns `None` if it may.
    pub fn irreplaceable(&self, release: &ReleaseId) -> Option<Irreplaceable> {
        let Ownership::Ours(live) = &self.ownership else {
            return Some(Irreplaceable::NotOursYet);
        };
        if IRREPLACEABLE.contains(&live.id.kind.parts()) {
            return Some(Irreplaceable::HoldsData);
        }

        let policy = installers::policy_of(&live.labels, &live.annotations).over(&self.item.policy);
        if policy.keep_marker().is_some() {
            return Some(Irreplaceable::Kept);
        }
        if marked_by(live).any(|holder| holder != *release) {
            return Some(Irreplaceable::Shared);
        }
        None
    }

    /// The object as it will be once applied, for planning the prune that follows. Returns `None` if it is not applied,
    /// or if its manifest is malformed, which the API server will report.
    pub fn as_applied(&self, release: &ReleaseId) -> Option<Object> {
        if matches!(self.ownership, Ownership::Borrowed) {
            return None;
        }

        let id = self.id();
        let uid = match self.live() {
            Some(live) => live.uid.0.to_string(),
            None => format!("foreseen {}/{}/{}/{}", id.kind.group, id.kind.kind, id.ns(), id.name),
        };
        let mut body = self.body(release);
        combine(&mut body, &json!({"metadata": {"uid": uid, "managedFields": [{"manager": release.manager()}]}}));

        if let Some(live) = self.live()
            && !live.finalizers.is_empty()
        {
            body["metadata"]["finalizers"] = json!(live.finalizers);
        }
        Object::from_value(&body, Depth::for_planning(&id.kind)).ok()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub adopt: bool,
    pub protect_data: bool,
    pub hold_volumes: bool,
    pub keep: Vec<Pattern>,
    pub rules: Rules,
}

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
