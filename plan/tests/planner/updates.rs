//! What an apply destroys without deleting anything.

use std::collections::BTreeSet;

use kube_unwind_plan::apply::{self, ApplyPlan, Choices, StepManifest, prepare};
use kube_unwind_plan::model::error::Error;
use kube_unwind_plan::model::manifest::{self, Strictness};
use kube_unwind_plan::model::release::ReleaseId;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, claim, namespace, stateful_set, volume};

use crate::world::{NS, World, app, request};

fn db(spec: Value) -> Value {
    stateful_set(NS, "db").with(json!({"spec": spec}))
}

fn disk(policy: &str) -> Value {
    volume("disk", &claim(NS, "old"), policy).with(json!({"status": {"phase": "Released"}}))
}

#[rstest]
#[case::unchanged(db(json!({"replicas": 2})), "--protect-data", false)]
#[case::scaled_up(db(json!({"replicas": 3})), "--protect-data", false)]
#[case::scaled_down_as_asked(db(json!({"replicas": 1})), "", false)]
#[case::scaled_down(db(json!({"replicas": 1})), "--protect-data", true)]
#[case::with_its_claims_retained(db(json!({"replicas": 1, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Retain"}})), "--protect-data", false)]
#[case::shifted(db(json!({"replicas": 2, "ordinals": {"start": 1}})), "--hold-volumes", true)]
#[case::a_kept_claim(db(json!({"replicas": 1})), "--keep=persistentvolumeclaim", true)]
#[case::a_kept_claim_that_stays(db(json!({"replicas": 1})), "--keep=persistentvolumeclaim/data-db-0", false)]
#[case::still_retained(disk("Retain"), "--protect-data", false)]
#[case::no_longer_retained(disk("Delete"), "--protect-data", true)]
fn an_update_is_refused_if_it_destroys_what_is_protected(
    #[case] input: Value,
    #[case] flags: &str,
    #[case] is_refused: bool,
) {
    assert_eq!(plan(&scalable(), &input, flags).unwrap().refusals.len(), usize::from(is_refused));
}

#[test]
fn no_claim_is_scaled_away_unread() {
    let world = scalable().forbidding("PersistentVolumeClaim");

    assert!(plan(&world, &db(json!({"replicas": 3})), "").is_ok());
    assert!(matches!(plan(&world, &db(json!({"replicas": 1})), ""), Err(Error::Unreadable(_))));
}

fn scalable() -> World {
    let live = db(json!({"replicas": 2, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}));
    app(&[live, disk("Retain")]).with(&[namespace(NS), claim(NS, "data-db-0"), claim(NS, "data-db-1")])
}

fn plan(world: &World, input: &Value, flags: &str) -> Result<ApplyPlan, Error> {
    let options = request(flags).options;
    let choices = Choices {
        protect_data: options.protect_data,
        hold_volumes: options.hold_volumes,
        keep: options.keep,
        ..Choices::default()
    };
    let manifests = manifest::parse("input", &input.to_string(), Strictness::Input).unwrap().manifests;
    let steps = Vec::from_iter(manifests.into_iter().map(|manifest| StepManifest { manifest, step: 0 }));
    let release = ReleaseId::new(NS, "app");

    world.ask(|view| apply::plan(view, &release, &prepare(view, &release, &steps, &[])?, &BTreeSet::new(), &choices))
}
