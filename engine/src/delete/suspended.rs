//! Stops the installers that would put back what a teardown deletes.

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::model::policy::Propagation;
use kube_unwind_plan::teardown::edit::{Change, conditional};
use kube_unwind_plan::teardown::plan::{Plan, Suspension};
use kube_unwind_plan::util::text::join_truncated;
use serde_json::Value;
use tokio::time::timeout_at;

use super::DeleteError;
use super::act::{Acted, change, detach, request_deletion};
use super::run_state::RunState;
use crate::client::objects::is_terminating;
use crate::error::Result;
use crate::public::event::Event;
use crate::run::Run;

/// The installers that are stopped and not yet deleted. However the run ends, the user hears of them.
pub struct Suspended<'a> {
    run: &'a Run<'a>,
    objects: HashMap<Uid, ObjectRef>,
}

impl<'a> Suspended<'a> {
    pub fn new(run: &'a Run<'a>) -> Self {
        Self { run, objects: HashMap::new() }
    }

    pub fn retain(&mut self, is_left: impl Fn(&Uid) -> bool) {
        self.objects.retain(|uid, _| is_left(uid));
    }

    /// Tells whether it changed anything. Parents go first, since they would undo what is done to their children.
    pub async fn stop_installers(&mut self, plan: &Plan, state: &RunState) -> Result<bool> {
        let due: Vec<_> =
            plan.suspensions.iter().filter(|pause| !pause.done && !state.was_sent(&pause.object.uid)).collect();
        let planned: HashSet<_> = plan.suspensions.iter().map(|pause| &pause.object.uid).collect();
        self.objects.retain(|uid, _| planned.contains(uid));
        let paused = plan.suspensions.iter().filter(|pause| pause.patch.is_some());
        self.objects.extend(paused.map(|pause| (pause.object.uid.clone(), pause.object.id.clone())));
        for level in due.chunk_by(|a, b| a.depth == b.depth).collect::<Vec<_>>() {
            let mut stops = Vec::new();
            for pause in level {
                stops.push(stop(self.run, pause));
            }
            try_join_all(stops).await?;
            level.iter().for_each(|pause| self.run.emit(Event::Suspended { object: pause.object.id.clone() }));
        }
        Ok(!due.is_empty())
    }
}

impl Drop for Suspended<'_> {
    fn drop(&mut self) {
        let mut objects: Vec<_> = self.objects.values().collect();
        objects.sort();
        if !objects.is_empty() {
            self.run.warn(format!(
                "left suspended, until this command is run again or you resume them: {}",
                join_truncated(objects, 50)
            ));
        }
    }
}

/// Suspends an installer, or for one that cannot be suspended, deletes it and orphans what it made.
async fn stop(run: &Run<'_>, pause: &Suspension) -> Result<()> {
    let (id, uid) = (&pause.object.id, &pause.object.uid);
    let Some(address) = run.api.address(id).await? else { return Ok(()) };
    let acted = match &pause.patch {
        Some(patch) => {
            let decide = |live: &Value| {
                // A suspended object that is terminating is dropped with no clean-up, or hangs.
                if is_terminating(live) { Change::Nothing } else { Change::Patch(conditional(patch.clone(), live)) }
            };
            Some(change(run, &address, uid, decide).await?)
        }
        None => match detach(run, &pause.orphans, uid).await? {
            None => request_deletion(run, &address, uid, None, Propagation::Orphan).await?,
            hindered => hindered,
        },
    };
    match acted {
        Some(Acted::Objected(objection)) => {
            Err(DeleteError::NotSuspended { installer: id.clone(), reason: objection.message().to_owned() }.into())
        }
        Some(Acted::Accepted(since)) => {
            run.waiting(id, "the garbage collector to release what it made");
            let gone = timeout_at(run.deadline(), run.watches.gone(&address, uid, since)).await;
            gone.map_err(|_| run.stuck(format!("{id} is still terminating")))?.map(drop)
        }
        _ => Ok(()),
    }
}
