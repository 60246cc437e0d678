//! The plan deletes members or records of installations that are not its targets.

use std::collections::BTreeSet;

use crate::installers;
use crate::model::marks::Holder;
use crate::model::origin::Origin;
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::store::record;
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    if scope.context.platform.is_some() {
        return;
    }
    let mut others = BTreeSet::new();
    let mut marks_on_members = BTreeSet::new();
    for entry in scope.entries.iter().filter(|entry| !matches!(entry.origin, Origin::Descendant | Origin::Housekeeping))
    {
        if entry.mark.is_some() {
            marks_on_members.extend(installers::later_marks_on(&entry.object));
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

    // An installer that takes over an object does not remove the earlier mark.
    marks_on_members.retain(|mark| installers::is_target(mark) && !scope.deletes_installation(mark));
    others.extend(marks_on_members.into_iter().map(Holder::Installation));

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
