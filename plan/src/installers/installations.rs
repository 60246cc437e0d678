//! Finds installations, and has the reader of their installer read them.

use std::collections::BTreeMap;

use super::installer::{
    ALL, APPLY_SET, ARGO, ARGO_SET, FLUX, FLUX_HELM, FLUX_INSTANCE, HELM, Installer, K0S_CHART, K3S_CHART, KAPP, KPT,
    KUSTOMIZATION, OLM, RESOURCE_SET, Suspend, TIMONI, TIMONI_BUNDLE, UNWIND, VELA, installer_of, of_object,
};
use super::marks::{is_target, marking};
use super::reader::{Installation, Lister, Reader};
use super::{applyset, argo, charts, flux, helm, kapp, kpt, olm, release, timoni, vela};
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{CONFIG_MAP, NAMESPACE, SECRET};
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::{Holder, InstallationRef};
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::snapshot::read::Unreadable;
use crate::snapshot::view::View;
use crate::store::record::{Head, ReleaseState};

static READERS: [(&Installer, &dyn Reader); ALL.len()] = [
    (&HELM, &helm::Helm),
    (&ARGO, &argo::Application),
    (&ARGO_SET, &argo::ApplicationSet),
    (&KUSTOMIZATION, &flux::Applier),
    (&FLUX_HELM, &flux::HelmRelease),
    (&RESOURCE_SET, &flux::Applier),
    (&FLUX_INSTANCE, &flux::Applier),
    (&TIMONI, &timoni::Instance),
    (&TIMONI_BUNDLE, &timoni::Bundle),
    (&KAPP, &kapp::Kapp),
    (&APPLY_SET, &applyset::ApplySet),
    (&KPT, &kpt::Kpt),
    (&VELA, &vela::Application),
    (&FLUX, &flux::Flux),
    (&K3S_CHART, &charts::Chart),
    (&K0S_CHART, &charts::Chart),
    (&OLM, &olm::Subscription),
];

fn reader_of(installer: &Installer) -> &'static dyn Reader {
    READERS.iter().find(|(known, _)| known.word == installer.word).expect("each installer has a reader").1
}

/// Reads what a source lists now. `None` means that it has no record.
pub fn read(view: &View, source: &Source) -> Result<Option<Inventory>> {
    match source {
        Source::Release(id) => release::read(view, id),
        Source::Named(installation) => match installer_of(installation) {
            Some(installer) => reader_of(installer).read_named(view, installation),
            None => Ok(None),
        },
        Source::InstallerObject(id) => {
            let object = view.require(id, Depth::Full)?.filter(|object| object.depth() == Depth::Full);
            let Some(object) = object else { return Ok(None) };
            of_object(&object).map(|installer| reader_of(installer).read_object(view, &object)).transpose()
        }
        Source::Object(id) => {
            let Some(object) = view.require(id, Depth::for_planning(&id.kind))? else { return Ok(None) };
            let member = Member::live(&object, MemberRole::Pinned);
            Ok(Some(Inventory::new(source.clone(), None, vec![member])))
        }
        Source::Manifests(_) | Source::Cluster => Ok(None),
    }
}

/// The installation of which this object is a record.
pub fn recorded_in(object: &Object) -> Option<Holder> {
    let own = || Head::of(object).map(|head| Holder::Release(head.release));
    match object.id.kind.parts() {
        SECRET => helm::recorded_in(object).or_else(own),
        CONFIG_MAP => helm::recorded_in(object),
        _ => None,
    }
}

/// Whether a record shows that the deletion of its installation has begun.
pub fn is_being_uninstalled(record: &Object) -> bool {
    let is_uninstalled_by_helm = helm::recorded_in(record).is_some()
        && matches!(record.labels.get("status"), Some("uninstalling" | "uninstalled"));
    record.terminating
        || is_uninstalled_by_helm
        || Head::of(record).is_some_and(|head| head.state == ReleaseState::Deleting)
}

/// Whether an object is a member or a record of some installation, going by its marks.
pub fn is_part_of_an_installation(object: &Object) -> bool {
    !marking(object).is_empty() || recorded_in(object).is_some()
}

