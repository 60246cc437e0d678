//! What namespaces and CRDs take along, and others' objects that cannot work without the scope.

use foldhash::HashSet;

use super::{Scope, ScopeEntry, stranded};
use crate::analysis::webhooks;
use crate::installers::marks;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::inventory::MemberRole;
use crate::model::policy::Policy;
use crate::snapshot::view::Listing;
use crate::store::{record, secrets};
use crate::teardown::plan::Origin;

/// Something that returns this often is being written by a controller that we cannot stop.
const RETURNS_TOLERATED: usize = 2;

impl Scope<'_> {
    pub(super) fn add_contents(&mut self) {
        let context = self.context;
        // Owners first, so that the rest join as their descendants.
        for owned in [false, true] {
            let before = self.entries.len();
            for namespace in self.of_kind(NAMESPACE) {
                let contents = context.census.contents(&namespace.id().name).iter();
                let (small, large): (Vec<&LiveObject>, _) =
                    contents.partition(|o| matches!(o.id.kind.parts(), SECRET | CONFIG_MAP | ENDPOINTS));
                // Whether a Secret is housekeeping depends on the workloads and accounts that go.
                self.add_held(&namespace, large, owned);
                self.generated.extend(self.generated_in(&namespace.id().name));
                if self.entries.len() == before {
                    self.add_held(&namespace, small, owned);
                }
            }
            for crd in self.of_kind(CRD) {
                self.add_held(&crd, self.instances(&crd.object).unwrap_or_default().iter().collect(), owned);
            }
            if self.entries.len() > before {
                return;
            }
        }
    }

    fn add_held(&mut self, container: &ScopeEntry, objects: Vec<&LiveObject>, owned: bool) {
        let is_namespace = container.object.is(NAMESPACE);
        let takes_all = container.object.terminating || (is_namespace && container.is_target());
        for object in objects.into_iter().filter(|object| owned || object.owners.is_empty()) {
            if self.knows(&object.id) {
                continue;
            }
            let is_garbage =
                || !object.owners.is_empty() && object.owners.iter().all(|owner| self.is_gone(object, owner));
            let (origin, role) = if is_namespace && self.is_housekeeping(object) {
                (Origin::Housekeeping, None)
            } else if takes_all {
                (Origin::Contents, Some(MemberRole::Pinned).filter(|_| container.is_target()))
            } else if object.terminating || is_garbage() {
                (Origin::Contents, None)
            } else if self.context.dependents.matches(&object.id) {
                (Origin::Dependent, None)
            } else {
                continue;
            };
            self.admit(ScopeEntry::rooted(object, origin, &container.root.source, role, &Policy::default()));
        }
    }

    pub fn instances(&self, crd: &Object) -> Listing {
        let view = self.context.view;
        let kind = match view.catalog().by_plural(&crd.id.name) {
            Some(resource) => Some(resource.kind.clone()),
            None => view
                .get(&crd.id, Depth::Full)?
                .and_then(|crd| Resource::defined_by(crd.body()))
                .map(|defined| defined.kind),
        };
        kind.map_or(Ok(Vec::new()), |kind| view.list(kind, "", Depth::Metadata))
    }

    fn is_housekeeping(&self, object: &Object) -> bool {
        let progress = self.context.progress;
        let is_record = |release| secrets::is_part_of(object, &record::head_of(release));
        let is_token = || {
            let account = object.annotations.get("kubernetes.io/service-account.name");
            account.is_some_and(|name| {
                name == "default" || self.has(&ObjectRef::new(SERVICE_ACCOUNT, object.id.ns(), name))
            })
        };
        let by_kind = match object.id.kind.parts() {
            LEASE => true,
            SERVICE_ACCOUNT => &*object.id.name == "default",
            CONFIG_MAP => &*object.id.name == "kube-root-ca.crt",
            SECRET => self.releases.iter().any(is_record) || is_token(),
            ENDPOINTS | ENDPOINT_SLICE => object.is_managed_by("kube-controller-manager"),
            _ => false,
        };
        let is_generated = self.is_generated(&object.id) && !is_somebodys(object);
        !object.needs_finalizing() && (by_kind || is_generated || progress.times_back(&object.id) >= RETURNS_TOLERATED)
    }

    pub fn is_generated(&self, id: &ObjectRef) -> bool {
        self.generated.contains(id) || self.context.progress.generated.contains(id)
    }

    /// The Secrets and ConfigMaps that a workload in the scope mounts and an account in the scope could have made.
    fn generated_in(&self, namespace: &str) -> HashSet<ObjectRef> {
        let (view, controllers) = (self.context.view, &self.context.controllers);
        let local = self.context.census.contents(namespace).iter().filter_map(|object| self.index_of(&object.id));
        let uses = local.filter_map(|index| self.entries[index].object.workload()).flat_map(|pods| &pods.uses);
        let mounted = uses.filter(|(kind, _)| matches!(*kind, SECRET | CONFIG_MAP));
        let mut mounted: HashSet<_> = mounted.map(|(kind, name)| ObjectRef::new(*kind, namespace, name)).collect();
        mounted.retain(|id| !self.knows(id));
        for kind in mounted.iter().map(|id| id.kind.clone()).collect::<HashSet<GroupKind>>() {
            let goes = |(home, name): &crate::analysis::rbac::Account| {
                let runs_here =
                    || controllers.running_as(&(home.clone(), name.clone())).iter().any(|w| self.has(&w.id));
                name.as_ref().is_some_and(|name| self.has(&ObjectRef::new(SERVICE_ACCOUNT, home, name))) || runs_here()
            };
            let mut grants =
                controllers.rbac().granted_in(Some(namespace.into())).filter(|grant| grant.accounts.iter().any(goes));
            if !view
                .catalog()
                .get(&kind)
                .is_some_and(|resource| grants.any(|grant| grant.fit(view, resource, &["create"]).is_some()))
            {
                mounted.retain(|id| id.kind != kind);
            }
        }
        mounted
    }

    pub(super) fn add_dependents(&mut self) {
        let context = self.context;
        let mut found = Vec::new();
        for stranded in stranded::resources(self).into_iter().filter(|stranded| stranded.object.needs_finalizing()) {
            let crd = context
                .view
                .catalog()
                .get(&stranded.object.id.kind)
                .map(|resource| ObjectRef::new(CRD, "", &resource.crd_name()));
            let is_of_our_crd = crd.is_some_and(|crd| self.stays.contains_key(&crd));
            if stranded.object.terminating && !context.options.abandon {
                found.push((stranded.object, Origin::AlreadyTerminating, stranded.source));
            } else if is_of_our_crd && context.dependents.matches(&stranded.object.id) {
                found.push((stranded.object, Origin::Dependent, stranded.source));
            }
        }
        if !context.dependents.is_empty() {
            let callers = stranded::callers(self).into_iter().filter(|caller| !caller.object.is(CRD));
            found.extend(callers.map(|caller| (caller.object, Origin::Dependent, caller.source)));
            // A backend may write its webhook once more as it stops, when its Service is gone already.
            let was_ours = |call: &webhooks::Call| {
                context.progress.services.contains(&call.service)
                    && context.view.peek(&call.service, Depth::Metadata).is_none()
            };
            let late = webhooks::callers(context.view)
                .into_iter()
                .filter(|caller| webhooks::calls(caller).iter().any(was_ours));
            found.extend(
                late.filter_map(|caller| Some((caller, Origin::Dependent, self.inventories.keys().next()?.clone()))),
            );
        }
        for (object, origin, source) in found {
            if origin == Origin::AlreadyTerminating || context.dependents.matches(&object.id) {
                self.admit(ScopeEntry::rooted(&object, origin, &source, None, &Policy::default()));
            }
        }
    }
}

/// Whether an installer or a person, and not a program in the scope, made the object.
fn is_somebodys(object: &Object) -> bool {
    !marks::claimants_of(object).is_empty()
        || object.managers.iter().any(|manager| manager.starts_with("kubectl") || manager.starts_with("unwind/"))
}
