//! What is reported, in which order, and which of it a saved plan deletes.

use std::collections::{BTreeMap, BTreeSet};

use crate::external::Footprint;
use crate::installers::{self, Existence};
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::kinds::{CRD, DATA, NAMESPACE};
use crate::k8s::object::LiveObject;
use crate::model::error::Error;
use crate::model::external_kinds::Nature;
use crate::model::inventory::Member;
use crate::model::marks::{Holder, InstallerId};
use crate::model::options::{Include, Options};
use crate::model::policy::Policy;
use crate::model::request::Request;
use crate::model::target::Target;
use crate::snapshot::best_effort::SkippedCheck;
use crate::snapshot::view::View;

pub(super) type Suspects = BTreeMap<ObjectRef, Suspect>;

#[derive(Default)]
pub struct Report {
    pub suspects: Vec<Suspect>,
    pub skipped_checks: Vec<SkippedCheck>,
    pub doubts: Vec<Doubt>,
    /// The `resourceVersion` of each Lease that counted as expired. That was judged by the holder's clock and ours.
    pub expired_locks: BTreeMap<ObjectRef, Name>,
}

/// Why it is not known whether an installation exists.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    Unreadable(Error),
    MayBeElsewhere(InstallerId),
    /// An install may be under way.
    TooNew,
}

impl Report {
    /// Those of one installation are together, and the worst come first.
    pub fn leftovers(&self) -> Vec<Leftover> {
        group(&self.suspects)
    }
}

/// What shows that an object is left over.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    ServiceGone {
        service: ObjectRef,
    },
    /// All that it exists for is gone.
    TargetGone {
        target: ObjectRef,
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
    LeaderGone,
}

impl Cause {
    /// Scripts branch on these, so they never change.
    pub fn code(&self) -> &'static str {
        match self {
            Self::ServiceGone { .. } => "service-gone",
            Self::TargetGone { .. } => "dangling-reference",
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
            Self::LeaderGone => "leader-gone",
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
    /// The API server rejects requests because of it.
    pub fails_requests: bool,
    /// The garbage collector would delete a PVC or a snapshot with it.
    pub owns_data: bool,
    /// The other leftovers that need it.
    pub users: Vec<ObjectRef>,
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
            fails_requests: false,
            owns_data: false,
            users: Vec::new(),
            has_unchecked_users: false,
        }
    }

    fn severity(&self) -> Severity {
        let is_billed = self.footprint.as_ref().is_some_and(|footprint| footprint.nature != Nature::Nothing);
        match &self.cause {
            _ if self.fails_requests => Severity::Breaks,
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

fn group(suspects: &[Suspect]) -> Vec<Leftover> {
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

impl Suspect {
    pub fn is_kept(&self) -> bool {
        installers::policy_of(&self.object.labels, &self.object.annotations).keep_marker().is_some()
    }

    /// Whether deleting it is the fix, and nothing else has to be decided.
    fn can_be_planned(&self) -> bool {
        let needs_a_person = matches!(
            self.cause,
            Cause::NoController { .. }
                | Cause::Suspended { .. }
                | Cause::UnfinishedTeardown { .. }
                | Cause::StaleJournal
        );
        // A policy's missing parameters are more likely to be put back than the policy is to be given up.
        let is_policy = self.fails_requests && matches!(self.cause, Cause::TargetGone { .. });
        !needs_a_person && !is_policy && self.instances == 0 && !self.has_unchecked_users
    }

    fn is_included(&self, options: &Options) -> bool {
        let kind = &self.object.id.kind;
        let holds_data =
            self.owns_data || DATA.contains(&kind.parts()) || (kind.is_custom() && self.footprint.is_some());
        (!holds_data || options.includes(&Include::Volumes))
            && (!self.object.is(CRD) || options.includes(&Include::Crds))
            && (!self.is_kept() || options.includes(&Include::Kept))
    }
}

/// Data, CRDs and kept objects are in the request only if `options` include them.
pub fn request_for(report: &Report, mut options: Options) -> Request {
    let (mut chosen, mut left_out): (Vec<&Suspect>, Vec<&Suspect>) =
        report.suspects.iter().partition(|suspect| suspect.can_be_planned() && suspect.is_included(&options));

    // What is left out keeps what it needs.
    let mut next = 0;
    while let Some(user) = left_out.get(next).map(|suspect| &suspect.object.id) {
        left_out.extend(chosen.extract_if(.., |suspect| suspect.users.contains(user)));
        next += 1;
    }

    // A namespace or a CRD would take with it what was left out.
    let namespaces: BTreeSet<&str> = left_out.iter().map(|suspect| suspect.object.id.ns()).collect();
    let groups: BTreeSet<&str> = left_out.iter().map(|suspect| &*suspect.object.id.kind.group).collect();
    chosen.retain(|suspect| {
        let id = &suspect.object.id;
        match id.kind.parts() {
            NAMESPACE => !namespaces.contains(&*id.name),
            CRD => id.name.split_once('.').is_none_or(|(_, group)| !groups.contains(group)),
            _ => true,
        }
    });

    // Any other inclusion would reach objects that are no leftovers.
    options.include.retain(|include| *include == Include::Kept);
    options.ignore_not_found = true;
    let objects = chosen.iter().map(|suspect| Member::listed(suspect.object.id.clone(), Policy::default())).collect();
    Request::new(vec![Target::Manifests { objects, namespace: "default".into() }], options)
}

/// The objects of a saved request that still exist, and are no longer leftovers. A new install may have adopted them.
pub fn without_reused(view: &View, request: &Request, report: &Report) -> Reviewed {
    let planned = report.suspects.iter().filter(|suspect| suspect.can_be_planned());
    let leftovers: BTreeSet<&ObjectRef> = planned.map(|suspect| &suspect.object.id).collect();
    let mut reviewed = Reviewed { request: request.clone(), reused: Vec::new() };
    for target in &mut reviewed.request.targets {
        let Target::Manifests { objects, .. } = target else { continue };
        let is_reused = |member: &mut Member| !leftovers.contains(&member.id) && !view.is_absent(&member.id);
        reviewed.reused.extend(objects.extract_if(.., is_reused).map(|member| member.id));
    }
    let marks = report.suspects.iter().flat_map(|suspect| installers::marking(&suspect.object));
    reviewed.request.uninstalled =
        marks.filter(|holder| installers::existence(view, holder) == Ok(Existence::Gone)).collect();
    reviewed
}

pub struct Reviewed {
    pub request: Request,
    pub reused: Vec<ObjectRef>,
}
