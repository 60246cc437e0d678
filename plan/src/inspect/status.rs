//! How far each member of one installation has come.

use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::object::Object;
use crate::k8s::readiness::{self, Readiness};
use crate::model::error::Result;
use crate::model::external::ExternalKey;
use crate::model::inventory::{Inventory, MemberRole};
use crate::model::keep::KeepReason;
use crate::model::marks::Holder;
use crate::model::origin::Origin;
use crate::model::policy::Position;
use crate::model::progress::Progress;
use crate::model::release::ReleaseId;
use crate::model::request::Request;
use crate::model::target::{Source, Target};
use crate::model::warning::Warning;
use crate::snapshot::read::Failure;
use crate::snapshot::view::View;
use crate::store::record::{self, ReleaseState};
use crate::teardown::context::PlanContext;
use crate::teardown::scope::{self, ScopeEntry};

#[derive(Clone, Debug, Default)]
pub struct Status {
    /// `None` if only an unfinished teardown is left of it.
    pub target: Option<Source>,
    pub state: Option<ReleaseState>,
    pub uses: Vec<Name>,
    pub used_by: Vec<Name>,
    pub members: Vec<MemberStatus>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug)]
pub struct MemberStatus {
    pub object: ObjectRef,
    pub step: i32,
    /// Its Argo CD sync wave, or 0.
    pub wave: i32,
    pub condition: Condition,
    pub details: Vec<Detail>,
}

/// The state of one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Condition {
    Ready,
    NotReady,
    Terminating,
    Missing,
    /// The name now stands for somebody else's object.
    NotOurs,
    Unreadable,
}

#[derive(Clone, Debug)]
pub enum Detail {
    Unreadable(Failure),
    Finalizers(Vec<Name>),
    NotReady(String),
    AlsoHeldBy(Vec<Holder>),
    Kept(KeepReason),
    SharesExternalResource { resource: ExternalKey, with: Vec<ObjectRef> },
}

pub fn status(view: &View, request: &Request, progress: &Progress) -> Result<Status> {
    let context = PlanContext::new(view, request, progress)?;
    let scope = scope::build(&context)?;

    let target = context.targets.first().map(|inventory| inventory.source.clone());
    let mut status = Status { target, ..Status::default() };
    if !progress.stored_in.is_empty() {
        status.state = Some(ReleaseState::Deleting);
    }
    if let Some(Target::Release(release)) = request.targets.first() {
        add_record(view, release, &mut status)?;
    }

    for entry in scope.entries.iter().filter(|entry| is_shown(&context, entry)) {
        status.members.push(member_status(&context, entry, None));
    }
    for kept in scope.kept.values().filter(|kept| is_shown(&context, &kept.entry)) {
        status.members.push(member_status(&context, &kept.entry, Some(&kept.reason)));
    }
    for inventory in scope.inventories.values() {
        status.warnings.extend(inventory.warnings.iter().cloned());
        if let Some(cluster) = inventory.other_cluster {
            status.warnings.push(Warning::OtherCluster { source: inventory.source.clone(), cluster });
        }
        if !is_component(&context, &inventory.source) {
            status.members.extend(missing_members(view, inventory));
        }
    }

    status.members.sort_by_cached_key(|member| {
        (member.step, member.wave, member.object.kind.kind.clone(), member.object.clone())
    });
    status.members.dedup_by(|a, b| a.object == b.object);
    Ok(status)
}

fn add_record(view: &View, release: &ReleaseId, status: &mut Status) -> Result<()> {
    for head in record::heads(view, &release.namespace)? {
        if head.is_using(release) {
            status.used_by.push(head.release.name.clone());
        }
        if head.release == *release {
            status.state = Some(head.state);
            status.uses = head.uses.into_iter().collect();
        }
    }
    Ok(())
}

/// A component's members are shown in its own status.
fn is_component(context: &PlanContext, source: &Source) -> bool {
    source.release().is_some() && context.targets.iter().all(|target| target.source != *source)
}

fn is_shown(context: &PlanContext, entry: &ScopeEntry) -> bool {
    let is_of_interest = matches!(entry.origin, Origin::Member | Origin::Contents) || entry.object.terminating;
    is_of_interest && entry.root.role != Some(MemberRole::Record) && !is_component(context, &entry.root.source)
}

fn missing_members(view: &View, inventory: &Inventory) -> Vec<MemberStatus> {
    let mut missing = Vec::new();
    for member in inventory.members.iter().filter(|member| member.role.is_declared()) {
        let object = view.catalog().normalize(&member.id, "");
        // An inventory id with `__` has two readings, and at most one of them exists.
        if view.is_absent(&object) && !object.name.contains("__") {
            let Position { step, wave } = member.policy.position();
            missing.push(MemberStatus { object, step, wave, condition: Condition::Missing, details: Vec::new() });
        }
    }
    missing
}

fn member_status(context: &PlanContext, entry: &ScopeEntry, kept: Option<&KeepReason>) -> MemberStatus {
    let object = &entry.object;
    let mut details = Vec::new();
    let condition = if let Some(failure) = &entry.unreadable {
        details.push(Detail::Unreadable(failure.clone()));
        Condition::Unreadable
    } else if matches!(kept, Some(KeepReason::NotOurs(_))) {
        Condition::NotOurs
    } else if object.terminating {
        if !object.finalizers.is_empty() {
            details.push(Detail::Finalizers(object.finalizers.clone()));
        }
        Condition::Terminating
    } else if let Readiness::Waiting(why) | Readiness::Failed(why) = readiness_of(context, object) {
        details.push(Detail::NotReady(why));
        Condition::NotReady
    } else {
        Condition::Ready
    };

    match kept {
        Some(KeepReason::Shared(holders)) => details.push(Detail::AlsoHeldBy(holders.clone())),
        Some(reason @ (KeepReason::Marked(_) | KeepReason::NotOurs(_))) => details.push(Detail::Kept(reason.clone())),
        _ => {}
    }
    if let Some(sharing) = context.sharing(object).filter(|sharing| !sharing.others.is_empty()) {
        let with = sharing.others.iter().map(|other| other.id.clone()).collect();
        details.push(Detail::SharesExternalResource { resource: sharing.resource.key, with });
    }

    let Position { step, wave } = entry.root.policy.position();
    MemberStatus { object: object.id.clone(), step, wave, condition, details }
}

fn readiness_of(context: &PlanContext, object: &Object) -> Readiness {
    if let Some(pods) = object.workload() {
        return pods.readiness.clone();
    }
    let Some(body) = object.body() else {
        return Readiness::Ready;
    };

    let standard = readiness::of(&object.id.kind, body);
    match context.options.rules.state_field(&object.id.kind) {
        Some(field) if field.is_reported_by(body) => field.refine(standard, body),
        _ => standard,
    }
}
