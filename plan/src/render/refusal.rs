//! A refusal in words, with the user's options.

use std::fmt;

use serde::Serialize;

use super::keep;
use super::wording::Wording;
use crate::k8s::identity::ObjectRef;
use crate::model::keep::KeptObject;
use crate::model::options::{Pattern, Setting};
use crate::model::policy::SHARED;
use crate::model::refusal::{CascadeHazard, Harm, Irreplaceable, Refusal, RefusalCause, Resolution};
use crate::snapshot::read::Verb;
use crate::util::text::{join_truncated, printable, quote};

const MOST_OBJECTS_SHOWN: usize = 20;

/// Continuing would do harm, so nothing is changed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WordedRefusal {
    /// A stable name for the kind of refusal, such as `already-exists`.
    pub code: &'static str,
    /// What would go wrong, and who holds what is at stake.
    pub problem: String,
    /// The objects at stake.
    pub objects: Vec<ObjectRef>,
    /// What the user can do, least destructive first.
    #[serde(rename = "ways")]
    pub options: Vec<String>,
}

pub fn refusal(refusal: &Refusal, wording: &Wording) -> WordedRefusal {
    let cause = &refusal.cause;
    WordedRefusal {
        code: cause.code(),
        problem: problem(cause, wording),
        objects: refusal.objects.clone(),
        options: refusal.resolutions.iter().filter_map(|resolution| option(resolution, cause, wording)).collect(),
    }
}

impl fmt::Display for WordedRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem)?;
        for object in self.objects.iter().take(MOST_OBJECTS_SHOWN) {
            write!(f, "\n    {object}")?;
        }
        if self.objects.len() > MOST_OBJECTS_SHOWN {
            write!(f, "\n    and {} more", self.objects.len() - MOST_OBJECTS_SHOWN)?;
        }

        if !self.options.is_empty() {
            f.write_str("\n  ways on, least destructive first:")?;
        }
        for option in &self.options {
            write!(f, "\n    - {option}")?;
        }
        Ok(())
    }
}

