//! A finding in words.

use std::fmt;

use serde::Serialize;

use super::remedy::{WordedRemedy, remedy};
use super::warning::failing_pod;
use super::wording::Wording;
use crate::inspect::why::{Cause, FinalizerTrouble, Finding, Operation, ServiceTrouble, WorkloadTrouble};
use crate::k8s::identity::{Name, ObjectRef};
use crate::model::options::Setting;
use crate::util::text::{count, join_truncated, printable};

/// One root cause.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WordedFinding {
    /// A stable name for the kind of cause, such as `controller-missing`.
    pub code: &'static str,
    /// It is `false` if the deletion only needs time, as a pod in its grace period does.
    pub stuck: bool,
    /// From what the user waits for down to the object with the cause. Each waits for the next.
    pub chain: Vec<ObjectRef>,
    /// The cause in words, which may change between releases.
    pub cause: String,
    /// The conditions and Events of the objects concerned.
    pub evidence: Vec<String>,
    /// What would fix it, least destructive first.
    pub remedies: Vec<WordedRemedy>,
    /// Other objects with the same cause.
    pub likewise: Vec<ObjectRef>,
}

pub fn finding(finding: &Finding, wording: &Wording) -> WordedFinding {
    WordedFinding {
        code: finding.cause.code(),
        stuck: !matches!(finding.cause, Cause::InGracePeriod { .. }),
        chain: finding.chain.clone(),
        cause: cause(&finding.cause, wording),
        evidence: finding.evidence.clone(),
        remedies: finding.remedies.iter().map(|each| remedy(each, wording)).collect(),
        likewise: finding.likewise.clone(),
    }
}

impl fmt::Display for WordedFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let chain: Vec<String> = self.chain.iter().map(ToString::to_string).collect();
        write!(f, "{}\n  Cause: {}", chain.join("\n  waits for "), self.cause)?;

        if !self.likewise.is_empty() {
            write!(f, "\n  Also stuck for this reason: {}", join_truncated(&self.likewise, 10))?;
        }
        for quote in &self.evidence {
            write!(f, "\n    | {quote}")?;
        }
        for remedy in &self.remedies {
            write!(f, "\n  {}:\n    {}", remedy.purpose, remedy.command)?;
        }
        Ok(())
    }
}

fn cause(cause: &Cause, wording: &Wording) -> String {
    match cause {
        Cause::Finalizers { names, trouble } => {
            format!("its finalizer {} is not removed: {}", name_list(names, 5), finalizer_trouble(trouble))
        }

        Cause::FinalizerRemovalRejected { message, changed_by } => format!(
            "the server rejects your dry run of its finalizer's removal, and probably its controller's attempts too: {}{}",
            printable(message),
            suspects(changed_by)
        ),
        Cause::FinalizersRestored { names, changed_by } => {
            format!(
                "a dry run shows that admission control adds its finalizer {} again when it is removed{}",
                name_list(names, 5),
                suspects(changed_by)
            )
        }
        Cause::ClassInUse { users } => {
            format!(
                "it is in use by {}, so its controller probably does not allow its deletion",
                join_truncated(users, 5)
            )
        }
        Cause::EvictionBlocked { budget } => {
            format!("{budget} allows no disruption, so the pod cannot be evicted and its node cannot be drained")
        }

        Cause::WebhookUnavailable { configuration, webhook, operation, trouble } => {
            let request = match operation {
                Operation::Delete => "its deletion",
                Operation::RemoveFinalizer => "the removal of its finalizer",
            };
            let webhook = printable(webhook);
            format!("the webhook {webhook} of {configuration} must allow {request}, but {}", service_trouble(trouble))
        }
        Cause::DeletionRejected { message } => {
            format!("the server does not accept its deletion: {}", printable(message))
        }

        Cause::ApiServiceUnavailable { api_service, trouble } => {
            let why = match trouble {
                Some(trouble) => service_trouble(trouble),
                None => "its Service does not answer".into(),
            };
            format!("{api_service} is unavailable, which blocks the deletion of every namespace: {why}")
        }
        Cause::ApiGroupUnavailable { group } => {
            format!("the API group {} is unavailable, which blocks the deletion of every namespace", printable(group))
        }
        Cause::ConversionWebhookFails { crd, service, trouble } => {
            let why = match trouble {
                Some(trouble) => service_trouble(trouble),
                None => format!("its {service} does not answer"),
            };
            format!("the conversion webhook of {crd} fails, so its instances cannot be read: {why}")
        }
        Cause::ReadFails { failure } => format!("a read that it depends on fails: {failure}"),

        Cause::NamespaceFinalizers { names } => {
            format!("its spec lists the finalizer {}, which its own controller must remove", name_list(names, 3))
        }
        Cause::NamespaceContentsHidden => {
            "it probably contains an object that you do not have permission to list".into()
        }

        Cause::ChildNotDeleted { child } => format!(
            "a foreground deletion waits for every child, and {child} is not being deleted. \
             Its controller probably keeps creating new ones"
        ),
        Cause::ForegroundDeletionPending => {
            "the garbage collector has not finished this foreground deletion yet".into()
        }
        Cause::OrphaningPending => {
            "the garbage collector has not orphaned its children yet. It needs up to 30 s to notice a new kind".into()
        }
        Cause::GarbageCollectionPending => "the control plane has not deleted it yet".into(),

        Cause::PutOff(promise) => super::guard::waiting(promise),
        Cause::PvcInUse { pod } => format!("it is in use by {pod}"),
        Cause::VolumeBound { pvc } => format!("it is still bound to {pvc}"),
        Cause::VolumeNotReclaimed => "its storage driver has not reclaimed it".into(),

        Cause::NodeMissing { node } => {
            format!("its {node} no longer exists, so no kubelet can confirm that it stopped")
        }
        Cause::NodeNotReady { node, ready_condition } => {
            let state = ready_condition.as_deref().unwrap_or("it has never reported");
            format!("its {node} is not ready ({state}), so no kubelet confirms that it stopped")
        }
        Cause::PodStopping { node, grace } => format!(
            "its grace period ended at {}, and the kubelet on {node} has not confirmed that it stopped",
            grace.ends
        ),
        Cause::InGracePeriod { grace } => {
            let hook = if grace.has_pre_stop_hook { " and its preStop hook" } else { "" };
            format!("it is stopping, and is not stuck. The grace period for it{hook} ends at {}", grace.ends)
        }
        Cause::NodePluginMissing { node, driver } => format!(
            "the CSI driver {} does not run on {node}, so the kubelet cannot unmount its volume",
            printable(driver)
        ),

        Cause::RecreatedByInstaller { installer } => format!("{installer} creates it again whenever it is deleted"),
        Cause::Recreated { times, field_managers } => format!(
            "it has been created again {}, probably by the program that calls itself {}",
            count(*times, "time"),
            join_truncated(field_managers.iter().map(|manager| printable(manager)), 3)
        ),

        Cause::HooksUnfinished { source, phase, message, failing } => {
            let state = match (message, failing) {
                (Some(message), _) => printable(message).into_owned(),
                (None, Some(failing)) => failing_pod(failing, &wording.commands),
                (None, None) => "they are running".into(),
            };
            let mut text = format!("the {} hooks of {source} have not finished: {state}", phase.word());
            if let Some(setting) = wording.spell(&Setting::NoHooks) {
                text += &format!(". To skip them, add {setting}");
            }
            text
        }
    }
}

