//! A controller that keeps shared backends safe from deletions that others make.
//!
//! It keeps no state, and each of its patches holds only for the version that it read. So it may be restarted at any
//! time, and replicas need no leader.

mod error;
mod health;
mod installation;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use error::GuardError;
pub use installation::GuardInstallation;
use kube_unwind_plan::external::Rules;
use kube_unwind_plan::external::guard::{self, Amendment, Effect};
use kube_unwind_plan::k8s::identity::GroupKind;
use kube_unwind_plan::k8s::kinds::CRD;
use kube_unwind_plan::teardown::edit::conditional;
use kube_unwind_plan::util::json::satisfies;
use tokio::time::{Instant, sleep, timeout};

use crate::client::objects::collection;
use crate::error::{Result, RunError};
use crate::public::cluster::Cluster;
use crate::public::error::Error;
use crate::public::event::{Event, Observer};
use crate::run::Run;
use crate::sync::locked;

/// Also the most by which it notices a change in a controller's version, or a watch that has stalled.
const RESYNC: Duration = Duration::from_secs(10);
const BREATHER: Duration = Duration::from_millis(100);

/// How the guard runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Guard {
    /// The kinds to guard.
    pub rules: Rules,
    /// Where to serve `/healthz`.
    pub health_address: Option<SocketAddr>,
    /// Reports what one pass would change, and ends.
    pub dry_run: bool,
}

impl Cluster {
    /// Guards until [`Cluster::interrupt`] is called. Only a failure of the first pass is an error.
    pub async fn guard(&self, settings: &Guard, observer: &dyn Observer) -> Result<(), Error> {
        let (run, last_pass) = (Run::new(self, observer, Duration::ZERO), Arc::new(Mutex::new(None)));
        let _server = match settings.health_address {
            Some(address) => Some(health::serve(address, last_pass.clone()).await?),
            None => None,
        };
        match self.until_interrupted(keep_watch(&run, settings, &last_pass)).await {
            Err(RunError::Interrupted) => Ok(()),
            result => Ok(result?),
        }
    }
}

async fn keep_watch(run: &Run<'_>, settings: &Guard, last_pass: &Mutex<Option<Instant>>) -> Result<()> {
    let mut is_first = true;
    loop {
        let began = Instant::now();
        match pass(run, settings).await {
            Ok(_) if settings.dry_run => return Ok(()),
            Ok(true) => *locked(last_pass) = Some(Instant::now()),
            Ok(false) => {}
            Err(error) if is_first => return Err(error),
            Err(error) => run.emit(Event::Warning { message: format!("trying again: {error}") }),
        }
        is_first = false;
        sleep(BREATHER.max(began.elapsed()).min(RESYNC)).await;
        _ = timeout(RESYNC, run.watches.activity.notified()).await;
    }
}

/// Tells whether every guarded kind could be read.
async fn pass(run: &Run<'_>, settings: &Guard) -> Result<bool> {
    run.api.expire_catalog();
    let catalog = run.api.catalog().await?;
    let is_watched =
        |kind: &GroupKind| kind.parts() == CRD || settings.rules.all().iter().any(|rule| rule.covers(kind));
    // Watches start before the lists, so that no change falls between them.
    for resource in catalog.searchable().filter(|resource| is_watched(&resource.kind)).collect::<Vec<_>>() {
        run.watches.follow(&resource.kind, &collection(resource, &resource.versions[0], None)).await;
    }
    let survey = run.api.observe(|view| guard::survey(view, &settings.rules)).await?;
    survey.warnings.into_iter().for_each(|warning| run.warn(warning));
    for amendment in &survey.amendments {
        if settings.dry_run {
            run.emit(Event::Guarded { object: amendment.object.id.clone(), message: amendment.message.clone() });
        } else if !amend(run, amendment).await?
            && let Some(fallback) = &amendment.fallback
        {
            amend(run, fallback).await?;
        }
    }
    Ok(survey.is_complete)
}

/// False if the server rejected the patch or dropped part of it.
async fn amend(run: &Run<'_>, amendment: &Amendment) -> Result<bool> {
    let Amendment { object, patch, effect, message, .. } = amendment;
    let Some(address) = run.api.address(&object.id).await? else { return Ok(true) };
    let reply = run.api.merge(&address, &conditional(patch.clone(), object.body())).await?;
    if reply.status.is_not_found() || reply.status.is_conflict() {
        return Ok(true);
    }
    if !reply.is_success() || !satisfies(&reply.json(), patch) {
        let why = if reply.is_success() { "the server dropped part of the patch".to_owned() } else { reply.message() };
        run.warn(format!("cannot patch {}: {why}", object.id));
        return Ok(false);
    }
    let (severity, reason) = match effect {
        Effect::LeftStanding => ("Normal", "BackendShared"),
        Effect::Restored => ("Normal", "LastHolder"),
        Effect::Marked => ("Warning", "DeletionDenied"),
    };
    run.api.create_event(&address, &object.uid, severity, reason, message).await;
    run.emit(Event::Guarded { object: object.id.clone(), message: message.clone() });
    Ok(true)
}
