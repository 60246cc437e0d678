//! Resumes an installer's object so that its controller finalizes it, and deletes nothing that was meant to be kept.

use serde_json::{Value, json};

use super::finalization::Finalization;
use super::installations::read;
use super::installer::{Suspend, of_object};
use crate::k8s::identity::Name;
use crate::k8s::object::Object;
use crate::model::release::MANAGER;
use crate::model::target::Source;
use crate::snapshot::view::View;
use crate::util::json::{Lookup, combine};

/// Extends a merge patch so that it also removes these finalizers from the live object.
pub fn removing_finalizers(mut patch: Value, removed: &[Name], live: &Value) -> Value {
    let before: Vec<&str> = live.texts("/metadata/finalizers").collect();
    let mut after = before.clone();
    after.retain(|finalizer| !removed.iter().any(|name| **name == **finalizer));
    if after != before {
        combine(&mut patch, &json!({"metadata": {"finalizers": after}}));
    }
    patch
}

/// The patch that resumes an installer's object, if it is suspended and its deletion hangs because of that.
///
/// It removes the cascade finalizer, because a cascade would also delete what a plan has kept.
pub fn resume_patch(view: &View, object: &Object) -> Option<Value> {
    let installer = of_object(object)?;
    let Suspend::Patch(suspend) = installer.suspend else { return None };
    if !suspend.blocks_finalizer || !installer.is_suspended(object) {
        return None;
    }

    let cascades = Finalization::of(object).cascade;
    // Only the controller can delete members in another cluster.
    if cascades.is_empty() || is_for_other_cluster(view, object) {
        return Some(suspend.undo());
    }
    Some(removing_finalizers(suspend.undo(), &cascades, object.body()?))
}

/// The merge patch that resumes an installer's object, if it was a teardown that suspended it.
pub fn undo_our_suspension(object: &Object) -> Option<Value> {
    let installer = of_object(object)?;
    let Suspend::Patch(suspend) = installer.suspend else { return None };
    // A teardown does not patch an object that is suspended already.
    if installer.is_suspended(object) && object.is_managed_by(MANAGER) { Some(suspend.undo()) } else { None }
}

fn is_for_other_cluster(view: &View, object: &Object) -> bool {
    let inventory = read(view, &Source::InstallerObject(object.id.clone()));
    matches!(inventory, Ok(Some(inventory)) if inventory.other_cluster.is_some())
}
