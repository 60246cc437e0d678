//! The plan would leave an installation half deleted, or take it from its users.

use std::collections::{BTreeMap, BTreeSet};

use super::kept::way_to_delete;
use crate::graph::rbac::caller_may;
use crate::installers;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{JOB, NAMESPACE, POD};
use crate::k8s::object::Depth;
use crate::model::error::Error;
use crate::model::inventory::{Hook, Inventory, MemberRole};
use crate::model::keep::KeepReason;
use crate::model::marks::{Holder, Mark};
use crate::model::options::Include;
use crate::model::origin::Origin;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::model::release::ReleaseId;
use crate::model::request::Among;
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{Access, Verb};
use crate::store::record;
use crate::teardown::plan::Objections;
use crate::teardown::releases;
use crate::teardown::scope::Scope;

/// A release would be deleted while other releases use it as a component.
pub(super) fn component_in_use(scope: &Scope, objections: &mut Objections) {
    for (component, users) in remaining_users(scope) {
        let Some(first) = users.first() else { continue };
        let resolutions =
            vec![Resolution::StopUsingComponent(component.clone()), Resolution::DeleteUsers(first.clone())];
        objections.refuse(RefusalCause::ComponentInUse { component, users }, Vec::new(), resolutions);
    }
}

fn remaining_users(scope: &Scope) -> BTreeMap<ReleaseId, Vec<ReleaseId>> {
    let mut users: BTreeMap<ReleaseId, Vec<ReleaseId>> = BTreeMap::new();
    for namespace in BTreeSet::from_iter(scope.releases.iter().map(|release| &release.namespace)) {
        // The scope could not have been built if this read had failed.
        let heads = record::heads(scope.context.view, namespace).unwrap_or_default();
        for user in heads.iter().filter(|head| !scope.releases.contains(&head.release)) {
            for component in user.components().filter(|component| scope.releases.contains(component)) {
                if !scope.context.request.drops_component(&user.release, &component) {
                    users.entry(component).or_default().push(user.release.clone());
                }
            }
        }
    }
    users
}

/// A component still has other users. They may leave during the run, so the user has to know that it can be deleted.
pub(super) fn shared_component(scope: &Scope, objections: &mut Objections) {
    for component in releases::of(scope).locked {
        if !scope.releases.contains(&component) {
            objections.warn(Warning::ComponentStillUsed(component));
        }
    }
}

/// An installation has been relabelled or upgraded since it was selected.
pub(super) fn no_longer_selected(scope: &Scope, objections: &mut Objections) {
    let context = scope.context;
    let Some(selection) = &context.request.selection else { return };
    let (Among::Installations(_), Some(now)) = (&selection.among, selection.made_at) else { return };
    let listed = match installers::require_all(context.view, Within::from(selection.namespace.as_deref())) {
        Ok(listed) => listed,
        Err(unreadable) => return context.view.best_effort(Check::Installers).note_unreadable(unreadable),
    };

    // Once only records are left, an earlier revision may show, with other labels.
    let members = scope.entries.iter().filter(|entry| entry.root.role != Some(MemberRole::Record));
    let unfinished: BTreeSet<&Source> = members.map(|entry| &entry.root.source).collect();
    let targets: BTreeSet<&Source> = context.target_sources.values().collect();
    let unselected = listed.into_iter().filter(|found| !selection.has(found, now)).filter_map(|found| found.source);
    let spared = Vec::from_iter(unselected.filter(|source| targets.contains(source) && unfinished.contains(source)));
    if !spared.is_empty() {
        objections.refuse(RefusalCause::NoLongerSelected(spared), Vec::new(), vec![Resolution::ReviewAgain]);
    }
}

/// An installer's object describes another cluster, where unwind cannot see what its deletion would do.
pub(super) fn other_cluster(scope: &Scope, objections: &mut Objections) {
    for inventory in scope.inventories.values() {
        let Some(cluster) = inventory.other_cluster else { continue };
        let Some(entry) = inventory.source.installer_object().and_then(|id| scope.entry(id)) else { continue };
        if scope.context.view.is_being_deleted(&entry.object) {
            continue;
        }

        let id = entry.id();
        let resolutions = vec![Resolution::Keep(vec![id.clone()]), Resolution::DeleteThroughController(id.clone())];
        let cause = RefusalCause::OtherCluster { installer_object: id.clone(), cluster };
        objections.refuse(cause, vec![id.clone()], resolutions);
    }
}

