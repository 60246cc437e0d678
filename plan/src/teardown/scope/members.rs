//! Follows `Lists`: from the targets to their inventories, and from those to the live objects that they list.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::ownership;
use super::protected::{self, admit};
use super::state::{Scope, ScopeEntry, UnreadInventory};
use crate::installers;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::NAMESPACE;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::keep::KeepReason;
use crate::model::marks::Mark;
use crate::model::options::Include;
use crate::model::origin::{Origin, Root};
use crate::model::policy::Keep;
use crate::model::progress::Progress;
use crate::model::target::Source;
use crate::snapshot::read::Failure;
use crate::store::record::{self, Head};

/// Starts from the targets, a prune, and the components that lose their last user.
pub(super) fn add_targets(scope: &mut Scope) -> Result<()> {
    let context = scope.context;
    let mut inventories: Vec<Cow<Inventory>> = context.targets.iter().map(Cow::Borrowed).collect();
    // An object that the user named wins over its being a member of another target.
    inventories.sort_by_key(|inventory| !matches!(inventory.source, Source::Object(_)));
    scope.releases = context.targets.iter().filter_map(|inventory| inventory.source.release().cloned()).collect();
    if let Some(prune) = &context.request.prune {
        inventories.push(Cow::Owned(installers::release::inventory(&prune.release, &prune.members)));
    }

    // Components come before any member, because whether a member is shared depends on which releases are deleted.
    let heads = neighbouring_releases(scope)?;
    while let Some(component) = heads.iter().find(|head| loses_last_user(scope, head, &heads)) {
        scope.releases.insert(component.release.clone());
        if let Some(inventory) = installers::read(context.view, &Source::Release(component.release.clone()))? {
            inventories.push(Cow::Owned(inventory));
        }
    }

    let users: Vec<&Head> = heads.iter().filter(|head| !head.uses.is_empty()).collect();
    for mut inventory in inventories {
        if let Some(user) = users.iter().find(|head| inventory.source.release() == Some(&head.release)) {
            inventory.to_mut().depends_on = user.components().map(Source::Release).collect();
        }
        add_inventory(scope, inventory);
    }
    Ok(())
}

/// The releases in each namespace that has a deleted or pruned one. A component is in its user's namespace.
fn neighbouring_releases(scope: &Scope) -> Result<Vec<Head>> {
    let mut namespaces: BTreeSet<&str> = scope.releases.iter().map(|release| &*release.namespace).collect();
    if let Some(prune) = &scope.context.request.prune {
        namespaces.insert(&prune.release.namespace);
    }

    let mut heads = Vec::new();
    for namespace in namespaces {
        heads.extend(record::heads(scope.context.view, namespace)?);
    }
    Ok(heads)
}

fn loses_last_user(scope: &Scope, component: &Head, heads: &[Head]) -> bool {
    if !component.is_component || scope.releases.contains(&component.release) {
        return false;
    }
    let users: Vec<&Head> = heads.iter().filter(|user| user.is_using(&component.release)).collect();
    let stops_using = |user: &&Head| {
        scope.releases.contains(&user.release)
            || scope.context.request.drops_component(&user.release, &component.release)
    };
    !users.is_empty() && users.iter().all(stops_using)
}

/// Reads the inventories of the installer objects and parts that have joined the scope.
pub(super) fn read_inner_inventories(scope: &mut Scope) -> Result<()> {
    loop {
        while let Some(unread) = scope.unread.pop_front() {
            read_inventory(scope, unread)?;
        }

        // An installer's object that is gone can no longer lead to what it installed, but the journal can.
        let remembered = &scope.context.progress.journal.inventories;
        match remembered.iter().find(|earlier| has_lost_its_installer_object(scope, earlier)) {
            Some(earlier) => add_inventory(scope, Cow::Borrowed(earlier)),
            None => return Ok(()),
        }
    }
}

fn read_inventory(scope: &mut Scope, unread: UnreadInventory) -> Result<()> {
    if scope.inventories.contains_key(&unread.source) {
        return Ok(());
    }
    let fresh = match installers::read(scope.context.view, &unread.source) {
        // The other inventories still have reads to ask for in this attempt.
        Err(Error::Incomplete(_)) => return Ok(()),
        fresh => fresh?,
    };
    if let Some(mut inventory) = scope.context.progress.journal.complete(&unread.source, fresh) {
        inventory.parent = Some(unread.parent);
        add_inventory(scope, Cow::Owned(inventory));
    }
    Ok(())
}

fn has_lost_its_installer_object(scope: &Scope, earlier: &Inventory) -> bool {
    let Some(id) = earlier.source.installer_object() else { return false };
    let is_parent_in_scope = earlier.parent.as_ref().is_some_and(|parent| scope.inventories.contains_key(parent));
    if !is_parent_in_scope || scope.inventories.contains_key(&earlier.source) {
        return false;
    }
    match scope.context.view.get(id, Depth::Metadata) {
        Ok(live) => live.map(|live| live.uid.clone()) != earlier.installer_object,
        Err(_) => false,
    }
}

