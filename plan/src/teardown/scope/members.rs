//! Follows inventories, and checks each claim in them against the live object.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Scope, ScopeEntry};
use crate::external;
use crate::installers::marks::{self, Claimant, Installer, Mark};
use crate::installers::{self, flux, release};
use crate::k8s::identity::{ObjectRef, ReleaseId};
use crate::k8s::kinds::NAMESPACE;
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::keep::KeepReason;
use crate::model::options::Include;
use crate::model::policy::Keep;
use crate::model::target::Source;
use crate::snapshot::Failure;
use crate::store::record;
use crate::teardown::plan::{Origin, Root};
use crate::util::text::join_truncated;

impl<'v> Scope<'v> {
    pub(super) fn add_targets(&mut self) -> Result<()> {
        let mut inventories: Vec<_> = self.context.roots.iter().map(Cow::Borrowed).collect();
        let releases = inventories.iter().filter_map(|inventory| match &inventory.source {
            Source::Release(release) => Some(release.clone()),
            _ => None,
        });
        self.releases = releases.collect();
        inventories.extend(self.context.prune.map(|prune| Cow::Owned(release::of(&prune.release, &prune.members))));
        self.add_components(&mut inventories)?;
        inventories.into_iter().for_each(|inventory| self.add_inventory(inventory));
        Ok(())
    }

    /// A component goes when no user is left. This comes first, because the members' verdicts ask which releases go.
    fn add_components(&mut self, inventories: &mut Vec<Cow<'v, Inventory>>) -> Result<()> {
        let (view, prune) = (self.context.view, self.context.prune);
        let homes: BTreeSet<_> =
            self.releases.iter().chain(prune.map(|p| &p.release)).map(|r| r.namespace.clone()).collect();
        let heads = homes.iter().map(|home| record::heads(view, home)).collect::<Result<Vec<_>>>()?;
        let heads: Vec<_> = heads.into_iter().flatten().map(|(head, _)| head).collect();
        let drops = |user: &ReleaseId, component: &ReleaseId| {
            prune.is_some_and(|prune| prune.release == *user && prune.dropped.contains(&component.name))
        };
        while let Some(unused) = heads.iter().find(|head| {
            let users = heads.iter().filter(|user| user.is_using(&head.release));
            let going: Vec<_> = users
                .map(|user| self.releases.contains(&user.release) || drops(&user.release, &head.release))
                .collect();
            head.component
                && !self.releases.contains(&head.release)
                && !going.is_empty()
                && going.iter().all(|goes| *goes)
        }) {
            self.releases.insert(unused.release.clone());
            inventories.extend(release::read(view, &unused.release)?.map(Cow::Owned));
        }
        for inventory in inventories {
            let Some(user) = heads
                .iter()
                .find(|head| !head.uses.is_empty() && Source::Release(head.release.clone()) == inventory.source)
            else {
                continue;
            };
            inventory.to_mut().depends_on =
                user.uses.iter().map(|name| Source::Release(user.release.sibling(name))).collect();
        }
        Ok(())
    }

    pub(super) fn read_inventories(&mut self) -> Result<()> {
        let (view, progress) = (self.context.view, self.context.progress);
        loop {
            while let Some((source, parent)) = self.unread.pop_front() {
                if self.inventories.contains_key(&source) {
                    continue;
                }
                let fresh = match installers::read(view, &source) {
                    // The others still have reads to ask for.
                    Err(crate::model::error::Error::Incomplete) => continue,
                    result => result?,
                };
                if let Some(inventory) = progress.complete(&source, fresh) {
                    self.add_inventory(Cow::Owned(Inventory { parent, ..inventory }));
                }
            }
            // An installer's object that is gone can no longer lead to what it installed.
            let orphaned = progress.inventories.iter().find(|earlier| {
                let Source::Holder(id) = &earlier.source else { return false };
                !self.inventories.contains_key(&earlier.source)
                    && earlier.parent.as_ref().is_some_and(|parent| self.inventories.contains_key(parent))
                    && view
                        .get(id, Depth::Metadata)
                        .is_ok_and(|live| live.map(|live| live.uid.clone()) != earlier.holder)
            });
            match orphaned {
                Some(earlier) => self.add_inventory(Cow::Borrowed(earlier)),
                None => return Ok(()),
            }
        }
    }

