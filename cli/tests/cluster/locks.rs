//! Only one run at a time works on a release.

use std::slice::from_ref;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, HOLD, config_map, lease};

use crate::{NS, lab};

const OTHER_HOLDER: &str = "elsewhere/1/1";

fn lock() -> Value {
    lease(NS, "unwind.release.app")
}

#[test]
fn a_second_run_on_a_release_waits_for_the_first() {
    let lab = lab();
    let slow = config_map(NS, "slow").held(HOLD);
    let next = [config_map(NS, "next")];
    lab.apply("app", from_ref(&slow)).ok();

    let first = lab.begin("delete app --yes");
    lab.await_terminating(&slow);
    let mut second = lab.begin(&format!("apply app --yes -f {}", lab.file(&next)));
    second.await_stderr("another run holds");
    lab.assert_gone(&next);

    lab.clear_finalizers(&slow);
    first.finish().ok();
    second.finish().ok();
    lab.unwind("status app").ok().says("1 of 1 members present");
}

#[test]
fn the_lock_of_a_dead_run_is_respected_until_it_expires() {
    let lab = lab();
    let before = lab.census();
    let members = [config_map(NS, "settings")];
    lab.apply("app", &members).ok();
    lab.create(&[lock().with(json!({"spec": {"holderIdentity": OTHER_HOLDER, "leaseDurationSeconds": 10}}))]);

    lab.delete("app --timeout=1s").exits(4).says(OTHER_HOLDER);
    lab.assert_intact(&members);
    assert_eq!(lab.live(&lock())["spec"]["holderIdentity"], OTHER_HOLDER);

    lab.delete("app").ok();
    lab.assert_as_before(&before);
}

#[test]
fn a_run_stops_when_another_takes_over_its_lock() {
    let lab = lab();
    let slow = config_map(NS, "slow").step(1).held(HOLD);
    let later = config_map(NS, "later");
    lab.apply("app", &[slow.clone(), later.clone()]).ok();

    let delete = lab.begin("delete app --yes --timeout=90s");
    lab.await_terminating(&slow);
    lab.live(&lock());
    lab.api.patch(&lock(), json!({"spec": {"holderIdentity": OTHER_HOLDER}})).unwrap();

    delete.finish().exits(1).says("another run now holds");
    lab.assert_intact(&[later, lock()]);
    assert_eq!(lab.live(&lock())["spec"]["holderIdentity"], OTHER_HOLDER);
}

#[test]
fn a_lock_alone_is_enough_to_finish_from() {
    let lab = lab();
    lab.create(&[lock()]);

    lab.delete("app").ok();

    lab.assert_gone(&[lock()]);
    lab.delete("app").exits(1);
}