/// Whether the field manager is that of an installer which has marked the object, or which leaves such objects unmarked.
pub fn is_written_as(object: &Object, manager: &str) -> bool {
    let is_of = |holder: &Holder| match holder {
        Holder::Release(release) => manager == release.manager(),
        Holder::Installation(mark) => installer_of(mark).is_some_and(|found| found.writes_as(manager)),
    };
    marking(object).iter().any(is_of) || (HELM.writes_as(manager) && helm::is_unmarked_member(object))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existence {
    Exists,
    Gone,
    /// Its installer can manage one cluster from another, and this cluster has no place for the record.
    MayBeElsewhere,
}

/// A record that cannot be read is an error, and never an installation that is gone.
pub fn existence(view: &View, holder: &Holder) -> Result<Existence> {
    let exists = match holder {
        Holder::Release(id) => release::read(view, id)?.is_some(),
        Holder::Installation(mark) => {
            let Some(installer) = installer_of(mark) else { return Ok(Existence::MayBeElsewhere) };
            let exists = reader_of(installer).exists(view, mark)?;
            if !exists && !would_be_here(view, installer, mark) {
                return Ok(Existence::MayBeElsewhere);
            }
            exists
        }
    };
    Ok(if exists { Existence::Exists } else { Existence::Gone })
}

/// A tool keeps its record beside the members. A controller keeps it in the cluster in which it runs.
fn would_be_here(view: &View, installer: &Installer, mark: &InstallationRef) -> bool {
    let Some(kind) = installer.object_kind().filter(|_| installer.suspend != Suspend::NotNeeded) else { return true };
    let lacks_namespace = mark.namespace.is_some() && view.is_absent(&ObjectRef::cluster_scoped(NAMESPACE, mark.ns()));
    view.catalog().serves(&kind.into()) && !lacks_namespace
}

/// Whether an installation that marked an object is known to have no record any more. `helm uninstall` leaves its
/// labels on the objects that it keeps.
pub fn is_uninstalled(view: &View, holder: &Holder) -> bool {
    let Holder::Installation(installation) = holder else { return false };
    is_target(installation) && matches!(read(view, &Source::Named(installation.clone())), Ok(None))
}

/// The installations that could be found.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub installations: Vec<Installation>,
    pub warnings: Vec<Warning>,
}

pub fn list(view: &View, within: Within) -> Result<Listing> {
    list_at(view, within, Depth::Full)
}

/// Like [`list`], but without the charts, which cost a read each.
pub fn list_names(view: &View, within: Within) -> Result<Listing> {
    list_at(view, within, Depth::Metadata)
}

/// Like [`list_names`], but any read that fails is an error.
pub fn require_all(view: &View, within: Within) -> Result<Vec<Installation>, Unreadable> {
    let lister = run_lister(view, within, Depth::Metadata);
    match lister.failures.into_iter().next() {
        Some((kind, failure)) => Err(Unreadable::kind(kind, failure)),
        None => Ok(lister.found.into_values().collect()),
    }
}

fn run_lister<'a>(view: &'a View<'a>, within: Within<'a>, depth: Depth) -> Lister<'a> {
    let mut lister =
        Lister { view, within, depth, installer: &UNWIND, found: BTreeMap::new(), failures: BTreeMap::new() };
    release::list(&mut lister);
    for (installer, reader) in READERS {
        lister.installer = installer;
        reader.list(&mut lister);
    }
    lister
}

fn list_at(view: &View, within: Within, depth: Depth) -> Result<Listing> {
    let lister = run_lister(view, within, depth);

    // Most records are Secrets. Without them, an empty list would wrongly say that nothing is installed.
    if lister.found.is_empty()
        && let Some(failure) = lister.failures.get(&SECRET.into())
    {
        return Err(Unreadable::kind(SECRET, failure.clone()).into());
    }

    let mut listing = Listing { installations: lister.found.into_values().collect(), warnings: Vec::new() };
    listing.installations.sort();
    if !lister.failures.is_empty() {
        listing.warnings.push(Warning::IncompleteList(lister.failures.into_keys().collect()));
    }
    Ok(listing)
}
