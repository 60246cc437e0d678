//! Whether an object that the scope has reached must stay after all.

use super::{Scope, ScopeEntry};
use crate::installers::marks::{Claimant, Installer};
use crate::installers::{Holder, vela};
use crate::k8s::identity::{ObjectRef, ReleaseId};
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, Object};
use crate::model::inventory::MemberRole;
use crate::model::keep::KeepReason;
use crate::model::options::Include;
use crate::model::policy::Keep;
use crate::store::record;
use crate::teardown::plan::Origin;

impl Scope<'_> {
    pub(super) fn verdict(&self, entry: &ScopeEntry) -> Option<KeepReason> {
        let (context, object) = (self.context, &*entry.object);
        if context.keep.matches(&object.id) {
            return Some(KeepReason::KeepFlag);
        }
        let stay = self.spared.get(&object.uid).cloned().or_else(|| self.own_reason(entry))?;
        (!context.view.is_being_deleted(object)).then_some(stay)
    }

    fn own_reason(&self, entry: &ScopeEntry) -> Option<KeepReason> {
        let (options, object) = (self.context.options, &*entry.object);
        // A Deployment copies its annotations to its ReplicaSets.
        let copied =
            entry.origin == Origin::Descendant && matches!(object.id.kind.parts(), REPLICA_SET | CONTROLLER_REVISION);
        if let Some(Keep::Marked(marker)) =
            entry.policy.keep.as_ref().filter(|_| !copied && !options.includes(&Include::Kept))
        {
            return Some(KeepReason::Marked(marker.clone()));
        }
        let others = if copied { Vec::new() } else { self.other_holders(entry) };
        if !others.is_empty() {
            return Some(KeepReason::Shared(others));
        }
        if options.is_replacement && IRREPLACEABLE.contains(&object.id.kind.parts()) {
            return Some(KeepReason::Irreplaceable);
        }
        if object.is(NAMESPACE) && SYSTEM_NAMESPACES.contains(&&*object.id.name) {
            return Some(KeepReason::SystemNamespace);
        }
        let is_left = entry.origin == Origin::Member && entry.root.role == Some(MemberRole::LeftCrd);
        (is_left && !options.includes(&Include::Crds)).then_some(KeepReason::LeftCrd)
    }

    pub fn is_let_go_by(&self, release: &ReleaseId, object: &Object) -> bool {
        self.releases.contains(release)
            || (self.context.prune.is_some_and(|prune| prune.release == *release) && self.pruned.contains(&object.id))
    }

    /// The live releases that hold an object and go on holding it.
    pub fn remaining_releases(&self, object: &Object) -> Vec<ReleaseId> {
        if record::marked_by(object).all(|release| self.is_let_go_by(&release, object)) {
            return Vec::new();
        }
        record::holders(self.context.view, object)
            .into_iter()
            .filter(|release| !self.is_let_go_by(release, object))
            .collect()
    }

    fn other_holders(&self, entry: &ScopeEntry) -> Vec<String> {
        let object = &*entry.object;
        // Whoever names an object or its namespace means it, even if one release lists it.
        let indirect = matches!(entry.origin, Origin::Descendant | Origin::Volume | Origin::Companion);
        let counts = indirect || entry.policy.is_shared() || record::marked_by(object).nth(1).is_some();
        let releases = if counts { self.remaining_releases(object) } else { Vec::new() };
        let remains = |sharer: &Claimant| {
            let id = ObjectRef::new(Holder::VelaApplication.kind(), &sharer.namespace, &sharer.name);
            sharer.by == Installer::Vela
                && !self.has(&id)
                && !matches!(self.context.view.get(&id, Depth::Metadata), Ok(None))
        };
        let shared_by = object.annotations.get(vela::SHARED_BY).filter(|_| entry.origin != Origin::Descendant);
        let applications = vela::sharers(shared_by.unwrap_or("")).filter(remains);
        releases
            .iter()
            .map(|release| format!("release {release}"))
            .chain(applications.map(|app| app.to_string()))
            .collect()
    }
}
