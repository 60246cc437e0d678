//! Reads a target as a command line gives it.

use std::sync::Arc;

use super::installer::{ALL, Form, Installer, UNWIND};
use super::policy::member_of;
use super::state;
use crate::k8s::identity::{is_addressable, is_dns_label};
use crate::k8s::labels::is_label_text;
use crate::model::error::{InputError, Result};
use crate::model::manifest::Manifest;
use crate::model::marks::{InstallationRef, InstallerId};
use crate::model::release::ReleaseId;
use crate::model::target::Target;

/// The other installers whose installations are named with a prefix.
fn prefixed() -> impl Iterator<Item = &'static Installer> {
    ALL.into_iter().filter(|installer| installer.object_kind().is_none())
}

fn by_prefix(word: &str) -> Option<&'static Installer> {
    prefixed().chain([&UNWIND]).find(|installer| installer.word == word)
}

fn usage(installer: &Installer) -> String {
    let rest = if installer.form == Form::Namespace { "NAMESPACE" } else { "[NAMESPACE/]NAME" };
    format!("{}:{rest}", installer.word)
}

/// The forms of the targets that have a prefix, such as `helm:[NAMESPACE/]NAME`.
pub fn target_forms() -> Vec<String> {
    prefixed().map(usage).chain(state::WORDS.map(|word| format!("{word}:FILE"))).collect()
}

/// The installer whose installations have this prefix, which is given without its colon.
pub fn with_prefix(word: &str) -> Option<InstallerId> {
    by_prefix(word).map(Installer::id)
}

pub fn parse_target(text: &str, namespace: &str) -> Result<Target, InputError> {
    // A colon after a slash is part of an object's name, as in `clusterrole/system:viewer`.
    if let Some((word, rest)) = text.split_once(':')
        && !word.contains('/')
    {
        return parse_prefixed(text, word, rest, namespace);
    }

    let (kind, namespace, name, is_qualified) = match text.split('/').collect::<Vec<_>>()[..] {
        [name] => return Ok(Target::Release(ReleaseId::checked(namespace, name)?)),
        [kind, name] if !kind.is_empty() && is_addressable(name) => (kind, namespace, name, false),
        [kind, namespace, name] if !kind.is_empty() && is_dns_label(namespace) && is_addressable(name) => {
            (kind, namespace, name, true)
        }
        _ => {
            return Err(InputError::TargetSyntax {
                text: text.into(),
                expected: "KIND/NAME or KIND/NAMESPACE/NAME".into(),
            });
        }
    };
    Ok(Target::Object { kind: kind.to_lowercase(), namespace: namespace.into(), name: name.into(), is_qualified })
}

/// `text` is `word` and `rest` with a colon between them.
fn parse_prefixed(text: &str, word: &str, rest: &str, request_namespace: &str) -> Result<Target, InputError> {
    if word == "cluster" {
        return Ok(Target::Cluster { context: Some(rest.to_owned()).filter(|name| !name.is_empty()) });
    }
    if let Some(word) = state::WORDS.into_iter().find(|known| *known == word) {
        if rest.is_empty() {
            return Err(InputError::TargetSyntax { text: text.into(), expected: format!("{word}:FILE") });
        }
        return Ok(Target::State {
            file: InstallationRef::unqualified(InstallerId::new(word), rest),
            state: Arc::default(),
        });
    }

    let Some(installer) = by_prefix(word) else {
        let known = prefixed().map(|installer| installer.word).chain(state::WORDS).map(str::to_owned).collect();
        return Err(InputError::UnknownPrefix { text: text.into(), known });
    };

    let bad_syntax = || InputError::TargetSyntax { text: text.into(), expected: usage(installer) };
    let (namespace, name) = match (installer.form, rest.split_once('/')) {
        (Form::Namespace, _) if !is_dns_label(rest) => return Err(bad_syntax()),
        (_, Some((namespace, name))) if is_dns_label(namespace) => (namespace, name),
        (_, Some(_)) => return Err(bad_syntax()),
        (Form::Name, None) => (request_namespace, rest),
        (_, None) => ("", rest),
    };
    if word == UNWIND.word {
        return Ok(Target::Release(ReleaseId::checked(namespace, name)?));
    }
    // The name is put into label selectors and into URLs.
    if !is_label_text(name) || !is_addressable(name) {
        return Err(bad_syntax());
    }
    Ok(Target::Named(installer.installation(namespace, name)))
}

/// The objects that some manifests name.
pub fn manifests_target(manifests: &[Manifest], namespace: &str) -> Target {
    Target::Manifests { objects: manifests.iter().map(member_of).collect(), namespace: namespace.into() }
}
