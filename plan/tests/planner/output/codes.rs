//! One of each refusal and warning, under its code.
//!
//! The wording in these snapshots may change. Scripts branch on the codes, so a code never does.

use std::collections::BTreeSet;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::external::ExternalKey;
use kube_unwind_plan::model::inventory::{HookPhase, OtherCluster};
use kube_unwind_plan::model::keep::{KeepReason, KeptObject};
use kube_unwind_plan::model::manifest::Place;
use kube_unwind_plan::model::marks::Holder;
use kube_unwind_plan::model::options::{Include, Pattern};
use kube_unwind_plan::model::refusal::{
    CascadeHazard, Harm, Irreplaceable, Promise, Refusal, RefusalCause, Resolution,
};
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::saved_plan::ClusterIdentity;
use kube_unwind_plan::model::target::Source;
use kube_unwind_plan::model::warning::{OrderedPair, Warning};
use kube_unwind_plan::render;
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::snapshot::best_effort::{Check, SkippedCheck};
use kube_unwind_plan::snapshot::read::{Failure, Unreadable, Verb};
use serde_json::json;
use unwind_testkit::objects::{CLEAN_UP, bucket, claim, deployment, namespace};

use crate::records::kustomization;
use crate::world::id_of;

const HARMS: [Harm; 7] = [
    Harm::FinalizerLosesController,
    Harm::FinalizerLosesConfiguration,
    Harm::RequestsFail,
    Harm::VolumeLosesDriver,
    Harm::StopsWorking,
    Harm::LosesController,
    Harm::LosesService,
];
const OTHER_CLUSTER: OtherCluster = OtherCluster { evidence: "spec.kubeConfig is set" };

fn logs() -> ObjectRef {
    id_of(&bucket("shop", "logs"))
}

fn assets() -> ObjectRef {
    id_of(&bucket("shop", "assets"))
}

fn controller() -> ObjectRef {
    id_of(&deployment("shop", "buckets"))
}

fn installer() -> ObjectRef {
    id_of(&kustomization(&[]))
}

fn release(name: &str) -> ReleaseId {
    ReleaseId::new("shop", name)
}

fn kept_logs() -> KeptObject {
    KeptObject { id: logs(), uid: "1".into(), reason: KeepReason::Marked("unwind.dev/keep=true".into()) }
}

fn external_key() -> ExternalKey {
    ExternalKey { kind: logs().kind, name: "shop-logs".into() }
}

fn other_cluster() -> ClusterIdentity {
    ClusterIdentity { uid: None, server: "https://old.example.com".into(), context: "old".into() }
}

fn skipped_search() -> SkippedCheck {
    SkippedCheck {
        check: Check::Search,
        kinds: BTreeSet::from([logs().kind]),
        groups: BTreeSet::from(["metrics.test".into()]),
        failure: Failure::Forbidden("forbidden".into()),
    }
}

fn refused(cause: RefusalCause, resolutions: &[Resolution]) -> Refusal {
    Refusal { cause, objects: vec![logs()], resolutions: resolutions.to_vec() }
}

