//! What annotations ask for: order, waiting, propagation, keeping and sharing.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::k8s::labels::StringMap;
use crate::k8s::object::DEPENDS_ON;
use crate::k8s::propagation::Propagation;
use crate::util::duration;
use crate::util::text::printable;

pub const KEEP: &str = "unwind.dev/keep";
/// The label with which the guard's admission policy refuses a deletion to everybody.
pub const PROTECTED: &str = "unwind.dev/protected";
pub const SHARED: &str = "unwind.dev/shared";
/// It is read from the live workload, and never recorded.
pub const LINGER: &str = "unwind.dev/linger";
/// Annotations that we write ourselves, and that an exported object therefore carries.
const OUR_MARKS: [&str; 6] = ["release", "adopted-from", "left-standing", "guard-reason", "held", "restoring"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Keep {
    No,
    /// Holds the marker, as it is shown to the user.
    Marked(Name),
}

/// A kapp rule that orders deletions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GroupRule {
    In(Name),
    Before(Name),
    After(Name),
}

/// Fields that are not set fall back to the recorded policy, and then to the defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<i32>,
    /// Orders objects within a step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub propagation: Option<Propagation>,
    #[serde(skip)]
    pub wait_ready: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_deleted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<Keep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<ObjectRef>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupRule>,
}

/// Where an object is in the declared order. Lower positions are applied first and deleted last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub step: i32,
    pub wave: i32,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("bad annotation {}: \"{}\": {expected}", printable(.key), printable(.value))]
pub struct BadAnnotation {
    pub key: String,
    value: String,
    expected: Expected,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
enum Expected {
    #[error("expected \"true\" or \"false\"")]
    Boolean,
    #[error("expected an integer")]
    Integer,
    #[error("expected a duration such as 90s")]
    Duration,
    #[error("expected background, foreground or orphan")]
    Propagation,
    #[error("expected a comma-separated list of GROUP/KIND/NAME or GROUP/namespaces/NAMESPACE/KIND/NAME")]
    Dependencies,
    #[error("the known ones are step, propagation, wait-ready, wait-deleted, timeout, linger, keep and shared")]
    KnownKey,
}

impl Policy {
    /// What unwind's own annotations, and `depends-on`, ask for. Values that cannot be read are skipped.
    pub fn from_annotations(annotations: &StringMap) -> Self {
        let mut policy = Self::default();
        for (key, value) in annotations.iter() {
            // A mistake on a live object must not block its teardown. `check_annotations` reports it in input.
            policy.set(key, value).ok();
        }
        policy
    }

    pub fn check_annotations(annotations: &StringMap) -> Result<(), BadAnnotation> {
        for (key, value) in annotations.iter() {
            if let Err(expected) = Self::default().set(key, value) {
                return Err(BadAnnotation { key: key.into(), value: value.into(), expected });
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), Expected> {
        if key == DEPENDS_ON {
            let dependencies: Option<Vec<_>> = value.split(',').map(parse_dependency).collect();
            self.depends_on = dependencies.ok_or(Expected::Dependencies)?;
        }

        let Some(name) = key.strip_prefix("unwind.dev/") else { return Ok(()) };
        let boolean = value.parse::<bool>().or(Err(Expected::Boolean));
        match name {
            "step" => self.step = Some(value.parse().or(Err(Expected::Integer))?),
            "propagation" => self.propagation = Some(value.parse().or(Err(Expected::Propagation))?),
            "wait-ready" => self.wait_ready = Some(boolean?),
            "wait-deleted" => self.wait_deleted = Some(boolean?),
            "timeout" => self.timeout = Some(duration::parse(value).or(Err(Expected::Duration))?),
            "linger" => {
                duration::parse(value).or(Err(Expected::Duration))?;
            }
            "shared" => self.shared = Some(boolean?),
            "keep" => {
                // A misspelt value still keeps the object: its author hardly meant "delete".
                self.keep = Some(if boolean == Ok(false) { Keep::No } else { Keep::Marked(key.into()) });
                boolean?;
            }
            _ if OUR_MARKS.contains(&name) => {}
            _ => return Err(Expected::KnownKey),
        }
        Ok(())
    }

    /// This policy, with its gaps filled from another.
    pub fn over(mut self, fallback: &Self) -> Self {
        self.step = self.step.or(fallback.step);
        self.wave = self.wave.or(fallback.wave);
        self.propagation = self.propagation.or(fallback.propagation);
        self.wait_ready = self.wait_ready.or(fallback.wait_ready);
        self.wait_deleted = self.wait_deleted.or(fallback.wait_deleted);
        self.timeout = self.timeout.or(fallback.timeout);
        self.shared = self.shared.or(fallback.shared);
        if self.keep.is_none() {
            self.keep.clone_from(&fallback.keep);
        }
        if self.depends_on.is_empty() {
            self.depends_on.clone_from(&fallback.depends_on);
        }
        if self.groups.is_empty() {
            self.groups.clone_from(&fallback.groups);
        }
        self
    }

    pub fn kept_by(marker: &str) -> Self {
        Self { keep: Some(Keep::Marked(marker.into())), ..Self::default() }
    }

    pub fn keep_marker(&self) -> Option<&Name> {
        if let Some(Keep::Marked(marker)) = &self.keep { Some(marker) } else { None }
    }

    pub fn position(&self) -> Position {
        Position { step: self.step.unwrap_or(0), wave: self.wave.unwrap_or(0) }
    }

    pub fn is_shared(&self) -> bool {
        self.shared == Some(true)
    }
}

fn parse_dependency(text: &str) -> Option<ObjectRef> {
    let parts: Vec<&str> = text.trim().split('/').collect();
    let id = match parts[..] {
        [group, kind, name] => ObjectRef::cluster_scoped(GroupKind::new(group, kind), name),
        [group, "namespaces", namespace, kind, name] => ObjectRef::new(GroupKind::new(group, kind), namespace, name),
        _ => return None,
    };
    if id.kind.kind.is_empty() || id.name.is_empty() { None } else { Some(id) }
}
