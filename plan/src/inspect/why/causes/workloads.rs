//! Why a controller's or a webhook's workload does not run.

use crate::analysis::controllers::service_account_of;
use crate::inspect::why::{Remedy, WorkloadTrouble};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::POD;
use crate::k8s::object::{Depth, Object};
use crate::k8s::readiness::Readiness;
use crate::k8s::workload::Workload;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// Returns `None` if nothing is visibly wrong.
pub fn trouble(view: &View, object: &Object) -> Option<WorkloadTrouble> {
    let workload = object.workload()?;
    if workload.replicas == Some(0) {
        return Some(WorkloadTrouble::ScaledToZero);
    }

    let service_account = service_account_of(object)?;
    if matches!(view.get(&service_account, Depth::Metadata), Ok(None)) {
        return Some(WorkloadTrouble::ServiceAccountMissing { service_account });
    }

    let pods = view.best_effort(Check::Hint).list(POD, object.id.surroundings(), Depth::Full);
    if let Some(trouble) = pods.iter().filter(|pod| is_pod_of(pod, workload)).find_map(|pod| pod_trouble(pod)) {
        return Some(trouble);
    }

    match &workload.readiness {
        Readiness::Ready => None,
        Readiness::Waiting(status) | Readiness::Failed(status) => {
            Some(WorkloadTrouble::NotReady { status: status.clone() })
        }
    }
}

fn is_pod_of(pod: &Object, workload: &Workload) -> bool {
    let Some(pod) = pod.workload() else { return false };
    pod.service_account == workload.service_account
        && workload.pod_labels.iter().all(|(key, value)| pod.pod_labels.has(key, value))
}

fn pod_trouble(pod: &Object) -> Option<WorkloadTrouble> {
    let trouble = pod.workload()?.trouble.as_ref()?;
    let status = format!("{} {}", trouble.reason, trouble.message).trim_end().to_owned();
    if &*trouble.reason == "CrashLoopBackOff" {
        Some(WorkloadTrouble::PodCrashing { pod: pod.id.clone(), status })
    } else {
        Some(WorkloadTrouble::PodNotRunning { pod: pod.id.clone(), status })
    }
}

pub fn remedy(workload: &ObjectRef, trouble: &WorkloadTrouble) -> Remedy {
    match trouble {
        WorkloadTrouble::ScaledToZero => Remedy::ScaleUp { workload: workload.clone() },
        WorkloadTrouble::ServiceAccountMissing { service_account } => {
            Remedy::CreateServiceAccount { service_account: service_account.clone() }
        }
        WorkloadTrouble::PodCrashing { pod, .. } => Remedy::ReadCrashLog { pod: pod.clone() },
        WorkloadTrouble::PodNotRunning { pod, .. } => Remedy::DescribeWorkload { workload: pod.clone() },
        WorkloadTrouble::NotReady { .. } => Remedy::DescribeWorkload { workload: workload.clone() },
    }
}
