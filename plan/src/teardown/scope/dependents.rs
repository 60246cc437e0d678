//! Other people's objects that cannot work without the scope. They join if asked for, or if they are terminating.

use crate::analysis::finalizers::Evidence;
use crate::analysis::webhooks::{self, ServiceCall};
use crate::k8s::kinds::CRD;
use crate::k8s::object::Depth;
use crate::model::origin::Origin;
use crate::snapshot::best_effort::Check;
use crate::teardown::scope::finalized;
use crate::teardown::scope::{Scope, ScopeEntry, holders, stranded};

pub(super) fn add(scope: &mut Scope) {
    let mut found = finalized_resources(scope);
    found.extend(terminating_users(scope));
    if !scope.context.dependents.is_empty() {
        let callers = callers_of_deleted_services(scope);
        found.extend(callers.into_iter().filter(|caller| scope.context.dependents.matches(caller.id())));
    }

    for entry in found {
        scope.admit(entry);
    }
}

fn finalized_resources(scope: &Scope) -> Vec<ScopeEntry> {
    let context = scope.context;
    let mut found = Vec::new();
    for stranded in stranded::custom_resources(scope) {
        let object = &stranded.object;
        if !object.needs_finalizing() {
            continue;
        }
        if object.terminating && !context.options.abandon {
            found.push(ScopeEntry::unlisted(object, Origin::AlreadyTerminating, &stranded.source));
        } else if scope.keeps_crd_of(&object.id.kind) && context.dependents.matches(&object.id) {
            found.push(ScopeEntry::unlisted(object, Origin::Dependent, &stranded.source));
        }
    }
    found
}

/// What is being finalized right now with the help of something in the scope. The run waits for it.
fn terminating_users(scope: &Scope) -> Vec<ScopeEntry> {
    if scope.context.options.abandon {
        return Vec::new();
    }
    let mut users = finalized::without_configuration(scope);
    users.extend(holders::unable_to_destroy(scope));
    for found in finalized::without_controller(scope) {
        if found.evidence == Evidence::Strong {
            users.push(found.stranded);
        }
    }
    users.retain(|user| user.object.terminating);
    users.iter().map(|user| ScopeEntry::unlisted(&user.object, Origin::AlreadyTerminating, &user.source)).collect()
}

fn callers_of_deleted_services(scope: &Scope) -> Vec<ScopeEntry> {
    let mut found = Vec::new();
    for caller in stranded::callers(scope).iter().filter(|caller| !caller.object.is(CRD)) {
        found.push(ScopeEntry::unlisted(&caller.object, Origin::Dependent, &caller.source));
    }

    // A workload may write its webhook once more as it stops, when its Service is gone already.
    let Some(source) = scope.inventories.keys().next() else { return found };
    for caller in webhooks::callers(scope.context.view) {
        if webhooks::calls(&caller).iter().any(|call| calls_service_deleted_earlier(scope, call)) {
            found.push(ScopeEntry::unlisted(&caller, Origin::Dependent, source));
        }
    }
    found
}

fn calls_service_deleted_earlier(scope: &Scope, call: &ServiceCall) -> bool {
    let context = scope.context;
    context.progress.journal.services.contains(&call.service)
        && context.view.best_effort(Check::Webhooks).get(&call.service, Depth::Metadata).is_none()
}