fn add_inventory<'v>(scope: &mut Scope<'v>, inventory: Cow<'v, Inventory>) {
    let mark = inventory.mark.clone().map(Arc::new);
    for member in &inventory.members {
        add_member(scope, &inventory.source, mark.as_ref(), member);
    }
    for part in &inventory.includes {
        scope.unread.push_back(UnreadInventory { source: part.clone(), parent: inventory.source.clone() });
    }
    scope.inventories.insert(inventory.source.clone(), inventory);
}

fn add_member(scope: &mut Scope, source: &Source, mark: Option<&Arc<Mark>>, member: &Member) {
    let view = scope.context.view;
    let id = view.catalog().normalize(&member.id, "");
    scope.reach.widen_to(&id);
    let entry_for = |object: &LiveObject| ScopeEntry {
        mark: mark.cloned(),
        ..ScopeEntry::rooted(object, Origin::Member, source, Some(member.role), &member.policy)
    };

    let live = match view.get(&id, Depth::for_planning(&id.kind)) {
        Ok(live) => live,
        Err(failure) => {
            let placeholder = Arc::new(Object::placeholder(&id, member.uid.as_ref()));
            add_unreadable(scope, entry_for(&placeholder), failure);
            return;
        }
    };

    if let Some(recorded) = &member.uid
        && live.as_ref().is_none_or(|live| live.uid != *recorded)
        && !scope.context.progress.journal.lineage.contains_key(recorded)
    {
        let root = Root { id, source: source.clone(), policy: member.policy.clone(), role: Some(member.role) };
        scope.gone_members.insert(recorded.clone(), Arc::new(root));
    }
    if let Some(live) = live {
        add_live_member(scope, entry_for(&live), member);
    }
}

fn add_live_member(scope: &mut Scope, mut entry: ScopeEntry, member: &Member) {
    if let Some(why) = ownership::why_not_ours(scope, entry.mark.as_deref(), member, &entry.object) {
        scope.keep(entry, KeepReason::NotOurs(why));
        return;
    }

    if entry.policy.keep.is_none()
        && let Some(mark) = &entry.mark
        && let Some(marker) = installers::member_keep_marker(mark, &entry.object)
    {
        entry.policy.keep = Some(Keep::Marked(marker.into()));
    }

    let is_selected = |found: &ScopeEntry| found.root.role == Some(MemberRole::Pinned) && !found.is_target();
    if member.role == MemberRole::Member && scope.entry(entry.id()).is_some_and(is_selected) {
        follow_the_inventory(scope, entry);
    } else if let Some(reason) = protected::marked(scope, &entry).filter(|_| member.role == MemberRole::Pinned)
        && scope.entry(entry.id()).is_some_and(is_selected)
    {
        // Two files list it, and the second keeps it.
        scope.kept_by_inventories.push((entry.object.uid.clone(), reason));
    } else {
        admit(scope, entry);
    }
}

/// An object that a selector found takes its steps from the inventory that also lists it. If that inventory keeps an
/// installer's object, it means to keep what that object installed. What it keeps in a target namespace is kept too.
fn follow_the_inventory(scope: &mut Scope, listed: ScopeEntry) {
    let context = scope.context;
    let is_inner_installation =
        installers::of_object(&listed.object).is_some() && listed.root.source.installer_object() != Some(listed.id());
    let is_contents = scope.entry(listed.id()).is_some_and(|selected| selected.origin == Origin::Contents);
    let deletes_every_installation = context.platform.is_some() || context.options.includes(&Include::Kept);
    if let Some(marker) = listed.policy.keep_marker()
        && (is_inner_installation || is_contents)
        && !deletes_every_installation
    {
        scope.kept_by_inventories.push((listed.object.uid.clone(), KeepReason::Marked(marker.clone())));
    }

    if let Some(selected) = scope.entry_mut(listed.id()) {
        selected.root = listed.root;
    }
}

/// An object that cannot be read may still exist, so it is in the scope unless this run has dealt with it.
pub(super) fn add_unreadable(scope: &mut Scope, mut entry: ScopeEntry, failure: Failure) {
    let progress = scope.context.progress;
    let id = entry.id().clone();
    if progress.is_name_gone(&id) {
        return;
    }
    if failure.is_forbidden() && is_beyond_our_permissions(progress, &id) {
        scope.unverified.insert(id);
        return;
    }

    if let Some(earlier) = progress.outstanding_as(&id) {
        entry.object = earlier.object.clone();
    }
    entry.unreadable = Some(failure);
    admit(scope, entry);
}

/// Whether the object is being deleted, and this very run has deleted the permission to see that end. A permission
/// that somebody else removes is no excuse.
fn is_beyond_our_permissions(progress: &Progress, id: &ObjectRef) -> bool {
    let namespace = id.related_namespace().map(|name| ObjectRef::cluster_scoped(NAMESPACE, name));
    let is_being_deleted = progress.saw_deletion_of(id) || namespace.is_some_and(|id| progress.saw_deletion_of(&id));
    is_being_deleted && progress.has_deleted_own_permissions
}
