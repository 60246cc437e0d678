//! The built-in controllers.
//!
//! A change puts keys in a queue, and each key is reconciled after a seeded delay of its own. So the steps of the
//! controllers mix with each other and with a client's requests, and an idle cluster costs nothing.

mod crd_finalizer;
mod deployments;
mod garbage_collector;
mod jobs;
mod kubelet;
mod namespaces;
mod pvcs;
mod replica_sets;
mod stateful_sets;
mod volumes;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::store::Store;
use super::writes::Writer;
use super::{Actor, Key, Rejection, Server};

const CONTROL_PLANE: Writer = Writer::of(Actor::ControlPlane);
const USUAL_DELAY_MS: RangeInclusive<u64> = 1..=300;

const CONTROLLERS: &[Controller] = &[
    garbage_collector::CONTROLLER,
    namespaces::DELETION,
    namespaces::DEFAULT_OBJECTS,
    crd_finalizer::CONTROLLER,
    deployments::CONTROLLER,
    replica_sets::CONTROLLER,
    stateful_sets::CONTROLLER,
    jobs::CONTROLLER,
    kubelet::START,
    kubelet::STOP,
    pvcs::CONTROLLER,
    volumes::CONTROLLER,
];

type Reconciled = Result<(), Rejection>;

struct Controller {
    /// The keys to reconcile after an object has changed or was removed.
    affected: fn(&Store, &Key, &Value) -> Vec<Key>,
    /// It is called only for an object that still exists.
    reconcile: fn(&mut Store, &Key, &Value, &mut Rng) -> Reconciled,
    delay_ms: RangeInclusive<u64>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Work {
    /// An index of [`CONTROLLERS`].
    controller: usize,
    key: Key,
}

struct Queue {
    waiting: BTreeSet<Work>,
    by_time: BTreeMap<Instant, Vec<Work>>,
    /// The last state of each object. An edit also wakes those that the object named before, such as a former owner.
    seen: BTreeMap<Key, Arc<Value>>,
    seen_version: usize,
    seen_group_changes: usize,
    random: Rng,
}

pub async fn run(server: Server, seed: u64) {
    let mut queue = Queue::new(seed);
    loop {
        queue.advance(&mut server.store());

        let Some((next, _)) = queue.by_time.first_key_value() else {
            server.changed().await;
            continue;
        };
        tokio::select! {
            biased;
            () = server.changed() => {}
            () = sleep_until(*next) => {}
        }
    }
}

impl Queue {
    fn new(seed: u64) -> Self {
        Self {
            waiting: BTreeSet::new(),
            by_time: BTreeMap::new(),
            seen: BTreeMap::new(),
            seen_version: 0,
            seen_group_changes: 0,
            random: Rng::with_seed(seed),
        }
    }

    fn advance(&mut self, store: &mut Store) {
        while let Some(due) = self.by_time.first_entry()
            && *due.key() <= Instant::now()
        {
            for work in due.remove() {
                self.reconcile(store, &work);
            }
        }
        self.notice_changes(store);
    }

    fn reconcile(&mut self, store: &mut Store, work: &Work) {
        self.waiting.remove(work);
        let Some(object) = store.get(&work.key) else { return };

        // A rejection needs no timed retry. Its cause is a group that is down or the state of another object, and a
        // change of either queues the work again.
        let _ = (CONTROLLERS[work.controller].reconcile)(store, &work.key, &object, &mut self.random);
    }

    fn notice_changes(&mut self, store: &Store) {
        for change in store.changes_after(self.seen_version) {
            if let Some(before) = self.seen.insert(change.key.clone(), change.object.clone()) {
                self.notice(store, &change.key, &before);
            }
            self.notice(store, &change.key, &change.object);
        }
        self.seen_version = store.version();

        if self.seen_group_changes != store.group_changes() {
            self.seen_group_changes = store.group_changes();
            for (key, object) in store.all() {
                self.notice(store, key, object);
            }
        }
    }

    fn notice(&mut self, store: &Store, changed: &Key, object: &Value) {
        for (index, controller) in CONTROLLERS.iter().enumerate() {
            for key in (controller.affected)(store, changed, object) {
                let work = Work { controller: index, key };
                if self.waiting.insert(work.clone()) {
                    let delay = Duration::from_millis(self.random.u64(controller.delay_ms.clone()));
                    self.by_time.entry(Instant::now() + delay).or_default().push(work);
                }
            }
        }
    }
}
