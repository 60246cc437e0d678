//! Reads that a plan can do without. Each names the check that it is for, and a failure is recorded against that check.

use std::cell::RefMut;
use std::collections::BTreeSet;

use super::read::Failure;
use super::view::View;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Within};
use crate::k8s::object::{Depth, LiveObject};

/// Something that a plan looks into, and can be made without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Check {
    /// Which workloads act on a kind, and what those workloads need.
    Controllers,
    /// Which admission webhooks and APIServices call a Service.
    Webhooks,
    /// Which custom resources would lose their controller.
    CustomResources,
    /// Which PersistentVolumes are behind a PVC, or would lose their driver.
    Volumes,
    /// Which PVCs a StatefulSet made, and which workloads use a PVC.
    Pvcs,
    /// Which workloads outside the plan use something in it.
    Users,
    /// Which installers would put a deleted object back, or hold it too.
    Installers,
    /// Which other objects share an external resource.
    ExternalResources,
    /// Which objects belong to a deleted one without being listed anywhere.
    Descendants,
    /// The list of every kind, which finds descendants and the contents of namespaces.
    Search,
    /// The fields of an object that the ordering rules read.
    Order,
    /// Whether an installation has members outside the namespaces that it is known to use.
    Members,
    /// What an option promises to keep, to protect or to save.
    Promises,
    /// Whether an earlier run has left a journal.
    Journals,
    /// Not a check: the read only improves a message, or saves a later round trip.
    Hint,
}

impl Check {
    pub fn code(self) -> &'static str {
        match self {
            Self::Controllers => "controllers",
            Self::Webhooks => "webhooks",
            Self::CustomResources => "custom-resources",
            Self::Volumes => "volumes",
            Self::Pvcs => "pvcs",
            Self::Users => "users",
            Self::Installers => "installers",
            Self::ExternalResources => "external-resources",
            Self::Descendants => "descendants",
            Self::Search => "search",
            Self::Order => "order",
            Self::Members => "members",
            Self::Promises => "promises",
            Self::Journals => "journals",
            Self::Hint => "hint",
        }
    }
}

/// The reads that failed for one check.
#[derive(Clone, Debug, PartialEq)]
pub struct SkippedCheck {
    pub check: Check,
    pub kinds: BTreeSet<GroupKind>,
    /// API groups that are down, so that not even their kinds are known.
    pub groups: BTreeSet<Name>,
    /// The first of the failures. One that may pass is preferred to a missing permission.
    pub failure: Failure,
}

impl SkippedCheck {
    pub fn concerns(&self, kind: &GroupKind) -> bool {
        self.kinds.contains(kind) || self.groups.contains(&kind.group)
    }
}

/// Like [`View`], except that a failed read is recorded and answered as if nothing was there.
#[derive(Clone, Copy)]
pub struct BestEffort<'v> {
    pub(super) view: &'v View<'v>,
    pub(super) check: Check,
}

impl BestEffort<'_> {
    pub fn get(self, id: &ObjectRef, depth: Depth) -> Option<LiveObject> {
        self.or_nothing(&id.kind, self.view.get(id, depth))
    }

    pub fn list(self, kind: impl Into<GroupKind>, within: Within, depth: Depth) -> Vec<LiveObject> {
        self.select(kind, within, "", depth)
    }

    pub fn select(self, kind: impl Into<GroupKind>, within: Within, labels: &str, depth: Depth) -> Vec<LiveObject> {
        let kind = kind.into();
        self.or_nothing(&kind, self.view.select(kind.clone(), within, labels, depth))
    }

    pub fn list_if_served(self, kind: impl Into<GroupKind>, within: Within, depth: Depth) -> Vec<LiveObject> {
        let kind = kind.into();
        self.or_nothing(&kind, self.view.list_if_served(kind.clone(), within, depth))
    }

    /// A failed read gives `false`.
    pub fn is_absent(self, id: &ObjectRef) -> bool {
        self.or_nothing(&id.kind, self.view.get(id, Depth::Metadata).map(|found| found.is_none()))
    }

    /// Returns whether the kind could be listed.
    pub(crate) fn search(self, kind: &GroupKind, within: Within) -> bool {
        !self.view.catalog().serves(kind) || self.or_nothing(kind, self.view.search(kind, within).map(|()| true))
    }

    /// Lists a kind in the whole cluster. If that fails, it lists in those of the given namespaces that can be read.
    pub fn list_visible(self, kind: impl Into<GroupKind>, fallback: &BTreeSet<Name>, depth: Depth) -> Vec<LiveObject> {
        let kind = kind.into();
        let failure = match self.view.list_if_served(kind.clone(), Within::Cluster, depth) {
            Ok(objects) => return objects,
            Err(failure) => failure,
        };
        self.note(&kind, failure);
        fallback.iter().flat_map(|namespace| self.list(kind.clone(), Within::Namespace(namespace), depth)).collect()
    }

    /// The object with as much detail as the ordering rules read, or as it is if that cannot be read.
    pub fn detailed(self, object: &LiveObject) -> LiveObject {
        let depth = if object.may_convert { Depth::Full } else { Depth::for_planning(&object.id.kind) };
        match self.get(&object.id, depth) {
            Some(found) if found.uid == object.uid => found,
            _ => object.clone(),
        }
    }

    /// Records a failure of a read that was made another way.
    pub fn note(self, kind: &GroupKind, failure: Failure) {
        if self.check == Check::Hint {
            return;
        }
        let mut skipped = self.record(failure.clone());
        skipped.kinds.insert(kind.clone());
        if skipped.failure.is_forbidden() && !failure.is_forbidden() {
            skipped.failure = failure;
        }
    }

    pub fn note_unavailable_group(self, group: &Name) {
        self.record(Failure::of_unavailable_group(group)).groups.insert(group.clone());
    }

    fn record(&self, failure: Failure) -> RefMut<'_, SkippedCheck> {
        let new = SkippedCheck { check: self.check, kinds: BTreeSet::new(), groups: BTreeSet::new(), failure };
        RefMut::map(self.view.skipped.borrow_mut(), |all| all.entry(self.check).or_insert(new))
    }

    fn or_nothing<T: Default>(self, kind: &GroupKind, answer: Result<T, Failure>) -> T {
        answer.unwrap_or_else(|failure| {
            self.note(kind, failure);
            T::default()
        })
    }
}
