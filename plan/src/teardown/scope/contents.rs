//! What is deleted along with a namespace or a CRD.

use crate::installers;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, Within};
use crate::k8s::kinds::{CONFIG_MAP, CRD, ENDPOINTS, NAMESPACE, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::inventory::MemberRole;
use crate::model::options::Include;
use crate::model::origin::Origin;
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::snapshot::read::Unreadable;
use crate::snapshot::view::View;
use crate::teardown::scope::{Scope, ScopeEntry, holders, housekeeping, injected};

/// Which of a container's objects one pass looks at.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    WithoutOwners,
    WithoutNamespacedOwners,
    All,
}

pub(super) fn add(scope: &mut Scope) {
    // Owners come first, so that the rest can join as their descendants.
    let before = scope.entries.len();
    for pass in [Pass::WithoutOwners, Pass::WithoutNamespacedOwners, Pass::All] {
        add_pass(scope, pass);
        if scope.entries.len() > before {
            return;
        }
    }
    add_what_finalizers_delete(scope);
}

/// These do not keep their namespace, since they will be gone in any case.
fn add_what_finalizers_delete(scope: &mut Scope) {
    let namespaces = scope.of_kind(NAMESPACE);
    if namespaces.is_empty() {
        return;
    }

    let deleted = holders::deleted_by_finalizers(scope);
    for namespace in namespaces {
        for object in scope.context.index.contents(&namespace.id().name).iter() {
            if deleted.contains(&object.id) && !injected::was_made_by_somebody(scope, object) {
                let source = &namespace.root.source;
                scope.admit(ScopeEntry::rooted(object, Origin::Contents, source, None, &Policy::default()));
            }
        }
    }
}

fn is_in_pass(scope: &Scope, object: &Object, pass: Pass) -> bool {
    match pass {
        Pass::WithoutOwners => object.owners.is_empty(),
        Pass::WithoutNamespacedOwners => {
            object.owners.iter().all(|owner| injected::is_cluster_scoped(scope, object, owner))
        }
        Pass::All => true,
    }
}

fn add_pass(scope: &mut Scope, pass: Pass) {
    let before = scope.entries.len();
    for namespace in scope.of_kind(NAMESPACE) {
        let name = &namespace.id().name;
        let contents = scope.context.index.contents(name);
        for object in contents.iter().filter(|object| !depends_on_the_rest(object)) {
            add_contained(scope, &namespace, object, pass);
        }

        let generated = housekeeping::generated_in(scope, name);
        scope.generated.extend(generated);
        if scope.entries.len() == before {
            for object in contents.iter().filter(|object| depends_on_the_rest(object)) {
                add_contained(scope, &namespace, object, pass);
            }
        }
    }

    for crd in scope.of_kind(CRD) {
        // If the instances cannot be listed, the review keeps the CRD.
        for instance in instances(scope.context.view, &crd.object).unwrap_or_default() {
            add_contained(scope, &crd, &instance, pass);
        }
    }
}

/// Whether one of these is housekeeping depends on which workloads, Services and ServiceAccounts are deleted.
fn depends_on_the_rest(object: &Object) -> bool {
    matches!(object.id.kind.parts(), SECRET | CONFIG_MAP | ENDPOINTS)
}

fn add_contained(scope: &mut Scope, container: &ScopeEntry, object: &LiveObject, pass: Pass) {
    if scope.is_decided(&object.id) || !is_in_pass(scope, object, pass) || injected::is_mirror(scope, object) {
        return;
    }
    let Some(origin) = origin_in(scope, container, object) else { return };

    // The contents of a container that the user named follow their own steps.
    let is_named = container.is_target() || container.root.source == Source::Cluster;
    let is_requested = origin == Origin::Contents && is_named && takes_everything(scope, container);
    let role = if is_requested { Some(MemberRole::Pinned) } else { None };
    scope.admit(ScopeEntry::rooted(object, origin, &container.root.source, role, &Policy::default()));
}

/// `None` means that the object is somebody else's, and so keeps its container.
fn origin_in(scope: &Scope, container: &ScopeEntry, object: &Object) -> Option<Origin> {
    if container.object.is(NAMESPACE) && housekeeping::is_housekeeping(scope, object) {
        return Some(Origin::Housekeeping);
    }
    let dependents = &scope.context.dependents;
    let is_dependent = if is_wanted_only_if_empty(scope, container) {
        dependents.patterns.iter().any(|pattern| pattern.matches(&object.id))
    } else {
        dependents.matches(&object.id)
    };
    let is_wanted = takes_everything(scope, container) || is_dependent;
    if is_wanted && container.object.is(NAMESPACE) && injected::is_put_back(scope, object) {
        return Some(Origin::Housekeeping);
    }
    if takes_everything(scope, container) || object.terminating || is_garbage(scope, object) {
        return Some(Origin::Contents);
    }
    if is_dependent { Some(Origin::Dependent) } else { None }
}

/// `--include namespace` adds a namespace that nobody has named, so `all` must not empty it.
fn is_wanted_only_if_empty(scope: &Scope, container: &ScopeEntry) -> bool {
    let include = &scope.context.options.include;
    include.contains(&Include::Namespace)
        && !include.contains(&Include::Dependents(None))
        && container.object.is(NAMESPACE)
        && !container.is_target()
        && !installers::is_part_of_an_installation(&container.object)
}

fn takes_everything(scope: &Scope, container: &ScopeEntry) -> bool {
    scope.context.platform.is_some()
        || container.object.terminating
        || (container.object.is(NAMESPACE) && container.is_target())
}

/// Whether the garbage collector is about to delete the object anyway.
fn is_garbage(scope: &Scope, object: &Object) -> bool {
    !object.owners.is_empty() && object.owners.iter().all(|owner| scope.is_owner_gone(object, owner))
}

/// All objects of the kind that a CRD defines.
pub(super) fn instances(view: &View, crd: &Object) -> Result<Vec<LiveObject>, Unreadable> {
    match defined_kind(view, crd)? {
        Some(kind) => view.require_selected(kind, Within::Cluster, "", Depth::Metadata),
        None => Ok(Vec::new()),
    }
}

fn defined_kind(view: &View, crd: &Object) -> Result<Option<GroupKind>, Unreadable> {
    if let Some(resource) = view.catalog().by_plural(&crd.id.name) {
        return Ok(Some(resource.kind.clone()));
    }
    let whole = view.require(&crd.id, Depth::Full)?;
    Ok(whole.and_then(|crd| Resource::defined_by(crd.body()?)).map(|defined| defined.kind))
}