fn teardown_refusals() -> Vec<Refusal> {
    let mut refusals = Vec::new();
    for harm in HARMS.into_iter().filter(|harm| harm.is_serious()) {
        let resolutions =
            [Resolution::Keep(vec![controller()]), Resolution::DeleteThemFirst(logs()), Resolution::Abandon];
        refusals.push(refused(
            RefusalCause::BreaksOthers { lost: controller(), harm, finalizers: Default::default() },
            &resolutions,
        ));
    }
    let cluster = ClusterIdentity { uid: None, server: "https://127.0.0.1:6443".into(), context: "prod".into() };
    refusals.extend([
        refused(
            RefusalCause::DestroysData,
            &[Resolution::KeepThem, Resolution::HoldVolumes, Resolution::AllowDataLoss],
        ),
        refused(
            RefusalCause::PvcReplaced,
            &[Resolution::DeleteReplacement { backup: "my shop.age".into() }, Resolution::RestorePart],
        ),
        refused(
            RefusalCause::InstalledAnew(kube_unwind_plan::model::marks::Holder::Release(ReleaseId::new("shop", "app"))),
            &[Resolution::DeleteReplacement { backup: "my shop.age".into() }],
        ),
        refused(RefusalCause::FinalizersReachHeldDisk, &[Resolution::RetainFirst, Resolution::Abandon]),
        refused(RefusalCause::CannotHold, &[Resolution::KeepThem]),
        refused(RefusalCause::BackupOfOtherCluster(other_cluster()), &[Resolution::RestoreHereAnyway]),
        refused(RefusalCause::SavedForOtherCluster(cluster), &[Resolution::SavePlanAgain]),
        refused(RefusalCause::TargetIsKept(kept_logs()), &[Resolution::Include(Include::Kept)]),
        refused(
            RefusalCause::NamespaceContainsKept { namespace: id_of(&namespace("shop")), kept: vec![kept_logs()] },
            &[Resolution::KeepNamespace, Resolution::DeleteHoldersFirst],
        ),
        refused(
            RefusalCause::ComponentInUse { component: release("db"), users: vec![release("web")] },
            &[Resolution::StopUsingComponent(release("db")), Resolution::DeleteUsers(release("web"))],
        ),
        refused(
            RefusalCause::OtherCluster { installer_object: installer(), cluster: OTHER_CLUSTER },
            &[Resolution::DeleteThroughController(installer())],
        ),
        refused(
            RefusalCause::HooksNeedController { installer_object: installer(), hazard: CascadeHazard::DeletesKept },
            &[Resolution::SkipHooks],
        ),
        refused(
            RefusalCause::DestroysShared {
                object: assets(),
                resource: external_key(),
                hazard: "its controller is too old".into(),
            },
            &[Resolution::UpgradeTerraformController, Resolution::BypassController { finalizer: CLEAN_UP }],
        ),
        refused(
            RefusalCause::WouldBeRestored { installer_object: installer() },
            &[
                Resolution::RemoveFromSource(installer()),
                Resolution::Suspend { installer_object: installer(), patch: json!({"spec": {"suspend": true}}) },
                Resolution::DeleteInstallation(installer()),
            ],
        ),
        refused(RefusalCause::NotPermitted(Verb::Delete), &[Resolution::RunAsAnotherUser, Resolution::KeepThem]),
        refused(RefusalCause::ManifestsAreKept(vec![kept_logs()]), &[Resolution::Include(Include::Kept)]),
        refused(RefusalCause::KeepNamesNothing(Pattern::naming(&assets())), &[Resolution::CorrectKeep]),
        refused(RefusalCause::PlanGrew, &[Resolution::ReviewAgain, Resolution::KeepThem]),
        refused(RefusalCause::ClusterChanged, &[]),
        refused(RefusalCause::KeepsExternalResources, &[Resolution::Include(Include::Kept)]),
        refused(RefusalCause::ClusterUnreadable(Box::new(skipped_search())), &[]),
        refused(RefusalCause::WrongContext { named: "test".into(), in_use: "prod".into() }, &[]),
        refused(
            RefusalCause::TooManyTargets { found: 60, max: 50 },
            &[Resolution::NarrowSelector, Resolution::RaiseMax(60)],
        ),
        refused(
            RefusalCause::MayHideData {
                promise: Promise::ProtectData,
                read: Unreadable::kind(assets().kind, Failure::Forbidden("forbidden".into())),
            },
            &[Resolution::RunAsAnotherUser],
        ),
        refused(
            RefusalCause::StrandsInstallation(Source::Release(release("db"))),
            &[Resolution::Include(Include::Releases), Resolution::Abandon],
        ),
        refused(
            RefusalCause::InKeptNamespace {
                target: Source::Release(release("db")),
                namespace: id_of(&namespace("shop")),
            },
            &[Resolution::KeepOnlyNamespace(id_of(&namespace("shop")))],
        ),
        refused(RefusalCause::HookCannotRun(Source::InstallerObject(installer())), &[Resolution::SkipHooks]),
        refused(
            RefusalCause::UncertainHolders { object: assets(), resource: external_key() },
            &[Resolution::MarkShared, Resolution::MarkSeparate],
        ),
        refused(RefusalCause::NoLongerSelected(vec![Source::Release(release("db"))]), &[Resolution::SavePlanAgain]),
        refused(RefusalCause::ControlPlane, &[Resolution::KeepThem]),
    ]);
    refusals
}

fn apply_refusals() -> Vec<Refusal> {
    vec![
        refused(
            RefusalCause::ComponentCycle(vec!["db".into(), "web".into(), "db".into()]),
            &[Resolution::BreakComponentCycle],
        ),
        refused(
            RefusalCause::ComponentDiffers { component: release("db"), other_users: vec![release("web")] },
            &[Resolution::UseComponentAsItIs(release("db")), Resolution::UpdateComponentFirst(release("db"))],
        ),
        refused(
            RefusalCause::AlreadyExists { release: release("web"), holders: vec![Holder::Release(release("db"))] },
            &[Resolution::LeaveOutOfManifests, Resolution::MarkShared, Resolution::Adopt],
        ),
        refused(RefusalCause::PruneDestroysData, &[Resolution::HoldVolumes, Resolution::DestroyData]),
        refused(RefusalCause::MustRemainShared, &[Resolution::WaitForOtherHolders]),
        refused(
            RefusalCause::SharesByAccident { object: assets(), resource: external_key() },
            &[Resolution::UseOwnExternalResource, Resolution::MarkShared],
        ),
        refused(
            RefusalCause::FieldConflict { fields: vec![".spec.region".into()] },
            &[Resolution::MatchLiveFields, Resolution::ForceConflicts],
        ),
        refused(
            RefusalCause::CannotReplace {
                object: logs(),
                reason: Irreplaceable::HoldsData,
                server_message: "field is immutable".into(),
            },
            &[Resolution::UndoChange, Resolution::UseAnotherName],
        ),
    ]
}

