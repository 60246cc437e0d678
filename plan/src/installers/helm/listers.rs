//! Which releases have an object that Helm does not mark, such as a hook's or a CRD. Only the records can tell.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::revision::{Revision, SELECTOR, current_revisions, members, revision_number};
use super::subcharts::{Evidence, Install, is_from_crds_folder, may_ship_same_crds};
use crate::installers::installer::HELM;
use crate::installers::marks::marks_on;
use crate::k8s::identity::{Name, ObjectRef, Within};
use crate::k8s::kinds::{CONFIG_MAP, CRD, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, Result};
use crate::model::marks::{Holder, InstallationRef};
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{Failure, Unreadable};
use crate::snapshot::view::View;

/// A release that is installed.
struct Installed {
    release: InstallationRef,
    records: Vec<LiveObject>,
    latest: Arc<Revision>,
    ids: BTreeSet<ObjectRef>,
}

#[derive(Default)]
struct Releases {
    installed: Vec<Installed>,
    /// Those whose records cannot be read or decoded.
    unreadable: Vec<(InstallationRef, Error)>,
}

impl Installed {
    fn first_install(&self) -> Option<Install<'_>> {
        Install::of(&self.latest, &self.records)
    }

    /// Whether this release is at least as likely as `rival` to have created the CRD.
    fn may_have_made(&self, crd: &Object, rival: Option<&Self>) -> bool {
        let Some(install) = self.first_install() else { return false };
        let Some(evidence) = install.evidence_for(crd) else { return false };
        let Some(rival) = rival.and_then(Self::first_install) else { return true };
        evidence > Evidence::Doubtful
            && (install.recorded < rival.recorded || Some(evidence) >= rival.evidence_for(crd))
    }
}

/// The installed releases, as far as their records can be read.
pub struct Listers {
    releases: Releases,
    /// Why the Secrets of the whole cluster, or of a namespace, cannot be listed.
    failures: BTreeMap<Option<Name>, Failure>,
}

impl Listers {
    /// If the whole cluster cannot be searched, the `fallback` namespaces are.
    pub fn read(view: &View, fallback: &BTreeSet<Name>) -> Self {
        let mut records = Vec::new();
        let mut failures = BTreeMap::new();
        for kind in [SECRET, CONFIG_MAP] {
            for place in [None].into_iter().chain(fallback.iter().cloned().map(Some)) {
                match view.select(kind, Within::from(place.as_deref()), SELECTOR, Depth::Metadata) {
                    Ok(found) if place.is_none() => {
                        records.extend(found);
                        break;
                    }
                    Ok(found) => records.extend(found),
                    Err(failure) => {
                        view.best_effort(Check::Installers).note(&kind.into(), failure.clone());
                        // Helm uses Secrets unless it is told otherwise.
                        failures.extend((kind == SECRET).then_some((place, failure)));
                    }
                }
            }
        }
        Self { releases: read_releases(view, records), failures }
    }

    pub fn of(&self, object: &ObjectRef) -> Vec<InstallationRef> {
        let listing = self.releases.installed.iter().filter(|installed| installed.ids.contains(object));
        listing.map(|installed| installed.release.clone()).collect()
    }

    /// The releases around an object whose records cannot be read, and so may list it.
    pub fn unknown_for(&self, object: &ObjectRef) -> Result<Vec<InstallationRef>, Unreadable> {
        if let Some(failure) = self.failures.get(&object.namespace) {
            return Err(Unreadable::kind(SECRET, failure.clone()));
        }
        let releases = self.releases.unreadable.iter().map(|(release, _)| release);
        Ok(releases.filter(|release| is_near(release, object)).cloned().collect())
    }
}

/// Whether the object is in the release's namespace, or in none.
fn is_near(release: &InstallationRef, object: &ObjectRef) -> bool {
    object.namespace.is_none() || release.namespace == object.namespace
}

/// The other releases that may have a CRD which is inferred to come from a subchart of `release`.
pub fn releases_that_may_have(
    view: &View,
    release: &InstallationRef,
    crd: &Object,
) -> Result<Vec<InstallationRef>, Unreadable> {
    let mut records = Vec::new();
    for kind in [SECRET, CONFIG_MAP] {
        records.extend(view.require_selected(kind, Within::Cluster, SELECTOR, Depth::Metadata)?);
    }
    // The records are the same for every CRD, so they are decoded once.
    let all = view.once_per_kind(&SECRET.into(), || read_releases(view, records));
    let ours = all.installed.iter().find(|installed| installed.release == *release);

    let mut found: Vec<InstallationRef> = all.unreadable.iter().map(|(release, _)| release.clone()).collect();
    for other in all.installed.iter().filter(|other| other.release != *release) {
        let lists_it = other.ids.contains(&crd.id);
        let may_have_made_it = other.may_have_made(crd, ours);
        let may_ship_it = ours.is_some_and(|ours| may_ship_same_crds(&ours.latest, &other.latest));
        if lists_it || may_have_made_it || may_ship_it {
            found.push(other.release.clone());
        }
    }
    Ok(found)
}

