//! Keeps shared external resources safe from deletions that others make.
//!
//! Each patch holds only for the version that was read, so replicas need no leader.

use kube_unwind_plan::external::guard::{Amendment, Effect, Survey};
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::util::json::satisfies;

use crate::client::objects::Patched;
use crate::error::Result;
use crate::event::Event;
use crate::run::Run;

#[derive(PartialEq)]
enum Amended {
    Patched,
    /// The object has changed or is gone, so the next pass decides again.
    Outdated,
    /// The server rejected the patch, or dropped part of it.
    NotAccepted,
}

/// Returns whether nothing is left to try again.
pub async fn carry_out(run: &Run<'_>, survey: Survey, is_dry_run: bool) -> Result<bool> {
    for warning in survey.warnings {
        run.warn(warning);
    }

    let mut is_settled = survey.is_complete;
    for amendment in &survey.amendments {
        if is_dry_run {
            report(run, amendment);
        } else if amend(run, amendment).await? == Amended::NotAccepted {
            is_settled = false;
            if let Some(fallback) = &amendment.fallback {
                amend(run, fallback).await?;
            }
        }
    }
    Ok(is_settled)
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
