//! Whether the caller can finish, and which objects give it the rights to.

use std::collections::{BTreeMap, BTreeSet};

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, NAMESPACE, ROLE, ROLE_BINDING, SERVICE_ACCOUNT};
use crate::model::refusal::Refusal;
use crate::snapshot::view::View;
use crate::snapshot::{Access, Failure, Verb};
use crate::teardown::plan::{Action, Plan};
use crate::teardown::scope::Scope;

/// The entries whose deletion may end the caller's own access.
pub fn of_caller(scope: &Scope) -> BTreeSet<usize> {
    let view = scope.context.view;
    let grants_rights = |id: &ObjectRef| {
        matches!(id.kind.parts(), ROLE | CLUSTER_ROLE | ROLE_BINDING | CLUSTER_ROLE_BINDING | SERVICE_ACCOUNT)
    };
    let caller = scope.entries.iter().any(|entry| grants_rights(entry.id())).then(|| view.caller()).flatten();
    let Some(caller) = caller.filter(|caller| !caller.groups.iter().any(|group| group == "system:masters")) else {
        return BTreeSet::new();
    };
    let account = caller.user.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':'));
    let grants = scope.context.controllers.rbac().grants.iter().filter(|grant| grant.names(caller));
    let objects = grants.flat_map(|grant| grant.objects(view));
    let objects = objects.chain(account.map(|(namespace, name)| ObjectRef::new(SERVICE_ACCOUNT, namespace, name)));
    objects.filter_map(|id| scope.index_of(&id)).collect()
}

pub fn assess(scope: &Scope, plan: &mut Plan) {
    let view = scope.context.view;
    let unreadable = plan.nodes.iter().filter(|node| matches!(node.action, Action::Blocked(Failure::Forbidden(_))));
    let mut denied = BTreeMap::from([("read", unreadable.map(|node| node.object.id.clone()).collect::<Vec<_>>())]);
    if !scope.context.progress.begun && !view.allows(Access::Everything) {
        let requests = plan.nodes.iter().filter_map(|node| match node.action {
            Action::Delete if !node.object.terminating => Some((Verb::Delete, &node.object.id)),
            Action::Edit(_) => Some((Verb::Patch, &node.object.id)),
            _ => None,
        });
        let suspensions = plan.suspensions.iter().filter(|pause| !pause.done && pause.patch.is_some());
        for (verb, id) in requests.chain(suspensions.map(|pause| (Verb::Patch, &pause.object.id))) {
            if !may(view, verb, id) {
                denied.entry(verb.word()).or_default().push(id.clone());
            }
        }
    }
    for (verb, objects) in denied.into_iter().filter(|(_, objects)| !objects.is_empty()) {
        let ways = ["run this as somebody who may, with --as or --context", "leave them with --keep KIND[/NAME]"];
        plan.refusals.push(Refusal::new(
            format!("you may not {verb} these, so the run could not finish:"),
            objects,
            ways,
        ));
    }
}

pub fn may(view: &View, verb: Verb, id: &ObjectRef) -> bool {
    // A Role in a namespace can grant rights on that namespace's own object.
    let namespace = if id.is(NAMESPACE) { Some(&id.name) } else { id.namespace.as_ref() };
    let ask = |name| view.allows(Access::To { verb, kind: id.kind.clone(), namespace: namespace.cloned(), name });
    ask(None) || ask(Some(id.name.clone()))
}