    fn add_inventory(&mut self, inventory: Cow<'v, Inventory>) {
        let mark = inventory.mark.clone().map(Arc::new);
        for member in &inventory.members {
            self.add_member(&inventory.source, mark.as_ref(), member);
        }
        self.unread.extend(inventory.includes.iter().map(|part| (part.clone(), Some(inventory.source.clone()))));
        self.warnings.extend(inventory.warnings.iter().cloned());
        self.inventories.insert(inventory.source.clone(), inventory);
    }

    fn add_member(&mut self, source: &Source, mark: Option<&Arc<Mark>>, member: &Member) {
        let view = self.context.view;
        let id = view.catalog().normalize(&member.id, "");
        self.widen_reach(&id);
        let entry = |object| ScopeEntry {
            mark: mark.cloned(),
            ..ScopeEntry::rooted(object, Origin::Member, source, Some(member.role), &member.policy)
        };
        let live = match view.get(&id, Depth::for_planning(&id.kind)) {
            Ok(live) => live,
            Err(failure) => {
                return self.add_unreadable(entry(&Arc::new(Object::placeholder(&id, member.uid.as_ref()))), failure);
            }
        };
        if let Some(uid) = member.uid.as_ref().filter(|uid| live.as_ref().is_none_or(|live| live.uid != **uid)) {
            let root = Root { id, source: source.clone(), policy: member.policy.clone(), role: Some(member.role) };
            self.departed.insert(uid.clone(), Arc::new(root));
        }
        let Some(live) = live else { return };
        let mut entry = entry(&live);
        if let Some(why) = self.disowned(mark.map(|mark| &**mark), member, &live) {
            return self.leave(entry, KeepReason::NotOurs(why));
        }
        if matches!(mark.map(|mark| &**mark), Some(Mark::Claim(Claimant { by: Installer::Kustomization, .. }))) {
            entry.policy.keep = entry.policy.keep.or_else(|| Some(Keep::Marked(flux::hands_off(&live)?.into())));
        }
        // What Flux's selectors found takes its steps from the inventory that also lists it.
        let pinned = self.index_of(&live.id).filter(|index| self.entries[*index].root.role == Some(MemberRole::Pinned));
        match pinned.filter(|index| member.role == MemberRole::Member && !self.entries[*index].is_target()) {
            Some(index) => self.entries[index].root = entry.root,
            None => self.admit(entry),
        }
    }

    fn add_unreadable(&mut self, entry: ScopeEntry, failure: Failure) {
        // Deleting a namespace or a binding can take the caller's own rights with it.
        if matches!(failure, Failure::Forbidden(_)) && self.context.progress.accepted.contains(entry.id()) {
            self.unverified.insert(entry.id().clone());
        } else if !self.context.progress.gone.contains(entry.id())
            && !self.context.progress.accepted.contains(&ObjectRef::new(NAMESPACE, "", entry.id().ns()))
        {
            self.admit(ScopeEntry { unreadable: Some(failure), ..entry });
        }
    }

