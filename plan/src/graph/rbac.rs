//! Who may do what: bindings, the roles that they name, and the ServiceAccounts that they reach.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Within};
use crate::k8s::kinds::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::{PolicyRule, Shape, Subject};
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{Access, Caller, Verb};
use crate::snapshot::view::View;

pub const WRITE: [&str; 3] = ["update", "patch", "delete"];
pub const READ: [&str; 3] = ["get", "list", "watch"];

/// How exactly an RBAC rule points at a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Wildcard,
    /// The rule names the kind's group or its resource.
    Named,
}

/// One ServiceAccount, or all of a namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServiceAccounts {
    pub namespace: Name,
    /// `None` means every ServiceAccount in the namespace.
    pub name: Option<Name>,
}

impl ServiceAccounts {
    fn one(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: Some(name.into()) }
    }

    pub fn all_in(namespace: &str) -> Self {
        Self { namespace: namespace.into(), name: None }
    }

    fn of_subject(subject: &Subject, binding: &ObjectRef) -> Option<Self> {
        let parts: Vec<&str> = subject.name.split(':').collect();
        match (subject.kind.as_str(), &parts[..]) {
            ("ServiceAccount", [name]) => Some(Self::one(subject.namespace.as_deref().unwrap_or(binding.ns()), name)),
            ("User", ["system", "serviceaccount", namespace, name]) => Some(Self::one(namespace, name)),
            ("Group", ["system", "serviceaccounts", namespace]) => Some(Self::all_in(namespace)),
            _ => None,
        }
    }
}

/// How well a role allows any of some verbs on a kind, its status or its finalizers.
pub fn fit(role: &Object, resource: &Resource, verbs: &[&str]) -> Option<Fit> {
    role.as_role()?.rules.iter().filter_map(|rule| rule_fit(rule, resource, verbs)).max()
}

/// Only a kind's own controller is given this.
pub fn may_write_status(role: &Object, resource: &Resource) -> bool {
    let status = format!("{}/status", resource.plural);
    let mut rules = role.as_role().into_iter().flat_map(|role| &role.rules);
    rules.any(|rule| {
        rule_fit(rule, resource, &WRITE) == Some(Fit::Named)
            && rule.resources.iter().any(|listed| *listed == status || listed == "*")
    })
}

fn rule_fit(rule: &PolicyRule, resource: &Resource, verbs: &[&str]) -> Option<Fit> {
    let has = |list: &[String], wanted: &str| list.iter().any(|listed| listed == wanted);
    let names_group = has(&rule.api_groups, &resource.kind.group);
    let names_resource = rule.resources.iter().any(|listed| {
        let subresource = listed.strip_prefix(&*resource.plural);
        matches!(subresource, Some("" | "/status" | "/finalizers"))
    });

    let covers_group = names_group || has(&rule.api_groups, "*");
    let covers_resource = names_resource || has(&rule.resources, "*");
    let covers_verb = has(&rule.verbs, "*") || verbs.iter().any(|verb| has(&rule.verbs, verb));
    if !covers_group || !covers_resource || !covers_verb {
        return None;
    }
    Some(if names_group || names_resource { Fit::Named } else { Fit::Wildcard })
}

/// A binding, with the role that it grants.
pub struct Grant {
    pub binding: LiveObject,
    pub role: ObjectRef,
    pub service_accounts: Vec<ServiceAccounts>,
    live_role: OnceCell<Option<LiveObject>>,
    objects: OnceCell<Vec<ObjectRef>>,
}

impl Grant {
    fn of(binding: LiveObject) -> Option<Self> {
        let Some(Shape::RoleBinding(shape)) = binding.shape() else { return None };
        let role = match shape.role_ref.kind.as_str() {
            "Role" => ObjectRef::new(ROLE, binding.id.ns(), &shape.role_ref.name),
            _ => ObjectRef::cluster_scoped(CLUSTER_ROLE, &shape.role_ref.name),
        };
        let subjects = shape.subjects.iter();
        let service_accounts = subjects.filter_map(|subject| ServiceAccounts::of_subject(subject, &binding.id));
        Some(Self {
            role,
            service_accounts: service_accounts.collect(),
            binding: binding.clone(),
            live_role: OnceCell::new(),
            objects: OnceCell::new(),
        })
    }

    pub fn fit(&self, view: &View, resource: &Resource, verbs: &[&str]) -> Option<Fit> {
        fit(self.live_role(view)?, resource, verbs)
    }

    pub fn live_role(&self, view: &View) -> Option<&LiveObject> {
        self.live_role.get_or_init(|| view.best_effort(Check::Controllers).get(&self.role, Depth::Full)).as_ref()
    }

    /// The binding, its role, and the roles that this role aggregates.
    pub fn objects(&self, view: &View) -> &[ObjectRef] {
        self.objects.get_or_init(|| {
            let mut objects = vec![self.binding.id.clone(), self.role.clone()];
            objects.extend(self.live_role(view).map(|role| aggregated_roles(view, role)).unwrap_or_default());
            objects
        })
    }

    /// Every chart adds to the roles for people, and their holders do not depend on that.
    pub fn needed_objects(&self, view: &View) -> &[ObjectRef] {
        let objects = self.objects(view);
        if self.is_for_people() { &objects[..2] } else { objects }
    }

