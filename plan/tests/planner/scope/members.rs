//! A member is both listed in the record and marked.

use kube_unwind_plan::model::keep::{KeepReason, NotOurs};
use kube_unwind_plan::model::marks::{Holder, InstallationRef, InstallerId};
use kube_unwind_plan::model::release::RELEASE_MARK;
use serde_json::json;
use unwind_testkit::objects::{Build, config_map, secret};

use crate::plans::{assert_deletes, why_kept};
use crate::records::helm_member;
use crate::world::{NS, app};

#[test]
fn a_copied_mark_authorises_nothing() {
    let copy = secret(NS, "copy").noted(RELEASE_MARK, "default/app");

    let plan = app(&[config_map(NS, "a")]).with(&[copy]).plan("app");

    assert_deletes(&plan, "ConfigMap/a");
}

#[test]
fn a_reused_name_is_somebody_elses() {
    let reused = config_map(NS, "a").noted(RELEASE_MARK, "default/app").with(json!({"metadata": {"uid": "another"}}));

    let plan = app(&[config_map(NS, "a")]).replacing(&reused).plan("app");

    assert_deletes(&plan, "");
    assert_eq!(why_kept(&plan, "ConfigMap/a"), KeepReason::NotOurs(NotOurs::Replaced));
}

#[test]
fn what_helm_has_adopted_is_somebody_elses() {
    let plan = app(&[helm_member(config_map(NS, "a"))]).plan("app");

    let helm = Holder::Installation(InstallationRef::new(InstallerId::new("helm"), NS, "app"));
    assert_deletes(&plan, "");
    assert_eq!(why_kept(&plan, "ConfigMap/a"), KeepReason::NotOurs(NotOurs::BelongsTo(vec![helm])));
}
