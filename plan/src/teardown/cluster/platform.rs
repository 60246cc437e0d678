//! What a cluster needs in order to run, and so keeps when it is emptied.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::needs;
use crate::analysis::controllers::{Controllers, service_account_of};
use crate::analysis::owners::OwnerIndex;
use crate::analysis::webhooks;
use crate::external;
use crate::installers;
use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::kinds::{
    CLUSTER_ROLE_BINDING, DATA, NAMESPACE, NODE, PVC, SERVICE, SERVICE_ACCOUNT, SYSTEM_NAMESPACES, WORKLOADS,
};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::Shape;
use crate::model::external_kinds::Nature;
use crate::model::marks::Holder;
use crate::model::options::{Include, Options};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

#[derive(Default)]
pub struct Platform {
    /// These are kept even if an installation lists them.
    protected: HashSet<Uid>,
    /// These are kept unless an installation lists them.
    spared: HashSet<Uid>,
    /// The charts that are kept whole.
    installations: BTreeSet<Holder>,
}

impl Platform {
    pub fn protects(&self, object: &Object) -> bool {
        self.protected.contains(&object.uid)
    }

    pub fn has(&self, object: &Object) -> bool {
        self.protects(object) || self.spared.contains(&object.uid)
    }

    pub fn has_installation(&self, holder: &Holder) -> bool {
        self.installations.contains(holder)
    }

    pub(super) fn find(view: &View, options: &Options) -> Self {
        let mut search = Search {
            view,
            options,
            controllers: Controllers::new(view, BTreeSet::new()),
            index: OwnerIndex::new(view),
            namespaces: SYSTEM_NAMESPACES.into_iter().filter(|name| *name != "default").map(Name::from).collect(),
            platform: Self::default(),
        };
        search.protect_managed_objects();
        search.protect_callers_permissions();
        search.spare_unmarked_objects();
        search.give_up_external_resources();
        search.platform
    }
}

struct Search<'v> {
    view: &'v View<'v>,
    options: &'v Options,
    controllers: Controllers<'v>,
    index: OwnerIndex<'v>,
    /// The namespaces in which whatever no installation has marked is the platform's.
    namespaces: BTreeSet<Name>,
    platform: Platform,
}

impl<'v> Search<'v> {
    fn workloads(&self) -> impl Iterator<Item = &'v LiveObject> + use<'v> {
        let view = self.view;
        WORKLOADS.into_iter().flat_map(move |kind| view.seen_of(&kind.into()))
    }

    fn get(&self, id: &ObjectRef) -> Option<LiveObject> {
        self.view.best_effort(Check::Controllers).get(id, Depth::Metadata)
    }

    /// What has a platform's mark, and the network agent and DNS whoever installed them.
    fn protect_managed_objects(&mut self) {
        let habits = self.options.rules.habits();
        let marked: Vec<&LiveObject> =
            self.view.seen().filter(|object| habits.is_managed_by_platform(object)).collect();
        self.namespaces
            .extend(marked.iter().filter(|object| object.is(NAMESPACE)).map(|object| object.id.name.clone()));
        self.namespaces.remove("default");

        let mut roots: Vec<LiveObject> =
            self.workloads().filter(|workload| habits.is_network_or_dns(workload)).cloned().collect();
        for agent in roots.clone() {
            roots.extend(needs::operators_of(&self.controllers, &agent));
        }
        let agents = roots.clone();
        self.namespaces
            .extend(agents.iter().filter_map(|agent| agent.id.namespace.clone()).filter(|name| &**name != "default"));

        for object in marked {
            // A platform's quota or certificate in somebody's namespace must not keep that namespace.
            if object.workload().is_some()
                || object.id.namespace.as_ref().is_none_or(|name| self.namespaces.contains(name))
            {
                roots.push(object.clone());
            } else {
                self.platform.spared.insert(object.uid.clone());
            }
        }

        let workloads: Vec<LiveObject> = roots.iter().filter(|root| root.workload().is_some()).cloned().collect();
        roots.extend(self.installed_with(&workloads));
        for agent in &agents {
            let crds = needs::crds_of(&self.controllers, agent);
            roots.extend(crds.into_iter().filter(|crd| !installers::is_part_of_an_installation(crd)));
        }
        roots.extend(self.view.seen_of(&NODE.into()).filter(|node| node.owners.is_empty()).cloned());
        for name in SYSTEM_NAMESPACES {
            roots.extend(self.get(&ObjectRef::cluster_scoped(NAMESPACE, name)));
        }
        self.protect(roots);
    }