fn suspects(webhooks: &[ObjectRef]) -> String {
    if webhooks.is_empty() {
        String::new()
    } else {
        format!(". That update is changed by {}", join_truncated(webhooks, 5))
    }
}

fn name_list(names: &[Name], most: usize) -> String {
    join_truncated(names.iter().map(|name| printable(name)), most)
}

fn finalizer_trouble(trouble: &FinalizerTrouble) -> String {
    match trouble {
        FinalizerTrouble::InstallerSuspended => "it is suspended, so its controller skips it".into(),
        FinalizerTrouble::Suspended => "it is suspended, so its controller probably skips it".into(),
        FinalizerTrouble::ControllerMissing { kind, service_accounts } => {
            let mut text = format!(
                "no workload that you can see acts as the controller of {kind}. \
                 It was probably deleted, has lost its permissions, or runs outside the cluster"
            );
            if !service_accounts.is_empty() {
                text += &format!(" (no workload runs as {})", join_truncated(service_accounts, 2));
            }
            text
        }
        FinalizerTrouble::ControllerForbidden { controller, kind } => {
            format!("its controller is probably {controller}, which has no permission to update {kind}")
        }
        FinalizerTrouble::ControllerDown { controller, is_guess, trouble } => {
            let is = if *is_guess { "is probably" } else { "is" };
            format!("its controller {is} {controller}, which {}", workload_trouble(trouble))
        }
        FinalizerTrouble::ControllerRunning { controller, is_guess } => {
            let is = if *is_guess { "is probably" } else { "is" };
            format!("its controller {is} {controller}, which is running, so its clean-up is probably slow or failing")
        }
    }
}

fn service_trouble(trouble: &ServiceTrouble) -> String {
    match trouble {
        ServiceTrouble::Missing { service } => format!("its {service} does not exist"),
        ServiceTrouble::NoWorkload { service } => format!("its {service} selects no workload"),
        ServiceTrouble::WorkloadDown { service, workload, trouble } => {
            format!("{workload}, behind its {service}, {}", workload_trouble(trouble))
        }
    }
}

/// Completes a sentence whose subject is the workload.
fn workload_trouble(trouble: &WorkloadTrouble) -> String {
    match trouble {
        WorkloadTrouble::ScaledToZero => "is scaled to zero".into(),
        WorkloadTrouble::ServiceAccountMissing { service_account } => {
            format!("has no permissions, because its {service_account} does not exist")
        }
        WorkloadTrouble::PodCrashing { pod, status } => format!("is crashing: {pod} reports {status}"),
        WorkloadTrouble::PodNotRunning { pod, status } => format!("is not running: {pod} reports {status}"),
        WorkloadTrouble::NotReady { status } => format!("is not ready: {status}"),
    }
}
