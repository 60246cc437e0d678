//! Everything that unwind knows about other installers, and about its own releases as one more of them.
//!
//! An installer is a module that implements [`Installer`], and a line in `REGISTRY`.

mod applyset;
mod argo;
mod entries;
mod existence;
mod flux;
mod helm;
mod installer;
mod kapp;
mod kpt;
mod listing;
pub mod managers;
mod marks;
mod policy;
mod pulumi;
pub mod release;
mod resume;
mod target;
mod timoni;
mod vela;

use serde::de::DeserializeOwned;

pub use self::existence::{
    Existence, existence, is_unmarked_member, is_written_as, may_be_installed, may_have_created, named_by_label,
};
pub use self::helm::{Listers, releases_that_may_have};
pub use self::installer::{ChartVersion, Installation, Installer, Sharer, Suspend, SuspendPatch, TargetForm};
pub use self::listing::{Lister, Listing, list, list_names, require_all};
pub use self::managers::Manager;
pub use self::marks::{
    delegating_object, deletes_marked_objects, has_installer_objects, has_written, is_marked, is_same_installer,
    is_target, later_marks_on, marks_in, marks_on, member_keep_marker, sharers, unmark_patch,
};
pub use self::policy::policy_of;
pub use self::resume::{removing_finalizers, resume_patch, undo_our_suspension};
pub use self::target::{manifests_target, parse_target, target_forms, with_prefix};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CONFIG_MAP, KnownKind};
use crate::k8s::object::{Depth, Object};
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::{Holder, InstallationRef, InstallerId};
use crate::model::release::marked_by;
use crate::model::target::Source;
use crate::snapshot::read::Incomplete;
use crate::snapshot::view::View;
use crate::util::decode;

/// If an object has several keep markers, the user is shown that of the first installer here.
static REGISTRY: &[&dyn Installer] = &[
    &helm::Helm,
    &argo::Application,
    &argo::ApplicationSet,
    &flux::Kustomization,
    &flux::HelmRelease,
    &flux::ResourceSet,
    &flux::FluxInstance,
    &timoni::Instance,
    &timoni::Bundle,
    &kapp::Kapp,
    &applyset::ApplySet,
    &kpt::Kpt,
    &vela::Application,
    &flux::Flux,
    &release::Unwind,
];

fn all() -> impl Iterator<Item = &'static dyn Installer> {
    REGISTRY.iter().copied()
}

fn by_id(id: &InstallerId) -> Option<&'static dyn Installer> {
    all().find(|installer| installer.id() == *id)
}

/// The installer of an object that stands for an installation, such as a Kustomization.
pub fn of_object(object: &Object) -> Option<&'static dyn Installer> {
    all().find(|installer| installer.is_installer_object(object))
}

/// The kinds that may stand for an installation.
pub fn object_kinds() -> impl Iterator<Item = KnownKind> {
    all().filter_map(Installer::object_kind).chain([CONFIG_MAP])
}

/// Whether an installation is one packaged product, such as a Helm release, and not a collection of anything.
pub fn is_chart(holder: &Holder) -> bool {
    matches!(holder, Holder::Installation(installation) if is_target(installation))
}

/// Whether a lower-case word, singular or plural, names the kind of an installer's object.
pub fn is_object_kind(word: &str) -> bool {
    let singular = word.strip_suffix('s').unwrap_or(word);
    all().filter_map(Installer::object_kind).any(|(_, kind)| kind.eq_ignore_ascii_case(singular))
}

/// The installation of which this object is a record.
pub fn recorded_in(object: &Object) -> Option<Holder> {
    all().find_map(|installer| installer.recorded_in(object))
}

/// The installations whose marks an object carries, unwind's own releases included. They may no longer exist.
pub fn marking(object: &Object) -> Vec<Holder> {
    let installations = marks_on(object).into_iter().map(Holder::Installation);
    marked_by(object).map(Holder::Release).chain(installations).collect()
}

/// Whether an object is a member or a record of some installation, going by its marks.
pub fn is_part_of_an_installation(object: &Object) -> bool {
    !marking(object).is_empty() || recorded_in(object).is_some()
}

/// Whether two objects carry the mark of one installation.
pub fn are_installed_together(one: &Object, other: &Object) -> bool {
    let installations = marking(one);
    marking(other).iter().any(|installation| installations.contains(installation))
}

/// What people call such an installation, as in "Helm release".
pub fn noun_for(installation: &InstallationRef) -> Option<&'static str> {
    by_id(&installation.installer)?.noun()
}

pub fn is_hook(object: &Object) -> bool {
    all().any(|installer| installer.is_hook(object))
}

/// Reads what a source lists now. `None` means that it has no record.
pub fn read(view: &View, source: &Source) -> Result<Option<Inventory>> {
    match source {
        Source::Release(id) => release::read(view, id),
        Source::Named(installation) => match by_id(&installation.installer) {
            Some(installer) => installer.read_named(view, installation),
            None => Ok(None),
        },
        Source::InstallerObject(id) => read_installer_object(view, id),
        Source::Object(id) => {
            let Some(object) = view.require(id, Depth::for_planning(&id.kind))? else { return Ok(None) };
            let member = Member::live(&object, MemberRole::Pinned);
            Ok(Some(Inventory::new(source.clone(), None, vec![member])))
        }
        Source::Manifests(_) | Source::Cluster => Ok(None),
    }
}

fn read_installer_object(view: &View, id: &ObjectRef) -> Result<Option<Inventory>> {
    let Some(object) = view.require(id, Depth::Full)? else { return Ok(None) };
    if object.depth() != Depth::Full {
        return Ok(None);
    }
    let Some(installer) = of_object(&object) else { return Ok(None) };
    installer.read_object(view, &object).map(Some)
}

/// Reads an installer's object as a struct. If it does not fit the struct, it is a bad record.
fn decode_body<T: DeserializeOwned>(object: &Object) -> Result<T> {
    let body = object.body().ok_or(Incomplete)?;
    decode::from_value(body).map_err(|problem| Error::bad_record(&object.id, problem))
}

/// Whether an installation that marked an object is known to have no record any more. `helm uninstall` leaves its
/// labels on the objects that it keeps.
pub fn is_uninstalled(view: &View, holder: &Holder) -> bool {
    let Holder::Installation(installation) = holder else { return false };
    is_target(installation) && matches!(read(view, &Source::Named(installation.clone())), Ok(None))
}