    /// A chart is one product, and is kept whole. Any other installation may have apps too, in other namespaces.
    fn installed_with(&mut self, workloads: &[LiveObject]) -> Vec<LiveObject> {
        let mut places: BTreeSet<(Holder, Option<Name>)> = BTreeSet::new();
        for workload in workloads {
            let holders = installers::marking(workload);
            let charts = holders.iter().filter(|holder| installers::is_chart(holder));
            self.platform.installations.extend(charts.cloned());
            if !holders.iter().any(installers::is_chart) {
                places.extend(holders.into_iter().map(|holder| (holder, workload.id.namespace.clone())));
            }
        }
        if places.is_empty() && self.platform.installations.is_empty() {
            return Vec::new();
        }

        let mut found = Vec::new();
        for object in self.view.seen().filter(|object| installers::of_object(object).is_none()) {
            let is_kept = |holder: Holder| {
                self.platform.has_installation(&holder) || places.contains(&(holder, object.id.namespace.clone()))
            };
            let is_record =
                installers::recorded_in(object).is_some_and(|holder| self.platform.has_installation(&holder));
            if is_record || installers::marking(object).into_iter().any(is_kept) {
                found.push(object.clone());
            }
        }
        found
    }

    fn protect_callers_permissions(&mut self) {
        let Some(caller) = self.view.caller() else { return };
        let mut ids = Vec::new();
        for grant in self.controllers.rbac().grants.iter().filter(|grant| grant.applies_to(caller)) {
            // A role that every user has, in one namespace, is not what lets the caller empty the cluster.
            if grant.binding.id.namespace.is_none() && !self.is_for_everybody(&grant.binding) {
                ids.extend(grant.objects(self.view));
            }
        }

        // The run itself may be in a pod.
        if let Some((namespace, name)) = caller.service_account() {
            let account = ObjectRef::new(SERVICE_ACCOUNT, namespace, name);
            let is_callers = |object: &&LiveObject| {
                service_account_of(object).as_ref() == Some(&account)
                    || object.annotations.has("kubernetes.io/service-account.name", name)
            };
            ids.extend(
                self.index.contents(namespace).iter().copied().filter(is_callers).map(|object| object.id.clone()),
            );
            ids.push(account);
        }
        self.protect(ids.iter().filter_map(|id| self.get(id)).collect());
    }

    fn is_for_everybody(&self, binding: &Object) -> bool {
        let Some(Shape::RoleBinding(shape)) = binding.shape() else { return false };
        let is_broad = |name: &str| matches!(name, "system:authenticated" | "system:unauthenticated");
        installers::is_part_of_an_installation(binding) && shape.subjects.iter().any(|subject| is_broad(&subject.name))
    }

    fn protect(&mut self, mut unvisited: Vec<LiveObject>) {
        while let Some(object) = unvisited.pop() {
            if self.platform.protected.insert(object.uid.clone()) {
                let mut needed = self.needs_of(&object);
                needed.extend(object.id.containing_namespace().and_then(|namespace| self.get(&namespace)));
                unvisited.extend(needed);
            }
        }
    }

    fn needs_of(&self, object: &LiveObject) -> Vec<LiveObject> {
        let is_called = webhooks::is_caller(object);
        let object = if is_called { self.view.best_effort(Check::Webhooks).detailed(object) } else { object.clone() };
        needs::of(&self.controllers, &object).iter().filter_map(|id| self.get(id)).collect()
    }

