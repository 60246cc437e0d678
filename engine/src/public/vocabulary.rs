//! Lets a front end name its own options in hints.

use kube_unwind_plan::model::options::Setting as PlannerSetting;
use kube_unwind_plan::render::wording::Vocabulary as PlannerVocabulary;

use crate::public::options::{Include, Pattern};

/// An option that a message suggests. Each stands for the field of [`Delete`](crate::Delete) or
/// [`Apply`](crate::Apply) that has the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Setting {
    Keep(Pattern),
    Include(Include),
    Abandon,
    NoHooks,
    ProtectData,
    DestroyData,
    HoldVolumes,
    /// The field of [`Restore`](crate::Restore).
    OtherCluster,
    /// `backup` is `None`.
    NoBackup,
    /// The `recipients` of a [`Backup`](crate::Backup).
    BackupRecipient,
    /// The field of [`Selector`](crate::Selector).
    Max(usize),
    RemoveFinalizer(String),
    Adopt,
    AllowEmpty,
    ForceConflicts,
    Replace,
    /// A component, as `NAME` or `NAME=PATH`.
    Uses(String),
}

/// How a program spells its options. See [`Cluster::with_vocabulary`](crate::Cluster::with_vocabulary).
pub trait Vocabulary: Send + Sync {
    /// What the user writes to choose this setting. It must be safe to print.
    ///
    /// Return `None` for a setting that the program does not have, and messages will not suggest it.
    fn spell(&self, setting: &Setting) -> Option<String>;
}

/// Lets the planner use a public vocabulary.
pub struct ForPlanner<V>(pub V);

impl<V: Vocabulary> PlannerVocabulary for ForPlanner<V> {
    fn spell(&self, setting: &PlannerSetting) -> Option<String> {
        let setting = match setting {
            PlannerSetting::Keep(pattern) => Setting::Keep(Pattern(pattern.clone())),
            PlannerSetting::Include(include) => Setting::Include(include.into()),
            PlannerSetting::Abandon => Setting::Abandon,
            PlannerSetting::ProtectData => Setting::ProtectData,
            PlannerSetting::DestroyData => Setting::DestroyData,
            PlannerSetting::HoldVolumes => Setting::HoldVolumes,
            PlannerSetting::OtherCluster => Setting::OtherCluster,
            PlannerSetting::NoBackup => Setting::NoBackup,
            PlannerSetting::BackupRecipient => Setting::BackupRecipient,
            PlannerSetting::Max(number) => Setting::Max(*number),
            PlannerSetting::NoHooks => Setting::NoHooks,
            PlannerSetting::RemoveFinalizer(name) => Setting::RemoveFinalizer(name.clone()),
            PlannerSetting::Adopt => Setting::Adopt,
            PlannerSetting::AllowEmpty => Setting::AllowEmpty,
            PlannerSetting::ForceConflicts => Setting::ForceConflicts,
            PlannerSetting::Replace => Setting::Replace,
            PlannerSetting::Uses(component) => Setting::Uses(component.clone()),
        };
        self.0.spell(&setting)
    }
}
