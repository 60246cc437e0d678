//! In the planner and in the engine, each module at the top of `src` imports only from those before it.
//! The files of a planner's folder do not import each other in a cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use rstest::rstest;

const LAYERS: [&str; 17] = [
    "util",
    "k8s",
    "snapshot",
    "model",
    "store",
    "installers",
    "external",
    "offline",
    "graph",
    "teardown",
    "verify",
    "approval",
    "apply",
    "restore",
    "guard",
    "inspect",
    "render",
];

const ENGINE_LAYERS: [&str; 15] = [
    "util",
    "error",
    "event",
    "input",
    "client",
    "cluster",
    "run",
    "failing_pods",
    "state",
    "delete",
    "apply",
    "restore",
    "guard",
    "inspect",
    "simulation",
];

fn engine_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../engine/src")
}

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn entries_of(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in entries_of(folder) {
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// The numbers of the lines that reach a later layer, or that leave their layer through `super`.
///
/// `file` is relative to `src`. The text must be as rustfmt writes it, because indentation shows where an inline module
/// ends.
fn offending_lines(layers: &[&str], file: &Path, text: &str) -> Vec<usize> {
    let layer =
        layers.iter().position(|layer| file.with_extension("").starts_with(layer)).expect("the file is in a layer");
    let mut file_depth = file.components().count();
    if file.ends_with("mod.rs") {
        file_depth -= 1;
    }

    let mut offending = Vec::new();
    let mut inline_module_indents = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let code = line.trim_start();
        let indent = line.len() - code.len();
        // A link in a doc comment may point to any layer.
        if code.starts_with("//") {
            continue;
        }

        if code.ends_with('{') && code.split(' ').any(|word| word == "mod") {
            inline_module_indents.push(indent);
        } else if code == "}" && inline_module_indents.last() == Some(&indent) {
            inline_module_indents.pop();
        }

        let way_out = "super::".repeat(file_depth + inline_module_indents.len());
        if code.contains(&way_out) || !names_only(code, &layers[..=layer]) {
            offending.push(number);
        }
    }
    offending
}

/// Whether each `crate::` is followed by one of the layers. A group or a glob there could hide any layer, so it fails.
fn names_only(code: &str, layers: &[&str]) -> bool {
    code.split("crate::").skip(1).all(|path| {
        let end = path.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(path.len());
        layers.contains(&&path[..end])
    })
}

#[rstest]
#[case::planner(source_folder(), &LAYERS)]
#[case::engine(engine_folder(), &ENGINE_LAYERS)]
fn no_layer_imports_from_a_later_one(#[case] src: PathBuf, #[case] layers: &[&str]) {
    let expected: BTreeSet<PathBuf> = layers.iter().chain(&["lib"]).map(|layer| src.join(layer)).collect();
    let found: BTreeSet<PathBuf> = entries_of(&src).iter().map(|path| path.with_extension("")).collect();
    let differing: Vec<_> = found.symmetric_difference(&expected).collect();
    assert!(differing.is_empty(), "these are not layers, or are missing: {differing:?}");

    let mut offences = Vec::new();
    for path in rust_files(&src).iter().filter(|path| **path != src.join("lib.rs")) {
        let file = path.strip_prefix(&src).unwrap();
        for line in offending_lines(layers, file, &fs::read_to_string(path).unwrap()) {
            offences.push(format!("src/{}:{line}", file.display()));
        }
    }
    assert!(offences.is_empty(), "the order is {layers:?}, and these lines break it:\n{}", offences.join("\n"));
}

/// The text of each file, by the path of its module, as in `model::keep`.
type Modules = BTreeMap<String, String>;

fn modules_in(layer: &str) -> Modules {
    let module = |path: PathBuf| {
        let file = path.strip_prefix(source_folder()).unwrap().with_extension("");
        let parts: Vec<&str> = file.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
        (parts.join("::"), fs::read_to_string(&path).unwrap())
    };
    rust_files(&source_folder().join(layer)).into_iter().map(module).collect()
}

/// Every path in the code, with the groups of its imports spelled out. Unit tests may import anything.
fn paths_in(text: &str) -> Vec<String> {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = code.lines().map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join(" ");

    let mut paths = Vec::new();
    let mut groups: Vec<String> = Vec::new();
    for piece in code.split_inclusive(|c: char| !c.is_alphanumeric() && !"_:".contains(c)) {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
        let path = format!("{}{word}", groups.last().map_or("", String::as_str));
        if piece.ends_with("::{") {
            groups.push(path);
            continue;
        }
        if !word.is_empty() && path.contains("::") {
            paths.push(path);
        }
        if piece.ends_with('}') {
            groups.pop();
        }
    }
    paths
}

/// The other modules in which `module` names something. A name that a `mod.rs` passes on counts as its own.
fn imports_of<'m>(module: &str, modules: &'m Modules) -> BTreeSet<&'m str> {
    let mut imports = BTreeSet::new();
    for path in paths_in(&modules[module]) {
        let mut parts: Vec<&str> = module.split("::").collect();
        for part in path.split("::") {
            match part {
                "crate" => parts.clear(),
                "super" => drop(parts.pop()),
                "self" => {}
                _ => parts.push(part),
            }
        }
        let longest = (1..=parts.len()).rev().find_map(|length| modules.get_key_value(&parts[..length].join("::")));
        imports.extend(longest.map(|(name, _)| name.as_str()).filter(|name| *name != module));
    }
    imports
}

