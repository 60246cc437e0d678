//! Ranks 3 to 5: who acts on what, and who needs what, as RBAC and the objects' own fields show it.

use std::collections::BTreeMap;

use super::{Layout, before};
use crate::analysis::controllers::Controller;
use crate::analysis::rbac::Fit;
use crate::analysis::webhooks;
use crate::external;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{NODE, PV};
use crate::k8s::object::{Depth, Object};
use crate::model::inventory::MemberRole;
use crate::teardown::plan::{Ordering, Origin, Reason};

/// A workload in the plan keeps its own needs. For one outside, they stand in for it.
pub(super) fn standing_for(layout: &Layout, workload: &Object) -> Vec<usize> {
    match layout.find(&workload.id) {
        Some(index) => layout.with_top_owners([index]),
        None => layout.with_top_owners(
            layout.scope.context.controllers.needs(workload).iter().filter_map(|need| layout.find(need)),
        ),
    }
}

/// The orderings for controllers whose rules name a kind, and those for the ones that match by wildcard.
pub(super) fn controllers(layout: &Layout) -> (Vec<Ordering>, Vec<Ordering>) {
    let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, entry) in layout.entries().filter(|(index, _)| !layout.is_holder(*index)) {
        let (id, finalized) = (entry.id(), entry.object.needs_finalizing());
        if (id.kind.is_custom() || finalized || id.is(PV))
            && layout.role(index) != Some(MemberRole::ControllerOwnedRecord)
        {
            // Where two rules collide, the one for an object that has a finalizer wins.
            groups.entry((!finalized, &id.kind, &id.namespace)).or_default().push(index);
        }
    }
    let mut served: BTreeMap<(bool, Fit, ObjectRef), (Controller, Vec<usize>)> = BTreeMap::new();
    for ((unfinalized, ..), objects) in groups {
        for controller in layout.scope.context.controllers.of(layout.entry(objects[0]).id()).iter() {
            let key = (unfinalized, controller.fit, controller.workload.id.clone());
            served.entry(key).or_insert_with(|| (controller.clone(), Vec::new())).1.extend(&objects);
        }
    }
    let (mut named, mut wildcard) = (Vec::new(), Vec::new());
    for (controller, objects) in served.into_values() {
        let then = standing_for(layout, &controller.workload);
        match controller.fit {
            Fit::Named => named.push(before(objects, then, Reason::Controller)),
            Fit::Wildcard => wildcard.push(before(objects, then, Reason::WildcardController)),
        }
    }
    (named, wildcard)
}

pub(super) fn needs(layout: &Layout) -> Vec<Ordering> {
    let context = layout.scope.context;
    let may_own_nodes =
        layout.entries().any(|(_, e)| e.object.is(NODE) || e.id().kind.is_custom() && e.id().namespace.is_none());
    let mut orderings = Vec::new();
    for (index, entry) in layout.entries() {
        let Some(pods) = entry.object.workload() else { continue };
        let mut needs: Vec<_> =
            context.controllers.needs(&entry.object).iter().filter_map(|need| layout.find(need)).collect();
        let node = pods.node.as_deref().filter(|_| may_own_nodes);
        if let Some(node) = node.and_then(|name| context.view.peek(&ObjectRef::new(NODE, "", name), Depth::Metadata)) {
            needs.extend(layout.scope.owners_of(&node).chain(layout.find(&node.id)));
        }
        orderings.push(layout.outlived_by(index, needs, Reason::Needs));
    }
    orderings
}

pub(super) fn backends(layout: &Layout) -> Vec<Ordering> {
    let controllers = &layout.scope.context.controllers;
    let mut orderings = Vec::new();
    for (index, entry) in layout.entries() {
        for call in webhooks::calls(&entry.object) {
            let workloads = webhooks::backends(controllers, &call.service);
            let is_declared = entry.origin == Origin::Member;
            let writers = if webhooks::is_webhook(&entry.object) && !is_declared {
                controllers.of(entry.id())
            } else {
                Default::default()
            };
            let is_writer = |workload: &Object| writers.iter().any(|writer| writer.workload.id == workload.id);
            let (writing, reading): (Vec<_>, Vec<_>) = workloads.iter().partition(|workload| is_writer(workload));
            let writing = writing.iter().filter_map(|workload| layout.find(&workload.id));
            orderings.push(before(writing, [index], Reason::RewrittenWebhook));
            let then =
                reading.iter().flat_map(|workload| standing_for(layout, workload)).chain(layout.find(&call.service));
            orderings.push(layout.outlived_by(index, then, Reason::Backend));
        }
    }
    orderings
}

pub(super) fn references(layout: &Layout) -> Vec<Ordering> {
    let (context, names) = (layout.scope.context, layout.scope.by_name());
    let mut orderings = Vec::new();
    for (index, entry) in layout.entries().filter(|(_, entry)| !entry.object.body().is_null()) {
        let named = layout
            .scope
            .named_by(&entry.object, &names)
            .into_iter()
            .filter_map(|other| layout.find(layout.entry(other).id()));
        let state = external::of(context.view, &context.options.rules, &entry.object)
            .and_then(|backend| layout.find(&backend.state?));
        orderings.push(layout.outlived_by(
            index,
            named.chain(state).filter(|other| !layout.is_namespace(*other)),
            Reason::Named,
        ));
    }
    orderings
}
