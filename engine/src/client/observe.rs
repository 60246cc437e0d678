//! Asks the planner a question, and reads what it still needs until it has an answer.

use std::collections::{BTreeMap, HashMap};

use futures::FutureExt;
use futures::stream::{self, StreamExt};
use kube_unwind_plan::k8s::catalog::Resource;
use kube_unwind_plan::model::error::Result as Planned;
use kube_unwind_plan::snapshot::Snapshot;
use kube_unwind_plan::snapshot::read::{Answer, Failure, Query, Read};
use kube_unwind_plan::snapshot::view::{Attempt, View, attempt};
use tokio::time::sleep;
use tracing::{Instrument, info, info_span};

use super::ApiClient;
use super::discovery::undiscovered_kind;
use super::reads::Reading;
use super::watch::Position;
use crate::error::Result;

/// Discovery lags a moment behind the deletion of a CRD. A kind that is still advertised and not served after this
/// many further discoveries counts as unavailable.
const MAX_REDISCOVERIES: u32 = 5;

/// How often each read has found that its kind is not served.
type NotServedCounts = HashMap<Read, u32>;

/// What some reads showed about the catalog that they were made with.
enum Discovery {
    Current,
    Stale {
        rediscoveries: u32,
    },
    /// CRDs serve these kinds, and the catalog lacks them.
    Lacks(Vec<Resource>),
}

/// A snapshot, and where each of its complete lists ended.
#[derive(Default)]
pub struct Reads {
    pub snapshot: Snapshot,
    pub(super) lists: BTreeMap<Query, Position>,
    /// With this, it is the cluster as it was at an earlier `resourceVersion`.
    pub(super) at: Option<u64>,
}

impl Reads {
    pub fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, lists: BTreeMap::new(), at: None }
    }

    pub fn count_lists(&self) -> usize {
        self.lists.len()
    }
}

impl ApiClient {
    /// Answers a question from new reads.
    pub async fn observe<T: Send>(&self, question: impl Fn(&View) -> Planned<T> + Sync) -> Result<T> {
        self.answer(&mut self.no_reads().await?, question).await
    }

    pub async fn no_reads(&self) -> Result<Reads> {
        Ok(Reads::new(Snapshot::new(self.catalog().await?)))
    }

    /// Answers a question from what has been read, and reads whatever else it needs.
    pub async fn answer<T: Send>(&self, reads: &mut Reads, question: impl Fn(&View) -> Planned<T> + Sync) -> Result<T> {
        let mut answer = None;
        let mut ask = |view: &View| answer = Some(question(view));
        self.read_until_answered(reads, &mut ask).instrument(info_span!("plan")).boxed().await?;
        Ok(answer.expect("the question was asked")?)
    }

    /// This is not generic, so that it is compiled once and not for each question.
    async fn read_until_answered(&self, known: &mut Reads, ask: &mut (dyn FnMut(&View) + Send)) -> Result<()> {
        let mut not_served = NotServedCounts::new();
        let mut attempts = 0;
        loop {
            attempts += 1;
            let Attempt::Needs(reads) = attempt(&known.snapshot, &mut *ask) else {
                info!(attempts, "planned");
                return Ok(());
            };
            info!(attempt = attempts, reads = reads.len(), "the planner needs reads");

            let catalog = match self.read_into(known, reads, &mut not_served).await? {
                Discovery::Current => continue,
                Discovery::Stale { rediscoveries } => {
                    info!("discovery is out of date, so planning starts again");
                    self.expire_catalog();
                    sleep(self.backoff(rediscoveries)).await;
                    self.catalog().await?
                }
                Discovery::Lacks(resources) => {
                    info!("discovery lacks the kind of an established CRD, so planning starts again");
                    self.extend_catalog(&known.snapshot.catalog, resources)
                }
            };
            *known = Reads { at: known.at, ..Reads::new(known.snapshot.without_reads(catalog)) };
        }
    }

    async fn read_into(
        &self,
        known: &mut Reads,
        reads: Vec<Read>,
        not_served: &mut NotServedCounts,
    ) -> Result<Discovery> {
        let (catalog, at) = (known.snapshot.catalog.clone(), known.at);
        let mut requests = Vec::new();
        for read in reads {
            let catalog = &catalog;
            requests.push(async move { (self.read(catalog, &read, at).await, read) });
        }

        let mut highest_count = 0;
        let mut undiscovered = Vec::new();
        let mut readings = stream::iter(requests).buffer_unordered(self.reads_in_flight());
        while let Some((reading, read)) = readings.next().await {
            let answer = match reading? {
                Reading::Answered(answer) => answer,
                Reading::Listed(objects, position) => {
                    if let Read::List(query @ Query { labels: None, .. }) = &read {
                        known.lists.insert(query.clone(), position);
                    }
                    Answer::Objects(objects)
                }
                Reading::NotServed => {
                    let count = not_served.entry(read.clone()).or_default();
                    *count += 1;
                    if *count <= MAX_REDISCOVERIES {
                        highest_count = highest_count.max(*count);
                    }
                    Answer::Failed(Failure::Unavailable("the server advertises the kind but does not serve it".into()))
                }
            };
            if let (Answer::Objects(objects), None) = (&answer, at) {
                undiscovered.extend(objects.iter().filter_map(|object| undiscovered_kind(&catalog, object)));
            }
            log_failure(&read, &answer);
            known.snapshot.absorb(read, answer);
        }

        if highest_count > 0 {
            return Ok(Discovery::Stale { rediscoveries: highest_count - 1 });
        }
        Ok(if undiscovered.is_empty() { Discovery::Current } else { Discovery::Lacks(undiscovered) })
    }
}

/// The server's message is part of a body, so it is not logged.
fn log_failure(read: &Read, answer: &Answer) {
    match answer {
        Answer::Failed(Failure::Forbidden(_)) => info!(?read, "a read is forbidden"),
        Answer::Failed(_) => info!(?read, "a read is unavailable"),
        _ => {}
    }
}
