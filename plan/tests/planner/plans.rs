//! Questions about a plan, with objects written `Kind/name`.

use std::collections::BTreeSet;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::keep::KeepReason;
use kube_unwind_plan::model::origin::Origin;
use kube_unwind_plan::model::refusal::Refusal;
use kube_unwind_plan::model::warning::{OrderedPair, Warning};
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::render::{Outline, PlanHeader};
use kube_unwind_plan::teardown::order::RULES;
use kube_unwind_plan::teardown::plan::Plan;

pub fn label_of(id: &ObjectRef) -> String {
    format!("{}/{}", id.kind.kind, id.name)
}

/// Labels that are separated by spaces.
pub fn set(labels: &str) -> BTreeSet<String> {
    labels.split_whitespace().map(Into::into).collect()
}

pub fn deleted(plan: &Plan) -> BTreeSet<String> {
    plan.nodes.iter().filter(|node| node.origin != Origin::Kept).map(|node| label_of(&node.object.id)).collect()
}

/// Asserts that the plan is not refused, and deletes exactly these objects.
#[track_caller]
pub fn assert_deletes(plan: &Plan, labels: &str) {
    assert_eq!(deleted(plan), set(labels));
    assert_eq!(plan.refusals, []);
}

#[track_caller]
pub fn why_kept(plan: &Plan, label: &str) -> KeepReason {
    match plan.kept.iter().find(|kept| label_of(&kept.id) == label) {
        Some(kept) => kept.reason.clone(),
        None => panic!("{label} is not among {:?}", plan.kept),
    }
}

#[track_caller]
pub fn only_refusal(plan: &Plan) -> &Refusal {
    assert_eq!(plan.refusals.len(), 1, "{:?}", plan.refusals);
    &plan.refusals[0]
}

#[track_caller]
fn index_of(plan: &Plan, label: &str) -> usize {
    match plan.nodes.iter().position(|node| label_of(&node.object.id) == label) {
        Some(index) => index,
        None => panic!("{label} is not among {:?}", deleted(plan)),
    }
}

/// The codes of the rules that put one object directly before another.
#[track_caller]
pub fn reasons(plan: &Plan, first: &str, then: &str) -> Vec<&'static str> {
    let first = index_of(plan, first);
    let then = index_of(plan, then);
    let direct =
        plan.orderings.iter().filter(|ordering| ordering.first.contains(&first) && ordering.then.contains(&then));
    direct.map(|ordering| ordering.reason.code).collect()
}

/// All that waits for an object, directly or not.
#[track_caller]
pub fn waiting_for(plan: &Plan, first: &str) -> BTreeSet<String> {
    let mut reached = BTreeSet::new();
    let mut open = vec![index_of(plan, first)];
    while let Some(node) = open.pop() {
        for ordering in plan.orderings.iter().filter(|ordering| ordering.first.contains(&node)) {
            for &next in &ordering.then {
                if reached.insert(next) {
                    open.push(next);
                }
            }
        }
    }
    reached.into_iter().map(|index| label_of(&plan.nodes[index].object.id)).collect()
}

/// The pairs for which the plan warns that the rule with this code is overridden.
pub fn overridden_pairs(plan: &Plan, code: &str) -> Vec<OrderedPair> {
    let rule = RULES.iter().find(|rule| rule.reason.code == code).expect("a rule has this code");
    let mut found = Vec::new();
    for warning in &plan.warnings {
        if let Warning::OrderOverridden { reason, pairs } = warning
            && *reason == rule.reason.text
        {
            found.extend_from_slice(pairs);
        }
    }
    found
}

pub fn full_text(plan: &Plan) -> String {
    Outline::new(plan, PlanHeader::default(), &Wording::default())
        .to_page(kube_unwind_plan::render::Detail::Full)
        .to_text(100)
}

/// Asserts that a page of the docs has this table, in the place of the one with the same first line.
pub fn assert_documented(page: &str, table: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page);
    let page = std::fs::read_to_string(&path).unwrap();
    let start = page.find(table.lines().next().unwrap()).expect("the page has the table");
    let end = start + page[start..].find("\n\n").expect("a blank line follows the table") + 1;

    if std::env::var("INSTA_UPDATE").as_deref() == Ok("always") {
        std::fs::write(&path, [&page[..start], table, &page[end..]].concat()).unwrap();
        return;
    }
    assert_eq!(page[start..end], *table, "run this test with INSTA_UPDATE=always to rewrite the table");
}
