//! A warning in words.

use super::refusal::consequence;
use super::skipped;
use super::wording::{Commands, Wording};
use crate::k8s::kinds::POD;
use crate::k8s::rollout::{Evidence, FailingObject};
use crate::model::options::Setting;
use crate::model::policy::SHARED;
use crate::model::warning::Warning;
use crate::util::text::{join_truncated, printable};

pub fn warning(warning: &Warning, wording: &Wording) -> String {
    match warning {
        Warning::UnusedKeep(pattern) => {
            let setting = wording.spell(&Setting::Keep(pattern.clone())).unwrap_or_else(|| pattern.to_string());
            format!("{setting} matches nothing in this plan")
        }
        Warning::ComponentStillUsed(component) => {
            format!(
                "release {component} is still in use, so it is deleted only if the other releases that use it are deleted first"
            )
        }
        Warning::HarmsOthers { lost, harm, objects } => {
            format!("after {lost} is deleted, these objects {}: {}", consequence(*harm), join_truncated(objects, 5))
        }
        Warning::MayLoseController { lost, finalizer, objects } => format!(
            "after {lost} is deleted, there may be no controller to remove the finalizer {} from {}",
            printable(finalizer),
            join_truncated(objects, 5)
        ),
        Warning::UsedByOthers { used, users } => {
            format!(
                "{used} is used by {}, which this plan does not delete and which may fail without it",
                join_truncated(users, 5)
            )
        }
        Warning::PvcInUse { pvc, user } => {
            format!(
                "{pvc} is in use by {user}, which this plan does not delete. The PVC is deleted only when no pod mounts it"
            )
        }
        Warning::PartOfOthers(holders) => format!(
            "this plan deletes only a part of {}. To delete the rest too, add each one as a target",
            join_truncated(holders, 5)
        ),
        Warning::IdleInstaller { installer_object, members } => {
            let members = if members.is_empty() { "what is deleted".into() } else { join_truncated(members, 3) };
            format!(
                "{installer_object} is not reconciling now, but it lists {members}, and would create that again when it resumes"
            )
        }
        Warning::OrphansChildren { owners } => format!(
            "the children of {} are orphaned and then deleted one by one, so that one of them can be kept. \
             A child that is created from now on may not be deleted",
            join_truncated(owners, 3)
        ),
        Warning::HooksSkipped { source, phase } => {
            let setting = wording.spell(&Setting::NoHooks).unwrap_or_else(|| "this run".into());
            format!("{setting} skips the {} hooks of {source}", phase.word())
        }
        Warning::NotChecked(check) => format!("not checked: {}", skipped::describe(check)),
        Warning::OrderOverridden { reason, pairs } => {
            let pairs = pairs.iter().map(|pair| format!("{} before {}", pair.first, pair.then));
            format!(
                "a stronger rule overrides \"{reason}\", so this order is not followed: {}",
                join_truncated(pairs, 3)
            )
        }

        Warning::UncertainSharing { objects, doubt } => {
            format!(
                "unwind cannot tell whether other objects share the external resource of {}: {doubt}",
                join_truncated(objects, 3)
            )
        }
        Warning::UndeclaredSharing { object, resource, others } => {
            let others = join_truncated(others, 3);
            format!(
                "{object} shares its external resource, {resource}, with {others}, but not all of them have the annotation {SHARED}"
            )
        }
        Warning::DifferingInputs { object, other, fields } => {
            let fields = join_truncated(fields, 8);
            format!(
                "{object} and {other} share an external resource but differ in {fields}, so each may undo the other's changes"
            )
        }

        Warning::OtherCluster { source, cluster } => {
            format!("{source} deploys to another cluster ({})", cluster.evidence)
        }
        Warning::IncompleteList(kinds) => {
            format!("the list is incomplete, because unwind cannot read {}", join_truncated(kinds, 5))
        }
        Warning::FromInstaller { text, .. } => printable(text).into_owned(),
        Warning::SelectedButKept { target, marker } => {
            format!("{} is skipped, because it has the keep marker {}", printable(target), printable(marker))
        }
        Warning::AdoptedFromInstaller(loser) => format!(
            "{loser} still lists adopted objects, and its next upgrade or uninstall may delete them. Remove it with unwind delete, which keeps them"
        ),
        Warning::OddManifest { place, problem } => format!("{place}: {}", printable(problem)),

        Warning::FinalizerRemoved { object, finalizer } => format!(
            "unwind is removing the finalizer {} from {object}, as you asked. Its clean-up is skipped, so external resources may have leaked",
            printable(finalizer)
        ),
        Warning::LeftSuspended(objects) => {
            let objects = join_truncated(objects, 50);
            format!("these objects are still suspended. Run this command again, or resume them yourself: {objects}")
        }
        Warning::BackupInTemporaryHome { folder, key } => {
            let opener = match key {
                Some(key) => format!("the key in {}", printable(key)),
                None => "a recipient's private key".into(),
            };
            format!(
                "the backup is saved in {}, and {opener} opens it. This is a CI job or a pod, so whatever is not copied from there is lost when it ends",
                printable(folder)
            )
        }
        Warning::NoLongerLeftOver(objects) => {
            format!(
                "these are kept, because they can no longer be shown to be leftovers: {}",
                join_truncated(objects, 10)
            )
        }
        Warning::NoLongerSelected(source) => {
            format!(
                "an earlier run began to delete {source}, which no longer matches the selector and is left as it is"
            )
        }
        Warning::Throttled => {
            "the API server is throttling us (HTTP 429), so unwind sends fewer requests at a time".into()
        }
        Warning::NothingSelected => "nothing matches the selector".into(),
        Warning::TargetSetAside { target, cause } => format!("{target} is not deleted: {cause}"),
        Warning::BackupIncomplete(objects) => format!(
            "an earlier run has deleted {}, and its backup is not here. A restore needs both backups",
            join_truncated(objects, 3)
        ),
        Warning::Unlisted { source, objects } => format!(
            "the record of {source} does not list {}, which it once installed. Such an object is kept unless you add it as a target",
            join_truncated(objects, 5)
        ),
        Warning::BackupRenamed { path } => {
            format!("the file had an earlier backup, which is kept as {}", printable(path))
        }
        Warning::StillHeld { volume, pvc } => format!(
            "{volume} is still held and still costs money, because {pvc} is not restored or exists with another volume. To destroy it, run `{}`",
            wording.commands.on("unwind", "delete", volume, &[])
        ),
        Warning::ComponentMissing { release, component } => format!(
            "{release} uses {component}, which no longer exists. Restore the teardown of its last user too, or apply it again"
        ),
        Warning::DisksStillThere(volumes) => format!(
            "the disks of {} are still there, but only until their PVCs are gone. They are held as soon as you confirm",
            join_truncated(volumes, 10)
        ),
        Warning::DiskNotChecked { volume, pvc } => format!(
            "{pvc} gets an empty disk, because you may not read {volume}. If that has the policy Retain, it still has the data: \
             stop here, and ask somebody who may change volumes to restore this backup"
        ),
        Warning::StatusNotRestored { object, cause } => {
            format!("the controller of {object} may have acted without its saved status: {cause}")
        }
        Warning::CrdsComeFirst(crds) => format!(
            "the objects of {} can be read only while their CRD exists, so it has to come back first",
            join_truncated(crds, 3)
        ),
        Warning::NoLock { server_message } => {
            format!(
                "unwind continues without a lock, so do not start a second run at the same time: {}",
                printable(server_message)
            )
        }
        Warning::NoJournal { cause } => {
            format!(
                "progress cannot be saved, so if this run is interrupted, the next one may miss some objects: {}",
                printable(cause)
            )
        }
        Warning::ConnectionSecretReserved { secret, cause } => format!(
            "unwind cannot remove the owner labels of {secret}, so its controller may not allow the other objects that share it to use it: {}",
            printable(cause)
        ),

        Warning::HookNotApplied { object, annotations } => format!(
            "{object} is not applied, because it is a hook that does not run at install or upgrade ({}). \
             unwind does not run it later either. To apply it, remove the annotation.",
            printable(&annotations.join("; "))
        ),
        Warning::SkippedHookIsMember(hook) => format!(
            "{hook} was applied earlier, so it is kept as it is and is deleted with the release. \
             To delete it now, remove it from the input."
        ),
        Warning::WorkloadFailing { workload, failing } => {
            format!("{workload} is not ready: {}", failing_pod(failing, &wording.commands))
        }

        Warning::Unguarded { kind, cause } => format!("{kind} is not guarded: {}", printable(cause)),
        Warning::GuardCannotPatch { object, cause } => format!("the guard cannot patch {object}: {}", printable(cause)),
        Warning::GuardPassFailed { cause } => {
            format!("the guard has met an error, and goes on: {}", printable(cause))
        }
    }
}

/// A failing pod in words, with the command that shows more.
pub fn failing_pod(failing: &FailingObject, commands: &Commands) -> String {
    let FailingObject { object, failure } = failing;

    let verb = if object.is(POD) { "is failing" } else { "cannot create pods" };
    let mut cause = failure.reason.clone();
    if !failure.message.is_empty() {
        cause = format!("{cause}: {}", failure.message.trim_end_matches('.'));
    }

    let read_log = |flags: &[&str]| format!("To see its log, run: {}", commands.on("kubectl", "logs", object, flags));
    let advice = match &failure.evidence {
        Evidence::Events => format!("To see its events, run: {}", commands.on("kubectl", "describe", object, &[])),
        Evidence::AllLogs => read_log(&["--all-containers"]),
        Evidence::Log { container } => read_log(&["-c", container]),
        Evidence::PreviousLog { container } => read_log(&["-c", container, "--previous"]),
    };
    format!("{object} {verb} ({cause}).\n    {advice}")
}
