//! What the planner can ask the API server, and what it gets back.

use std::fmt;
use std::hash::Hash;

use crate::k8s::identity::{GroupKind, Name, ObjectRef, Uid};
use crate::k8s::object::{Depth, Object};
use crate::util::text::printable;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Read {
    List(Query),
    Get(ObjectRef, Depth),
    Access(Access),
    Caller,
    Events(ObjectRef, Uid),
    /// A server-side dry run, which stores nothing. Only `why` asks for it.
    DryRun(FinalizerRemoval),
}

/// The update that a controller sends when it has finished its clean-up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FinalizerRemoval {
    pub object: ObjectRef,
    /// The `resourceVersion` at which the finalizers were read.
    pub version: Name,
    pub remaining: Vec<Name>,
}

/// What the API server would do with a [`FinalizerRemoval`].
#[derive(Clone, Debug, PartialEq)]
pub enum DryRunOutcome {
    /// `finalizers` are those that the object would have afterwards.
    Admitted { finalizers: Vec<Name> },
    /// Admission or validation rejects it. `message` is safe to print.
    Rejected { message: String },
    /// The reply says nothing about the removal. For example, the caller may not patch the object.
    Inconclusive,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub kind: GroupKind,
    /// `None` means the whole cluster.
    pub namespace: Option<Name>,
    pub labels: Option<Name>,
    pub depth: Depth,
}

impl Query {
    pub fn unfiltered(kind: &GroupKind, namespace: Option<&Name>, depth: Depth) -> Self {
        Self { kind: kind.clone(), namespace: namespace.cloned(), labels: None, depth }
    }
}

/// An RBAC verb.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verb {
    Delete,
    Patch,
    Get,
    Create,
}

impl Verb {
    pub fn word(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Patch => "patch",
            Self::Get => "get",
            Self::Create => "create",
        }
    }
}

/// A question about the caller's permissions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Access {
    Everything,
    To { verb: Verb, kind: GroupKind, namespace: Option<Name>, name: Option<Name> },
}

#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub user: String,
    pub groups: Vec<String>,
}

impl Caller {
    /// The namespace and the name, if the caller is a ServiceAccount.
    pub fn service_account(&self) -> Option<(&str, &str)> {
        self.user.strip_prefix("system:serviceaccount:")?.split_once(':')
    }
}

pub enum Answer {
    Objects(Vec<Object>),
    Allowed(bool),
    Caller(Caller),
    Events(Vec<Event>),
    DryRun(DryRunOutcome),
    Failed(Failure),
}

/// A read that has no answer, with the reason as printable text. It never means "nothing there".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Forbidden(Name),
    #[error("{0}")]
    Unavailable(Name),
}

impl Failure {
    pub fn of_unavailable_group(group: &str) -> Self {
        Self::Unavailable(format!("the API group {} is unavailable", printable(group)).into())
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Forbidden(_))
    }
}

/// What a failed read was for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadSubject {
    Object(ObjectRef),
    Kind(GroupKind),
    Group(Name),
}

impl fmt::Display for ReadSubject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(id) => id.fmt(f),
            Self::Kind(kind) => write!(f, "the {kind} objects"),
            Self::Group(group) => write!(f, "the objects of {}", printable(group)),
        }
    }
}

/// A read that the answer cannot do without has failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read {subject}: {failure}")]
pub struct Unreadable {
    pub subject: ReadSubject,
    #[source]
    pub failure: Failure,
}

impl Unreadable {
    pub fn object(id: &ObjectRef, failure: Failure) -> Self {
        Self { subject: ReadSubject::Object(id.clone()), failure }
    }

    pub fn kind(kind: impl Into<GroupKind>, failure: Failure) -> Self {
        Self { subject: ReadSubject::Kind(kind.into()), failure }
    }
}

/// Some reads have no answer yet, so this attempt ends early. The engine makes them and asks again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the snapshot is incomplete")]
pub struct Incomplete;

/// What an Event says about an object. Both texts are safe to print.
#[derive(Clone, Debug)]
pub struct Event {
    pub reason: String,
    pub message: String,
}
