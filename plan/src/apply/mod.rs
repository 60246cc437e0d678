//! Plans an apply: what to write, in which order, what is somebody else's, and what the release no longer has.

mod components;
mod input;
mod ownership;

use std::collections::{BTreeSet, HashSet};

pub use components::{Component, Use, resolve_components};
pub use input::{ApplyPhase, Item, digest_of, prepare};
pub use ownership::Latecomer;
use serde_json::{Value, json};

use crate::external::{ExternalKey, Rules};
use crate::k8s::identity::{Name, ObjectRef, ReleaseId};
use crate::k8s::kinds::IRREPLACEABLE;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::policy::{Keep, Policy};
use crate::model::refusal::Refusal;
use crate::snapshot::view::View;
use crate::store::record::{self, ADOPTED_FROM, RELEASE_MARK, Record, RecordEntry};
use crate::teardown::Prune;
use crate::util::json::combine;

/// How an object in the input relates to what is in the cluster.
#[derive(Clone, Debug)]
pub enum Ownership {
    Absent,
    /// It will be waited out and made anew, whoever had it.
    Terminating(LiveObject),
    Ours(LiveObject),
    /// Shared on both sides.
    Joining(LiveObject),
    /// With the releases that lose it.
    Adopting(LiveObject, Vec<ReleaseId>),
    /// An existing namespace is used as it is, and is no member.
    Borrowed,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub item: Item,
    pub ownership: Ownership,
    /// A backend that others hold, or held a moment ago, and that this write makes the object a holder of.
    pub joins: Option<ExternalKey>,
}

#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub adopt: bool,
    pub rules: Rules,
}

#[derive(Debug)]
pub struct ApplyPlan {
    pub release: ReleaseId,
    pub writes: Vec<Write>,

    pub prune: Prune,
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<String>,
}

pub fn plan(
    view: &View,
    release: &ReleaseId,
    items: &[Item],
    uses: &BTreeSet<Name>,
    choices: &Choices,
) -> Result<ApplyPlan> {
    let previous = Record::read(view, release);
    let live: Vec<_> = items.iter().map(|item| item.live(view)).collect();
    view.settle()?;
    let (previous, live) = (previous?, live.into_iter().collect::<Result<Vec<_>>>()?);
    let entries = previous.iter().flat_map(|record| &record.entries);
    let recorded_uids: HashSet<_> = entries.clone().filter_map(|entry| entry.uid.as_ref()).collect();
    let (mut writes, mut refusals) = ownership::decide(view, release, items, &live, &recorded_uids, choices.adopt);
    let mut warnings = Vec::new();
    ownership::backends(view, release, &mut writes, &choices.rules, &mut refusals, &mut warnings);
    let wanted: HashSet<_> = items.iter().map(|item| &item.id).collect();
    // One object can be served under two groups, so a UID that stays is never pruned under its old name.
    let wanted_uids: HashSet<_> = live.iter().flatten().map(|object| &object.uid).collect();
    let is_dropped = |entry: &&RecordEntry| {
        !wanted.contains(&entry.id) && entry.uid.as_ref().is_none_or(|uid| !wanted_uids.contains(uid))
    };
    let dropped = previous.iter().flat_map(|record| record.head.uses.difference(uses)).cloned().collect();
    let prune = Prune { release: release.clone(), members: entries.filter(is_dropped).cloned().collect(), dropped };
    Ok(ApplyPlan { release: release.clone(), writes, prune, refusals, warnings })
}

impl Write {
    pub fn live(&self) -> Option<&LiveObject> {
        match &self.ownership {
            Ownership::Ours(live) | Ownership::Joining(live) | Ownership::Adopting(live, _) => Some(live),
            Ownership::Absent | Ownership::Terminating(_) | Ownership::Borrowed => None,
        }
    }

    pub fn id(&self) -> &ObjectRef {
        &self.item.id
    }

    /// Until the apply lands, an object that is being adopted or joined is not ours to delete, so its UID is left out.
    pub fn entry(&self) -> Option<RecordEntry> {
        let uid = match &self.ownership {
            Ownership::Borrowed => return None,
            Ownership::Ours(live) => Some(live.uid.clone()),
            _ => None,
        };
        Some(RecordEntry { id: self.item.id.clone(), uid, policy: self.item.policy.clone() })
    }

    /// The manifest with the release's marks, and with no mark that was exported along with it.
    pub fn body(&self, release: &ReleaseId) -> Value {
        let mut body = self.item.body();
        if let Some(annotations) = body.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
            annotations
                .retain(|key, _| key != RELEASE_MARK && key != ADOPTED_FROM && !key.starts_with(record::HOLDER_PREFIX));
        }
        let key = if self.item.policy.is_shared() { record::holder_key(release) } else { RELEASE_MARK.to_owned() };
        combine(&mut body, &json!({"metadata": {"annotations": {key: release.to_string()}}}));
        let live = self.live().into_iter().flat_map(|live| crate::installers::marks::claimants_of(live));
        let earlier: BTreeSet<_> =
            live.chain(self.item.manifest.claimants.iter().cloned()).map(|claimant| claimant.to_string()).collect();
        if !earlier.is_empty() {
            body["metadata"]["annotations"][ADOPTED_FROM] = earlier.into_iter().collect::<Vec<_>>().join(",").into();
        }
        body
    }

    /// Whether another field manager could object to the apply.
    pub fn may_conflict(&self, release: &ReleaseId) -> bool {
        let contested = |live: &LiveObject| {
            !live.terminating && live.managers.iter().any(|manager| **manager != *release.manager())
        };
        matches!(&self.ownership, Ownership::Ours(live) | Ownership::Joining(live) if contested(live))
    }

    /// Why `--replace` may not delete it.
    pub fn irreplaceable(&self, release: &ReleaseId) -> Option<&'static str> {
        let Ownership::Ours(live) = &self.ownership else { return Some("it does not belong to this release yet") };
        let policy = Policy::read(&live.labels, &live.annotations).0.over(&self.item.policy);
        match live.id.kind.parts() {
            kind if IRREPLACEABLE.contains(&kind) => Some("what it holds would be lost"),
            _ if matches!(policy.keep, Some(Keep::Marked(_))) => Some("it is marked to be kept"),
            _ => record::marked_by(live).any(|holder| holder != *release).then_some("other releases hold it"),
        }
    }

    /// The object as it will be once applied, for planning the prune that follows.
    pub fn as_applied(&self, release: &ReleaseId) -> Option<Object> {
        let mut body = self.body(release);
        let uid = self
            .live()
            .map_or_else(|| format!("foreseen {} {}", self.id().kind.group, self.id()), |live| live.uid.0.to_string());
        let finalizers = self.live().map(|live| &live.finalizers);
        combine(&mut body, &json!({"metadata": {"uid": uid, "managedFields": [{"manager": release.manager()}]}}));
        if finalizers.is_some_and(|finalizers| !finalizers.is_empty()) {
            body["metadata"]["finalizers"] = json!(finalizers);
        }
        Object::from_value(&body, Depth::for_planning(&self.id().kind)).ok().filter(|_| self.entry().is_some())
    }
}
