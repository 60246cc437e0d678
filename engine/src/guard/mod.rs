//! A controller that makes other people's deletions safe.
//!
//! It must never be the problem. Its webhook fails open, it sets no finalizer, and whatever goes wrong with a request,
//! the answer is to allow. All that it has to remember is in its namespace, so it may be restarted at any time.

mod admission;
mod bin;
pub mod installation;
mod keeper;
mod registration;
mod senders;
mod server;
mod settings;
mod shared;
mod sharing;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube_unwind_plan::external::guard;
use kube_unwind_plan::guard::Needs;
use kube_unwind_plan::k8s::identity::{ObjectRef, Within};
use kube_unwind_plan::k8s::kinds::{CRD, PV, SECRET};
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::error::Result as Planned;
use kube_unwind_plan::model::hold;
use kube_unwind_plan::snapshot::best_effort::Check;
use kube_unwind_plan::snapshot::view::View;
use kube_unwind_plan::store::promise::GUARD;
use kube_unwind_plan::store::{self, promise};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use self::admission::Admission;
use self::registration::Registration;
pub use self::settings::{Guard, Webhook};
use self::shared::{Picture, Shared};
use crate::client::watch::ListWatcher;
use crate::cluster::{Cluster, Operation};
use crate::error::{Result, RunError};
use crate::event::Observer;
use crate::run::Run;
use crate::util::locked;

const RETRY: Duration = Duration::from_secs(20);

impl Cluster {
    /// Guards until [`Cluster::interrupt`] is called. Only a failure at the start is an error. The webhook keeps its
    /// state in [`Cluster::namespace`].
    pub fn guard<'a>(&'a self, settings: &'a Guard, observer: &'a dyn Observer) -> Operation<'a, ()> {
        self.operation("guard", async move {
            match self.until_interrupted(run(&Run::new(self, observer, Duration::ZERO), settings)).await {
                Err(RunError::Interrupted) => Ok(()),
                result => result,
            }
        })
    }
}

async fn run(run: &Run<'_>, settings: &Guard) -> Result<()> {
    bin::check_recipients(&settings.webhook)?;
    if settings.dry_run {
        let survey = run.api.observe(|view| guard::survey(view, &settings.rules)).await?;
        return sharing::carry_out(run, survey, true).await.map(drop);
    }

    let (events, mut unreported) = mpsc::unbounded_channel();
    let shared = Arc::new(Shared {
        cluster: run.cluster.clone(),
        settings: settings.clone(),
        picture: watch::Sender::new(None),
        health: Mutex::default(),
        just_promised: Mutex::default(),
        events,
    });

    // These are tasks of their own, so that no answer waits for a survey. They end with this function.
    let mut tasks = JoinSet::new();
    if let Some(address) = settings.health_address {
        tasks.spawn(server::serve_health(server::bind(address).await?, shared.clone()));
    }
    if let Some(address) = settings.listen {
        let listener = server::bind(address).await?;
        let registration = Registration::begin(&shared).await?;
        let admission = Arc::new(Admission::new(&shared));
        tasks.spawn(server::serve_webhook(listener, registration.identity.subscribe(), admission.clone()));
        tasks.spawn(registration.keep_current(admission.senders.clone()));
        tasks.spawn(keeper::run(shared.clone()));
    }

    let reporting = async {
        while let Some(event) = unreported.recv().await {
            run.emit(event);
        }
        Ok(())
    };
    tokio::select! {
        result = follow(run, &shared) => result,
        result = reporting => result,
    }
}

/// Surveys the cluster again whenever a watch shows a change.
async fn follow(run: &Run<'_>, shared: &Shared) -> Result<()> {
    let question = |view: &View| {
        notice_new_kinds(view);
        let picture = picture(view, shared);
        let has_gaps = !view.skipped_checks().is_empty();
        Ok((guard::survey(view, &shared.settings.rules)?, picture?, has_gaps))
    };
    let mut reads = run.api.no_reads().await?;
    let mut watcher = ListWatcher::new(run.api).eager();
    let mut answer = Ok(run.api.answer(&mut reads, question).await?);

    loop {
        locked(&shared.health).is_current = answer.as_ref().is_ok_and(|(survey, ..)| survey.is_complete);
        let is_settled = match answer {
            Ok((survey, picture, has_gaps)) => {
                shared.picture.send_replace(Some(Arc::new(picture)));
                sharing::carry_out(run, survey, false).await.map(|is_settled| is_settled && !has_gaps)
            }
            Err(error) => {
                // A guard that is behind allows.
                shared.picture.send_replace(None);
                Err(error)
            }
        };
        if !is_settled.map_err(|error| shared.report_error(error)).unwrap_or(false) {
            watcher.retry_within(RETRY);
        }
        answer = watcher.next_answer(&mut reads, question).await;
    }
}

/// Reading a CRD whole adds its kind to the catalog.
fn notice_new_kinds(view: &View) {
    let reads = view.best_effort(Check::Search);
    for crd in reads.list(CRD, Within::Cluster, Depth::Metadata) {
        if view.catalog().by_plural(&crd.id.name).is_none() {
            // A guard without a webhook may list CRDs, and not get one.
            if reads.get(&crd.id, Depth::Full).is_none() && view.settle().is_ok() {
                reads.list(CRD, Within::Cluster, Depth::Full);
            }
        }
    }
}

fn picture(view: &View, shared: &Shared) -> Planned<Picture> {
    if shared.settings.listen.is_none() {
        return Ok(Picture::default());
    }
    let namespace = shared.namespace();
    let reads = view.best_effort(Check::Search);
    // Only a list without a selector is watched.
    reads.list(SECRET, Within::Namespace(namespace), Depth::Metadata);
    let promises = promise::all(view, namespace);
    let needs = Needs::survey(view, &shared.settings.rules)?;

    let volumes = reads.list(PV, Within::Cluster, Depth::Metadata).into_iter();
    let marked = volumes.filter(|volume| volume.annotations.get(hold::HELD).is_some());
    Ok(Picture {
        needs,
        promises,
        bin: store::bin::read(view, namespace, Depth::Metadata)?,
        held: marked.map(|volume| reads.detailed(&volume)).filter(|volume| hold::end_of(volume).is_some()).collect(),
        certificate: reads
            .get(&ObjectRef::new(SECRET, namespace, GUARD), Depth::Metadata)
            .map(|secret| secret.version.clone()),
    })
}
