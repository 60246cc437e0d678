//! Which releases list an object. Helm does not mark a hook's object, so only the records can tell.

use std::collections::{BTreeMap, BTreeSet};

use super::{Helm, SELECTOR, current_revisions, members, revision_number};
use crate::installers::Installer;
use crate::k8s::identity::{Name, ObjectRef, Within};
use crate::k8s::kinds::{CONFIG_MAP, SECRET};
use crate::k8s::object::{Depth, LiveObject};
use crate::model::marks::InstallationRef;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// For each of the objects, the installed releases that list it. If the whole cluster cannot be searched, the
/// `fallback` namespaces are.
pub fn releases_listing(
    view: &View,
    objects: &BTreeSet<ObjectRef>,
    fallback: &BTreeSet<Name>,
) -> BTreeMap<ObjectRef, Vec<InstallationRef>> {
    let mut found: BTreeMap<ObjectRef, Vec<InstallationRef>> = BTreeMap::new();
    for ((namespace, name), mut records) in records_by_release(view, fallback) {
        let release = InstallationRef::new(Helm.id(), &namespace, &name);
        records.sort_by_key(|record| revision_number(record));

        // Somebody else's damaged record must not stop this teardown.
        let Ok(revisions) = current_revisions(view, &release, &records) else { continue };
        let Some(latest) = revisions.first().filter(|latest| latest.status != "uninstalled") else { continue };

        for member in members(view, &revisions, latest.namespace.as_deref().unwrap_or(&namespace)) {
            if objects.contains(&member.id) {
                found.entry(member.id).or_default().push(release.clone());
            }
        }
    }
    found
}

/// The keys are a release's namespace and name.
fn records_by_release(view: &View, fallback: &BTreeSet<Name>) -> BTreeMap<(Name, Name), Vec<LiveObject>> {
    let reads = view.best_effort(Check::Installers);
    let mut records = Vec::new();
    for kind in [SECRET, CONFIG_MAP] {
        match view.select(kind, Within::Cluster, SELECTOR, Depth::Metadata) {
            Ok(found) => records.extend(found),
            Err(failure) => {
                reads.note(&kind.into(), failure);
                for namespace in fallback {
                    records.extend(reads.select(kind, Within::Namespace(namespace), SELECTOR, Depth::Metadata));
                }
            }
        }
    }

    let mut by_release: BTreeMap<(Name, Name), Vec<LiveObject>> = BTreeMap::new();
    for record in records {
        if let Some(name) = record.labels.get("name") {
            by_release.entry((record.id.ns().into(), name.into())).or_default().push(record.clone());
        }
    }
    by_release
}
