//! Deletes one holder of an external resource, so that only the last holder destroys it.

use std::collections::{BTreeSet, HashSet};

use kube_unwind_plan::approval::Permit;
use kube_unwind_plan::external::{self, Decision, HolderDeletion, SharedSecret};
use kube_unwind_plan::k8s::identity::Uid;
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::k8s::propagation::Propagation;
use kube_unwind_plan::model::external::ExternalKey;
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::teardown::edit;
use kube_unwind_plan::teardown::plan::{Node, Plan};
use kube_unwind_plan::util::json::satisfies;

use super::outcome::Outcome;
use super::requests::{CONFLICTS_TOLERATED, Deletion, request_deletion};
use crate::client::objects::{Address, Found, Patched, uid_of, version_of};
use crate::error::Result;
use crate::run::Run;
use crate::state::lease::Locks;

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
            share_secret(run, &options.rules, &live).await?;
        }

        let version = match deletion {
            HolderDeletion::Unsafe(_) => break,
            HolderDeletion::Plain => live.version.to_string(),
            HolderDeletion::AfterPatch(patch) => {
                match run.api.patch(address, &live.uid, &live.version, &patch).await? {
                    Patched::Stored(stored) if satisfies(&stored, &patch) => version_of(&stored).to_owned(),
                    Patched::Stored(_) => {
                        let problem =
                            "did not keep the patch that protects its external resource, so it was not deleted";
                        return Ok(Outcome::failed_for_good(format!("{} {problem}", live.id)));
                    }
                    Patched::Outdated => continue,
                    Patched::Rejected(reply) => return Ok(Outcome::of_rejection(run, &reply)),
                }
            }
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

/// Lets all holders of an external resource write the connection Secret that they share. A rejection is only a warning,
/// because the external resource is safe either way.
pub async fn share_secret(run: &Run<'_>, rules: &Rules, holder: &Object) -> Result<()> {
    if !SharedSecret::is_possible(rules, holder) {
        return Ok(());
    }
    let Some(secret) = run.api.observe(|view| Ok(SharedSecret::of(view, rules, holder))).await? else {
        return Ok(());
    };

    if let Some(cause) = remove_owner_labels(run, &secret).await? {
        run.warn(Warning::ConnectionSecretReserved { secret: secret.id, cause });
    }
    Ok(())
}

/// Returns the reason if that could not be done.
async fn remove_owner_labels(run: &Run<'_>, secret: &SharedSecret) -> Result<Option<String>> {
    let Some(address) = run.api.address(&secret.id).await? else { return Ok(None) };

    for _ in 0..CONFLICTS_TOLERATED {
        let live = match run.api.get(&address, Depth::Metadata).await? {
            Found::Present(live) => live,
            Found::Absent => return Ok(None),
            Found::Unknown(reply) => return Ok(Some(reply.message())),
        };
        let Some(patch) = secret.opening_patch(&live) else { return Ok(None) };

        match run.api.patch(&address, &uid_of(&live), version_of(&live), &patch).await? {
            Patched::Stored(_) => return Ok(None),
            Patched::Outdated => {}
            Patched::Rejected(reply) => return Ok(Some(reply.message())),
        }
    }
    Ok(Some("it keeps changing".to_owned()))
}
