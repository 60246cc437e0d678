//! The URL paths of kinds and objects.

use kube_unwind_plan::k8s::catalog::Resource;
use kube_unwind_plan::k8s::identity::{Name, ObjectRef};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// An object at one version of its kind.
#[derive(Clone)]
pub struct Address {
    pub id: ObjectRef,
    pub version: Name,
    pub collection: String,
}

impl Address {
    pub fn at(resource: &Resource, version: &str, id: &ObjectRef) -> Self {
        Self {
            id: id.clone(),
            version: version.into(),
            collection: collection(resource, version, id.namespace.as_ref()),
        }
    }

    /// At the version that the server prefers.
    pub fn new(resource: &Resource, id: &ObjectRef) -> Self {
        let preferred = resource.versions.first().map_or("", |version| version);
        Self::at(resource, preferred, id)
    }

    /// For the kinds that we write ourselves. All of them are at v1 and have regular plurals, so they need no
    /// discovery.
    pub fn built_in(id: &ObjectRef) -> Self {
        let plural = format!("{}s", id.kind.kind.to_lowercase());
        let collection = collection_path(&id.kind.group, "v1", id.namespace.as_ref(), &plural);
        Self { id: id.clone(), version: "v1".into(), collection }
    }

    pub(super) fn path(&self) -> String {
        format!("{}/{}", self.collection, escape(&self.id.name))
    }

    pub(super) fn api_version(&self) -> String {
        let group = &self.id.kind.group;
        if group.is_empty() { self.version.to_string() } else { format!("{group}/{}", self.version) }
    }
}

/// Makes text safe as one segment of a path, or as one value in a query.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Where one version of a group is served.
pub fn group_path(group: &str, version: &str) -> String {
    if group.is_empty() {
        format!("/api/{}", escape(version))
    } else {
        format!("/apis/{}/{}", escape(group), escape(version))
    }
}

/// Where one version of a kind is served, in one namespace or in all.
pub fn collection(resource: &Resource, version: &str, namespace: Option<&Name>) -> String {
    collection_path(&resource.kind.group, version, namespace, &resource.plural)
}

fn collection_path(group: &str, version: &str, namespace: Option<&Name>, plural: &str) -> String {
    let group_path = group_path(group, version);
    match namespace {
        Some(namespace) => format!("{group_path}/namespaces/{}/{}", escape(namespace), escape(plural)),
        None => format!("{group_path}/{}", escape(plural)),
    }
}
