//! Which objects of a plan a backup saves.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::edit::{self, Edit, PatchDecision};
use super::plan::{Action, Node, Plan};
use crate::external::{Footprint, OnDeletion};
use crate::installers;
use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::kinds::{CONFIG_MAP, CONTROL_PLANE_CHILDREN, ENDPOINTS, JOB, LEASE, POD, SECRET};
use crate::k8s::object::Object;
use crate::model::backup::{IndexEntry, Loss, Treatment};

use crate::model::origin::Origin;
use crate::model::policy::Position;
use crate::model::progress::Progress;
use crate::model::rules::Rules;
use crate::model::target::Source;
use crate::store::record::{Head, ReleaseState};
use crate::store::secrets::RecordKind;
use crate::util::digest::digest;
use crate::util::json::within;

const ENDPOINTS_CONTROLLER: &str = "endpoints.kubernetes.io/managed-by";

/// An object to save. Its entry is complete once the object has been read.
pub struct Wanted<'p> {
    pub entry: IndexEntry,
    edits: &'p [Edit],
}

impl Wanted<'_> {
    pub fn deleted(entry: IndexEntry) -> Self {
        Self { entry, edits: &[] }
    }

    pub fn completed(&self, live: &Value) -> IndexEntry {
        let mut entry = self.entry.clone();
        if let Treatment::Kept { unmarking } = &mut entry.treatment
            && let PatchDecision::Send(patch) = edit::decide(self.edits, live)
        {
            *unmarking = within(&patch, &json!({"metadata": {"labels": null, "annotations": null}}));
        }
        entry
    }
}

pub fn wanted<'p>(plan: &'p Plan, progress: &Progress, rules: &Rules) -> Vec<Wanted<'p>> {
    let mut losses = losses(plan);
    let mut names: HashMap<&Source, Name> = HashMap::default();

    let mut wanted = Vec::new();
    for node in plan.nodes.iter().filter(|node| is_worth_saving(node, progress)) {
        let object = &node.object;
        let installation = names.entry(node.source()).or_insert_with(|| node.source().to_string().into());
        let mut entry = entry_for(object, installation.clone());
        entry.position = node.root.policy.position();
        // A controller may have made it again, under a name that the user has given.
        let has_author =
            |manager: &str| rules.products().is_author(manager) || installers::is_written_as(object, manager);
        entry.is_member = if progress.is_under_way() {
            matches!(node.origin, Origin::Member | Origin::Contents)
                && object.managers.iter().any(|manager| has_author(manager))
        } else {
            node.origin == Origin::Member
        };
        entry.is_touched |= progress.has_deleted(&object.id);
        entry.loss = losses.remove(&object.uid);
        if !node.is_deletion() {
            entry.treatment = Treatment::Kept { unmarking: json!({}) };
        }
        wanted.push(Wanted { entry, edits: node.edits() });
    }

    // A record is a node only if its namespace is deleted.
    let deleted: HashSet<&Uid> =
        plan.nodes.iter().filter(|node| node.is_deletion()).map(|node| &node.object.uid).collect();
    for record in plan.releases.records.iter().filter(|record| !deleted.contains(&record.uid)) {
        wanted.push(Wanted::deleted(entry_for(record, "".into())));
    }
    wanted
}

pub(crate) fn entry_for(object: &Object, installation: Name) -> IndexEntry {
    // A generation ignores the status, which changes all the time during a teardown.
    let version = match object.generation {
        Some(generation) => {
            digest(format!("{generation} {:?} {:?}", object.labels, object.annotations).as_bytes()).into()
        }
        None => object.version.clone(),
    };
    let is_deleted_record = Head::of(object).is_some_and(|head| head.state == ReleaseState::Deleting);

    IndexEntry {
        id: object.id.clone(),
        uid: object.uid.clone(),
        version,
        treatment: Treatment::Deleted,
        installation,
        position: Position::default(),
        is_member: false,
        has_owners: !object.owners.is_empty(),
        is_touched: object.terminating || is_deleted_record || installers::undo_our_suspension(object).is_some(),
        loss: None,
    }
}

/// Whether a backup that has the object as it was planned lacks a later edit.
pub fn is_outdated(node: &Node, live: &Object) -> bool {
    let version = |object: &Object| entry_for(object, "".into()).version;
    !is_made_again(live, node.origin) && version(&node.object) != version(live)
}

