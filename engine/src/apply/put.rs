//! Applies one object, and makes sure that the result is not an object that is about to be deleted.

use kube_unwind_plan::apply::{Latecomer, Ownership, Write, taking_over_fields};
use kube_unwind_plan::external;
use kube_unwind_plan::k8s::identity::Uid;
use kube_unwind_plan::k8s::kinds::JOB;
use kube_unwind_plan::k8s::object::{Depth, LiveObject, Object};
use kube_unwind_plan::k8s::readiness::{self, Readiness};
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::teardown::edit::Edit;
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;
use tokio::time::Instant;

use super::ApplyError;
use super::patience::Patience;
use super::request::Apply;
use super::wait::{self, Stored};
use crate::client::objects::{Address, Applying, Found, Patched, is_terminating, uid_of, version_of};
use crate::client::watch::Since;
use crate::client::{Reply, Status, redacted};
use crate::delete::amend;
use crate::error::Result;
use crate::event::Change;
use crate::run::Run;
use crate::state::lease::Locks;

/// No object has this version. An apply with it still creates the object, but gets a conflict if the name is taken.
pub const ONLY_IF_ABSENT: &str = "1";

pub struct Written<'w> {
    pub write: &'w Write,
    pub uid: Uid,
    pub change: Change,
    pub readiness: Readiness,
    /// A custom resource with only its status.
    pub status: Value,
    pub since: Since,
}

impl Written<'_> {
    pub fn into_stored(self, release: &ReleaseId) -> Stored {
        let item = &self.write.item;
        let is_job = item.id.is(JOB);
        Stored {
            address: address_of(self.write),
            crd_name: item.resource.crd_name(),
            uid: self.uid,
            readiness: self.readiness,
            status: self.status,
            since: self.since,
            timeout: item.policy.timeout,
            is_deleted_when_finished: is_job && !item.body().at("/spec/ttlSecondsAfterFinished").is_null(),
            is_replaceable: item.policy.keep_marker().is_none() && !item.policy.is_shared(),
            holder: if item.id.kind.is_custom() { self.write.as_applied(release).map(Box::new) } else { None },
        }
    }
}

pub fn address_of(write: &Write) -> Address {
    Address::at(&write.item.resource, write.item.manifest.version(), write.id())
}

/// Whether the write overrules other field managers.
pub fn must_force(request: &Apply, write: &Write) -> bool {
    request.force_conflicts || matches!(write.ownership, Ownership::Adopting(..))
}

/// An object that joins a shared external resource is written under that resource's lock, which deletions take too.
/// If the last holder is being deleted, the resource is being destroyed, so the write waits until that holder is gone.
pub async fn put<'w>(run: &Run<'_>, release: &ReleaseId, write: &'w Write, request: &Apply) -> Result<Written<'w>> {
    let Some(resource) = &write.joins else {
        return Put::new(run, release, write, request).send().await;
    };
    let Some(object) = write.as_applied(release) else {
        return Put::new(run, release, write, request).send().await;
    };

    let locks = Locks::new(run.api);
    let began = Instant::now();
    loop {
        locks.take(run, &[resource.lock()].into()).await?;
        let joined = locks.guarding(Box::pin(Put::new(run, release, write, request).join(&object))).await;
        locks.release().await;

        match joined? {
            Joined::Written(written) => return Ok(written),
            Joined::BlockedBy(holder) => {
                let address = Address::at(&write.item.resource, write.item.manifest.version(), &holder.id);
                let limit = run.limit(began, write.item.policy.timeout);
                wait::until_gone(run, write.id(), &address, &holder.uid, limit).await?;
            }
        }
    }
}

enum Joined<'w> {
    Written(Written<'w>),
    /// This terminating holder is destroying the external resource.
    BlockedBy(LiveObject),
}

/// One write, which may take several attempts.
struct Put<'a, 'w> {
    run: &'a Run<'a>,
    release: &'a ReleaseId,
    request: &'a Apply,
    write: &'w Write,
    address: Address,
    body: Value,
    force: bool,
    patience: Patience<'a>,
}