    fn spare_unmarked_objects(&mut self) {
        let is_candidate = |object: &&LiveObject| {
            object.id.namespace.as_ref().is_none_or(|name| self.namespaces.contains(name) || &**name == "default")
        };
        let mut unvisited = Vec::new();
        for object in self.view.seen().filter(is_candidate) {
            if self.platform.protects(object)
                || (!installers::is_part_of_an_installation(object) && self.is_platforms(object))
            {
                unvisited.push(object.clone());
            }
        }
        unvisited.extend(self.workloads().filter(|workload| self.platform.protects(workload)).cloned());

        let mut visited = HashSet::default();
        while let Some(object) = unvisited.pop() {
            if !visited.insert(object.uid.clone()) {
                continue;
            }
            let mut related = self.needs_of(&object);
            related.retain(|needed| !installers::is_part_of_an_installation(needed));
            unvisited.extend(related);
            unvisited.extend(self.index.children(&object.uid).iter().map(|child| LiveObject::clone(child)));
        }
        self.platform.spared.extend(visited);

        for caller in webhooks::callers(self.view) {
            let is_kept = |id: &ObjectRef| self.get(id).is_some_and(|service| self.platform.has(&service));
            let calls = webhooks::calls(&caller);
            if !installers::is_part_of_an_installation(&caller) && calls.iter().all(|call| is_kept(&call.service)) {
                self.platform.spared.insert(caller.uid.clone());
            }
        }
    }

    /// Whether an object that no installation has marked counts as the platform's.
    fn is_platforms(&self, object: &LiveObject) -> bool {
        if self.options.rules.habits().may_be_platforms(object) {
            return true;
        }
        if installers::of_object(object).is_some() || !object.owners.is_empty() {
            return false;
        }

        let crd = if object.id.kind.is_custom() { self.view.catalog().crd_of(&object.id.kind) } else { None };
        let has_platforms_crd = crd.and_then(|id| self.get(&id)).is_some_and(|crd| self.platform.protects(&crd));
        match &object.id.namespace {
            Some(name) => {
                let has_somebodys_controller =
                    object.id.kind.is_custom() && object.needs_finalizing() && !has_platforms_crd;
                self.namespaces.contains(name) && !has_somebodys_controller
            }
            None => has_platforms_crd || self.grants_access_from_outside(object),
        }
    }

    /// A cloud's own controllers have no pods, and people need their access until the cluster is destroyed.
    fn grants_access_from_outside(&self, object: &LiveObject) -> bool {
        if !object.is(CLUSTER_ROLE_BINDING) {
            return false;
        }
        let binding = self.view.best_effort(Check::Controllers).detailed(object);
        let Some(Shape::RoleBinding(shape)) = binding.shape() else { return false };
        shape.subjects.iter().any(|subject| match &subject.namespace {
            Some(namespace) => self.namespaces.contains(namespace.as_str()),
            None => subject.kind != "ServiceAccount",
        })
    }

    /// A load balancer or a disk is deleted wherever it is.
    fn give_up_external_resources(&mut self) {
        let platform_objects = self.view.seen().filter(|object| self.platform.has(object));
        let mut unvisited: Vec<LiveObject> =
            platform_objects.filter(|object| self.is_external(object)).cloned().collect();
        for object in &unvisited {
            self.platform.protected.remove(&object.uid);
        }

        // A PVC cannot be deleted while a pod mounts it.
        if self.options.includes(&Include::Kept) {
            let pvcs: Vec<ObjectRef> =
                unvisited.iter().filter(|object| object.is(PVC)).map(|pvc| pvc.id.clone()).collect();
            let mounts_one = |workload: &&LiveObject| {
                let in_namespace = pvcs.iter().filter(|pvc| pvc.namespace == workload.id.namespace);
                workload.workload().is_some_and(|pods| in_namespace.into_iter().any(|pvc| pods.mounts_pvc(&pvc.name)))
            };
            unvisited.extend(self.workloads().filter(mounts_one).cloned());
        }

        // An owner that is only spared would make it again.
        while let Some(object) = unvisited.pop() {
            if !self.platform.protects(&object) && self.platform.spared.remove(&object.uid) {
                unvisited
                    .extend(object.owners.iter().filter_map(|owner| self.get(&self.view.owner_id(&object, owner))));
            }
        }
    }

    fn is_external(&self, object: &LiveObject) -> bool {
        let kind = &object.id.kind;
        if DATA.contains(&kind.parts()) {
            return true;
        }
        if !kind.is_custom() && !object.is(SERVICE) && !object.needs_finalizing() {
            return false;
        }
        let object = self.view.best_effort(Check::ExternalResources).detailed(object);
        // The platform's own kinds have finalizers too, so only what a rule describes counts.
        let footprint = external::footprint(self.view, &self.options.rules, &object);
        let Some(found) = footprint else { return false };
        let is_guessed = found.nature == Nature::Resource && found.on_deletion == external::OnDeletion::MayBeDestroyed;
        !is_guessed
    }
}
