//! A user's file of rules for external resources.

use kube_unwind_plan::model::rules::Rules;
use rstest::rstest;

const GOOD: &str = "rules:\n- groups: [a.test]\n  identity: [/spec/id]\n  leave: {spec: {keep: true}}\n";

#[test]
fn a_good_file_is_accepted() {
    Rules::default().extended(GOOD).unwrap();
}

#[test]
fn a_file_may_list_only_what_a_platform_makes() {
    Rules::default().extended("inEveryNamespace:\n- {kinds: [ConfigMap], names: [mesh]}\n").unwrap();
}

#[rstest]
#[case::a_whole_kind("inEveryNamespace:\n- {kinds: [Secret]}\n".to_owned(), 2)]
#[case::a_bad_interval("pollers:\n- {image: a, interval: soon}\n".to_owned(), 2)]
#[case::a_state_outside_the_status("readiness:\n- {group: a.test, kind: A, field: /spec/x, ready: [Up]}\n".to_owned(), 2)]
#[case::never_ready("readiness:\n- {group: a.test, kind: A, field: /status/x, ready: []}\n".to_owned(), 2)]
#[case::an_unknown_list(format!("{GOOD}rulez: []\n"), 5)]
#[case::an_unknown_key(format!("{GOOD}  laeve: 1\n"), 5)]
#[case::no_identity(format!("{GOOD}- groups: [b.test]\n  leave: {{a: 1}}\n"), 5)]
#[case::not_a_pointer(GOOD.replace("/spec/id", "spec.id"), 2)]
#[case::every_group(GOOD.replace("a.test", "'*'"), 2)]
#[case::an_unclosed_map(GOOD.replace("true}}", "true"), 4)]
#[case::empty("# nothing\n".to_owned(), 1)]
fn a_bad_file_is_an_error_with_its_line(#[case] text: String, #[case] line: usize) {
    let problem = Rules::default().extended(&text).unwrap_err();

    assert_eq!(problem.line, line, "{problem:?}");
}
