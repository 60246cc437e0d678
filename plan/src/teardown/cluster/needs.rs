//! What an object of the platform cannot do without.

use crate::analysis::controllers::Controllers;
use crate::analysis::webhooks;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CRD, ROLE, ROLE_BINDING};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::Shape;
use crate::snapshot::best_effort::Check;

pub(super) fn of(controllers: &Controllers, object: &LiveObject) -> Vec<ObjectRef> {
    let view = controllers.view;
    let mut needs = controllers.needs(object);
    needs.extend(object.owners.iter().map(|owner| view.owner_id(object, owner)));

    if object.id.kind.is_custom() {
        needs.extend(view.catalog().crd_of(&object.id.kind));
    }
    if matches!(object.id.kind.parts(), ROLE_BINDING | CLUSTER_ROLE_BINDING) {
        needs.extend(role_of(&view.best_effort(Check::Controllers).detailed(object)));
    }
    for call in webhooks::calls(object) {
        let workloads = webhooks::workloads_behind(controllers, &call.service);
        needs.extend(workloads.iter().map(|workload| workload.id.clone()));
        needs.push(call.service);
    }
    needs
}

fn role_of(binding: &Object) -> Option<ObjectRef> {
    let Some(Shape::RoleBinding(shape)) = binding.shape() else { return None };
    let role = &shape.role_ref;
    Some(match &*role.kind {
        "Role" => ObjectRef::new(ROLE, binding.id.ns(), &role.name),
        _ => ObjectRef::cluster_scoped(CLUSTER_ROLE, &role.name),
    })
}

/// The operators that run an agent through a custom resource.
pub(super) fn operators_of(controllers: &Controllers, agent: &Object) -> Vec<LiveObject> {
    let mut operators = Vec::new();
    for owner in agent.owners.iter().filter(|owner| owner.kind().is_custom()) {
        let named = controllers.named(&controllers.view.owner_id(agent, owner));
        operators.extend(named.into_iter().map(|controller| controller.workload));
    }
    operators
}

/// The CRDs of the API groups that an agent's roles name.
pub(super) fn crds_of(controllers: &Controllers, agent: &Object) -> Vec<LiveObject> {
    let view = controllers.view;
    let mut groups = Vec::new();
    for id in controllers.needs(agent).iter().filter(|id| id.is(CLUSTER_ROLE)) {
        let Some(role) = view.best_effort(Check::Controllers).get(id, Depth::Full) else { continue };
        let rules = role.as_role().into_iter().flat_map(|role| &role.rules);
        groups.extend(rules.flat_map(|rule| rule.api_groups.clone()));
    }

    let is_named = |crd: &&LiveObject| {
        crd.id.name.split_once('.').is_some_and(|(_, group)| groups.iter().any(|named| named == group))
    };
    view.seen_of(&CRD.into()).filter(is_named).cloned().collect()
}
