//! Deletes one holder of an external resource, so that only the last holder destroys it.

use std::collections::{BTreeSet, HashSet};

use kube_unwind_plan::approval::Permit;
use kube_unwind_plan::external::{self, Decision, HolderDeletion};
use kube_unwind_plan::k8s::identity::Uid;
use kube_unwind_plan::k8s::object::Object;
use kube_unwind_plan::k8s::propagation::Propagation;
use kube_unwind_plan::model::external::ExternalKey;
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::teardown::edit::{self, conditional};
use kube_unwind_plan::teardown::plan::{Node, Plan};
use kube_unwind_plan::util::json::{Lookup, satisfies};
use serde_json::{Value, json};

use super::outcome::Outcome;
use super::requests::{CONFLICTS_TOLERATED, Deletion, request_deletion};
use crate::client::objects::Address;
use crate::connection_secret;
use crate::error::Result;
use crate::run::Run;
use crate::state::lease::Locks;

/// What came of the patch that protects an external resource, or that undoes such a patch.
enum Patched {
    AtVersion(String),
    Conflict,
    Failed(Outcome),
}

/// Under the resource's lock, each holder sees those deleted before it as terminating, so exactly one is the last.
pub async fn delete_holder(
    run: &Run<'_>,
    plan: &Plan,
    options: &Options,
    node: &Node,
    address: &Address,
    permit: &Permit,
    key: &ExternalKey,
) -> Result<Outcome> {
    let holders_in_plan = plan.nodes.iter().filter(|other| other.external.as_ref() == Some(key));
    let deleted: HashSet<Uid> = holders_in_plan.map(|other| other.object.uid.clone()).collect();

    let locks = Locks::new(run.api);
    locks.take(run, &BTreeSet::from([key.lock()])).await?;
    let outcome = locks.guarding(decide_and_delete(run, options, node, address, permit, &deleted)).await;
    locks.release().await;
    outcome
}

async fn decide_and_delete(
    run: &Run<'_>,
    options: &Options,
    node: &Node,
    address: &Address,
    permit: &Permit,
    deleted: &HashSet<Uid>,
) -> Result<Outcome> {
    for _ in 0..CONFLICTS_TOLERATED {
        let decision = run.api.observe(|view| external::decide_again(view, options, &node.object, deleted)).await?;
        let Some(Decision { live, deletion, is_last }) = decision else { break };
        // The approved plan keeps the resource. If the other holders have left since, destroying it needs approval.
        if !edit::has_same_ownership(&node.object, &live) || (is_last && node.keeps_external_resource()) {
            break;
        }

        // This comes first, because the patch removes the holder's reference to the Secret.
        if matches!(deletion, HolderDeletion::AfterPatch(_)) {
            connection_secret::share(run, &options.rules, &live).await?;
        }

        let version = match deletion {
            HolderDeletion::Unsafe(_) => break,
            HolderDeletion::Plain => live.version.to_string(),
            HolderDeletion::AfterPatch(patch) => match send_patch(run, address, &live, &patch).await? {
                Patched::AtVersion(version) => version,
                Patched::Conflict => continue,
                Patched::Failed(outcome) => return Ok(outcome),
            },
        };

        // Any finalizer, the garbage collector's included, would show the deletion to a controller that must not see it.
        let bypasses_controller = !live.finalizers.is_empty() && !options.remove_finalizers.is_empty();
        let propagation = if bypasses_controller { Propagation::Background } else { node.propagation };
        if let Deletion::Answered(outcome) = request_deletion(run, address, permit, Some(&version), propagation).await?
        {
            return Ok(outcome);
        }
    }
    Ok(Outcome::Replan)
}

async fn send_patch(run: &Run<'_>, address: &Address, live: &Object, patch: &Value) -> Result<Patched> {
    let as_read = json!({"metadata": {"uid": live.uid, "resourceVersion": live.version}});
    let reply = run.api.merge(address, &conditional(patch.clone(), &as_read)).await?;
    if reply.status.is_conflict() {
        return Ok(Patched::Conflict);
    }
    if !reply.is_success() {
        return Ok(Patched::Failed(Outcome::of_rejection(run, &reply)));
    }

    // A schema or a mutating webhook can drop a field without any error.
    let patched = reply.json();
    if !satisfies(&patched, patch) {
        let message =
            format!("{} did not keep the patch that protects its external resource, so it was not deleted", live.id);
        return Ok(Patched::Failed(Outcome::failed_for_good(message)));
    }
    Ok(Patched::AtVersion(patched.str("/metadata/resourceVersion").to_owned()))
}
