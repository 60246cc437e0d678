//! Who may do what: bindings, the roles that they name, and the accounts that they reach.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde_json::Value;

use crate::k8s::catalog::Resource;
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::Caller;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

pub const WRITE: [&str; 3] = ["update", "patch", "delete"];
pub const READ: [&str; 3] = ["get", "list", "watch"];

/// How exactly a rule points at a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Wildcard,
    Named,
}

/// ServiceAccounts by namespace and name. No name means every account in the namespace.
pub type Account = (Name, Option<Name>);

/// How well a role allows any of some verbs on a kind, its status or its finalizers.
pub fn fit(role: &Object, resource: &Resource, verbs: &[&str]) -> Option<Fit> {
    let fit = |rule: &Value| {
        let has = |list: &str, wanted: &str| rule.texts(list).any(|listed| listed == wanted);
        let names_group = has("/apiGroups", &resource.kind.group);
        let names_kind = rule.texts("/resources").any(|listed| {
            listed.strip_prefix(&*resource.plural).is_some_and(|part| matches!(part, "" | "/status" | "/finalizers"))
        });
        let allows = (names_group || has("/apiGroups", "*"))
            && (names_kind || has("/resources", "*"))
            && (has("/verbs", "*") || verbs.iter().any(|verb| has("/verbs", verb)));
        allows.then_some(if names_group || names_kind { Fit::Named } else { Fit::Wildcard })
    };
    role.body().items("/rules").iter().filter_map(fit).max()
}

pub struct Grant {
    pub binding: LiveObject,
    pub role: ObjectRef,
    pub accounts: Vec<Account>,
}

impl Grant {
    fn of(binding: LiveObject) -> Self {
        let body = binding.body();
        let (kind, namespace) =
            if body.str("/roleRef/kind") == "Role" { (ROLE, binding.id.ns()) } else { (CLUSTER_ROLE, "") };
        let account =
            |subject: &Value| match (subject.str("/kind"), &subject.str("/name").split(':').collect::<Vec<_>>()[..]) {
                ("ServiceAccount", [name]) => {
                    Some((subject.text("/namespace").unwrap_or(binding.id.ns()).into(), Some((*name).into())))
                }
                ("User", ["system", "serviceaccount", namespace, name]) => {
                    Some(((*namespace).into(), Some((*name).into())))
                }
                ("Group", ["system", "serviceaccounts", namespace]) => Some(((*namespace).into(), None)),
                _ => None,
            };
        let accounts = body.items("/subjects").iter().filter_map(account).collect();
        Self { role: ObjectRef::new(kind, namespace, body.str("/roleRef/name")), accounts, binding }
    }

    pub fn fit(&self, view: &View, resource: &Resource, verbs: &[&str]) -> Option<Fit> {
        fit(&*view.peek(&self.role, Depth::Full)?, resource, verbs)
    }

    /// The binding, its role, and the roles that this one aggregates.
    pub fn objects(&self, view: &View) -> Vec<ObjectRef> {
        let mut objects = vec![self.binding.id.clone(), self.role.clone()];
        let Some(role) = view.peek(&self.role, Depth::Full) else { return objects };
        for selector in role.body().items("/aggregationRule/clusterRoleSelectors") {
            let roles = view.list(CLUSTER_ROLE, "", Depth::Metadata).unwrap_or_default();
            objects
                .extend(roles.iter().filter(|part| part.labels.match_selector(selector)).map(|part| part.id.clone()));
        }
        objects
    }

    pub fn names(&self, caller: &Caller) -> bool {
        self.binding.body().items("/subjects").iter().any(|subject| {
            match (subject.str("/kind"), subject.str("/name")) {
                ("User", name) => name == caller.user,
                ("Group", name) => name != "system:authenticated" && caller.groups.iter().any(|group| group == name),
                (_, name) => {
                    let namespace = subject.text("/namespace").unwrap_or(self.binding.id.ns());
                    caller.user == format!("system:serviceaccount:{namespace}:{name}")
                }
            }
        })
    }
}

/// Every binding that the caller can see, except the control plane's own.
pub struct Rbac {
    pub grants: Vec<Grant>,
    by_account: HashMap<Account, Vec<usize>>,
    by_namespace: HashMap<Option<Name>, Vec<usize>>,
}

impl Rbac {
    pub fn load(view: &View, fallback: &BTreeSet<Name>) -> Self {
        let bindings = [CLUSTER_ROLE_BINDING, ROLE_BINDING].map(|kind| view.list_visible(kind, fallback, Depth::Full));
        let bindings =
            bindings.into_iter().flatten().filter(|b| !b.labels.has("kubernetes.io/bootstrapping", "rbac-defaults"));
        let mut rbac = Self {
            grants: bindings.map(Grant::of).collect(),
            by_account: HashMap::default(),
            by_namespace: HashMap::default(),
        };
        for (index, grant) in rbac.grants.iter().enumerate().filter(|(_, grant)| !grant.accounts.is_empty()) {
            rbac.by_namespace.entry(grant.binding.id.namespace.clone()).or_default().push(index);
            for account in &grant.accounts {
                rbac.by_account.entry(account.clone()).or_default().push(index);
            }
        }
        rbac
    }

    pub fn granted_to(&self, namespace: &str, account: &str) -> impl Iterator<Item = &Grant> {
        let keys = [(namespace.into(), Some(account.into())), (namespace.into(), None)];
        keys.into_iter().filter_map(|key| self.by_account.get(&key)).flatten().map(|index| &self.grants[*index])
    }

    /// The grants to ServiceAccounts that hold in a namespace, or for cluster-scoped objects.
    pub fn granted_in(&self, namespace: Option<Name>) -> impl Iterator<Item = &Grant> {
        let keys = [None].into_iter().chain(namespace.map(Some));
        keys.filter_map(|key| self.by_namespace.get(&key)).flatten().map(|index| &self.grants[*index])
    }
}
