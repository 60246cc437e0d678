//! The installations and namespaces that a request asks for without naming them.

use std::collections::BTreeSet;

use super::matcher::Matcher;
use super::platform::Platform;
use super::targets::read_installation;
use crate::installers::{self, managers};
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{NAMESPACE, SYSTEM_NAMESPACES};
use crate::k8s::object::Depth;
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::Holder;
use crate::model::options::{Include, Options};
use crate::model::progress::Progress;
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// Adds every installation of the cluster that is neither the platform's nor in a kept namespace.
pub(super) fn add_all_installations(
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
    add(view, progress, sources, inventories)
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
pub(super) fn add_releases_in_namespaces(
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
    add(view, progress, sources, inventories)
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

fn add(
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
pub(super) fn add_namespaces_of_releases(view: &View, inventories: &mut [Inventory]) -> Result<()> {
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
