//! Looks over a finished scope for what must be spared because of things outside it.

use foldhash::HashMap;

use super::volumes::bound_pvc;
use super::{Scope, ScopeEntry};
use crate::analysis::{references, webhooks};
use crate::external;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, Object};
use crate::model::keep::KeepReason;
use crate::teardown::plan::Origin;
use crate::util::json::Lookup;

impl Scope<'_> {
    pub(super) fn review(&self) -> Vec<(Uid, KeepReason)> {
        let sparable = |entry: &&ScopeEntry| !entry.object.terminating && entry.unreadable.is_none();
        let needed = self
            .needed()
            .into_iter()
            .filter_map(|(id, by)| Some((&self.entries[self.index_of(&id)?], KeepReason::NeededBy(by))));
        let mut found: Vec<_> = needed.filter(|(entry, _)| sparable(entry)).collect();
        found
            .extend(self.entries.iter().filter(sparable).filter_map(|entry| Some((entry, self.serves_others(entry)?))));
        found.into_iter().map(|(entry, stay)| (entry.object.uid.clone(), stay)).collect()
    }

    fn serves_others(&self, entry: &ScopeEntry) -> Option<KeepReason> {
        let (view, object) = (self.context.view, &*entry.object);
        let holds = |others: Vec<ObjectRef>| {
            let stays_anyway = |other: &&ObjectRef| {
                self.stays.get(other).is_some_and(|(_, stay)| stay.protects() || stay.taken_by().is_some())
            };
            match others.iter().find(stays_anyway) {
                Some(staying) => Some(KeepReason::NeededBy(staying.clone())),
                None => (!others.is_empty()).then_some(KeepReason::Holds(others)),
            }
        };
        let is_outside = |id: &ObjectRef| !self.has(id);
        match object.id.kind.parts() {
            NAMESPACE if !entry.is_target() => {
                let mut others: Vec<_> =
                    self.context.census.contents(&object.id.name).iter().filter(|o| is_outside(&o.id)).collect();
                others.sort_by_key(|other| !other.owners.is_empty());
                let failed = self.unsearched.get(&object.id.name).and_then(|kinds| kinds.iter().next());
                let unsearchable =
                    failed.map(|(kind, failure)| KeepReason::Unsearchable(format!("cannot list {kind}: {failure}")));
                holds(others.iter().map(|other| other.id.clone()).collect()).or(unsearchable)
            }
            CRD => match self.instances(object) {
                Ok(instances) => {
                    holds(instances.iter().map(|instance| instance.id.clone()).filter(is_outside).collect())
                }
                // Recorded instances that cannot be read hold the CRD back until they can.
                Err(_) if self.has_unreadable_instances(object) => None,
                Err(failure) => Some(KeepReason::Unsearchable(format!("cannot list its instances: {failure}"))),
            },
            PVC if entry.origin == Origin::Volume => self.outside_user(object).map(KeepReason::InUse),
            PV => {
                let claim = view.peek(&bound_pvc(object).filter(is_outside)?, Depth::Metadata)?;
                let is_bound = object.body().text("/spec/claimRef/uid").is_none_or(|uid| *uid == *claim.uid.0);
                (is_bound && !claim.terminating).then(|| KeepReason::InUse(claim.id.clone()))
            }
            _ => None,
        }
    }

    fn has_unreadable_instances(&self, crd: &Object) -> bool {
        let kind = self.context.view.catalog().by_plural(&crd.id.name).map(|resource| &resource.kind);
        self.entries.iter().any(|entry| entry.unreadable.is_some() && Some(&entry.id().kind) == kind)
    }

    /// What kept objects and the remaining holders of backends need, each with who needs it.
    fn needed(&self) -> Vec<(ObjectRef, ObjectRef)> {
        let (context, controllers) = (self.context, &self.context.controllers);
        let mut needed = Vec::new();
        let protecting = self.stays.values().filter(|(entry, stay)| stay.protects() && !entry.object.is(CRD));
        let mut names = None;
        for (ScopeEntry { object, .. }, stay) in protecting {
            let names: &HashMap<_, _> = names.get_or_insert_with(|| self.by_name());
            let mut needs = controllers.needs(object);
            needs.extend(lives_and_dies_with(object));
            needs.extend(self.named_by(object, names).into_iter().map(|index| self.entries[index].id().clone()));
            for call in webhooks::calls(object) {
                needs.extend(webhooks::backends(controllers, &call.service).iter().map(|backend| backend.id.clone()));
                needs.push(call.service);
            }
            // Another holder of a shared object expects its controller to be somebody's member; that is a refusal.
            if object.id.kind.is_custom()
                && object.needs_finalizing()
                && !matches!(stay, KeepReason::Shared(_))
                && !context.options.abandon
            {
                let named = controllers.named(&object.id);
                for controller in named.iter().filter(|_| named.iter().all(|other| self.has(&other.workload.id))) {
                    needs.push(controller.workload.id.clone());
                }
            }
            needed.extend(needs.into_iter().map(|need| (need, object.id.clone())));
        }
        for entry in &self.entries {
            let Some(sharing) = external::sharing(context.view, &context.options.rules, &entry.object) else {
                continue;
            };
            for other in sharing.others.iter().filter(|other| !self.has(&other.id)) {
                let needs =
                    sharing.backend.state.clone().into_iter().chain(sharing.backend.rule.connection_secret(other));
                needed.extend(needs.map(|need| (need, other.id.clone())));
            }
        }
        needed
    }

    pub fn by_name(&self) -> HashMap<&str, Vec<usize>> {
        let mut names: HashMap<_, Vec<_>> = HashMap::default();
        self.entries
            .iter()
            .enumerate()
            .for_each(|(index, entry)| names.entry(&*entry.id().name).or_default().push(index));
        names
    }

    /// The entries that an object names in its fields.
    pub fn named_by(&self, object: &Object, names: &HashMap<&str, Vec<usize>>) -> Vec<usize> {
        let choose = |reference: references::Reference| {
            let named =
                names.get(reference.name).into_iter().flatten().map(|index| (*index, self.entries[*index].id()));
            reference.choose(named, |(_, id)| id).into_iter().map(|(index, _)| index)
        };
        references::of(object).into_iter().flat_map(choose).collect()
    }
}

/// The object, other than an owner, whose deletion makes the control plane or a storage driver delete this one.
fn lives_and_dies_with(object: &Object) -> Option<ObjectRef> {
    match object.id.kind.parts() {
        PV => bound_pvc(object).filter(|_| object.body().str("/spec/persistentVolumeReclaimPolicy") == "Delete"),
        ENDPOINTS => Some(ObjectRef { kind: SERVICE.into(), ..object.id.clone() }),
        SECRET => Some(ObjectRef::new(
            SERVICE_ACCOUNT,
            object.id.ns(),
            object.annotations.get("kubernetes.io/service-account.name")?,
        )),
        _ => None,
    }
}
