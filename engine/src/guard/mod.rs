//! A controller that keeps shared external resources safe from deletions that others make.
//!
//! It keeps no state, and each of its patches holds only for the version that it read. So it may be restarted at any
//! time, and replicas need no leader.

mod error;
mod health;
pub mod installation;

use std::time::Duration;

use kube_unwind_plan::external::guard::{self, Amendment, Effect};
use kube_unwind_plan::k8s::kinds::CRD;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::teardown::edit::conditional;
use kube_unwind_plan::util::json::satisfies;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

pub use self::error::GuardError;
use self::health::Health;
use crate::client::objects::collection;
use crate::error::{Result, RunError};
use crate::public::error::Error;
use crate::public::event::Event;
use crate::public::guard::Guard;
use crate::run::Run;

/// The longest time between passes. It is also how late a controller's new version, or a stalled watch, is noticed.
const RESYNC: Duration = Duration::from_secs(10);
const SHORTEST_REST: Duration = Duration::from_millis(100);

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

pub async fn run(run: &Run<'_>, settings: &Guard) -> Result<()> {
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
    let rules = settings.rules.for_planner();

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

    let as_read = json!({"metadata": {"uid": object.uid, "resourceVersion": object.version}});
    let reply = run.api.merge(&address, &conditional(amendment.patch.clone(), &as_read)).await?;
    if reply.status.is_not_found() || reply.status.is_conflict() {
        return Ok(Amended::Outdated);
    }

    if !reply.is_success() || !satisfies(&reply.json(), &amendment.patch) {
        let cause =
            if reply.is_success() { "the server dropped part of the patch".to_owned() } else { reply.message() };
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
        object: (&amendment.object.id).into(),
        uid: amendment.object.uid.to_string(),
        message: amendment.message.clone(),
    });
}
