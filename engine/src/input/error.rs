//! What can be wrong with a request, or with the files that it names.

use std::io;
use std::path::PathBuf;

use kube_unwind_plan::installers::state::StateProblem;
use kube_unwind_plan::k8s::selector::BadSelector;
use kube_unwind_plan::model::manifest::KUSTOMIZATION;
use kube_unwind_plan::model::options::Setting;
use kube_unwind_plan::offline::SnapshotProblem;
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::store::saved_plan::SavedPlanProblem;
use kube_unwind_plan::util::text::printable;

use crate::error::{Cause, ErrorKind};

/// A request that cannot be carried out on any cluster.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("\"{}\" cannot be a namespace's name", printable(.name))]
    InvalidNamespace { name: String },
    #[error("groups can be impersonated only together with a user")]
    GroupsWithoutUser,
    #[error("{part} has no objects, which would prune what it had")]
    EmptyApply { part: String },
    #[error("the component {name} is named twice")]
    DuplicateComponent { name: String },
    #[error("the input has no objects")]
    EmptyDelete,
    #[error("name at least one target")]
    NoTarget,
    #[error("a saved plan has its own targets, options and rules, so none may be given beside it")]
    RequestBesideSavedPlan,
    #[error("a cluster is the only target of its command")]
    TargetsBesideCluster,
    #[error("a selector needs exactly one KIND, or one prefix such as helm:, and no manifests")]
    SelectorNeedsOneKind,
    #[error(transparent)]
    Selector(#[from] BadSelector),
}

impl Cause for InputError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Input
    }

    fn code(&self) -> &'static str {
        match self {
            Self::InvalidNamespace { .. } => "invalid-namespace",
            Self::GroupsWithoutUser => "groups-without-user",
            Self::EmptyApply { .. } => "empty-apply",
            Self::DuplicateComponent { .. } => "duplicate-component",
            Self::EmptyDelete => "empty-delete",
            Self::RequestBesideSavedPlan => "request-beside-saved-plan",
            Self::TargetsBesideCluster => "targets-beside-cluster",
            Self::SelectorNeedsOneKind | Self::Selector(_) => "bad-selector",
            Self::NoTarget => "no-target",
        }
    }

    fn message(&self, wording: &Wording) -> String {
        if let Self::EmptyApply { .. } = self
            && let Some(allow_empty) = wording.spell(&Setting::AllowEmpty)
        {
            return format!("{self}; add {allow_empty} if you mean that");
        }
        self.to_string()
    }
}

/// A file of manifests or rules that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{}", printable(&format!("cannot read {}: {source}", .path.display())))]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{}", printable(&format!("cannot read {}: {source}", .path.display())))]
    UnreadableFolder { path: PathBuf, source: walkdir::Error },
    #[error("{} is larger than {limit_mib} MiB", printable(.file))]
    TooLarge { file: String, limit_mib: u64 },
    #[error("timed out after {limit}, reading {what}")]
    TooSlow { what: &'static str, limit: String },
    #[error("{}: the input has more than {limit} objects", printable(.file))]
    TooManyObjects { file: String, limit: usize },
    #[error("{}:{line}: {problem}", printable(.file))]
    Malformed { file: String, line: usize, problem: String },
    #[error("{}:1: {KUSTOMIZATION}", printable(.file))]
    Kustomization { file: String },
    #[error(
        "{}:1: this is a Helm chart, an unrendered template: helm template DIR | unwind apply NAME -f -",
        printable(.file)
    )]
    HelmChart { file: String },
    #[error("cannot use the saved plan {}: {problem}", printable(.file))]
    SavedPlan { file: String, problem: SavedPlanProblem },
    #[error("cannot use {file}: {problem}")]
    State { file: String, problem: StateProblem },
    #[error("cannot use the snapshot {}: {problem}", printable(.file))]
    Snapshot { file: String, problem: SnapshotProblem },
    #[error("{}", printable(&format!("cannot write {}: {source}", .path.display())))]
    Unwritable { path: PathBuf, source: io::Error },
}

impl Cause for FileError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Input
    }

    fn code(&self) -> &'static str {
        match self {
            Self::Unreadable { .. } => "unreadable-file",
            Self::UnreadableFolder { .. } => "unreadable-folder",
            Self::TooLarge { .. } => "file-too-large",
            Self::TooSlow { .. } => "file-too-slow",
            Self::TooManyObjects { .. } => "too-many-objects",
            Self::SavedPlan { .. } => "bad-saved-plan",
            Self::Snapshot { .. } => "bad-snapshot",
            Self::State { .. } => "bad-state",
            Self::Unwritable { .. } => "unwritable-file",
            Self::Malformed { .. } => "malformed-file",
            Self::Kustomization { .. } => "unrendered-kustomization",
            Self::HelmChart { .. } => "unrendered-helm-chart",
        }
    }
}