/// A delete hook cannot be run. Deleting the release without it would be a false "done".
pub(super) fn hook_cannot_run(scope: &Scope, objections: &mut Objections) {
    let context = scope.context;
    // Once the run has begun, the hook itself tells.
    if context.options.no_hooks || context.progress.has_begun {
        return;
    }

    for (source, inventory) in &scope.inventories {
        let due = inventory.hooks.iter().filter(|run| !context.progress.journal.hooks_run.contains(&run.id));
        let hooks = due.flat_map(|run| run.hooks.iter().filter(|hook| !can_run(scope, hook, &run.hooks)));
        let objects: Vec<_> = hooks.map(|hook| hook.id.clone()).collect();
        if !objects.is_empty() {
            let way_to_run = objects.iter().find_map(|id| way_to_delete(&scope.kept.get(id)?.reason));
            let resolutions = way_to_run.into_iter().chain([Resolution::SkipHooks]).collect();
            objections.refuse(RefusalCause::HookCannotRun(source.clone()), objects, resolutions);
        }
    }
}

/// A kept object that only configures a hook is used as it is. A Job or a pod would have to be replaced.
fn can_run(scope: &Scope, hook: &Hook, hooks: &[Hook]) -> bool {
    match scope.kept.get(&hook.id) {
        Some(kept) => !matches!(hook.id.kind.parts(), JOB | POD) && !matches!(kept.reason, KeepReason::NotOurs(_)),
        None => {
            let view = scope.context.view;
            view.catalog().serves(&hook.id.kind)
                && !hook.id.containing_namespace().is_some_and(|namespace| {
                    view.is_absent(&namespace) && !hooks.iter().any(|other| other.id == namespace)
                })
                && (view.allows(Access::Everything) || caller_may(view, Verb::Create, &hook.id))
        }
    }
}

/// Helm never removes what only a failed upgrade had. But somebody may also have taken an object out of a chart in order
/// to keep it, so a mark alone deletes nothing.
pub(super) fn unlisted(scope: &Scope, objections: &mut Objections) {
    let mut sources = BTreeMap::new();
    for inventory in scope.inventories.values() {
        if let Some(Mark::Installation(mark)) = &inventory.mark {
            sources.insert(mark, &inventory.source);
        }
    }
    if sources.is_empty() {
        return;
    }

    let mut found: BTreeMap<&Source, BTreeSet<ObjectRef>> = BTreeMap::new();
    for object in scope.context.view.seen().filter(|object| object.owners.is_empty() && !object.terminating) {
        for mark in installers::marks_on(object) {
            if let Some(source) = sources.get(&mark)
                && !scope.deletes(&object.id)
                && !scope.kept.contains_key(&object.id)
                && installers::has_written(&mark, object)
            {
                found.entry(source).or_default().insert(object.id.clone());
            }
        }
    }
    for (source, objects) in found {
        objections.warn(Warning::Unlisted { source: source.clone(), objects: objects.into_iter().collect() });
    }
}

/// The plan deletes members or records of installations that are not its targets.
pub(super) fn part_of_others(scope: &Scope, objections: &mut Objections) {
    if scope.context.platform.is_some() {
        return;
    }
    if !scope.context.options.abandon && !scope.context.progress.has_begun {
        refuse_stranding(scope, objections);
    }

    let mut others = BTreeSet::new();
    for entry in &scope.entries {
        if matches!(entry.origin, Origin::Descendant | Origin::Housekeeping) || entry.mark.is_some() {
            continue;
        }
        others.extend(scope.remaining_releases(&entry.object).into_iter().map(Holder::Release));

        // Endpoints copy the labels of their Service.
        if !matches!(entry.origin, Origin::Companion | Origin::MadeFor) {
            let marks = installers::marks_on(&entry.object);
            others.extend(marks.into_iter().filter(installers::is_target).map(Holder::Installation));
        }
        // Without its record, an installation's members elsewhere could never be found again.
        others.extend(installers::recorded_in(&entry.object));
    }

    others.retain(|holder| !installers::is_uninstalled(scope.context.view, holder) && !is_deleted_whole(scope, holder));
    if !others.is_empty() {
        objections.warn(Warning::PartOfOthers(others.into_iter().collect()));
    }
}

