//! The workloads, disks and load balancers that no installation has.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::external::{self, Footprint};
use crate::installers::managers;
use crate::k8s::identity::{GroupKind, ObjectRef, Within};
use crate::k8s::kinds::{DEPLOYMENT, KnownKind, NODE, PV, PVC, SERVICE, STATEFUL_SET, SYSTEM_NAMESPACES, WORKLOADS};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, Result};
use crate::model::external_kinds::Nature;
use crate::model::rules::Rules;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{ReadSubject, Unreadable};
use crate::snapshot::view::View;
use crate::util::json::Lookup;
use crate::util::text::excerpt;

/// Owner references can form a cycle.
const MOST_OWNERS: usize = 20;
const GATEWAYS: [KnownKind; 2] = [("networking.k8s.io", "Ingress"), ("gateway.networking.k8s.io", "Gateway")];

/// An object that no installation has.
#[derive(Clone, Debug, Serialize)]
pub struct Unmanaged {
    pub object: ObjectRef,
    /// `workload`, `disk` or `load-balancer`.
    pub what: &'static str,
    /// The object at the top of its owners, or the StatefulSet of a PVC.
    pub owner: Option<ObjectRef>,
    /// The ID or the address in the cloud.
    pub id: Option<String>,
    pub size: Option<String>,
    /// In RFC 3339.
    pub created: String,
}

#[derive(Default)]
pub struct Found {
    pub objects: Vec<Unmanaged>,
    /// What could not be read. An object that depends on it is left out.
    pub unreadable: BTreeSet<GroupKind>,
}

pub fn find(view: &View, rules: &Rules, within: Within) -> Result<Found> {
    let mut found = Found::default();
    let volumes = (within == Within::Cluster).then_some(PV);
    for kind in WORKLOADS.into_iter().chain([SERVICE, PVC]).chain(GATEWAYS).chain(volumes) {
        let Ok(objects) = view.list_if_served(kind, within, Depth::Full) else {
            found.unreadable.insert(kind.into());
            continue;
        };
        for object in objects {
            match judge(view, rules, &object) {
                Ok(unmanaged) => found.objects.extend(unmanaged),
                Err(Error::Unreadable(Unreadable {
                    subject: ReadSubject::Kind(kind) | ReadSubject::Object(ObjectRef { kind, .. }),
                    ..
                })) => {
                    found.unreadable.insert(kind);
                }
                // A record that is damaged still shows that its installation exists.
                Err(_) => {}
            }
        }
    }
    // With nothing to judge, an empty list would wrongly say that all is managed.
    if let Err(failure) = view.list_if_served(DEPLOYMENT, within, Depth::Full)
        && found.objects.is_empty()
    {
        return Err(Unreadable::kind(DEPLOYMENT, failure).into());
    }
    found.objects.sort_by(|a, b| (&a.object.namespace, &a.object).cmp(&(&b.object.namespace, &b.object)));
    Ok(found)
}

fn judge(view: &View, rules: &Rules, object: &LiveObject) -> Result<Option<Unmanaged>> {
    let footprint = footprint_of(view, rules, object);
    let is_listed = if object.workload().is_some() {
        // A workload stands for its ReplicaSets, Jobs and pods.
        !object.owners.iter().any(|owner| WORKLOADS.iter().any(|kind| owner.kind().parts() == *kind))
    } else {
        // A PVC stands for its volume.
        footprint.is_some()
            && object.as_pv().and_then(|volume| volume.claim()).is_none_or(|claim| view.is_absent(&claim))
    };
    if !is_listed || object.terminating {
        return Ok(None);
    }

    let mut top = object.clone();
    for _ in 0..MOST_OWNERS {
        if is_platforms(view, rules, &top) || managers::is_installed(view, &top)? {
            return Ok(None);
        }
        let Some(owner) = owner_of(view, &top)? else { break };
        top = owner;
    }
    let owner = Some(top.id.clone()).filter(|top| *top != object.id);
    let (what, id, size) =
        footprint.map_or(("workload", None, None), |found| (found.nature.code(), found.id, found.size));
    let [id, size] = [id, size].map(|text| text.as_deref().map(excerpt));
    Ok(Some(Unmanaged { object: object.id.clone(), what, owner, id, size, created: object.created.to_string() }))
}

fn footprint_of(view: &View, rules: &Rules, object: &Object) -> Option<Footprint> {
    let Some(claim) = object.as_pvc() else { return external::footprint(view, rules, object) };
    let volume = claim.volume().and_then(|id| view.best_effort(Check::Hint).get(&id, Depth::Full));
    let known = volume.and_then(|volume| external::footprint(view, rules, &volume));
    let size = object.body_or_null().text("/status/capacity/storage").map(str::to_owned);
    known.or(Some(Footprint { size, ..Footprint::uncertain(Nature::Disk) }))
}

fn owner_of(view: &View, object: &Object) -> Result<Option<LiveObject>> {
    for owner in &object.owners {
        if let Some(live) = view.owner(object, owner).map_err(|failure| Unreadable::kind(owner.kind(), failure))? {
            return Ok(Some(live));
        }
    }
    // A StatefulSet names its PVCs `TEMPLATE-SET-ORDINAL`.
    let series =
        object.id.name.rsplit_once('-').filter(|(_, ordinal)| object.is(PVC) && ordinal.parse::<u32>().is_ok());
    let Some((series, _)) = series else { return Ok(None) };
    let makes_it = |set: &LiveObject| {
        let mut templates = set.workload().into_iter().flat_map(|pods| &pods.claim_templates);
        templates.any(|template| format!("{template}-{}", set.id.name) == series)
    };
    let sets = view.list_if_served(STATEFUL_SET, object.id.surroundings(), Depth::Full);
    Ok(sets.map_err(|failure| Unreadable::kind(STATEFUL_SET, failure))?.into_iter().find(makes_it))
}

/// A Node owns the mirrors of its static pods.
fn is_platforms(view: &View, rules: &Rules, object: &Object) -> bool {
    let products = rules.products();
    let is_marked = |object: &Object| products.is_managed_by_platform(object) || products.may_be_platforms(object);
    let namespace = object.id.containing_namespace().filter(|id| &*id.name != "default");
    let is_in_its_namespace = namespace.is_some_and(|id| {
        let live = || view.best_effort(Check::Hint).get(&id, Depth::Metadata);
        SYSTEM_NAMESPACES.contains(&&*id.name) || live().is_some_and(|live| products.is_managed_by_platform(&live))
    });
    is_in_its_namespace || object.is(NODE) || is_marked(object) || products.is_network_or_dns(object)
}
