//! What a cluster needs in order to run, and so keeps when it is emptied.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::graph::controllers::service_account_of;
use crate::graph::edge::Need;
use crate::graph::relationships::{is_caller, is_workload};
use crate::graph::{Effort, Graph};
use crate::installers;
use crate::k8s::identity::{Name, ObjectRef, Uid, Within};
use crate::k8s::kinds::{
    CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CRD, DATA, NAMESPACE, NODE, PV, PVC, SERVICE, SERVICE_ACCOUNT,
    SYSTEM_NAMESPACES, VOLUME_ATTACHMENT, WORKLOADS,
};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::{ServiceCall, Shape};
use crate::model::error::Result;
use crate::model::inventory::MemberRole;
use crate::model::marks::Holder;
use crate::model::options::{Include, Options};
use crate::model::product_rules::EDITORS;
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{Failure, Unreadable};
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

    /// Lists the whole cluster, and finds its platform.
    pub(super) fn survey(view: &View, options: &Options) -> Result<Self> {
        let mut required = Ok(());
        for kind in view.catalog().searchable().map(|resource| &resource.kind) {
            // Nearly all of it is deleted, and so has to be read in as much detail as this anyway.
            let Err(failure) = view.list(kind.clone(), Within::Cluster, Depth::for_planning(kind)) else { continue };
            if is_workload(kind) || matches!(kind.parts(), SERVICE | PVC | PV) {
                required = Err(Unreadable::kind(kind.clone(), failure));
            } else {
                // A check refuses the plan for this, unless the plan deletes the APIService that causes it.
                view.best_effort(Check::Search).note(kind, failure);
            }
        }
        // The platform includes what gives the caller its access.
        if view.caller().is_none() {
            let failure = Failure::Unavailable("the server does not say who the caller is".into());
            required = required.and(Err(Unreadable::kind(("authentication.k8s.io", "SelfSubjectReview"), failure)));
        }
        view.settle()?;
        required?;

        let mut search = Search {
            view,
            options,
            graph: Graph::new(view, &options.rules, BTreeSet::new(), Effort::BeforeTeardown),
            namespaces: SYSTEM_NAMESPACES.into_iter().filter(|name| *name != "default").map(Name::from).collect(),
            network_crds: BTreeSet::new(),
            platform: Self::default(),
        };
        search.protect_managed_objects();
        search.protect_callers_permissions();
        search.spare_unmarked_objects();
        search.give_up_external_resources();
        view.settle()?;
        Ok(search.platform)
    }
}

