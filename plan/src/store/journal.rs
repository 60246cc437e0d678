//! Where the journal of a teardown is stored, and how a later run finds it.

use std::collections::BTreeSet;

use serde_json::json;

use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{LEASE, SECRET};
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::origin::Root;
use crate::model::progress::{Journal, Progress};
use crate::model::request::Request;
use crate::model::target::{Source, Target, TargetKey};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::store::format1::journal as format1;
use crate::store::secrets::{self, RecordKind, StoredSecret};
use crate::util::digest::digest;

/// The annotation that lists the digests of a journal's target keys.
const TARGETS: &str = "unwind.dev/targets";

/// Reads the journals of earlier runs whose targets are all among this request's.
pub fn resume(view: &View, namespace: &str, request: &Request) -> Result<Progress> {
    let keys = request.keys();
    let mut wanted: BTreeSet<String> = keys.iter().map(TargetKey::digest).collect();
    // Deleting a release also finishes a prune of it that was cut off.
    for target in &request.targets {
        if let Target::Release(release) = target {
            wanted.insert(TargetKey::of_prune(release).digest());
        }
    }

    let mut progress = Progress::default();
    for namespace in BTreeSet::from([namespace, "default"]) {
        let lock = lock_of(&head_in(namespace, &keys));
        if view.best_effort(Check::Hint).get(&lock, Depth::Metadata).is_some() {
            progress.is_locked = true;
        }

        let selector = RecordKind::Teardown.selector();
        let reads = view.best_effort(Check::Journals);
        for head in reads.select(SECRET, Within::Namespace(namespace), &selector, Depth::Metadata) {
            let Some(targets) = head.annotations.get(TARGETS) else { continue };
            if !targets.split(',').all(|key| wanted.contains(key)) {
                let other = view.best_effort(Check::Hint).get(&head.id, Depth::Full);
                if let Some(other) = other.and_then(|head| decode(view, &head).ok()) {
                    take_our_part(other, request, &mut progress);
                }
                continue;
            }
            let Some(head) = view.require(&head.id, Depth::Full)? else { continue };
            view.settle()?;
            progress.journal.merge(decode(view, &head)?);
            progress.stored_in.push(head.id.clone());
        }
    }
    Ok(progress)
}

/// A teardown of other targets keeps its journal, but may have begun with an installation that this request names.
fn take_our_part(other: Journal, request: &Request, progress: &mut Progress) {
    let is_ours = |root: &Root| {
        request.targets.iter().any(|target| match (target, &root.source) {
            (Target::Named(ours), Source::Named(theirs)) => ours == theirs,
            (Target::Release(ours), Source::Release(theirs)) => ours == theirs,
            _ => false,
        })
    };
    progress.in_other_teardowns.extend(other.lineage.keys().cloned());
    progress.journal.merge(Journal {
        lineage: other.lineage.into_iter().filter(|(_, root)| is_ours(root)).collect(),
        pins: other.pins.into_iter().filter(|(_, pin)| is_ours(&pin.root)).collect(),
        ..Journal::default()
    });
}

pub fn head_in(namespace: &str, keys: &[TargetKey]) -> ObjectRef {
    RecordKind::Teardown.head(namespace, &digest(joined_digests(keys).as_bytes()))
}

pub fn lock_of(head: &ObjectRef) -> ObjectRef {
    head.with_kind(LEASE)
}

pub fn decode(view: &View, head: &Object) -> Result<Journal> {
    Ok(secrets::decode::<format1::Journal>(view, head)?.into())
}

pub fn encode(journal: &Journal, head: &ObjectRef, keys: &[TargetKey]) -> Vec<StoredSecret> {
    let annotations = json!({TARGETS: joined_digests(keys)});
    secrets::encode(RecordKind::Teardown, head, annotations, &format1::Journal::from(journal))
}

fn joined_digests(keys: &[TargetKey]) -> String {
    let sorted: BTreeSet<String> = keys.iter().map(TargetKey::digest).collect();
    sorted.into_iter().collect::<Vec<_>>().join(",")
}
