//! Turns each target of a request into an inventory.

use std::collections::BTreeMap;

use super::platform::Platform;
use super::{not_found, widening};
use crate::installers;
use crate::k8s::catalog::KindError;
use crate::k8s::object::Depth;
use crate::model::error::{Error, InputError, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::options::Include;
use crate::model::progress::Progress;
use crate::model::request::Request;
use crate::model::target::{Source, Target, TargetKey};
use crate::snapshot::view::View;

#[derive(Default)]
pub struct ResolvedTargets {
    pub inventories: Vec<Inventory>,
    pub sources: BTreeMap<TargetKey, Source>,
    /// It is there if the cluster is emptied.
    pub platform: Option<Platform>,
}

pub fn resolve(view: &View, request: &Request, progress: &Progress) -> Result<ResolvedTargets> {
    for target in &request.targets {
        check_namespace_applies(view, target)?;
    }

    // Every target asks for its reads before any error counts, so that they share round trips.
    let found: Vec<_> = request.targets.iter().map(|target| resolve_one(view, target, progress)).collect();
    view.settle()?;

    if let [first, second, ..] = &request.targets[..]
        && matches!(found[0], Ok(None))
        && !progress.has_begun
        && request.selection.is_none()
    {
        not_found::check_kind_then_name(view, first, second)?;
    }

    let mut resolved = ResolvedTargets::default();
    for (target, found) in request.targets.iter().zip(found) {
        let Some(inventory) = found? else {
            if was_found_before(target, progress) || request.selection.is_some() {
                continue;
            }
            if request.options.ignore_not_found {
                not_found::check_spelling(view, target)?;
                continue;
            }
            return Err(not_found::describe(view, target).into());
        };
        resolved.sources.insert(target.key(), inventory.source.clone());
        if resolved.inventories.iter().all(|known| known.source != inventory.source) {
            resolved.inventories.push(inventory);
        }
    }

    if request.empties_cluster() {
        let platform = Platform::survey(view, &request.options)?;
        widening::add_all_installations(view, progress, &platform, &request.options, &mut resolved.inventories)?;
        resolved.platform = Some(platform);
    } else if request.options.includes(&Include::Releases) {
        widening::add_releases_in_namespaces(view, progress, &request.options, &mut resolved.inventories)?;
    }
    if request.options.includes(&Include::Namespace) {
        widening::add_namespaces_of_releases(view, &mut resolved.inventories)?;
    }
    Ok(resolved)
}

/// Ignoring the namespace in `namespace/prod/web` would delete the namespace `web`.
fn check_namespace_applies(view: &View, target: &Target) -> Result<(), InputError> {
    let Target::Object { kind, namespace, name, is_qualified: true } = target else { return Ok(()) };
    if view.catalog().resolve(kind).is_ok_and(|resource| !resource.namespaced) {
        let expected = "KIND/NAME, because objects of this kind have no namespace".into();
        return Err(InputError::TargetSyntax { text: format!("{kind}/{namespace}/{name}"), expected });
    }
    Ok(())
}

/// A target that this run or an earlier one has deleted is no mistake.
fn was_found_before(target: &Target, progress: &Progress) -> bool {
    progress.has_found_targets
        || progress.has_begun
        || progress.is_locked
        || progress.journal.targets.contains_key(&target.key())
}

pub(super) fn resolve_one(view: &View, target: &Target, progress: &Progress) -> Result<Option<Inventory>> {
    let earlier = progress.journal.targets.get(&target.key());
    let last_reading = || earlier.and_then(|source| progress.journal.complete(source, None));
    match target {
        Target::Cluster { .. } => Ok(Some(Inventory::new(Source::Cluster, None, Vec::new()))),
        Target::Release(release) => read_installation(view, &Source::Release(release.clone()), progress),
        Target::Named(installation) => read_installation(view, &Source::Named(installation.clone()), progress),

        // A name means the object that was there when the user confirmed, and never a later one.
        Target::Object { .. } | Target::Manifests { .. } if progress.has_begun => Ok(last_reading()),

        Target::Object { kind, namespace, name, .. } => match view.catalog().resolve(kind) {
            Ok(resource) => {
                let source = Source::Object(resource.identify(namespace, name));
                Ok(progress.journal.complete(&source, installers::read(view, &source)?))
            }
            Err(KindError::Unknown { .. }) if earlier.is_some() => Ok(last_reading()),
            Err(KindError::Unknown { .. }) => {
                not_found::check_group_answers(view, kind)?;
                Ok(None)
            }
            Err(ambiguous) => Err(InputError::TargetKind(ambiguous).into()),
        },
        Target::Manifests { objects, namespace } => {
            let source = Source::Manifests(target.key().digest().into());
            let members = live_members(view, objects, namespace)?;
            let fresh = if members.is_empty() { None } else { Some(Inventory::new(source.clone(), None, members)) };
            Ok(progress.journal.complete(&source, fresh))
        }
    }
}

pub(super) fn read_installation(view: &View, source: &Source, progress: &Progress) -> Result<Option<Inventory>> {
    let fresh = match installers::read(view, source) {
        // Deleting a namespace can take the caller's permission to read the record in it.
        Err(Error::Unreadable(read)) if read.failure.is_forbidden() && progress.has_deleted_own_permissions => None,
        fresh => fresh?,
    };
    Ok(progress.journal.complete(source, fresh))
}

fn live_members(view: &View, named: &[Member], namespace: &str) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for object in named {
        not_found::check_built_in_kind(view, &object.id.kind)?;
        let id = view.catalog().normalize(&object.id, namespace);
        if let Some(live) = view.require(&id, Depth::for_planning(&id.kind))? {
            let mut member = Member::live(&live, MemberRole::Pinned);
            member.policy = object.policy.clone();
            members.push(member);
        }
    }
    Ok(members)
}
