//! How manifests are read and checked.

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLOUD, bucket, config_map, crd, deployment};
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, wait_until};

use crate::{NS, assert_no_writes, lab};

/// Scalars that YAML versions and parsers disagree about.
const ODD_VALUES: &str = concat!(
    "[0744, 0o17, 0x1F, 0b11, -0755, 1_000, 08, 1e3, 1.50, .5, +1, 1., 0., 1:30, 2001-12-14, =, y, N, on, ~, Null, ",
    r#"'no', 1e, 0x, 9223372036854775807, !!str 1, !!binary aGk=, "\u0085\u2028\x7f\e", é😀]"#,
);

const ODD_BLOCKS: &str = "  kept: |+
    a

  folded: >-
    a
    b

     c
  1: number
  yes: boolean
  base: &b {p: 1, q: 1}
  merged: {q: 2, <<: *b}
  over: {<<: [*b, {r: 3}], q: 2}
  twice: 1
  twice: 2
";

fn depending_on(name: &str, needed: &str) -> Value {
    config_map(NS, name).noted("config.kubernetes.io/depends-on", &format!("/namespaces/default/ConfigMap/{needed}"))
}

#[track_caller]
fn assert_rejected(lab: &Lab, objects: &[Value], problem: &str) {
    lab.apply("app", objects).exits(2).says(problem).says(".yaml:");
}

#[test]
fn bad_input_names_its_place_and_changes_nothing() {
    let lab = lab();
    let good = config_map(NS, "a");
    let bad_annotation = config_map(NS, "b").noted("unwind.dev/propagation", "sideways");
    let bad_version = deployment(NS, "x").with(json!({"apiVersion": "apps/v9"}));

    assert_rejected(
        &lab,
        &[good.clone(), config_map("", "a").labelled("other", "labels")],
        "a duplicate of the object at",
    );
    assert_rejected(&lab, &[good.clone(), bucket(NS, "x")], "unknown kind");
    assert_rejected(&lab, &[good.clone(), config_map("nowhere", "x")], "namespace nowhere does not exist");
    assert_rejected(&lab, &[good.clone(), bad_annotation], "expected background");
    assert_rejected(&lab, &[good.clone(), bad_version], "is not served");
    assert_rejected(&lab, &[crd(CLOUD, "Bucket").step(1), bucket(NS, "x")], "in a later step");
    assert_rejected(&lab, &[depending_on("b", "a"), depending_on("a", "b")], "cycle");

    lab.write("comments.yaml", "# nothing\n");
    lab.write("overlay/kustomization.yaml", "resources: []\n");
    lab.unwind("apply app -f comments.yaml").exits(2).says("--allow-empty");
    lab.unwind("apply app -f overlay").exits(2).says("kubectl kustomize");
    lab.unwind("apply app -f missing.yaml").exits(2).says("cannot read missing.yaml");

    lab.apply("app --dry-run", &[good]).ok().says("ConfigMap default/a created (dry run)");
    assert_no_writes(&lab);
}

#[test]
fn manifests_are_read_as_kubectl_reads_them() {
    let lab = lab();
    lab.create(&[crd(CLOUD, "Bucket")]);
    let odd = bucket(NS, "odd");
    let text = format!(
        "apiVersion: {CLOUD}\nkind: Bucket\nmetadata:\n  name: odd\nspec:\n  values: {ODD_VALUES}\n{ODD_BLOCKS}"
    );

    lab.write("odd.yaml", &text);
    wait_until("kubectl knows the kind", || {
        lab.tool(Tool::Kubectl, "create --validate=false -f odd.yaml").code == Some(0)
    });
    let from_kubectl = lab.live(&odd);

    let windows_text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows_text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), windows_text.into_bytes(), utf16] {
        lab.api.delete(&odd).unwrap();
        lab.write("odd.yaml", bytes);
        lab.unwind("apply odd -f odd.yaml").ok().says("the last value counts");
        assert_eq!(lab.live(&odd)["spec"], from_kubectl["spec"]);
    }
}
