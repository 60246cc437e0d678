//! Turns each target of a request into an inventory, and adds those that the request asks for without naming them.

use std::collections::{BTreeMap, BTreeSet};

use super::matcher::Matcher;
use super::not_found;
use super::platform::Platform;
use crate::installers::{self, managers};
use crate::k8s::catalog::KindError;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{NAMESPACE, SYSTEM_NAMESPACES};
use crate::k8s::object::Depth;
use crate::model::error::{Error, InputError, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::Holder;
use crate::model::options::{Include, Options};
use crate::model::progress::Progress;
use crate::model::request::Request;
use crate::model::target::{Source, Target, TargetKey};
use crate::snapshot::best_effort::Check;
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
    let found: Vec<_> =
        request.targets.iter().map(|target| resolve_one(view, target, &request.options, progress)).collect();
    view.settle()?;

    if let [first, second, ..] = &request.targets[..]
        && matches!(found[0], Ok(None))
        && !progress.has_begun
        && request.selection.is_none()
    {
        not_found::check_kind_then_name(view, first, second)?;
    }

    let mut resolved = ResolvedTargets::default();
    let mut known = BTreeSet::new();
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
        if known.insert(inventory.source.clone()) {
            resolved.inventories.push(inventory);
        }
    }

    if request.empties_cluster() {
        let platform = Platform::survey(view, &request.options)?;
        add_all_installations(view, progress, &platform, &request.options, &mut resolved.inventories)?;
        resolved.platform = Some(platform);
    } else if request.options.includes(&Include::Releases) {
        add_releases_in_namespaces(view, progress, &request.options, &mut resolved.inventories)?;
    }
    if request.options.includes(&Include::Namespace) {
        add_namespaces_of_releases(view, &mut resolved.inventories)?;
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

pub(super) fn resolve_one(
    view: &View,
    target: &Target,
    options: &Options,
    progress: &Progress,
) -> Result<Option<Inventory>> {
    let earlier = progress.journal.targets.get(&target.key());
    let last_reading = || earlier.and_then(|source| progress.journal.complete(source, None));
    match target {
        Target::Cluster { .. } => Ok(Some(Inventory::new(Source::Cluster, None, Vec::new()))),
        Target::Release(release) => read_installation(view, &Source::Release(release.clone()), progress),
        Target::Named(installation) => read_installation(view, &Source::Named(installation.clone()), progress),

        // A name means the object that was there when the user confirmed, and never a later one.
        Target::Object { .. } | Target::Manifests { .. } | Target::State { .. } if progress.has_begun => {
            Ok(last_reading())
        }
        Target::State { file, state } => {
            // A later run may name the same state by another file.
            let file = if let Some(Source::Named(earlier)) = earlier { earlier } else { file };
            let fresh = installers::state::read(view, file, state, options, earlier.is_some())?;
            Ok(progress.journal.complete(&Source::Named(file.clone()), fresh))
        }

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

fn read_installation(view: &View, source: &Source, progress: &Progress) -> Result<Option<Inventory>> {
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

/// Adds every installation of the cluster that is neither the platform's nor in a kept namespace.
fn add_all_installations(
    view: &View,
    progress: &Progress,
    platform: &Platform,
    options: &Options,
    inventories: &mut Vec<Inventory>,
) -> Result<()> {
    let keep = Matcher::keep(options, view.catalog(), progress)?;
    let mut sources = installations(view, progress, Within::Cluster)?;
    sources.retain(|source| !source.namespace().is_some_and(|name| is_kept(view, options, &keep, name)));
    sources.retain(|source| match source {
        Source::Named(installation) => {
            let is_run_by_another = !managers::of_installation(view, installation).is_empty();
            !is_run_by_another && !platform.has_installation(&Holder::Installation(installation.clone()))
        }
        _ => true,
    });
    add_inventories(view, progress, sources, inventories)
}

/// A kept namespace keeps the installations in it, so none of their hooks is run and none of their records removed.
fn is_kept(view: &View, options: &Options, keep: &Matcher, namespace: &str) -> bool {
    let id = ObjectRef::cluster_scoped(NAMESPACE, namespace);
    let live = view.best_effort(Check::Search).get(&id, Depth::Metadata).filter(|live| !live.terminating);
    live.is_some_and(|live| {
        let has_marker = installers::policy_of(&live.labels, &live.annotations).keep_marker().is_some();
        keep.matches(&id) || (has_marker && !options.includes(&Include::Kept))
    })
}

/// Adds the installations whose records are in the namespaces that are targets.
fn add_releases_in_namespaces(
    view: &View,
    progress: &Progress,
    options: &Options,
    inventories: &mut Vec<Inventory>,
) -> Result<()> {
    let keep = Matcher::keep(options, view.catalog(), progress)?;
    let mut namespaces = BTreeSet::new();
    for inventory in inventories.iter() {
        if let Source::Object(id) = &inventory.source
            && id.is(NAMESPACE)
            && !is_kept(view, options, &keep, &id.name)
        {
            namespaces.insert(id.name.clone());
        }
    }

    let mut sources = BTreeSet::new();
    for namespace in &namespaces {
        sources.extend(installations(view, progress, Within::Namespace(namespace))?);
    }
    // A HelmRelease that is deleted with one of the namespaces brings its Helm release itself.
    sources.retain(|source| {
        let Source::Named(installation) = source else { return true };
        let managers = managers::of_installation(view, installation);
        !managers.iter().any(|manager| namespaces.contains(manager.object.id.ns()))
    });
    add_inventories(view, progress, sources, inventories)
}

/// Those with records there now, and those whose records this teardown has deleted already.
fn installations(view: &View, progress: &Progress, within: Within) -> Result<BTreeSet<Source>> {
    let listed = installers::require_all(view, within)?.into_iter().filter_map(|found| found.source);
    let earlier = progress.journal.inventories.iter().filter(|inventory| inventory.parent.is_none());

    let mut sources: BTreeSet<Source> = listed.chain(earlier.map(|inventory| inventory.source.clone())).collect();
    sources.retain(|source| {
        let is_within = within == Within::Cluster || source.namespace().map(|name| &**name) == within.namespace();
        is_within && matches!(source, Source::Release(_) | Source::Named(_))
    });
    Ok(sources)
}

fn add_inventories(
    view: &View,
    progress: &Progress,
    mut sources: BTreeSet<Source>,
    inventories: &mut Vec<Inventory>,
) -> Result<()> {
    for known in inventories.iter() {
        sources.remove(&known.source);
    }
    // Every installation asks for its reads before any error counts, so that they share round trips.
    let found: Vec<_> = sources.iter().map(|source| read_installation(view, source, progress)).collect();
    view.settle()?;
    for inventory in found {
        inventories.extend(inventory?);
    }
    Ok(())
}

/// Makes each release's namespace one of its members. Such a namespace is kept if anything else is in it.
fn add_namespaces_of_releases(view: &View, inventories: &mut [Inventory]) -> Result<()> {
    for inventory in inventories {
        let is_release = matches!(inventory.source, Source::Release(_) | Source::Named(_));
        let Some(name) = inventory.source.namespace().filter(|_| is_release) else { continue };
        let id = ObjectRef::cluster_scoped(NAMESPACE, name);
        if SYSTEM_NAMESPACES.contains(&&**name) || inventory.members.iter().any(|member| member.id == id) {
            continue;
        }
        // A namespace that an installation has made is that one's to delete.
        if let Some(namespace) = view.require(&id, Depth::Metadata)?
            && !installers::is_part_of_an_installation(&namespace)
        {
            inventory.members.push(Member::live(&namespace, MemberRole::Pinned));
        }
    }
    Ok(())
}