    /// These roles gather what every operator's chart lets people do with its kinds.
    pub fn is_for_people(&self) -> bool {
        self.role.is(CLUSTER_ROLE) && matches!(&*self.role.name, "admin" | "edit" | "view")
    }

    pub fn applies_to(&self, caller: &Caller) -> bool {
        let Some(Shape::RoleBinding(shape)) = self.binding.shape() else { return false };
        shape.subjects.iter().any(|subject| match subject.kind.as_str() {
            "User" => subject.name == caller.user,
            "Group" => subject.name != "system:authenticated" && caller.groups.contains(&subject.name),
            _ => {
                let namespace = subject.namespace.as_deref().unwrap_or(self.binding.id.ns());
                caller.user == format!("system:serviceaccount:{namespace}:{}", subject.name)
            }
        })
    }
}

/// The ClusterRoles whose rules the control plane copies into an aggregated one.
pub fn aggregated_roles(view: &View, role: &Object) -> Vec<ObjectRef> {
    let Some(role) = role.as_role() else { return Vec::new() };
    let mut parts = Vec::new();
    for selector in &role.aggregation_rule.cluster_role_selectors {
        let all = view.best_effort(Check::Controllers).list(CLUSTER_ROLE, Within::Cluster, Depth::Metadata);
        parts.extend(all.iter().filter(|part| part.labels.match_selector(selector)).map(|part| part.id.clone()));
    }
    parts
}

pub fn is_aggregated(role: &Object) -> bool {
    role.as_role().is_some_and(|role| !role.aggregation_rule.cluster_role_selectors.is_empty())
}

/// Every binding that the caller can see, except the control plane's own.
#[derive(Default)]
pub struct Rbac {
    pub grants: Vec<Grant>,
    by_service_account: HashMap<ServiceAccounts, Vec<usize>>,
    by_namespace: HashMap<Option<Name>, Vec<usize>>,
    by_object: OnceCell<HashMap<ObjectRef, Vec<usize>>>,
}

impl Rbac {
    /// A caller who may not list bindings in the whole cluster is taken to see the `fallback` namespaces.
    pub fn load(view: &View, fallback: &BTreeSet<Name>) -> Self {
        let mut rbac = Self::default();
        for kind in [CLUSTER_ROLE_BINDING, ROLE_BINDING] {
            for binding in view.best_effort(Check::Controllers).list_visible(kind, fallback, Depth::Full) {
                if !binding.labels.has("kubernetes.io/bootstrapping", "rbac-defaults")
                    && let Some(grant) = Grant::of(binding)
                {
                    rbac.add(grant);
                }
            }
        }
        rbac
    }

    fn add(&mut self, grant: Grant) {
        let index = self.grants.len();
        if !grant.service_accounts.is_empty() {
            self.by_namespace.entry(grant.binding.id.namespace.clone()).or_default().push(index);
        }
        for service_accounts in &grant.service_accounts {
            self.by_service_account.entry(service_accounts.clone()).or_default().push(index);
        }
        self.grants.push(grant);
    }

    pub fn granted_to(&self, namespace: &str, service_account: &str) -> impl Iterator<Item = &Grant> {
        let by_name = self.by_service_account.get(&ServiceAccounts::one(namespace, service_account));
        let by_group = self.by_service_account.get(&ServiceAccounts::all_in(namespace));
        self.grants_at(by_name).chain(self.grants_at(by_group))
    }

    /// The grants to ServiceAccounts that hold in a namespace, or with `None` for cluster-scoped objects.
    pub fn granted_in(&self, namespace: Option<Name>) -> impl Iterator<Item = &Grant> {
        let everywhere = self.by_namespace.get(&None);
        let local = if namespace.is_some() { self.by_namespace.get(&namespace) } else { None };
        self.grants_at(everywhere).chain(self.grants_at(local))
    }

    /// The grants to ServiceAccounts that a binding or a role is part of.
    pub fn with(&self, view: &View, id: &ObjectRef) -> impl Iterator<Item = &Grant> {
        let by_object = self.by_object.get_or_init(|| {
            let mut by_object: HashMap<_, Vec<_>> = HashMap::default();
            for (index, grant) in self.grants.iter().enumerate().filter(|(_, grant)| !grant.service_accounts.is_empty())
            {
                for id in grant.needed_objects(view) {
                    by_object.entry(id.clone()).or_default().push(index);
                }
            }
            by_object
        });
        self.grants_at(by_object.get(id))
    }

    /// The namespaces that have bindings of their own.
    pub fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.by_namespace.keys().flatten()
    }

    fn grants_at<'r>(&'r self, indexes: Option<&'r Vec<usize>>) -> impl Iterator<Item = &'r Grant> {
        indexes.into_iter().flatten().map(|index| &self.grants[*index])
    }
}

/// Whether the caller may do something to one object.
pub fn caller_may(view: &View, verb: Verb, id: &ObjectRef) -> bool {
    // A Role in a namespace can grant permissions on that namespace's own object.
    let namespace = id.related_namespace().cloned();
    let allows = |name| view.allows(Access::To { verb, kind: id.kind.clone(), namespace: namespace.clone(), name });
    allows(None) || allows(Some(id.name.clone()))
}

pub fn is_rbac(kind: &GroupKind) -> bool {
    matches!(kind.parts(), ROLE | CLUSTER_ROLE | ROLE_BINDING | CLUSTER_ROLE_BINDING)
}
