//! A snapshot of a real cluster, read with no cluster.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use unwind_testkit::objects::{Build, bucket, claim, deployment, stateful_set};
use unwind_testkit::tools::Tool;

use crate::{NS, bucket_operator, lab};

#[test]
fn a_snapshot_gives_the_answers_of_its_cluster() {
    let lab = lab();
    let mut templates = bucket_operator(&lab, NS);
    let definition = templates.remove(0);
    lab.apply("kinds", &[definition]).ok();
    templates.extend([bucket(NS, "logs"), stateful_set(NS, "db")]);
    lab.tool(Tool::Helm3, &format!("install app {}", lab.chart(&templates))).ok();
    let container = json!({"name": "a", "image": "a", "env": [{"name": "PASSWORD", "value": "opensesame"}]});
    let by_hand = deployment(NS, "by-hand").pods(json!({"containers": [container]}));
    lab.tool(Tool::Kubectl, &format!("apply -f {}", lab.file(&[by_hand]))).ok();
    lab.tool(Tool::Kubectl, "rollout status deployment/by-hand").ok();
    lab.tool(Tool::Kubectl, "rollout status statefulset/db").ok();
    lab.await_cloud(1);
    lab.await_all(&[claim(NS, "data-db-0")]);

    let file = lab.write("cluster.json.gz", "an older file");
    lab.unwind(&format!("snapshot {file}")).ok().says("Saved");

    let offline = |words: &str| {
        let mut command = lab.unwind_command(&format!("{words} --snapshot {file}"));
        lab.spawn(command.env("KUBECONFIG", "absent")).finish()
    };
    for words in ["delete helm:app kinds --include all --dry-run --full", "status helm:app", "why", "leftovers"] {
        assert_eq!(offline(words).ok().stdout, lab.unwind(words).ok().stdout, "{words}");
    }
    offline("list").ok().says("helm:app helm deployed");
    offline("list --unmanaged -A").ok().says("deployment/by-hand workload").never_says("db").never_says("buckets");
    lab.unwind("list --unmanaged -o json").ok().says(r#""event":"unmanaged""#);
    offline("delete helm:app --yes").exits(2);

    let text = lab.spawn(&mut lab.command("gzip", &format!("-dc {file}"))).finish().ok();
    text.says("by-hand").never_says("opensesame").never_says("H4sI");
    assert_eq!(std::fs::metadata(lab.folder().join(&file)).unwrap().permissions().mode() & 0o777, 0o600);
    lab.unwind("snapshot .").exits(2).says("not a regular file");
}
