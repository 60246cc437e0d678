//! Whose finalizer is it? Only a workload that may write the object can be its controller, and evidence picks among those.

use std::collections::BTreeSet;

use crate::analysis::classes;
use crate::analysis::controllers::{Controller, Controllers, Permission};
use crate::k8s::identity::GroupKind;
use crate::k8s::kinds::{NODE, SERVICE};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::habits::Habits;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// Only permissions that many programs have point to these workloads.
    Weak,
    Strong,
}

pub struct Attribution {
    pub controllers: Vec<Controller>,
    pub evidence: Evidence,
}

/// `None` means that nothing fits, and nobody is blamed.
pub fn attribute(
    controllers: &Controllers,
    object: &LiveObject,
    finalizer: &str,
    habits: &Habits,
    are_installed_together: fn(&Object, &Object) -> bool,
) -> Option<Attribution> {
    let view = controllers.view;
    let mut writers = controllers.of(&object.id).to_vec();
    writers.retain(Controller::writes);
    if writers.is_empty() {
        return None;
    }
    let among = |fits: &dyn Fn(&Controller) -> bool, evidence| {
        let found: Vec<Controller> = writers.iter().filter(|writer| fits(writer)).cloned().collect();
        if found.is_empty() { None } else { Some(Attribution { controllers: found, evidence }) }
    };

    if let Some(manager) = object.manager_of_finalizer(finalizer)
        && !is_generic(manager)
        && let Some(found) = among(&|writer| has_set_it_for_itself(writer, manager, habits), Evidence::Strong)
    {
        return Some(found);
    }

    let domain = registered_domain(finalizer);
    let classes = classes_with_domain(view, object, domain);
    let came_with_class =
        |writer: &Controller| classes.iter().any(|class| are_installed_together(class, &writer.workload));
    if let Some(found) = among(&came_with_class, Evidence::Strong) {
        return Some(found);
    }

    if may_be_the_clouds(object, finalizer) {
        return None;
    }
    let has_domain = |writer: &Controller| custom_domains(controllers, writer).contains(domain);
    if let Some(found) = among(&has_domain, Evidence::Strong) {
        return Some(found);
    }

    if let Some(crd) = view.catalog().crd_of(&object.id.kind)
        && let Some(crd) = view.best_effort(Check::Controllers).get(&crd, Depth::Metadata)
        && let Some(found) = among(&|writer| are_installed_together(&crd, &writer.workload), Evidence::Strong)
    {
        return Some(found);
    }

    let mut found = among(&|writer| writer.permission == Permission::WritesByName, Evidence::Strong)?;
    // A program with API groups of its own names its finalizers after them, and these do not match.
    let has_other_domains = found.controllers.iter().all(|writer| !custom_domains(controllers, writer).is_empty());
    if !object.id.kind.is_custom() && (has_other_domains || !is_finalized_by_its_writers(&object.id.kind)) {
        found.evidence = Evidence::Weak;
    }
    Some(found)
}

/// A cloud's own controllers use Kubernetes' domains, and run where we cannot see them.
pub fn may_be_the_clouds(object: &Object, finalizer: &str) -> bool {
    !object.id.kind.is_custom() && matches!(registered_domain(finalizer), "kubernetes.io" | "k8s.io")
}

/// Few programs may write these kinds. Nearly every operator may write Secrets, ConfigMaps and pods.
fn is_finalized_by_its_writers(kind: &GroupKind) -> bool {
    &*kind.group == "networking.k8s.io" || matches!(kind.parts(), SERVICE | NODE)
}

/// An installer may write every kind, and also sets the finalizers that are in its manifests.
fn has_set_it_for_itself(writer: &Controller, manager: &str, habits: &Habits) -> bool {
    let only_installs = writer.permission == Permission::WritesByWildcard && habits.is_author(manager);
    writer.workload.runs_program(manager) && !only_installs
}

/// Many unrelated operators are built with these names, so such a field manager points to none of them.
fn is_generic(manager: &str) -> bool {
    matches!(manager, "manager" | "controller" | "operator" | "main")
}

/// The classes and drivers that the object names, and whose controller has the finalizer's domain.
fn classes_with_domain(view: &View, object: &LiveObject, domain: &str) -> Vec<LiveObject> {
    let reads = view.best_effort(Check::Controllers);
    let mut found = Vec::new();
    for id in classes::named_by(view, &reads.detailed(object)) {
        if let Some(class) = reads.get(&id, Depth::Full)
            && classes::controller_of(&class).is_some_and(|controller| registered_domain(controller) == domain)
        {
            found.push(class);
        }
    }
    found
}

/// The last two labels of a finalizer's or an API group's domain: `k8s.aws` for `ingress.k8s.aws/resources`.
fn registered_domain(name: &str) -> &str {
    let domain = name.split('/').next().unwrap_or(name);
    match domain.rmatch_indices('.').nth(1) {
        Some((dot, _)) => &domain[dot + 1..],
        None => domain,
    }
}

/// The domains of the custom API groups that a controller's roles name.
fn custom_domains(controllers: &Controllers, controller: &Controller) -> BTreeSet<String> {
    let mut domains = BTreeSet::new();
    for grant in &controller.grants {
        let Some(role) = controllers.view.best_effort(Check::Controllers).get(&grant.role, Depth::Full) else {
            continue;
        };
        let Some(role) = role.as_role() else { continue };
        for group in role.rules.iter().flat_map(|rule| &rule.api_groups) {
            if group != "*" && GroupKind::new(group, "").is_custom() {
                domains.insert(registered_domain(group).to_owned());
            }
        }
    }
    domains
}
