//! Finds the workloads that may act on a kind: rule → binding → ServiceAccount → workload.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;

use crate::analysis::rbac::{Account, Fit, READ, Rbac, WRITE};
use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::view::View;

#[derive(Clone)]
pub struct Controller {
    pub workload: LiveObject,
    /// A workload that can only read a kind counts as a wildcard match.
    pub fit: Fit,
    pub writes: bool,
    /// Each binding, with its role, that gives it this fit.
    pub grants: Vec<[ObjectRef; 2]>,
}

impl Controller {
    pub fn is_running(&self) -> bool {
        !self.workload.terminating && self.workload.workload().is_some_and(|pods| pods.replicas != Some(0))
    }

    pub fn account(&self) -> Option<ObjectRef> {
        account_of(&self.workload)
    }
}

pub fn account_of(object: &Object) -> Option<ObjectRef> {
    Some(ObjectRef::new(SERVICE_ACCOUNT, object.id.ns(), &object.workload()?.account))
}

type Cache<K, V> = RefCell<HashMap<K, Rc<V>>>;

/// Answers questions about controllers, and reads RBAC only once one is asked.
pub struct Controllers<'v> {
    pub view: &'v View<'v>,
    fallback: BTreeSet<Name>,
    rbac: OnceCell<Rbac>,
    found: Cache<(GroupKind, Option<Name>), Vec<Controller>>,
    workloads: Cache<Name, Vec<LiveObject>>,
}

impl<'v> Controllers<'v> {
    /// A caller who may not read the whole cluster is taken to see the `fallback` namespaces.
    pub fn new(view: &'v View<'v>, fallback: BTreeSet<Name>) -> Self {
        Self { view, fallback, rbac: OnceCell::new(), found: Cache::default(), workloads: Cache::default() }
    }

    pub fn rbac(&self) -> &Rbac {
        self.rbac.get_or_init(|| Rbac::load(self.view, &self.fallback))
    }

    /// The workloads of a namespace that have not run to their end, without those that run for an owner among them.
    pub fn workloads_in(&self, namespace: &Name) -> Rc<Vec<LiveObject>> {
        let list = || {
            let all =
                WORKLOADS.into_iter().flat_map(|kind| self.view.list(kind, namespace, Depth::Full).unwrap_or_default());
            let is_workload = |owner: &crate::k8s::object::Owner| WORKLOADS.contains(&owner.kind().parts());
            let is_top = |object: &LiveObject| {
                let mut owners = object.owners.iter().filter(|owner| is_workload(owner));
                let stands_for_it = |owner: LiveObject| account_of(&self.view.detailed(&owner)) == account_of(object);
                !owners.any(|owner| self.view.owner(object, owner).ok().flatten().is_some_and(stands_for_it))
            };
            Rc::new(
                all.filter(|object| object.workload().is_some_and(|pods| !pods.finished) && is_top(object)).collect(),
            )
        };
        self.workloads.borrow_mut().entry(namespace.clone()).or_insert_with(list).clone()
    }

    pub fn running_as(&self, (namespace, name): &Account) -> Vec<LiveObject> {
        let runs_as =
            |object: &&LiveObject| name.is_none() || object.workload().map(|pods| &pods.account) == name.as_ref();
        self.workloads_in(namespace).iter().filter(runs_as).cloned().collect()
    }

    pub fn of(&self, id: &ObjectRef) -> Rc<Vec<Controller>> {
        let key = (id.kind.clone(), id.namespace.clone());
        self.found.borrow_mut().entry(key).or_insert_with(|| Rc::new(self.find(id))).clone()
    }

    /// The controllers whose rules name the kind and allow them to write it.
    pub fn named(&self, id: &ObjectRef) -> Vec<Controller> {
        self.of(id).iter().filter(|controller| controller.fit == Fit::Named).cloned().collect()
    }

    fn find(&self, id: &ObjectRef) -> Vec<Controller> {
        let Some(resource) = self.view.catalog().get(&id.kind) else { return Vec::new() };
        let mut found: BTreeMap<ObjectRef, Controller> = BTreeMap::new();
        for grant in self.rbac().granted_in(id.namespace.clone()) {
            let watches = || id.kind.is_custom() && grant.fit(self.view, resource, &READ) == Some(Fit::Named);
            let (fit, writes) = match grant.fit(self.view, resource, &WRITE) {
                Some(fit) => (fit, true),
                None if watches() => (Fit::Wildcard, false),
                None => continue,
            };
            for workload in grant.accounts.iter().flat_map(|account| self.running_as(account)) {
                let new = Controller { workload: workload.clone(), fit, writes, grants: Vec::new() };
                let known = found.entry(workload.id.clone()).or_insert_with(|| new.clone());
                if (fit, writes) > (known.fit, known.writes) {
                    *known = new;
                }
                if (fit, writes) == (known.fit, known.writes) {
                    known.grants.push([grant.binding.id.clone(), grant.role.clone()]);
                }
            }
        }
        found.into_values().collect()
    }

    /// What a workload or pod needs in order to run and to act. Claims are among them.
    pub fn needs(&self, object: &Object) -> Vec<ObjectRef> {
        let (Some(pods), Some(account)) = (object.workload(), account_of(object)) else { return Vec::new() };
        let (view, namespace) = (self.view, object.id.ns());
        let named = |(kind, name): &(KnownKind, Box<str>)| {
            view.catalog().normalize(&ObjectRef::new(*kind, "", name), namespace)
        };
        let mut needs: Vec<_> = pods.uses.iter().map(named).collect();
        needs.extend(self.rbac().granted_to(namespace, &pods.account).flat_map(|grant| grant.objects(view)));
        for policy in view.list(NETWORK_POLICY, namespace, Depth::Full).unwrap_or_default() {
            if pods.pod_labels.match_selector(&policy.body()["spec"]["podSelector"]) {
                needs.push(policy.id.clone());
            }
        }
        needs.push(account);
        needs
    }
}
