//! The requests for one node of a plan.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::{Either, select};
use kube_unwind_plan::backend::{self, BackendKey, Departure};
use kube_unwind_plan::edit::{self, Change, Edit, conditional};
use kube_unwind_plan::identity::{ObjectRef, Uid};
use kube_unwind_plan::inventory::Phase;
use kube_unwind_plan::json::{Lookup, satisfies};
use kube_unwind_plan::kinds::{API_SERVICE, CRD, NAMESPACE, POD};
use kube_unwind_plan::object::{Depth, Object};
use kube_unwind_plan::options::Options;
use kube_unwind_plan::plan::{Action, Node, Origin, Pause, Plan};
use kube_unwind_plan::policy::Propagation;
use kube_unwind_plan::text::{clean, some};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::hooks;
use crate::api::Reply;
use crate::api::objects::{Address, Found, is_terminating, uid_of};
use crate::api::watch::Since;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::lock::Locks;
use crate::run::Run;

/// After this many conflicts in a row, the object is left to the next plan.
const CONFLICTS_TOLERATED: usize = 8;
const GRACE_FOR_A_LIVE_CONTROLLER: Duration = Duration::from_secs(30);
/// A controller may run outside the cluster, where we cannot see it.
const GRACE_FOR_AN_UNSEEN_CONTROLLER: Duration = Duration::from_secs(2);

pub enum Acted {
    Gone,
    Accepted(Since),
    Edited,
    /// With the objects that the hooks made.
    HooksRan((Uid, Phase), Vec<(ObjectRef, Uid)>),
    /// What the plan assumed no longer holds.
    Replan,
    Objected(Objection),
}

pub enum Objection {
    /// It may pass, as when a webhook comes back.
    Passing(String),
    Denied(String),
    /// Trying again in this run could do harm.
    Final(String),
}

impl Objection {
    pub fn message(&self) -> &str {
        let (Self::Passing(why) | Self::Denied(why) | Self::Final(why)) = self;
        why
    }
}

fn objection(run: &Run, reply: &Reply) -> Acted {
    match reply.code {
        404 => {
            run.api.expire_catalog();
            Acted::Replan
        }
        400..429 => Acted::Objected(Objection::Denied(reply.message())),
        _ => Acted::Objected(Objection::Passing(reply.message())),
    }
}

pub async fn perform(run: &Run<'_>, plan: &Plan, options: &Options, node: &Node) -> Result<Acted> {
    if let Action::Hooks(hooks) = &node.action {
        return hooks::run(run, hooks, &node.source).await;
    }
    let Some(address) = run.api.address(&node.object.id).await? else { return Ok(Acted::Replan) };
    let acted = match (&node.action, &node.backend) {
        (Action::Edit(edits), _) => return amend(run, &address, &node.object.uid, edits).await,
        (_, Some(key)) => leave_backend(run, plan, options, node, &address, key).await?,
        _ => delete(run, &address, node).await?,
    };
    let (Acted::Accepted(_), Some(resume)) = (&acted, &node.resume) else { return Ok(acted) };
    let resumed = change(run, &address, &node.object.uid, |live| {
        if satisfies(live, resume) { Change::Nothing } else { Change::Patch(conditional(resume.clone(), live)) }
    });
    Ok(match resumed.await? {
        Acted::Edited => acted,
        other => other,
    })
}

async fn delete(run: &Run<'_>, address: &Address, node: &Node) -> Result<Acted> {
    let planned = &*node.object;
    // The version guards against an adoption, a new holder or a keep marker since the plan.
    let mut version =
        (!matches!(node.origin, Origin::Descendant | Origin::Companion)).then(|| planned.version.to_string());
    for _ in 0..CONFLICTS_TOLERATED {
        if let Some(acted) = request_deletion(run, address, &planned.uid, version.as_deref(), node.propagation).await? {
            return Ok(acted);
        }
        let asked = Instant::now();
        let live = match look(run, address, &planned.uid, Depth::Metadata).await? {
            Ok(live) if is_terminating(&live) => return Ok(Acted::Accepted(Since { version: None, at: asked })),
            Ok(live) => live,
            Err(acted) => return Ok(acted),
        };
        if !Object::parse(&planned.id.kind, &live.to_string(), Depth::Metadata)
            .is_ok_and(|live| edit::same_standing(planned, &live))
        {
            break;
        }
        version = Some(live.str("/metadata/resourceVersion").to_owned());
    }
    Ok(Acted::Replan)
}

/// Nothing means that a precondition failed.
pub async fn request_deletion(
    run: &Run<'_>,
    address: &Address,
    uid: &Uid,
    version: Option<&str>,
    propagation: Propagation,
) -> Result<Option<Acted>> {
    let sent = Instant::now();
    let reply = run.api.delete(address, uid, version, propagation).await?;
    if address.id.is(CRD) || address.id.is(API_SERVICE) {
        run.api.expire_catalog();
    }
    let object = reply.json();
    let is_held = !object.items("/metadata/finalizers").is_empty()
        || address.id.is(NAMESPACE)
        || object.number("/metadata/deletionGracePeriodSeconds") > Some(0);
    Ok(match reply.code {
        200..300 if !is_terminating(&object) => Some(Acted::Gone),
        200..300 if is_held => Some(Acted::Accepted(Since::written(&object, sent))),
        // With no grace period, it is returned as terminating although it is gone, and no watch would say so.
        200..300 if address.id.is(POD) => Some(Acted::Gone),
        200..300 => Some(
            look(run, address, uid, Depth::Metadata)
                .await?
                .map_or_else(|acted| acted, |_| Acted::Accepted(Since { version: None, at: sent })),
        ),
        409 => None,
        _ if reply.proves_absence() => Some(Acted::Gone),
        _ => Some(objection(run, &reply)),
    })
}

