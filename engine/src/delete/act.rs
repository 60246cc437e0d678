//! The requests for one node of a plan.

use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::k8s::kinds::{API_SERVICE, CONTROL_PLANE_CHILDREN, CRD, NAMESPACE, POD};
use kube_unwind_plan::k8s::object::{Depth, LiveObject, Object};
use kube_unwind_plan::model::inventory::HookPhase;
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::model::policy::Propagation;
use kube_unwind_plan::teardown::edit::{self, Change, Edit, conditional};
use kube_unwind_plan::teardown::plan::{Action, Node, Origin, Plan};
use kube_unwind_plan::util::json::{Lookup, satisfies};
use serde_json::Value;
use tokio::time::Instant;

use super::{external, hooks};
use crate::client::Reply;
use crate::client::objects::{Address, Found, is_terminating, uid_of};
use crate::client::watch::Since;
use crate::error::Result;
use crate::run::Run;

/// After this many conflicts in a row, the object is left to the next plan.
pub const CONFLICTS_TOLERATED: usize = 8;

pub enum Acted {
    Gone,
    Accepted(Since),
    Edited,
    /// With the objects that the hooks made.
    HooksRan((Uid, HookPhase), Vec<(ObjectRef, Uid)>),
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

pub fn objection(run: &Run, reply: &Reply) -> Acted {
    match reply.status {
        status if status.is_not_found() => {
            run.api.expire_catalog();
            Acted::Replan
        }
        status if status.is_server_error() => Acted::Objected(Objection::Passing(reply.message())),
        _ => Acted::Objected(Objection::Denied(reply.message())),
    }
}

pub async fn perform(run: &Run<'_>, plan: &Plan, options: &Options, node: &Node) -> Result<Acted> {
    if let Action::Hooks(hooks) = &node.action {
        return hooks::run(run, hooks, &node.source).await;
    }
    let Some(address) = run.api.address(&node.object.id).await? else { return Ok(Acted::Replan) };
    if let Some(hindered) = detach(run, &node.orphans, &node.object.uid).await? {
        return Ok(hindered);
    }
    let acted = match (&node.action, &node.backend) {
        (Action::Edit(edits), _) => return amend(run, &address, &node.object.uid, edits).await,
        (_, Some(key)) => external::leave(run, plan, options, node, &address, key).await?,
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
    // The version guards against an adoption, a new holder or owner, or a keep marker since the plan.
    let is_plumbing = matches!(node.origin, Origin::Descendant | Origin::Companion)
        && CONTROL_PLANE_CHILDREN.contains(&planned.id.kind.parts());
    let mut version = (!is_plumbing).then(|| planned.version.to_string());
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
            .is_ok_and(|live| edit::has_same_ownership(planned, &live))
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
    Ok(match reply.status {
        status if status.is_success() && !is_terminating(&object) => Some(Acted::Gone),
        status if status.is_success() && is_held => Some(Acted::Accepted(Since::written(&object, sent))),
        // With no grace period, it is returned as terminating although it is gone, and no watch would say so.
        status if status.is_success() && address.id.is(POD) => Some(Acted::Gone),
        status if status.is_success() => Some(
            look(run, address, uid, Depth::Metadata)
                .await?
                .map_or_else(|acted| acted, |_| Acted::Accepted(Since { version: None, at: sent })),
        ),
        status if status.is_conflict() => None,
        _ if reply.proves_absence() => Some(Acted::Gone),
        _ => Some(objection(run, &reply)),
    })
}

pub async fn look(run: &Run<'_>, address: &Address, uid: &Uid, depth: Depth) -> Result<Result<Value, Acted>> {
    Ok(match run.api.get(address, depth).await? {
        Found::Present(live) if uid_of(&live) == *uid => Ok(live),
        Found::Present(_) | Found::Absent => Err(Acted::Gone),
        Found::Unknown(reply) => Err(objection(run, &reply)),
    })
}

/// Reads, decides and patches, until the patch meets the version that it was made from.
pub async fn change(run: &Run<'_>, address: &Address, uid: &Uid, decide: impl Fn(&Value) -> Change) -> Result<Acted> {
    for _ in 0..CONFLICTS_TOLERATED {
        let patch = match look(run, address, uid, Depth::Full).await?.map(|live| decide(&live)) {
            Ok(Change::Patch(patch)) => patch,
            Ok(Change::Nothing) => return Ok(Acted::Edited),
            Ok(Change::Replan) => break,
            Err(acted) => return Ok(acted),
        };
        match run.api.merge(address, &patch).await? {
            reply if reply.is_success() => return Ok(Acted::Edited),
            reply if reply.status.is_conflict() || reply.proves_absence() => {}
            reply => return Ok(objection(run, &reply)),
        }
    }
    Ok(Acted::Replan)
}

pub async fn amend(run: &Run<'_>, address: &Address, uid: &Uid, edits: &[Edit]) -> Result<Acted> {
    change(run, address, uid, |live| edit::change(edits, live)).await
}

/// Takes an owner off its children, and returns what hindered that.
pub async fn detach(run: &Run<'_>, children: &[LiveObject], owner: &Uid) -> Result<Option<Acted>> {
    for child in children {
        let Some(address) = run.api.address(&child.id).await? else { continue };
        let edit = Edit::Detach { owners: vec![owner.clone()], anchor: None };
        if let hindered @ (Acted::Replan | Acted::Objected(_)) = amend(run, &address, &child.uid, &[edit]).await? {
            return Ok(Some(hindered));
        }
    }
    Ok(None)
}
