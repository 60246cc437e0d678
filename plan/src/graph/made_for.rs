//! What an operator makes without owner references. Its field manager and its labels show whose it is.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::controllers::Controller;
use super::finalizers::is_generic;
use super::queries::{ByLabel, Graph};
use super::rbac::WRITE;
use super::relationships::is_class;
use crate::installers;
use crate::k8s::identity::{Name, ObjectRef, Within};
use crate::k8s::kinds::{LEASE, SECRET, SERVICE};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::product_rules::EDITORS;
use crate::snapshot::best_effort::Check;

impl<'v> Graph<'v> {
    /// What the operator of a custom resource has made for it. This is a guess, so it never justifies a deletion.
    pub fn made_for(&self, resource: &Object) -> Vec<LiveObject> {
        if !resource.id.kind.is_custom() || installers::of_object(resource).is_some() {
            return Vec::new();
        }
        let operators = self.controllers.named(&resource.id);
        let mut namespaces: BTreeSet<&Name> =
            operators.iter().filter_map(|operator| operator.workload.id.namespace.as_ref()).collect();
        namespaces.extend(resource.id.namespace.iter().filter(|_| !operators.is_empty()));

        let mut found = BTreeMap::new();
        for namespace in namespaces {
            let by_label = self.unowned_in(namespace);
            for object in
                [&resource.id.name, &resource.uid.0].into_iter().filter_map(|value| by_label.get(value)).flatten()
            {
                if self.is_placed_for(object, resource) && self.is_written_by_one_of(object, &operators) {
                    found.insert(object.id.clone(), object.clone());
                }
            }
        }
        found.into_values().collect()
    }

    /// The Leases and Secrets that a workload's roles let it write by name, and that it has made for itself.
    pub fn made_for_itself(&self, workload: &Object) -> Vec<LiveObject> {
        let Some(pods) = workload.workload() else { return Vec::new() };
        let mut found = Vec::new();
        for grant in self.controllers.rbac().granted_to(workload.id.ns(), &pods.service_account) {
            let Some(namespace) = &grant.binding.id.namespace else { continue };
            let rules =
                grant.live_role(self.view).and_then(|role| role.as_role()).into_iter().flat_map(|role| &role.rules);
            for rule in rules.filter(|rule| rule.verbs.iter().any(|verb| WRITE.contains(&verb.as_str()))) {
                let kinds = [("leases", LEASE), ("secrets", SECRET)].into_iter();
                for (_, kind) in kinds.filter(|(plural, _)| rule.resources.iter().any(|listed| listed == plural)) {
                    let ids = rule.resource_names.iter().map(|name| ObjectRef::new(kind, namespace, name));
                    found.extend(ids.filter_map(|id| self.view.best_effort(Check::Hint).get(&id, Depth::Metadata)));
                }
            }
        }
        found.retain(|object| object.owners.is_empty() && self.is_by_a_program(object));
        found
    }

    fn unowned_in(&self, namespace: &Name) -> Rc<ByLabel> {
        let index = || {
            // A gateway's proxy runs beside its controller, where a teardown does not look otherwise.
            self.view.best_effort(Check::Hint).search(&SERVICE.into(), Within::Namespace(namespace));

            let mut by_label = ByLabel::default();
            for object in self.contents(namespace) {
                let is_unowned = object.owners.iter().all(|owner| is_class(&owner.kind()));
                if is_unowned && self.is_by_a_program(object) {
                    for (_, value) in object.labels.iter() {
                        by_label.entry(value.into()).or_default().push(object.clone());
                    }
                }
            }
            Rc::new(by_label)
        };
        self.unowned.borrow_mut().entry(namespace.clone()).or_insert_with(index).clone()
    }

    fn is_by_a_program(&self, object: &Object) -> bool {
        let mut creators = object.managers.iter().filter(|manager| !EDITORS.contains(&&***manager));
        creators.clone().next().is_some()
            && !creators.any(|manager| self.rules.products().is_author_or_release(manager))
    }

    /// In another namespace, a label has to name the resource's namespace too.
    fn is_placed_for(&self, object: &Object, resource: &Object) -> bool {
        let names_namespace = |name: &Name| object.labels.iter().any(|(_, value)| *value == **name);
        let is_near =
            object.id.namespace == resource.id.namespace || resource.id.namespace.as_ref().is_none_or(names_namespace);
        is_near && object.uid != resource.uid
    }

    fn is_written_by_one_of(&self, object: &Object, operators: &[Controller]) -> bool {
        // An operator also writes the resources that people give it, such as a user of its database.
        if object.id.kind.is_custom() && object.managers.len() > 1 {
            return false;
        }
        let writers = self.controllers.of(&object.id);
        operators.iter().map(|operator| &operator.workload).any(|operator| {
            let may_write = writers.iter().any(|writer| writer.writes() && writer.workload.id == operator.id);
            may_write && object.managers.iter().any(|manager| is_generic(manager) || operator.runs_program(manager))
        })
    }
}
