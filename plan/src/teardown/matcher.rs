//! The patterns of what to keep and which dependents to include, with their kinds resolved.

use crate::k8s::catalog::{Catalog, KindError};
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::CRD;
use crate::model::error::InputError;
use crate::model::options::{Include, Options, Pattern, Setting};
use crate::model::progress::Progress;

pub struct ResolvedPattern {
    pub kind: GroupKind,
    namespace: Option<String>,
    pub name: Option<String>,
}

impl ResolvedPattern {
    pub fn matches(&self, id: &ObjectRef) -> bool {
        self.kind == id.kind
            && self.name.as_deref().is_none_or(|name| *name == *id.name)
            && self.namespace.as_deref().is_none_or(|namespace| namespace == id.ns())
    }

    pub fn to_pattern(&self) -> Pattern {
        Pattern { kind: self.kind.word(), namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

#[derive(Default)]
pub struct Matcher {
    matches_everything: bool,
    pub patterns: Vec<ResolvedPattern>,
}

impl Matcher {
    pub fn keep(options: &Options, catalog: &Catalog, progress: &Progress) -> Result<Self, InputError> {
        let mut matcher = Self::default();
        for pattern in &options.keep {
            matcher.add(pattern, Setting::Keep(pattern.clone()), catalog, progress)?;
        }
        Ok(matcher)
    }

    pub fn dependents(options: &Options, catalog: &Catalog, progress: &Progress) -> Result<Self, InputError> {
        let mut matcher = Self { matches_everything: options.includes(&Include::Dependents(None)), ..Self::default() };
        for pattern in options.dependent_patterns() {
            matcher.add(pattern, Setting::Include(Include::Dependents(Some(pattern.clone()))), catalog, progress)?;
        }
        Ok(matcher)
    }

    /// A misspelt kind is an error, since the pattern would protect nothing.
    fn add(
        &mut self,
        pattern: &Pattern,
        setting: Setting,
        catalog: &Catalog,
        progress: &Progress,
    ) -> Result<(), InputError> {
        // The kind's CRD may rightly be gone, if an earlier plan of this run knew the kind or an earlier run had the CRD.
        let may_be_gone = progress.has_begun || progress.has_found_targets || had_crd_like(progress, &pattern.kind);
        match catalog.resolve(&pattern.kind) {
            Ok(resource) if pattern.namespace.is_some() && !resource.namespaced => {
                let expected = "KIND/NAME, because objects of this kind have no namespace".into();
                Err(InputError::TargetSyntax { text: pattern.to_string(), expected })
            }
            Ok(resource) => {
                let Pattern { namespace, name, .. } = pattern.clone();
                self.patterns.push(ResolvedPattern { kind: resource.kind.clone(), namespace, name });
                Ok(())
            }
            Err(KindError::Unknown { .. }) if may_be_gone => Ok(()),
            Err(source) => Err(InputError::KindInSetting { setting: Box::new(setting), source }),
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.matches_everything && self.patterns.is_empty()
    }

    pub fn matches(&self, id: &ObjectRef) -> bool {
        self.matches_everything || self.patterns.iter().any(|pattern| pattern.matches(id))
    }
}

/// A CRD is named `PLURAL.GROUP`, and the plural of a word such as "policy" lacks its last letter.
fn had_crd_like(progress: &Progress, word: &str) -> bool {
    let lower_case = word.to_ascii_lowercase();
    let name = lower_case.split('.').next().unwrap_or_default();
    let stem = name.strip_suffix('y').unwrap_or(name);
    progress.journal.lineage.values().any(|root| root.id.is(CRD) && root.id.name.starts_with(stem))
}
