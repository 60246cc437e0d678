//! Says where a like-named target is, when the one asked for does not exist.

use crate::inspect::survey;
use crate::k8s::object::Depth;
use crate::model::error::{Error, Result};
use crate::model::target::{Source, Target};
use crate::snapshot::view::View;
use crate::util::text::{argument, join_truncated, printable};

/// An unknown kind means that there is no such object only while every API group answers.
pub fn kind(view: &View, word: &str) -> Result<()> {
    match view
        .catalog()
        .unavailable
        .iter()
        .find(|group| word.split_once('.').is_some_and(|(_, named)| named == &***group))
    {
        Some(group) => Err(Error::Input(format!(
            "the API group {} is unavailable, so its objects cannot be found",
            printable(group)
        ))),
        None => Ok(()),
    }
}

/// kubectl's `KIND NAME` would read as two releases, and the second might exist.
pub fn kind_then_name(view: &View, absent: &Target, next: &Target) -> Result<()> {
    match (absent, next) {
        (Target::Source(Source::Release(kind)), Target::Source(Source::Release(name)))
            if !matches!(view.catalog().resolve(&kind.name), Ok(None)) =>
        {
            Err(Error::Input(format!("\"{0}\" is a kind and not a release; write {0}/{1}", kind.name, name.name)))
        }
        _ => Ok(()),
    }
}

pub fn error(view: &View, target: &Target) -> Error {
    let name = match target {
        Target::Manifests { .. } => return Error::NotFound { target: "what the manifests name".into(), hint: None },
        Target::Source(Source::Release(release)) => &release.name,
        Target::Source(Source::Installed { name, .. } | Source::Flux(name)) | Target::Object { name, .. } => name,
        Target::Source(other) => return Error::NotFound { target: other.to_string(), hint: None },
    };
    let wants_flux = matches!(target, Target::Source(Source::Flux(_)));
    let mut installations = survey::installations(view, "").map(|found| found.installations).unwrap_or_default();
    installations.retain(|found| found.name == **name || (wants_flux && found.target.starts_with("flux:")));
    let mut alike: Vec<_> = installations
        .iter()
        .map(|found| view.commands().line("unwind", &["delete", &found.target], &found.namespace))
        .collect();
    let shown = match target {
        Target::Object { kind, namespace, .. } => {
            let Ok(Some(resource)) = view.catalog().resolve(kind) else {
                let hint = Some(format!("the server has no kind \"{}\"", printable(kind)));
                return Error::NotFound { target: format!("{}/{}", printable(kind), printable(name)), hint };
            };
            let elsewhere = view.list(resource.kind.clone(), "", Depth::Metadata).unwrap_or_default();
            let named = elsewhere.iter().filter(|object| object.id.name == *name);
            alike.extend(
                named.map(|object| view.commands().line("unwind", &["delete", &argument(&object.id)], object.id.ns())),
            );
            resource.identify(namespace, name).to_string()
        }
        _ => target.key(),
    };
    alike.sort();
    alike.dedup();
    let hint = (!alike.is_empty())
        .then(|| format!("did you mean {}", join_truncated(alike.iter().map(|line| format!("`{line}`")), 3)));
    Error::NotFound { target: shown, hint }
}
