//! Emptying a cluster: what is there to delete, and what is its platform.

mod needs;
mod platform;

pub use self::platform::Platform;
use crate::k8s::identity::Within;
use crate::k8s::kinds::{PV, PVC, SERVICE, WORKLOADS};
use crate::k8s::object::Depth;
use crate::model::error::Result;
use crate::model::options::Options;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// Lists the whole cluster, and finds its platform.
pub(super) fn survey(view: &View, options: &Options) -> Result<Platform> {
    let mut required = Vec::new();
    for kind in WORKLOADS.into_iter().chain([SERVICE, PVC, PV]) {
        required.push(view.require_selected(kind, Within::Cluster, "", Depth::Full));
    }
    for resource in view.catalog().searchable() {
        // A check refuses the plan for such a failure, unless the plan deletes the APIService that causes it.
        if let Err(failure) = view.search(&resource.kind, Within::Cluster) {
            view.best_effort(Check::Search).note(&resource.kind, failure);
        }
    }
    view.settle()?;
    for listed in required {
        listed?;
    }

    let platform = Platform::find(view, options);
    view.settle()?;
    Ok(platform)
}
