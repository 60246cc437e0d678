//! The choices that widen or narrow a teardown.

use std::str::FromStr;

use crate::external::Rules;
use crate::k8s::catalog::Catalog;
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::model::policy::Propagation;
use crate::util::text::printable;

/// `KIND` or `KIND/NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    kind: String,
    name: Option<String>,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').map_or((text, None), |(kind, name)| (kind, Some(name)));
        if kind.is_empty() || name.is_some_and(|name| name.is_empty() || name.contains('/')) {
            return Err(format!("\"{}\" is not KIND or KIND/NAME", printable(text)));
        }
        Ok(Self { kind: kind.into(), name: name.map(Into::into) })
    }
}

/// Something that a teardown takes only when asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Include {
    /// Claims made from `volumeClaimTemplates`.
    Volumes,
    /// CRDs that the installer leaves by design.
    Crds,
    /// Others' objects that cannot work without the scope, or only those that match.
    Dependents(Option<Pattern>),
    /// What a keep marker protects.
    Kept,
    /// Volumes, CRDs and all dependents.
    All,
}

impl FromStr for Include {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=').map_or((text, None), |(word, pattern)| (word, Some(pattern))) {
            ("volumes", None) => Ok(Self::Volumes),
            ("crds", None) => Ok(Self::Crds),
            ("dependents", pattern) => Ok(Self::Dependents(pattern.map(str::parse).transpose()?)),
            ("kept", None) => Ok(Self::Kept),
            ("all", None) => Ok(Self::All),
            _ => Err(format!("\"{}\" is not volumes, crds, dependents[=KIND[/NAME]], kept or all", printable(text))),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub include: Vec<Include>,
    pub keep: Vec<Pattern>,
    pub abandon: bool,
    pub cascade: Option<Propagation>,
    pub no_wait: bool,
    pub no_hooks: bool,
    pub remove_finalizers: Vec<String>,
    pub ignore_not_found: bool,
    /// What goes is about to be made again.
    pub is_replacement: bool,
    pub rules: Rules,
}

impl Options {
    pub(crate) fn includes(&self, what: &Include) -> bool {
        self.include.contains(what) || (*what != Include::Kept && self.include.contains(&Include::All))
    }
}

/// Patterns with their kinds resolved.
#[derive(Default)]
pub(crate) struct Matcher {
    everything: bool,
    patterns: Vec<(GroupKind, Option<String>)>,
}

impl Matcher {
    /// A misspelt kind is an error, since `--keep` would otherwise protect nothing. Once a run has begun, the kind's
    /// CRD may rightly be gone.
    fn new<'a>(patterns: impl Iterator<Item = &'a Pattern>, catalog: &Catalog, begun: bool) -> Result<Self, String> {
        let mut resolved = Vec::new();
        for Pattern { kind, name } in patterns {
            let resource = if begun { catalog.resolve(kind)? } else { Some(catalog.require(kind)?) };
            resolved.extend(resource.map(|resource| (resource.kind.clone(), name.clone())));
        }
        Ok(Self { everything: false, patterns: resolved })
    }

    pub fn keep(options: &Options, catalog: &Catalog, begun: bool) -> Result<Self, String> {
        Self::new(options.keep.iter(), catalog, begun).map_err(|problem| format!("--keep: {problem}"))
    }

    pub fn dependents(options: &Options, catalog: &Catalog, begun: bool) -> Result<Self, String> {
        let patterns = options.include.iter().filter_map(|include| match include {
            Include::Dependents(pattern) => pattern.as_ref(),
            _ => None,
        });
        let matcher = Self::new(patterns, catalog, begun).map_err(|problem| format!("--include: {problem}"))?;
        Ok(Self { everything: options.includes(&Include::Dependents(None)), ..matcher })
    }

    /// The patterns, as `KIND[/NAME]`, that match none of some objects.
    pub fn idle<'a>(&self, ids: impl Iterator<Item = &'a ObjectRef> + Clone) -> impl Iterator<Item = String> {
        let idle = self.patterns.iter().filter(move |pattern| !ids.clone().any(|id| fits(pattern, id)));
        idle.map(|(kind, name)| name.iter().fold(kind.word(), |kind, name| format!("{kind}/{name}")))
    }

    pub fn is_empty(&self) -> bool {
        !self.everything && self.patterns.is_empty()
    }

    pub fn matches(&self, id: &ObjectRef) -> bool {
        self.everything || self.patterns.iter().any(|pattern| fits(pattern, id))
    }
}

fn fits((kind, name): &(GroupKind, Option<String>), id: &ObjectRef) -> bool {
    *kind == id.kind && name.as_deref().is_none_or(|name| *name == *id.name)
}
