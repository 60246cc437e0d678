//! Lets all holders of an external resource write the connection Secret that they share.

use kube_unwind_plan::external::SharedSecret;
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::teardown::edit::conditional;

use crate::client::objects::Found;
use crate::delete::CONFLICTS_TOLERATED;
use crate::error::Result;
use crate::run::Run;

/// A rejection is only a warning, because the external resource is safe either way.
pub async fn share(run: &Run<'_>, rules: &Rules, holder: &Object) -> Result<()> {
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

        let reply = run.api.merge(&address, &conditional(patch, &live)).await?;
        if reply.is_success() || reply.proves_absence() {
            return Ok(None);
        }
        if !reply.status.is_conflict() {
            return Ok(Some(reply.message()));
        }
    }
    Ok(Some("it keeps changing".to_owned()))
}