fn problem(cause: &RefusalCause, wording: &Wording) -> String {
    match cause {
        RefusalCause::BreaksOthers { lost, harm } => {
            format!("without {lost}, these objects outside the plan {}:", consequence(*harm))
        }
        RefusalCause::ControlPlane => "these are part of the control plane's own set-up:".into(),
        RefusalCause::TargetIsKept(kept) => format!("{} cannot go: {}", kept.id, keep::reason(&kept.reason)),
        RefusalCause::ManifestsAreKept(kept) => {
            format!("every object in the manifests is kept: {}", join_truncated(kept.iter().map(with_reason), 3))
        }
        RefusalCause::KeepNamesNothing(pattern) => {
            let setting = wording.spell(&Setting::Keep(pattern.clone())).unwrap_or_else(|| pattern.to_string());
            format!("{setting} names no object, and the plan deletes others of that kind:")
        }
        RefusalCause::PlanGrew => "these were not in the plan that was approved, and have not been deleted:".into(),
        RefusalCause::ClusterChanged => "the server is no longer the cluster for which the plan was approved".into(),
        RefusalCause::NamespaceContainsKept { namespace, kept } => {
            format!("{namespace} holds objects that must stay: {}", join_truncated(kept.iter().map(with_reason), 3))
        }
        RefusalCause::ComponentInUse { component, users } => {
            format!("release {component} is still used by release {}", join_truncated(users, 10))
        }
        RefusalCause::OtherCluster { installer_object, cluster } => {
            format!("{installer_object} describes another cluster ({}), which unwind does not touch", cluster.evidence)
        }
        RefusalCause::HooksNeedController { installer_object, hazard } => {
            let problem = match hazard {
                CascadeHazard::NoFinalizer => "this has no finalizer that asks for that",
                CascadeHazard::DeletesKept => "that would also delete these, which the plan does not",
                CascadeHazard::Unsearchable => "the cluster cannot be searched now for what else that would delete",
                CascadeHazard::IgnoresOrder => "that could delete these too early",
            };
            format!(
                "{installer_object} has pre-delete and post-delete hooks, so its controller has to delete its members, but {problem}:"
            )
        }
        RefusalCause::DestroysShared { object, resource, hazard } => {
            format!("deleting {object} would delete {resource}, since {hazard}; these hold it too:")
        }
        RefusalCause::WouldBeRestored { installer_object } => {
            format!("{installer_object} would put back what this deletes:")
        }
        RefusalCause::NotPermitted(verb) => {
            let action = if *verb == Verb::Get { "read" } else { verb.word() };
            format!("you may not {action} these, so the run could not finish:")
        }

        RefusalCause::ComponentCycle(names) => {
            let names: Vec<_> = names.iter().map(|name| printable(name)).collect();
            format!("components may not form a cycle: {}", names.join(" uses "))
        }
        RefusalCause::ComponentDiffers { component, other_users } if other_users.is_empty() => {
            format!("release {component} was applied in its own right, and these manifests for it differ")
        }
        RefusalCause::ComponentDiffers { component, other_users } => {
            let users = join_truncated(other_users, 5);
            format!("release {component} is held by release {users}, and these manifests for it differ")
        }
        RefusalCause::AlreadyExists { release, holders } if holders.is_empty() => {
            format!("these objects exist already and were not made by release {release}:")
        }
        RefusalCause::AlreadyExists { holders, .. } => {
            format!("these objects exist already and belong to {}:", join_truncated(holders, 3))
        }
        RefusalCause::MustRemainShared => "other releases hold these too, so they must stay shared:".into(),
        RefusalCause::SharesByAccident { object, resource } => {
            format!("{object} would use the same backend, {resource}, as:")
        }
        RefusalCause::FieldConflict { fields } => {
            let fields = join_truncated(fields.iter().map(|field| printable(field)), 10);
            format!("this would change fields that others hold: {fields}")
        }
        RefusalCause::CannotReplace { object, reason, server_message } => {
            let replace = wording.spell(&Setting::Replace).unwrap_or_else(|| "unwind".into());
            format!(
                "{object} can be changed only by deleting it, which {replace} does not do, since {}: {}",
                irreplaceable(*reason),
                printable(server_message)
            )
        }
    }
}

/// Completes a sentence whose subject is the objects that are harmed.
pub(super) fn consequence(harm: Harm) -> &'static str {
    match harm {
        Harm::FinalizerLosesController => "have finalizers and would lose their only controller",
        Harm::FinalizerLosesConfiguration => "have finalizers that need it, and may never finish",
        Harm::RequestsFail => "would fail every request they get, with no backend",
        Harm::VolumeLosesDriver => "are volumes or snapshots that would lose their driver",
        Harm::LosesController => "will be left with no controller",
        Harm::LosesService => "will be left with no backend",
    }
}

fn with_reason(kept: &KeptObject) -> String {
    format!("{} ({})", kept.id, keep::reason(&kept.reason))
}

fn irreplaceable(reason: Irreplaceable) -> &'static str {
    match reason {
        Irreplaceable::NotOursYet => "it does not belong to this release yet",
        Irreplaceable::HoldsData => "what it holds would be lost",
        Irreplaceable::Kept => "it is marked to be kept",
        Irreplaceable::Shared => "other releases hold it",
    }
}

