//! Requests about one object.

use http::Method;
use kube_unwind_plan::approval::Permit;
use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::k8s::kinds::LEASE;
use kube_unwind_plan::k8s::kinds::POD;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::k8s::propagation::Propagation;
use kube_unwind_plan::model::promise::Requester;
use kube_unwind_plan::teardown::edit::conditional;
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::nesting;
use serde_json::{Value, json};

pub use super::address::{Address, collection, escape};
use super::call::METADATA;
use super::retry::WRITE_TIMEOUT;
use super::{ApiClient, Call, JSON, Reply, missing_uid};
use crate::error::Result;

/// The field manager of every write that is not a release's apply.
pub use kube_unwind_plan::model::release::MANAGER;

const APPLY_PATCH: &str = "application/apply-patch+yaml";
pub(super) const MERGE_PATCH: &str = "application/merge-patch+json";
const DRY_RUN: &str = "&dryRun=All";

pub enum Found {
    Present(Value),
    Absent,
    /// The reply proves neither.
    Unknown(Reply),
}

/// What came of a patch that holds only for the object as it was read.
pub enum Patched {
    /// The object as the server has stored it. A schema or a mutating webhook can drop a field without any error.
    Stored(Value),
    /// The object has changed or is gone.
    Outdated,
    Rejected(Reply),
}

/// The options of a server-side apply.
#[derive(Clone, Copy, Default)]
pub struct Applying {
    pub force: bool,
    pub dry_run: bool,
}

impl ApiClient {
    /// Returns `None` if the kind is not served now.
    pub async fn address(&self, id: &ObjectRef) -> Result<Option<Address>> {
        let catalog = self.known_catalog().await?;
        Ok(catalog.get(&id.kind).map(|resource| Address::new(resource, id)))
    }

    pub async fn get(&self, address: &Address, depth: Depth) -> Result<Found> {
        let reply = self.fetch(address, depth).await?;
        if reply.proves_absence() {
            return Ok(Found::Absent);
        }

        let object = reply.json();
        if reply.is_success() && object.is_object() {
            return Ok(Found::Present(object));
        }
        Ok(Found::Unknown(reply))
    }

    pub(super) async fn fetch(&self, address: &Address, depth: Depth) -> Result<Reply> {
        let call = Call { accept: accept(depth), ..Call::get(address.path()) };
        self.send_about(address, call).await
    }

    pub async fn create(&self, address: &Address, body: &Value, dry_run: bool) -> Result<Reply> {
        let mut path = format!("{}?fieldManager={MANAGER}", address.collection);
        if dry_run {
            path.push_str(DRY_RUN);
        }
        self.send_about(address, Call::write(Method::POST, path, body)).await
    }

    /// What the server would store for this whole object, with its defaults filled in.
    pub async fn try_update(&self, address: &Address, body: &Value) -> Result<Reply> {
        let path = format!("{}?fieldManager={MANAGER}{DRY_RUN}", address.path());
        self.send_about(address, Call::write(Method::PUT, path, body)).await
    }

    /// Creates an object in the name of another field manager.
    pub async fn create_as(&self, address: &Address, body: &Value, manager: &str) -> Result<Reply> {
        let path = format!("{}?fieldManager={}", address.collection, escape(manager));
        self.send_about(address, Call::write(Method::POST, path, body)).await
    }

    pub async fn apply(&self, address: &Address, body: &Value, manager: &str, options: Applying) -> Result<Reply> {
        let mut path = format!("{}?fieldManager={}&force={}", address.path(), escape(manager), options.force);
        if options.dry_run {
            path.push_str(DRY_RUN);
        }

        let body = escape_for_yaml(&nesting::to_text(body)).into();
        let call = Call { method: Method::PATCH, content_type: APPLY_PATCH, body, ..Call::get(path) };
        self.send_about(address, call).await
    }

    pub async fn merge(&self, address: &Address, patch: &Value) -> Result<Reply> {
        let path = format!("{}?fieldManager={MANAGER}", address.path());
        let mut patch = patch.clone();
        missing_uid::remove_from(patch.get_mut("metadata"), &address.id);
        let call = Call { content_type: MERGE_PATCH, ..Call::write(Method::PATCH, path, &patch) };
        self.send_about(address, call).await
    }

