//! Checks that whatever a command reports as gone really is.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use super::Lab;
use super::census::{discover, group_paths, read};
use crate::api::{Api, items, text, uid_of};
use crate::outcome::Outcome;

/// What the lab knew when a command began.
pub(crate) struct Witness {
    api: Api,
    known_uids: BTreeSet<String>,
    began: Timestamp,
}

/// One `gone` event. Text output has neither the group nor the UID.
struct GoneReport {
    group: Option<String>,
    kind: String,
    /// It is empty for a cluster-scoped object.
    namespace: String,
    name: String,
    uid: Option<String>,
}

/// Where the server has the objects of one kind.
struct Resource {
    group: String,
    group_path: String,
    plural: String,
    is_namespaced: bool,
}

impl Lab {
    pub(super) fn witness(&self) -> Witness {
        let known_uids = self.known_uids.lock().unwrap().values().cloned().collect();
        Witness { api: self.api.clone(), known_uids, began: Timestamp::now() }
    }
}

impl Witness {
    #[track_caller]
    pub(crate) fn assert_gone_is_true(&self, outcome: &Outcome) {
        let reports: Vec<GoneReport> = outcome.stdout.lines().filter_map(GoneReport::parse).collect();
        if reports.is_empty() {
            return;
        }

        let resources = resources_by_kind(&self.api);
        let mut present = Vec::new();
        for report in &reports {
            // A kind that is no longer served has no objects.
            let Some(of_kind) = resources.get(&report.kind) else { continue };
            for path in of_kind.iter().filter_map(|resource| report.path_in(resource)) {
                if self.contradicts(report, &read(&self.api, &path)) {
                    present.push(path);
                }
            }
        }
        assert!(present.is_empty(), "reported as gone, but still there: {present:?}: {}", outcome.transcript());
    }

    /// Whether `live` is the object of the report, and not a later one with its name.
    fn contradicts(&self, report: &GoneReport, live: &Value) -> bool {
        if live.is_null() {
            return false;
        }
        if let Some(uid) = &report.uid {
            return uid == uid_of(live);
        }

        // The server stores whole seconds, so an object from the second in which the command began may be newer.
        let created: Timestamp = text(live, "/metadata/creationTimestamp").parse().expect("the server sets it");
        self.known_uids.contains(uid_of(live)) || created.as_second() < self.began.as_second()
    }
}

impl GoneReport {
    fn parse(line: &str) -> Option<Self> {
        match serde_json::from_str::<Value>(line) {
            Ok(event) => Self::from_event(&event),
            Err(_) => Self::from_text(line),
        }
    }

    fn from_event(event: &Value) -> Option<Self> {
        if event["event"] != "gone" {
            return None;
        }

        let uid = text(event, "/uid");
        assert!(!uid.is_empty(), "a gone event has no UID: {event}");
        Some(Self {
            group: Some(text(event, "/object/group").into()),
            kind: text(event, "/object/kind").into(),
            namespace: text(event, "/object/namespace").into(),
            name: text(event, "/object/name").into(),
            uid: Some(uid.into()),
        })
    }

    /// Reads `KIND NAMESPACE/NAME deleted` or `KIND NAME deleted`.
    fn from_text(line: &str) -> Option<Self> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [kind, path, "deleted"] = words[..] else { return None };
        let (namespace, name) = path.split_once('/').unwrap_or(("", path));
        Some(Self { group: None, kind: kind.into(), namespace: namespace.into(), name: name.into(), uid: None })
    }

    /// The object's API path, or `None` if it cannot be of this resource.
    fn path_in(&self, resource: &Resource) -> Option<String> {
        let Resource { group, group_path, plural, is_namespaced } = resource;
        let is_other_group = self.group.as_ref().is_some_and(|own| own != group);
        if is_other_group || *is_namespaced == self.namespace.is_empty() {
            return None;
        }

        if *is_namespaced {
            Some(format!("{group_path}/namespaces/{}/{plural}/{}", self.namespace, self.name))
        } else {
            Some(format!("{group_path}/{plural}/{}", self.name))
        }
    }
}

fn resources_by_kind(api: &Api) -> BTreeMap<String, Vec<Resource>> {
    let mut by_kind: BTreeMap<String, Vec<Resource>> = BTreeMap::new();
    for group_path in group_paths(api) {
        let list = discover(api, &group_path);
        let group = text(&list, "/groupVersion").split_once('/').map_or("", |(group, _)| group);
        for resource in items(&list, "resources") {
            let plural = text(resource, "/name");
            let is_subresource = plural.contains('/');
            if is_subresource {
                continue;
            }
            by_kind.entry(text(resource, "/kind").into()).or_default().push(Resource {
                group: group.into(),
                group_path: group_path.clone(),
                plural: plural.into(),
                is_namespaced: resource["namespaced"] == true,
            });
        }
    }
    by_kind
}
