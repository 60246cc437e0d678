//! A controller that keeps shared external resources safe from deletions that others make.
//!
//! It keeps no state, and each of its patches holds only for the version that it read. So it may be restarted at any
//! time, and replicas need no leader.

mod health;
pub mod installation;

use std::net::SocketAddr;
use std::time::Duration;

use kube_unwind_plan::external::guard::{self, Amendment, Effect};
use kube_unwind_plan::k8s::kinds::CRD;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::util::json::satisfies;
use tokio::time::{Instant, sleep, timeout};

use self::health::Health;
use crate::client::objects::{Patched, collection};
use crate::cluster::{Cluster, Operation};
use crate::error::{Error, Result, RunError};
use crate::event::{Event, Observer};
use crate::run::Run;

/// The longest time between passes. It is also how late a controller's new version, or a stalled watch, is noticed.
const RESYNC: Duration = Duration::from_secs(10);
const SHORTEST_REST: Duration = Duration::from_millis(100);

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

/// Whether a pass could read every guarded kind.
enum Pass {
    Complete,
    Incomplete,
}

#[derive(PartialEq)]
enum Amended {
    Patched,
    /// The object has changed or is gone, so the next pass decides again.
    Outdated,
    /// The server rejected the patch, or dropped part of it.
    NotAccepted,
}

impl Cluster {
    /// Guards until [`Cluster::interrupt`] is called. Only a failure of the first pass is an error.
    pub fn guard<'a>(&'a self, settings: &'a Guard, observer: &'a dyn Observer) -> Operation<'a, ()> {
        self.operation("guard", async move { run(&Run::new(self, observer, Duration::ZERO), settings).await })
    }
}

async fn run(run: &Run<'_>, settings: &Guard) -> Result<()> {
    let health = Health::default();
    let _server = match settings.health_address {
        Some(address) => Some(health::serve(address, health.clone()).await?),
        None => None,
    };

    match run.cluster.until_interrupted(repeat_passes(run, settings, &health)).await {
        Err(RunError::Interrupted) => Ok(()),
        result => result,
    }
}

async fn repeat_passes(run: &Run<'_>, settings: &Guard, health: &Health) -> Result<()> {
    let mut is_first = true;
    loop {
        let began = Instant::now();
        match pass(run, settings).await {
            Ok(_) if settings.dry_run => return Ok(()),
            Ok(Pass::Complete) => health.note_complete_pass(),
            Ok(Pass::Incomplete) => {}
            Err(error) if is_first => return Err(error),
            Err(error) => report_failed_pass(run, error),
        }
        is_first = false;

        // Resting for as long as the pass took keeps a busy cluster from keeping the guard busy all the time.
        sleep(began.elapsed().clamp(SHORTEST_REST, RESYNC)).await;
        let _changed_or_due = timeout(RESYNC, run.watches.activity.notified()).await;
    }
}

/// Unlike other warnings, this is reported each time that it happens.
fn report_failed_pass(run: &Run<'_>, error: RunError) {
    let wording = &run.cluster.wording;
    let warning = Warning::GuardPassFailed { cause: Error::worded(error, wording).to_string() };
    run.emit(Event::warning(&warning, wording));
}

async fn pass(run: &Run<'_>, settings: &Guard) -> Result<Pass> {
    let rules = &settings.rules;

    // The watches start before the lists, so that no change falls between them.
    start_watches(run, rules).await?;
    let survey = run.api.observe(|view| guard::survey(view, rules)).await?;
    for warning in survey.warnings {
        run.warn(warning);
    }

    for amendment in &survey.amendments {
        if settings.dry_run {
            report(run, amendment);
            continue;
        }

        let amended = amend(run, amendment).await?;
        if amended == Amended::NotAccepted
            && let Some(fallback) = &amendment.fallback
        {
            amend(run, fallback).await?;
        }
    }
    Ok(if survey.is_complete { Pass::Complete } else { Pass::Incomplete })
}

async fn start_watches(run: &Run<'_>, rules: &Rules) -> Result<()> {
    run.api.expire_catalog();
    let catalog = run.api.catalog().await?;

    let resources: Vec<_> = catalog.searchable().collect();
    for resource in resources {
        let kind = &resource.kind;
        if kind.parts() == CRD || rules.all().iter().any(|rule| rule.covers(kind)) {
            run.watches.follow(kind, &collection(resource, &resource.versions[0], None)).await;
        }
    }
    Ok(())
}

async fn amend(run: &Run<'_>, amendment: &Amendment) -> Result<Amended> {
    let object = &amendment.object;
    let Some(address) = run.api.address(&object.id).await? else { return Ok(Amended::Outdated) };

    let trouble = match run.api.patch(&address, &object.uid, &object.version, &amendment.patch).await? {
        Patched::Stored(stored) if satisfies(&stored, &amendment.patch) => None,
        Patched::Stored(_) => Some("the server dropped part of the patch".to_owned()),
        Patched::Rejected(reply) if !reply.status.is_not_found() => Some(reply.message()),
        Patched::Rejected(_) | Patched::Outdated => return Ok(Amended::Outdated),
    };
    if let Some(cause) = trouble {
        run.warn(Warning::GuardCannotPatch { object: object.id.clone(), cause });
        return Ok(Amended::NotAccepted);
    }

    let (severity, reason) = match amendment.effect {
        Effect::LeftStanding => ("Normal", "BackendShared"),
        Effect::Restored => ("Normal", "LastHolder"),
        Effect::Marked => ("Warning", "DeletionDenied"),
    };
    run.api.create_event(&address, &object.uid, severity, reason, &amendment.message).await;
    report(run, amendment);
    Ok(Amended::Patched)
}

fn report(run: &Run<'_>, amendment: &Amendment) {
    run.emit(Event::Guarded {
        object: amendment.object.id.clone(),
        uid: amendment.object.uid.to_string(),
        message: amendment.message.clone(),
    });
}
