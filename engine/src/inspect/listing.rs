//! What is installed, and what no installation has.

use kube_unwind_plan::inspect::unmanaged::{self, Unmanaged};
use kube_unwind_plan::installers::{self, Installation};
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::warning;
use kube_unwind_plan::render;
use serde::Serialize;

use crate::cluster::{Cluster, Operation, within};

/// The installations that could be found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// They are sorted by namespace, installer and name.
    pub installations: Vec<Installation>,
    /// Why the list may be incomplete.
    pub warnings: Vec<Warning>,
}

/// The same as [`Event::Warning`](crate::Event::Warning) has.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Warning {
    pub code: &'static str,
    pub message: String,
}

/// The workloads, disks and load balancers that no installation has.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UnmanagedObjects {
    /// They are sorted by namespace, kind and name.
    pub objects: Vec<Unmanaged>,
    /// Why the list may be incomplete.
    pub warnings: Vec<Warning>,
}

impl Cluster {
    /// The installations of every installer, in one namespace or in all.
    pub fn list<'a>(&'a self, namespace: Option<&'a str>) -> Operation<'a, Listing> {
        self.operation("list", async move {
            let found = self.ask(|view| installers::list(view, within(namespace))).await?;
            Ok(Listing { installations: found.installations, warnings: self.worded_warnings(&found.warnings) })
        })
    }

    /// What runs or costs money and is in no installation, in one namespace or in all. The platform is left out.
    pub fn unmanaged<'a>(&'a self, namespace: Option<&'a str>, rules: &'a Rules) -> Operation<'a, UnmanagedObjects> {
        self.operation("list", async move {
            let found = self.ask(|view| unmanaged::find(view, rules, within(namespace))).await?;
            let gap = (!found.unreadable.is_empty())
                .then(|| warning::Warning::IncompleteList(found.unreadable.into_iter().collect()));
            Ok(UnmanagedObjects { objects: found.objects, warnings: self.worded_warnings(gap.as_slice()) })
        })
    }

    pub(super) fn worded_warnings(&self, warnings: &[warning::Warning]) -> Vec<Warning> {
        let worded = |each: &warning::Warning| Warning {
            code: each.code(),
            message: render::warning::warning(each, &self.wording),
        };
        warnings.iter().map(worded).collect()
    }
}
