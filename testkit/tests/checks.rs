//! The lab's own checks must be able to fail, or the tests that rely on them prove nothing.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use serde_json::json;
use unwind_testkit::objects::{api_service, config_map, lease};
use unwind_testkit::{Lab, uid_of};

#[track_caller]
fn assert_fails_with(expected: &str, check: impl FnOnce()) {
    let panic = catch_unwind(AssertUnwindSafe(check)).expect_err("the check passed");
    let message = panic.downcast::<String>().unwrap();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn the_checks_notice_leftovers_and_objects_that_were_made_again() {
    let lab = Lab::start("unwind");
    let settings = [config_map("default", "settings")];
    lab.create(&settings);
    let before = lab.census();
    lab.assert_intact(&settings);
    lab.assert_as_before(&before);

    lab.create(&[lease("default", "leaked-lock"), api_service("leaked.unwind.test", "default", "absent")]);
    assert_fails_with("leaked-lock", || lab.assert_as_before(&before));
    assert_fails_with("v1.leaked.unwind.test", || lab.assert_as_before(&before));

    lab.api.delete(&settings[0]).unwrap();
    lab.api.create(&settings[0]).unwrap();
    lab.await_all(&settings);
    assert_fails_with("made again", || lab.assert_intact(&settings));
    assert_fails_with("settings", || lab.assert_as_before(&before));
}

/// Runs a command that only prints a line.
fn print(lab: &Lab, line: &str) {
    lab.spawn(lab.command("echo", "").arg(line)).finish().ok();
}

fn gone_event(uid: &str) -> String {
    let object = json!({"group": "", "kind": "ConfigMap", "namespace": "default", "name": "settings"});
    json!({"version": 1, "event": "gone", "object": object, "uid": uid}).to_string()
}

#[test]
fn a_command_fails_the_test_if_it_reports_a_live_object_as_gone() {
    let lab = Lab::start("unwind");
    let settings = lab.create_one(&config_map("default", "settings"));

    assert_fails_with("still there", || print(&lab, &gone_event(uid_of(&settings))));
    assert_fails_with("still there", || print(&lab, "ConfigMap default/settings deleted"));
    print(&lab, &gone_event("an earlier uid"));
    print(&lab, "ConfigMap default/absent deleted");

    // The lab has never seen this one, so only its age shows that it is not a new one.
    std::thread::sleep(Duration::from_secs(1));
    assert_fails_with("still there", || print(&lab, "Namespace kube-system deleted"));

    let earlier = lab.spawn(&mut lab.command("echo", "ConfigMap default/settings deleted"));
    lab.api.delete(&settings).unwrap();
    lab.create_one(&config_map("default", "settings"));
    earlier.finish().ok();
}
