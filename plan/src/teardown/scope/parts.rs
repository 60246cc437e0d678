//! What is kept is kept with all that it consists of: a namespace's contents, an owner's children, and an
//! installation's members.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid, Within};
use crate::k8s::kinds::NAMESPACE;
use crate::k8s::object::{Depth, LiveObject};
use crate::model::error::Result;
use crate::model::inventory::MemberRole;
use crate::model::keep::KeepReason;
use crate::model::options::Include;
use crate::model::origin::Origin;
use crate::model::policy::KEEP;
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::teardown::scope::{Scope, ScopeEntry};

/// The entries that are part of something that is kept.
pub(super) fn of_kept(scope: &Scope) -> Result<Vec<(Uid, KeepReason)>> {
    let members = members_of_kept_installations(scope)?;
    let mut found = Vec::new();
    for entry in scope.entries.iter().filter(|entry| !entry.object.terminating && entry.unreadable.is_none()) {
        let whole = kept_namespace(scope, entry)
            .or_else(|| kept_ancestor(scope, &entry.object))
            .or_else(|| members.get(entry.id()).cloned());
        found.extend(whole.map(|whole| (entry.object.uid.clone(), KeepReason::FollowsKept(whole))));
    }
    Ok(found)
}

fn kept_namespace(scope: &Scope, entry: &ScopeEntry) -> Option<ObjectRef> {
    let namespace = entry.id().containing_namespace()?;
    let is_listed = entry.root.role.is_some() && scope.context.platform.is_none();
    if is_listed {
        return keeps_contents(scope, &namespace, &entry.root.source).then_some(namespace);
    }

    let is_marked = |live: LiveObject| installers::policy_of(&live.labels, &live.annotations).keep_marker().is_some();
    let is_kept = match scope.kept.get(&namespace).map(|kept| &kept.reason) {
        Some(KeepReason::Requested | KeepReason::Marked(_) | KeepReason::FollowsKept(_)) => true,
        _ if scope.context.keep.matches(&namespace) => true,
        // A dependent may be anywhere, so the plan need not have come across its namespace.
        _ => {
            entry.origin == Origin::Dependent
                && !scope.context.options.includes(&Include::Kept)
                && scope.context.view.best_effort(Check::Users).get(&namespace, Depth::Metadata).is_some_and(is_marked)
        }
    };
    is_kept.then_some(namespace)
}

/// Whether a namespace is kept even with the members that a target lists in it. Another tool's marker does not ask for
/// that: the tool itself would delete its members, and leave only the namespace.
///
/// The marker of a namespace that the plan does not reach stops neither a prune nor the deletion of a named object.
pub fn keeps_contents(scope: &Scope, namespace: &ObjectRef, source: &Source) -> bool {
    let context = scope.context;
    if context.options.includes(&Include::Kept) {
        return false;
    }

    let names_objects =
        context.request.selection.is_none() && matches!(source, Source::Object(_) | Source::Manifests(_));
    let policy = match scope.kept.get(namespace) {
        Some(kept) => Some(kept.entry.policy.clone()),
        None if names_objects || context.request.prune.is_some() || scope.has(namespace) => None,
        None => {
            let live =
                context.view.best_effort(Check::Hint).get(namespace, Depth::Metadata).filter(|live| !live.terminating);
            live.map(|live| installers::policy_of(&live.labels, &live.annotations))
        }
    };
    context.keep.matches(namespace)
        || policy.is_some_and(|policy| policy.keep_marker().is_some_and(|marker| &**marker == KEEP))
}

/// The kept object from which this one descends. Deleting its descendants would destroy what it stands for.
pub(super) fn kept_ancestor(scope: &Scope, object: &LiveObject) -> Option<ObjectRef> {
    let view = scope.context.view;
    let mut visited = BTreeSet::new();
    let mut children = vec![object.clone()];
    while let Some(child) = children.pop() {
        for owner in child.owners.iter().filter(|owner| !scope.has_uid(&owner.uid)) {
            let id = view.owner_id(&child, owner);
            let is_anchor = id.is(NAMESPACE) || scope.context.progress.journal.is_anchor(&child, owner);
            if is_anchor || !visited.insert(id.clone()) || scope.is_owner_gone(&child, owner) {
                continue;
            }

            match scope.kept.get(&id).map(|kept| &kept.reason) {
                Some(KeepReason::Platform) => {}
                Some(KeepReason::FollowsKept(ancestor)) => return Some(ancestor.clone()),
                Some(reason) if !reason.is_provisional() => return Some(id),
                _ if scope.context.keep.matches(&id) => return Some(id),
                _ => children.extend(view.owner(&child, owner).ok().flatten()),
            }
        }
    }
    None
}

/// The members and records of kept installations, each with the kept object that it is part of.
fn members_of_kept_installations(scope: &Scope) -> Result<HashMap<ObjectRef, ObjectRef>> {
    let view = scope.context.view;
    let mut members = HashMap::default();
    // A kept installer's record is read only if something can have reached its members without it.
    let is_reached_by_place = |entry: &ScopeEntry| matches!(entry.origin, Origin::Contents | Origin::Dependent);
    if !scope.entries.iter().any(is_reached_by_place) {
        return Ok(members);
    }

    let mut unread = Vec::new();
    for (id, kept) in scope.kept.iter().filter(|(_, kept)| kept.reason.keeps_its_needs()) {
        let whole = if let KeepReason::FollowsKept(whole) = &kept.reason { whole } else { id };
        if installers::of_object(&kept.entry.object).is_some() {
            unread.push((Source::InstallerObject(id.clone()), whole.clone()));
        }
        let is_asked_for = matches!(kept.reason, KeepReason::Requested | KeepReason::Marked(_));
        if id.is(NAMESPACE) && is_asked_for && scope.context.platform.is_some() {
            let installations = installers::require_all(view, Within::Namespace(&id.name))?;
            let inside = installations.into_iter().filter(|found| found.namespace.as_ref() == Some(&id.name));
            unread.extend(inside.filter_map(|found| Some((found.source?, id.clone()))));
        }
    }

    let mut visited = BTreeSet::new();
    while let Some((source, whole)) = unread.pop() {
        if !visited.insert(source.clone()) {
            continue;
        }
        let Some(inventory) = installers::read(view, &source)? else { continue };
        unread.extend(inventory.includes.iter().map(|part| (part.clone(), whole.clone())));

        for member in &inventory.members {
            let Some(entry) = scope.entry(&view.catalog().normalize(&member.id, "")) else { continue };
            let is_marked = inventory.mark.as_ref().is_none_or(|mark| installers::is_marked(mark, &entry.object));
            if is_marked || member.role != MemberRole::Member {
                members.insert(entry.id().clone(), whole.clone());
            }
        }
    }
    Ok(members)
}
