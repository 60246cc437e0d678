//! Deletes one holder of a backend, so that only the last holder destroys it.

use std::collections::HashSet;

use kube_unwind_plan::external::{self, ExternalKey, HolderDeletion};
use kube_unwind_plan::k8s::identity::Uid;
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::model::policy::Propagation;
use kube_unwind_plan::teardown::edit::{self, conditional};
use kube_unwind_plan::teardown::plan::{Node, Plan};
use kube_unwind_plan::util::json::{Lookup, satisfies};

use super::act::{Acted, CONFLICTS_TOLERATED, Objection, objection, request_deletion};
use crate::client::Status;
use crate::client::objects::Address;
use crate::error::Result;
use crate::run::Run;
use crate::state::lease::Locks;

/// Under the backend's lock, each leaver sees the ones before it as terminating, so exactly one is the last.
pub async fn leave(
    run: &Run<'_>,
    plan: &Plan,
    options: &Options,
    node: &Node,
    address: &Address,
    key: &ExternalKey,
) -> Result<Acted> {
    let siblings = plan.nodes.iter().filter(|other| other.backend.as_ref() == Some(key));
    let going: HashSet<_> = siblings.map(|other| other.object.uid.clone()).collect();
    let locks = Locks::new(run.api);
    locks.take(run, &[key.lock()].into()).await?;
    let acted = locks.guarding(depart(run, options, node, address, &going)).await;
    locks.release().await;
    acted
}

async fn depart(
    run: &Run<'_>,
    options: &Options,
    node: &Node,
    address: &Address,
    going: &HashSet<Uid>,
) -> Result<Acted> {
    for _ in 0..CONFLICTS_TOLERATED {
        let decided = run.api.observe(|view| external::depart(view, options, &node.object, going)).await?;
        let Some((live, HolderDeletion::After(patch))) =
            decided.filter(|(live, _)| edit::has_same_ownership(&node.object, live))
        else {
            break;
        };
        let mut version = live.version.to_string();
        if let Some(patch) = patch {
            let reply = run.api.merge(address, &conditional(patch.clone(), live.body())).await?;
            match reply.status {
                status if status.is_conflict() => continue,
                Status::Success if satisfies(&reply.json(), &patch) => {
                    version = reply.json().str("/metadata/resourceVersion").to_owned()
                }
                Status::Success => {
                    let why =
                        format!("{} did not keep the patch that protects its backend, so it was not deleted", live.id);
                    return Ok(Acted::Objected(Objection::Final(why)));
                }
                _ => return Ok(objection(run, &reply)),
            }
        }
        // Any finalizer, the garbage collector's included, would show the deletion to a controller that must not see it.
        let propagation = if live.finalizers.is_empty() || options.remove_finalizers.is_empty() {
            node.propagation
        } else {
            Propagation::Background
        };
        if let Some(acted) = request_deletion(run, address, &live.uid, Some(&version), propagation).await? {
            return Ok(acted);
        }
    }
    Ok(Acted::Replan)
}
