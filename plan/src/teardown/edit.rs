//! Changes to objects that stay, as merge patches that hold only for the version they were made from.

use serde_json::{Value, json};

use crate::installers::marks::{self, Mark};
use crate::installers::vela;
use crate::k8s::identity::{ReleaseId, Uid};
use crate::k8s::object::{Object, Owner};
use crate::model::policy::Policy;
use crate::store::record::{self, RELEASE_MARK, holder_key};
use crate::util::json::{Lookup, combine, satisfies};

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Takes off a release's mark and field manager. For a shared object, one of `others` must still hold it.
    Leave { release: ReleaseId, others: Vec<ReleaseId> },
    /// Takes off another installer's mark, so that its controller does not delete the object.
    Unmark { mark: Mark, shared: bool },
    /// Removes owner references, so that the garbage collector does not delete it, and may add one that stays.
    Detach { owners: Vec<Uid>, anchor: Option<Owner> },
}

impl Edit {
    pub fn may_become_deletion(&self) -> bool {
        matches!(self, Self::Leave { others, .. } if !others.is_empty())
            || matches!(self, Self::Unmark { shared: true, .. })
    }
}

#[derive(Debug, PartialEq)]
pub enum Change {
    Nothing,
    Patch(Value),
    /// We have become its last holder.
    Replan,
}

pub fn change(edits: &[Edit], live: &Value) -> Change {
    let mut patch = json!({});
    let note = |key: &str| live["metadata"]["annotations"][key].as_str().unwrap_or("");
    let mut managers = live.items("/metadata/managedFields").to_vec();
    for edit in edits {
        match edit {
            Edit::Leave { release, others } => {
                let holds = |other: &ReleaseId| {
                    [&holder_key(other), RELEASE_MARK].iter().any(|key| note(key) == other.to_string())
                };
                if !others.is_empty() && !others.iter().any(holds) {
                    return Change::Replan;
                }
                for key in
                    [&holder_key(release), RELEASE_MARK].into_iter().filter(|key| note(key) == release.to_string())
                {
                    combine(&mut patch, &json!({"metadata": {"annotations": {key: null}}}));
                }
                managers.retain(|entry| entry.str("/manager") != release.manager());
            }
            Edit::Unmark { mark, shared } => {
                if let Mark::Claim(ours) = mark
                    && *shared
                    && vela::sharers(note(vela::SHARED_BY)).all(|sharer| sharer == *ours)
                {
                    return Change::Replan;
                }
                combine(&mut patch, &mark.removal(live).unwrap_or_else(|| json!({})));
            }
            Edit::Detach { owners, anchor } => {
                let references = live.items("/metadata/ownerReferences");
                let stays = |reference: &&Value| !owners.contains(&reference.str("/uid").into());
                let mut rest: Vec<_> = references.iter().filter(stays).cloned().collect();
                let missing =
                    anchor.iter().filter(|anchor| references.iter().all(|known| *known.str("/uid") != *anchor.uid.0));
                rest.extend(missing.map(|Owner { api_version, kind, name, uid, .. }| json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid})));
                if rest != references {
                    combine(&mut patch, &json!({"metadata": {"ownerReferences": rest}}));
                }
            }
        }
    }
    if managers.len() < live.items("/metadata/managedFields").len() {
        // The server ignores an empty list here; one empty entry is how it is cleared.
        let managers = if managers.is_empty() { vec![json!({})] } else { managers };
        combine(&mut patch, &json!({"metadata": {"managedFields": managers}}));
    }
    if satisfies(live, &patch) { Change::Nothing } else { Change::Patch(conditional(patch, live)) }
}

/// Makes a patch fail with a conflict unless the object is still as it was read.
pub fn conditional(mut patch: Value, live: &Value) -> Value {
    let meta = &live["metadata"];
    combine(&mut patch, &json!({"metadata": {"uid": meta["uid"], "resourceVersion": meta["resourceVersion"]}}));
    patch
}

/// Whether a decision to delete still holds: nobody has claimed, joined, owned or kept the object since.
pub fn has_same_ownership(planned: &Object, live: &Object) -> bool {
    let ownership = |object: &Object| {
        let keep = Policy::read(&object.labels, &object.annotations).0.keep;
        (marks::claimants_of(object), record::marked_by(object).collect::<Vec<_>>(), keep)
    };
    let was_owner = |owner: &Owner| planned.owners.iter().any(|known| known.uid == owner.uid);
    ownership(planned) == ownership(live) && live.owners.iter().all(was_owner)
}
