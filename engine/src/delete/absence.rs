//! Waits for an accepted deletion to finish, and removes the finalizers that the user named.

use std::time::Duration;

use futures::future::{Either, select};
use kube_unwind_plan::k8s::kinds::NAMESPACE;
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::model::policy::Propagation;
use kube_unwind_plan::teardown::edit::{Change, conditional};
use kube_unwind_plan::teardown::plan::{Action, Node};
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::text::{join_truncated, printable};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::act::{Acted, change, look};
use crate::client::objects::{Address, is_terminating};
use crate::client::watch::Since;
use crate::error::Result;
use crate::public::event::Event;
use crate::run::Run;

const GRACE_FOR_A_LIVE_CONTROLLER: Duration = Duration::from_secs(30);
/// A controller may run outside the cluster, where we cannot see it.
const GRACE_FOR_AN_UNSEEN_CONTROLLER: Duration = Duration::from_secs(2);

pub async fn wait(run: &Run<'_>, options: &Options, node: &Node, since: Since, began: Instant) -> Result<Acted> {
    let object = &*node.object;
    let Some(address) = run.api.address(&object.id).await? else { return Ok(Acted::Replan) };
    let finalizers = join_truncated(object.controller_finalizers().map(|name| printable(name)), 3);
    run.waiting(
        &object.id,
        match &node.action {
            _ if !finalizers.is_empty() => format!("finalizer {finalizers}"),
            Action::Await(_) => "its controller to delete it".into(),
            _ if object.is(NAMESPACE) => "the namespace controller".into(),
            _ if node.propagation == Propagation::Foreground => "its children".into(),
            _ => "the control plane".into(),
        },
    );
    let absence = async {
        Ok(match run.watches.gone(&address, &object.uid, since).await? {
            Ok(()) => Acted::Gone,
            // The next plan finds out whether our rights or its CRD have gone.
            Err(_) => {
                run.api.expire_catalog();
                Acted::Replan
            }
        })
    };
    let force = async {
        if !options.remove_finalizers.is_empty() {
            let grace =
                if node.controller_lives { GRACE_FOR_A_LIVE_CONTROLLER } else { GRACE_FOR_AN_UNSEEN_CONTROLLER };
            sleep_until(began + grace.min(run.timeout / 2)).await;
        }
        remove_finalizers(run, &address, object, &options.remove_finalizers).await
    };
    let (absence, force) = (std::pin::pin!(absence), std::pin::pin!(force));
    match select(force, absence).await {
        Either::Left((Ok(None), absence)) => absence.await,
        Either::Left((Ok(Some(objection)), _)) => Ok(objection),
        Either::Left((Err(error), _)) => Err(error),
        Either::Right((acted, _)) => acted,
    }
}

async fn remove_finalizers(
    run: &Run<'_>,
    address: &Address,
    object: &Object,
    names: &[String],
) -> Result<Option<Acted>> {
    if names.is_empty() {
        return Ok(None);
    }
    let Ok(live) = look(run, address, &object.uid, Depth::Metadata).await? else { return Ok(None) };
    let named: Vec<_> = live
        .texts("/metadata/finalizers")
        .filter(|held| is_terminating(&live) && names.iter().any(|name| name == held))
        .collect();
    if named.is_empty() {
        return Ok(None);
    }
    // Said first: once the patch lands, the object and this wait are both over.
    for finalizer in named.iter().map(|name| printable(name).into_owned()) {
        let message = format!(
            "removing the finalizer {finalizer} from {}, as asked; what it would have cleaned up may have leaked",
            object.id
        );
        run.api.create_event(address, &object.uid, "Warning", "FinalizerRemoved", &message).await;
        run.warn(message);
        run.emit(Event::FinalizerRemoved { object: object.id.clone(), finalizer });
    }
    let without = |live: &Value| {
        let rest: Vec<_> = live.texts("/metadata/finalizers").filter(|held| !named.contains(held)).collect();
        Change::Patch(conditional(json!({"metadata": {"finalizers": rest}}), live))
    };
    Ok(Some(change(run, address, &object.uid, without).await?).filter(|acted| !matches!(acted, Acted::Edited)))
}
