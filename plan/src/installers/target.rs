//! Reads a target as a command line gives it.

use crate::installers::{self, TargetForm};
use crate::k8s::identity::{is_addressable, is_dns_label};
use crate::k8s::labels::is_label_text;
use crate::model::error::InputError;
use crate::model::inventory::Member;
use crate::model::manifest::Manifest;
use crate::model::marks::{InstallationRef, InstallerId};
use crate::model::release::ReleaseId;
use crate::model::target::Target;

/// The prefix with which one of unwind's own releases can be written together with its namespace.
pub(super) const RELEASE_PREFIX: &str = "unwind";

/// An installer whose installations are named with a prefix.
struct Prefix {
    id: InstallerId,
    form: TargetForm,
}

impl Prefix {
    fn all() -> impl Iterator<Item = Self> {
        installers::all().filter_map(|installer| Some(Self { id: installer.id(), form: installer.target_form()? }))
    }

    fn usage(&self) -> String {
        match self.form {
            TargetForm::Name | TargetForm::NameInAnyNamespace => format!("{}:[NAMESPACE/]NAME", self.id.word()),
            TargetForm::Namespace => format!("{}:NAMESPACE", self.id.word()),
        }
    }

    /// Reads what follows the colon.
    fn parse(&self, rest: &str, request_namespace: &str) -> Option<InstallationRef> {
        let default_namespace = match self.form {
            TargetForm::Name => request_namespace,
            TargetForm::NameInAnyNamespace => "",
            TargetForm::Namespace if is_dns_label(rest) => {
                return Some(InstallationRef::unqualified(self.id.clone(), rest));
            }
            TargetForm::Namespace => return None,
        };
        let (namespace, name) = match rest.split_once('/') {
            Some((namespace, name)) if is_dns_label(namespace) => (namespace, name),
            Some(_) => return None,
            None => (default_namespace, rest),
        };

        // The name is put into label selectors and into URLs.
        if !is_label_text(name) || !is_addressable(name) {
            return None;
        }
        Some(InstallationRef::new(self.id.clone(), namespace, name))
    }
}

/// The forms of the targets that have a prefix, such as `helm:[NAMESPACE/]NAME`.
pub fn target_forms() -> Vec<String> {
    Prefix::all().map(|prefix| prefix.usage()).collect()
}

/// The installer whose installations have this prefix, which is given without its colon.
pub fn with_prefix(word: &str) -> Option<InstallerId> {
    let has_prefix = word == RELEASE_PREFIX || Prefix::all().any(|prefix| prefix.id.word() == word);
    has_prefix.then(|| InstallerId::from_stored(word))
}

pub fn parse_target(text: &str, namespace: &str) -> Result<Target, InputError> {
    // A colon after a slash is part of an object's name, as in `clusterrole/system:viewer`.
    if let Some((word, rest)) = text.split_once(':')
        && !word.contains('/')
    {
        if word == RELEASE_PREFIX {
            return parse_release(text, rest, namespace);
        }
        if word == "cluster" {
            return Ok(Target::Cluster { context: Some(rest.to_owned()).filter(|name| !name.is_empty()) });
        }
        let Some(prefix) = Prefix::all().find(|prefix| prefix.id.word() == word) else {
            let known = Prefix::all().map(|prefix| prefix.id.word().to_owned()).collect();
            return Err(InputError::UnknownPrefix { text: text.into(), known });
        };
        return match prefix.parse(rest, namespace) {
            Some(installation) => Ok(Target::Named(installation)),
            None => Err(InputError::TargetSyntax { text: text.into(), expected: prefix.usage() }),
        };
    }

    match text.split('/').collect::<Vec<_>>()[..] {
        [name] => Ok(Target::Release(ReleaseId::checked(namespace, name)?)),
        [kind, name] if !kind.is_empty() && is_addressable(name) => Ok(Target::Object {
            kind: kind.to_lowercase(),
            namespace: namespace.into(),
            name: name.into(),
            is_qualified: false,
        }),
        [kind, namespace, name] if !kind.is_empty() && is_dns_label(namespace) && is_addressable(name) => {
            Ok(Target::Object {
                kind: kind.to_lowercase(),
                namespace: namespace.into(),
                name: name.into(),
                is_qualified: true,
            })
        }
        _ => Err(InputError::TargetSyntax { text: text.into(), expected: "KIND/NAME or KIND/NAMESPACE/NAME".into() }),
    }
}

/// Reads what follows `unwind:`.
fn parse_release(text: &str, rest: &str, request_namespace: &str) -> Result<Target, InputError> {
    let (namespace, name) = match rest.split_once('/') {
        Some((namespace, name)) if is_dns_label(namespace) => (namespace, name),
        Some(_) => {
            let expected = format!("{RELEASE_PREFIX}:[NAMESPACE/]NAME");
            return Err(InputError::TargetSyntax { text: text.into(), expected });
        }
        None => (request_namespace, rest),
    };
    Ok(Target::Release(ReleaseId::checked(namespace, name)?))
}

/// The objects that some manifests name.
pub fn manifests_target(manifests: &[Manifest], namespace: &str) -> Target {
    let mut objects = Vec::new();
    for manifest in manifests {
        objects
            .push(Member::listed(manifest.id.clone(), installers::policy_of(&manifest.labels, &manifest.annotations)));
    }
    Target::Manifests { objects, namespace: namespace.into() }
}
