//! unwind's own releases, and its unfinished teardowns.

use super::reader::Lister;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{NAMESPACE, SECRET};
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::Mark;
use crate::model::policy::Policy;
use crate::model::release::ReleaseId;
use crate::model::request::RecordEntry;
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::store::journal;
use crate::store::record::{self, Head, Record};
use crate::store::secrets::RecordKind;
use crate::util::text::join_truncated;

pub(super) fn list(lister: &mut Lister) {
    for secret in lister.select(SECRET, &RecordKind::Release.selector(), Depth::Metadata) {
        let Some(head) = Head::of(&secret) else { continue };
        let mut state = head.state.word().to_owned();
        if head.is_component {
            state.push_str(" (component)");
        }
        lister.add_release(&secret, &head.release, &state);
    }

    // A list of whole objects would make the server go through all Secrets once more.
    for secret in lister.select(SECRET, &RecordKind::Teardown.selector(), Depth::Metadata) {
        let name = RecordKind::Teardown.name_in(&secret.id).unwrap_or_default();
        let state = teardown_state(lister.view, &secret);
        lister.add_object(&secret, name, &state);
    }
}

fn teardown_state(view: &View, head: &Object) -> String {
    let whole = view.best_effort(Check::Hint).get(&head.id, Depth::Full);
    match whole.and_then(|head| journal::decode(view, &head).ok()) {
        Some(journal) if journal.targets.is_empty() => "unfinished teardown of a prune".into(),
        Some(journal) => format!("unfinished teardown of {}", join_truncated(journal.targets.values(), 10)),
        None => "unfinished teardown whose journal cannot be read".into(),
    }
}

pub(super) fn read(view: &View, release: &ReleaseId) -> Result<Option<Inventory>> {
    if let Some(record) = Record::read(view, release)? {
        return Ok(Some(inventory(release, &record.entries)));
    }
    view.settle()?;

    let reads = view.best_effort(Check::Hint);
    let lock = reads.get(&record::lock_of(release), Depth::Metadata);
    let namespace = reads.get(&ObjectRef::cluster_scoped(NAMESPACE, &release.namespace), Depth::Metadata);

    // A release's own namespace exists before its record and after it, and its mark is enough to resume from.
    if let Some(namespace) = namespace
        && release.has_applied(&namespace)
    {
        let entry = RecordEntry { id: namespace.id.clone(), uid: None, policy: Policy::default() };
        return Ok(Some(inventory(release, &[entry])));
    }
    // A run that was killed at its very end leaves only its lock.
    if lock.is_some() {
        return Ok(Some(inventory(release, &[])));
    }
    Ok(None)
}

pub fn inventory(release: &ReleaseId, entries: &[RecordEntry]) -> Inventory {
    let mut members = Vec::new();
    for RecordEntry { id, uid, policy } in entries.iter().cloned() {
        members.push(Member { id, uid, policy, role: MemberRole::Member });
    }
    Inventory::new(Source::Release(release.clone()), Some(Mark::Release(release.clone())), members)
}
