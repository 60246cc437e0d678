//! Finds the workloads that may act on a kind: from an RBAC rule to its binding, ServiceAccount and workload.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;

use super::rbac::{Fit, Grant, READ, Rbac, ServiceAccounts, WRITE};
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Within};
use crate::k8s::kinds::{SERVICE_ACCOUNT, WORKLOADS};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// What a workload may do to a kind. A later variant is stronger evidence that it is the kind's controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    /// A rule names the custom kind, but only to read it.
    Reads,
    WritesByWildcard,
    WritesByName,
}

/// A binding and the role that it grants. Without either, the permission is gone.
#[derive(Clone)]
pub struct BoundRole {
    pub binding: ObjectRef,
    pub role: ObjectRef,
}

#[derive(Clone)]
pub struct Controller {
    pub workload: LiveObject,
    pub permission: Permission,
    /// Each of these gives it that permission.
    pub grants: Vec<BoundRole>,
}

impl Controller {
    pub fn writes(&self) -> bool {
        self.permission != Permission::Reads
    }

    pub fn is_running(&self) -> bool {
        !self.workload.terminating && self.workload.workload().is_some_and(|pods| pods.replicas != Some(0))
    }
}

pub fn service_account_of(object: &Object) -> Option<ObjectRef> {
    Some(ObjectRef::new(SERVICE_ACCOUNT, object.id.ns(), &object.workload()?.service_account))
}

type Cache<K, V> = RefCell<HashMap<K, Rc<V>>>;

/// Answers questions about controllers, and reads RBAC only once one is asked.
pub struct Controllers<'v> {
    pub view: &'v View<'v>,
    fallback: BTreeSet<Name>,
    rbac: OnceCell<Rbac>,
    by_kind_and_namespace: Cache<(GroupKind, Option<Name>), Vec<Controller>>,
    workloads: Cache<Name, Vec<LiveObject>>,
}

impl<'v> Controllers<'v> {
    /// A caller who may not read the whole cluster is taken to see the `fallback` namespaces.
    pub fn new(view: &'v View<'v>, fallback: BTreeSet<Name>) -> Self {
        Self {
            view,
            fallback,
            rbac: OnceCell::new(),
            by_kind_and_namespace: Cache::default(),
            workloads: Cache::default(),
        }
    }

    pub fn rbac(&self) -> &Rbac {
        self.rbac.get_or_init(|| Rbac::load(self.view, &self.fallback))
    }

    /// The workloads of a namespace that have not finished. A Deployment stands for its ReplicaSets and pods.
    pub fn workloads_in(&self, namespace: &Name) -> Rc<Vec<LiveObject>> {
        let mut cache = self.workloads.borrow_mut();
        cache.entry(namespace.clone()).or_insert_with(|| Rc::new(self.list_workloads(namespace))).clone()
    }

    fn list_workloads(&self, namespace: &str) -> Vec<LiveObject> {
        let reads = self.view.best_effort(Check::Controllers);
        let mut workloads = Vec::new();
        for kind in WORKLOADS {
            for object in reads.list(kind, Within::Namespace(namespace), Depth::Full) {
                let is_active = object.workload().is_some_and(|pods| !pods.finished);
                if is_active && !self.runs_for_its_owner(&object) {
                    workloads.push(object);
                }
            }
        }
        workloads
    }

    /// Whether an owner of the workload is a workload with the same ServiceAccount.
    fn runs_for_its_owner(&self, object: &Object) -> bool {
        for reference in object.owners.iter().filter(|owner| WORKLOADS.contains(&owner.kind().parts())) {
            let Ok(Some(owner)) = self.view.owner(object, reference) else { continue };
            let owner = self.view.best_effort(Check::Controllers).detailed(&owner);
            if service_account_of(&owner) == service_account_of(object) {
                return true;
            }
        }
        false
    }

    pub fn running_as(&self, accounts: &ServiceAccounts) -> Vec<LiveObject> {
        let fits = |object: &&LiveObject| {
            accounts.name.is_none() || object.workload().map(|pods| &pods.service_account) == accounts.name.as_ref()
        };
        self.workloads_in(&accounts.namespace).iter().filter(fits).cloned().collect()
    }

    /// The workloads that may act on objects of this one's kind, in its namespace.
    pub fn of(&self, id: &ObjectRef) -> Rc<Vec<Controller>> {
        let mut cache = self.by_kind_and_namespace.borrow_mut();
        let key = (id.kind.clone(), id.namespace.clone());
        cache.entry(key).or_insert_with(|| Rc::new(self.find(id))).clone()
    }

    /// The controllers whose rules name the kind and allow them to write it.
    pub fn named(&self, id: &ObjectRef) -> Vec<Controller> {
        self.of(id).iter().filter(|controller| controller.permission == Permission::WritesByName).cloned().collect()
    }

    fn find(&self, id: &ObjectRef) -> Vec<Controller> {
        let Some(resource) = self.view.catalog().get(&id.kind) else { return Vec::new() };
        let mut found: BTreeMap<ObjectRef, Controller> = BTreeMap::new();
        for grant in self.rbac().granted_in(id.namespace.clone()) {
            let Some(permission) = self.permission(grant, resource) else { continue };
            for workload in grant.service_accounts.iter().flat_map(|accounts| self.running_as(accounts)) {
                let new = Controller { workload: workload.clone(), permission, grants: Vec::new() };
                let controller = found.entry(workload.id.clone()).or_insert_with(|| new.clone());
                if permission > controller.permission {
                    *controller = new;
                }
                if permission == controller.permission {
                    controller.grants.push(BoundRole { binding: grant.binding.id.clone(), role: grant.role.clone() });
                }
            }
        }
        found.into_values().collect()
    }

    fn permission(&self, grant: &Grant, resource: &Resource) -> Option<Permission> {
        if grant.is_for_people() {
            return None;
        }
        match grant.fit(self.view, resource, &WRITE) {
            Some(Fit::Named) => Some(Permission::WritesByName),
            Some(Fit::Wildcard) => Some(Permission::WritesByWildcard),
            None if resource.kind.is_custom() && grant.fit(self.view, resource, &READ) == Some(Fit::Named) => {
                Some(Permission::Reads)
            }
            None => None,
        }
    }

    /// The workloads whose pods a Service selects.
    pub fn behind(&self, service: &ObjectRef) -> Vec<LiveObject> {
        let live = self.view.best_effort(Check::Webhooks).get(service, Depth::Full);
        let selector = live.as_ref().and_then(|live| live.as_service()).map(|service| &service.spec.selector);
        let (Some(namespace), Some(selector)) = (&service.namespace, selector.filter(|selector| !selector.is_empty()))
        else {
            return Vec::new();
        };
        let is_selected = |object: &&LiveObject| {
            object.workload().is_some_and(|pods| selector.iter().all(|(key, value)| pods.pod_labels.has(key, value)))
        };
        self.workloads_in(namespace).iter().filter(is_selected).cloned().collect()
    }
}

pub fn is_run_by_a_workload(object: &Object) -> bool {
    object.owners.iter().any(|owner| WORKLOADS.contains(&owner.kind().parts()))
}
