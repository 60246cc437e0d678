//! A list of everything in the cluster, to show that a teardown left nothing and deleted nothing else.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Lab;
use crate::api::{Api, items, name_of, text, uid_of};
use crate::wait::until;

/// Every object that was in the cluster at one time.
pub struct Census(BTreeSet<Entry>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    resource: String,
    namespace: String,
    name: String,
    uid: String,
}

impl Lab {
    /// Lists every object, except those that the control plane makes and deletes on its own schedule.
    pub fn census(&self) -> Census {
        let mut entries = BTreeSet::new();
        for group_path in group_paths(&self.api) {
            for resource in stored_resources(&self.api, &group_path) {
                let list = read(&self.api, &format!("{group_path}/{resource}"));
                for object in items(&list, "items") {
                    if is_control_plane_churn(&resource, object) {
                        continue;
                    }
                    entries.insert(Entry {
                        resource: resource.clone(),
                        namespace: text(object, "/metadata/namespace").to_owned(),
                        name: name_of(object).to_owned(),
                        uid: uid_of(object).to_owned(),
                    });
                }
            }
        }
        Census(entries)
    }

    /// Asserts that the cluster has exactly the objects that it had, with the same UIDs, and that the cloud is empty.
    #[track_caller]
    pub fn assert_as_before(&self, before: &Census) {
        let now = self.census();
        let left: Vec<_> = now.0.difference(&before.0).collect();
        let lost: Vec<_> = before.0.difference(&now.0).collect();
        assert!(left.is_empty() && lost.is_empty(), "left behind: {left:#?}\nwrongly deleted: {lost:#?}");

        let leaked = self.cloud.lock().unwrap().clone();
        assert!(leaked.is_empty(), "leaked outside the cluster: {leaked:?}");

        // The names of the deleted objects may now be used for new ones.
        self.known_uids.lock().unwrap().retain(|_, uid| now.0.iter().any(|entry| entry.uid == *uid));
    }
}

/// A read that fails is tried again, and never counts as empty. Only a 404 does, since discovery lags behind a CRD.
pub(super) fn read(api: &Api, path: &str) -> Value {
    until(&format!("{path} can be read"), || {
        let reply = api.get_path(path);
        match reply.status {
            200 => Some(reply.body),
            404 => Some(Value::Null),
            _ => None,
        }
    })
}

pub(super) fn group_paths(api: &Api) -> Vec<String> {
    let mut paths = vec!["/api/v1".to_owned()];
    for group in items(&read(api, "/apis"), "groups") {
        paths.push(format!("/apis/{}", text(group, "/preferredVersion/groupVersion")));
    }
    paths
}

/// What discovery says about one version of a group, or null if it has nothing.
pub(super) fn discover(api: &Api, group_path: &str) -> Value {
    let reply = api.get_path(group_path);
    match reply.status {
        200 => reply.body,
        // An APIService with no server behind it has no objects. The APIService itself is in the census.
        503 => Value::Null,
        _ => read(api, group_path),
    }
}

/// The resources of a group that hold objects, unlike subresources and reviews.
fn stored_resources(api: &Api, group_path: &str) -> Vec<String> {
    let mut names = Vec::new();
    for resource in items(&discover(api, group_path), "resources") {
        let name = text(resource, "/name");
        if name == "namespaces" || items(resource, "verbs").contains(&"deletecollection".into()) {
            names.push(name.to_owned());
        }
    }
    names
}

fn is_control_plane_churn(resource: &str, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    match resource {
        "events" | "ipaddresses" => true,
        // The API server has a Lease of its own, which it makes some time after it starts.
        "leases" => labels["apiserver.kubernetes.io/identity"] == "kube-apiserver",
        // The API server adds and removes one for each group of CRDs, some time after the CRD.
        "apiservices" => labels["kube-aggregator.kubernetes.io/automanaged"] == "true",
        _ => false,
    }
}