fn losses(plan: &Plan) -> HashMap<&Uid, Loss> {
    let mut losses = HashMap::default();
    for stake in &plan.stakes {
        losses.extend(loss_of(&stake.footprint).map(|loss| (&stake.uid, loss)));
    }
    losses
}

pub(crate) fn loss_of(footprint: &Footprint) -> Option<Loss> {
    let loss = Loss { nature: footprint.nature, id: footprint.id.clone(), size: footprint.size.clone() };
    (footprint.on_deletion != OnDeletion::Outlives).then_some(loss)
}

/// The UIDs by which a run knows the backup of a teardown that it continues, widens or unblocks.
pub fn signs_of_earlier_run<'p>(plan: &'p Plan, progress: &'p Progress, is_resumed: bool) -> HashSet<&'p Uid> {
    let mut uids: HashSet<&Uid> = progress.journal.lineage.keys().collect();
    // The plan may contain an unfinished teardown, as a namespace does, or be a part of one.
    let shows_teardown = |object: &Object| is_journal(object) || progress.in_other_teardowns.contains(&object.uid);
    let is_resumed = is_resumed || plan.nodes.iter().any(|node| shows_teardown(&node.object));
    // A restore can undo a teardown and leave some of its objects as they were, so an object alone is no sign.
    for object in plan.nodes.iter().map(|node| &node.object).filter(|object| is_resumed || object.terminating) {
        uids.insert(&object.uid);
        uids.extend(object.owners.iter().map(|owner| &owner.uid));
    }
    uids.extend(plan.releases.records.iter().filter(|_| is_resumed).map(|record| &record.uid));
    uids
}

/// The members that earlier runs have deleted, of the installations whose teardown this plan continues.
pub fn deleted_earlier(plan: &Plan, progress: &Progress) -> BTreeSet<ObjectRef> {
    let lineage = &progress.journal.lineage;
    let mut anew: HashSet<&Source> = plan.nodes.iter().map(Node::source).collect();
    for remaining in plan.nodes.iter().filter(|node| lineage.contains_key(&node.object.uid)) {
        anew.remove(remaining.source());
    }

    let mut deleted: BTreeSet<ObjectRef> = plan.releases.gone.iter().cloned().collect();
    for root in lineage.values().filter(|_| !progress.stored_in.is_empty()) {
        if root.role.is_some() && !anew.contains(&root.source) {
            deleted.insert(root.id.clone());
        }
    }
    for id in plan.nodes.iter().map(|node| &node.object.id).chain(plan.kept.iter().map(|kept| &kept.id)) {
        deleted.remove(id);
    }
    // No restore runs these again once they have finished.
    deleted.retain(|id| !matches!(id.kind.parts(), JOB | POD));
    deleted
}

fn is_journal(object: &Object) -> bool {
    object.is(SECRET) && object.labels.match_query(&RecordKind::Teardown.selector())
}

fn is_worth_saving(node: &Node, progress: &Progress) -> bool {
    match &node.action {
        Action::Hooks(_) | Action::Blocked(_) => false,
        // A held volume carries a mark that says all there is to know.
        Action::Edit(edits) => !edits.iter().all(|edit| *edit == Edit::HoldVolume),
        Action::Delete | Action::Await(_) | Action::WithNamespace => {
            let is_delete_hook = node.is_late && installers::is_hook(&node.object);
            // A finalizer may have started it in order to destroy something. One that is older is in the backup already.
            let is_late_run = progress.is_under_way()
                && node.origin != Origin::Member
                && matches!(node.object.id.kind.parts(), JOB | POD);
            node.origin != Origin::AlreadyTerminating
                && !is_delete_hook
                && !is_late_run
                && !is_made_again(&node.object, node.origin)
        }
    }
}

/// Whether the control plane or a running program makes the object again, with nothing lost.
pub(crate) fn is_made_again(object: &Object, origin: Origin) -> bool {
    if origin == Origin::Member {
        return false;
    }
    match object.id.kind.parts() {
        _ if object.is_in_every_namespace() => object.is(CONFIG_MAP) || object.managers.is_empty(),
        LEASE => true,
        SECRET => is_journal(object),
        // Those of a Service without a selector are somebody's own.
        ENDPOINTS => {
            object.is_managed_by("kube-controller-manager") || object.labels.get(ENDPOINTS_CONTROLLER).is_some()
        }
        kind if CONTROL_PLANE_CHILDREN.contains(&kind) => {
            !object.owners.is_empty() || matches!(origin, Origin::Companion | Origin::MadeFor | Origin::Housekeeping)
        }
        _ => false,
    }
}
