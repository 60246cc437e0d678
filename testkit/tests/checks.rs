//! The lab's own checks must be able to fail, or the tests that rely on them prove nothing.

use std::panic::{AssertUnwindSafe, catch_unwind};

use unwind_testkit::Lab;
use unwind_testkit::objects::{api_service, config_map, lease};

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
