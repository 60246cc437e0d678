//! Undoes another tool's deletion: saves what the API server still remembers, and restores that.

use std::time::Duration;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::options::Pattern;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::target;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::render::skipped;
use kube_unwind_plan::restore::undelete::{self, Deleted};

use super::moment::{self, UndeleteError};
use super::request::{Opened, Restore};
use crate::client::ClientError;
use crate::cluster::{Cluster, Operation};
use crate::error::Result;
use crate::event::{Observer, Report};
use crate::input::{Target, parse_target};
use crate::run::{DEFAULT_TIMEOUT, Run};
use crate::state::backup::Saver;
use crate::state::backup::settings::Backup;

/// What to bring back, and how. The fields mean what the flags of `unwind undelete` do.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Undelete {
    pub target: Target,
    /// It is saved before anything is asked, and also in a dry run.
    pub backup: Backup,
    pub no_wait: bool,
    pub dry_run: bool,
    /// Zero means no limit.
    pub timeout: Duration,
    pub rules: Rules,
}

impl Undelete {
    /// With the command line's defaults.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            backup: Backup::default(),
            no_wait: false,
            dry_run: false,
            timeout: DEFAULT_TIMEOUT,
            rules: Rules::default(),
        }
    }
}

impl Cluster {
    /// Saves a target as it was before somebody deleted it in the last few minutes, and then restores it as
    /// [`Cluster::restore`] does.
    pub fn undelete<'a>(&'a self, request: &'a Undelete, observer: &'a dyn Observer) -> Operation<'a, Report> {
        self.operation("undelete", async move {
            let run = Run::new(self, observer, request.timeout);
            let target = parse_target(&request.target.0, self.namespace())?;
            match undelete(&run, request, &target).await {
                Err(error) if matches!(error.cause(), Some(ClientError::HistoryExpired)) => {
                    Err(UndeleteError::TooLate(target.to_string()).into())
                }
                result => result,
            }
        })
    }
}

async fn undelete(run: &Run<'_>, request: &Undelete, target: &target::Target) -> Result<Report> {
    let moment = run.bounded(Box::pin(moment::find(run, target))).await?;
    let mut saver = Saver::new(request.backup.clone());
    let mut restore = Restore {
        no_wait: request.no_wait,
        dry_run: request.dry_run,
        rules: request.rules.clone(),
        ..Restore::new("", "")
    };

    let (mut deleted, mut opened) = run.bounded(Box::pin(save(run, request, target, moment, &mut saver))).await?;
    let mut restored_crds = 0;
    let crds: Vec<ObjectRef> =
        deleted.unserved_crds.extract_if(.., |crd| deleted.entries.iter().any(|entry| entry.id == *crd)).collect();
    if !crds.is_empty() {
        restore.only = crds.iter().map(Pattern::naming).collect();
        run.warn(Warning::CrdsComeFirst(crds));
        if !request.dry_run {
            restored_crds = super::run(run, &restore, opened, &|| Ok(None)).await?.applied;
            run.api.expire_catalog();
            (deleted, opened) = run.bounded(Box::pin(save(run, request, target, moment, &mut saver))).await?;
        }
        restore.only.clear();
    }
    // These were deleted apart from the target, and may have had objects in it.
    if !deleted.unserved_crds.is_empty() {
        run.warn(Warning::CrdsComeFirst(deleted.unserved_crds));
    }
    for gap in &deleted.gaps {
        run.warn(Warning::NotChecked(gap.clone()));
    }

    let mut report = super::run(run, &restore, opened, &|| Ok(None)).await?;
    report.applied += restored_crds;
    report.backup = saver.path().map(|path| path.display().to_string());
    if request.dry_run {
        return Ok(report);
    }
    if !deleted.gaps.is_empty() {
        return Err(UndeleteError::Incomplete(
            deleted.gaps.iter().map(skipped::describe).collect::<Vec<_>>().join("; "),
        )
        .into());
    }
    let is_installation = !matches!(target, target::Target::Object { .. });
    if is_installation && run.bounded(run.api.observe(|view| undelete::presence(view, target))).await?.is_none() {
        return Err(UndeleteError::StillUninstalled(target.to_string()).into());
    }
    Ok(report)
}

async fn save(
    run: &Run<'_>,
    request: &Undelete,
    target: &target::Target,
    moment: u64,
    saver: &mut Saver,
) -> Result<(Deleted, Opened)> {
    let mut past = run.api.no_reads_at(moment).await?;
    let parts = run.api.answer(&mut past, |view| undelete::parts(view, target, &request.rules)).await?;
    let gone = run.api.observe(|view| Ok(undelete::deleted(view, &parts))).await?;
    let deleted = run.api.answer(&mut past, |view| undelete::with_cascade(view, &request.rules, &gone)).await?;
    drop(past);

    let title = format!("somebody deleted {target}");
    let contents = saver.save_past(run, &title, moment, deleted.entries.clone()).await?;
    Ok((deleted, Opened::of(contents, &saver.path().unwrap_or_default())?))
}
