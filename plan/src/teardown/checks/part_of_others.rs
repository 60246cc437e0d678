//! The plan deletes members or records of installations that are not its targets.

use std::collections::{BTreeMap, BTreeSet};

use crate::installers;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{NAMESPACE, SECRET};
use crate::k8s::object::Depth;
use crate::model::error::Error;
use crate::model::inventory::{Inventory, MemberRole};
use crate::model::keep::KeepReason;
use crate::model::marks::Holder;
use crate::model::options::Include;
use crate::model::origin::Origin;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::store::record;
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    if scope.context.platform.is_some() {
        return;
    }
    if !scope.context.options.abandon && !scope.context.progress.has_begun {
        refuse_stranding(scope, objections);
    }

    let mut others = BTreeSet::new();

    for entry in scope.entries.iter().filter(|entry| !matches!(entry.origin, Origin::Descendant | Origin::Housekeeping))
    {
        if entry.mark.is_some() {
            continue;
        }
        others.extend(scope.remaining_releases(&entry.object).into_iter().map(Holder::Release));

        // Endpoints copy the labels of their Service.
        if entry.origin != Origin::Companion {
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
        Holder::Release(release) if !scope.has(&record::head_of(release)) => return false,
        Holder::Release(release) => Source::Release(release.clone()),
        Holder::Installation(installation) => Source::Named(installation.clone()),
    };
    let Ok(Some(inventory)) = installers::read(view, &source) else { return false };
    let mut ids = inventory.members.iter().map(|member| view.catalog().normalize(&member.id, ""));
    inventory.hooks.is_empty() && ids.all(|id| scope.has(&id) || view.is_absent(&id))
}

/// Once a namespace has taken an installation's record with it, nothing leads to the rest of that installation.
fn refuse_stranding(scope: &Scope, objections: &mut Objections) {
    let view = scope.context.view;
    let mut stranded: BTreeMap<Source, Vec<ObjectRef>> = BTreeMap::new();
    for (id, kept) in scope.kept.iter().filter(|(_, kept)| kept.reason == KeepReason::OutsideTargetNamespace) {
        stranded.entry(kept.entry.root.source.clone()).or_default().push(id.clone());
    }

    for namespace in scope.of_kind(NAMESPACE).iter().filter(|namespace| !namespace.object.terminating) {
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
                    view.best_effort(Check::Members).note(&SECRET.into(), read.failure);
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
        if scope.has(&id) || scope.kept.contains_key(&id) || scope.deletes_namespace_of(&id) {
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
