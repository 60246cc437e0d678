//! A remedy as a command that the user can paste, and what that command is for.

use serde::Serialize;

use super::wording::{Commands, Wording};
use crate::inspect::why::Remedy;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::SECRET;

const NO_CONVERSION: &str = r#"{"spec":{"conversion":{"strategy":"None","webhook":null}}}"#;

/// A command, and what it would do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WordedRemedy {
    /// A stable name for the kind of remedy, such as `scale-up`.
    pub code: &'static str,
    /// What the command is for.
    pub purpose: String,
    /// One line for a POSIX shell.
    pub command: String,
}

pub fn remedy(remedy: &Remedy, wording: &Wording) -> WordedRemedy {
    WordedRemedy {
        code: remedy.code(),
        purpose: purpose(remedy).to_owned(),
        command: command(remedy, &wording.commands),
    }
}

fn purpose(remedy: &Remedy) -> &'static str {
    match remedy {
        Remedy::Describe { .. } => "To see its details",
        Remedy::DescribeNode { .. } => "To see the details of its node",
        Remedy::DescribeWorkload { .. } | Remedy::ReadCrashLog { .. } => "To find out why",
        Remedy::RetryRead { .. } => "To try the same read yourself",
        Remedy::ReadLog { .. } => "To read the controller's log",
        Remedy::FindWriter { .. } => "To see which program creates it, so that you can turn that off first",
        Remedy::ListApiServices => "Ask an administrator to fix or delete its APIService. To list the APIServices",
        Remedy::ListWebhooks => "Fix the problem that admission control reports. To list the webhooks",
        Remedy::DescribeBudget { .. } => {
            "Add ready replicas on other nodes, or relax the PodDisruptionBudget. To see it"
        }
        Remedy::Resume { .. } => "To resume it",
        Remedy::SuspendInstaller { .. } => "To suspend the installer",
        Remedy::ScaleUp { .. } => "To scale it up",
        Remedy::CreateServiceAccount { .. } => "Create the ServiceAccount again, and then restart the workload",
        Remedy::RestorePermissions { .. } => {
            "Restore its Role and RoleBinding. This command prints \"yes\" when it has the permission"
        }
        Remedy::ReinstallController => {
            "Install its controller again, so that it can finish the deletion. To see what is installed"
        }
        Remedy::ReinstallDriver => {
            "Install the driver again, so that it can unmount the volume. To see what is installed"
        }
        Remedy::DeleteInstaller { .. } => "To delete the installer and everything that it installed",
        Remedy::DeleteApiService { .. } => "If its Service cannot be restored, delete the APIService",
        Remedy::DeleteWebhookConfiguration { .. } => {
            "If its Service cannot be restored, delete the webhook configuration"
        }
        Remedy::DisableConversion { .. } => "If its Service cannot be restored, turn conversion off",
        Remedy::DeletePvc { .. } => "To delete the PVC and its data",
        Remedy::DeletePvcUser { .. } | Remedy::DeleteClassUser { .. } => "To delete the object that uses it",
        Remedy::DeletePodWithoutEviction { .. } => {
            "If the disruption is acceptable, delete the pod and ignore its PodDisruptionBudget"
        }
        Remedy::DeleteInBackground { .. } => "To delete the owner first, and its children after it",
        Remedy::ForceDeletePod { .. } => "Only if you are sure that the machine is off, force the deletion of the pod",
        Remedy::RemoveFinalizers { .. } => {
            "As a last resort, remove the finalizer. This skips its clean-up, and may leak external resources"
        }
    }
}

fn command(remedy: &Remedy, commands: &Commands) -> String {
    match remedy {
        Remedy::Describe { object }
        | Remedy::DescribeNode { node: object }
        | Remedy::DescribeWorkload { workload: object }
        | Remedy::DescribeBudget { budget: object }
        | Remedy::RetryRead { object } => commands.on("kubectl", "describe", object, &[]),
        Remedy::ReadLog { workload } => commands.on("kubectl", "logs", workload, &["--all-containers", "--tail=50"]),
        Remedy::ReadCrashLog { pod } => commands.on("kubectl", "logs", pod, &["--previous"]),
        Remedy::FindWriter { object } => show_writers(object, commands),
        Remedy::ListApiServices => commands.line("kubectl", &["get", "apiservices"], ""),
        Remedy::ListWebhooks => {
            commands.line("kubectl", &["get", "validatingwebhookconfigurations,mutatingwebhookconfigurations"], "")
        }

        Remedy::Resume { object, patch } | Remedy::SuspendInstaller { installer: object, patch } => {
            commands.merge_patch(object, &patch.to_string())
        }
        Remedy::ScaleUp { workload } => commands.on("kubectl", "scale", workload, &["--replicas=1"]),
        Remedy::CreateServiceAccount { service_account } => {
            commands.line("kubectl", &["create", "serviceaccount", &service_account.name], service_account.ns())
        }
        Remedy::RestorePermissions { service_account, resource, namespace } => {
            let user = format!("--as=system:serviceaccount:{}:{}", service_account.ns(), service_account.name);
            commands.line("kubectl", &["auth", "can-i", "update", resource, &user], namespace.as_deref().unwrap_or(""))
        }
        Remedy::ReinstallController | Remedy::ReinstallDriver => commands.line("unwind", &["list", "-A"], ""),

        Remedy::DeleteInstaller { installer: object }
        | Remedy::DeleteApiService { api_service: object }
        | Remedy::DeleteWebhookConfiguration { configuration: object }
        | Remedy::DeletePvc { pvc: object }
        | Remedy::DeleteClassUser { user: object }
        | Remedy::DeletePvcUser { workload: object } => commands.on("unwind", "delete", object, &[]),
        Remedy::DisableConversion { crd } => commands.merge_patch(crd, NO_CONVERSION),
        Remedy::DeleteInBackground { owner } => {
            commands.on("unwind", "delete", owner, &["--remove-finalizer", "foregroundDeletion"])
        }
        Remedy::DeletePodWithoutEviction { pod } => commands.on("kubectl", "delete", pod, &[]),
        Remedy::ForceDeletePod { pod } => commands.on("kubectl", "delete", pod, &["--force", "--grace-period=0"]),
        Remedy::RemoveFinalizers { object, names } => {
            let flags: Vec<_> = names.iter().flat_map(|name| ["--remove-finalizer", name]).collect();
            commands.on("unwind", "delete", object, &flags)
        }
    }
}

fn show_writers(object: &ObjectRef, commands: &Commands) -> String {
    // The YAML of a Secret would show its values.
    if object.is(SECRET) {
        return commands.on("kubectl", "describe", object, &[]);
    }
    commands.line("kubectl", &["get", &object.argument(), "-o", "yaml", "--show-managed-fields"], object.ns())
}