/// Whether an installed release lists the object, or may have created it without a trace in its record.
pub fn may_be_installed(view: &View, object: &Object) -> Result<bool, Error> {
    let records_in = |within| -> Result<Vec<LiveObject>, Unreadable> {
        let mut records = view.require_selected(SECRET, within, SELECTOR, Depth::Metadata)?;
        records.extend(view.require_selected(CONFIG_MAP, within, SELECTOR, Depth::Metadata).unwrap_or_default());
        Ok(records)
    };
    let in_cluster =
        view.once_per_kind(&SECRET.into(), || records_in(Within::Cluster).map(|records| read_releases(view, records)));
    let in_namespace;
    let releases = match &*in_cluster {
        Ok(releases) => releases,
        Err(_) => {
            in_namespace = read_releases(view, records_in(object.id.surroundings())?);
            &in_namespace
        }
    };

    if is_unmarked_member(object)
        && let Some((_, error)) = releases.unreadable.iter().find(|(release, _)| is_near(release, &object.id))
    {
        return Err(error.clone());
    }

    let label = release_in_label(object).filter(|_| marks_on(object).is_empty());
    Ok(releases.installed.iter().any(|installed| {
        let is_named = match &label {
            Some(named) => named.name == installed.release.name,
            // An earlier revision may have had a hook with another name.
            None => is_hook(object) && installed.records.last().and_then(|last| revision_number(last)) > Some(1),
        };
        installed.ids.contains(&object.id)
            || (is_named && is_near(&installed.release, &object.id))
            || (object.is(CRD) && installed.may_have_made(object, None))
    }))
}

fn read_releases(view: &View, records: Vec<LiveObject>) -> Releases {
    let mut found = Releases::default();
    for ((namespace, name), mut records) in by_release(records) {
        let release = HELM.installation(&namespace, &name);
        records.sort_by_key(|record| revision_number(record));

        let revisions = match current_revisions(view, &release, &records) {
            Ok(revisions) => revisions,
            Err(error) => {
                found.unreadable.push((release, error));
                continue;
            }
        };
        let Some(latest) = revisions.first().filter(|latest| latest.status != "uninstalled") else { continue };

        let members = members(view, &revisions, latest.namespace.as_deref().unwrap_or(&namespace));
        let ids = members.into_iter().map(|member| member.id).collect();
        found.installed.push(Installed { release, records, latest: latest.clone(), ids });
    }
    found
}

/// The keys are a release's namespace and name.
fn by_release(records: Vec<LiveObject>) -> BTreeMap<(Name, Name), Vec<LiveObject>> {
    let mut by_release: BTreeMap<(Name, Name), Vec<LiveObject>> = BTreeMap::new();
    for record in records {
        if let Some(name) = record.labels.get("name") {
            by_release.entry((record.id.ns().into(), name.into())).or_default().push(record.clone());
        }
    }
    by_release
}

/// Whether the object is one of Helm's hooks.
pub fn is_hook(object: &Object) -> bool {
    object.annotations.get("helm.sh/hook").is_some()
}

/// Whether Helm has created the object, and such objects get no mark.
pub fn is_unmarked_member(object: &Object) -> bool {
    // Whoever applies a rendered chart creates its hooks too, and keeps no Helm record.
    (is_hook(object) && HELM.has_written(object)) || (object.is(CRD) && is_from_crds_folder(object))
}

/// Whether the installation may have created the object without marking it.
pub fn may_have_created(holder: &Holder, object: &Object) -> bool {
    let Holder::Installation(release) = holder else { return false };
    HELM.has(release)
        && is_unmarked_member(object)
        && is_near(release, &object.id)
        && release_in_label(object).is_none_or(|named| named.name == release.name)
}

/// The installation that an unmarked object names in a label. Anybody may set that, so it serves only for grouping.
pub fn named_by_label(object: &Object) -> Option<Holder> {
    release_in_label(object).map(Holder::Installation)
}

fn release_in_label(object: &Object) -> Option<InstallationRef> {
    let name = object.labels.get("app.kubernetes.io/instance").or(object.labels.get("release"))?;
    Some(HELM.installation(object.id.ns(), name))
}
