//! Chooses the targets of a request before it is planned: by a selector, or among saved leftovers.

use kube_unwind_plan::inspect::leftovers;
use kube_unwind_plan::k8s::identity::Within;
use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::model::options::Include;
use kube_unwind_plan::model::refusal::{RefusalCause, Resolution};
use kube_unwind_plan::model::request::{Request, Selection};
use kube_unwind_plan::model::saved_plan::LeftoverSearch;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::render;
use kube_unwind_plan::teardown::selection::{self, Obstacle, Unmatched};

use super::{DeleteError, Deleter};
use crate::error::{Result, RunError};
use crate::event::Report;
use crate::run::Run;

/// Fills in the request's targets. The selection does not change after this.
pub async fn select(run: &Run<'_>, selection: &Selection, max: usize, request: &mut Request) -> Result<()> {
    let now = run.api.timestamp();
    request.targets = run.bounded(run.api.observe(|view| selection.targets(view, now))).await?;
    request.selection = Some(Selection { made_at: Some(now), ..selection.clone() });

    if !request.options.include.contains(&Include::Kept) {
        let markers = run.api.observe(|view| {
            Ok(request.targets.iter().map(|target| selection::keep_marker_of(view, target)).collect::<Vec<_>>())
        });
        let markers = run.bounded(markers).await?;
        for (target, marker) in std::mem::take(&mut request.targets).into_iter().zip(markers) {
            match marker {
                Some(marker) => run.warn(Warning::SelectedButKept { target: target.to_string(), marker }),
                None => request.targets.push(target),
            }
        }
    }

    let earlier = run.api.observe(|view| selection::unmatched(view, run.cluster.namespace(), request));
    let Unmatched { spared, unfinished } = run.bounded(earlier).await?;
    for source in spared {
        run.warn(Warning::NoLongerSelected(source));
    }

    let found = request.targets.len();
    request.targets.extend(unfinished);
    if request.targets.is_empty() {
        run.warn(Warning::NothingSelected);
    }
    if found > max {
        let cause = RefusalCause::TooManyTargets { found, max };
        let resolutions = vec![Resolution::NarrowSelector, Resolution::RaiseMax(found)];
        return Err(RunError::refused(cause, resolutions));
    }
    Ok(())
}

/// A saved plan approves its targets for matching its selector, if it has one.
pub async fn require_still_selected(run: &Run<'_>, request: &mut Request) -> Result<()> {
    let now = run.api.timestamp();
    if let Some(selection) = &mut request.selection {
        selection.made_at = Some(now);
    }
    let unselected = run.bounded(run.api.observe(|view| selection::unselected(view, request, now))).await?;
    if unselected.is_empty() {
        return Ok(());
    }
    let cause = RefusalCause::NoLongerSelected(unselected);
    Err(RunError::refused(cause, vec![Resolution::SavePlanAgain]))
}

/// The request of a saved plan of leftovers, without the objects that are in use again.
pub async fn still_left_over(run: &Run<'_>, search: &LeftoverSearch, request: &Request) -> Result<Request> {
    let within = Within::from(search.namespace.as_deref());
    let review = run.api.observe(|view| {
        let report = leftovers::find(view, within, &request.options.rules, run.api.timestamp())?;
        Ok(leftovers::without_reused(view, request, &report))
    });
    let reviewed = run.bounded(review).await?;
    if !reviewed.reused.is_empty() {
        run.warn(Warning::NoLongerLeftOver(reviewed.reused));
    }
    Ok(reviewed.request)
}

/// Carries out the request. If it is refused, it is tried again without the targets that are to blame.
pub async fn without_refused(deleter: &Deleter<'_>, mut request: Request, is_dry_run: bool) -> Result<Report> {
    let run = deleter.run;
    let mut names = Vec::new();
    loop {
        let error = match super::carry_out(deleter, &request, is_dry_run).await {
            Ok(report) if names.is_empty() => return Ok(report),
            Ok(report) => return Err(DeleteError::SetAside { targets: names, deleted: report.deleted }.into()),
            Err(error) => error,
        };
        let is_about_the_plan = matches!(error, RunError::Refused(_)) || error.cause::<PlanError>().is_some();
        if !is_about_the_plan || deleter.has_begun() {
            return Err(error);
        }

        let set_aside = run.bounded(run.api.observe(|view| selection::to_set_aside(view, &request))).await?;
        if set_aside.is_empty() || set_aside.len() == request.targets.len() {
            return Err(error);
        }
        for each in set_aside {
            request.targets.retain(|target| target.key() != each.target.key());
            let target = each.target.to_string();
            run.warn(Warning::TargetSetAside { target: target.clone(), cause: describe(run, &each.obstacle) });
            names.push(target);
        }
    }
}

fn describe(run: &Run, obstacle: &Obstacle) -> String {
    let wording = &run.cluster.wording;
    match obstacle {
        Obstacle::Error(error) => render::error::error(error, wording),
        Obstacle::Refusals(all) => {
            let worded: Vec<String> = render::refusal::refusals(all, wording).iter().map(ToString::to_string).collect();
            worded.join("\n")
        }
    }
}
