//! Whose finalizer is it? Only a workload that may write the object can be its controller, and evidence picks among those.

use std::collections::BTreeSet;

use crate::analysis::controllers::{Controller, Controllers, Permission};
use crate::k8s::identity::GroupKind;
use crate::k8s::kinds::{NODE, SERVICE};
use crate::k8s::object::{Depth, Object};
use crate::snapshot::best_effort::Check;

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
pub fn attribute(controllers: &Controllers, object: &Object, finalizer: &str) -> Option<Attribution> {
    let mut writers = controllers.of(&object.id).to_vec();
    writers.retain(Controller::writes);
    let among = |fits: &dyn Fn(&Controller) -> bool, evidence| {
        let found: Vec<Controller> = writers.iter().filter(|writer| fits(writer)).cloned().collect();
        if found.is_empty() { None } else { Some(Attribution { controllers: found, evidence }) }
    };

    if let Some(manager) = object.manager_of_finalizer(finalizer)
        && let Some(found) = among(&|writer| runs_program(&writer.workload, manager), Evidence::Strong)
    {
        return Some(found);
    }

    // A cloud's own controllers use these, and run where we cannot see them.
    let domain = registered_domain(finalizer);
    if !object.id.kind.is_custom() && matches!(domain, "kubernetes.io" | "k8s.io") {
        return None;
    }
    let has_domain = |writer: &Controller| custom_domains(controllers, writer).contains(domain);
    if let Some(found) = among(&has_domain, Evidence::Strong) {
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

/// Few programs may write these kinds. Nearly every operator may write Secrets, ConfigMaps and pods.
fn is_finalized_by_its_writers(kind: &GroupKind) -> bool {
    &*kind.group == "networking.k8s.io" || matches!(kind.parts(), SERVICE | NODE)
}

/// A field manager is named after its program, unless the program chooses another name.
fn runs_program(workload: &Object, manager: &str) -> bool {
    // Many unrelated operators are built with these names.
    if matches!(manager, "manager" | "controller" | "operator" | "main") {
        return false;
    }
    let Some(pods) = workload.workload() else { return false };
    *workload.id.name == *manager
        || pods.containers.iter().any(|container| {
            let image = last_segment(&container.image).split([':', '@']).next();
            image == Some(manager)
                || container.arguments.first().is_some_and(|command| last_segment(command) == manager)
        })
}

fn last_segment(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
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
