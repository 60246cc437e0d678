//! All that can be seen of a scenario from outside the engine.

use kube_unwind::ErrorKind;
use tokio::time::Instant;

use crate::objects::plural;
use crate::scenario::Action;
use crate::server::{Change, Key};

#[derive(Clone, Debug)]
pub struct Trace {
    /// The server's history, from before the installation.
    pub history: Vec<Change>,
    pub runs: Vec<Run>,
    /// The steps of the schedule that were reached.
    pub steps: Vec<Timed<Action>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub at: Instant,
    /// How many changes the server's history had.
    pub position: usize,
}

#[derive(Clone, Debug)]
pub struct Timed<T> {
    pub moment: Moment,
    pub what: T,
}

/// One call of the engine, by one client.
#[derive(Clone, Debug)]
pub struct Run {
    pub began: Moment,
    /// Its requests but the watches, in the order in which they reached the server.
    pub calls: Vec<Call>,
    pub events: Vec<Timed<Observed>>,
    pub ended: Moment,
    pub ending: Ending,
}

/// One attempt of a request.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub verb: Verb,
    /// `None` for discovery.
    pub address: Option<Address>,
    pub sent: Instant,
    pub answered: Moment,
    /// When the answer reached the client.
    pub returned: Instant,
    pub answer: Answer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Read,
    Delete,
    OtherWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The server gave its own verdict, which may be "not found" or a conflict.
    Served,
    Forbidden,
    /// A 429, a 5xx or a broken connection.
    Failed,
}

/// What the observer was told, or did.
#[derive(Clone, Debug, PartialEq)]
pub enum Observed {
    Shown(Review),
    /// It approved the plan that was shown last.
    Confirmed,
    Gone(Named),
    Kept(Kept),
}

/// A plan, as its user sees it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Review {
    pub deletions: Vec<Named>,
    pub kept: Vec<Kept>,
    /// The objects whose deletion is said to destroy something.
    pub risks: Vec<Named>,
    /// It has something under "Not checked".
    pub has_gaps: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    pub key: Key,
    /// A member that cannot be read is shown without one.
    pub uid: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Kept {
    pub object: Named,
    pub code: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Ok,
    NotFound,
    Refused(String),
    Killed,
    /// It only saved a plan.
    Saved,
    Error {
        kind: ErrorKind,
        code: &'static str,
        message: String,
    },
}

impl Ending {
    /// Whether running the same request again would be pointless.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Ok | Self::NotFound | Self::Refused(_))
    }

    pub fn word(&self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::NotFound => "not-found",
            Self::Refused(_) => "refused",
            Self::Saved => "saved",
            Self::Killed => "killed",
            Self::Error { code, .. } => code,
        }
    }
}

/// What a request is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub resource: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// A selector, or a limit of one item, narrows it.
    pub filter: Option<String>,
}

impl Address {
    /// Returns `None` for discovery.
    pub fn of(uri: &http::Uri) -> Option<Self> {
        let segments: Vec<&str> = uri.path().split('/').skip(1).collect();
        let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..]) = segments.as_slice() else { return None };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(namespace.to_string()), rest),
            _ => (None, rest),
        };

        Some(Self {
            resource: rest.first()?.to_string(),
            namespace,
            name: rest.get(1).map(ToString::to_string),
            filter: uri.query().filter(|query| query.contains("Selector=") || *query == "limit=1").map(Into::into),
        })
    }

    /// Whether the object is at this address.
    pub fn includes(&self, key: &Key) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == key.namespace)
            && self.name.as_ref().is_none_or(|name| *name == key.name)
            && self.resource == plural(&key.kind)
    }
}
