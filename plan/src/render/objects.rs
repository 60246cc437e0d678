//! Lists of objects in words, with what repeats written once.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::k8s::identity::{GroupKind, ObjectRef, Uid};
use crate::k8s::kinds::CRD;
use crate::teardown::plan::{Action, Node};
use crate::util::text::{join_truncated, printable};

/// A number of objects of a kind, as in "3 NetworkPolicies".
pub fn count_of(number: usize, kind: &GroupKind) -> String {
    let name = if kind.parts() == CRD { "CRD".into() } else { printable(&kind.kind) };
    if number == 1 {
        return format!("1 {name}");
    }
    if let Some(stem) = name.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o'])) {
        return format!("{number} {stem}ies");
    }
    if name.ends_with("ss") || name.ends_with("us") || name.ends_with('x') {
        return format!("{number} {name}es");
    }
    if name.ends_with('s') { format!("{number} {name}") } else { format!("{number} {name}s") }
}

/// Objects of one kind, with at most `most` names. A namespace that they all share is written once.
pub fn of_one_kind(objects: &[&ObjectRef], most: usize) -> String {
    let [first, others @ ..] = objects else { return String::new() };
    if others.is_empty() {
        return first.to_string();
    }

    let mut sorted = objects.to_vec();
    sorted.sort();
    let number = count_of(objects.len(), &first.kind);
    match &first.namespace {
        Some(namespace) if others.iter().all(|other| other.namespace == first.namespace) => {
            let names = sorted.iter().map(|object| printable(&object.name));
            format!("{number} in {}: {}", printable(namespace), join_truncated(names, most))
        }
        _ => format!("{number}: {}", join_truncated(sorted.iter().map(|object| object.path()), most)),
    }
}

/// Objects of any kinds, with at most `most` kinds, and as many names of each.
pub fn by_kind<'o>(objects: impl IntoIterator<Item = &'o ObjectRef>, most: usize) -> String {
    let mut kinds: BTreeMap<&GroupKind, Vec<&ObjectRef>> = BTreeMap::new();
    for object in objects {
        kinds.entry(&object.kind).or_default().push(object);
    }

    let mut parts: Vec<String> = kinds.values().take(most).map(|objects| of_one_kind(objects, most)).collect();
    let more: usize = kinds.values().skip(most).map(Vec::len).sum();
    if more > 0 {
        parts.push(format!("and {more} more"));
    }
    parts.join("; ")
}

/// The same as the lines of a section, which has none if there are no objects.
pub(super) fn as_lines(objects: &[ObjectRef], most: usize) -> Vec<String> {
    if objects.is_empty() { Vec::new() } else { vec![by_kind(objects, most)] }
}

/// An object, with its UID if it has one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Identified {
    #[serde(flatten)]
    pub id: ObjectRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<Uid>,
}

impl Identified {
    pub(super) fn new(id: &ObjectRef, uid: &Uid) -> Self {
        Self { id: id.clone(), uid: Some(uid.clone()) }
    }

    pub(super) fn of_node(node: &Node) -> Self {
        let is_placeholder = matches!(node.action, Action::Hooks(_) | Action::Blocked(_));
        Self { id: node.object.id.clone(), uid: if is_placeholder { None } else { Some(node.object.uid.clone()) } }
    }
}
