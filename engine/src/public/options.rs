//! The choices that widen or narrow a teardown.

use std::fmt;
use std::str::FromStr;

use kube_unwind_plan::k8s::propagation::Propagation as PlannerPropagation;
use kube_unwind_plan::model::options as planner;
use serde::{Deserialize, Serialize};

/// `KIND`, `KIND/NAME` or `KIND/NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(pub(crate) planner::Pattern);

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        planner::Pattern::from_str(text).map(Self).map_err(|error| error.to_string())
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[doc(hidden)]
impl From<&Pattern> for planner::Pattern {
    fn from(pattern: &Pattern) -> Self {
        pattern.0.clone()
    }
}

/// Something that a teardown deletes only when asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Include {
    /// PVCs made from `volumeClaimTemplates`.
    Volumes,
    /// CRDs that the installer leaves by design.
    Crds,
    /// Others' objects that cannot work without what is deleted, or only those that match.
    Dependents(Option<Pattern>),
    /// What a keep marker protects.
    Kept,
    /// Volumes, CRDs and all dependents.
    All,
    /// The installations whose records are in a namespace that is a target.
    Releases,
    /// A release's own namespace, if nothing else is in it.
    Namespace,
}

impl FromStr for Include {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match planner::Include::from_str(text) {
            Ok(include) => Ok(Self::from(&include)),
            Err(error) => Err(error.to_string()),
        }
    }
}

impl fmt::Display for Include {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        planner::Include::from(self).fmt(f)
    }
}

#[doc(hidden)]
impl From<&planner::Include> for Include {
    fn from(include: &planner::Include) -> Self {
        match include {
            planner::Include::Volumes => Self::Volumes,
            planner::Include::Crds => Self::Crds,
            planner::Include::Dependents(pattern) => Self::Dependents(pattern.clone().map(Pattern)),
            planner::Include::Kept => Self::Kept,
            planner::Include::Releases => Self::Releases,
            planner::Include::Namespace => Self::Namespace,
            planner::Include::All => Self::All,
        }
    }
}

#[doc(hidden)]
impl From<&Include> for planner::Include {
    fn from(include: &Include) -> Self {
        match include {
            Include::Volumes => Self::Volumes,
            Include::Crds => Self::Crds,
            Include::Dependents(pattern) => Self::Dependents(pattern.as_ref().map(Into::into)),
            Include::Kept => Self::Kept,
            Include::Releases => Self::Releases,
            Include::Namespace => Self::Namespace,
            Include::All => Self::All,
        }
    }
}

/// How a deletion treats an object's descendants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Propagation {
    /// They are deleted after the object.
    #[default]
    Background,
    /// They are deleted before the object.
    Foreground,
    /// They are kept.
    Orphan,
}

impl FromStr for Propagation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match PlannerPropagation::from_str(text) {
            Ok(PlannerPropagation::Background) => Ok(Self::Background),
            Ok(PlannerPropagation::Foreground) => Ok(Self::Foreground),
            Ok(PlannerPropagation::Orphan) => Ok(Self::Orphan),
            Err(error) => Err(error.to_string()),
        }
    }
}

#[doc(hidden)]
impl From<Propagation> for PlannerPropagation {
    fn from(propagation: Propagation) -> Self {
        match propagation {
            Propagation::Background => Self::Background,
            Propagation::Foreground => Self::Foreground,
            Propagation::Orphan => Self::Orphan,
        }
    }
}
