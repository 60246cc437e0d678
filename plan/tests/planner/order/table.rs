//! Every rule is tested and documented.

use std::collections::BTreeSet;

use kube_unwind_plan::teardown::order::RULES;

const TESTS: [&str; 9] = [
    include_str!("../relationships.rs"),
    include_str!("../emptying.rs"),
    include_str!("containment.rs"),
    include_str!("declared.rs"),
    include_str!("dependence.rs"),
    include_str!("installations.rs"),
    include_str!("unnamed.rs"),
    include_str!("../operators.rs"),
    include_str!("../states.rs"),
];
use crate::plans::assert_documented;

const TABLE_HEAD: &str = "| Rank | Code | Deleted first | What waits for it |\n|---|---|---|---|\n";

#[test]
fn every_rule_has_a_test() {
    let source = TESTS.concat();
    let code_lines = source.lines().map(str::trim).filter(|line| !line.starts_with("//"));
    let code: String = code_lines.collect();

    let codes = RULES.iter().map(|rule| rule.reason.code);
    let untested: Vec<&str> = codes.filter(|rule| !code.contains(&format!("assert_rule(\"{rule}\""))).collect();

    assert!(untested.is_empty(), "no test calls assert_rule for {untested:?}");
}

#[test]
fn every_rule_has_a_code_of_its_own() {
    let codes: BTreeSet<&str> = RULES.iter().map(|rule| rule.reason.code).collect();

    assert_eq!(codes.len(), RULES.len());
}

#[test]
fn the_rules_are_sorted_by_rank() {
    assert!(RULES.is_sorted_by_key(|rule| rule.reason.rank));
}

#[test]
fn the_docs_have_the_table_of_rules() {
    assert_documented("order.md", &table());
}

fn table() -> String {
    let mut table = TABLE_HEAD.to_owned();
    for rule in RULES {
        table += &format!("| {} | `{}` | {} | {} |\n", rule.reason.rank, rule.reason.code, rule.first, rule.then);
    }
    table
}
