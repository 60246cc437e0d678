//! What pods need of their nodes without naming it: DNS, the network, CSI node plugins and attachments.

use std::collections::BTreeMap;
use std::iter::successors;

use foldhash::HashMap;

use super::controllers::is_run_by_a_workload;
use super::edge::Need;
use super::queries::Graph;
use super::relationships::is_workload;
use crate::installers;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{CSI_DRIVER, DAEMON_SET, DEPLOYMENT, POD, PV, PVC, STATEFUL_SET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::storage;
use crate::k8s::workload::Provides;
use crate::snapshot::best_effort::Check;
use crate::util::json::Lookup;

/// A workload can take the place of another that gives the same service.
#[derive(Clone, Copy, PartialEq)]
enum Service {
    Dns,
    Proxy,
    Network,
}

impl<'v> Graph<'v> {
    /// The workloads that run, and that have nothing in the place of this agent once all that `is_deleted` is gone.
    pub fn served_only_by(&self, agent: &Object, is_deleted: impl Fn(&ObjectRef) -> bool) -> Vec<LiveObject> {
        let service = self.service_of(agent);
        let is_node_plugin = agent.workload().is_some_and(|pods| pods.is_node_plugin);
        if (service.is_none() && !is_node_plugin) || is_run_by_a_workload(agent) {
            return Vec::new();
        }

        let is_left = |other: &LiveObject| {
            !is_deleted(&other.id) && other.workload().is_some_and(|pods| pods.replicas != Some(0))
        };
        let agents = self.agents();
        let loses_service =
            service.is_some() && !agents.iter().any(|other| is_left(other) && self.service_of(other) == service);
        let mut loses_driver: HashMap<ObjectRef, bool> = HashMap::default();

        let mut found = BTreeMap::new();
        for pod in self.view.best_effort(Check::Users).list_if_served(POD, Within::Cluster, Depth::Full) {
            let Some(spec) =
                pod.workload().filter(|spec| spec.node.is_some() && !spec.finished && !is_deleted(&pod.id))
            else {
                continue;
            };
            let mut is_served = loses_service && !spec.is_on_host_network;
            for driver in if is_node_plugin { self.drivers_of(&pod) } else { Vec::new() } {
                is_served |= *loses_driver.entry(driver).or_insert_with_key(|driver| {
                    let plugins = self.node_plugins(driver);
                    plugins.iter().any(|plugin| plugin.id == agent.id) && !plugins.iter().any(is_left)
                });
            }
            if is_served {
                let workload = self.top_workload(&pod);
                found.insert(workload.id.clone(), workload);
            }
        }
        found.into_values().collect()
    }

    /// The CSI drivers of a pod's volumes. They need not have a CSIDriver object.
    pub fn drivers_of(&self, pod: &Object) -> Vec<ObjectRef> {
        let mut drivers = Vec::new();
        for used in pod.workload().into_iter().flat_map(|pod| &pod.uses) {
            if used.kind == CSI_DRIVER {
                drivers.push(ObjectRef::cluster_scoped(CSI_DRIVER, &used.name));
            } else if used.kind == PVC {
                let pvc =
                    self.view.best_effort(Check::Pvcs).get(&ObjectRef::new(PVC, pod.id.ns(), &used.name), Depth::Full);
                let volume = pvc.and_then(|pvc| self.volume_of(&pvc));
                let csi = volume.as_ref().and_then(|volume| volume.as_pv()?.spec.csi.as_ref());
                drivers.extend(csi.map(|csi| ObjectRef::cluster_scoped(CSI_DRIVER, &csi.driver)));
            }
        }
        drivers
    }

    /// The workloads that mount and unmount a driver's volumes. If none shows that it does, it is those that show no driver.
    pub fn node_plugins(&self, driver: &ObjectRef) -> Vec<LiveObject> {
        let mut plugins = self.agents();
        plugins.retain(|agent| agent.workload().is_some_and(|pods| pods.is_node_plugin));
        let drivers =
            self.view.best_effort(Check::Volumes).list_if_served(CSI_DRIVER, Within::Cluster, Depth::Metadata);
        let is_of = |plugin: &Object, id: &ObjectRef| {
            let mut containers = plugin.workload().into_iter().flat_map(|pods| &pods.containers);
            containers.any(|container| container.mentions(&id.name))
                || self.view.find(id).is_some_and(|driver| installers::are_installed_together(driver, plugin))
        };

        if plugins.iter().any(|plugin| is_of(plugin, driver)) {
            plugins.retain(|plugin| is_of(plugin, driver));
        } else {
            plugins.retain(|plugin| !drivers.iter().any(|other| is_of(plugin, &other.id)));
        }
        plugins
    }

    /// The workloads that keep a VolumeAttachment in being, because they mount its volume.
    pub fn attached_for(&self, attachment: &LiveObject) -> Vec<LiveObject> {
        let reads = self.view.best_effort(Check::Volumes);
        let attachment = reads.detailed(attachment);
        let name = attachment.body_or_null().str("/spec/source/persistentVolumeName");
        let volume = reads.get(&ObjectRef::cluster_scoped(PV, name), Depth::Full);
        let Some(pvc) = volume.and_then(|volume| storage::claimant(&volume)) else { return Vec::new() };

        let users = self.users_by(&Object::placeholder(&pvc, None), |need| need == Need::Mount, |_| true);
        users.found.into_iter().map(|found| found.user).collect()
    }

    /// A plugin that only chains to the network, such as a mesh's, does not run on the host's network.
    fn service_of(&self, agent: &Object) -> Option<Service> {
        let pods = agent.workload()?;
        let is_network = pods.provides == Provides::Network;
        if self.rules.products().is_cluster_service(agent) {
            return Some(if is_network { Service::Proxy } else { Service::Dns });
        }
        (is_network && pods.sets_up_network && pods.is_on_host_network).then_some(Service::Network)
    }

    fn agents(&self) -> Vec<LiveObject> {
        let kinds = [DAEMON_SET, DEPLOYMENT, STATEFUL_SET, POD].into_iter();
        let all = kinds
            .flat_map(|kind| self.view.best_effort(Check::Users).list_if_served(kind, Within::Cluster, Depth::Full));
        all.filter(|workload| !workload.terminating && !is_run_by_a_workload(workload)).collect()
    }

    /// People know a Deployment, and not its pods.
    fn top_workload(&self, pod: &LiveObject) -> LiveObject {
        let owner_of = |child: &LiveObject| {
            let mut owners = child.owners.iter().filter(|owner| is_workload(&owner.kind()));
            owners.find_map(|owner| self.view.owner(child, owner).ok()?)
        };
        successors(Some(pod.clone()), owner_of).take(3).last().unwrap_or_else(|| pod.clone())
    }
}
