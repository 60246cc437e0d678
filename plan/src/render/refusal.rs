//! A refusal in words, with the user's options.

use std::fmt;

use serde::Serialize;

use super::wording::Wording;
use super::{keep, source};
use crate::k8s::identity::ObjectRef;
use crate::model::keep::{KeepReason, KeptObject};
use crate::model::options::{Include, Pattern, Setting};
use crate::model::policy::SHARED;
use crate::model::refusal::{CascadeHazard, Harm, Irreplaceable, Promise, Refusal, RefusalCause, Resolution};
use crate::snapshot::read::Verb;
use crate::util::text::{excerpt, join_truncated, printable};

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
    pub ways: Vec<String>,
}

pub fn refusal(refusal: &Refusal, wording: &Wording) -> WordedRefusal {
    let cause = &refusal.cause;
    WordedRefusal {
        code: cause.code(),
        problem: problem(cause, wording),
        objects: refusal.objects.clone(),
        ways: refusal.resolutions.iter().filter_map(|resolution| option(resolution, cause, wording)).collect(),
    }
}

/// Words all the refusals of a run. Targets that are kept for the same reason become one refusal.
pub fn refusals(all: &[Refusal], wording: &Wording) -> Vec<WordedRefusal> {
    let mut groups: Vec<Vec<&Refusal>> = Vec::new();
    for each in all {
        match groups.iter_mut().find(|group| has_same_reason(group[0], each)) {
            Some(group) => group.push(each),
            None => groups.push(vec![each]),
        }
    }
    groups.iter().map(|group| grouped(group, wording)).collect()
}

fn kept_target(refusal: &Refusal) -> Option<&KeptObject> {
    if let RefusalCause::TargetIsKept(kept) = &refusal.cause { Some(kept) } else { None }
}

fn has_same_reason(first: &Refusal, second: &Refusal) -> bool {
    let (Some(first_target), Some(second_target)) = (kept_target(first), kept_target(second)) else { return false };
    let is_same = match (&first_target.reason, &second_target.reason) {
        (KeepReason::Contains { .. }, KeepReason::Contains { .. }) => true,
        (first_reason, second_reason) => first_reason == second_reason,
    };
    is_same && first.resolutions == second.resolutions
}

fn grouped(group: &[&Refusal], wording: &Wording) -> WordedRefusal {
    let mut worded = refusal(group[0], wording);
    let targets: Vec<&KeptObject> = group.iter().filter_map(|each| kept_target(each)).collect();
    if targets.len() < 2 {
        return worded;
    }

    let names = target_names(&targets);
    worded.problem = match &targets[0].reason {
        KeepReason::Contains { .. } => {
            format!("{names} cannot be deleted, because they contain these objects outside the plan:")
        }
        reason => format!("{names} cannot be deleted. Each is kept because {}", keep::reason(reason)),
    };
    worded.objects = group.iter().flat_map(|each| each.objects.clone()).collect();
    worded
}

/// Names the kind only once, if all the targets have the same kind and no namespace.
fn target_names(targets: &[&KeptObject]) -> String {
    let kind = &targets[0].id.kind;
    if targets.iter().any(|target| target.id.kind != *kind || target.id.namespace.is_some()) {
        return join_truncated(targets.iter().map(|target| &target.id), MOST_OBJECTS_SHOWN);
    }

    let names = join_truncated(targets.iter().map(|target| printable(&target.id.name)), MOST_OBJECTS_SHOWN);
    format!("{} {} objects ({names})", targets.len(), printable(&kind.kind))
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

        match self.ways.len() {
            0 => {}
            1 => f.write_str("\n  What you can do:")?,
            _ => f.write_str("\n  Your options, with the safest first:")?,
        }
        for option in &self.ways {
            write!(f, "\n    - {option}")?;
        }
        Ok(())
    }
}

