//! A remedy as a command that the user can paste, and what that command is for.

use serde::Serialize;

use super::commands::Commands;
use super::wording::Wording;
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
        Remedy::Describe { .. } => "look at it",
        Remedy::DescribeNode { .. } => "look at its node",
        Remedy::DescribeWorkload { .. } | Remedy::ReadCrashLog { .. } => "find out why",
        Remedy::RetryRead { .. } => "try it by hand",
        Remedy::ReadLog { .. } => "read its log",
        Remedy::FindWriter { .. } => "see which program writes it, and stop that first",
        Remedy::ListApiServices => "ask an administrator to fix or delete it",
        Remedy::ListWebhooks => "fix what admission objects to; this lists the webhooks",
        Remedy::DescribeBudget { .. } => "add ready replicas on other nodes, or relax the budget; this shows it",
        Remedy::Resume { .. } => "resume it",
        Remedy::SuspendInstaller { .. } => "suspend the installer",
        Remedy::ScaleUp { .. } => "scale it up",
        Remedy::CreateServiceAccount { .. } => "create the ServiceAccount again, and then restart the workload",
        Remedy::RestorePermissions { .. } => "restore its Role and binding, until this says yes",
        Remedy::ReinstallController => {
            "install its controller again, which then finishes the job; this shows what is installed"
        }
        Remedy::DeleteInstaller { .. } => "delete the installer, with all that it installed",
        Remedy::DeleteApiService { .. } => "if its Service will not come back, delete the APIService",
        Remedy::DeleteWebhookConfiguration { .. } => {
            "if its Service will not come back, delete the webhook configuration"
        }
        Remedy::DisableConversion { .. } => "if its Service will not come back, turn conversion off",
        Remedy::DeletePvc { .. } => "delete the PVC, and its data with it",
        Remedy::DeletePvcUser { .. } | Remedy::DeleteClassUser { .. } => "delete what uses it",
        Remedy::DeletePodWithoutEviction { .. } => "if the disruption is acceptable, delete the pod despite its budget",
        Remedy::DeleteInBackground { .. } => "delete the owner first, and its children after it",
        Remedy::ForceDeletePod { .. } => "once you know that the machine is off, delete the pod without its kubelet",
        Remedy::RemoveFinalizers { .. } => "as a last resort, skip its clean-up, which may leak external resources",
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
        Remedy::ReinstallController => commands.line("unwind", &["list", "-A"], ""),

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