/// The modules that are in a cycle, or that import one.
fn tangled(modules: &Modules) -> Vec<&str> {
    let mut left: BTreeMap<&str, _> = modules.keys().map(|name| (name.as_str(), imports_of(name, modules))).collect();
    while let Some((&leaf, _)) = left.iter().find(|(_, imports)| imports.iter().all(|name| !left.contains_key(name))) {
        left.remove(leaf);
    }
    left.into_keys().collect()
}

#[test]
fn the_files_of_a_folder_form_no_cycle() {
    for layer in LAYERS {
        let modules = modules_in(layer);
        assert!(tangled(&modules).is_empty(), "there is a cycle among {:?}", tangled(&modules));
    }
}

#[rstest]
#[case::a_sibling("use super::one::A;", true)]
#[case::a_group("use crate::top::{\n    B,\n    one::{self, A},\n};", true)]
#[case::a_path_in_an_expression("let a = crate::top::one::f();", true)]
#[case::by_way_of_the_folder("use super::A;", true)]
#[case::another_layer("use crate::util::one::A;", false)]
#[case::a_comment("/// See [`super::one::A`].", false)]
#[case::a_unit_test("#[cfg(test)]\nmod tests {\n    use crate::top::one::A;\n}", false)]
fn the_check_for_cycles_follows(#[case] two: &str, #[case] is_cycle: bool) {
    let files = [("top", "pub use one::A;"), ("top::one", "use super::two::B;"), ("top::two", two)];
    let modules = files.into_iter().map(|(name, text)| (name.into(), text.into())).collect();

    assert_eq!(tangled(&modules).contains(&"top::two"), is_cycle);
}

/// All that the verifier may name: Kubernetes, the snapshot, and the types that a request and a plan are made of.
const FOR_THE_VERIFIER: [&str; 7] =
    ["util::", "k8s::", "snapshot::", "model::", "teardown::plan::", "teardown::edit::Edit;", "external::OnDeletion;"];

#[test]
fn the_verifier_shares_no_logic_with_the_planner() {
    let files = rust_files(&source_folder().join("verify"));
    assert!(!files.is_empty());

    for path in files {
        let text = fs::read_to_string(&path).unwrap();
        for named in text.split("crate::").skip(1) {
            let is_allowed = FOR_THE_VERIFIER.iter().any(|allowed| named.starts_with(allowed));
            assert!(is_allowed, "{} names {}", path.display(), named.lines().next().unwrap());
        }
    }
}

#[rstest]
#[case::an_import("model/keep.rs", "use crate::render::Outline;")]
#[case::a_path_in_an_expression("model/keep.rs", "let a = crate::util::f(crate::store::g());")]
#[case::a_group("model/keep.rs", "use crate::{render, util};")]
#[case::super_from_the_top_of_a_layer("model/mod.rs", "use super::util;")]
#[case::super_from_a_file("model/keep.rs", "use super::super::render;")]
#[case::super_after_an_inline_module("model/mod.rs", "mod tests {\n}\nuse super::render;")]
fn the_check_finds(#[case] file: &str, #[case] text: &str) {
    assert_eq!(offending_lines(&LAYERS, Path::new(file), text), [text.lines().count()]);
}

#[rstest]
#[case::an_earlier_layer("model/keep.rs", "use crate::k8s::object::Object;")]
#[case::its_own_layer("model/keep.rs", "use crate::model::marks;")]
#[case::a_sibling("model/keep.rs", "use super::marks;")]
#[case::a_doc_link("model/keep.rs", "/// See [`crate::render`].")]
#[case::super_in_an_inline_module("model/mod.rs", "mod tests {\n    use super::keep;\n}")]
fn the_check_allows(#[case] file: &str, #[case] text: &str) {
    assert!(offending_lines(&LAYERS, Path::new(file), text).is_empty());
}
