//! Input as people write and save it.

use kube_unwind_plan::model::manifest::{Parsed, Strictness, parse};
use kube_unwind_plan::util::yaml::{Problem, decode};
use serde_json::{Value, json};

fn read(bytes: impl Into<Vec<u8>>) -> Result<Parsed, Problem> {
    parse("test.yaml", &decode(bytes.into())?, Strictness::Input)
}

fn map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

#[test]
fn values_mean_what_they_mean_to_kubectl() {
    for (text, value) in [
        ("[0744, 0400, 0o17, 0x1F, 1_000, 09]", json!([484, 256, 15, 31, 1000, 9])),
        (r#"["yes", 'on', yes, no, Off, ~]"#, json!(["yes", "on", true, false, false, null])),
        ("\n  - =\n  - 2024-01-01\n  - 1:30", json!(["=", "2024-01-01", "1:30"])),
        ("|\n  a\n  ---\n  -----BEGIN X-----", json!("a\n---\n-----BEGIN X-----\n")),
        (
            "\n  - &first {name: a, image: x}\n  - <<: *first\n    name: b",
            json!([{"name": "a", "image": "x"}, {"name": "b", "image": "x"}]),
        ),
    ] {
        let parsed = read(format!("{}value: {text}\n", map("a"))).unwrap();
        assert_eq!((parsed.manifests[0].body()["value"].clone(), parsed.warnings), (value, Vec::new()), "{text}");
    }
}

#[test]
fn every_document_is_found_however_the_file_was_saved() {
    let plain = format!("{}---\n{}", map("a"), map("b"));
    let utf16 =
        |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{plain}").encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    let item = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    let untyped = |name: &str| json!({"metadata": {"name": name}});
    for (form, bytes) in [
        ("a comment on the separator", plain.replace("---", "--- # note").into_bytes()),
        ("CRLF", plain.replace('\n', "\r\n").into()),
        ("a byte order mark", format!("\u{feff}{plain}").into()),
        ("two marked files joined", format!("\u{feff}{}\u{feff}---\n{}", map("a"), map("b")).into()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("empty documents", format!("# only a comment\n---\n\n---\nnull\n---\n{plain}---\n").into()),
        ("a JSON stream", format!("{}\n{}", item("a"), item("b")).into()),
        ("a List", json!({"apiVersion": "v1", "kind": "List", "items": [item("a"), item("b")]}).to_string().into()),
        (
            "a typed list",
            json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [untyped("a"), untyped("b")]})
                .to_string()
                .into(),
        ),
    ] {
        let bodies: Vec<Value> = read(bytes).unwrap().manifests.iter().map(|manifest| manifest.body()).collect();
        assert_eq!(bodies, [item("a"), item("b")], "{form}");
    }
}

#[test]
fn a_kind_that_merely_ends_in_list_stays_whole() {
    let parsed = read("apiVersion: a.test/v1\nkind: AllowList\nmetadata: {name: x}\nitems: [1]\n").unwrap();
    assert_eq!(parsed.manifests[0].body()["items"], json!([1]));
}

#[test]
fn the_last_of_two_equal_keys_wins_with_a_warning() {
    let parsed = read(format!("{}  labels:\n    x: a\n    x: b\n", map("a"))).unwrap();
    assert_eq!(
        (parsed.manifests[0].body()["metadata"]["labels"].clone(), parsed.warnings[0].line),
        (json!({"x": "b"}), 7)
    );
}

#[test]
fn bad_input_is_refused_with_its_line() {
    let laughs: String =
        (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","))).collect();
    for (text, line, problem) in [
        (format!("{}---\ncolour: green\n", map("a")), 6, "no kind"),
        (map("a").replace("name:", "generateName:"), 4, "generateName"),
        (format!("{}  annotations:\n    unwind.dev/step: soon\n", map("a")), 6, "expected an integer"),
        (format!("{}  annotations:\n    unwind.dev/kep: 'true'\n", map("a")), 6, "the known ones"),
        (format!("{}  labels:\n    version: 1.0\n", map("a")), 6, "quote it"),
        (map("{{ .Release.Name }}"), 4, "unrendered template"),
        (map("a") + &map("b"), 7, "run together"),
        (map("a/b"), 4, "cannot be an object's name"),
        ("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n".into(), 1, "built first"),
        (format!("{}data: {}", map("a"), "[".repeat(100_000)), 5, ""),
        (format!("a0: &a0 [x]\n{laughs}"), 7, "aliases expand"),
        (format!("{}\0", map("a")), 5, "NUL"),
    ] {
        let found = read(text).err().unwrap_or_else(|| panic!("accepted: {problem}"));
        assert!(found.line == line && found.message.contains(problem), "{problem}: {found:?}");
    }
}
