//! Runs one phase of a Helm release's delete hooks.

use kube_unwind_plan::k8s::identity::Uid;
use kube_unwind_plan::k8s::kinds::{CRD, IRREPLACEABLE, JOB, NAMESPACE, POD};
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::k8s::readiness::Readiness;
use kube_unwind_plan::model::inventory::{Hook, HookRun};
use kube_unwind_plan::model::policy::Propagation;
use kube_unwind_plan::model::target::Source;
use tokio::time::Instant;

use super::act::{Acted, Objection, request_deletion};
use crate::client::objects::{Address, Applying, Found, uid_of};
use crate::client::redacted;
use crate::client::watch::Since;
use crate::error::Result;
use crate::public::event::Event;
use crate::run::Run;

type Outcome<T> = Result<Result<T, String>>;

pub async fn run(run: &Run<'_>, phase: &HookRun, source: &Source) -> Result<Acted> {
    let (mut made, mut failure) = (Vec::new(), None);
    for hook in &phase.hooks {
        let outcome = match start(run, hook).await? {
            Ok((address, uid, since)) => {
                let outcome = finish(run, &address, &uid, since).await?;
                made.push((
                    address,
                    uid,
                    if outcome.is_ok() { hook.delete_on_success } else { hook.delete_on_failure },
                ));
                outcome
            }
            Err(why) => Err(why),
        };
        if let Err(why) = outcome {
            failure = Some(format!(
                "the {} hook {} of {source} failed: {why}; mend it, or skip the hooks with --no-hooks",
                phase.phase.word(),
                hook.id
            ));
            break;
        }
        run.emit(Event::HookRan { object: hook.id.clone() });
    }
    // Last first, and only after all have run, so that a hook's ServiceAccount outlives its Job.
    for (address, uid, is_deleted) in made.iter().rev() {
        if *is_deleted && !address.id.is(CRD) && !address.id.is(NAMESPACE) {
            remove(run, address, uid).await?.ok();
        }
    }
    Ok(match failure {
        Some(why) => Acted::Objected(Objection::Final(why)),
        None => Acted::HooksRan(
            (phase.record.clone(), phase.phase),
            made.into_iter().map(|(address, uid, _)| (address.id, uid)).collect(),
        ),
    })
}

async fn start(run: &Run<'_>, hook: &Hook) -> Outcome<(Address, Uid, Since)> {
    let catalog = run.api.known_catalog().await?;
    let Some(resource) = catalog.get(&hook.id.kind) else { return Ok(Err("the server no longer has its kind".into())) };
    let address = Address::at(resource, hook.manifest.version(), &hook.id);
    if let Found::Present(earlier) = run.api.get(&address, Depth::Metadata).await? {
        if earlier["metadata"]["annotations"]["helm.sh/hook"].is_null() {
            return Ok(Err("an object of its name exists and is not a hook".into()));
        }
        let holds_data = IRREPLACEABLE.contains(&hook.id.kind.parts());
        if !holds_data && let Err(why) = remove(run, &address, &uid_of(&earlier)).await? {
            return Ok(Err(why));
        }
    }
    let (mut body, sent) = (hook.manifest.body(), Instant::now());
    body["metadata"]["namespace"] = hook.id.namespace.as_deref().into();
    let reply = run.api.apply(&address, &body, "helm", Applying { force: true, dry_run: false }).await?;
    if !reply.is_success() {
        return Ok(Err(redacted(&reply, &body)));
    }
    Ok(Ok((address, uid_of(&reply.json()), Since::written(&reply.json(), sent))))
}

async fn finish(run: &Run<'_>, address: &Address, uid: &Uid, since: Since) -> Outcome<()> {
    if !address.id.is(JOB) && !address.id.is(POD) {
        return Ok(Ok(()));
    }
    run.waiting(&address.id, "the hook to complete");
    let ended = run.watches.until(address, Depth::Full, since, |seen| match seen.filter(|seen| seen.uid == *uid) {
        Some(seen) if seen.has_completed => Some(Ok(())),
        Some(seen) => {
            if let Readiness::Failed(why) = &seen.readiness {
                Some(Err(why.clone()))
            } else {
                None
            }
        }
        // A Job with a time to live can go before we see it complete. Helm 3 also counts that as success.
        None => Some(Ok(())),
    });
    Ok(ended.await?.unwrap_or_else(|reply| Err(reply.message())))
}

async fn remove(run: &Run<'_>, address: &Address, uid: &Uid) -> Outcome<()> {
    Ok(match request_deletion(run, address, uid, None, Propagation::Background).await? {
        Some(Acted::Accepted(since)) => run.watches.gone(address, uid, since).await?.map_err(|reply| reply.message()),
        Some(Acted::Objected(objection)) => Err(objection.message().to_owned()),
        _ => Ok(()),
    })
}
