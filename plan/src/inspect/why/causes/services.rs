//! Why the Service of a webhook or of an APIService does not answer.

use super::workloads;
use crate::analysis::webhooks;
use crate::inspect::why::context::Context;
use crate::inspect::why::{Remedy, ServiceTrouble, fields};
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::Depth;

/// Returns `None` if nothing is visibly wrong.
pub fn trouble(context: &Context, id: &ObjectRef) -> Option<ServiceTrouble> {
    let service = match context.view.get(id, Depth::Full) {
        Ok(Some(service)) => service,
        Ok(None) => return Some(ServiceTrouble::Missing { service: id.clone() }),
        Err(_) => return None,
    };
    // A Service with no selector gets its endpoints in some other way.
    if !fields::has_selector(&service) {
        return None;
    }

    let selected = webhooks::workloads_behind(&context.controllers, id);
    let Some((first, others)) = selected.split_first() else {
        return Some(ServiceTrouble::NoWorkload { service: id.clone() });
    };

    // One healthy workload is enough to answer.
    let trouble = workloads::trouble(context.view, first)?;
    if others.iter().any(|workload| workloads::trouble(context.view, workload).is_none()) {
        return None;
    }
    Some(ServiceTrouble::WorkloadDown { service: id.clone(), workload: first.id.clone(), trouble })
}

/// The remedy for the Service's workload, if it has one, and then the last resort.
pub fn remedies(trouble: Option<&ServiceTrouble>, last_resort: Remedy) -> Vec<Remedy> {
    match trouble {
        Some(ServiceTrouble::WorkloadDown { workload, trouble, .. }) => {
            vec![workloads::remedy(workload, trouble), last_resort]
        }
        _ => vec![last_resort],
    }
}
