//! What `apply` and `diff` say when an apply fails or would fail.

use std::slice::from_ref;

use serde_json::json;
use unwind_testkit::objects::{Build, config_map, deployment, job};
use unwind_testkit::uid_of;

use crate::{NS, lab};

#[test]
fn a_crashing_pod_is_named_during_the_wait_and_in_the_error() {
    let lab = lab();
    lab.apply("app --no-wait", &[deployment(NS, "failing")]).ok();
    lab.await_running_pods(NS, 1);

    let outcome = lab.apply("app --timeout=5s", &[deployment(NS, "failing")]).exits(4);

    let (during, after) = outcome.stderr.split_once("timed out").unwrap();
    for text in [during, after] {
        for words in ["Pod default/failing-", "CrashLoopBackOff", "kubectl logs pod/failing-", "-c main --previous"] {
            assert!(text.contains(words), "{words} is not in {text}");
        }
    }
}

#[test]
fn a_failed_job_is_run_again_only_by_replace() {
    let lab = lab();
    let failing = [job(NS, "failing")];
    lab.apply("app", &failing).exits(1).says("kubectl logs pod/failing-").says("Apply with --replace");
    let first = lab.live(&failing[0]);

    lab.apply("app", &failing).exits(1).says("Apply with --replace");
    assert_eq!(uid_of(&lab.live(&failing[0])), uid_of(&first));

    lab.apply("app --replace --yes", &failing).exits(1).says("replaced");
    assert_ne!(uid_of(&lab.live(&failing[0])), uid_of(&first));
}

#[test]
fn diff_says_what_apply_would_say() {
    let lab = lab();
    let settings = config_map(NS, "settings").with(json!({"data": {"mode": "ours"}}));
    let objects = [settings.clone(), job(NS, "migrate")];
    lab.apply("app", &objects).ok();
    let unchanged = lab.file(&objects);
    lab.unwind(&format!("diff app --exit-code -f {unchanged}")).ok();

    let changed = lab.file(&[settings.clone(), job(NS, "migrate").pods(json!({"hostname": "other"}))]);
    lab.unwind(&format!("diff app --exit-code -f {changed}"))
        .exits(5)
        .says("spec.template: field is immutable")
        .says("--replace");

    lab.api.patch(&settings, json!({"data": {"mode": "theirs"}})).unwrap();
    lab.unwind(&format!("diff app -f {unchanged}")).ok().says("would fail").says("--force-conflicts");
    lab.unwind(&format!("diff app --force-conflicts -f {unchanged}")).ok().says("mode: ours").never_says("would fail");
}

#[test]
fn a_skipped_hook_is_not_applied_and_not_pruned() {
    let lab = lab();
    let plain = config_map(NS, "plain");
    let member = config_map(NS, "member");
    lab.apply("app", &[plain.clone(), member.clone()]).ok();

    let hook = job(NS, "drop-database").noted("helm.sh/hook", "pre-delete");
    let input = [plain.clone(), member.clone().noted("argocd.argoproj.io/hook", "Skip"), hook.clone()];
    lab.unwind(&format!("diff app --exit-code -f {}", lab.file(&input))).ok().says("drop-database is not applied");
    lab.apply("app --yes", &input).ok().says("drop-database is not applied").says("member was applied earlier");
    lab.apply("app --yes", from_ref(&hook)).exits(2).says("skipped hooks");
    lab.assert_gone(&[hook]);
    lab.assert_intact(from_ref(&member));

    lab.apply("app --yes", &[plain]).ok();
    lab.assert_gone(&[member]);
}
