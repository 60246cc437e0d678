//! Starts a scope from the targets, a prune, and the components that lose their last user.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::installers;
use crate::model::error::Result;
use crate::model::inventory::Inventory;
use crate::model::target::Source;
use crate::store::record::{self, Head};
use crate::teardown::scope::{Scope, members};

pub(super) fn add(scope: &mut Scope) -> Result<()> {
    let context = scope.context;
    let mut inventories: Vec<Cow<Inventory>> = context.targets.iter().map(Cow::Borrowed).collect();
    // An object that the user named wins over its being a member of another target.
    inventories.sort_by_key(|inventory| !matches!(inventory.source, Source::Object(_)));
    scope.releases = context.targets.iter().filter_map(|inventory| inventory.source.release().cloned()).collect();
    if let Some(prune) = &context.request.prune {
        inventories.push(Cow::Owned(installers::release::inventory(&prune.release, &prune.members)));
    }

    // Components come before any member, because whether a member is shared depends on which releases are deleted.
    let heads = neighbouring_releases(scope)?;
    while let Some(component) = heads.iter().find(|head| loses_last_user(scope, head, &heads)) {
        scope.releases.insert(component.release.clone());
        if let Some(inventory) = installers::read(context.view, &Source::Release(component.release.clone()))? {
            inventories.push(Cow::Owned(inventory));
        }
    }

    for mut inventory in inventories {
        let head = heads.iter().find(|head| inventory.source.release() == Some(&head.release));
        if let Some(user) = head.filter(|head| !head.uses.is_empty()) {
            inventory.to_mut().depends_on = user.components().map(Source::Release).collect();
        }
        members::add_inventory(scope, inventory);
    }
    Ok(())
}

/// The releases in each namespace that has a deleted or pruned one. A component is in its user's namespace.
fn neighbouring_releases(scope: &Scope) -> Result<Vec<Head>> {
    let mut namespaces: BTreeSet<&str> = scope.releases.iter().map(|release| &*release.namespace).collect();
    if let Some(prune) = &scope.context.request.prune {
        namespaces.insert(&prune.release.namespace);
    }

    let mut heads = Vec::new();
    for namespace in namespaces {
        heads.extend(record::heads(scope.context.view, namespace)?);
    }
    Ok(heads)
}

fn loses_last_user(scope: &Scope, component: &Head, heads: &[Head]) -> bool {
    if !component.is_component || scope.releases.contains(&component.release) {
        return false;
    }
    let users: Vec<&Head> = heads.iter().filter(|user| user.is_using(&component.release)).collect();
    let stops_using = |user: &&Head| {
        scope.releases.contains(&user.release)
            || scope.context.request.drops_component(&user.release, &component.release)
    };
    !users.is_empty() && users.iter().all(stops_using)
}
