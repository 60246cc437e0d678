//! Requests about one object.

use http::Method;
use kube_unwind_plan::k8s::catalog::Resource;
use kube_unwind_plan::k8s::identity::{Name, ObjectRef, Uid};
use kube_unwind_plan::k8s::kinds::EVENT;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::policy::Propagation;
use kube_unwind_plan::util::json::Lookup;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{ApiClient, Call, JSON, Reply};
use crate::error::Result;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
/// The manager of every write that is not a release's apply.
pub const MANAGER: &str = "unwind";

pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn root(group: &str, version: &str) -> String {
    if group.is_empty() {
        format!("/api/{}", escape(version))
    } else {
        format!("/apis/{}/{}", escape(group), escape(version))
    }
}

pub fn accept(depth: Depth) -> &'static str {
    if depth == Depth::Full { JSON } else { METADATA }
}

/// Where one version of a kind is served, in one namespace or in all.
pub fn collection(resource: &Resource, version: &str, namespace: Option<&Name>) -> String {
    let scope = namespace.map(|namespace| format!("/namespaces/{}", escape(namespace))).unwrap_or_default();
    format!("{}{scope}/{}", root(&resource.kind.group, version), escape(&resource.plural))
}

/// An object at one version of its kind.
#[derive(Clone)]
pub struct Address {
    pub id: ObjectRef,
    pub version: Name,
    pub collection: String,
}

pub enum Found {
    Present(Value),
    Absent,
    /// The reply proves neither.
    Unknown(Reply),
}

#[derive(Clone, Copy, Default)]
pub struct Applying {
    pub force: bool,
    pub dry_run: bool,
}

impl Address {
    pub fn at(resource: &Resource, version: &str, id: &ObjectRef) -> Self {
        Self {
            id: id.clone(),
            version: version.into(),
            collection: collection(resource, version, id.namespace.as_ref()),
        }
    }

    pub fn new(resource: &Resource, id: &ObjectRef) -> Self {
        Self::at(resource, resource.versions.first().map_or("", |version| version), id)
    }

    /// For the kinds that we write ourselves, all of which are at v1 and have regular plurals.
    pub fn built_in(id: &ObjectRef) -> Self {
        let plural = format!("{}s", id.kind.kind.to_lowercase()).into();
        let resource = Resource {
            kind: id.kind.clone(),
            versions: vec!["v1".into()],
            plural,
            aliases: Vec::new(),
            namespaced: true,
            searchable: true,
        };
        Self::new(&resource, id)
    }

    fn call(&self, call: Call) -> Call {
        Call { is_custom: self.id.kind.is_custom(), ..call }
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection, escape(&self.id.name))
    }
}

impl ApiClient {
    /// Nothing if the kind is not served now.
    pub async fn address(&self, id: &ObjectRef) -> Result<Option<Address>> {
        Ok(self.known_catalog().await?.get(&id.kind).map(|resource| Address::new(resource, id)))
    }

    pub(super) async fn fetch(&self, address: &Address, depth: Depth) -> Result<Reply> {
        self.send(&address.call(Call { accept: accept(depth), ..Call::get(address.path()) })).await
    }

    pub async fn get(&self, address: &Address, depth: Depth) -> Result<Found> {
        let reply = self.fetch(address, depth).await?;
        Ok(match reply.json() {
            object if reply.is_success() && object.is_object() => Found::Present(object),
            _ if reply.proves_absence() => Found::Absent,
            _ => Found::Unknown(reply),
        })
    }

    pub async fn create(&self, address: &Address, body: &Value, dry_run: bool) -> Result<Reply> {
        let path = format!("{}?fieldManager={MANAGER}{}", address.collection, if dry_run { "&dryRun=All" } else { "" });
        self.send(&address.call(Call::write(Method::POST, path, body))).await
    }

    pub async fn apply(&self, address: &Address, body: &Value, manager: &str, how: Applying) -> Result<Reply> {
        let dry_run = if how.dry_run { "&dryRun=All" } else { "" };
        let path = format!("{}?fieldManager={}&force={}{dry_run}", address.path(), escape(manager), how.force);
        let mut call = Call { content_type: "application/apply-patch+yaml", ..Call::write(Method::PATCH, path, body) };
        // The server reads this JSON as YAML, where these characters are line breaks or are not allowed.
        let is_special =
            |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
        if let Some(text) = std::str::from_utf8(&call.body).ok().filter(|text| text.contains(is_special)) {
            call.body = text
                .chars()
                .map(|c| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() })
                .collect::<String>()
                .into();
        }
        self.send(&address.call(call)).await
    }

    pub async fn merge(&self, address: &Address, patch: &Value) -> Result<Reply> {
        let path = format!("{}?fieldManager={MANAGER}", address.path());
        self.send(
            &address
                .call(Call { content_type: "application/merge-patch+json", ..Call::write(Method::PATCH, path, patch) }),
        )
        .await
    }

    /// The name may have been reused since the object was read; the UID spares the newcomer.
    pub async fn delete(
        &self,
        address: &Address,
        uid: &Uid,
        version: Option<&str>,
        propagation: Propagation,
    ) -> Result<Reply> {
        let mut options = json!({"propagationPolicy": propagation.api_value(), "preconditions": {"uid": uid}});
        if let Some(version) = version {
            options["preconditions"]["resourceVersion"] = version.into();
        }
        self.send(&address.call(Call::write(Method::DELETE, address.path(), &options))).await
    }

    /// Leaves a Kubernetes Event if it can. A Terminating namespace, for one, takes none.
    pub async fn create_event(&self, about: &Address, uid: &Uid, severity: &str, reason: &str, message: &str) {
        let ObjectRef { kind, namespace, name } = &about.id;
        let id = ObjectRef::new(
            EVENT,
            namespace.as_deref().unwrap_or("default"),
            &format!("unwind.{:016x}", fastrand::u64(..)),
        );
        let (api_version, now) =
            (format!("{}/{}", kind.group, about.version), format!("{:.0}", jiff::Timestamp::now()));
        let event = json!({
            "metadata": {"name": id.name},
            "involvedObject": {"apiVersion": api_version.trim_start_matches('/'), "kind": kind.kind, "namespace": namespace, "name": name, "uid": uid},
            "type": severity, "reason": reason, "message": message, "source": {"component": MANAGER},
            "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        });
        _ = self.create(&Address::built_in(&id), &event, false).await;
    }
}

pub fn uid_of(object: &Value) -> Uid {
    object.str("/metadata/uid").into()
}

pub fn is_terminating(object: &Value) -> bool {
    object.text("/metadata/deletionTimestamp").is_some()
}