async fn look(run: &Run<'_>, address: &Address, uid: &Uid, depth: Depth) -> Result<Result<Value, Acted>> {
    Ok(match run.api.get(address, depth).await? {
        Found::Present(live) if uid_of(&live) == *uid => Ok(live),
        Found::Present(_) | Found::Absent => Err(Acted::Gone),
        Found::Unknown(reply) => Err(objection(run, &reply)),
    })
}

/// Reads, decides and patches, until the patch meets the version that it was made from.
async fn change(run: &Run<'_>, address: &Address, uid: &Uid, decide: impl Fn(&Value) -> Change) -> Result<Acted> {
    for _ in 0..CONFLICTS_TOLERATED {
        let patch = match look(run, address, uid, Depth::Full).await?.map(|live| decide(&live)) {
            Ok(Change::Patch(patch)) => patch,
            Ok(Change::Nothing) => return Ok(Acted::Edited),
            Ok(Change::Replan) => break,
            Err(acted) => return Ok(acted),
        };
        match run.api.merge(address, &patch).await? {
            reply if reply.is_success() => return Ok(Acted::Edited),
            reply if reply.code == 409 || reply.proves_absence() => {}
            reply => return Ok(objection(run, &reply)),
        }
    }
    Ok(Acted::Replan)
}

pub async fn amend(run: &Run<'_>, address: &Address, uid: &Uid, edits: &[Edit]) -> Result<Acted> {
    change(run, address, uid, |live| edit::change(edits, live)).await
}

/// Under the backend's lock, each leaver sees the ones before it as terminating, so exactly one is the last.
async fn leave_backend(
    run: &Run<'_>,
    plan: &Plan,
    options: &Options,
    node: &Node,
    address: &Address,
    key: &BackendKey,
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
        let decided = run.api.observe(|view| backend::depart(view, options, &node.object, going)).await?;
        let Some((live, Departure::After(patch))) = decided.filter(|(live, _)| edit::same_standing(&node.object, live))
        else {
            break;
        };
        let mut version = live.version.to_string();
        if let Some(patch) = patch {
            let reply = run.api.merge(address, &conditional(patch.clone(), live.body())).await?;
            match reply.code {
                409 => continue,
                200 if satisfies(&reply.json(), &patch) => {
                    version = reply.json().str("/metadata/resourceVersion").to_owned()
                }
                200 => {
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

pub async fn await_absence(
    run: &Run<'_>,
    options: &Options,
    node: &Node,
    since: Since,
    began: Instant,
) -> Result<Acted> {
    let object = &*node.object;
    let Some(address) = run.api.address(&object.id).await? else { return Ok(Acted::Replan) };
    let finalizers = some(object.controller_finalizers().map(|name| clean(name)), 3);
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
    for finalizer in named.iter().map(|name| clean(name).into_owned()) {
        let message = format!(
            "removing the finalizer {finalizer} from {}, as asked; what it would have cleaned up may have leaked",
            object.id
        );
        run.api.leave_event(address, &object.uid, "Warning", "FinalizerRemoved", &message).await;
        run.warn(message);
        run.emit(Event::FinalizerRemoved { object: object.id.clone(), finalizer });
    }
    let without = |live: &Value| {
        let rest: Vec<_> = live.texts("/metadata/finalizers").filter(|held| !named.contains(held)).collect();
        Change::Patch(conditional(json!({"metadata": {"finalizers": rest}}), live))
    };
    Ok(Some(change(run, address, &object.uid, without).await?).filter(|acted| !matches!(acted, Acted::Edited)))
}

/// Suspends an installer, or for one that cannot be suspended, deletes it and orphans what it made.
pub async fn stop(run: &Run<'_>, pause: &Pause) -> Result<()> {
    let (id, uid) = (&pause.object.id, &pause.object.uid);
    let Some(address) = run.api.address(id).await? else { return Ok(()) };
    let acted = match &pause.patch {
        Some(patch) => {
            let decide = |live: &Value| {
                // A suspended object that is terminating is dropped with no clean-up, or hangs.
                if is_terminating(live) { Change::Nothing } else { Change::Patch(conditional(patch.clone(), live)) }
            };
            Some(change(run, &address, uid, decide).await?)
        }
        None => {
            for child in &pause.orphans {
                let Some(address) = run.api.address(&child.id).await? else { continue };
                amend(run, &address, &child.uid, &[Edit::Detach(vec![uid.clone()])]).await?;
            }
            request_deletion(run, &address, uid, None, Propagation::Orphan).await?
        }
    };
    match acted {
        Some(Acted::Objected(objection)) => Err(Error::Failed(format!("cannot stop {id}: {}", objection.message()))),
        Some(Acted::Accepted(since)) => {
            run.waiting(id, "the garbage collector to release what it made");
            let gone = timeout_at(run.deadline(), run.watches.gone(&address, uid, since)).await;
            gone.map_err(|_| run.stuck(format!("{id} is still terminating")))?.map(drop)
        }
        _ => Ok(()),
    }
}
