//! Keeps a teardown's progress in the cluster, so that any machine can resume it.

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::{LEASE, NAMESPACE};
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::teardown::Request;
use kube_unwind_plan::teardown::plan::Plan;

use crate::error::{Result, RunError};
use crate::run::Run;
use crate::state::records;

pub struct Journal {
    keys: Vec<String>,
    /// Where it may go, best first. A place that refuses it is dropped.
    places: Vec<ObjectRef>,
    written: Vec<ObjectRef>,
}

impl Journal {
    pub fn new(run: &Run, request: &Request, plan: &Plan, progress: &Progress) -> Self {
        let (keys, namespace) = (request.keys(), run.cluster.namespace());
        let outlasts_plan = namespace != "default" && !plan.deletes(&ObjectRef::new(NAMESPACE, "", namespace));
        let homes = outlasts_plan.then_some(namespace).into_iter().chain(["default"]);
        Self {
            places: homes.map(|home| Progress::journal_in(home, &keys)).collect(),
            keys,
            written: progress.journals.clone(),
        }
    }

    /// Two runs on one foreign target would run its hooks twice.
    pub fn lock(&self) -> Option<ObjectRef> {
        self.places.first().map(|place| ObjectRef { kind: LEASE.into(), ..place.clone() })
    }

    pub fn exists(&self) -> bool {
        !self.written.is_empty()
    }

    pub async fn save(&mut self, run: &Run<'_>, progress: &Progress) -> Result<()> {
        while let Some(place) = self.places.first().cloned() {
            match records::write(run.api, &progress.encode(&place, &self.keys)).await {
                Ok(()) => {
                    self.written.extend((!self.written.contains(&place)).then_some(place));
                    break;
                }
                Err(RunError::State(error)) if error.is_about_record() => {
                    if self.places.len() == 1 {
                        run.warn(format!("if this run is cut off, a second one may miss what is left: {error}"));
                    }
                }
                Err(other) => return Err(other),
            }
            self.places.remove(0);
        }
        Ok(())
    }

    pub async fn remove(&self, run: &Run<'_>) -> Result<()> {
        for journal in &self.written {
            records::remove(run.api, journal, &Progress::default().encode(journal, &self.keys)).await?;
        }
        Ok(())
    }
}
