//! Whether a live object is the member that an inventory lists under its name. A record alone proves nothing.

use crate::external;
use crate::installers;
use crate::k8s::object::Object;
use crate::model::inventory::{Member, MemberRole};
use crate::model::keep::NotOurs;
use crate::model::marks::{Holder, InstallationRef, Mark};
use crate::model::release::{ReleaseId, marked_by};
use crate::store::record;
use crate::teardown::scope::Scope;

/// `None` means that the object is the member.
pub(super) fn why_not_ours(scope: &Scope, mark: Option<&Mark>, member: &Member, live: &Object) -> Option<NotOurs> {
    if is_aggregated_role_back(scope, live) {
        return None;
    }
    match (member.role, mark) {
        (MemberRole::Member, Some(Mark::Release(release))) => of_release_member(scope, release, member, live),
        (MemberRole::Member, Some(mark)) if installers::is_marked(mark, live) => {
            // A release that adopts an object notes the marks that it had. If ours is not among those, we marked it last.
            let was_marked_since = !installers::later_marks_on(live).is_empty();
            if was_marked_since { None } else { held_by_release(scope, live) }
        }
        (MemberRole::Member, _) => Some(belongs_to(installers::marks_on(live)).unwrap_or(NotOurs::Unmarked)),
        (MemberRole::HookLeftover, _) if !installers::is_hook(live) => Some(NotOurs::Replaced),
        (MemberRole::LeftCrd, _) if member.is_inferred_crd() && !is_same_object(scope, member, live) => {
            Some(NotOurs::Replaced)
        }
        (MemberRole::LeftCrd | MemberRole::HookLeftover, _) => of_unmarked_member(scope, mark, live),
        _ if is_same_object(scope, member, live) => None,
        _ => Some(NotOurs::Replaced),
    }
}

fn of_release_member(scope: &Scope, release: &ReleaseId, member: &Member, live: &Object) -> Option<NotOurs> {
    if !is_same_object(scope, member, live) && !release.has_applied(live) {
        return Some(NotOurs::Replaced);
    }
    if let Some(adopted) = belongs_to(installers::later_marks_on(live)) {
        return Some(adopted);
    }
    if marked_by(live).any(|marked| marked == *release) { None } else { held_by_release(scope, live) }
}

/// A member that its installer does not mark is ours unless somebody else has marked it.
fn of_unmarked_member(scope: &Scope, mark: Option<&Mark>, live: &Object) -> Option<NotOurs> {
    if let Some(adopted) = held_by_release(scope, live) {
        return Some(adopted);
    }
    let mut others = installers::marks_on(live);
    if let Some(mark) = mark {
        others.retain(|other| !is_own_mark(scope, mark, other));
    }
    belongs_to(others)
}

/// An installer that works through ours, as a HelmRelease does through Helm, counts if it is deleted too.
pub(super) fn is_own_mark(scope: &Scope, ours: &Mark, other: &InstallationRef) -> bool {
    installers::is_same_installer(ours, other)
        || installers::delegating_object(ours, other)
            .is_some_and(|id| scope.has(&id) || scope.context.view.is_absent(&id))
}

fn held_by_release(scope: &Scope, live: &Object) -> Option<NotOurs> {
    let holders: Vec<Holder> = record::holders(scope.context.view, live).into_iter().map(Holder::Release).collect();
    if holders.is_empty() { None } else { Some(NotOurs::BelongsTo(holders)) }
}

fn belongs_to(installations: Vec<InstallationRef>) -> Option<NotOurs> {
    let holders: Vec<Holder> = installations.into_iter().map(Holder::Installation).collect();
    if holders.is_empty() { None } else { Some(NotOurs::BelongsTo(holders)) }
}

fn is_same_object(scope: &Scope, member: &Member, live: &Object) -> bool {
    member.uid.as_ref() == Some(&live.uid) || is_back_for_same_external_resource(scope, live)
}

/// A reconcile in flight may create a deleted holder again, which would build its external resource again.
fn is_back_for_same_external_resource(scope: &Scope, live: &Object) -> bool {
    let context = scope.context;
    let known = &context.progress.journal.external_resources;
    if known.is_empty() || !context.progress.accepted.contains(&live.id) {
        return false;
    }
    let resource = external::of(context.view, &context.options.rules, live);
    resource.is_some_and(|resource| known.contains(&(live.id.clone(), resource.key)))
}

/// The control plane applies an aggregated ClusterRole's rules, which creates the role again if it was just deleted.
fn is_aggregated_role_back(scope: &Scope, live: &Object) -> bool {
    let is_from_control_plane = matches!(&live.managers[..], [only] if &**only == "clusterrole-aggregation-controller");
    is_from_control_plane && scope.context.progress.deleted.contains(&live.id)
}
