//! How to delete one holder of an external resource, so that only the last holder destroys it.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::holders::{Sharing, holders, sharing};
use super::resource::{of, unmarking};
use super::terraform;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::options::Options;
use crate::model::rules::{Resolver, Rules};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::json::{Lookup, combine, removal, setting};

/// With more external resources than this, listing their kind again for each deletion takes too long.
const MANY_RESOURCES: usize = 100;

/// How one holder is deleted.
#[derive(Debug, PartialEq)]
pub enum HolderDeletion {
    /// Delete the very version that was read.
    Plain,
    /// Send this merge patch, check that the server kept it, and delete that very version.
    AfterPatch(Value),
    /// The rule's patch is unsafe for this reason, and the user has not chosen to bypass the controller.
    Unsafe(String),
}

impl HolderDeletion {
    fn after(patch: Option<Value>) -> Self {
        patch.map_or(Self::Plain, Self::AfterPatch)
    }
}

impl Sharing<'_> {
    /// Whether to decide again just before the deletion. That lists the whole kind, so where the kind is large, the
    /// plan's decision stands for an object that is the only holder.
    pub(crate) fn needs_a_second_look(&self, view: &View, object: &Object) -> bool {
        let is_large = match &*holders(view, self.resource.rule, &object.id.kind) {
            Ok(by_resource) => by_resource.len() > MANY_RESOURCES,
            Err(_) => false,
        };
        !is_large || self.needs_patch_before_delete(object)
    }

    /// Whether a plain deletion could destroy what should be kept, or keep what should be destroyed.
    pub(crate) fn needs_patch_before_delete(&self, object: &Object) -> bool {
        !self.others.is_empty() || self.resource.undo_patch(object).is_some()
    }

    /// `is_deleted_too` says whether the same run deletes another holder.
    pub(crate) fn deletion(
        &self,
        options: &Options,
        object: &Object,
        is_deleted_too: &impl Fn(&Uid) -> bool,
    ) -> HolderDeletion {
        if self.others.is_empty() {
            return HolderDeletion::after(self.resource.undo_patch(object));
        }

        let Some(hazard) = &self.resource.hazard else {
            return HolderDeletion::after(self.resource.keep_patch(object, self.connection_secret_patch(object)));
        };

        if self.others.iter().all(|other| is_deleted_too(&other.uid)) {
            return HolderDeletion::after(self.resource.undo_patch(object));
        }
        if bypasses_controller(options) && object.finalizers.iter().all(|name| &**name == terraform::FINALIZER) {
            return HolderDeletion::AfterPatch(bypass_patch(object));
        }
        HolderDeletion::Unsafe(hazard.clone())
    }

    /// The merge patch that lets the controller finalize a suspended object. Returns `None` if it is not suspended, or
    /// if resuming it would destroy what others still hold.
    pub(crate) fn resume_patch(&self, object: &Object) -> Option<Value> {
        let field = self.resource.rule.suspended_by.as_ref()?;
        if !object.body()?.is_true(field) {
            return None;
        }
        let mut patch = setting(field, false.into());

        // Whoever deleted it may not have sent the patch that keeps the external resource.
        if object.terminating && !self.others.is_empty() {
            if self.resource.hazard.is_some() {
                return None;
            }
            if let Some(keep) = self.resource.keep_patch(object, self.connection_secret_patch(object)) {
                combine(&mut patch, &keep);
            }
        }
        Some(patch)
    }

    /// The controller deletes an object's connection Secret whoever else uses it. If another holder does, this patch
    /// removes the object's reference to it.
    fn connection_secret_patch(&self, object: &Object) -> Option<Value> {
        let rule = self.resource.rule;
        let secret = rule.connection_secret(object)?;

        let is_shared = self.others.iter().any(|other| rule.connection_secret(other).as_ref() == Some(&secret));
        if !is_shared {
            return None;
        }
        rule.connection_secret.as_deref().map(removal)
    }
}

fn bypasses_controller(options: &Options) -> bool {
    options.remove_finalizers.iter().any(|name| name == terraform::FINALIZER)
}

/// With no finalizer, the controller never sees the object terminating.
fn bypass_patch(object: &Object) -> Value {
    let mut patch = unmarking(object).unwrap_or_else(|| json!({}));
    combine(&mut patch, &json!({"metadata": {"finalizers": null}}));
    patch
}

/// What the object's controller would have deleted with it, if this run bypasses that controller.
pub(crate) fn bypassed_leftovers(view: &View, options: &Options, object: &Object) -> Vec<ObjectRef> {
    if !bypasses_controller(options) {
        return Vec::new();
    }

    match sharing(view, &options.rules, object) {
        Some(sharing) if sharing.resource.hazard.is_some() && !sharing.others.is_empty() => {
            terraform::leftovers(view, object)
        }
        _ => Vec::new(),
    }
}

#[derive(Debug)]
pub struct Decision {
    /// The version of the object for which the decision holds.
    pub live: LiveObject,
    pub deletion: HolderDeletion,
    /// No other object holds the resource.
    pub is_last: bool,
}

/// Decides again, from a snapshot taken under the external resource's lock. `deleted_too` has the UIDs of what the same
/// run deletes. Returns `None` if the object is gone or terminating, or no longer has the policy to keep the resource.
pub fn decide_again(
    view: &View,
    options: &Options,
    planned: &Object,
    deleted_too: &HashSet<Uid>,
) -> Result<Option<Decision>> {
    let Some(live) = view.require(&planned.id, Depth::Full)? else {
        return Ok(None);
    };
    let destroys =
        |object: &Object| of(view, &options.rules, object).is_some_and(|found| found.destroys_when_last(object));
    if live.uid != planned.uid || live.terminating || (destroys(&live) && !destroys(planned)) {
        return Ok(None);
    }

    let sharing = sharing(view, &options.rules, &live);
    // An outage must not make a holder look like the last one.
    view.require_no_outage(Check::ExternalResources)?;
    let is_last = sharing.as_ref().is_none_or(|sharing| sharing.others.is_empty());
    let deletion = match sharing {
        Some(sharing) => sharing.deletion(options, &live, &|uid| deleted_too.contains(uid)),
        None => HolderDeletion::Plain,
    };
    Ok(Some(Decision { live, deletion, is_last }))
}

/// The state and the credentials that a holder's controller reads. Without one of them, it may clear its finalizer
/// and destroy nothing.
pub(crate) fn needed_to_destroy(view: &View, rules: &Rules, object: &Object) -> Vec<ObjectRef> {
    let Some(resource) = of(view, rules, object) else {
        return Vec::new();
    };
    if !object.needs_finalizing() || !resource.destroys_when_last(object) {
        return Vec::new();
    }

    let mut needed = Vec::new();
    if matches!(resource.rule.resolver, Some(Resolver::TerraformController)) {
        needed = terraform::credentials(view, object);
    }
    needed.extend(resource.state);
    needed
}

/// What terraform-controller deletes with a Configuration, although no owner reference says so.
pub(crate) fn deleted_by_finalizer(
    view: &View,
    rules: &Rules,
    object: &Object,
    is_deleted_too: &impl Fn(&Uid) -> bool,
) -> Vec<ObjectRef> {
    if !object.has_finalizer(terraform::FINALIZER) {
        return Vec::new();
    }
    let Some(sharing) = sharing(view, rules, object) else {
        return Vec::new();
    };

    let mut deleted = terraform::leftovers(view, object);
    if sharing.others.iter().all(|other| is_deleted_too(&other.uid))
        && let Some(secret) = sharing.resource.rule.connection_secret(object)
    {
        deleted.push(secret);
    }
    deleted
}
