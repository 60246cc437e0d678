//! Tells the user why a workload is not becoming ready, without waiting for the timeout.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use kube_unwind_plan::apply::{find_crashing, find_failing};
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::WORKLOADS;
use kube_unwind_plan::k8s::rollout::FailingObject;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::render::warning::failing_pod;
use tokio::time::{Instant, sleep, timeout};

use crate::run::Run;

/// A pod's failure does not change its workload's status, so the watch on the workload does not show it.
const FIRST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(8);
const READ_LIMIT: Duration = Duration::from_secs(5);

/// Warns once for each cause. This never returns, so the caller drops it when the wait ends.
pub async fn keep_reporting(run: &Run<'_>, workload: &ObjectRef) -> Infallible {
    if !WORKLOADS.contains(&workload.kind.parts()) {
        return std::future::pending().await;
    }

    let mut reported = HashSet::new();
    let mut interval = FIRST_INTERVAL;
    loop {
        sleep(interval).await;
        interval = (interval * 2).min(LONGEST_INTERVAL);

        if let Some(failing) = look(run, workload, interval == LONGEST_INTERVAL).await
            && reported.insert(failing.failure.reason.clone())
        {
            run.warn(Warning::WorkloadFailing { workload: workload.clone(), failing: Box::new(failing) });
        }
    }
}

/// Adds the failing pod, if there is one, to the reason why `object` is not ready.
pub async fn explain(run: &Run<'_>, object: &ObjectRef, reason: String) -> String {
    if !WORKLOADS.contains(&object.kind.parts()) {
        return reason;
    }

    match look(run, object, true).await {
        Some(failing) => format!("{reason}\n    {}", failing_pod(&failing, &run.cluster.wording.commands)),
        None => reason,
    }
}

/// Waits until no pod of a ready workload is between two crashes. If one still is at the limit, this says why.
pub async fn until_stable(run: &Run<'_>, workload: &ObjectRef, limit: Instant) -> Option<String> {
    let mut has_warned = false;
    loop {
        let now = Timestamp::now();
        let failing = run.api.observe(|view| Ok(find_crashing(view, workload, now))).await.ok()??;
        if Instant::now() >= limit {
            return Some(format!("it keeps crashing\n    {}", failing_pod(&failing, &run.cluster.wording.commands)));
        }
        if !std::mem::replace(&mut has_warned, true) {
            run.waiting(workload, "a container has crashed, and has yet to show that it keeps running");
            run.warn(Warning::WorkloadFailing { workload: workload.clone(), failing: Box::new(failing) });
        }
        sleep(FIRST_INTERVAL).await;
    }
}

/// The answer only improves a message, so a read that fails or is slow never fails the apply.
async fn look(run: &Run<'_>, workload: &ObjectRef, has_had_time: bool) -> Option<FailingObject> {
    match timeout(READ_LIMIT, run.api.observe(|view| Ok(find_failing(view, workload, has_had_time)))).await {
        Ok(Ok(failing)) => failing,
        Ok(Err(_)) | Err(_) => None,
    }
}
