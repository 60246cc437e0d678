//! Plays a scenario: installs its cluster, runs its request through its schedule, and runs it again without faults.

mod faults;
mod flux;
mod helm;
mod installation;
mod network;
mod observer;
mod people;
mod request;
pub mod round_trip;
mod stage;
mod stand_ins;

use std::sync::Arc;
use std::time::Duration;

use kube_unwind::{Error, ErrorKind, SavedPlan};
use tokio::time::sleep;

use self::observer::Recorder;
use self::stage::Stage;
use crate::scenario::{Flag, Scenario};
use crate::trace::{Ending, Run, Trace};

const TIMEOUT: Duration = Duration::from_secs(90);
/// Long enough for the controllers to finish what they have begun.
const SETTLING_TIME: Duration = Duration::from_secs(5);
/// From the saving of a plan to its first run.
const REVIEW_TIME: Duration = Duration::from_millis(500);
/// The pause before each run that follows the end of the faults. The last outlasts any finalizer.
const RECOVERY_PAUSES: [Duration; 3] = [SETTLING_TIME, SETTLING_TIME, Duration::from_secs(30)];

/// # Panics
///
/// If the scenario's cluster cannot be installed. No fault is active at that time.
pub fn play(scenario: &Scenario) -> Trace {
    paused_runtime().block_on(play_to_the_end(scenario))
}

fn paused_runtime() -> tokio::runtime::Runtime {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O can always be built")
}

async fn play_to_the_end(scenario: &Scenario) -> Trace {
    let stage = installation::set_up(scenario).await;
    let mut user = User { stage: stage.clone(), saved_plan: None, runs: Vec::new() };

    stage.start_schedule();
    while user.run().await == Ending::Killed {}
    stage.stop_schedule();

    for pause in RECOVERY_PAUSES {
        if user.runs.last().is_some_and(|last| last.ending.is_final()) {
            break;
        }
        sleep(pause).await;
        people::clear_stranded_finalizers(&stage.server);
        user.run().await;
    }

    // A cascade may go on after the last run has ended.
    sleep(SETTLING_TIME).await;
    Trace { history: stage.server.history(), runs: user.runs, steps: stage.steps_taken() }
}

struct User {
    stage: Arc<Stage>,
    saved_plan: Option<SavedPlan>,
    runs: Vec<Run>,
}

impl User {
    /// Runs the request, after saving its plan if that is still to be done.
    async fn run(&mut self) -> Ending {
        let ending = self.call_engine().await;
        if ending != Ending::Saved {
            return ending;
        }
        sleep(REVIEW_TIME).await;
        self.call_engine().await
    }

    async fn call_engine(&mut self) -> Ending {
        let stage = &self.stage;
        let scenario = &stage.scenario;
        let client = network::connect(stage, request::namespace(scenario));
        let recorder = Recorder::new(stage);
        let began = stage.now();

        let work = async {
            if let Some(plan) = &self.saved_plan {
                client.cluster.delete(&request::from_plan(plan), &recorder).await?;
            } else if scenario.asks(Flag::SavedPlan) {
                self.saved_plan = Some(client.cluster.save_plan(&request::delete(scenario), &recorder).await?);
                recorder.approve();
                return Ok(Ending::Saved);
            } else {
                request::send(scenario, &client.cluster, &recorder, None).await?;
            }
            Ok(Ending::Ok)
        };
        let ending = tokio::select! {
            biased;
            () = stage.killed() => Ending::Killed,
            result = work => result.unwrap_or_else(ending_of),
        };

        let events = recorder.into_events();
        self.runs.push(Run { began, calls: client.calls(), events, ended: stage.now(), ending: ending.clone() });
        ending
    }
}

fn ending_of(error: Error) -> Ending {
    match error.kind() {
        ErrorKind::NotFound => Ending::NotFound,
        ErrorKind::Refused => Ending::Refused(error.to_string()),
        kind => Ending::Error { kind, code: error.code(), message: error.to_string() },
    }
}