struct Search<'v> {
    view: &'v View<'v>,
    options: &'v Options,
    graph: Graph<'v>,
    /// The namespaces in which whatever no installation has marked is the platform's.
    namespaces: BTreeSet<Name>,
    /// Even what people have made of these kinds configures the network.
    network_crds: BTreeSet<ObjectRef>,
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
        let products = self.options.rules.products();
        let marked: Vec<&LiveObject> =
            self.view.seen().filter(|object| products.is_managed_by_platform(object)).collect();
        self.namespaces
            .extend(marked.iter().filter(|object| object.is(NAMESPACE)).map(|object| object.id.name.clone()));
        self.namespaces.remove("default");

        let mut roots: Vec<LiveObject> =
            self.workloads().filter(|workload| products.is_network_or_dns(workload)).cloned().collect();
        for agent in roots.clone() {
            roots.extend(self.operators_of(&agent));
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

        // Nothing stops a static pod, and the caller may be connected through a proxy.
        roots.extend(self.workloads().filter(|workload| workload.is_static_pod()).cloned());
        roots.extend(self.access_proxies());
        roots.extend(self.installed_with(&roots));
        for agent in &agents {
            let crds = self.crds_of(agent);
            self.network_crds.extend(crds.iter().map(|crd| crd.id.clone()));
            roots.extend(crds.into_iter().filter(|crd| !installers::is_part_of_an_installation(crd)));
        }

        roots.extend(self.view.seen_of(&NODE.into()).filter(|node| node.owners.is_empty()).cloned());
        for name in SYSTEM_NAMESPACES {
            roots.extend(self.get(&ObjectRef::cluster_scoped(NAMESPACE, name)));
        }
        self.protect(roots);
    }

    /// The workloads that pass on people's requests under those people's names.
    fn access_proxies(&self) -> Vec<LiveObject> {
        let has = |list: &[String], word: &str| list.iter().any(|listed| listed == word);
        let mut proxies = Vec::new();
        for grant in self.graph.controllers.rbac().granted_in(None) {
            let mut rules =
                grant.live_role(self.view).and_then(|role| role.as_role()).into_iter().flat_map(|role| &role.rules);
            if rules.any(|rule| has(&rule.verbs, "impersonate") && has(&rule.resources, "users")) {
                proxies.extend(
                    grant.service_accounts.iter().flat_map(|accounts| self.graph.controllers.running_as(accounts)),
                );
            }
        }
        proxies
    }

    /// A chart is one product, and is kept whole. Any other installation may have apps too, in other namespaces.
    fn installed_with(&mut self, roots: &[LiveObject]) -> Vec<LiveObject> {
        let mut places: BTreeSet<(Holder, Option<Name>)> = BTreeSet::new();
        let mut sources = BTreeSet::new();
        for root in roots {
            let mut holders = if root.workload().is_some() { installers::marking(root) } else { Vec::new() };
            holders.extend(installers::recorded_in(root));
            holders.extend(installers::helm_release_of(self.view, root).map(Holder::Installation));
            for holder in &holders {
                if let Holder::Installation(chart) = holder
                    && installers::is_chart(holder)
                {
                    self.platform.installations.insert(holder.clone());
                    sources.insert(Source::Named(chart.clone()));
                }
            }
            if !holders.iter().any(installers::is_chart) {
                places.extend(holders.into_iter().map(|holder| (holder, root.id.namespace.clone())));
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

        // A chart's CRDs have no marks.
        for inventory in sources.iter().filter_map(|source| installers::read(self.view, source).ok()?) {
            let crds = inventory.members.iter().filter(|member| member.role == MemberRole::LeftCrd);
            found.extend(crds.filter_map(|member| self.get(&member.id)));
        }
        found
    }

    fn protect_callers_permissions(&mut self) {
        let Some(caller) = self.view.caller() else { return };
        let mut ids = Vec::new();
        for grant in self.graph.controllers.rbac().grants.iter().filter(|grant| grant.applies_to(caller)) {
            // A role that every user has, in one namespace, is not what lets the caller empty the cluster.
            if grant.binding.id.namespace.is_none() && !is_for_everybody(&grant.binding) {
                ids.extend_from_slice(grant.objects(self.view));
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
                self.graph.contents(&namespace.into()).into_iter().filter(is_callers).map(|object| object.id.clone()),
            );
            ids.push(account);
        }
        self.protect(ids.iter().filter_map(|id| self.get(id)).collect());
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
        let mut needs = self.graph.needs_to_be_kept(object);
        needs.extend(object.owners.iter().map(|owner| self.view.owner_id(object, owner)));
        needs.extend(self.view.catalog().crd_of(&object.id.kind).filter(|_| object.id.kind.is_custom()));
        needs.iter().filter_map(|id| self.get(id)).collect()
    }

    /// The operators that run an agent through a custom resource.
    fn operators_of(&self, agent: &Object) -> Vec<LiveObject> {
        let owners = agent.owners.iter().filter(|owner| owner.kind().is_custom());
        let controllers = owners.flat_map(|owner| self.graph.controllers.named(&self.view.owner_id(agent, owner)));
        controllers.map(|controller| controller.workload).collect()
    }

    /// The CRDs of the API groups that an agent's roles name.
    fn crds_of(&self, agent: &LiveObject) -> Vec<LiveObject> {
        let needs = self.needs_of(agent);
        let roles = needs.iter().filter(|needed| needed.is(CLUSTER_ROLE)).filter_map(|role| role.as_role());
        let groups: Vec<&String> = roles.flat_map(|role| &role.rules).flat_map(|rule| &rule.api_groups).collect();
        let is_named = |crd: &&LiveObject| {
            crd.id.name.split_once('.').is_some_and(|(_, group)| groups.iter().any(|named| *named == group))
        };
        self.view.seen_of(&CRD.into()).filter(is_named).cloned().collect()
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
            // An attachment ends with its pod, so it keeps no driver.
            related.retain(|needed| !installers::is_part_of_an_installation(needed) && !object.is(VOLUME_ATTACHMENT));
            unvisited.extend(related);
            unvisited.extend(self.graph.children(&object.uid).into_iter().cloned());
        }
        self.platform.spared.extend(visited);

        for caller in self.view.seen().filter(|object| is_caller(&object.id.kind)) {
            let is_kept =
                |call: &ServiceCall| self.get(&call.service.id()).is_some_and(|service| self.platform.has(&service));
            if !installers::is_part_of_an_installation(caller) && caller.calls().iter().all(is_kept) {
                self.platform.spared.insert(caller.uid.clone());
            }
        }
    }

    /// Whether an object that no installation has marked counts as the platform's.
    fn is_platforms(&self, object: &LiveObject) -> bool {
        if self.options.rules.products().may_be_platforms(object) {
            return true;
        }
        if installers::of_object(object).is_some() || !object.owners.is_empty() {
            return false;
        }

        let crd_id = if object.id.kind.is_custom() { self.view.catalog().crd_of(&object.id.kind) } else { None };
        let has_platforms_crd =
            crd_id.as_ref().and_then(|id| self.get(id)).is_some_and(|crd| self.platform.protects(&crd));
        let is_of_network = crd_id.is_some_and(|id| self.network_crds.contains(&id));
        let is_a_persons = self.was_created_by_a_person(object) && !is_of_network;
        match &object.id.namespace {
            Some(name) if object.id.kind.is_custom() && object.needs_finalizing() => {
                // A distribution that we do not know runs its controllers inside its own server.
                let has_platforms_controller =
                    has_platforms_crd || self.graph.controllers.of(&object.id).iter().all(|found| !found.writes());
                self.namespaces.contains(name) && has_platforms_controller && !is_a_persons
            }
            Some(name) => self.namespaces.contains(name),
            None => (has_platforms_crd && !is_a_persons) || self.grants_access_from_outside(object),
        }
    }

    /// Whether a person's tool has written all of it but its finalizers. People also edit what a platform has made.
    fn was_created_by_a_person(&self, object: &Object) -> bool {
        let creates = |manager: &str| self.options.rules.products().is_author(manager) && !EDITORS.contains(&manager);
        let finalizes =
            |manager: &str| object.finalizers.iter().any(|name| object.manager_of_finalizer(name) == Some(manager));
        let mut managers = object.managers.iter().map(|manager| &**manager);
        managers.clone().any(creates)
            && managers.all(|manager| creates(manager) || finalizes(manager) || EDITORS.contains(&manager))
    }

    /// A cloud's own controllers have no pods, and people need their access until the cluster is destroyed.
    fn grants_access_from_outside(&self, object: &LiveObject) -> bool {
        if !object.is(CLUSTER_ROLE_BINDING) {
            return false;
        }
        let Some(Shape::RoleBinding(shape)) = object.shape() else { return false };
        shape.subjects.iter().any(|subject| match &subject.namespace {
            Some(namespace) => self.namespaces.contains(namespace.as_str()),
            None => subject.kind != "ServiceAccount",
        })
    }

    /// A load balancer or a disk is deleted wherever it is, unless the platform would create it again.
    fn give_up_external_resources(&mut self) {
        let platform_objects = self.view.seen().filter(|object| self.platform.has(object));
        let mut unvisited: Vec<LiveObject> =
            platform_objects.filter(|object| self.is_external(object)).cloned().collect();
        for object in &unvisited {
            self.platform.protected.remove(&object.uid);
        }

        // A PVC cannot be deleted while a pod mounts it.
        if self.options.includes(&Include::Kept) {
            let users =
                unvisited.iter().flat_map(|pvc| self.graph.users_by(pvc, |need| need == Need::Mount, |_| true).found);
            let users: Vec<LiveObject> = users.map(|found| found.user).collect();
            unvisited.extend(users);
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
        if (!kind.is_custom() && !object.is(SERVICE) && !object.needs_finalizing())
            || self.options.rules.products().is_managed_by_platform(object)
        {
            return false;
        }
        // The platform's own kinds have finalizers too, so only what a rule describes counts.
        self.graph.stands_for(object).is_some_and(|footprint| !footprint.is_guess())
    }
}

fn is_for_everybody(binding: &Object) -> bool {
    let Some(Shape::RoleBinding(shape)) = binding.shape() else { return false };
    let is_broad = |name: &str| matches!(name, "system:authenticated" | "system:unauthenticated");
    installers::is_part_of_an_installation(binding) && shape.subjects.iter().any(|subject| is_broad(&subject.name))
}
