//! Unavailable APIServices. While there is one, no Namespace can finish deleting.

use super::services;
use crate::analysis::webhooks;
use crate::inspect::why::context::Context;
use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, Remedy, fields};
use crate::k8s::identity::Within;
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::kinds::API_SERVICE;
use crate::k8s::object::{Depth, LiveObject, Object};

/// The unavailable APIServices of one group, or of all groups. If APIServices cannot be listed, it returns every group
/// for which discovery fails.
pub fn unavailable(context: &Context, group: Option<&str>) -> Vec<Blocker> {
    let Ok(api_services) = context.view.list(API_SERVICE, Within::Cluster, Depth::Full) else {
        return context.view.catalog().unavailable.iter().map(unavailable_group).collect();
    };

    let mut blockers = Vec::new();
    for api_service in &api_services {
        let is_wanted = group.is_none_or(|group| fields::served_group(api_service) == group);
        if is_wanted && fields::is_unavailable(api_service) {
            blockers.push(unavailable_api_service(context, api_service));
        }
    }
    blockers
}

fn unavailable_api_service(context: &Context, api_service: &LiveObject) -> Blocker {
    let trouble = webhooks::calls(api_service).first().and_then(|call| services::trouble(context, &call.service));
    let remedies =
        services::remedies(trouble.as_ref(), Remedy::DeleteApiService { api_service: api_service.id.clone() });
    let cause = Cause::ApiServiceUnavailable { api_service: api_service.id.clone(), trouble };
    Blocker::new(api_service, cause, remedies)
}

fn unavailable_group(group: &Name) -> Blocker {
    // An APIService is named VERSION.GROUP, and the version is not known.
    let id = ObjectRef::cluster_scoped(API_SERVICE, &format!("*.{group}"));
    let placeholder = LiveObject::new(Object::placeholder(&id, None));
    Blocker::new(&placeholder, Cause::ApiGroupUnavailable { group: group.clone() }, vec![Remedy::ListApiServices])
}