/// Whether the plan has the installation's record and all its members, and skips none of its hooks.
fn is_deleted_whole(scope: &Scope, holder: &Holder) -> bool {
    let view = scope.context.view;
    let source = match holder {
        Holder::Release(release) if !scope.deletes(&record::head_of(release)) => return false,
        Holder::Release(release) => Source::Release(release.clone()),
        Holder::Installation(installation) => Source::Named(installation.clone()),
    };
    let Ok(Some(inventory)) = installers::read(view, &source) else { return false };
    let mut ids = inventory.members.iter().map(|member| view.catalog().normalize(&member.id, ""));
    inventory.hooks.is_empty() && ids.all(|id| scope.deletes(&id) || view.is_absent(&id))
}

/// Once a namespace has taken an installation's record with it, nothing leads to the rest of that installation.
fn refuse_stranding(scope: &Scope, objections: &mut Objections) {
    let view = scope.context.view;
    let mut stranded: BTreeMap<Source, Vec<ObjectRef>> = BTreeMap::new();
    for (id, kept) in scope.kept.iter().filter(|(_, kept)| kept.reason == KeepReason::OutsideTargetNamespace) {
        stranded.entry(kept.entry.root.source.clone()).or_default().push(id.clone());
    }

    for namespace in scope.of_kind(NAMESPACE).filter(|namespace| !namespace.object.terminating) {
        let name = &namespace.id().name;
        let Ok(listing) = installers::list_names(view, Within::Namespace(name)) else { continue };

        let inside = listing.installations.into_iter().filter(|found| found.namespace.as_ref() == Some(name));
        for source in inside.filter_map(|found| found.source) {
            let is_deleted = match &source {
                Source::Named(installation) => scope.follows_installation(installation),
                Source::Release(release) => scope.releases.contains(release),
                _ => true,
            };
            if is_deleted {
                continue;
            }

            let objects = match installers::read(view, &source) {
                Ok(Some(inventory)) => left_behind(scope, &inventory),
                Err(Error::Unreadable(read)) => {
                    view.best_effort(Check::Members).note_unreadable(read);
                    continue;
                }
                // A damaged record leads nowhere as it is.
                Ok(None) | Err(_) => continue,
            };
            stranded.insert(source, objects);
        }
    }

    for (source, objects) in stranded.into_iter().filter(|(_, objects)| !objects.is_empty()) {
        let resolutions = vec![Resolution::Include(Include::Releases), Resolution::Abandon];
        objections.refuse(RefusalCause::StrandsInstallation(source), objects, resolutions);
    }
}

/// The delete hooks, and the live members outside the plan that an uninstall would delete.
fn left_behind(scope: &Scope, inventory: &Inventory) -> Vec<ObjectRef> {
    let view = scope.context.view;
    let runs = inventory.hooks.iter().filter(|_| !scope.context.options.no_hooks);
    let mut objects: Vec<ObjectRef> = runs.flat_map(|run| &run.hooks).map(|hook| hook.id.clone()).collect();

    for member in inventory.members.iter().filter(|member| member.role == MemberRole::Member) {
        let id = view.catalog().normalize(&member.id, "");
        if scope.deletes(&id) || scope.kept.contains_key(&id) || scope.deletes_namespace_of(&id) {
            continue;
        }
        let is_left = match view.get(&id, Depth::Metadata) {
            Ok(live) => live.is_some_and(|live| {
                let policy = installers::policy_of(&live.labels, &live.annotations).over(&member.policy);
                let is_marked = inventory.mark.as_ref().is_some_and(|mark| installers::is_marked(mark, &live));
                is_marked && !live.terminating && policy.keep_marker().is_none()
            }),
            Err(_) => true,
        };
        if is_left {
            objects.push(id);
        }
    }
    objects
}
