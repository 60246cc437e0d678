//! What `-v` logs, and what it must never log.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use unwind_testkit::objects::{config_map, secret};

use crate::{NS, lab};

const PASSWORD: &str = "value-that-must-not-be-logged";

/// Whether a log line is inside the span. It appears as `NAME{FIELDS}:` or `NAME:`, after a space or another span.
fn shows_span(log: &str, name: &str) -> bool {
    let mut spans = log.lines().filter_map(|line| line.split_once(" run{")).map(|(_, spans)| spans);
    spans.any(|spans| spans.contains(&format!(":{name}{{")) || spans.contains(&format!(":{name}:")))
}

#[test]
fn the_fullest_log_has_the_spans_on_stderr_and_no_secret_anywhere() {
    let lab = lab();
    let mut keys = secret(NS, "keys");
    keys["stringData"] = json!({"password": PASSWORD});

    let applied = lab.apply("app -vvv", &[keys]).ok().says_on_stderr(r#"run{operation="apply"}"#);
    let deleted = lab.delete("app -vvv").ok().says_on_stderr(r#"run{operation="delete"}"#);

    assert!(shows_span(&deleted.stderr, "round"), "{}", deleted.transcript());
    for outcome in [applied, deleted] {
        let transcript = outcome.transcript();
        assert!(shows_span(&outcome.stderr, "plan"), "{transcript}");
        assert!(shows_span(&outcome.stderr, "request"), "{transcript}");
        assert!(!outcome.stdout.contains("run{"), "{transcript}");

        for line in outcome.stderr.lines() {
            assert!(line.contains(" kube_unwind"), "another crate has logged: {line}");
        }
        for hidden in [PASSWORD, &STANDARD.encode(PASSWORD), &lab.api.token] {
            assert!(!transcript.contains(hidden), "{transcript}");
        }
    }
}

#[test]
fn nothing_is_logged_by_default_and_one_v_leaves_out_the_requests() {
    let lab = lab();

    let quiet = lab.apply("app", &[config_map(NS, "settings")]).ok();
    let verbose = lab.delete("app -v").ok().says_on_stderr(r#"run{operation="delete"}"#);

    assert!(!quiet.stderr.contains("kube_unwind"), "{}", quiet.transcript());
    assert!(!shows_span(&verbose.stderr, "request"), "{}", verbose.transcript());
}
