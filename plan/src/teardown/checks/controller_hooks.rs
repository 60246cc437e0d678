//! An installer's controller that runs delete hooks in both phases cannot be made to wait between the two. Its own
//! cascade has to delete the members, which is refused where it would not do what the plan says.

use std::collections::BTreeSet;

use crate::installers::{self, Finalization};
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{DATA, NAMESPACE};
use crate::k8s::object::Object;
use crate::k8s::propagation::Propagation;
use crate::model::inventory::{HookPhase, Inventory};
use crate::model::keep::KeepReason;
use crate::model::marks::Mark;
use crate::model::refusal::{CascadeHazard, RefusalCause, Resolution};
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::teardown::plan::Objections;
use crate::teardown::scope::{Scope, ScopeEntry};

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    for inventory in scope.inventories.values().filter(|inventory| inventory.other_cluster.is_none()) {
        let Some(entry) = inventory.source.installer_object().and_then(|id| scope.entry(id)) else { continue };
        let finalization = Finalization::of(&entry.object);

        if scope.context.options.no_hooks {
            for phase in [HookPhase::PreDelete, HookPhase::PostDelete] {
                if finalization.runs_hooks(phase) {
                    objections.warn(Warning::HooksSkipped { source: inventory.source.clone(), phase });
                }
            }
        } else if finalization.needs_cascade() {
            Cascade { scope, inventory, object: &entry.object }.check(objections);
        }
    }
}

/// The deletion of an installation's members by its own controller.
struct Cascade<'a, 'v> {
    scope: &'a Scope<'v>,
    inventory: &'a Inventory,
    object: &'a Object,
}

impl Cascade<'_, '_> {
    fn check(&self, objections: &mut Objections) {
        let has_begun = self.scope.context.view.is_being_deleted(self.object);
        let has_finalizer = !Finalization::of(self.object).cascade.is_empty();
        if !has_finalizer {
            if !has_begun {
                self.refuse(CascadeHazard::NoFinalizer, vec![self.object.id.clone()], objections);
            }
            return;
        }

        if let Some(mark) = &self.inventory.mark {
            if !self.search_cluster() {
                self.refuse(CascadeHazard::Unsearchable, vec![self.object.id.clone()], objections);
            }
            self.refuse(CascadeHazard::DeletesKept, self.deleted_against_the_plan(mark), objections);
        }
        // Once the deletion has begun, a refusal cannot improve the order.
        if !has_begun {
            self.refuse(CascadeHazard::IgnoresOrder, self.members_that_need_order(), objections);
        }
    }

    fn refuse(&self, hazard: CascadeHazard, objects: Vec<ObjectRef>, objections: &mut Objections) {
        if objects.is_empty() {
            return;
        }
        let id = &self.object.id;
        let mut resolutions = Vec::new();
        if !self.object.terminating {
            resolutions.push(Resolution::Keep(vec![id.clone()]));
        }
        if hazard == CascadeHazard::IgnoresOrder {
            resolutions.push(Resolution::Keep(objects.clone()));
        }
        if hazard == CascadeHazard::NoFinalizer {
            let patch = installers::enable_cascade(self.object);
            resolutions.push(Resolution::EnableCascade { installer_object: id.clone(), patch });
        }
        resolutions.push(Resolution::SkipHooks);

        let cause = RefusalCause::HooksNeedController { installer_object: id.clone(), hazard };
        objections.refuse(cause, objects, resolutions);
    }

    /// A cascade goes by the mark alone, so it reaches objects in any namespace that no inventory lists.
    ///
    /// Returns whether the search was as complete as the caller's permissions allow.
    fn search_cluster(&self) -> bool {
        let view = self.scope.context.view;
        let mut is_complete = true;
        for resource in view.catalog().searchable() {
            if let Err(failure) = view.search(&resource.kind, Within::Cluster) {
                is_complete &= failure.is_forbidden();
                view.best_effort(Check::Search).note(&resource.kind, failure);
            }
        }
        // Once the run has begun, a failed check holds deletions back by itself.
        is_complete || self.scope.context.progress.has_begun
    }

    fn deleted_against_the_plan(&self, mark: &Mark) -> Vec<ObjectRef> {
        let mut found = BTreeSet::new();
        for object in self.scope.context.view.seen() {
            if installers::cascade_deletes(mark, object) && self.is_meant_to_remain(mark, object) {
                found.insert(object.id.clone());
            }
        }
        found.into_iter().collect()
    }

    /// Whether the plan leaves the object in place, with its mark and without an owner.
    fn is_meant_to_remain(&self, mark: &Mark, object: &Object) -> bool {
        if object.terminating || self.scope.deletes(&object.id) {
            return false;
        }
        let Some(kept) = self.scope.kept.get(&object.id) else {
            let may_be_external = object.id.kind.is_custom() && object.needs_finalizing();
            let may_matter = DATA.contains(&object.id.kind.parts()) || object.is(NAMESPACE) || may_be_external;
            return object.owners.is_empty() && (may_matter || !installers::is_disposable(object));
        };

        let loses_mark = kept.entry.mark.as_deref() == Some(mark)
            && installers::is_marked(mark, object)
            && !matches!(kept.reason, KeepReason::NotOurs(_));
        !loses_mark && object.owners.iter().all(|owner| self.scope.deletes_uid(&owner.uid))
    }

    /// A cascade knows no order but sync waves, and takes no care of what it deletes.
    fn members_that_need_order(&self) -> Vec<ObjectRef> {
        let context = self.scope.context;
        let mut controllers = BTreeSet::new();
        for entry in self.scope.entries.iter().filter(|entry| entry.object.needs_finalizing()) {
            for controller in context.graph.controllers.of(entry.id()).iter().filter(|controller| controller.writes()) {
                controllers.insert(controller.workload.id.clone());
            }
        }

        let mut found = Vec::new();
        for member in &self.inventory.members {
            let Some(entry) = self.scope.entry(&member.id) else { continue };
            if member.id != self.object.id && (controllers.contains(&member.id) || self.needs_care(entry)) {
                found.push(member.id.clone());
            }
        }
        found
    }

    fn needs_care(&self, member: &ScopeEntry) -> bool {
        // Post-delete hooks cannot be created in a namespace that the cascade has deleted.
        member.object.is(NAMESPACE)
            // It is suspended until its turn, so the cascade would wait for it for ever.
            || installers::of_object(&member.object).is_some()
            || self.scope.propagation(member) == Propagation::Orphan
            || self.leads_to_external_resource(member)
    }

    /// Such an object may need a patch before it is deleted, also if the garbage collector deletes it.
    fn leads_to_external_resource(&self, member: &ScopeEntry) -> bool {
        let mut tree = self.scope.entries.iter().filter(|entry| entry.root.id == *member.id());
        tree.any(|entry| self.scope.context.sharing(&entry.object).is_some())
    }
}
