//! Undoes another tool's deletion: saves what the API server still remembers, and restores that.

use std::collections::HashSet;
use std::time::Duration;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::options::Pattern;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::target;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::render::skipped;
use kube_unwind_plan::restore::undelete::{self, Deleted};

use super::moment::{self, Moments, UndeleteError};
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
    let moments = run.bounded(Box::pin(moment::find(run, target))).await?;
    let mut saver = Saver::new(request.backup.clone());
    let (mut deleted, mut opened) = run.bounded(Box::pin(save(run, request, target, &moments, &mut saver))).await?;
    let file = Restore::new(saver.path().unwrap_or_default(), "");
    let restore = Restore { no_wait: request.no_wait, dry_run: request.dry_run, rules: request.rules.clone(), ..file };

    let mut restored_crds = 0;
    let is_saved = |crd: &mut ObjectRef| deleted.entries.iter().any(|entry| entry.id == *crd);
    let crds: Vec<ObjectRef> = deleted.unserved_crds.extract_if(.., is_saved).collect();
    if !crds.is_empty() {
        let only_crds = Restore { only: crds.iter().map(Pattern::naming).collect(), ..restore.clone() };
        run.warn(Warning::CrdsComeFirst(crds));
        if !request.dry_run {
            restored_crds = super::run(run, &only_crds, opened, &|| Ok(None)).await?.applied;
            run.api.expire_catalog();
            (deleted, opened) = run.bounded(Box::pin(save(run, request, target, &moments, &mut saver))).await?;
        }
    }

    let mut report = super::run(run, &restore, opened, &|| Ok(None)).await?;
    report.applied += restored_crds;
    report.backup = Some(restore.backup.display().to_string());
    if !request.dry_run {
        run.bounded(Box::pin(check(run, target, &moments, &deleted))).await?;
    }
    Ok(report)
}

async fn save(
    run: &Run<'_>,
    request: &Undelete,
    target: &target::Target,
    moments: &Moments,
    saver: &mut Saver,
) -> Result<(Deleted, Opened)> {
    let title = format!("somebody deleted {target}");
    let mut all = Deleted::default();
    for &revision in &moments.revisions {
        let mut past = run.api.no_reads_at(revision).await?;
        let parts = run.api.answer(&mut past, |view| undelete::parts(view, target, &request.rules)).await?;
        let gone = run.api.observe(|view| Ok(undelete::deleted(view, &parts))).await?;
        let mut deleted = run.api.answer(&mut past, |view| undelete::with_cascade(view, &request.rules, &gone)).await?;
        drop(past);

        // The later version of an object is the one to restore.
        let known: HashSet<&ObjectRef> = all.entries.iter().map(|entry| &entry.id).collect();
        deleted.entries.retain(|entry| !known.contains(&entry.id));
        saver.save_entries(run, &title, Some(revision), deleted.entries.clone()).await?;

        all.entries.extend(deleted.entries);
        all.unserved_crds.extend(
            deleted.unserved_crds.into_iter().filter(|crd| !all.unserved_crds.contains(crd)).collect::<Vec<_>>(),
        );
        all.gaps = deleted.gaps;
    }
    let contents = saver.contents()?.ok_or_else(|| UndeleteError::NotDeleted(target.to_string()))?;
    Ok((all, Opened::of(contents, &saver.path().unwrap_or_default())?))
}

/// Names what the history did not give.
async fn check(run: &Run<'_>, target: &target::Target, moments: &Moments, deleted: &Deleted) -> Result<()> {
    let Some(now) = run.api.observe(|view| undelete::presence(view, target)).await? else {
        return Err(UndeleteError::StillUninstalled(target.to_string()).into());
    };
    let mut lines: Vec<String> =
        deleted.gaps.iter().map(|gap| format!("not checked: {}", skipped::describe(gap))).collect();
    for member in moments.missing.iter().filter(|member| now.missing.contains(member)) {
        lines.push(format!("{member} is a member, and is not in the history"));
    }
    for member in &now.unreadable {
        lines.push(format!("{member} is a member, and cannot be read, so it may still be missing"));
    }
    for crd in &deleted.unserved_crds {
        lines.push(format!(
            "{crd} is gone too, and hides any objects that it had here. Undelete it, and then this again"
        ));
    }
    if lines.is_empty() { Ok(()) } else { Err(UndeleteError::Incomplete(lines).into()) }
}
