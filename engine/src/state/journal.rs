//! Keeps a teardown's journal in the cluster, so that any machine can resume it.

use std::collections::VecDeque;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::NAMESPACE;
use kube_unwind_plan::model::progress::{Journal, Progress};
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::model::target::TargetKey;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::store::journal;
use kube_unwind_plan::teardown::plan::Plan;

use super::{StateError, records};
use crate::error::Result;
use crate::run::Run;

pub struct JournalStore {
    keys: Vec<TargetKey>,
    /// The Secrets that it may be written to, the best first. One that the server refuses is dropped.
    places: VecDeque<ObjectRef>,
    written: Vec<ObjectRef>,
}

impl JournalStore {
    pub fn new(namespace: &str, request: &Request, plan: &Plan, progress: &Progress) -> Self {
        let keys = request.keys();
        let mut places = VecDeque::from([journal::head_in("default", &keys)]);
        if namespace != "default" && !plan.deletes(&ObjectRef::cluster_scoped(NAMESPACE, namespace)) {
            places.push_front(journal::head_in(namespace, &keys));
        }
        Self { keys, places, written: progress.stored_in.clone() }
    }

    /// Without this lock, two runs on another installer's target would run its hooks twice.
    pub fn lock(&self) -> Option<ObjectRef> {
        self.places.front().map(journal::lock_of)
    }

    pub fn exists(&self) -> bool {
        !self.written.is_empty()
    }

    pub async fn save(&mut self, run: &Run<'_>, contents: &Journal) -> Result<()> {
        while let Some(place) = self.places.front().cloned() {
            let error = match records::write(run.api, &journal::encode(contents, &place, &self.keys)).await {
                Ok(()) => {
                    if !self.written.contains(&place) {
                        self.written.push(place);
                    }
                    return Ok(());
                }
                Err(error) if error.cause().is_some_and(StateError::is_about_record) => {
                    error.into_cause::<StateError>()?
                }
                Err(other) => return Err(other),
            };

            self.places.pop_front();
            if self.places.is_empty() {
                run.warn(Warning::NoJournal { cause: error.to_string() });
            }
        }
        Ok(())
    }

    pub async fn remove(&self, run: &Run<'_>) -> Result<()> {
        for head in &self.written {
            records::remove(run.api, head, &journal::encode(&Journal::default(), head, &self.keys)).await?;
        }
        Ok(())
    }
}
