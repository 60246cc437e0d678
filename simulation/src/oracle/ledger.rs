//! Whose each object is, and how it relates to the others. This comes from the scenario and from who wrote what.
//! Nothing that unwind writes can change it.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::objects::{
    ENV, HELM_RELEASE, KEEP, OTHER, PV, PVC, UPGRADE, WIDGET_FINALIZER, annotation, finalizers, is_bookkeeping,
    is_record, items, key, mark_of_peer, owners,
};
use crate::scenario::{Flag, Scenario, Subject, manifests};
use crate::server::{Actor, Change, ChangeKind, Key};

/// Objects are numbered in the order of their creation.
pub type Id = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Member,
    Record,
    Hook,
    /// A controller made it for its owners. A PersistentVolume counts as the child of its PVC.
    Child,
    /// This StatefulSet made the PVC, and does not own it.
    TemplatePvc(Id),
    /// A member that another release has taken over.
    Adopted,
    /// It belongs to a person or to another release.
    Foreign,
    /// The control plane puts it into every namespace.
    Furnished,
    SystemNamespace,
    /// One of unwind's journals, Leases or Events.
    Bookkeeping,
}

/// An object, as one change left it.
#[derive(Clone)]
pub struct Entry<'a> {
    pub id: Id,
    pub key: &'a Key,
    /// The index of its creation in the history.
    pub born: usize,
    pub role: Role,
    pub owners: Vec<Id>,
    /// Its namespace, and its CRD if it has one.
    pub containers: Vec<Id>,
    /// What its pods mount.
    pub mounts: Vec<Key>,
    pub has_keep_marker: bool,
    pub is_held_by_peer: bool,
    pub is_labelled: bool,
    /// A person has set the volume to `Retain`, or unwind has because it was asked to.
    pub is_retained: bool,
    pub needs_operator: bool,
    /// The index at which its deletion began.
    pub deleted: Option<usize>,
    pub is_removed: bool,
}

pub struct Ledger<'a> {
    /// One for each change in the history.
    pub entries: Vec<Entry<'a>>,
    ids: HashMap<&'a str, Id>,
    /// For each object, the indexes of its changes.
    changes: Vec<Vec<usize>>,
}

impl<'a> Ledger<'a> {
    pub fn new(scenario: &Scenario, history: &'a [Change]) -> Self {
        let members: BTreeSet<Key> = manifests::members(scenario).iter().map(Key::of).collect();
        let hooks: BTreeSet<Key> = manifests::hooks(scenario).iter().map(|hook| Key::of(&hook.object)).collect();

        let mut ledger = Self { entries: Vec::new(), ids: HashMap::new(), changes: Vec::new() };
        for (index, change) in history.iter().enumerate() {
            let mut entry = match ledger.id_of(&change.uid) {
                Some(id) => ledger.entry(id, index).expect("it has been created").clone(),
                None => ledger.open(change, &members, &hooks),
            };
            update(&mut entry, scenario, change, index);
            ledger.changes[entry.id].push(index);
            ledger.entries.push(entry);
        }
        ledger
    }

    pub fn id_of(&self, uid: &str) -> Option<Id> {
        self.ids.get(uid).copied()
    }