fn all_warnings() -> Vec<Warning> {
    let source = Source::InstallerObject(installer());
    let mut warnings =
        Vec::from(HARMS.map(|harm| Warning::HarmsOthers { lost: controller(), harm, objects: vec![logs()] }));
    warnings.extend([
        Warning::UnusedKeep(Pattern::naming(&logs())),
        Warning::ComponentStillUsed(release("db")),
        Warning::MayLoseController { lost: controller(), finalizer: CLEAN_UP.into(), objects: vec![logs()] },
        Warning::UsedByOthers { used: assets(), users: vec![controller()] },
        Warning::PvcInUse { pvc: id_of(&claim("shop", "data")), user: controller() },
        Warning::PartOfOthers(vec![Holder::Release(release("db"))]),
        Warning::IdleInstaller { installer_object: installer(), members: vec![logs()] },
        Warning::OrphansChildren { owners: vec![controller()] },
        Warning::HooksSkipped { source: source.clone(), phase: HookPhase::PreDelete },
        Warning::NotChecked(skipped_search()),
        Warning::NothingSelected,
        Warning::Throttled,
        Warning::NoLongerSelected(Source::Object(logs())),
        Warning::NoLongerLeftOver(vec![logs()]),
        Warning::TargetSetAside { target: "namespace/pr-1".into(), cause: "it is refused".into() },
        Warning::OrderOverridden {
            reason: "a controller outlives what it may finalize",
            pairs: vec![OrderedPair { first: logs(), then: controller() }],
        },
        Warning::UncertainSharing { objects: vec![logs()], doubt: "its identity is not set".into() },
        Warning::UndeclaredSharing { object: logs(), resource: external_key(), others: vec![assets()] },
        Warning::DifferingInputs { object: logs(), other: assets(), fields: vec!["/spec/region".into()] },
        Warning::OtherCluster { source, cluster: OTHER_CLUSTER },
        Warning::IncompleteList(vec![logs().kind]),
        Warning::FromInstaller { code: "an-installers-own-code", text: "an installer's own words".into() },
        Warning::OddManifest { place: Place { file: "app.yaml".into(), line: 7 }, problem: "a key is repeated".into() },
        Warning::FinalizerRemoved { object: logs(), finalizer: CLEAN_UP.into() },
        Warning::LeftSuspended(vec![installer()]),
        Warning::BackupInTemporaryHome { folder: "/home/ci/backups".into(), key: Some("/home/ci/key.txt".into()) },
        Warning::BackupIncomplete(vec![logs()]),
        Warning::Unlisted { source: Source::Release(ReleaseId::new("shop", "web")), objects: vec![logs()] },
        Warning::BackupRenamed { path: "shop.1.age".into() },
        Warning::ComponentMissing { release: ReleaseId::new("shop", "web"), component: ReleaseId::new("shop", "db") },
        Warning::SelectedButKept { target: "namespace/pr-1".into(), marker: "unwind.dev/keep".into() },
        Warning::StillHeld { volume: ObjectRef::cluster_scoped(("", "PersistentVolume"), "disk"), pvc: logs() },
        Warning::DisksStillThere(vec![ObjectRef::cluster_scoped(("", "PersistentVolume"), "disk")]),
        Warning::StatusNotRestored { object: logs(), cause: "forbidden".into() },
        Warning::DiskNotChecked { volume: ObjectRef::cluster_scoped(("", "PersistentVolume"), "disk"), pvc: logs() },
        Warning::CrdsComeFirst(vec![logs()]),
        Warning::NoLock { server_message: "forbidden".into() },
        Warning::NoJournal { cause: "forbidden".into() },
        Warning::ConnectionSecretReserved { secret: logs(), cause: "forbidden".into() },
        Warning::Unguarded { kind: logs().kind, cause: "forbidden".into() },
        Warning::GuardCannotPatch { object: logs(), cause: "forbidden".into() },
        Warning::GuardPassFailed { cause: "forbidden".into() },
    ]);
    warnings
}

fn worded_refusals(refusals: &[Refusal]) -> String {
    let mut text = String::new();
    for refusal in refusals {
        let worded = render::refusal::refusal(refusal, &Wording::default());
        text += &format!("[{}]\n{worded}\n\n", worded.code);
    }
    text
}

#[test]
fn refusals_of_a_teardown() {
    insta::assert_snapshot!(worded_refusals(&teardown_refusals()));
}

#[test]
fn refusals_of_an_apply() {
    insta::assert_snapshot!(worded_refusals(&apply_refusals()));
}

#[test]
fn warnings() {
    let mut text = String::new();
    for warning in all_warnings() {
        text += &format!("[{}] {}\n", warning.code(), render::warning::warning(&warning, &Wording::default()));
    }

    insta::assert_snapshot!(text);
}
