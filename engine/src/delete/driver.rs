//! Does what the tracker asks for in one round, and brings it the outcomes and the time.

use futures::FutureExt;
use futures::stream::{FuturesUnordered, StreamExt};
use kube_unwind_plan::approval::ApprovedPlan;
use kube_unwind_plan::model::options::Options;
use tokio::time::{Instant, sleep_until};

use super::tracker::{Ending, Observation, Round, Step, Tracker};
use super::{absence, requests};
use crate::error::Result;
use crate::run::Run;

/// Waits that are still under way at the end are dropped. The next plan shows what became of their objects.
pub async fn play(
    run: &Run<'_>,
    options: &Options,
    tracker: &mut Tracker,
    approved: &ApprovedPlan,
    look: Observation,
) -> Result<Ending> {
    let plan = approved.plan();
    let mut round = Round::new(tracker, approved, look, run.api.has_recovered_since(look.at), Instant::now());
    let mut requests = FuturesUnordered::new();
    let mut waits = FuturesUnordered::new();
    loop {
        match round.next(Instant::now(), run.deadline()) {
            Step::Report(event) => run.emit(event),
            Step::Allow { began, timeout } => {
                run.limit(began, Some(timeout));
            }
            Step::Perform(node) => {
                let request = requests::perform(run, approved, options, &plan.nodes[node]);
                requests.push(request.map(move |outcome| (node, outcome)).boxed());
            }
            Step::AwaitAbsence { node, since, began } => {
                let wait = absence::wait(run, options, &plan.nodes[node], since, began);
                waits.push(wait.map(move |outcome| (node, outcome)).boxed());
            }
            Step::Sleep(until) => tokio::select! {
                biased;
                Some((node, outcome)) = requests.next() => round.performed(node, outcome?, Instant::now()),
                Some((node, outcome)) = waits.next() => round.awaited(node, outcome?, Instant::now()),
                () = sleep_until(until) => {}
            },
            Step::End(ending) => return Ok(ending),
        }
    }
}