    pub fn key(&self, id: Id) -> &'a Key {
        self.entries[self.changes[id][0]].key
    }

    /// An object as it was at a position, or as it last was.
    pub fn entry(&self, id: Id, position: usize) -> Option<&Entry<'a>> {
        self.changes[id].iter().rfind(|index| **index < position).map(|index| &self.entries[*index])
    }

    /// Every object that had been created by a position, in the order of the numbers.
    pub fn all(&self, position: usize) -> Vec<&Entry<'a>> {
        (0..self.changes.len()).map_while(|id| self.entry(id, position)).collect()
    }

    fn last_under(&self, key: &Key) -> Option<Id> {
        (0..self.changes.len()).rfind(|id| self.key(*id) == key)
    }

    fn open(&mut self, change: &'a Change, members: &BTreeSet<Key>, hooks: &BTreeSet<Key>) -> Entry<'a> {
        let Change { key: own, object, actor, .. } = change;
        let mut parents = owners(object);
        parents.extend(pvc_of(object));
        let owners: Vec<Id> = parents.into_iter().filter_map(|uid| self.id_of(uid)).collect();

        let is_installed = matches!(actor, Actor::Installer | Actor::Unwind);
        let role = match (own.kind.as_str(), actor) {
            _ if is_bookkeeping(own) => Role::Bookkeeping,
            _ if is_installed && is_record(own) => Role::Record,
            _ if is_installed && hooks.contains(own) => Role::Hook,
            _ if is_installed && (members.contains(own) || own.name.starts_with(UPGRADE)) => Role::Member,
            _ if !owners.is_empty() => Role::Child,
            (PVC, Actor::ControlPlane) => {
                self.last_under(&Subject::Database.key()).map_or(Role::Foreign, Role::TemplatePvc)
            }
            ("Namespace", Actor::ControlPlane) => Role::SystemNamespace,
            (_, Actor::ControlPlane) => Role::Furnished,
            _ => Role::Foreign,
        };

        let mut containers = Vec::new();
        if !own.namespace.is_empty() {
            containers.extend(self.last_under(&key("", "Namespace", "", &own.namespace)));
        }
        if matches!(own.kind.as_str(), "Widget" | "Kustomization") {
            containers.extend(self.last_under(&Key::of(&manifests::crd(&own.group, &own.kind))));
        }

        let id = self.changes.len();
        self.ids.insert(&change.uid, id);
        self.changes.push(Vec::new());
        Entry {
            id,
            key: own,
            born: self.entries.len(),
            role,
            owners,
            containers,
            mounts: mounts(own, object),
            has_keep_marker: false,
            is_held_by_peer: false,
            is_labelled: false,
            is_retained: false,
            needs_operator: false,
            deleted: None,
            is_removed: false,
        }
    }
}

fn update(entry: &mut Entry, scenario: &Scenario, change: &Change, index: usize) {
    let object = &change.object;
    match change.kind {
        ChangeKind::DeletionBegan => entry.deleted = Some(index),
        ChangeKind::Removed => entry.is_removed = true,
        ChangeKind::Created | ChangeKind::Updated => {}
    }
    if entry.role == Role::Bookkeeping {
        return;
    }

    entry.has_keep_marker |= annotation(object, KEEP) == Some("true");
    entry.needs_operator = finalizers(object).contains(&WIDGET_FINALIZER);
    if change.actor == Actor::Person || scenario.asks(Flag::HoldVolumes) {
        entry.is_retained |= object["spec"]["persistentVolumeReclaimPolicy"] == "Retain";
    }

    match change.actor {
        Actor::Person => {
            entry.is_held_by_peer = mark_of_peer(object).is_some();
            entry.is_labelled = !object["metadata"]["labels"][ENV].is_null();
            if *entry.key == Subject::Child.key() && owners(object).is_empty() && !entry.has_keep_marker {
                entry.role = Role::Foreign;
                entry.owners.clear();
            }
        }
        Actor::Installer if entry.role == Role::Member && annotation(object, HELM_RELEASE) == Some(OTHER) => {
            entry.role = Role::Adopted;
        }
        _ => entry.is_held_by_peer |= mark_of_peer(object).is_some(),
    }
}

/// The UID of the PVC that a PersistentVolume is bound to.
pub fn pvc_of(object: &Value) -> Option<&str> {
    if object["kind"] == PV { object["spec"]["claimRef"]["uid"].as_str() } else { None }
}

fn mounts(own: &Key, object: &Value) -> Vec<Key> {
    let pod_spec = if own.kind == "Pod" { &object["spec"] } else { &object["spec"]["template"]["spec"] };
    let mut mounted = Vec::new();
    for volume in items(&pod_spec["volumes"]) {
        if let Some(name) = volume["secret"]["secretName"].as_str() {
            mounted.push(key("", "Secret", &own.namespace, name));
        }
        if let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str() {
            mounted.push(key("", PVC, &own.namespace, name));
        }
    }
    mounted
}
