//! Follows owner references downwards, also from owners that are gone.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Scope, ScopeEntry};
use crate::external;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{DEPLOYMENT, ENDPOINTS, POD, SERVICE};
use crate::k8s::object::{Depth, LiveObject, Object, Owner};
use crate::model::keep::KeepReason;
use crate::model::progress::Pin;
use crate::teardown::plan::{Origin, Root};
use crate::util::text::printable;

impl<'v> Scope<'v> {
    pub(super) fn add_descendants(&mut self) {
        let context = self.context;
        let earlier = context.progress.lineage.iter().chain(&self.departed);
        let mut orphans: Vec<(&LiveObject, Arc<Root>)> = Vec::new();
        for (uid, root) in earlier.filter(|(uid, _)| !self.by_uid.contains_key(uid)) {
            let children = context.census.children(uid).iter();
            let was_owned =
                |child: &&&LiveObject| child.owners.iter().any(|owner| owner.uid == *uid && self.is_gone(child, owner));
            orphans.extend(children.filter(was_owned).map(|child| (*child, root.clone())));
        }
        orphans.extend(self.pods_of_unseen_sets());
        orphans.sort_by(|a, b| (&a.0.id, &a.1.id).cmp(&(&b.0.id, &b.1.id)));
        for (child, root) in orphans {
            self.add_child(child, &root);
        }
        let mut next = 0;
        while let Some(owner) = self.entries.get(next) {
            let (children, root) = (context.census.children(&owner.object.uid), owner.root.clone());
            for child in children {
                if self.owners_of(child).any(|owner| owner == next) {
                    self.add_child(child, &root);
                }
            }
            next += 1;
        }
    }

    /// A ReplicaSet can come and go between two plans. Its name then shows whose its pods were.
    fn pods_of_unseen_sets(&self) -> Vec<(&'v LiveObject, Arc<Root>)> {
        let roots = self.context.progress.lineage.values().chain(self.departed.values());
        let deployments: HashMap<_, _> =
            roots.filter(|root| root.id.is(DEPLOYMENT)).map(|root| ((root.id.ns(), &*root.id.name), root)).collect();
        let root_of = |pod: &Object| {
            let [set] = &pod.owners[..] else { return None };
            let name = set.name.strip_suffix(pod.labels.get("pod-template-hash")?)?.strip_suffix('-')?;
            deployments.get(&(pod.id.ns(), name)).filter(|_| self.is_gone(pod, set)).map(|root| Arc::clone(root))
        };
        self.context.view.seen_of(&POD.into()).filter_map(|pod| Some((pod, root_of(pod)?))).collect()
    }

    fn add_child(&mut self, child: &LiveObject, root: &Arc<Root>) {
        if self.knows(&child.id) {
            return;
        }
        let going: Vec<_> = self.owners_of(child).map(|owner| self.entries[owner].object.uid.clone()).collect();
        let entry = ScopeEntry::under(root, child, Origin::Descendant);
        let mut owners = child.owners.iter().filter(|owner| !self.context.progress.is_anchor(child, owner));
        match owners.find(|owner| !going.contains(&owner.uid) && !self.is_gone(child, owner)) {
            Some(other) => self
                .leave(entry, KeepReason::OtherOwner(format!("{} {}", printable(&other.kind), printable(&other.name)))),
            None => self.admit(entry),
        }
    }

    pub(super) fn is_gone(&self, child: &Object, owner: &Owner) -> bool {
        let view = self.context.view;
        match view.owner(child, owner) {
            Ok(found) => found.is_none(),
            // Its CRD may have gone since we deleted it.
            Err(_) => {
                let ours =
                    self.context.progress.lineage.contains_key(&owner.uid) || self.departed.contains_key(&owner.uid);
                ours && view.catalog().get(&owner.kind()).is_none()
                    && view.list(owner.kind(), "", Depth::Metadata).is_ok()
            }
        }
    }

    pub(super) fn add_companions(&mut self) {
        let context = self.context;
        let mut companions = Vec::new();
        for entry in self.entries.iter().filter(|entry| entry.unreadable.is_none()) {
            // The endpoints controller deletes these whenever a Service goes, whoever made them.
            let endpoints =
                entry.object.is(SERVICE).then(|| ObjectRef { kind: ENDPOINTS.into(), ..entry.id().clone() });
            let bypassed = external::bypassed_leftovers(context.view, context.options, &entry.object);
            let root = || Arc::new(Root { id: entry.id().clone(), ..Root::clone(&entry.root) });
            let live = endpoints.into_iter().chain(bypassed).filter_map(|id| context.view.peek(&id, Depth::Metadata));
            companions.extend(live.map(|object| ScopeEntry::under(&root(), &object, Origin::Companion)));
        }
        companions.extend(context.progress.pins.iter().filter_map(|(uid, pin)| self.pinned_companion(uid, pin)));
        companions.into_iter().for_each(|entry| self.admit(entry));
    }

    /// Since it was pinned, its root may have left the target to live on, or somebody else may have adopted it.
    fn pinned_companion(&self, uid: &Uid, pin: &Pin) -> Option<ScopeEntry> {
        if !matches!(pin.origin, Origin::Companion | Origin::Reclaimed) {
            return None;
        }
        let view = self.context.view;
        let live = view.peek(&pin.id, Depth::Metadata).filter(|live| live.uid == *uid)?;
        let root_goes = self.has(&pin.root.id) || matches!(view.get(&pin.root.id, Depth::Metadata), Ok(None));
        // A volume is reclaimed whoever owns it, and a local one is owned by its node.
        let is_adopted = pin.origin == Origin::Companion
            && live.owners.iter().any(|owner| !self.has_uid(&owner.uid) && !self.is_gone(&live, owner));
        (root_goes && !is_adopted).then(|| ScopeEntry::under(&pin.root, &live, pin.origin))
    }
}
