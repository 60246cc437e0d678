//! A warning in words.

use super::refusal::consequence;
use super::skipped;
use super::wording::Wording;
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
            format!("release {component} is still in use, and is deleted too only if its other users are deleted first")
        }
        Warning::HarmsOthers { lost, harm, objects } => {
            format!("these {} once {lost} is gone: {}", consequence(*harm), join_truncated(objects, 5))
        }
        Warning::MayLoseController { lost, finalizer, objects } => format!(
            "without {lost}, nothing may be left to remove the finalizer {} from {}",
            printable(finalizer),
            join_truncated(objects, 5)
        ),
        Warning::UsedByOthers { used, users } => {
            format!("{used} is used by {}, outside this plan, which may stop working", join_truncated(users, 5))
        }
        Warning::PvcInUse { pvc, user } => {
            format!("{pvc} is in use by {user}, outside this plan, and goes only once no pod mounts it")
        }
        Warning::PartOfOthers(holders) => format!(
            "this takes members or records of {}; name those as targets too, to take them whole",
            join_truncated(holders, 5)
        ),
        Warning::IdleInstaller { installer_object, members } => {
            let members = join_truncated(members, 3);
            format!("{installer_object} is not reconciling now, but lists {members} and would restore it")
        }
        Warning::OrphansChildren { owners } => format!(
            "to protect one of them, the children of {} are orphaned and then deleted; \
             any made from now on may be missed",
            join_truncated(owners, 3)
        ),
        Warning::HooksSkipped { source, phase } => {
            let setting = wording.spell(&Setting::NoHooks).unwrap_or_else(|| "this run".into());
            format!("{setting} skips the {} hooks of {source}", phase.word())
        }
        Warning::NotChecked(check) => format!("not checked: {}", skipped::describe(check)),
        Warning::OrderOverridden { reason, pairs } => {
            let pairs = pairs.iter().map(|pair| format!("{} before {}", pair.first, pair.then));
            format!("a stronger rule overrides \"{reason}\", so this order is not kept: {}", join_truncated(pairs, 3))
        }

        Warning::UncertainSharing { objects, doubt } => {
            format!("cannot tell for sure whether others share the backend of {}: {doubt}", join_truncated(objects, 3))
        }
        Warning::UndeclaredSharing { object, resource, others } => {
            let others = join_truncated(others, 3);
            format!("{object} shares its backend, {resource}, with {others}, though not all are marked {SHARED}")
        }
        Warning::DifferingInputs { object, other, fields } => {
            let fields = join_truncated(fields, 8);
            format!("{object} and {other} share a backend but differ in {fields}, so they may undo each other")
        }

        Warning::OtherCluster { source, cluster } => {
            format!("{source} describes another cluster ({})", cluster.evidence)
        }
        Warning::IncompleteList(kinds) => format!("the list is incomplete: cannot read {}", join_truncated(kinds, 5)),
        Warning::FromInstaller { text, .. } => printable(text).into_owned(),
        Warning::OddManifest { place, problem } => format!("{place}: {}", printable(problem)),

        Warning::FinalizerRemoved { object, finalizer } => format!(
            "removing the finalizer {} from {object}, as asked; what it would have cleaned up may have leaked",
            printable(finalizer)
        ),
        Warning::LeftSuspended(objects) => {
            let objects = join_truncated(objects, 50);
            format!("left suspended, until this command is run again or you resume them: {objects}")
        }
        Warning::NoLock { server_message } => {
            format!("going on without a lock, so do not start a second run: {}", printable(server_message))
        }
        Warning::NoJournal { cause } => {
            format!("if this run is cut off, a second one may miss what is left: {}", printable(cause))
        }
        Warning::ConnectionSecretReserved { secret, cause } => format!(
            "cannot remove the owner labels of {secret}, so its controller may refuse it to the other holders: {}",
            printable(cause)
        ),

        Warning::Unguarded { kind, cause } => format!("{kind} is not guarded: {}", printable(cause)),
        Warning::GuardCannotPatch { object, cause } => format!("cannot patch {object}: {}", printable(cause)),
        Warning::GuardPassFailed { cause } => format!("trying again: {}", printable(cause)),
    }
}
