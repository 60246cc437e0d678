//! What the network, the observer and the schedule share. Each step of the schedule is taken here.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use http::Method;
use tokio::sync::Notify;
use tokio::time::{Instant, advance, sleep};

use super::faults::Faults;
use super::people;
use crate::scenario::{Action, Fault, Scenario, Step, Trigger};
use crate::server::{GroupState, Server};
use crate::trace::{Moment, Timed};

const HESITATION: Duration = Duration::from_secs(3);

pub struct Stage {
    pub scenario: Scenario,
    pub server: Server,
    pub created: Instant,
    kill: Notify,
    state: Mutex<State>,
}

struct State {
    random: Rng,
    faults: Faults,
    pending: Vec<Step>,
    taken: Vec<Timed<Action>>,
    requests: u32,
    deletes: u32,
}

impl Stage {
    pub fn new(scenario: &Scenario, server: &Server) -> Arc<Self> {
        let state = State {
            random: Rng::with_seed(scenario.seed),
            faults: Faults::default(),
            pending: Vec::new(),
            taken: Vec::new(),
            requests: 0,
            deletes: 0,
        };
        Arc::new(Self {
            scenario: scenario.clone(),
            server: server.clone(),
            created: Instant::now(),
            kill: Notify::new(),
            state: Mutex::new(state),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the scenario")
    }

    pub fn now(&self) -> Moment {
        Moment { at: Instant::now(), position: self.server.history_len() }
    }

    pub fn random(&self) -> u64 {
        self.state().random.u64(..)
    }

    pub fn with_faults<T>(&self, work: impl FnOnce(&mut Faults) -> T) -> T {
        work(&mut self.state().faults)
    }

    pub fn steps_taken(&self) -> Vec<Timed<Action>> {
        self.state().taken.clone()
    }

    pub async fn killed(&self) {
        self.kill.notified().await;
    }

    pub fn start_schedule(self: &Arc<Self>) {
        let mut state = self.state();
        state.pending = self.scenario.schedule.clone();
        state.requests = 0;
        state.deletes = 0;

        for step in &state.pending {
            let Trigger::AtMillisecond(delay) = step.trigger else { continue };
            let stage = self.clone();
            tokio::spawn(async move {
                sleep(Duration::from_millis(delay)).await;
                stage.reach(Trigger::AtMillisecond(delay));
            });
        }
    }

    /// Drops the steps that were not reached, and ends every fault.
    pub fn stop_schedule(&self) {
        let mut state = self.state();
        state.pending.clear();
        state.faults.clear();

        for step in &state.taken {
            if let Action::Fault(Fault::GroupDown { group, .. }) = step.what {
                self.server.set_group_down(group, GroupState::Up);
            }
        }
    }

    pub fn before_request(&self, method: &Method) {
        self.state().requests += 1;
        let requests = self.state().requests;
        self.reach(Trigger::BeforeRequest(requests));

        if method == Method::DELETE {
            self.state().deletes += 1;
            let deletes = self.state().deletes;
            self.reach(Trigger::BeforeDelete(deletes));
        }
    }

    pub fn reach(&self, trigger: Trigger) {
        let due: Vec<Step> = self.state().pending.extract_if(.., |step| step.trigger == trigger).collect();
        for step in due {
            self.take(step.action);
        }
    }

    fn take(&self, action: Action) {
        let moment = self.now();
        self.state().taken.push(Timed { moment, what: action });

        match action {
            Action::Person(act) => people::act(&self.server, &self.scenario, act),
            // The prompt blocks, so it cannot sleep. `advance` moves the clock when it is first polled.
            Action::Hesitate => drop(advance(HESITATION).now_or_never()),
            Action::Fault(Fault::Kill) => self.kill.notify_waiters(),
            Action::Fault(Fault::TakeLease) => people::take_leases(&self.server),
            Action::Fault(Fault::GroupDown { group, seconds }) => {
                self.server.set_group_down(group, GroupState::Down);
                let server = self.server.clone();
                tokio::spawn(async move {
                    sleep(Duration::from_secs(seconds)).await;
                    server.set_group_down(group, GroupState::Up);
                });
            }
            Action::Fault(fault) => self.state().faults.begin(fault),
        }
    }
}
