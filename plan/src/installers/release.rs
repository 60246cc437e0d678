//! A release of ours as an inventory.

use super::marks::Mark;
use crate::k8s::identity::{ObjectRef, ReleaseId};
use crate::k8s::kinds::NAMESPACE;
use crate::k8s::object::Depth;
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::target::Source;
use crate::snapshot::view::View;
use crate::store::record::{self, Record, RecordEntry};

pub fn read(view: &View, release: &ReleaseId) -> Result<Option<Inventory>> {
    if let Some(record) = Record::read(view, release)? {
        return Ok(Some(of(release, &record.entries)));
    }
    view.settle()?;
    // A run that was killed at its very end leaves only its lock.
    let is_locked = view.peek(&record::lock_of(release), Depth::Metadata).is_some();
    // A release's own namespace exists before its record and after it, and its mark is enough to resume from.
    let namespace = view.peek(&ObjectRef::new(NAMESPACE, "", &release.namespace), Depth::Metadata);
    let marked = namespace.filter(|namespace| Mark::Release(release.clone()).is_on(namespace));
    let entry = marked.map(|namespace| RecordEntry { id: namespace.id.clone(), uid: None, policy: Default::default() });
    Ok((is_locked || entry.is_some()).then(|| of(release, entry.as_slice())))
}

pub fn of(release: &ReleaseId, entries: &[RecordEntry]) -> Inventory {
    let member = |RecordEntry { id, uid, policy }| Member { id, uid, policy, role: MemberRole::Member };
    let members = entries.iter().cloned().map(member).collect();
    Inventory::new(Source::Release(release.clone()), Some(Mark::Release(release.clone())), members)
}
