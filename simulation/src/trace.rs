//! All that can be seen of a scenario from outside the engine.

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

#[derive(Clone, Copy, Debug)]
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
    /// The reads whose answers reached the client, each at the moment when the server answered.
    pub reads: Vec<Timed<Address>>,
    pub events: Vec<Timed<Observed>>,
    pub ended: Moment,
    pub ending: Ending,
}

/// What the observer was told.
#[derive(Clone, Debug, PartialEq)]
pub enum Observed {
    /// It confirmed a plan that deletes these.
    Confirmed(Vec<Key>),
    Gone {
        key: Key,
        uid: Option<String>,
    },
    Kept(Key),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Ok,
    NotFound,
    Refused(String),
    Killed,
    Error { code: &'static str, message: String },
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
    /// A selector narrows it.
    pub is_filtered: bool,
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
            is_filtered: uri.query().is_some_and(|query| query.contains("Selector=")),
        })
    }

    /// Whether a read of this address can show the object.
    pub fn includes(&self, key: &Key) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == key.namespace)
            && self.name.as_ref().is_none_or(|name| *name == key.name)
            && self.resource == plural(&key.kind)
    }
}