fn problem(cause: &RefusalCause, wording: &Wording) -> String {
    match cause {
        RefusalCause::BreaksOthers { lost, harm, finalizers } => {
            let names = join_truncated(finalizers.iter().map(|name| printable(name)), 3);
            let stranded = if names.is_empty() { names } else { format!(", so nothing could remove {names}") };
            format!("if {lost} is deleted, these objects outside the plan {}{stranded}:", consequence(*harm))
        }
        RefusalCause::ControlPlane => {
            "these objects belong to the Kubernetes control plane, so unwind never deletes them:".into()
        }
        RefusalCause::StaticPods => "these are static pods, which their kubelet would continue to run:".into(),
        RefusalCause::Paused => {
            "these objects are paused, so their controllers would never finish deleting them:".into()
        }
        RefusalCause::TargetIsKept(kept) => {
            format!("{} cannot be deleted, because {}", kept.id, keep::reason(&kept.reason))
        }
        RefusalCause::ManifestsAreKept(kept) => {
            format!("every object in the manifests is kept: {}", join_truncated(kept.iter().map(with_reason), 3))
        }
        RefusalCause::KeepNamesNothing(pattern) => {
            let setting = wording.spell(&Setting::Keep(pattern.clone())).unwrap_or_else(|| pattern.to_string());
            format!("{setting} matches no object, and the plan deletes these other objects of that kind:")
        }
        RefusalCause::PlanGrew => {
            "these objects were not in the plan that was approved, and have not been deleted:".into()
        }
        RefusalCause::ClusterChanged => "the server is no longer the cluster for which the plan was approved".into(),
        RefusalCause::SavedForOtherCluster(cluster) => format!(
            "the plan was saved for another cluster, which was context {} at {}",
            printable(&cluster.context),
            printable(&cluster.server)
        ),
        RefusalCause::NoLongerChecked(check) => {
            format!("the saved plan relies on a check that cannot be made now: {}", super::skipped::describe(check))
        }
        RefusalCause::MayHideData { promise, read } => {
            let purpose = match promise {
                Promise::Keep(pattern) => format!("to keep {pattern}"),
                Promise::ProtectData => "to protect data".into(),
                Promise::HoldVolumes => "to hold volumes".into(),
                Promise::Backup => "for a backup".into(),
            };
            format!("you asked {purpose}, and unwind {read}. Kubernetes may delete such objects together with these:")
        }
        RefusalCause::UpdateDestroys => {
            "this change would destroy the disks or external resources of these objects:".into()
        }
        RefusalCause::PruneDestroysData => {
            "the apply has to delete these objects, which may destroy a disk, a database or other data:".into()
        }
        RefusalCause::StrandsInstallation(installation) => format!(
            "a namespace in the plan has the record of {}. Without it, nothing would delete these objects or run these hooks:",
            source::describe(installation)
        ),
        RefusalCause::InKeptNamespace { target, namespace } => {
            format!(
                "{} cannot be deleted, because {namespace} is kept with all that it contains",
                source::describe(target)
            )
        }
        RefusalCause::HookCannotRun(installation) => format!(
            "these delete hooks of {} cannot be run, because you cannot create them or an object of their name is kept:",
            source::describe(installation)
        ),
        RefusalCause::UncertainHolders { object, resource } => {
            format!(
                "unwind cannot tell whether {object} stands for the same external resource ({resource}) as these objects:"
            )
        }
        RefusalCause::NoLongerSelected(targets) => {
            format!("the selector no longer matches {}", join_truncated(targets, 10))
        }
        RefusalCause::DestroysData => {
            "deleting these objects may destroy a disk or an external resource, and you asked to protect data:".into()
        }
        RefusalCause::CannotHold => {
            "the disks of these objects cannot be held, because their PVCs or PersistentVolumes cannot be read or changed, or only picture those of a host cluster:".into()
        }
        RefusalCause::InstalledAnew(holder) => {
            format!("{holder} has been installed anew, and a restore would mix the old one into it. Its records are:")
        }
        RefusalCause::PvcReplaced => {
            "the old disks of these PVCs still exist, but new PVCs with other disks have taken their names:".into()
        }
        RefusalCause::FinalizersReachHeldDisk => {
            "the disks would be held, but the finalizers of these objects may first delete what is on them, such as tables or topics:".into()
        }
        RefusalCause::KeepsExternalResources => {
            "these objects would be kept, so their disks or external resources would outlive the cluster:".into()
        }
        RefusalCause::ClusterUnreadable(check) => {
            format!(
                "a cluster is emptied only if all of it can be read, and unwind cannot check {}",
                super::skipped::describe(check)
            )
        }
        RefusalCause::WrongContext { named, in_use } => {
            format!("the target names the context \"{}\", but \"{}\" is in use", printable(named), printable(in_use))
        }
        RefusalCause::TooManyTargets { found, max } => {
            format!("the number of targets that the selector matches is {found}, and the limit is {max}")
        }
        RefusalCause::BackupOfOtherCluster(cluster) => format!(
            "the backup is of another cluster, which was context {} at {}",
            excerpt(&cluster.context),
            excerpt(&cluster.server)
        ),
        RefusalCause::NamespaceContainsKept { namespace, kept } => {
            format!(
                "{namespace} cannot be deleted, because it contains objects that must be kept: {}",
                join_truncated(kept.iter().map(with_reason), 3)
            )
        }
        RefusalCause::ComponentInUse { component, users } => {
            format!("release {component} is still used by release {}", join_truncated(users, 10))
        }
        RefusalCause::OtherCluster { installer_object, cluster } => {
            format!(
                "{installer_object} deploys to another cluster ({}), where unwind cannot delete anything",
                cluster.evidence
            )
        }
        RefusalCause::HooksNeedController { installer_object, hazard } => {
            let problem = match hazard {
                CascadeHazard::NoFinalizer => "it has no finalizer that tells the controller to do so",
                CascadeHazard::DeletesKept => "the controller would also delete these objects, which the plan keeps",
                CascadeHazard::Unsearchable => "unwind cannot check now what else the controller would delete",
                CascadeHazard::IgnoresOrder => "the controller could delete these objects too early",
            };
            format!(
                "{installer_object} has pre-delete and post-delete hooks, so its own controller must delete its objects. But {problem}:"
            )
        }
        RefusalCause::DestroysShared { object, resource, hazard } => {
            format!("deleting {object} would delete {resource}, because {hazard}. These objects use it too:")
        }
        RefusalCause::WouldBeRestored { installer_object } => {
            format!("{installer_object} would create these objects again after they are deleted:")
        }
        RefusalCause::NotPermitted(verb) => {
            let action = if *verb == Verb::Get { "read" } else { verb.word() };
            format!("you do not have permission to {action} these objects, so the run could not finish:")
        }

        RefusalCause::ComponentCycle(names) => {
            let names: Vec<_> = names.iter().map(|name| printable(name)).collect();
            format!("releases cannot use each other in a cycle: {}", names.join(" uses "))
        }
        RefusalCause::ComponentDiffers { component, other_users } if other_users.is_empty() => {
            format!("release {component} was applied directly, with different manifests from these")
        }
        RefusalCause::ComponentDiffers { component, other_users } => {
            let users = join_truncated(other_users, 5);
            format!(
                "release {component} is used by release {users}, and was applied with different manifests from these"
            )
        }
        RefusalCause::AlreadyExists { release, holders } if holders.is_empty() => {
            format!("these objects already exist and were not created by release {release}:")
        }
        RefusalCause::AlreadyExists { holders, .. } => {
            format!("these objects already exist and belong to {}:", join_truncated(holders, 3))
        }
        RefusalCause::MustRemainShared => "other releases use these objects too, so they must remain shared:".into(),
        RefusalCause::SharesByAccident { object, resource } => {
            format!("{object} would use the same external resource, {resource}, as these objects:")
        }
        RefusalCause::FieldConflict { fields } => {
            let fields = join_truncated(fields.iter().map(|field| printable(field)), 10);
            format!("this would change fields that other field managers own: {fields}")
        }
        RefusalCause::CannotReplace { object, reason, server_message } => {
            let replace = wording.spell(&Setting::Replace).unwrap_or_else(|| "unwind".into());
            format!(
                "{object} can be changed only by deleting it. {replace} does not delete it, because {}. The server says: {}",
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
        Harm::FinalizerLosesConfiguration => "have finalizers that need it, so their deletion may never finish",
        Harm::RequestsFail => "would fail every request that they check or serve",
        Harm::VolumeLosesDriver => "are volumes or snapshots that would lose their storage driver",
        Harm::LosesNodeAgent => "would lose the DNS, network or storage plugin that their pods run with",
        Harm::LosesDefinition => "would lose the definition of their kind, and nothing would serve or finalize them",
        Harm::StopsWorking => "would lose their only operator, and stop working",
        Harm::LosesController => "will have no controller",
        Harm::LosesService => "will call a Service that does not answer",
    }
}

fn with_reason(kept: &KeptObject) -> String {
    format!("{} ({})", kept.id, keep::reason(&kept.reason))
}

fn irreplaceable(reason: Irreplaceable) -> &'static str {
    match reason {
        Irreplaceable::NotOursYet => "it does not belong to this release yet",
        Irreplaceable::HoldsData => "its data would be lost",
        Irreplaceable::Kept => "it has a keep marker",
        Irreplaceable::Shared => "other releases share it",
    }
}

/// Returns `None` if the resolution needs a setting that the front end does not have.
fn option(resolution: &Resolution, cause: &RefusalCause, wording: &Wording) -> Option<String> {
    let commands = &wording.commands;
    let breaks_others = matches!(cause, RefusalCause::BreaksOthers { .. });

    Some(match resolution {
        Resolution::Keep(objects) => {
            let purpose = if breaks_others {
                "To keep what they need"
            } else if objects.len() > 1 {
                "To keep them"
            } else {
                "To keep it"
            };
            let settings = objects.iter().map(|object| wording.spell(&Setting::Keep(Pattern::naming(object))));
            format!("{purpose}, add {}", settings.collect::<Option<Vec<_>>>()?.join(" "))
        }
        Resolution::RemoveKeep => "To delete them with the namespace, do not ask to keep them".into(),
        Resolution::RemoveTargets => "Remove them from the targets".into(),
        Resolution::CorrectKeep => "Correct the name, or remove it".into(),
        Resolution::ReviewAgain => "Run the same command again, to see the plan as it is now".into(),
        Resolution::KeepThem => {
            let placeholder = Pattern { kind: "KIND".into(), namespace: None, name: Some("NAME".into()) };
            format!("To keep them, add {}", wording.spell(&Setting::Keep(placeholder))?)
        }
        Resolution::Include(include) => {
            let setting = wording.spell(&Setting::Include(include.clone()))?;
            if breaks_others || *include == Include::Releases {
                format!("To delete them too, in a safe order, add {setting}")
            } else {
                format!("To delete what is kept too, add {setting}")
            }
        }
        Resolution::Abandon if *cause == RefusalCause::FinalizersReachHeldDisk => {
            format!("To let the finalizers run, add {}", wording.spell(&Setting::Abandon)?)
        }
        Resolution::Abandon if *cause == RefusalCause::Paused => {
            format!("To delete them while they are paused, add {}", wording.spell(&Setting::Abandon)?)
        }
        Resolution::Abandon if matches!(cause, RefusalCause::StrandsInstallation(_) | RefusalCause::StaticPods) => {
            format!("To leave them behind, add {}", wording.spell(&Setting::Abandon)?)
        }
        Resolution::Abandon => {
            format!("To continue even though they will break, add {}", wording.spell(&Setting::Abandon)?)
        }
        Resolution::DeleteThemFirst(object) => {
            format!(
                "Ask their owners to delete them first, for example with `{}`",
                commands.on("unwind", "delete", object, &[])
            )
        }
        Resolution::DeleteHoldersFirst => "Delete the installations that share it first, or add them as targets".into(),
        Resolution::KeepNamespace => keep_namespace(cause, wording),
        Resolution::SavePlanAgain => "Save the plan again, and have it reviewed".into(),
        Resolution::AllowDataLoss => format!("To accept the loss, leave out {}", wording.spell(&Setting::ProtectData)?),
        Resolution::DestroyData => format!("To destroy the data, add {}", wording.spell(&Setting::DestroyData)?),
        Resolution::KeepOnlyNamespace(namespace) => format!(
            "To keep the namespace and delete the members in it, also those with a keep marker, use {} {}",
            wording.spell(&Setting::Keep(Pattern::naming(namespace)))?,
            wording.spell(&Setting::Include(Include::Kept))?
        ),
        Resolution::MarkSeparate => {
            format!(
                "If it has a resource of its own, which is then destroyed, give it the annotation {SHARED}: \"false\""
            )
        }
        Resolution::HoldVolumes => format!("To keep the disks, add {}", wording.spell(&Setting::HoldVolumes)?),
        Resolution::NarrowSelector => "Check the selector, and make it narrower".into(),
        Resolution::RaiseMax(number) => format!("To delete them all, add {}", wording.spell(&Setting::Max(*number))?),
        Resolution::RestoreHereAnyway => {
            format!("To restore it into this cluster, add {}", wording.spell(&Setting::OtherCluster)?)
        }
        Resolution::DeleteReplacement { backup } => format!(
            "Delete the new one with {}, which keeps its disks too. Then name this backup: `{}`",
            wording.spell(&Setting::HoldVolumes)?,
            super::wording::restore_command(backup)
        ),
        Resolution::RestorePart => format!("To restore single objects, use {}", wording.spell(&Setting::Only)?),
        Resolution::RetainFirst => {
            "Set their own policy to keep the data, such as cleanupPolicy or deletionPolicy, and run this again. If unwind \
             does not know that field, describe it in a rules file".into()
        }
        Resolution::StopUsingComponent(component) => {
            format!(
                "Apply the releases that use it again, without {}",
                wording.spell(&Setting::Uses(component.name.to_string()))?
            )
        }
        Resolution::DeleteUsers(user) => {
            format!(
                "Delete the releases that use it, for example with `{}`",
                commands.line("unwind", &["delete", &user.name], &user.namespace)
            )
        }
        Resolution::DeleteThroughController(object) => {
            format!("Have its own controller delete it first: `{}`", commands.on("kubectl", "delete", object, &[]))
        }
        Resolution::EnableCascade { installer_object, patch } => {
            format!("Add the finalizer first: `{}`", commands.merge_patch(installer_object, &patch.to_string()))
        }
        Resolution::SkipHooks => {
            format!("To delete it without running its hooks, add {}", wording.spell(&Setting::NoHooks)?)
        }
        Resolution::UpgradeTerraformController => {
            "Upgrade terraform-controller to v0.8.0 or later, with that version as its image tag".into()
        }
        Resolution::BypassController { finalizer } => {
            let setting = wording.spell(&Setting::RemoveFinalizer((*finalizer).into()))?;
            format!("Back up the Terraform state. Then, to delete the object without its controller, add {setting}")
        }
        Resolution::RemoveFromNode => "Remove their manifests from the kubelet's folder on their nodes".into(),
        Resolution::Resume { object, patch } => {
            format!("Resume them first, for example with `{}`", commands.merge_patch(object, &patch.to_string()))
        }
        Resolution::RemoveFromSource(installer_object) => format!("Remove them from the source of {installer_object}"),
        Resolution::Suspend { installer_object, patch } => {
            format!("Suspend it first: `{}`", commands.merge_patch(installer_object, &patch.to_string()))
        }
        Resolution::DeleteInstallation(object) => {
            format!("Delete it, with everything that it installed: `{}`", commands.on("unwind", "delete", object, &[]))
        }
        Resolution::RunAsAnotherUser => "Run this as a user who has the permission, with --as or --context".into(),

        Resolution::BreakComponentCycle => {
            format!("Apply one of those releases without its {}", wording.spell(&Setting::Uses("NAME".into()))?)
        }
        Resolution::UseComponentAsItIs(component) => {
            format!("To use it as it is, write {}", wording.spell(&Setting::Uses(component.name.to_string()))?)
        }
        Resolution::UpdateComponentFirst(component) => {
            let command = commands.line("unwind", &["apply", &component.name, "-f", "PATH"], &component.namespace);
            format!("Update it first, for every release that uses it: `{command}`")
        }
        Resolution::LeaveOutOfManifests => "Remove them from the manifests".into(),
        Resolution::MarkShared => mark_shared(cause),
        Resolution::Adopt => format!("To make them part of this release, add {}", wording.spell(&Setting::Adopt)?),
        Resolution::WaitForOtherHolders => "Remove them from the other releases first".into(),
        Resolution::UseOwnExternalResource => "Give it an external resource of its own".into(),
        Resolution::MatchLiveFields => {
            "Set those fields to their current values, or remove them from the manifests".into()
        }
        Resolution::ForceConflicts => {
            format!("To overwrite those fields, add {}", wording.spell(&Setting::ForceConflicts)?)
        }
        Resolution::UndoChange => "Undo that change".into(),
        Resolution::StateReplicas => "State the replicas in the manifest. Without them they fall to one".into(),
        Resolution::UseAnotherName => "Give the new object another name".into(),
    })
}

fn mark_shared(cause: &RefusalCause) -> String {
    let annotation = format!("{SHARED}: \"true\"");
    match cause {
        RefusalCause::MustRemainShared => format!("Keep the annotation {annotation} on them"),
        RefusalCause::SharesByAccident { .. } | RefusalCause::UncertainHolders { .. } => {
            format!("If they are meant to share it, add the annotation {annotation} to all of them")
        }
        _ => format!("To share them, add the annotation {annotation} to them in both installations"),
    }
}

fn keep_namespace(cause: &RefusalCause, wording: &Wording) -> String {
    let mut text = String::from("Keep the namespace, and name the installations or objects in it as the targets");
    if let RefusalCause::NamespaceContainsKept { namespace, .. } = cause {
        let list = wording.commands.line("unwind", &["list"], &namespace.name);
        text += &format!(". To see the installations, run `{list}`");
    }
    text
}
