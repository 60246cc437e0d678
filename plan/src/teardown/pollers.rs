//! Programs that have no finalizer, and notice a deletion only at their next poll.

use std::sync::Arc;
use std::time::Duration;

use super::context::PlanContext;
use super::plan::{Node, Poll};
use super::scope::Scope;
use crate::k8s::identity::Within;
use crate::k8s::kinds::{CRON_JOB, DEPLOYMENT, POD, REPLICA_SET, STATEFUL_SET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::policy::LINGER;
use crate::model::product_rules::{Poller, ProductRules};
use crate::snapshot::best_effort::Check;
use crate::util::duration;

/// A workload that makes DNS records for other objects.
pub(super) struct DnsWriter<'v> {
    pub workload: &'v LiveObject,
    pub poller: &'v Poller,
    /// `None` means that it never deletes a record.
    pub interval: Option<Duration>,
}

/// It is looked for only if the plan has an object that asks for a record, or empties the cluster.
pub(super) fn dns_writer<'v>(scope: &Scope<'v>) -> Option<DnsWriter<'v>> {
    let PlanContext { view, options, platform, .. } = scope.context;
    let pollers = options.rules.products().pollers();
    let asks_for_record = |body| pollers.iter().any(|poller| !poller.dns_names_in(body).is_empty());
    if platform.is_none() && !scope.entries.iter().filter_map(|entry| entry.object.body()).any(asks_for_record) {
        return None;
    }
    view.best_effort(Check::Hint).list_if_served(DEPLOYMENT, Within::Cluster, Depth::Full);

    let mut found = Vec::new();
    for workload in [DEPLOYMENT, STATEFUL_SET, CRON_JOB].into_iter().flat_map(|kind| view.seen_of(&kind.into())) {
        let running = workload.workload().filter(|pods| pods.replicas != Some(0));
        for container in running.into_iter().flat_map(|pods| &pods.containers) {
            let writers = pollers.iter().filter(|poller| poller.makes_dns_records(container));
            found.extend(writers.map(|poller| DnsWriter { workload, poller, interval: poller.interval_in(container) }));
        }
    }
    // If one of several leaves its records, they have to be named.
    found.into_iter().max_by_key(|writer| writer.interval.unwrap_or(Duration::MAX))
}

/// A cluster is destroyed once it is empty, so the run waits for a DNS writer that it keeps.
///
/// Returns the poll to wait for on behalf of an earlier run, which may have ended before it.
pub(super) fn await_kept(scope: &Scope, nodes: &mut [Node]) -> Option<Poll> {
    let writer = scope.context.platform.as_ref().and_then(|_| dns_writer(scope))?;
    let interval = writer.interval.filter(|_| !scope.deletes(&writer.workload.id))?;
    let poll = Poll { workload: writer.workload.id.clone(), takes: with_margin(interval) };
    for node in nodes.iter_mut().filter(|node| !writer.poller.dns_names_in(node.object.body_or_null()).is_empty()) {
        node.noticed_by = Some(Arc::new(poll.clone()));
    }
    let progress = scope.context.progress;
    (progress.is_under_way() && !progress.has_begun).then_some(poll)
}

/// How long a workload has to keep running after what it watches is gone. For most, that is zero.
pub(super) fn linger(object: &Object, products: &ProductRules) -> Duration {
    let Some(pods) = object.workload() else { return Duration::ZERO };
    let copies_its_owner = matches!(object.id.kind.parts(), POD | REPLICA_SET) && !object.owners.is_empty();
    if copies_its_owner || object.terminating || pods.finished || pods.replicas == Some(0) {
        return Duration::ZERO;
    }
    if let Some(declared) = object.annotations.get(LINGER)
        && let Ok(linger) = duration::parse(declared)
    {
        return linger;
    }

    let mut interval = Duration::ZERO;
    for container in &pods.containers {
        for poller in products.pollers() {
            interval = interval.max(poller.interval_in(container).unwrap_or_default());
        }
    }
    with_margin(interval)
}

/// The poll itself takes time too.
fn with_margin(interval: Duration) -> Duration {
    interval.saturating_add(interval / 4)
}