    pub async fn merge_status(&self, address: &Address, patch: &Value) -> Result<Reply> {
        let path = format!("{}/status?fieldManager={MANAGER}", address.path());
        self.send_about(address, Call { content_type: MERGE_PATCH, ..Call::write(Method::PATCH, path, patch) }).await
    }

    /// Sends a merge patch, on condition that the object still has this UID and version.
    pub async fn patch(&self, address: &Address, uid: &Uid, version: &str, patch: &Value) -> Result<Patched> {
        let as_read = json!({"metadata": {"uid": uid, "resourceVersion": version}});
        let reply = self.merge(address, &conditional(patch.clone(), &as_read)).await?;
        Ok(match reply.status {
            status if status.is_success() => Patched::Stored(reply.json()),
            status if (status.is_conflict() && !reply.is_admission_denial()) || status.proves_absence() => {
                Patched::Outdated
            }
            _ => Patched::Rejected(reply),
        })
    }

    /// The name may have been reused since the object was read. The UID precondition protects the new object.
    pub async fn delete(
        &self,
        address: &Address,
        permit: &Permit,
        version: Option<&str>,
        propagation: Propagation,
    ) -> Result<Reply> {
        self.delete_as(None, address, permit, version, Some(propagation)).await
    }

    /// With a requester, the server checks that user's permissions, and admission sees that user.
    pub async fn delete_as(
        &self,
        requester: Option<&Requester>,
        address: &Address,
        permit: &Permit,
        version: Option<&str>,
        propagation: Option<Propagation>,
    ) -> Result<Reply> {
        assert_eq!(address.id, *permit.id(), "a permit is for one object");
        let mut options = json!({"preconditions": {"uid": permit.uid()}});
        if let Some(propagation) = propagation {
            options["propagationPolicy"] = propagation.api_value().into();
        }
        if let Some(version) = version {
            options["preconditions"]["resourceVersion"] = version.into();
        }
        // Only a pod has a grace period. For any other kind, this just tells the guard that the order is right.
        if !address.id.is(POD) {
            options["gracePeriodSeconds"] = 0.into();
        }
        missing_uid::remove_from(options.get_mut("preconditions"), &address.id);
        let call = Call { requester: requester.cloned(), ..Call::write(Method::DELETE, address.path(), &options) };
        self.send_about(address, call).await
    }

    /// A dry run, which therefore needs no permit.
    pub async fn try_deletion_as(&self, requester: &Requester, address: &Address, uid: &Uid) -> Result<Reply> {
        // The server ignores the query of a DELETE that has a body.
        let options = json!({"dryRun": ["All"], "preconditions": {"uid": uid}});
        let call = Call { requester: Some(requester.clone()), ..Call::write(Method::DELETE, address.path(), &options) };
        self.send_about(address, call).await
    }

    pub(super) async fn send_about(&self, address: &Address, mut call: Call) -> Result<Reply> {
        call.is_custom = address.id.kind.is_custom();
        // A Lease would expire during a long wait, so a renewal that gets no reply is sent again early.
        if call.is_write() && !address.id.is(LEASE) {
            call.min_timeout = WRITE_TIMEOUT;
        }

        let mut reply = self.send(&call).await?;
        if call.is_custom && reply.is_success() {
            missing_uid::fill_in(&address.id.kind, &mut reply);
        }
        Ok(reply)
    }
}

/// The `Accept` header for single objects.
pub(super) fn accept(depth: Depth) -> &'static str {
    if depth == Depth::Full { JSON } else { METADATA }
}

/// The server reads an apply's JSON as YAML, where some characters are line breaks or are not allowed.
fn escape_for_yaml(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => escaped.push(character),
        }
    }
    escaped
}

pub fn uid_of(object: &Value) -> Uid {
    object.str("/metadata/uid").into()
}

pub fn version_of(object: &Value) -> &str {
    object.str("/metadata/resourceVersion")
}

pub fn is_terminating(object: &Value) -> bool {
    object.text("/metadata/deletionTimestamp").is_some()
}