impl<'a, 'w: 'a> Put<'a, 'w> {
    fn new(run: &'a Run<'a>, release: &'a ReleaseId, write: &'w Write, request: &'a Apply) -> Self {
        let mut body = write.body(release);
        if write.live().is_none() {
            body["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
        }

        Self {
            run,
            release,
            request,
            write,
            address: address_of(write),
            body,
            force: must_force(request, write),
            patience: Patience::new(run, write.id(), write.item.policy.timeout),
        }
    }

    async fn join(self, object: &Object) -> Result<Joined<'w>> {
        let rules = &self.request.rules;
        let mut destroyers = self.run.api.observe(|view| Ok(external::destroyers(view, rules, object))).await?;
        match destroyers.pop() {
            Some(holder) => Ok(Joined::BlockedBy(holder)),
            None => Ok(Joined::Written(self.send().await?)),
        }
    }

    async fn send(mut self) -> Result<Written<'w>> {
        if let Ownership::Terminating(old) = &self.write.ownership {
            self.wait_until_gone(&old.uid).await?;
        }

        loop {
            if let Some(written) = self.attempt().await? {
                return Ok(written);
            }
        }
    }

    /// Returns `None` if the write has to be sent again.
    async fn attempt(&mut self) -> Result<Option<Written<'w>>> {
        let sent = Instant::now();
        let options = Applying { force: self.force, dry_run: false };
        let reply = self.run.api.apply(&self.address, &self.body, &self.release.manager(), options).await?;

        let Some(live) = self.live_after(&reply).await? else {
            // Some kinds, such as Services on old servers, accept no version at creation.
            if self.has_precondition() && matches!(reply.status, Status::VersionNotAllowed | Status::InvalidVersion) {
                self.drop_precondition();
            } else {
                self.wait_to_retry(&reply).await?;
            }
            return Ok(None);
        };

        // An apply onto a terminating object succeeds, and what it wrote is then deleted with that object.
        if is_terminating(&live) {
            self.wait_until_gone(&uid_of(&live)).await?;
            return Ok(None);
        }
        if self.has_precondition() && reply.status.is_conflict() {
            return self.handle_latecomer(&live, sent);
        }
        if !reply.is_success() {
            self.wait_to_retry(&reply).await?;
            return Ok(None);
        }

        let uid = uid_of(&live);
        self.remove_earlier_marks(&uid).await?;
        // Also after a run that was killed between its apply and this.
        if self.request.adopt
            && let Some(patch) = taking_over_fields(&live, self.release)
        {
            let patched = self.run.api.patch(&self.address, &uid, version_of(&live), &patch).await?;
            if let Patched::Rejected(reply) = patched {
                let obstacle = redacted(&reply, &self.body);
                return Err(ApplyError::HalfAdopted { object: self.write.id().clone(), obstacle }.into());
            }
            self.drop_precondition();
            return Ok(None);
        }
        Ok(Some(Written {
            write: self.write,
            uid,
            change: change_of(self.write, reply.status, &live),
            readiness: readiness::of(&self.write.id().kind, &live),
            status: readiness::only_status(&self.write.id().kind, &live),
            since: Since::written(&live, sent),
        }))
    }

    /// The live object, if the write succeeded or if an existing object may be the reason why it failed.
    async fn live_after(&self, reply: &Reply) -> Result<Option<Value>> {
        if reply.is_success() {
            return Ok(Some(reply.json()));
        }
        if !reply.status.is_conflict() && !reply.status.is_invalid() {
            return Ok(None);
        }

        match self.run.api.get(&self.address, Depth::Metadata).await? {
            Found::Present(live) => Ok(Some(live)),
            Found::Absent | Found::Unknown(_) => Ok(None),
        }
    }

    fn has_precondition(&self) -> bool {
        !self.body["metadata"]["resourceVersion"].is_null()
    }

    fn drop_precondition(&mut self) {
        self.body = self.write.body(self.release);
    }

    async fn wait_until_gone(&self, old: &Uid) -> Result<()> {
        wait::until_gone(self.run, self.write.id(), &self.address, old, self.patience.limit()).await
    }

    /// Handles an object that was created between the plan and this write. `None` means that the write is sent again.
    fn handle_latecomer(&mut self, live: &Value, sent: Instant) -> Result<Option<Written<'w>>> {
        let write = self.write;
        let latecomer = match Object::parse(&write.id().kind, &live.to_string(), Depth::Metadata) {
            Ok(object) => write.latecomer(self.release, &object, self.request.adopt),
            Err(_) => Latecomer::Refused,
        };

        match latecomer {
            Latecomer::Applied => {}
            Latecomer::Adopted => self.force = true,
            Latecomer::Borrowed => {
                let uid = uid_of(live);
                let since = Since::written(live, sent);
                return Ok(Some(Written {
                    write,
                    uid,
                    change: Change::Used,
                    readiness: Readiness::Ready,
                    status: Value::Null,
                    since,
                }));
            }
            Latecomer::Refused => {
                let place = write.item.manifest.place.to_string();
                return Err(ApplyError::CreatedByAnother { place, object: write.id().clone() }.into());
            }
        }

        self.drop_precondition();
        Ok(None)
    }

    /// After an adoption, removes the marks of the releases that had the object.
    async fn remove_earlier_marks(&self, uid: &Uid) -> Result<()> {
        let Ownership::Adopting(_, earlier) = &self.write.ownership else { return Ok(()) };

        let mut edits = Vec::new();
        for release in earlier {
            edits.push(Edit::RemoveRelease { release: release.clone(), other_holders: Vec::new() });
        }
        match amend(self.run, &self.address, uid, &edits).await?.into_obstacle() {
            Some(obstacle) => Err(ApplyError::HalfAdopted { object: self.write.id().clone(), obstacle }.into()),
            None => Ok(()),
        }
    }

    /// Returns an error if the failure will not pass, or if the time has run out.
    async fn wait_to_retry(&mut self, reply: &Reply) -> Result<()> {
        if !self.patience.may_pass(reply.status) {
            return Err(ApplyError::rejected(self.write, reply, &self.body).into());
        }
        self.patience.wait(redacted(reply, &self.body)).await
    }
}

fn change_of(write: &Write, status: Status, written: &Value) -> Change {
    if status == Status::Created {
        return Change::Created;
    }

    match &write.ownership {
        Ownership::Adopting(..) => Change::Adopted,
        Ownership::Joining(_) => Change::Joined,
        Ownership::Ours(before) if *before.version == *version_of(written) => Change::Unchanged,
        Ownership::Ours(_) => Change::Updated,
        Ownership::Absent | Ownership::Terminating(_) | Ownership::Borrowed => Change::Created,
    }
}
