//! What a teardown has learned and could not learn again, since inventories and owners die along the way.
//!
//! The serialised part is the journal: a stored format, so fields may be added but never changed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::external::ExternalKey;
use crate::k8s::identity::{Name, ObjectRef, Uid, digest};
use crate::k8s::kinds::{LEASE, NAMESPACE, SECRET};
use crate::k8s::object::{Depth, Object, Owner};
use crate::model::error::Result;
use crate::model::inventory::{HookPhase, Inventory};
use crate::model::keep::KeepReason;
use crate::model::target::{Source, Target};
use crate::snapshot::view::View;
use crate::store::secrets::{self, RecordKind};
use crate::teardown::plan::{Origin, Root};
use crate::teardown::{Prune, Request};

const TARGETS: &str = "unwind.dev/targets";

/// An object in the scope that nothing would lead to once the rest is gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pin {
    pub id: ObjectRef,
    pub origin: Origin,
    pub root: Arc<Root>,
}

/// A second owner that a staying descendant has for as long as its own owners live.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Anchor {
    pub id: ObjectRef,
    pub root: Arc<Root>,
    pub owners: Vec<Uid>,
    pub to: Uid,
}

/// Where descendants could be.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reach {
    pub namespaces: BTreeSet<Name>,
    pub everywhere: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    pub(crate) targets: BTreeMap<String, Source>,
    pub(crate) inventories: Vec<Inventory>,
    /// Everything that has been in the scope, so that its late children can be recognised.
    pub(crate) lineage: foldhash::HashMap<Uid, Arc<Root>>,
    pub(crate) pins: BTreeMap<Uid, Pin>,
    pub(crate) anchors: BTreeMap<Uid, Anchor>,
    /// Secrets and ConfigMaps that were found to be housekeeping while their workloads were still there.
    pub(crate) generated: BTreeSet<ObjectRef>,
    pub(crate) reach: Reach,
    pub(crate) services: BTreeSet<ObjectRef>,
    pub(crate) backends: BTreeSet<(ObjectRef, ExternalKey)>,
    pub hooks_run: BTreeSet<(Uid, HookPhase)>,
    /// What the user was told would stay.
    #[serde(skip)]
    pub(crate) promised: BTreeMap<Uid, KeepReason>,
    #[serde(skip)]
    pub accepted: HashSet<ObjectRef>,
    /// What this run has edited so that it stays.
    #[serde(skip)]
    pub let_go: HashSet<Uid>,
    /// What this run has proven gone.
    #[serde(skip)]
    pub gone: HashSet<ObjectRef>,
    /// How many different objects each name has stood for.
    #[serde(skip)]
    pub(crate) returns: BTreeMap<ObjectRef, usize>,
    /// The first plan of this run has been accepted.
    #[serde(skip)]
    pub(crate) begun: bool,
    /// The journals that this was read from.
    #[serde(skip)]
    pub journals: Vec<ObjectRef>,
    /// Another run on the same targets is under way, or was killed.
    #[serde(skip)]
    pub is_locked: bool,
}

impl Progress {
    /// Takes in what a plan found, and tells whether the journal is now out of date.
    pub fn learn(&mut self, found: Self) -> bool {
        let size = |progress: &Self| {
            let members: usize = progress.inventories.iter().map(|inventory| 1 + inventory.members.len()).sum();
            let companions = progress.pins.values().filter(|pin| pin.origin == Origin::Companion).count();
            (members, progress.lineage.len(), progress.pins.len(), companions, progress.anchors.len())
        };
        let before = size(self);
        let renewed: BTreeSet<_> = found.inventories.iter().map(|inventory| &inventory.source).collect();
        self.inventories.retain(|known| !renewed.contains(&known.source));
        self.inventories.extend(found.inventories);
        self.targets.extend(found.targets);
        self.lineage.extend(found.lineage);
        // A companion is found by its pin alone, and a descendant that is being orphaned is about to become one.
        let is_news = |(uid, pin): &(Uid, Pin)| pin.origin != Origin::Descendant || !self.pins.contains_key(uid);
        let pins: Vec<_> = found.pins.into_iter().filter(is_news).collect();
        self.pins.extend(pins);
        self.anchors.extend(found.anchors);
        self.reach.namespaces.extend(found.reach.namespaces);
        self.reach.everywhere |= found.reach.everywhere;
        self.generated.extend(found.generated);
        self.services.extend(found.services);
        self.backends.extend(found.backends);
        self.hooks_run.extend(found.hooks_run);
        self.promised.extend(found.promised);
        self.begun |= found.begun;
        before != size(self)
    }

