//! Whose finalizer is it? Only a workload that may write the object can be its controller, and evidence picks among those.

use std::collections::BTreeSet;

use super::controllers::{Controller, Controllers, Permission};
use super::queries::Graph;
use super::relationships::is_class;
use crate::installers;
use crate::k8s::identity::GroupKind;
use crate::k8s::kinds::{CSI_DRIVER, NODE, SERVICE, VOLUME_ATTACHMENT};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::product_rules::ProductRules;
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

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

/// Where an IngressClass, a GatewayClass, a StorageClass and a VolumeSnapshotClass name their controller.
const CONTROLLER_FIELDS: [&str; 4] = ["/spec/controller", "/spec/controllerName", "/provisioner", "/driver"];

impl Graph<'_> {
    /// The workloads that remove one finalizer of an object. `None` means that nothing fits, and nobody is blamed.
    pub fn finalizer_of(&self, object: &LiveObject, finalizer: &str) -> Option<Attribution> {
        let controllers = &self.controllers;
        let products = self.rules.products();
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
            && let Some(found) = among(&|writer| has_set_it_for_itself(writer, manager, products), Evidence::Strong)
        {
            return Some(found);
        }

        let domain = registered_domain(finalizer);
        let classes = classes_with_domain(self, object, domain);
        let came_with_class = |writer: &Controller| {
            classes.iter().any(|class| installers::are_installed_together(class, &writer.workload))
        };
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
            && let Some(found) = among(&|writer| came_with(view, &crd, &writer.workload), Evidence::Strong)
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
}

/// Helm does not mark the CRDs in a chart's `crds/`, so only its record ties them to a workload.
fn came_with(view: &View, crd: &Object, workload: &Object) -> bool {
    let lists_it = |chart| {
        let inventory = installers::read(view, &Source::Named(chart)).ok().flatten();
        inventory.is_some_and(|inventory| {
            inventory.members.iter().any(|member| member.id == crd.id && !member.is_inferred_crd())
        })
    };
    let mut charts = installers::marks_on(workload).into_iter().filter(installers::is_target);
    installers::are_installed_together(crd, workload)
        || (!installers::is_part_of_an_installation(crd) && charts.any(lists_it))
}

/// A cloud's own controllers use Kubernetes' domains, and run where we cannot see them.
pub fn may_be_the_clouds(object: &Object, finalizer: &str) -> bool {
    !object.id.kind.is_custom() && matches!(registered_domain(finalizer), "kubernetes.io" | "k8s.io")
}

/// Few programs may write these kinds. Nearly every operator may write Secrets, ConfigMaps and pods.
fn is_finalized_by_its_writers(kind: &GroupKind) -> bool {
    &*kind.group == "networking.k8s.io" || matches!(kind.parts(), SERVICE | NODE | VOLUME_ATTACHMENT)
}

/// An installer may write every kind, and also sets the finalizers that are in its manifests.
fn has_set_it_for_itself(writer: &Controller, manager: &str, products: &ProductRules) -> bool {
    let only_installs = writer.permission == Permission::WritesByWildcard && products.is_author(manager);
    writer.workload.runs_program(manager) && !only_installs
}

/// Many unrelated operators are built with these names, so such a field manager points to none of them.
pub(super) fn is_generic(manager: &str) -> bool {
    matches!(manager, "manager" | "controller" | "operator" | "main")
}

/// The classes and drivers that the object names, and whose controller has the finalizer's domain.
fn classes_with_domain(graph: &Graph, object: &LiveObject, domain: &str) -> Vec<LiveObject> {
    let reads = graph.view.best_effort(Check::Controllers);
    let links = graph.needs(&reads.detailed(object));
    let classes = links.iter().filter(|link| is_class(&link.to.kind) || link.to.is(CSI_DRIVER));
    let mut found: Vec<LiveObject> = classes.filter_map(|link| reads.get(&link.to, Depth::Full)).collect();
    found.retain(|class| {
        let stated = CONTROLLER_FIELDS.iter().find_map(|field| class.body()?.text(field));
        // Every driver uses the same sidecars, whose finalizers have no domain of its own.
        let is_sidecars = class.is(CSI_DRIVER) && object.is(VOLUME_ATTACHMENT);
        is_sidecars || stated.or(class.is(CSI_DRIVER).then_some(&class.id.name)).map(registered_domain) == Some(domain)
    });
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
