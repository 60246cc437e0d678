//! Finds what the user may have meant, when a target does not exist.

use crate::installers;
use crate::k8s::catalog::KindError;
use crate::k8s::identity::{GroupKind, Within};
use crate::k8s::object::Depth;
use crate::model::error::{InputError, NotFound, SimilarTarget};
use crate::model::target::{Source, Target};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// An unknown kind means that there is no such object only while its API group answers.
pub fn check_group_answers(view: &View, kind: &str) -> Result<(), InputError> {
    let Some((_, group)) = kind.split_once('.') else { return Ok(()) };
    match view.catalog().unavailable.get(group) {
        Some(group) => Err(InputError::GroupUnavailable(group.clone())),
        None => Ok(()),
    }
}

/// Ignoring what is not found must not hide a misspelt kind. A kind whose CRD is gone has to be written with its
/// group, unless it is an installer's.
pub fn check_spelling(view: &View, target: &Target) -> Result<(), InputError> {
    let Target::Object { kind: word, .. } = target else { return Ok(()) };
    let Err(unknown) = view.catalog().resolve(word) else { return Ok(()) };

    let lower_case = word.to_ascii_lowercase();
    let may_have_existed = match lower_case.split_once('.') {
        Some((name, group)) => GroupKind::new(group, name).is_custom() && !view.catalog().has_similar(name, group),
        None => installers::is_object_kind(&lower_case),
    };
    if may_have_existed { Ok(()) } else { Err(InputError::TargetKind(unknown)) }
}

/// A manifest whose kind is misspelt, or is in the wrong API group, must not count as deleted already. A kind that
/// Kubernetes has removed has no objects.
pub fn check_built_in_kind(view: &View, kind: &GroupKind) -> Result<(), InputError> {
    let catalog = view.catalog();
    if kind.is_custom() || catalog.serves(kind) || catalog.unavailable.contains(&kind.group) {
        return Ok(());
    }
    let name = kind.kind.to_ascii_lowercase();
    let is_in_another_group = catalog.resolve(&name).is_ok_and(|served| !served.kind.is_custom());
    if !is_in_another_group && !catalog.has_similar(&name, &kind.group) {
        return Ok(());
    }
    let word = if kind.group.is_empty() { kind.kind.to_string() } else { format!("{}.{}", kind.kind, kind.group) };
    Err(InputError::TargetKind(KindError::Unknown { word }))
}

/// kubectl's `KIND NAME` would read as two releases, and the second might exist.
pub fn check_kind_then_name(view: &View, absent: &Target, next: &Target) -> Result<(), InputError> {
    let (Target::Release(kind), Target::Release(name)) = (absent, next) else { return Ok(()) };
    match view.catalog().resolve(&kind.name) {
        Err(KindError::Unknown { .. }) => Ok(()),
        _ => Err(InputError::KindThenName { kind: kind.name.clone(), name: name.name.clone() }),
    }
}

pub fn describe(view: &View, target: &Target) -> NotFound {
    match target {
        Target::Cluster { .. } => not_found(Source::Cluster, Vec::new()),
        Target::Manifests { .. } => not_found(Source::Manifests(target.key().digest().into()), Vec::new()),
        Target::State { file, .. } => not_found(Source::Named(file.clone()), Vec::new()),
        Target::Release(release) => {
            not_found(Source::Release(release.clone()), installations_like(view, &release.name, None))
        }
        Target::Named(named) => {
            // Without a namespace to get wrong, any other installation of the same installer may be the one meant.
            let prefix = format!("{}:", named.installer.word());
            let prefix = if named.namespace.is_none() { Some(prefix.as_str()) } else { None };
            not_found(Source::Named(named.clone()), installations_like(view, &named.name, prefix))
        }
        Target::Object { kind, namespace, name, .. } => {
            let Ok(resource) = view.catalog().resolve(kind) else {
                return NotFound::Kind { kind: kind.clone(), name: name.clone() };
            };
            let mut similar = installations_like(view, name, None);
            for object in view.best_effort(Check::Hint).list(resource.kind.clone(), Within::Cluster, Depth::Metadata) {
                if object.id.name == *name {
                    similar
                        .push(SimilarTarget { target: object.id.argument(), namespace: object.id.namespace.clone() });
                }
            }
            not_found(Source::Object(resource.identify(namespace, name)), similar)
        }
    }
}

fn not_found(target: Source, mut similar: Vec<SimilarTarget>) -> NotFound {
    similar.sort();
    similar.dedup();
    NotFound::Target { target: Box::new(target), similar }
}

/// The installations, in any namespace, that have this name or whose target has this prefix.
fn installations_like(view: &View, name: &str, prefix: Option<&str>) -> Vec<SimilarTarget> {
    let Ok(listing) = installers::list_names(view, Within::Cluster) else { return Vec::new() };
    let mut similar = Vec::new();
    for found in listing.installations {
        if found.name == name || prefix.is_some_and(|prefix| found.target.starts_with(prefix)) {
            similar.push(SimilarTarget { target: found.target, namespace: found.namespace });
        }
    }
    similar
}
