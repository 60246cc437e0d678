//! Saves a cluster in a file, and reads such a file in place of a cluster.

use std::path::Path;
use std::sync::{Arc, Mutex};

use futures::stream::{self, StreamExt, TryStreamExt};
use kube_unwind_plan::k8s::catalog::Resource;
use kube_unwind_plan::k8s::identity::{Name, ObjectRef};
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::offline::{Place, Recorder, Recording};
use kube_unwind_plan::render::wording::{Commands, Wording};
use kube_unwind_plan::snapshot::read::{Failure, Query};
use serde::Serialize;

use super::listing::Warning;
use crate::client::ApiClient;
use crate::cluster::{Cluster, Operation};
use crate::error::{Error, Result};
use crate::input::error::FileError;
use crate::input::files::{read_bytes, replace_file};
use crate::util::locked;

/// The limit on the packed file.
const MAX_FILE_MIB: u64 = 128;
const LISTS_IN_FLIGHT: usize = 6;

type Listed = Result<Vec<(ObjectRef, String)>, Failure>;

/// What a snapshot has.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SavedSnapshot {
    /// How many objects.
    pub objects: usize,
    /// What could not be read. Whoever uses the snapshot cannot read that either.
    pub warnings: Vec<Warning>,
}

impl Cluster {
    /// The cluster as a snapshot has it. Questions and dry runs of a delete work, and anything else is an input error.
    ///
    /// The default namespace is the one with which the snapshot was taken.
    pub fn from_snapshot(path: &Path, namespace: Option<&str>) -> Result<Self, Error> {
        let bad = |problem| FileError::Snapshot { file: path.display().to_string(), problem };
        let recording = read_bytes(path, MAX_FILE_MIB).and_then(|file| Recording::read(&file).map_err(bad));
        let api = ApiClient::offline(recording.map_err(Error::with_default_wording)?, namespace);
        // A suggested command must not go to whichever cluster is the current one.
        let commands = Commands { connection_flags: vec!["--context".into(), api.context.clone()] };
        Ok(Self { api: Arc::new(api), wording: Wording { commands, ..Wording::default() } })
    }

    /// Saves all that planning reads, and no value of a Secret, ConfigMap, variable, argument or Helm release.
    pub fn snapshot<'a>(&'a self, path: &'a Path, rules: &'a Rules) -> Operation<'a, SavedSnapshot> {
        self.operation(
            "snapshot",
            self.until_interrupted(async move {
                let (server, context, time) =
                    (self.server(), self.api.context.clone(), self.api.timestamp().to_string());
                let place = Place { server, context, namespace: self.namespace().into(), time };
                let mut recorder = self.ask(|view| Ok(Recorder::new(view, rules, place.clone()))).await?;

                let lists = stream::iter(recorder.kinds()).map(|resource| self.list_kind(&recorder, resource));
                let lists: Vec<_> = lists.buffered(LISTS_IN_FLIGHT).try_concat().await?;
                for (query, listed) in lists {
                    recorder.add(&query, listed);
                }

                let saved =
                    SavedSnapshot { objects: recorder.count(), warnings: self.worded_warnings(&recorder.warnings()) };
                let file = recorder
                    .finish()
                    .map_err(|problem| FileError::Snapshot { file: path.display().to_string(), problem })?;
                replace_file(path, &file)?;
                Ok(saved)
            }),
        )
    }

    /// Lists a kind in the whole cluster, and if that fails, in the default namespace.
    async fn list_kind(&self, recorder: &Recorder, resource: Resource) -> Result<Vec<(Query, Listed)>> {
        let mut lists = Vec::new();
        for namespace in [None, Some(Name::from(self.namespace()))] {
            let query = Query::unfiltered(&resource.kind, namespace.as_ref(), Depth::Full);
            let objects = Mutex::new(Vec::new());
            let result = self
                .api
                .visit_list(&resource, &query, |object, json| locked(&objects).push(recorder.redact(object, json)))
                .await?;
            let is_last = result.is_ok() || !resource.namespaced;
            lists.push((query, result.map(|()| std::mem::take(&mut *locked(&objects)))));
            if is_last {
                break;
            }
        }
        Ok(lists)
    }
}
