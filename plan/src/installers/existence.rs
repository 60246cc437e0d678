//! Whether the installation that an object came from still exists.

use crate::installers::{self, Installer};
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::marks::{Holder, InstallationRef};
use crate::model::target::Source;
use crate::snapshot::view::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existence {
    Exists,
    Gone,
    /// Its installer does not run in this cluster, and often manages one cluster from another.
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
            Some(installer) => installer.existence(view, mark),
            None => Ok(Existence::MayBeElsewhere),
        },
    }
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