    /// Why a live object is not the member that was recorded under its name.
    fn disowned(&self, mark: Option<&Mark>, member: &Member, live: &Object) -> Option<String> {
        let view = self.context.view;
        let same = member.uid.as_ref() == Some(&live.uid) || self.has_same_backend(live);
        let replaced = || Some("somebody else has made a new object of this name".to_owned());
        let adopted_by_release = || {
            let holders = record::holders(view, live);
            (!holders.is_empty()).then(|| format!("it now belongs to release {}", join_truncated(holders, 3)))
        };
        let claimed = |claimants: Vec<Claimant>| {
            (!claimants.is_empty()).then(|| format!("it now belongs to {}", join_truncated(claimants, 3)))
        };
        match (member.role, mark) {
            (MemberRole::Member, Some(mark @ Mark::Release(release))) => {
                let marked = record::marked_by(live).any(|marked| marked == *release);
                if !same && !mark.is_on(live) {
                    return replaced();
                }
                claimed(marks::later_claimants(live)).or_else(|| (!marked).then(adopted_by_release)?)
            }
            (MemberRole::Member, Some(mark)) if mark.is_on(live) => {
                marks::later_claimants(live).is_empty().then(adopted_by_release)?
            }
            (MemberRole::Member, _) => {
                claimed(marks::claimants_of(live)).or(Some("it does not carry this installation's mark".into()))
            }
            (MemberRole::HookLeftover, _) if live.annotations.get("helm.sh/hook").is_none() => replaced(),
            (MemberRole::LeftCrd | MemberRole::HookLeftover, _) => {
                let is_ours = |claimant: &Claimant| match mark {
                    Some(Mark::Claim(ours)) => {
                        ours == claimant || claimant.by == Installer::HelmRelease && self.takes_release(claimant)
                    }
                    _ => claimant.by == Installer::Argo,
                };
                adopted_by_release()
                    .or_else(|| claimed(marks::claimants_of(live).into_iter().filter(|c| !is_ours(c)).collect()))
            }
            _ => (!same).then(replaced)?,
        }
    }

    /// Whether a HelmRelease is being taken down, or is gone already.
    fn takes_release(&self, claimant: &Claimant) -> bool {
        let id = ObjectRef::new(installers::Holder::HelmRelease.kind(), &claimant.namespace, &claimant.name);
        self.has(&id) || matches!(self.context.view.get(&id, Depth::Metadata), Ok(None))
    }

    /// A reconcile in flight may remake a holder of a backend, which would build the backend again.
    fn has_same_backend(&self, live: &Object) -> bool {
        let known = &self.context.progress.backends;
        !known.is_empty()
            && self.context.progress.accepted.contains(&live.id)
            && external::of(self.context.view, &self.context.options.rules, live)
                .is_some_and(|backend| known.contains(&(live.id.clone(), backend.key)))
    }

    /// Brings back what earlier rounds found, as far as this run's flags still ask for it.
    pub(super) fn add_pins(&mut self) {
        let context = self.context;
        // Once detached, a staying descendant is reached by nothing else, and what it needs must still stay.
        for (uid, anchor) in &context.progress.anchors {
            let live =
                context.view.peek(&anchor.id, Depth::for_planning(&anchor.id.kind)).filter(|live| live.uid == *uid);
            let Some(entry) = live.map(|live| ScopeEntry::under(&anchor.root, &live, Origin::Descendant)) else {
                continue;
            };
            if let Some(stay) = self.verdict(&entry) {
                self.leave(entry, stay);
            }
        }
        for (uid, pin) in &context.progress.pins {
            let live = match context.view.get(&pin.id, Depth::Metadata) {
                Ok(Some(live)) if live.uid == *uid => live,
                Ok(_) => continue,
                // A kind that stops answering must not make its objects look gone.
                Err(failure) => {
                    let unread = Arc::new(Object::placeholder(&pin.id, Some(uid)));
                    self.add_unreadable(ScopeEntry::under(&pin.root, &unread, pin.origin), failure);
                    continue;
                }
            };
            let wanted = match pin.origin {
                Origin::Volume => context.options.includes(&Include::Volumes),
                Origin::Dependent => context.dependents.matches(&pin.id),

                _ => false,
            };
            if wanted || (live.terminating && (pin.origin != Origin::Descendant || pin.id.is(NAMESPACE))) {
                self.admit(ScopeEntry::under(&pin.root, &live, pin.origin));
            }
        }
    }
}
