//! Plans a teardown. Delete, prune, replace and destroy all come through [`plan`].

mod actions;
pub mod backup;
mod blind_spots;
mod checks;
pub(crate) mod context;
pub mod departures;
pub mod edit;
mod learning;
pub(crate) mod matcher;
mod not_found;
pub mod order;
pub mod plan;
pub(crate) mod platform;
mod pollers;
mod releases;
pub(crate) mod scope;
pub mod selection;
mod stakes;
mod targets;

use self::context::PlanContext;
use self::plan::Plan;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{CONFIG_MAP, NAMESPACE, SECRET};
use crate::k8s::object::Depth;
use crate::model::error::Result;
use crate::model::progress::Progress;
use crate::model::request::Request;
use crate::model::target::Target;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::Access;
use crate::snapshot::view::View;

/// Starts the two longest lists of the search. They also have the records and journals, which are needed first, and for
/// which the server would go through all Secrets once more.
pub fn read_ahead(view: &View, request: &Request) {
    let within = match request.targets.first() {
        Some(Target::Cluster { .. }) => Within::Cluster,
        Some(Target::Release(release)) => Within::Namespace(&release.namespace),
        _ => return,
    };
    for kind in [SECRET, CONFIG_MAP] {
        view.best_effort(Check::Hint).search(&kind.into(), within);
    }
}

/// Each stage reads the results of those before it, and changes none of them.
pub fn plan(view: &View, request: &Request, progress: &Progress) -> Result<Plan> {
    // Asked now, so that the answers come with the first reads and cost no round trip of their own.
    view.allows(Access::Everything);
    let kube_system = ObjectRef::cluster_scoped(NAMESPACE, "kube-system");
    let cluster = view.best_effort(Check::Hint).get(&kube_system, Depth::Metadata);

    let context = PlanContext::new(view, request, progress)?;
    let scope = scope::build(&context)?;
    let of_scope = checks::check_scope(&scope);
    let actions = actions::plan(&scope);
    let stakes = stakes::of(&scope, &actions.nodes);
    let of_actions = checks::check_actions(&scope, &actions, &stakes);
    let departures = departures::of(&scope);
    view.settle()?;
    let order = order::infer(&scope, &actions);

    let learned = learning::learn(&scope, &actions);
    Ok(Plan {
        cluster: cluster.map(|namespace| namespace.uid.clone()),
        sources: context.targets.iter().map(|inventory| inventory.source.clone()).collect(),
        needs_journal: learning::needs_journal(&scope, &actions, &learned.journal),
        inventories: scope.inventories.values().map(|inventory| inventory.as_ref().clone()).collect(),
        data_loss: checks::data_loss(&scope, &stakes),
        learned,
        nodes: actions.nodes,
        suspensions: actions.suspensions,
        earlier_poll: actions.earlier_poll,
        orderings: order.orderings,
        gated: order.gated,
        kept: scope.kept.values().map(|kept| kept.to_kept_object()).collect(),
        refusals: [of_scope.refusals, of_actions.refusals].concat(),
        warnings: [of_scope.warnings, actions.warnings, order.warnings].concat(),
        unverified: scope.unverified.iter().cloned().collect(),
        releases: releases::of(&scope),
        skipped_checks: view.skipped_checks(),
        coverage: view.coverage(),
        departures,
        stakes,
    })
}
