//! What a backup holds.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::kinds::DATA;
use crate::model::external_kinds::Nature;
use crate::model::policy::Position;
use crate::model::saved_plan::ClusterIdentity;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackupHeader {
    pub cluster: ClusterIdentity,
    /// The title of the teardown's plan.
    pub title: String,
    /// When it was last written, in RFC 3339 and UTC, which sorts as text.
    pub time: String,
    /// A digest of the cluster and the targets. A resumed teardown has the same one.
    pub teardown: String,
    /// Some of the objects that earlier runs deleted, if their backup was not there to be continued.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<ObjectRef>,
}

/// Stands in the default folder for a backup that was saved elsewhere, so that no older one is taken for the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackupNote {
    pub backup: BackupHeader,
    /// Its absolute path, or its address in a store.
    pub place: String,
    pub namespaces: BTreeSet<Name>,
}

/// What a restore has to know about an object, and cannot read from the object itself.
#[derive(Clone, Debug, PartialEq)]
pub struct IndexEntry {
    pub id: ObjectRef,
    pub uid: Uid,
    /// Changes when the object's content does.
    pub version: Name,
    pub treatment: Treatment,
    /// The installation that it was deleted with. Positions count only within one.
    pub installation: Name,
    pub position: Position,
    /// An installer or the user listed it, or a person has written it into a namespace that is being deleted.
    pub is_member: bool,
    pub has_owners: bool,
    /// A teardown had already changed it when it was saved.
    pub is_touched: bool,
    pub loss: Option<Loss>,
}

/// What the teardown does to a saved object.
#[derive(Clone, Debug, PartialEq)]
pub enum Treatment {
    Deleted,
    /// It is kept, and this merge patch removes its installation's labels and annotations.
    Kept {
        unmarking: Value,
    },
}

/// An external resource that is destroyed with its object.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub nature: Nature,
    pub id: Option<String>,
    pub size: Option<String>,
}

#[derive(Clone, Debug)]
pub struct SavedObject {
    pub entry: IndexEntry,
    /// The object as the server sent it. Text takes a fraction of the memory that a parsed value does.
    json: Box<str>,
}

impl SavedObject {
    pub fn new(entry: IndexEntry, body: &Value) -> Self {
        Self::from_json(entry, body.to_string().into())
    }

    /// The text must have been written from a value.
    pub fn from_json(entry: IndexEntry, json: Box<str>) -> Self {
        Self { entry, json }
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    pub fn body(&self) -> Value {
        serde_json::from_str(&self.json).expect("it was written from a value that is not too deep")
    }
}

impl IndexEntry {
    /// Whether this is the better copy to restore, given one that the same teardown saved earlier.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        if self.uid != earlier.uid {
            // A controller that makes a Secret again puts a new password in it. An installer writes what the user
            // wants, but a new PVC has an empty disk.
            return self.is_member && !self.is_touched && !DATA.contains(&self.id.kind.parts());
        }
        match (&earlier.treatment, &self.treatment) {
            (Treatment::Kept { .. }, Treatment::Kept { .. }) => false,
            (Treatment::Deleted, Treatment::Deleted) => {
                let was_orphaned = earlier.has_owners && !self.has_owners;
                self.version != earlier.version && !self.is_touched && !was_orphaned
            }
            _ => true,
        }
    }
}

/// The installations that an earlier backup has, of which nothing is left, and that somebody has installed again.
/// Their teardown is a new one. A backup of both would restore one install's disks with the other's passwords.
pub fn installed_anew<'e>(
    earlier: impl Iterator<Item = &'e IndexEntry>,
    later: impl Iterator<Item = &'e IndexEntry>,
) -> BTreeSet<Name> {
    let saved: HashMap<&ObjectRef, &Uid> = earlier.map(|entry| (&entry.id, &entry.uid)).collect();
    let (mut anew, mut remaining) = (BTreeSet::new(), BTreeSet::new());
    for entry in later.filter(|entry| entry.treatment == Treatment::Deleted) {
        match saved.get(&entry.id) {
            Some(uid) if **uid == entry.uid => remaining.insert(entry.installation.clone()),
            Some(_) if entry.is_member => anew.insert(entry.installation.clone()),
            _ => continue,
        };
    }
    &anew - &remaining
}
