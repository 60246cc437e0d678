//! The check of a pull request.

use kube_unwind_plan::inspect::merge;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::render::PlanHeader;
use kube_unwind_plan::render::merge::Merge;

use crate::cluster::{Cluster, Operation};
use crate::delete::request::Delete;
use crate::error::{Error, RunError};
use crate::input::Target;
use crate::input::error::InputError;
use crate::input::files::Manifests;

/// What to check. The fields mean what the flags of `unwind diff` do.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct MergeCheck {
    pub target: Target,
    pub manifests: Manifests,
    pub allow_empty: bool,
    pub protect_data: bool,
    pub rules: Rules,
}

impl MergeCheck {
    /// With the command line's defaults.
    pub fn new(target: Target, manifests: Manifests) -> Self {
        Self { target, manifests, allow_empty: false, protect_data: false, rules: Rules::default() }
    }
}

impl Cluster {
    /// What the installer of a target would prune if these became its manifests. It changes nothing. The error beside the
    /// result is the refusal that `protect_data` asks for.
    pub fn check_merge<'a>(&'a self, check: &'a MergeCheck) -> Operation<'a, (Merge, Option<Error>)> {
        self.operation(
            "diff",
            self.until_interrupted(async move {
                if check.manifests.objects.is_empty() && !check.allow_empty {
                    return Err(InputError::EmptyApply { part: "the input".into() }.into());
                }
                let delete = Delete {
                    rules: check.rules.clone(),
                    protect_data: check.protect_data,
                    backup: None,
                    ..Delete::new([&check.target.0])
                };
                let request = delete.request(self.namespace())?;
                let (dropped, applied) =
                    self.api.observe(|view| merge::dropped(view, &request, &check.manifests.objects)).await?;

                let mut reads = self.api.no_reads().await?;
                for object in applied {
                    reads.snapshot.assume_applied(object);
                }
                let cost = self.api.answer(&mut reads, |view| merge::cost(view, &dropped, &request.options)).await?;

                let header =
                    PlanHeader { context: self.api.context.clone(), server: self.server(), ..PlanHeader::default() };
                let merge = Merge::new(&dropped, &cost, header.cluster_line(), &self.wording);
                if cost.refusals.is_empty() {
                    return Ok((merge, None));
                }
                Ok((merge, Some(Error::worded(RunError::Refused(cost.refusals), &self.wording))))
            }),
        )
    }
}
