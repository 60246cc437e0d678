//! Keeps a snapshot current while a run waits.
//!
//! A watch can lag or stall without a sign. So such a snapshot shows that something has happened, and never that
//! nothing has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::model::error::Result as Planned;
use kube_unwind_plan::snapshot::read::Query;
use kube_unwind_plan::snapshot::view::View;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::request::{Change, Position, WatchEnd};
use crate::client::observe::Reads;
use crate::client::reads::parse_item;
use crate::client::{ApiClient, PAUSE_PER_LIST};
use crate::error::Result;
use crate::util::locked;

/// Each watch is a connection, which is not worth opening for a shorter wait. A list without one is read this often.
const LONG_WAIT: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(500);
const MOST_WATCHES: usize = 1000;
/// A watch that has lasted this long is resumed. A server that ends each at once gets lists at a fixed pace.
const SOUND_WATCH: Duration = Duration::from_secs(30);
const OPENED_AT_ONCE: usize = 8;

pub struct ListWatcher {
    api: Arc<ApiClient>,
    watches: BTreeMap<Query, Watch>,
    tasks: JoinSet<(Query, WatchEnd)>,
    turns: Arc<Semaphore>,
    /// The latest change of each object that the snapshot does not have yet.
    changes: Arc<Mutex<BTreeMap<(ObjectRef, Depth), Changed>>>,
    /// The snapshot has changed since the last answer.
    has_changed: bool,
    next_look: Instant,
    /// When the lists without a watch were last read.
    polled_at: Instant,
    retry_at: Option<Instant>,
    /// After an answer it rests so many times as long as that took. A busy cluster must not keep it planning all the time.
    rest: u32,
}

#[derive(PartialEq)]
enum Watch {
    Open,
    Over(WatchEnd),
}

struct Changed {
    version: u64,
    is_deleted: bool,
    object: Object,
}

impl ListWatcher {
    pub fn new(api: &Arc<ApiClient>) -> Self {
        Self {
            api: api.clone(),
            watches: BTreeMap::new(),
            tasks: JoinSet::new(),
            turns: Arc::new(Semaphore::new(OPENED_AT_ONCE)),
            changes: Arc::default(),
            has_changed: false,
            next_look: Instant::now(),
            polled_at: Instant::now(),
            retry_at: None,
            rest: 5,
        }
    }

    /// For a caller whose answers are wrong while it is behind.
    pub fn eager(self) -> Self {
        Self { rest: 1, ..self }
    }

    /// Call this whenever the run does something other than waiting.
    pub fn postpone(&mut self) {
        self.polled_at = Instant::now();
        self.next_look = self.polled_at + LONG_WAIT;
    }

    /// Has the failed reads made again by then, and the question asked even if nothing has changed.
    pub fn retry_within(&mut self, time: Duration) {
        self.retry_at.get_or_insert(Instant::now() + time);
    }

    /// Waits until the snapshot has changed, and asks the question again. Dropping the future loses nothing.
    pub async fn next_answer<T: Send>(
        &mut self,
        reads: &mut Reads,
        question: impl Fn(&View) -> Planned<T> + Sync,
    ) -> Result<T> {
        loop {
            sleep_until(self.next_look).await;
            self.catch_up(reads);
            if self.has_changed {
                break;
            }
            self.next_look = Instant::now() + TICK;
        }

        let began = Instant::now();
        let answer = self.api.answer(reads, question).await;
        self.has_changed = false;
        self.next_look = Instant::now() + TICK.max(self.rest * began.elapsed());
        answer
    }

    fn catch_up(&mut self, reads: &mut Reads) {
        for change in std::mem::take(&mut *locked(&self.changes)).into_values() {
            reads.snapshot.update(change.object, change.is_deleted);
            self.has_changed = true;
        }
        if self.retry_at.take_if(|due| *due <= Instant::now()).is_some() {
            reads.snapshot.forget_failures();
            self.has_changed = true;
        }
        while let Some(Ok((query, end))) = self.tasks.try_join_next() {
            self.watches.insert(query, Watch::Over(end));
        }

        // If there are too many, the built-in kinds matter most: they hold the data.
        let mut lists: Vec<_> = reads.lists.iter().collect();
        lists.sort_by_key(|(query, _)| query.kind.is_custom());
        let mut unwatched = BTreeSet::new();
        for (query, position) in lists {
            match self.watches.get(query) {
                Some(Watch::Open) => {}
                None if self.tasks.len() < MOST_WATCHES => self.open(query.clone(), position.clone()),
                _ => drop(unwatched.insert(query.kind.clone())),
            }
        }

        if !unwatched.is_empty()
            && self.polled_at.elapsed() >= LONG_WAIT.max(PAUSE_PER_LIST.mul_f64(unwatched.len() as f64))
        {
            reads.snapshot.forget(&unwatched);
            reads.lists.retain(|query, _| !unwatched.contains(&query.kind));
            self.watches
                .retain(|query, watch| *watch != Watch::Over(WatchEnd::Ended) || reads.lists.contains_key(query));
            self.polled_at = Instant::now();
            self.has_changed = true;
        }
    }

    /// A watch outlasts its list. It also has every change since a later list of the same query.
    fn open(&mut self, query: Query, mut from: Position) {
        self.watches.insert(query.clone(), Watch::Open);
        let (api, turns, changes) = (self.api.clone(), self.turns.clone(), self.changes.clone());
        let task = async move {
            let mut note = |Change { version, is_deleted, object }| {
                // The next list of it reports what is wrong.
                let Ok(object) = parse_item(&query, &object.to_string()) else { return };
                let key = (object.id.clone(), query.depth);
                let mut changes = locked(&changes);
                if changes.get(&key).is_none_or(|other| other.version <= version) {
                    changes.insert(key, Changed { version, is_deleted, object });
                }
            };
            let end = loop {
                let began = Instant::now();
                match api.watch(&from, query.depth, turns.clone().acquire_owned().await.ok(), &mut note).await {
                    WatchEnd::At(version) if began.elapsed() >= SOUND_WATCH => from.version = Some(version),
                    WatchEnd::Refused => break WatchEnd::Refused,
                    WatchEnd::At(_) | WatchEnd::Ended => break WatchEnd::Ended,
                }
            };
            (query, end)
        };
        self.tasks.spawn(task.in_current_span());
    }
}
