//! Everything that is left in a cluster once the installations have their members.

use super::housekeeping;
use super::protected::{self, admit};
use super::state::{Scope, ScopeEntry};
use crate::installers;
use crate::k8s::kinds::{CONTROL_PLANE_CHILDREN, ENDPOINTS, NAMESPACE, PV};
use crate::k8s::object::{LiveObject, Object};
use crate::model::hold;
use crate::model::inventory::MemberRole;
use crate::model::keep::KeepReason;
use crate::model::origin::Origin;
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::store::secrets::KIND_LABEL;
use crate::teardown::platform::Platform;

/// Each pass leaves to the other ways into the scope what they can find, since those know more about the order.
const INSTALLER_PASSES: [fn(&Object) -> bool; 2] =
    [|object| installers::marks_on(object).is_empty() && object.owners.is_empty(), |_| true];
const PASSES: [fn(&Object) -> bool; 4] = [
    |object| object.is(NAMESPACE) && object.owners.is_empty(),
    |object| object.owners.is_empty() && !object.is(PV) && !object.is(ENDPOINTS),
    |object| object.owners.is_empty(),
    |_| true,
];

/// The objects of installers come before anything else, so that each brings its members.
pub(super) fn add_installers(scope: &mut Scope, _new: usize) {
    let context = scope.context;
    let Some(platform) = &context.platform else { return };
    let mut objects = Vec::new();
    for kind in installers::object_kinds() {
        objects.extend(context.view.seen_of(&kind.into()).filter(|object| installers::of_object(object).is_some()));
    }
    add_first_pass(scope, platform, objects, &INSTALLER_PASSES);
}

pub(super) fn add_the_rest(scope: &mut Scope, _new: usize) {
    let context = scope.context;
    let Some(platform) = &context.platform else { return };
    let kinds = context.view.catalog().searchable();
    let objects = kinds.flat_map(|resource| context.view.seen_of(&resource.kind)).collect();
    add_first_pass(scope, platform, objects, &PASSES);
}

/// Runs the first pass that adds anything.
fn add_first_pass(
    scope: &mut Scope,
    platform: &Platform,
    mut objects: Vec<&LiveObject>,
    passes: &[fn(&Object) -> bool],
) {
    objects.retain(|object| !scope.is_decided(&object.id));
    let before = scope.entries.len();
    for is_in_pass in passes {
        for object in objects.iter().filter(|object| is_in_pass(object)) {
            add(scope, platform, object);
        }
        if scope.entries.len() > before {
            return;
        }
    }
}

fn add(scope: &mut Scope, platform: &Platform, object: &LiveObject) {
    let entry =
        || ScopeEntry::rooted(object, Origin::Contents, &Source::Cluster, Some(MemberRole::Pinned), &Policy::default());
    if platform.has(object) {
        // The plan names only what people would look for.
        if object.owners.is_empty() && (object.workload().is_some() || object.is(NAMESPACE)) {
            scope.keep(entry(), KeepReason::Platform);
        }
    } else if housekeeping::is_put_back_from_outside(scope, object) {
        scope.keep(entry(), KeepReason::Platform);
    } else if let Some(reason) = why_volume_is_kept(object) {
        scope.keep(entry(), reason);
    } else if let Some(ancestor) = protected::kept_ancestor(scope, object) {
        if !CONTROL_PLANE_CHILDREN.contains(&object.id.kind.parts()) {
            scope.keep(entry(), KeepReason::FollowsKept(ancestor));
        }
    } else if !is_deleted_another_way(scope, object) {
        admit(scope, entry());
    }
}

/// Deleting the object of a volume that no driver will reclaim only hides its disk.
fn why_volume_is_kept(object: &Object) -> Option<KeepReason> {
    let volume = object.as_pv().filter(|_| !object.terminating)?;
    if hold::is_held(object) {
        return Some(KeepReason::HeldVolume);
    }
    if !volume.is_deleted_with_its_claim() {
        return Some(KeepReason::RetainedVolume);
    }
    if object.has_disk_to_reclaim() { None } else { Some(KeepReason::UnreclaimedVolume) }
}

/// The run itself removes its records and its journal. The rest is deleted with its namespace or its node.
fn is_deleted_another_way(scope: &Scope, object: &Object) -> bool {
    if object.labels.get(KIND_LABEL).is_some() || housekeeping::is_mirror(scope, object) {
        return true;
    }
    let is_in_a_namespace = object.id.namespace.is_some();
    is_in_a_namespace && (housekeeping::is_bookkeeping(scope, object) || housekeeping::is_injected(scope, object))
}
