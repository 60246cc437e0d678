//! What is reported, and in which order.

use std::collections::BTreeMap;

use crate::analysis::webhooks;
use crate::external::Footprint;
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::kinds::DATA;
use crate::k8s::object::LiveObject;
use crate::model::external_kinds::Nature;
use crate::model::marks::Holder;

/// What shows that an object is left over.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    ServiceGone {
        service: ObjectRef,
    },
    NoController {
        finalizer: Name,
    },
    /// `targets` are as a command line gives them. They are empty if they are not known.
    UnfinishedTeardown {
        namespace: Name,
        targets: Vec<String>,
    },
    /// A target of its teardown has been created again.
    StaleJournal,
    /// `patch` resumes it.
    Suspended {
        patch: String,
    },
    HeldVolume,
    StatefulSetGone {
        namespace: Name,
    },
    PvcGone {
        pvc: ObjectRef,
    },
    InstallationGone,
    HookOfNoRelease,
    CrdWithoutController {
        group: Name,
    },
    SubjectsGone,
}

impl Cause {
    /// Scripts branch on these, so they never change.
    pub fn code(&self) -> &'static str {
        match self {
            Self::ServiceGone { .. } => "service-gone",
            Self::NoController { .. } => "finalizer-without-controller",
            Self::UnfinishedTeardown { .. } => "unfinished-teardown",
            Self::StaleJournal => "stale-journal",
            Self::Suspended { .. } => "left-suspended",
            Self::HeldVolume => "held-volume",
            Self::StatefulSetGone { .. } => "statefulset-gone",
            Self::PvcGone { .. } => "pvc-gone",
            Self::InstallationGone => "installation-gone",
            Self::HookOfNoRelease => "hook-without-release",
            Self::CrdWithoutController { .. } => "crd-without-controller",
            Self::SubjectsGone => "subjects-gone",
        }
    }
}

/// The worst is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Breaks,
    Costs,
    Clutter,
}

/// One object, with the evidence against it.
#[derive(Clone)]
pub struct Suspect {
    pub object: LiveObject,
    pub cause: Cause,
    pub installation: Option<Holder>,
    pub footprint: Option<Footprint>,
    /// For a CRD, how many of its objects exist and are not reported with it.
    pub instances: usize,
    /// The garbage collector would delete a PVC or a snapshot with it.
    pub owns_data: bool,
    /// A read has failed that could have shown it to be in use, so deleting it is never proposed.
    pub has_unchecked_users: bool,
}

impl Suspect {
    pub(super) fn new(object: &LiveObject, cause: Cause, installation: Option<Holder>) -> Self {
        Self {
            object: object.clone(),
            cause,
            installation,
            footprint: None,
            instances: 0,
            owns_data: false,
            has_unchecked_users: false,
        }
    }

    fn severity(&self) -> Severity {
        let is_billed = self.footprint.as_ref().is_some_and(|footprint| footprint.nature != Nature::Nothing);
        match &self.cause {
            Cause::ServiceGone { .. } if webhooks::calls(&self.object).iter().any(|call| call.fails_closed) => {
                Severity::Breaks
            }
            Cause::NoController { .. } | Cause::Suspended { .. } | Cause::UnfinishedTeardown { .. } => Severity::Breaks,
            _ if is_billed || DATA.contains(&self.object.id.kind.parts()) => Severity::Costs,
            _ => Severity::Clutter,
        }
    }
}

/// Objects that one installation left, with the same evidence.
pub struct Leftover {
    pub installation: Option<Holder>,
    pub severity: Severity,
    pub cause: Cause,
    pub has_unchecked_users: bool,
    pub suspects: Vec<Suspect>,
}

impl Leftover {
    /// When its oldest object was created, in RFC 3339.
    pub fn created(&self) -> &str {
        self.suspects.iter().map(|suspect| &*suspect.object.created).min().unwrap_or("")
    }
}

pub(super) fn group(suspects: &[Suspect]) -> Vec<Leftover> {
    let mut groups: BTreeMap<_, Vec<Suspect>> = BTreeMap::new();
    let mut worst: BTreeMap<Holder, Severity> = BTreeMap::new();
    for suspect in suspects {
        let severity = suspect.severity();
        groups
            .entry((suspect.installation.clone(), severity, suspect.cause.clone(), suspect.has_unchecked_users))
            .or_default()
            .push(suspect.clone());
        if let Some(installation) = &suspect.installation {
            let known = worst.entry(installation.clone()).or_insert(severity);
            *known = severity.min(*known);
        }
    }

    let mut leftovers = Vec::new();
    for ((installation, severity, cause, has_unchecked_users), suspects) in groups {
        leftovers.push(Leftover { installation, severity, cause, has_unchecked_users, suspects });
    }
    // The sort is stable, so the leftovers of one installation remain together.
    leftovers.sort_by_key(|leftover| leftover.installation.as_ref().map_or(leftover.severity, |known| worst[known]));
    leftovers
}
