//! Waits for an accepted deletion to finish, and removes the finalizers that the user named.

use std::time::Duration;

use kube_unwind_plan::k8s::kinds::NAMESPACE;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::k8s::propagation::Propagation;
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::render;
use kube_unwind_plan::snapshot::presence::Proof;
use kube_unwind_plan::teardown::edit::PatchDecision;
use kube_unwind_plan::teardown::plan::{Action, Node};
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::text::{join_truncated, printable};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::outcome::Outcome;
use super::requests::{Look, look, patch_live};
use crate::client::objects::{Address, is_terminating};
use crate::client::watch::Since;
use crate::error::Result;
use crate::event::Event;
use crate::run::Run;

const GRACE_FOR_A_LIVE_CONTROLLER: Duration = Duration::from_secs(30);
/// A controller may run outside the cluster, where we cannot see it.
const GRACE_FOR_AN_UNSEEN_CONTROLLER: Duration = Duration::from_secs(2);

/// `began` is when the run first waited for the object, which may have been in an earlier round.
pub async fn wait(run: &Run<'_>, options: &Options, node: &Node, since: Since, began: Instant) -> Result<Outcome> {
    let Some(address) = run.api.address(&node.object.id).await? else { return Ok(Outcome::Replan) };
    run.waiting(&node.object.id, awaited_party(node));

    let mut absence = std::pin::pin!(until_gone(run, &address, node, since));
    if options.remove_finalizers.is_empty() {
        return absence.await;
    }

    let grace = if node.has_live_controller { GRACE_FOR_A_LIVE_CONTROLLER } else { GRACE_FOR_AN_UNSEEN_CONTROLLER };
    let removal = async {
        sleep_until(began + grace.min(run.timeout / 2)).await;
        remove_finalizers(run, &address, node, &options.remove_finalizers).await
    };
    tokio::select! {
        biased;
        removed = removal => match removed? {
            Outcome::Edited => absence.await,
            other => Ok(other),
        },
        outcome = &mut absence => outcome,
    }
}

fn awaited_party(node: &Node) -> String {
    let object = &node.object;
    if object.needs_finalizing() {
        return format!(
            "finalizer {} has not been removed yet",
            join_truncated(object.controller_finalizers().map(|name| printable(name)), 3)
        );
    }
    let party = match node.action {
        Action::Await(_) => "its controller has not deleted it yet",
        _ if object.is(NAMESPACE) => "the namespace controller has not finished yet",
        _ if node.propagation == Propagation::Foreground => "its children have not been deleted yet",
        _ => "the control plane has not removed it yet",
    };
    party.into()
}

async fn until_gone(run: &Run<'_>, address: &Address, node: &Node, since: Since) -> Result<Outcome> {
    if run.watches.gone(address, &node.object.uid, since).await?.is_ok() {
        return Ok(Outcome::Gone(Proof::Watched));
    }
    // The object cannot be read any more. The next plan finds out whether our permissions or its CRD are gone.
    run.api.expire_catalog();
    Ok(Outcome::Replan)
}

/// The outcome is `Edited` also if there was nothing to remove.
async fn remove_finalizers(run: &Run<'_>, address: &Address, node: &Node, names: &[String]) -> Result<Outcome> {
    let object = &node.object;
    let Look::Present(live) = look(run, address, &object.uid, Depth::Metadata).await? else {
        return Ok(Outcome::Edited);
    };
    let named: Vec<&str> =
        live.texts("/metadata/finalizers").filter(|held| names.iter().any(|name| name == held)).collect();
    if named.is_empty() || !is_terminating(&live) {
        return Ok(Outcome::Edited);
    }

    // This is said first, because once the patch lands, the object and this wait are both over.
    for finalizer in named.iter().map(|name| printable(name).into_owned()) {
        let warning = Warning::FinalizerRemoved { object: object.id.clone(), finalizer: finalizer.clone() };
        let message = render::warning::warning(&warning, &run.cluster.wording);
        run.api.create_event(address, &object.uid, "Warning", "FinalizerRemoved", &message).await;
        run.warn(warning);
        run.emit(Event::FinalizerRemoved { object: object.id.clone(), uid: object.uid.to_string(), finalizer });
    }

    let without_them = |live: &Value| {
        let rest: Vec<&str> = live.texts("/metadata/finalizers").filter(|held| !named.contains(held)).collect();
        PatchDecision::Send(json!({"metadata": {"finalizers": rest}}))
    };
    patch_live(run, address, &object.uid, without_them).await
}
