//! Binds a restored PVC to the volume that has outlived it, and ends the hold on that volume.

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::hold::{self, HELD};
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::restore::Step;
use kube_unwind_plan::restore::volumes::{self, Binding};
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::error::RestoreError;
use super::requests;
use crate::client::objects::{Address, uid_of};
use crate::error::Result;
use crate::run::Run;

/// Saves a disk whose old PVC is still being deleted. Once that is gone, the driver may be destroying the disk already.
pub async fn hold(run: &Run<'_>, step: &Step) -> Result<()> {
    let Binding::Retained { volume, uid, needs_hold: true } = &step.binding else { return Ok(()) };
    let address = Address::built_in(volume);
    let old_pvc = &step.candidate.object.uid;

    let live = requests::read_same(run, &address, uid).await?;
    let holding = |live: &Value| hold::holding(live).filter(|_| volumes::is_bound_to(live, old_pvc));
    if hold::holding(&requests::patch(run, &address, live, holding).await?).is_some() {
        return Err(
            RestoreError::of(step.candidate.id(), format!("{volume} was released before it could be held")).into()
        );
    }
    Ok(())
}

/// Call this only while the PVC does not exist.
pub async fn reserve(run: &Run<'_>, step: &Step) -> Result<()> {
    let Binding::Retained { volume, uid, .. } = &step.binding else { return Ok(()) };
    let pvc = step.candidate.id();
    let address = Address::built_in(volume);

    let live = requests::read_same(run, &address, uid).await?;
    let reserved = requests::patch(run, &address, live, |live| volumes::reserving(live, pvc)).await?;
    if !volumes::is_reserved_for(&reserved, pvc) {
        return Err(RestoreError::of(pvc, format!("another PVC has claimed {volume} during this run")).into());
    }
    Ok(())
}

/// The policy `Delete` destroys the disk of a volume that is not bound, so this waits even if the user asked not to.
pub async fn end_hold(run: &Run<'_>, step: &Step, pvc: &Value) -> Result<()> {
    let Binding::Retained { volume, uid, .. } = &step.binding else { return Ok(()) };
    let id: &ObjectRef = step.candidate.id();
    let address = Address::built_in(volume);
    let pvc_uid = uid_of(pvc);

    for attempt in 0.. {
        let live = requests::read_same(run, &address, uid).await?;
        if live["metadata"]["annotations"][HELD].is_null() {
            return Ok(());
        }
        if *pvc.str("/spec/volumeName") != *volume.name {
            run.warn(Warning::StillHeld { volume: volume.clone(), pvc: id.clone() });
            return Ok(());
        }

        let ending = |live: &Value| volumes::is_bound_to(live, &pvc_uid).then(hold::ending);
        if ending(&live).is_some() {
            requests::patch(run, &address, live, ending).await?;
            continue;
        }
        if Instant::now() >= run.deadline() {
            break;
        }
        run.waiting(id, format!("{volume} is not bound to it yet"));
        sleep(run.api.backoff(attempt)).await;
    }
    Err(run.stuck(format!("{volume} is still held, because it is not bound to {id} yet")))
}
