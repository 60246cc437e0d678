//! Input as people write and save it.

use kube_unwind_plan::model::manifest;
use kube_unwind_plan::model::manifest::{Manifest, Parsed, Strictness};
use kube_unwind_plan::util::yaml;
use kube_unwind_plan::util::yaml::Problem;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::object;

fn read(bytes: impl Into<Vec<u8>>) -> Result<Parsed, Problem> {
    manifest::parse("test.yaml", &yaml::decode(bytes.into())?, Strictness::Input)
}

/// A ConfigMap in four lines of YAML.
fn document(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

fn item(name: &str) -> Value {
    object("v1", "ConfigMap", "", name)
}

#[rstest]
#[case::numbers("[0744, 0400, 0o17, 0x1F, 1_000, 09]", json!([484, 256, 15, 31, 1000, 9]))]
#[case::booleans(r#"["yes", 'on', yes, no, Off, ~]"#, json!(["yes", "on", true, false, false, null]))]
#[case::dates_and_times("\n  - =\n  - 2024-01-01\n  - 1:30", json!(["=", "2024-01-01", "1:30"]))]
#[case::dashes_in_a_block("|\n  a\n  ---\n  -----BEGIN X-----", json!("a\n---\n-----BEGIN X-----\n"))]
#[case::merge_keys(
    "\n  - &first {name: a, image: x}\n  - <<: *first\n    name: b",
    json!([{"name": "a", "image": "x"}, {"name": "b", "image": "x"}])
)]
fn values_mean_what_they_mean_to_kubectl(#[case] text: &str, #[case] value: Value) {
    let parsed = read(format!("{}value: {text}\n", document("a"))).unwrap();

    assert_eq!(parsed.manifests[0].body()["value"], value);
    assert_eq!(parsed.warnings, []);
}

fn two_documents() -> String {
    format!("{}---\n{}", document("a"), document("b"))
}

fn utf16(to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", two_documents()).encode_utf16().flat_map(to_bytes).collect()
}

fn list(kind: &str, items: Value) -> String {
    json!({"apiVersion": "v1", "kind": kind, "items": items}).to_string()
}

#[rstest]
#[case::a_comment_on_the_separator(two_documents().replace("---", "--- # note"))]
#[case::crlf(two_documents().replace('\n', "\r\n"))]
#[case::a_byte_order_mark(format!("\u{feff}{}", two_documents()))]
#[case::two_marked_files_joined(format!("\u{feff}{}\u{feff}---\n{}", document("a"), document("b")))]
#[case::utf16_little_endian(utf16(u16::to_le_bytes))]
#[case::utf16_big_endian(utf16(u16::to_be_bytes))]
#[case::empty_documents(format!("# only a comment\n---\n\n---\nnull\n---\n{}---\n", two_documents()))]
#[case::a_json_stream(format!("{}\n{}", item("a"), item("b")))]
#[case::a_list(list("List", json!([item("a"), item("b")])))]
#[case::a_typed_list(list("ConfigMapList", json!([{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}])))]
fn every_document_is_found_however_the_file_was_saved(#[case] bytes: impl Into<Vec<u8>>) {
    let bodies: Vec<Value> = read(bytes).unwrap().manifests.iter().map(Manifest::body).collect();

    assert_eq!(bodies, [item("a"), item("b")]);
}

#[test]
fn a_kind_that_merely_ends_in_list_is_not_unpacked() {
    let parsed = read("apiVersion: a.test/v1\nkind: AllowList\nmetadata: {name: x}\nitems: [1]\n").unwrap();

    assert_eq!(parsed.manifests[0].body()["items"], json!([1]));
}

#[test]
fn the_last_of_two_equal_keys_wins_with_a_warning() {
    let parsed = read(document("a") + "  labels:\n    x: a\n    x: b\n").unwrap();

    assert_eq!(parsed.manifests[0].body()["metadata"]["labels"], json!({"x": "b"}));
    assert_eq!(parsed.warnings[0].line, 7);
}

/// Each line has nine aliases of the line before it.
fn exponential_aliases() -> String {
    let mut text = "a0: &a0 [x]\n".to_owned();
    for level in 1..12 {
        let aliases = vec![format!("*a{}", level - 1); 9].join(",");
        text += &format!("a{level}: &a{level} [{aliases}]\n");
    }
    text
}

#[rstest]
#[case::no_kind(document("a") + "---\ncolour: green\n", 6, "no kind")]
#[case::a_generated_name(document("a").replace("name:", "generateName:"), 4, "generateName")]
#[case::a_bad_step(document("a") + "  annotations:\n    unwind.dev/step: soon\n", 6, "expected an integer")]
#[case::a_misspelled_annotation(document("a") + "  annotations:\n    unwind.dev/kep: 'true'\n", 6, "the known ones")]
#[case::a_number_as_a_label(document("a") + "  labels:\n    version: 1.0\n", 6, "quote it")]
#[case::a_template(document("{{ .Release.Name }}"), 4, "unrendered template")]
#[case::no_separator(document("a") + &document("b"), 7, "run together")]
#[case::a_slash_in_the_name(document("a/b"), 4, "cannot be an object's name")]
#[case::a_kustomization("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n".to_owned(), 1, "built first")]
#[case::deep_nesting(document("a") + "data: " + &"[".repeat(150) + &"]".repeat(150), 5, "nests deeper")]
#[case::endless_nesting(document("a") + "data: " + &"[".repeat(100_000), 5, "limit")]
#[case::exponential_aliases(exponential_aliases(), 7, "aliases expand")]
#[case::a_nul_byte(document("a") + "\0", 5, "NUL")]
fn bad_input_is_refused_with_its_line(#[case] text: String, #[case] line: usize, #[case] words: &str) {
    let Err(problem) = read(text) else { panic!("the input was accepted") };

    assert_eq!(problem.line, line, "{problem:?}");
    assert!(problem.message.contains(words), "{problem:?}");
}
