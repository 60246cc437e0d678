//! The objects, the kinds and the history. The resourceVersion of a change is its position in the history, from 1.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use kube_unwind_plan::k8s::kinds::CRD;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::kinds::Kind;
use super::object::{drop_empty_metadata, uid};
use super::writes::Writer;
use super::{Change, ChangeKind, GroupState, Key, Rejection};

/// 2030-01-01T00:00:00Z
const FIRST_TIMESTAMP: Timestamp = Timestamp::constant(1_893_456_000, 0);

pub struct Store {
    objects: BTreeMap<Key, Arc<Value>>,
    kinds: Vec<Arc<Kind>>,
    down_groups: BTreeSet<String>,
    removed_uids: BTreeSet<String>,
    history: Vec<Change>,
    /// How often a group has gone down or come up.
    group_changes: usize,
    started: Instant,
    on_change: Arc<Notify>,
}

impl Store {
    pub fn new(on_change: Arc<Notify>) -> Self {
        Self {
            objects: BTreeMap::new(),
            kinds: Kind::built_in().map(Arc::new).collect(),
            down_groups: BTreeSet::new(),
            removed_uids: BTreeSet::new(),
            history: Vec::new(),
            group_changes: 0,
            started: Instant::now(),
            on_change,
        }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Value>> {
        self.objects.get(key).cloned()
    }

    pub fn require(&self, kind: &Kind, key: &Key) -> Result<Arc<Value>, Rejection> {
        self.get(key).ok_or_else(|| Rejection::not_found(kind, &key.name))
    }

    pub fn all(&self) -> impl Iterator<Item = (&Key, &Arc<Value>)> {
        self.objects.iter()
    }

    /// An empty namespace means all namespaces.
    pub fn list(&self, kind: (&str, &str), namespace: &str) -> impl Iterator<Item = (&Key, &Arc<Value>)> {
        let from_first = self.objects.range(Key::named(kind, namespace, "")..);
        from_first.take_while(move |(key, _)| is_in_collection(key, kind, namespace))
    }

    pub fn was_removed(&self, uid: &str) -> bool {
        self.removed_uids.contains(uid)
    }

    pub fn kinds(&self) -> &[Arc<Kind>] {
        &self.kinds
    }

    /// Fails if the kind is not served, or if its group is down.
    pub fn reach(&self, group_kind: (&str, &str)) -> Result<Arc<Kind>, Rejection> {
        if self.is_down(group_kind.0) {
            return Err(Rejection::unavailable());
        }
        self.kinds.iter().find(|kind| kind.group_kind() == group_kind).cloned().ok_or_else(Rejection::not_served)
    }

    pub fn is_down(&self, group: &str) -> bool {
        self.down_groups.contains(group)
    }

    pub fn down_groups(&self) -> &BTreeSet<String> {
        &self.down_groups
    }

    pub fn set_group_state(&mut self, group: &str, state: GroupState) {
        match state {
            GroupState::Down => self.down_groups.insert(group.into()),
            GroupState::Up => self.down_groups.remove(group),
        };
        self.group_changes += 1;
        self.on_change.notify_waiters();
    }

    pub fn group_changes(&self) -> usize {
        self.group_changes
    }

    pub fn version(&self) -> usize {
        self.history.len()
    }

    pub fn changes_after(&self, version: usize) -> &[Change] {
        self.history.get(version..).unwrap_or_default()
    }

    pub fn timestamp(&self) -> Timestamp {
        FIRST_TIMESTAMP + self.started.elapsed()
    }

    /// The time of day as objects hold it, in whole seconds.
    pub fn now(&self) -> Value {
        format!("{:.0}", self.timestamp()).into()
    }

    /// Every change of an object is made here. A dry run changes nothing.
    pub fn commit(&mut self, writer: Writer, kind: ChangeKind, key: &Key, mut object: Value) -> Arc<Value> {
        drop_empty_metadata(&mut object);
        if writer.is_dry_run {
            return Arc::new(object);
        }

        object["metadata"]["resourceVersion"] = (self.version() + 1).to_string().into();
        let object = Arc::new(object);
        let uid = uid(&object).to_owned();
        if kind == ChangeKind::Removed {
            self.objects.remove(key);
            self.removed_uids.insert(uid.clone());
        } else {
            self.objects.insert(key.clone(), object.clone());
        }
        if key.group_kind() == CRD {
            self.update_custom_kind(key);
        }

        let at = Instant::now();
        self.history.push(Change { at, actor: writer.actor, kind, key: key.clone(), uid, object: object.clone() });
        self.on_change.notify_waiters();
        object
    }

    fn update_custom_kind(&mut self, crd: &Key) {
        self.kinds.retain(|kind| kind.crd.as_ref() != Some(&crd.name));
        if let Some(crd) = self.objects.get(crd) {
            self.kinds.push(Arc::new(Kind::defined_by(crd)));
        }
    }
}

/// An empty namespace means all namespaces.
pub fn is_in_collection(key: &Key, kind: (&str, &str), namespace: &str) -> bool {
    key.group_kind() == kind && (namespace.is_empty() || key.namespace == namespace)
}
