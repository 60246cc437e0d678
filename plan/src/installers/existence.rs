//! Whether the installation that an object came from still exists.

use crate::installers::{self, Installer, Suspend};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::NAMESPACE;
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::marks::{Holder, InstallationRef};
use crate::model::target::Source;
use crate::snapshot::view::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existence {
    Exists,
    Gone,
    /// Its installer can manage one cluster from another, and this cluster has no place for the record.
    MayBeElsewhere,
}

impl Existence {
    pub(super) fn of(is_found: bool) -> Self {
        if is_found { Self::Exists } else { Self::Gone }
    }
}

/// A record that cannot be read is an error, and never an installation that is gone.
pub fn existence(view: &View, holder: &Holder) -> Result<Existence> {
    match holder {
        Holder::Release(release) => {
            Ok(Existence::of(installers::read(view, &Source::Release(release.clone()))?.is_some()))
        }
        Holder::Installation(mark) => match installers::by_id(&mark.installer) {
            Some(installer) => match installer.existence(view, mark)? {
                Existence::Gone if !would_be_here(view, installer, mark) => Ok(Existence::MayBeElsewhere),
                existence => Ok(existence),
            },
            None => Ok(Existence::MayBeElsewhere),
        },
    }
}

/// A tool keeps its record beside the members. A controller keeps it in the cluster in which it runs.
fn would_be_here(view: &View, installer: &dyn Installer, mark: &InstallationRef) -> bool {
    let Some(kind) = installer.object_kind().filter(|_| installer.suspend() != Suspend::NotNeeded) else { return true };
    let lacks_namespace = mark.namespace.is_some() && view.is_absent(&ObjectRef::cluster_scoped(NAMESPACE, mark.ns()));
    view.catalog().serves(&kind.into()) && !lacks_namespace
}

/// Whether the field manager is that of an installer which has marked the object, or which leaves such objects unmarked.
pub fn is_written_as(object: &Object, manager: &str) -> bool {
    let is_of = |holder: &Holder| match holder {
        Holder::Release(release) => manager == release.manager(),
        Holder::Installation(mark) => installers::by_id(&mark.installer).is_some_and(|found| found.writes_as(manager)),
    };
    installers::marking(object).iter().any(is_of)
        || installers::all().any(|installer| installer.writes_as(manager) && installer.creates_unmarked(object))
}

/// Whether the installation may have created the object without marking it.
pub fn may_have_created(holder: &Holder, object: &Object) -> bool {
    let Holder::Installation(mark) = holder else { return false };
    let Some(installer) = installers::by_id(&mark.installer) else { return false };
    installer.creates_unmarked(object)
        && (object.id.namespace.is_none() || object.id.namespace == mark.namespace)
        && installer.named_by_label(object).is_none_or(|named| named.name == mark.name)
}

/// For an installer whose marks name a record or an object of its own.
pub(super) fn by_name<I: Installer + ?Sized>(installer: &I, view: &View, mark: &InstallationRef) -> Result<Existence> {
    let is_found = match installer.object_kind() {
        Some(kind) => view.require(&ObjectRef::new(kind, mark.ns(), &mark.name), Depth::Metadata)?.is_some(),
        None => installer.read_named(view, mark)?.is_some(),
    };
    Ok(Existence::of(is_found))
}

/// Whether an installation that exists may have the object, although the object's marks do not say so.
pub fn may_be_installed(view: &View, object: &Object) -> Result<bool> {
    for installer in installers::all() {
        if installer.may_have(view, object)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether an installer has created the object without marking it.
pub fn is_unmarked_member(object: &Object) -> bool {
    installers::all().any(|installer| installer.creates_unmarked(object))
}

/// The installation that an unmarked object names in a label. Anybody may set that, so it serves only for grouping.
pub fn named_by_label(object: &Object) -> Option<Holder> {
    installers::all().find_map(|installer| installer.named_by_label(object)).map(Holder::Installation)
}
