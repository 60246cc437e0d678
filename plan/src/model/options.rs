//! The choices that widen or narrow a teardown.

use std::fmt;
use std::str::FromStr;

use crate::k8s::identity::ObjectRef;
use crate::k8s::propagation::Propagation;
use crate::model::rules::Rules;
use crate::util::text::printable;

/// `KIND`, `KIND/NAME` or `KIND/NAMESPACE/NAME`, with the kind as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub kind: String,
    /// `None` means every namespace.
    pub namespace: Option<String>,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum OptionSyntaxError {
    #[error("\"{}\" is not KIND, KIND/NAME or KIND/NAMESPACE/NAME", printable(.0))]
    Pattern(String),
    #[error("\"{}\" is not volumes, crds, dependents[=KIND[/NAME]], kept, releases, namespace or all", printable(.0))]
    Include(String),
}

impl Pattern {
    pub fn naming(id: &ObjectRef) -> Self {
        Self { kind: id.kind.word(), namespace: None, name: Some(id.name.to_string()) }
    }
}

impl FromStr for Pattern {
    type Err = OptionSyntaxError;

    fn from_str(text: &str) -> Result<Self, OptionSyntaxError> {
        let parts: Vec<&str> = text.split('/').collect();
        let (kind, namespace, name) = match parts[..] {
            _ if parts.contains(&"") => return Err(OptionSyntaxError::Pattern(text.into())),
            [kind] => (kind, None, None),
            [kind, name] => (kind, None, Some(name)),
            [kind, namespace, name] => (kind, Some(namespace), Some(name)),
            _ => return Err(OptionSyntaxError::Pattern(text.into())),
        };
        Ok(Self { kind: kind.into(), namespace: namespace.map(Into::into), name: name.map(Into::into) })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.kind))?;
        for part in self.namespace.iter().chain(&self.name) {
            write!(f, "/{}", printable(part))?;
        }
        Ok(())
    }
}

/// Something that a teardown deletes only when asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Include {
    /// PVCs made from `volumeClaimTemplates`.
    Volumes,
    /// CRDs that the installer leaves by design.
    Crds,
    /// Others' objects that cannot work without what is deleted, or only those that match.
    Dependents(Option<Pattern>),
    /// What a keep marker protects.
    Kept,
    /// The installations whose records are in a namespace that is a target.
    Releases,
    /// A release's own namespace, if nothing else is in it.
    Namespace,
    /// Volumes, CRDs and all dependents.
    All,
}

impl FromStr for Include {
    type Err = OptionSyntaxError;

    fn from_str(text: &str) -> Result<Self, OptionSyntaxError> {
        if let Some(pattern) = text.strip_prefix("dependents=") {
            return Ok(Self::Dependents(Some(pattern.parse()?)));
        }
        match text {
            "volumes" => Ok(Self::Volumes),
            "crds" => Ok(Self::Crds),
            "dependents" => Ok(Self::Dependents(None)),
            "kept" => Ok(Self::Kept),
            "releases" => Ok(Self::Releases),
            "namespace" => Ok(Self::Namespace),
            "all" => Ok(Self::All),
            _ => Err(OptionSyntaxError::Include(text.into())),
        }
    }
}

impl fmt::Display for Include {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Volumes => f.write_str("volumes"),
            Self::Crds => f.write_str("crds"),
            Self::Dependents(None) => f.write_str("dependents"),
            Self::Dependents(Some(pattern)) => write!(f, "dependents={pattern}"),
            Self::Kept => f.write_str("kept"),
            Self::Releases => f.write_str("releases"),
            Self::Namespace => f.write_str("namespace"),
            Self::All => f.write_str("all"),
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
    /// Refuse a plan that would destroy a disk or an external resource.
    pub protect_data: bool,
    /// Keep each disk that would be destroyed, by setting its volume to `Retain`.
    pub hold_volumes: bool,
    /// Let a prune destroy data without asking.
    pub destroy_data: bool,
    /// The user asked for a backup, so nothing may be deleted that cannot be read.
    pub needs_whole_backup: bool,
    /// What is deleted is about to be created again.
    pub is_replacement: bool,
    pub rules: Rules,
}

impl Options {
    pub(crate) fn includes(&self, what: &Include) -> bool {
        let is_part_of_all = !matches!(what, Include::Kept | Include::Releases | Include::Namespace);
        self.include.contains(what) || (is_part_of_all && self.include.contains(&Include::All))
    }

    pub(crate) fn dependent_patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.include.iter().filter_map(|include| match include {
            Include::Dependents(pattern) => pattern.as_ref(),
            _ => None,
        })
    }
}

/// An option that a message mentions. Each front end spells it in its own way, or does not have it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setting {
    Keep(Pattern),
    Include(Include),
    Abandon,
    NoHooks,
    ProtectData,
    DestroyData,
    HoldVolumes,
    OtherCluster,
    Only,
    NoBackup,
    BackupRecipient,
    Max(usize),
    RemoveFinalizer(String),
    Adopt,
    AllowEmpty,
    ForceConflicts,
    Replace,
    /// Holds a component, given as `NAME` or `NAME=PATH`.
    Uses(String),
}