    /// A fresh reading with what earlier ones knew, or the last reading if the record is gone.
    pub(crate) fn complete(&self, source: &Source, fresh: Option<Inventory>) -> Option<Inventory> {
        match (fresh, self.inventories.iter().find(|earlier| earlier.source == *source)) {
            (Some(fresh), Some(earlier)) => Some(fresh.remembering(earlier)),
            (fresh, earlier) => fresh.or_else(|| earlier.cloned()),
        }
    }

    pub(crate) fn is_anchor(&self, child: &Object, owner: &Owner) -> bool {
        self.anchors.get(&child.uid).is_some_and(|anchor| anchor.to == owner.uid)
    }

    /// From then on the caller may have lost its own rights.
    pub fn has_accepted_a_namespace(&self) -> bool {
        self.accepted.iter().any(|id| id.is(NAMESPACE))
    }

    /// Makes the children of a hook's Job ours to await.
    pub fn ran_hook(&mut self, id: &ObjectRef, uid: Uid, source: &Source) {
        let root = Root { id: id.clone(), source: source.clone(), policy: Default::default(), role: None };
        self.lineage.insert(uid, Arc::new(root));
        self.reach.namespaces.extend(id.namespace.clone());
    }

    /// Notes that an object which we deleted is there again.
    pub fn came_back(&mut self, id: &ObjectRef) {
        *self.returns.entry(id.clone()).or_default() += 1;
    }

    pub fn times_back(&self, id: &ObjectRef) -> usize {
        self.returns.get(id).copied().unwrap_or(0)
    }

    /// Reads the journals of earlier runs whose targets are all among these.
    pub fn resume(view: &View, namespace: &str, request: &Request) -> Result<Self> {
        let keys = request.keys();
        let prunes = request.targets.iter().filter_map(|target| match target {
            Target::Source(Source::Release(release)) => Some(Prune::key(release)),
            _ => None,
        });
        let wanted: BTreeSet<_> = keys.iter().cloned().chain(prunes).map(|key| digest(key.as_bytes())).collect();
        let mut progress = Self::default();
        for home in BTreeSet::from([namespace, "default"]) {
            let lock = ObjectRef { kind: LEASE.into(), ..Self::journal_in(home, &keys) };
            progress.is_locked |= view.peek(&lock, Depth::Metadata).is_some();
            for head in view.select(SECRET, home, &RecordKind::Teardown.selector(), Depth::Metadata).unwrap_or_default()
            {
                let covered =
                    head.annotations.get(TARGETS).is_some_and(|all| all.split(',').all(|key| wanted.contains(key)));
                if let Some(head) = covered.then(|| view.require(&head.id, Depth::Full)).transpose()?.flatten() {
                    view.settle()?;
                    progress.learn(secrets::decode(view, &head)?);
                    progress.journals.push(head.id.clone());
                }
            }
        }
        Ok(progress)
    }

    pub fn journal_in(namespace: &str, keys: &[String]) -> ObjectRef {
        RecordKind::Teardown.head(namespace, &digest(Self::digests(keys).as_bytes()))
    }

    pub fn encode(&self, journal: &ObjectRef, keys: &[String]) -> Vec<(ObjectRef, Value)> {
        secrets::encode(RecordKind::Teardown, journal, json!({TARGETS: Self::digests(keys)}), self)
    }

    fn digests(keys: &[String]) -> String {
        let sorted: BTreeSet<_> = keys.iter().map(|key| digest(key.as_bytes())).collect();
        sorted.into_iter().collect::<Vec<_>>().join(",")
    }
}
