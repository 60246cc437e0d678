//! Grows the scope from the targets until nothing more joins.

use super::protected::{self, admit};
use super::state::{Effect, Scope, ScopeEntry};
use super::{cascades, cluster, earlier, harm, members, search};
use crate::graph::edge::Need;
use crate::graph::relationships::is_caller;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::VOLUME_ATTACHMENT;
use crate::k8s::object::{LiveObject, Object};
use crate::model::error::Result;
use crate::model::origin::Origin;
use crate::model::refusal::Harm;

/// The ways into the scope besides an inventory. Each is told the position of the first entry that is new to it. It runs
/// only once those above it have nothing to add, so that an object gets its most direct origin.
const GROWTH: [fn(&mut Scope, usize); 10] = [
    earlier::add_pinned,
    earlier::add_orphans,
    cascades::add_descendants,
    cluster::add_installers,
    cascades::add_companions,
    earlier::add_companions,
    cascades::add_contents,
    cluster::add_the_rest,
    add_dependents,
    earlier::add_outstanding,
];

pub(super) fn closure(scope: &mut Scope) -> Result<()> {
    search::read_ahead(scope)?;
    members::add_targets(scope)?;
    earlier::keep_anchored(scope);

    let mut followed = [0; GROWTH.len()];
    'growing: loop {
        members::read_inner_inventories(scope)?;
        search::list_reach(scope);
        scope.context.view.settle()?;

        let before = scope.entries.len();
        for (add, followed) in GROWTH.iter().zip(&mut followed) {
            add(scope, std::mem::replace(followed, before));
            if scope.entries.len() > before {
                continue 'growing;
            }
        }
        cascades::name_operators_own(scope);
        return Ok(scope.context.view.settle()?);
    }
}

/// Other people's objects that cannot work without the scope. They join if asked for, or if they are terminating.
fn add_dependents(scope: &mut Scope, _new: usize) {
    let context = scope.context;
    scope.harmed = harm::find(scope);

    let mut found = Vec::new();
    for harmed in &scope.harmed {
        let (Effect::Certain(harm), Some(lost)) = (&harmed.effect, scope.entry(&harmed.loses)) else { continue };
        let is_finalizing = matches!(harm, Harm::FinalizerLosesController | Harm::FinalizerLosesConfiguration);
        if is_on_its_way_out(scope, &harmed.object) && is_finalizing && !context.options.abandon {
            found.push(ScopeEntry::unlisted(&harmed.object, Origin::AlreadyTerminating, &lost.root.source));
        } else if can_be_included(scope, *harm, &harmed.object.id) && context.dependents.matches(&harmed.object.id) {
            found.push(ScopeEntry::unlisted(&harmed.object, Origin::Dependent, &lost.root.source));
        }
    }

    // A workload may write its webhook once more as it stops, when its Service is gone already.
    if let Some(source) = scope.inventories.keys().next().filter(|_| !context.dependents.is_empty()) {
        for service in context.progress.journal.services.iter().filter(|service| context.view.is_absent(service)) {
            let is_wanted = |caller: &LiveObject| is_caller(&caller.id.kind) && context.dependents.matches(&caller.id);
            let callers =
                context.graph.users_by(&Object::placeholder(service, None), |need| need == Need::Call, is_wanted);
            found.extend(
                callers.found.iter().map(|caller| ScopeEntry::unlisted(&caller.user, Origin::Dependent, source)),
            );
        }
    }

    for entry in found {
        admit(scope, entry);
    }
}

/// The control plane deletes a VolumeAttachment once no pod mounts its volume.
fn is_on_its_way_out(scope: &Scope, object: &LiveObject) -> bool {
    let is_leaving = |user: &LiveObject| scope.deletes(&user.id) || !protected::will_run(scope, user);
    object.terminating
        || (object.is(VOLUME_ATTACHMENT) && scope.context.graph.attached_for(object).iter().all(is_leaving))
}

/// Whether including the dependents deletes an object that suffers in this way.
pub fn can_be_included(scope: &Scope, harm: Harm, id: &ObjectRef) -> bool {
    match harm {
        Harm::RequestsFail | Harm::LosesService => is_caller(&id.kind),
        Harm::FinalizerLosesController => scope.keeps_crd_of(&id.kind),
        Harm::LosesDefinition => true,
        _ => false,
    }
}
