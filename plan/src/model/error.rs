//! Why no plan could be made.

use super::flaw::Flaw;
use super::manifest::Place;
use super::marks::InstallationRef;
use super::options::{Pattern, Setting};
use super::release::{BadReleaseName, ReleaseId};
use super::target::Source;
use crate::k8s::catalog::KindError;
use crate::k8s::identity::{Name, ObjectRef};
use crate::snapshot::read::{Incomplete, Unreadable};
use crate::util::decode::JsonError;
use crate::util::encoding::EncodingError;
use crate::util::text::{excerpt, join_truncated, printable};

/// `Display` gives the cause alone. `render` adds the hints, which name a front end's options and commands.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// Ends an attempt early. Callers get the missing reads instead of this.
    #[error(transparent)]
    Incomplete(#[from] Incomplete),
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    NotFound(#[from] NotFound),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    Flawed(#[from] Box<Flaw>),
    #[error("the record in {record} cannot be used: {problem}")]
    BadRecord {
        record: ObjectRef,
        #[source]
        problem: Box<RecordProblem>,
    },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn bad_record(record: &ObjectRef, problem: impl Into<RecordProblem>) -> Self {
        Self::BadRecord { record: record.clone(), problem: Box::new(problem.into()) }
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::Incomplete(_) => "incomplete",
            Self::Input(error) => error.code(),
            Self::NotFound(_) => "not-found",
            Self::Unreadable(_) => "unreadable",
            Self::Flawed(_) => "flawed-plan",
            Self::BadRecord { .. } => "bad-record",
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InputError {
    #[error("\"{}\" is not a valid target: write {expected}", printable(.text))]
    TargetSyntax { text: String, expected: String },
    #[error("\"{}\" is not a valid target: the known prefixes are {}", printable(.text), .known.join(", "))]
    UnknownPrefix { text: String, known: Vec<String> },
    #[error(transparent)]
    ReleaseName(#[from] BadReleaseName),
    #[error(transparent)]
    TargetKind(KindError),
    #[error("{source}")]
    KindInSetting { setting: Box<Setting>, source: KindError },
    #[error("the backup has no object that matches {0}")]
    NotInBackup(Pattern),
    #[error("the API group {} is unavailable, so its objects cannot be found", printable(.0))]
    GroupUnavailable(Name),
    #[error("{0} is about another cluster, or is out of date: what has its names here has other UIDs or revisions")]
    StateOfOtherCluster(InstallationRef),
    /// kubectl's `KIND NAME` would read as two releases.
    #[error("\"{kind}\" is a kind and not a release; write {kind}/{name}")]
    KindThenName { kind: Name, name: Name },
    #[error("{}", ManifestProblem::MissingNamespace(.0.clone()))]
    MissingNamespace(Name),
    #[error(transparent)]
    Manifest(Box<ManifestError>),
}

impl InputError {
    fn code(&self) -> &'static str {
        match self {
            Self::TargetSyntax { .. } | Self::UnknownPrefix { .. } | Self::KindThenName { .. } => "bad-target",
            Self::ReleaseName(_) => "bad-release-name",
            Self::TargetKind(_) | Self::KindInSetting { .. } => "bad-kind",
            Self::NotInBackup(_) => "not-in-backup",
            Self::StateOfOtherCluster(_) => "state-of-other-cluster",
            Self::GroupUnavailable(_) => "group-unavailable",
            Self::MissingNamespace(_) => "missing-namespace",
            Self::Manifest(_) => "bad-manifest",
        }
    }
}

/// A manifest that does not fit the cluster or the other manifests.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{place}: {id}: {problem}")]
pub struct ManifestError {
    pub place: Place,
    pub id: ObjectRef,
    #[source]
    pub problem: ManifestProblem,
}

impl From<ManifestError> for Error {
    fn from(error: ManifestError) -> Self {
        Self::Input(InputError::Manifest(Box::new(error)))
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ManifestProblem {
    /// `similar` is the `KIND in API_VERSION` of a served kind that has the same name.
    #[error(
        "unknown kind: the server has no such kind in {}, and no CRD in the input defines it{}",
        printable(.api_version),
        .similar.as_ref().map(|similar| format!("; it has {}", printable(similar))).unwrap_or_default()
    )]
    UnknownKind { api_version: Name, similar: Option<String> },
    #[error(
        "the version {} is not served; use {}",
        printable(.api_version),
        join_truncated(.served.iter().map(|version| printable(version)), 5)
    )]
    VersionNotServed { api_version: Name, served: Vec<Name> },
    #[error("this is one of unwind's own records, which cannot be part of a release")]
    OwnRecord,
    #[error("this is a duplicate of the object at {0}")]
    Duplicate(Place),
    #[error("the namespace {} does not exist; create it, or add a Namespace to the manifests", printable(.0))]
    MissingNamespace(Name),
    #[error("its CRD, {0}, is in a later step")]
    CrdInLaterStep(ObjectRef),
    #[error("what it depends on, {0}, is in a later step")]
    DependencyInLaterStep(ObjectRef),
    #[error("depends-on forms a cycle through {0}")]
    DependencyCycle(ObjectRef),
    #[error("it depends on {0}, which is neither in the input nor in the cluster")]
    MissingDependency(ObjectRef),
    /// Each text names a key and its list. The `mergeable` ones would not have stopped the apply.
    #[error("{}", describe_repeats(.conflicting, .mergeable))]
    RepeatedKeys { conflicting: Vec<String>, mergeable: Vec<String> },
}

fn describe_repeats(conflicting: &[String], mergeable: &[String]) -> String {
    let mut text = format!(
        "it repeats {}. Server-side apply accepts only one entry for each key, and dropping one of these would \
         change what the manifest means. Edit the manifest so that each key appears once.",
        join_truncated(conflicting, 10)
    );
    if !mergeable.is_empty() {
        text.push_str(&format!(" It also repeats {}, which unwind can merge.", join_truncated(mergeable, 10)));
    }
    text
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NotFound {
    #[error("{target} {} not exist", if matches!(**target, Source::Manifests(_)) { "do" } else { "does" })]
    Target { target: Box<Source>, similar: Vec<SimilarTarget> },
    #[error("{}/{} does not exist; the server has no kind \"{0}\"", printable(.kind), printable(.name))]
    Kind { kind: String, name: Name },
    #[error("release {0} does not exist")]
    Component(ReleaseId),
}

/// A target that exists, and that the user may have meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SimilarTarget {
    /// As a command line names it.
    pub target: String,
    pub namespace: Option<Name>,
}

/// Why an installer's record cannot be read. None of these quotes the record's values, which may be secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RecordProblem {
    #[error(transparent)]
    Encoding(#[from] EncodingError),
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("it is not a Secret of type {0}, the only version known")]
    WrongSecretType(&'static str),
    #[error("it is not of version {0}, the only one known")]
    UnknownVersion(&'static str),
    #[error("it has format \"{}\", and this version reads {known}; upgrade unwind", printable(.found))]
    NewerFormat { found: String, known: &'static str },
    #[error("it is a copy of the record of {0}")]
    CopyOf(ReleaseId),
    #[error("its part {0} is missing")]
    MissingShard(ObjectRef),
    #[error("it has no valid {0}")]
    Lacks(&'static str),
    #[error("its labels and its contents name different installations, so it is a copy or of an unknown version")]
    LabelsDisagree,
    #[error("\"{}\" is not an inventory id", excerpt(.0))]
    BadInventoryId(String),
    #[error("its compression is neither gzip nor zstd")]
    UnknownCompression,
    #[error("it lists an object with no kind or no name")]
    UnnamedMember,
    #[error("it names no label to find the members by")]
    NoMemberLabel,
    #[error("line {line} of its {part}: {problem}")]
    BadManifest { part: &'static str, line: usize, problem: String },
}