/// Returns `None` if the resolution needs a setting that the front end does not have.
fn option(resolution: &Resolution, cause: &RefusalCause, wording: &Wording) -> Option<String> {
    let commands = &wording.commands;
    let breaks_others = matches!(cause, RefusalCause::BreaksOthers { .. });

    Some(match resolution {
        Resolution::Keep(objects) => {
            let purpose = if breaks_others { "keep what they need" } else { "leave it" };
            let settings = objects.iter().map(|object| wording.spell(&Setting::Keep(Pattern::naming(object))));
            format!("{purpose}: add {}", settings.collect::<Option<Vec<_>>>()?.join(" "))
        }
        Resolution::CorrectKeep => "correct the name, or leave it out".into(),
        Resolution::ReviewAgain => "run the same command again, which shows the plan as it is now".into(),
        Resolution::KeepThem => {
            let placeholder = Pattern { kind: "KIND".into(), name: Some("NAME".into()) };
            format!("leave them with {}", wording.spell(&Setting::Keep(placeholder))?)
        }
        Resolution::Include(include) => {
            let setting = wording.spell(&Setting::Include(include.clone()))?;
            if breaks_others { format!("delete them too, in order: add {setting}") } else { format!("add {setting}") }
        }
        Resolution::Abandon => format!("go on and leave them broken: add {}", wording.spell(&Setting::Abandon)?),
        Resolution::DeleteThemFirst(object) => {
            format!("have their owners remove them first, as with `{}`", commands.on("unwind", "delete", object, &[]))
        }
        Resolution::DeleteHoldersFirst => "delete its holders first, or name them as targets too".into(),
        Resolution::KeepNamespace => "keep the namespace, and name the installations or objects in it instead".into(),
        Resolution::StopUsingComponent(component) => {
            format!("apply its users again without {}", wording.spell(&Setting::Uses(component.name.to_string()))?)
        }
        Resolution::DeleteUsers(user) => {
            format!("delete its users, as with `{}`", commands.line("unwind", &["delete", &user.name], &user.namespace))
        }
        Resolution::DeleteThroughController(object) => {
            format!("let its own controller take it down first: `{}`", commands.on("kubectl", "delete", object, &[]))
        }
        Resolution::EnableCascade { installer_object, patch } => {
            format!("add the finalizer first: `{}`", commands.merge_patch(installer_object, &patch.to_string()))
        }
        Resolution::SkipHooks => format!("delete it without its hooks: add {}", wording.spell(&Setting::NoHooks)?),
        Resolution::UpgradeTerraformController => {
            "upgrade terraform-controller to v0.8.0 or later, with that version as its image tag".into()
        }
        Resolution::BypassController { finalizer } => {
            let setting = wording.spell(&Setting::RemoveFinalizer((*finalizer).into()))?;
            format!("back the state up, and delete it unseen by the controller: add {setting}")
        }
        Resolution::RemoveFromSource(installer_object) => format!("remove them from the source of {installer_object}"),
        Resolution::Suspend { installer_object, patch } => {
            format!("suspend it first: `{}`", commands.merge_patch(installer_object, &patch.to_string()))
        }
        Resolution::DeleteInstallation(object) => {
            format!("delete it, with all that it installed: `{}`", commands.on("unwind", "delete", object, &[]))
        }
        Resolution::RunAsAnotherUser => "run this as somebody who may, with --as or --context".into(),

        Resolution::BreakComponentCycle => {
            format!("apply one of those releases without its {}", wording.spell(&Setting::Uses("NAME".into()))?)
        }
        Resolution::UseComponentAsItIs(component) => {
            format!("use it as it is: {}", wording.spell(&Setting::Uses(component.name.to_string()))?)
        }
        Resolution::UpdateComponentFirst(component) => {
            format!("update it for everybody first: `unwind apply {} -f PATH`", quote(&component.name))
        }
        Resolution::LeaveOutOfManifests => "leave them out of the manifests".into(),
        Resolution::MarkShared => mark_shared(cause),
        Resolution::Adopt => format!("take them over: add {}", wording.spell(&Setting::Adopt)?),
        Resolution::WaitForOtherHolders => "have the other holders let go first".into(),
        Resolution::UseOwnExternalResource => "give it a backend of its own".into(),
        Resolution::MatchLiveFields => "give those fields the values that they have, or leave them out".into(),
        Resolution::ForceConflicts => format!("overrule the others: add {}", wording.spell(&Setting::ForceConflicts)?),
        Resolution::UndoChange => "undo that change".into(),
        Resolution::UseAnotherName => "give the new object another name".into(),
    })
}

fn mark_shared(cause: &RefusalCause) -> String {
    let annotation = format!("{SHARED}: \"true\"");
    match cause {
        RefusalCause::MustRemainShared => format!("keep {annotation} on them"),
        RefusalCause::SharesByAccident { .. } => {
            format!("if they are meant to share it, annotate all of them {annotation}")
        }
        _ => format!("share them: annotate them {annotation} on both sides"),
    }
}
